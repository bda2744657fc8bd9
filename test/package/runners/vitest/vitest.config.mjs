export default { test: { globalSetup: './global-setup.mjs', testTimeout: 60_000 } };
