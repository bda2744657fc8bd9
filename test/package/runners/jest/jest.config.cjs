module.exports = {
  globalSetup: './global-setup.cjs',
  globalTeardown: './global-teardown.cjs',
  testMatch: ['**/*.test.cjs'],
  testTimeout: 300_000,
  transform: {},
  // On a busy machine, a worker with nothing left open can need more than the default 500 ms to end.
  workerGracefulExitTimeout: 60_000,
};
