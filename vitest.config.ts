import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const BROKER_SETUP = 'test/support/global-setup.ts';

const aliases = (main: string, others: string) => ({
  alias: [
    { find: /^pika-ts$/, replacement: here(main) },
    { find: /^pika-ts\/(codec|testing|otel)$/, replacement: here(others) },
  ],
});
const SOURCE = aliases('src/index.ts', 'src/$1/index.ts');
// Node loads the build in a fraction of the time that vitest needs for the source, in every file.
const BUILD = aliases('dist/node/index.mjs', 'dist/node/$1.mjs');

export default defineConfig({
  // Node 20 has no `using`, so it is compiled away as in the build.
  oxc: { target: 'es2022' },
  test: {
    pool: 'forks',
    // More than the cores of a small machine, because most tests wait for a broker or a process.
    maxWorkers: 4,
    // These only turn a hang into a failure. A busy machine can take a minute to boot one broker.
    testTimeout: 400_000,
    hookTimeout: 400_000,
    teardownTimeout: 120_000,
    expect: { poll: { timeout: 120_000, interval: 25 } },
    projects: [
      {
        extends: true,
        resolve: SOURCE,
        test: { name: 'unit', include: ['test/unit/**/*.test.ts'] },
      },
      {
        extends: true,
        resolve: BUILD,
        test: {
          server: { deps: { external: [/\/dist\/node\//] } },
          name: 'integration',
          include: ['test/integration/**/*.test.ts'],
          globalSetup: [BROKER_SETUP],
        },
      },
      {
        extends: true,
        resolve: SOURCE,
        test: {
          name: 'package',
          include: ['test/package/*.test.ts'],
          globalSetup: [BROKER_SETUP, 'test/package/support/setup.ts'],
        },
      },
    ],
  },
});
