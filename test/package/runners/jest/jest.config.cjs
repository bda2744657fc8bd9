module.exports = {
  globalSetup: './global-setup.cjs',
  globalTeardown: './global-teardown.cjs',
  testMatch: ['**/*.test.cjs'],
  testTimeout: 60_000,
  transform: {},
};
