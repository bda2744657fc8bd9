import { startRabbitMQ, type RabbitMQ } from 'pika-ts/testing';
import { afterAll, beforeAll, describe, expect, test, type TestContext } from 'vitest';
import { asleepAfter, lines, open, runProgram } from '../../support/blocking-program.js';

let broker: RabbitMQ;
beforeAll(async () => {
  broker = await startRabbitMQ();
  await broker.set_memory_alarm(true);
});
afterAll(() => broker.stop());

const run = (context: TestContext, source: string) => runProgram(context, source, broker.url);
const PUBLISH = `channel.basic_publish('amq.direct', 'nowhere', 'x')`;
/** More than the ring and the kernel's buffers hold. */
const FLOOD = (keywords = '{}') =>
  `for (;;) channel.basic_publish('', 'nowhere', Buffer.alloc(2e6), ${keywords})`;
const openAsync = (keywords = {}) => `
  const connection = await pika.connect(url, ${JSON.stringify(keywords)});
  const channel = await connection.channel();
  const blocked = new Promise((resolve) => connection.on('blocked', resolve));`;

describe.concurrent('under an alarm', () => {
  test.for([
    ['a sleep', `${PUBLISH}; connection.sleep(600)`],
    ['a confirmed publish', `channel.confirm_delivery(); ${PUBLISH}`],
    ['a publish that waits for room', FLOOD()],
    ['close()', `${PUBLISH}; connection.close()`],
  ] as const)('blocked_connection_timeout ends %s', async ([, source], context) => {
    const child = run(
      context,
      `${open({ blocked_connection_timeout: 1 })} attempt(() => { ${source} });`,
    );
    expect(await child.succeeded()).toBe('ConnectionBlockedTimeout\n');
  });

  test('close() gives up by itself, and says what that may have cost', async (context) => {
    const child = run(
      context,
      `${open()} ${PUBLISH};
      console.log(attempt(() => connection.close()).message, connection.is_closed);`,
    );
    expect(await child.succeeded()).toMatch(
      /^CallTimeout\n.*after 30 s.*blocked.*may be lost. true\n$/,
    );
  });

  test('a flush at exit that cannot finish says so, and the program fails', async (context) => {
    const { code, stderr } = await run(context, `${open()} ${PUBLISH}; process.exit(0);`).exited;
    expect(stderr).toMatch(/may have been lost at exit.*after 30 s.*low on memory/);
    expect(code).toBe(1);
  });

  test('Ctrl+C cuts that flush short', async (context) => {
    const child = run(
      context,
      `${open()} connection.on('blocked', () => console.log('blocked')); ${PUBLISH};`,
    );
    await asleepAfter(child, 'blocked');
    child.kill('SIGINT');
    expect(await child.exited).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('may have been lost'),
    });
  });

  test('a publish that timed out holds up neither a sleep nor close()', async (context) => {
    const child = run(
      context,
      `${open()}
      attempt(() => { ${FLOOD('{ timeout: 1 }')} });
      connection.sleep(0.1);
      attempt(() => connection.close({ timeout: 1 }));`,
    );
    expect(lines(await child.succeeded())).toEqual(['PublishOutcomeUnknown', 'CallTimeout']);
  });

  describe.for([false, true])('in the promise API, with io_thread %s,', (io_thread) => {
    test('blocked_connection_timeout ends a publish', async (context) => {
      const child = run(
        context,
        `${openAsync({ io_thread, blocked_connection_timeout: 1, recovery: false })}
        await ${PUBLISH}.catch((error) => console.log(error.name, error.cause.name));`,
      );
      expect(await child.succeeded()).toBe('PublishOutcomeUnknown ConnectionBlockedTimeout\n');
    });

    test('close() ends at its deadline, and lets the program exit', async (context) => {
      const child = run(
        context,
        `${openAsync({ io_thread })}
        const publishing = channel.basic_publish('amq.direct', 'nowhere', Buffer.alloc(12e6)).catch((error) => error.name);
        console.log(await blocked);
        console.log(await connection.close({ timeout: 1 }).catch((error) => error.name), await publishing);`,
      );
      expect(lines(await child.succeeded())).toEqual([
        'low on memory',
        'CallTimeout PublishOutcomeUnknown',
      ]);
    });
  });
});

test('callbacks hear an alarm begin and end, and the connection outlasts it', async (context) => {
  const blocking = run(
    context,
    `${open({ heartbeat: 4 })}
    connection.add_on_connection_blocked_callback((_, frame) => console.log(frame.method.reason));
    connection.add_on_connection_unblocked_callback(() => console.log('unblocked'));
    ${PUBLISH};
    connection.process_data_events(null);
    connection.process_data_events(null);
    connection.close();`,
  );
  const promised = run(
    context,
    `${openAsync()}
    blocked.then(console.log);
    connection.on('unblocked', () => console.log('unblocked'));
    await ${PUBLISH};
    await connection.close();`,
  );
  for (const child of [blocking, promised]) await child.waitForOutput('low on memory');
  await broker.set_memory_alarm(false);
  for (const child of [blocking, promised]) {
    expect(lines(await child.succeeded())).toEqual(['low on memory', 'unblocked']);
  }
});
