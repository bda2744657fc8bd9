// Runs the projects in runners/, which are users' test suites, on the packed package.
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test, type TestContext } from 'vitest';
import { findLocalServer } from '../../src/testing/broker/local-server.js';
import { broker } from '../support/broker.js';
import { runCommand } from '../support/child.js';
import { NODES, ROOT, RUNTIMES } from './support/places.js';
import { emptyFolder, project } from './support/project.js';

/** Returns all that the runner printed, once it has ended by itself with exit code 0. */
async function run(context: TestContext, name: string, command: string[], env = {}) {
  const folder = emptyFolder(context);
  cpSync(join(ROOT, 'test/package/runners'), folder, { recursive: true });
  // The example suite brings vitest's configuration and global setup.
  cpSync(join(ROOT, 'examples/testing'), join(folder, 'vitest'), { recursive: true });
  cpSync(join(project, 'node_modules'), join(folder, 'node_modules'), { recursive: true });
  const cwd = join(folder, name);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(join(ROOT, 'node_modules/vitest'), join(cwd, 'node_modules/vitest'));

  const child = runCommand(command[0], {
    args: command.slice(1),
    cwd,
    env: {
      PATH: findLocalServer() ?? process.env.PATH,
      RABBITMQ_RUNTIME: undefined,
      RABBITMQ_HANDLE: undefined,
      NO_COLOR: '1',
      ...env,
    },
    context,
  });
  return (await child.succeeded()) + child.stderr;
}

const JEST = join(RUNTIMES, 'jest/bin/jest.js');
const JEST_PASSED = /^Tests: +(\d+) passed, \1 total/m;

// One at a time, because each runner starts workers of its own.
describe("a user's suite", () => {
  test('passes under Jest on the oldest Node, with one broker for two workers', async (context) => {
    const output = await run(context, 'jest', [NODES.oldest, JEST, '--no-cache', '--maxWorkers=2']);
    context.expect(output).toContain('Test Suites: 2 passed, 2 total');
    context.expect(output).toMatch(JEST_PASSED);
    context.expect(output).not.toContain('failed to exit');
  });

  test('passes under Jest on the newest Node, and leaves nothing open', async (context) => {
    const config = { testMatch: ['**/loaded-late.test.cjs'], testTimeout: 300_000, transform: {} };
    const command = [NODES.newest, JEST, '--runInBand', '--config', JSON.stringify(config)];
    const output = await run(context, 'jest', command, { RABBITMQ_HANDLE: broker.handle });
    context.expect(output).toMatch(JEST_PASSED);
  });

  test('passes under vitest, with one broker for two workers', async (context) => {
    const command = [
      process.execPath,
      'node_modules/vitest/vitest.mjs',
      'run',
      '--maxWorkers=2',
      '--testTimeout=300000',
    ];
    const output = await run(context, 'vitest', command);
    context.expect(output).toMatch(/Test Files +3 passed \(3\)\n +Tests +(\d+) passed \(\1\)/);
  });

  test('passes under node:test on the newest Node', async (context) => {
    const command = [NODES.newest, '--test', '--test-reporter=tap', '--test-timeout=300000'];
    const output = await run(context, 'node', command, { RABBITMQ_HANDLE: broker.handle });
    context.expect(output).toMatch(/# tests ([1-9]\d+)\n# suites 0\n# pass \1\n/);
  });
});
