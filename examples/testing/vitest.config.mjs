export default {
  // Compiles `await using` for the versions of Node that lack it.
  oxc: { target: 'es2022' },
  test: { globalSetup: './global-setup.mjs', testTimeout: 60_000 },
};
