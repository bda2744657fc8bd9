import { startFaultProxy } from 'pika-ts/testing';
import { describe, expect, test } from 'vitest';
import { lines, open, release } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const COUNT = 500;
/** Several rings' worth. */
const PUBLISH = `for (let i = 0; i < ${COUNT}; i++) channel.basic_publish('', queue, Buffer.alloc(8000));`;

describe.concurrent('with no later call', () => {
  test('publishes are sent', async (context) => {
    const queue = await setup(context).programQueue();
    queue.run(
      `${open()} ${PUBLISH} channel.basic_publish('', queue, Buffer.alloc(3e6)); stall(Infinity);`,
    );
    await context.expect.poll(queue.size).toBe(COUNT + 1);
  });

  test('an ack is sent', async (context) => {
    const queue = await setup(context).programQueue(['first', 'second']);
    queue.run(`${open()}
      channel.basic_qos({ prefetch_count: 1 });
      channel.basic_consume(queue, (ch, method) => (ch.basic_ack(method.delivery_tag), stall(Infinity)));
      channel.start_consuming();`);
    // Only the ack lets the second one out.
    await context.expect.poll(queue.size).toBe(0);
  });
});

describe.concurrent('nothing is lost when a program', () => {
  test.for([
    ['falls off the end', PUBLISH, 0],
    ['calls process.exit()', `${PUBLISH} process.exit(3);`, 3],
    ['throws', `${PUBLISH} throw new Error('uncaught');`, 1],
    ['leaves a promise rejected', `${PUBLISH} Promise.reject(new Error('unhandled'));`, 1],
    [
      'exits in a callback',
      `connection.call_later(0, () => { ${PUBLISH} process.exit(); }); connection.sleep(600);`,
      0,
    ],
    ['exits in a batch', `channel.confirm_batch(() => { ${PUBLISH} process.exit(); });`, 0],
  ] as const)('%s', async ([, source, code], context) => {
    const queue = await setup(context).programQueue();
    const exit = await queue.run(open() + source).exited;
    expect(exit.stderr).not.toContain('pika-ts:');
    expect(exit.code).toBe(code);
    await context.expect.poll(queue.size).toBe(COUNT);
  });
});

test.concurrent('an exit from a consumer keeps its ack and requeues the rest', async (context) => {
  const queue = await setup(context).programQueue(['1', '2', '3']);
  const child = queue.run(`${open()}
    channel.basic_consume(queue, (ch, method) => (ch.basic_ack(method.delivery_tag), process.exit()));
    channel.start_consuming();`);
  await child.succeeded();
  await context.expect.poll(queue.size).toBe(2);
});

describe.concurrent('a publish to a missing exchange', () => {
  const MISS = `${open()} channel.basic_publish('missing', '', 'x');`;

  test.for(['', 'process.exit(0)', 'while (channel.is_open) connection.sleep(0.01)'])(
    'is reported at exit, after %j',
    async (ending, context) => {
      const { code, stderr } = await (await setup(context).programQueue()).run(MISS + ending)
        .exited;
      expect(stderr).toMatch(
        /^pika-ts: published messages may have been lost at exit.*no exchange 'missing'.*\n$/,
      );
      expect(code).toBe(1);
    },
  );

  test.for([
    'channel.queue_declare(queue, { passive: true })',
    'channel.close()',
    'connection.close()',
  ])('is not reported again once %s has thrown it', async (call, context) => {
    const exit = await (await setup(context).programQueue()).run(`${MISS} attempt(() => ${call});`)
      .exited;
    expect(exit).toMatchObject({ code: 0, stdout: 'ChannelClosedByBroker\n', stderr: '' });
  });
});

describe.concurrent('a connection that is cut after a publish', () => {
  test.for([
    ['is reported at exit', '', 1, /may have been lost at exit. StreamLostError/],
    ['is not reported again once caught', 'attempt(() => connection.sleep(600))', 0, /^$/],
  ] as const)('%s', async ([, ending, code, report], context) => {
    const queue = await setup(context).programQueue();
    await using proxy = await startFaultProxy(queue.url);
    const child = queue.run(
      `${open()} channel.basic_publish('', queue, 'x'); console.log('ready'); awaitParent(); ${ending}`,
      proxy.url,
    );
    await child.waitForOutput('ready');
    proxy.reset();
    release(child);
    expect(await child.exited).toMatchObject({ code, stderr: expect.stringMatching(report) });
  });
});

describe.concurrent("a program's own exit listener", () => {
  const listen = (also = '') =>
    `process.on('exit', () => { channel.basic_publish('', queue, Buffer.alloc(3e6)); ${also} });`;

  test.for([
    ['added before connecting', listen() + open()],
    ['added last of all', open() + listen()],
    ['added before connecting, at process.exit()', `${listen()} ${open()} process.exit();`],
    ['before process.exit()', `${open()} ${listen()} connection.sleep(0); process.exit();`],
    [
      'taken off and added again',
      `${open()} ${listen()} await new Promise(setImmediate);
      const own = process.listeners('exit').find((listener) => /3e6/.test(listener));
      process.off('exit', own).on('exit', own);`,
    ],
    ['and close', open() + listen('channel.close(); connection.close();')],
  ] as const)('can publish, %s', async ([, source], context) => {
    const queue = await setup(context).programQueue();
    expect(await queue.run(source).exited).toMatchObject({ code: 0, stderr: '' });
    await context.expect.poll(queue.size).toBe(1);
  });

  test('added straight before process.exit() finds the connection closed', async (context) => {
    const child = (await setup(context).programQueue()).run(`${open()}
      process.on('exit', () => {
        attempt(() => channel.basic_publish('', queue, 'late'));
        connection.close();
      });
      process.exit();`);
    expect(lines(await child.succeeded())).toEqual(['ChannelWrongStateError']);
  });
});

test('two separate copies of the library in one process both flush, and let it end', async (context) => {
  const queue = await setup(context).programQueue();
  const child = queue.run(`${open()}
    const require = (await import('node:module')).createRequire(process.cwd() + '/');
    for (const file of Object.keys(require.cache)) delete require.cache[file];
    // Without this the second copy would be the first, as it is unless their versions differ.
    globalThis[Symbol.for('pika-ts')].clear();
    const copy = require('pika-ts');
    console.log(copy.BlockingConnection === pika.BlockingConnection);
    const second = new copy.BlockingConnection(url).channel();
    await new Promise(setImmediate);
    for (const one of [channel, second]) one.basic_publish('', queue, Buffer.alloc(3e6));`);
  expect(await child.exited).toMatchObject({ code: 0, stdout: 'false\n', stderr: '' });
  await expect.poll(queue.size).toBe(2);
});
