import { resolve } from 'node:path';
import { describe, test, type TestContext } from 'vitest';
import { freshVhost } from '../support/broker.js';
import { runCommand } from '../support/child.js';
import { NODES, RUNTIMES } from './support/places.js';
import { expectRoundTrip, project } from './support/project.js';

describe.concurrent.for([
  { name: 'the oldest Node', command: [NODES.oldest] },
  { name: 'the newest Node', command: [NODES.newest] },
  { name: 'Bun', command: ['.bin/bun', '--no-install'] },
  { name: 'Deno', command: ['.bin/deno', 'run', '--allow-net', '--allow-env'] },
])('$name', ({ command: [path, ...flags] }) => {
  const runtime = resolve(RUNTIMES, path);

  async function signalled(signal: NodeJS.Signals, context: TestContext) {
    const env = { AMQP_URL: (await freshVhost(context)).url };
    const child = runCommand(runtime, { args: [...flags, 'wait.mjs'], cwd: project, env, context });
    await child.waitForOutput('waiting');
    child.kill(signal);
    return child.exited;
  }

  test('runs both APIs, with TLS, the I/O thread and the flush at exit', (context) =>
    expectRoundTrip(context, project, runtime, ...flags, 'round-trip.mjs'));

  test('SIGTERM ends a blocking consumer that has a listener', async (context) => {
    context.expect(await signalled('SIGTERM', context)).toMatchObject({ signal: 'SIGTERM' });
  });

  test('Ctrl+C ends a blocking consumer that has a listener', async (context) => {
    const { signal, stdout } = await signalled('SIGINT', context);
    // Node throws KeyboardInterrupt if the signal finds it waiting; the others never do.
    context.expect(signal ?? stdout).toBeOneOf(['SIGINT', 'waiting\nKeyboardInterrupt\n']);
  });
});
