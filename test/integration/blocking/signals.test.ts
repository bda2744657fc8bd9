import { startFaultProxy } from 'pika-ts/testing';
import { describe, expect, test, type TestContext } from 'vitest';
import { asleepAfter, lines, open, release } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const LISTEN = `for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => console.log('heard'));`;
const READY = `console.log('ready');`;

/** Defines `ctrlC()`, which returns once the watcher has noted the signal and has ended its watch. */
const CTRL_C = `
const threads = (await import('node:worker_threads')).default;
let cells;
threads.Worker = class extends threads.Worker {
  constructor(source, options) {
    super(source, options);
    if (options.workerData instanceof Int32Array) cells = options.workerData;
  }
};
function ctrlC() {
  const watching = Atomics.load(cells, 0);
  process.kill(process.pid, 'SIGINT');
  Atomics.wait(cells, 0, watching);
}`;
const AFTER = `channel.basic_publish('', queue, 'after');`;

describe.concurrent('Ctrl+C throws KeyboardInterrupt, and leaves the connection usable,', () => {
  const interrupted = (wait: string) => `
    attempt(() => { ${wait} });
    channel.basic_publish('', queue, 'after');
    connection.close();`;

  test.for([
    [
      'start_consuming',
      `channel.basic_consume(queue, () => {}); ${READY} channel.start_consuming()`,
    ],
    [
      'consume',
      `connection.call_later(0, () => { ${READY} }); for (const _ of channel.consume(queue));`,
    ],
    ['process_data_events', `${READY} connection.process_data_events(null)`],
    ['a loop of process_data_events', `${READY} for (;;) connection.process_data_events(20)`],
    ['connection.sleep', `${READY} connection.sleep(600)`],
    [
      'a stream of messages',
      `let count = 0;
      const own = channel.queue_declare('', { exclusive: true }).method.queue;
      const again = () => { if (++count === 100) { ${READY} } channel.basic_publish('', own, '') };
      channel.basic_consume(own, again, true);
      for (let i = 0; i < 50; i++) again();
      channel.start_consuming()`,
    ],
    [
      'a loop of publishes',
      `${READY} for (;;) { channel.basic_publish('', 'none', ''); stall(0.01) }`,
    ],
    ['pika.sleep', `${READY} pika.sleep(600)`],
    [
      'a sleep in a callback',
      `connection.call_later(0, () => { ${READY} pika.sleep(600) }); connection.sleep(600)`,
    ],
  ] as const)('in %s', async ([, wait], context) => {
    const queue = await setup(context).programQueue();
    const child = queue.run(LISTEN + open() + interrupted(wait));
    await child.waitForOutput('ready');
    child.kill('SIGINT');
    expect(lines(await child.succeeded())).toEqual(['ready', 'KeyboardInterrupt']);
    await context.expect.poll(queue.size).toBe(1);
  });

  test('between two attempts to recover', async (context) => {
    const queue = await setup(context).programQueue();
    await using proxy = await startFaultProxy(queue.url);
    const child = queue.run(
      `${open({ recovery: { initial_delay: 3, max_delay: 3 } })}
      connection.on('lost', () => console.log('lost'));
      channel.basic_consume(queue, () => {});
      ${READY} ${interrupted('channel.start_consuming()')}`,
      proxy.url,
    );
    await child.waitForOutput('ready');
    proxy.refuse();
    proxy.reset();
    await asleepAfter(child, 'lost');
    child.kill('SIGINT');
    await child.waitForOutput('KeyboardInterrupt');
    proxy.restore();
    await child.succeeded();
    await context.expect.poll(queue.size).toBe(1);
  });
});

describe.concurrent('in a tight loop of process_data_events(), Ctrl+C', () => {
  const POLL = `for (let i = 0; i < 10; i++) connection.process_data_events();`;

  test('throws KeyboardInterrupt each time, and leaves the connection usable', async (context) => {
    const queue = await setup(context).programQueue();
    const child = queue.run(`${LISTEN} ${open()}
      for (const round of ['first', 'second']) {
        attempt(() => { ${POLL} console.log(round); for (;;) connection.process_data_events(); });
      }
      channel.basic_publish('', queue, 'after');`);
    for (const round of ['first', 'second']) {
      await child.waitForOutput(round);
      child.kill('SIGINT');
    }
    expect(await child.succeeded()).toBe('first\nKeyboardInterrupt\nsecond\nKeyboardInterrupt\n');
    await context.expect.poll(queue.size).toBe(1);
  });

  test('reaches listeners again afterwards, also one that was added meanwhile', async (context) => {
    const child = (await setup(context).programQueue()).run(`${LISTEN} ${open()} ${POLL}
      process.on('SIGINT', () => process.exit());
      setTimeout(() => { ${READY} });
      setInterval(() => {}, 1000);`);
    await child.waitForOutput('ready');
    child.kill('SIGINT');
    expect(await child.succeeded()).toBe('ready\nheard\n');
  });
});

test.concurrent('an uncaught KeyboardInterrupt ends the program', async (context) => {
  const child = (await setup(context).programQueue()).run(
    `${LISTEN} ${open()} ${READY} connection.sleep(600);`,
  );
  await asleepAfter(child, 'ready');
  child.kill('SIGINT');
  expect(await child.exited).toMatchObject({
    code: 130,
    stderr: expect.stringContaining('KeyboardInterrupt'),
  });
});

describe.concurrent('Ctrl+C while the program computes', () => {
  const run = async (context: TestContext, source: string, bodies: string[] = []) => {
    const queue = await setup(context).programQueue(bodies);
    return { queue, exit: await queue.run(CTRL_C + open() + source).exited };
  };

  test.for([
    [
      'a callback',
      `channel.basic_consume(queue, (_, method) => work(method)); channel.start_consuming();`,
    ],
    ["a consume() loop's body", `for (const [method] of channel.consume(queue)) work(method);`],
  ])('lets %s publish and ack, and starts no other', async ([, consume], context) => {
    const { queue, exit } = await run(
      context,
      `function work({ delivery_tag }) {
        ${LISTEN} ctrlC(); ${AFTER} channel.basic_ack(delivery_tag); console.log('done');
      }
      attempt(() => { ${consume} });
      connection.close();`,
      ['1', '2', '3'],
    );
    expect(exit).toMatchObject({ code: 0, stdout: 'done\nKeyboardInterrupt\n' });
    await context.expect.poll(queue.size).toBe(3);
  });

  test('is thrown by the next call that waits, before that call has any effect', async (context) => {
    const { queue, exit } = await run(
      context,
      `channel.confirm_delivery();
      for (const call of [
        () => channel.queue_purge(queue),
        () => channel.basic_get(queue, true),
        () => channel.basic_publish('', queue, ''),
        () => channel.confirm_batch(() => channel.basic_publish('', queue, '')),
        () => new pika.BlockingConnection(url),
        () => connection.process_data_events(),
        () => pika.sleep(0),
      ]) { ctrlC(); attempt(call); }`,
      ['kept'],
    );
    expect(exit).toMatchObject({ code: 0, stdout: 'KeyboardInterrupt\n'.repeat(7) });
    expect(await queue.size()).toBe(1);
  });

  test('is thrown by close() once it has finished', async (context) => {
    const { queue, exit } = await run(
      context,
      `${AFTER}
      for (const it of [channel, connection]) {
        ctrlC(); attempt(() => it.close()); console.log(it.is_closed);
      }`,
    );
    expect(exit).toMatchObject({ code: 0, stdout: 'KeyboardInterrupt\ntrue\n'.repeat(2) });
    await context.expect.poll(queue.size).toBe(1);
  });

  test.for([
    ['the next turn of the event loop', `setTimeout(() => console.log('went on'));`],
    ['exit', `process.exit(0);`],
  ])('ends the process at %s if no call takes it, after a flush', async ([, end], context) => {
    const { queue, exit } = await run(
      context,
      `connection.on('closed', () => console.log('closed')); ${AFTER} ctrlC(); ${end}`,
    );
    expect(exit).toMatchObject({ signal: 'SIGINT', stdout: 'closed\n', stderr: '' });
    await context.expect.poll(queue.size).toBe(1);
  });

  test('goes to a listener if no call takes it', async (context) => {
    const { exit } = await run(context, `${LISTEN} ctrlC(); setTimeout(() => pika.sleep(0));`);
    expect(exit).toMatchObject({ code: 0, stdout: 'heard\n' });
  });

  test('does not hide an uncaught error', async (context) => {
    const { exit } = await run(context, `ctrlC(); throw new Error('of ' + 'its own');`);
    expect(exit).toMatchObject({ code: 1, stderr: expect.stringContaining('of its own') });
  });

  test('ends the process the second time', async (context) => {
    const { exit } = await run(context, `${LISTEN} ctrlC(); ${READY} ctrlC();`);
    expect(exit).toMatchObject({ signal: 'SIGINT', stdout: 'ready\n' });
  });

  test('is still noted after the last listener is removed, and in a later tick', async (context) => {
    const { exit } = await run(
      context,
      `${LISTEN} process.removeAllListeners('SIGINT');
      const watching = Atomics.load(cells, 0);
      ctrlC(); attempt(() => connection.sleep(600));
      await new Promise(setImmediate);
      connection.process_data_events();
      while (Atomics.load(cells, 0) !== watching) stall(0.005);
      ctrlC(); attempt(() => connection.sleep(600));`,
    );
    expect(exit).toMatchObject({ code: 0, stdout: 'KeyboardInterrupt\n'.repeat(2) });
  });
});

describe.concurrent('a handler that catches KeyboardInterrupt discards no message:', () => {
  test.for([
    [
      'a callback',
      `channel.basic_consume(queue, (_, method) => work(method)); channel.start_consuming();`,
    ],
    ["a consume() loop's body", `for (const [method] of channel.consume(queue)) work(method);`],
  ])('%s', async ([, consume], context) => {
    const queue = await setup(context).programQueue(['1', '2', '3']);
    const child = queue.run(`${open()}
      function work({ delivery_tag }) {
        try {
          ${READY} pika.sleep(600);
        } catch {
          console.log(
            channel.basic_reject(delivery_tag, false),
            channel.basic_nack({ delivery_tag, multiple: true, requeue: false }),
            channel.basic_nack(delivery_tag),
          );
        }
      }
      attempt(() => { ${consume} });
      channel.close();
      const other = connection.channel();
      other.basic_consume(queue, (_, { delivery_tag }) => {
        console.log(other.basic_reject(delivery_tag, false));
        other.stop_consuming();
      });
      other.start_consuming();
      connection.close();`);
    await child.waitForOutput('ready');
    child.kill('SIGINT');
    expect(lines(await child.succeeded())).toEqual([
      'ready',
      'false false true',
      'KeyboardInterrupt',
      'true',
    ]);
    // Only the later, uninterrupted callback has discarded one.
    await context.expect.poll(queue.size).toBe(2);
  });
});

describe.concurrent('in spite of a listener, SIGTERM ends', () => {
  const STUCK = `${READY} stall(Infinity);`;
  const consumer = (callback: string) =>
    `let count = 0; channel.basic_consume(queue, () => { ${callback} }); channel.start_consuming();`;

  test.for([
    ['a busy callback', LISTEN + consumer(STUCK)],
    ['a busy callback, with a once listener', LISTEN.replace('.on(', '.once(') + consumer(STUCK)],
    [
      'a consumer whose callback added it',
      consumer(`if (++count === 1) { ${LISTEN} } else { ${STUCK} }`),
    ],
    ["a consume() loop's body", `${LISTEN} for (const _ of channel.consume(queue)) { ${STUCK} }`],
    ['the work between polls', `${LISTEN} connection.process_data_events(); ${STUCK}`],
    [
      'a loop of publishes',
      `${LISTEN} for (let i = 0; i < 15; i++) { stall(0.1); channel.basic_publish('', queue, ''); } ${STUCK}`,
    ],
  ] as const)('%s', async ([, source], context) => {
    const child = (await setup(context).programQueue(['1', '2', '3'])).run(open() + source);
    await child.waitForOutput('ready');
    child.kill('SIGTERM');
    expect(await child.exited).toMatchObject({ signal: 'SIGTERM', stdout: 'ready\n' });
  });

  test('an idle consumer', async (context) => {
    const child = (await setup(context).programQueue()).run(`${LISTEN} ${open()}
      channel.basic_consume(queue, () => {}); ${READY} channel.start_consuming();`);
    await asleepAfter(child, 'ready');
    child.kill('SIGTERM');
    expect((await child.exited).signal).toBe('SIGTERM');
  });

  test('a call that the broker does not answer', async (context) => {
    const queue = await setup(context).programQueue();
    await using proxy = await startFaultProxy(queue.url);
    const child = queue.run(
      `${open()} ${LISTEN}
      ${READY} awaitParent(); channel.queue_declare(queue, { passive: true });`,
      proxy.url,
    );
    await child.waitForOutput('ready');
    proxy.black_hole();
    release(child);
    await child.waitForOutput('SIGTERM listener cannot run');
    child.kill('SIGTERM');
    expect((await child.exited).signal).toBe('SIGTERM');
  });
});

describe.concurrent('listeners work again, in order,', () => {
  test.for([
    ['after a wait', 'connection.sleep(0.05)'],
    ['after a loop of waits', 'for (let i = 0; i < 9; i++) pika.sleep(0.01)'],
    [
      'after a callback has thrown',
      `connection.call_later(0, () => { throw 1 }); try { connection.sleep(9) } catch {}`,
    ],
    ['while a consume() loop is set aside', 'channel.consume(queue).next()'],
  ] as const)('%s', async ([, wait], context) => {
    const child = (await setup(context).programQueue(['1'])).run(`
      process.once('SIGINT', () => console.log('once'));
      process.on('SIGINT', () => console.log('always'));
      process.on('SIGTERM', () => (console.log(process.listenerCount('SIGINT')), process.exit()));
      ${open()} ${wait};
      setTimeout(() => { ${READY} });
      setInterval(() => {}, 1000);`);
    await child.waitForOutput('ready');
    child.kill('SIGINT');
    await child.waitForOutput('always');
    child.kill('SIGTERM');
    expect(lines(await child.succeeded())).toEqual(['ready', 'once', 'always', '1']);
  });
});

test.concurrent('a listener can be removed straight after a wait', async (context) => {
  const child = (await setup(context).programQueue(['1'])).run(`${open()}
    await new Promise(setImmediate);
    const listener = () => {};
    process.on('SIGINT', listener).on('SIGTERM', listener);
    for (let i = 0; i < 5; i++) connection.sleep(0.01);
    process.off('SIGINT', listener).off('SIGTERM', listener);
    setImmediate(() => console.log(process.listenerCount('SIGINT'), process.listenerCount('SIGTERM')));`);
  expect(await child.succeeded()).toBe('0 0\n');
});
