// The ways in which adding `await` to a blocking program could change what it does.
import { randomUUID } from 'node:crypto';
import { setImmediate, setTimeout } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { createVhost, type TestVhost } from '../../support/broker.js';
import { runScript } from '../../support/child.js';
import { gate, watched } from '../../support/stage.js';

// The clock can be replaced only in the source, not in the build.
vi.mock('pika-ts', () => import('../../../src/index.js'));
vi.mock('../../../src/base/timers.js', () => import('../../support/fake-timers.js'));

const { exceptions } = pika;
const failure = new Error('on purpose');
const fail = () => Promise.reject(failure);

let vhost: TestVhost;
beforeAll(async () => void (vhost = await createVhost()));
afterAll(() => vhost.delete());

async function open(keywords: pika.ConnectKeywords = {}) {
  const connection = await pika.connect(vhost.url, keywords);
  onTestFinished(() => connection.close());
  const channel = await connection.channel();
  async function queueOf(...bodies: string[]) {
    const queue = randomUUID();
    await channel.queue_declare({ queue, exclusive: true });
    for (const body of bodies) await channel.basic_publish('', queue, body);
    return queue;
  }
  return { connection, channel, queueOf };
}

test('process_data_events(null) counts a reply that came during an earlier await, once', async () => {
  const { connection, channel, queueOf } = await open();
  const received = vi.fn();
  await channel.basic_consume(await queueOf('reply'), received, { auto_ack: true });
  await expect.poll(() => received).toHaveBeenCalled();
  await connection.process_data_events(null);

  const second = watched(connection.process_data_events(null));
  await channel.queue_declare('', { exclusive: true });
  expect(second.isPending).toBe(true);
  connection.add_callback_threadsafe(() => {});
  await second.promise;
});

test('process_data_events() runs the callbacks that are due, in order and one at a time', async () => {
  const { connection } = await open();
  const log: string[] = [];
  for (const name of ['a', 'b']) {
    connection.add_callback_threadsafe(async () => {
      log.push(`begin ${name}`);
      await setTimeout(5);
      log.push(`end ${name}`);
    });
  }
  await connection.process_data_events();
  expect(log).toEqual(['begin a', 'end a', 'begin b', 'end b']);
});

test('a timer runs between message callbacks, and can cancel another that is due', async () => {
  const { connection, channel, queueOf } = await open();
  const log: string[] = [];
  const flush = async () => {
    log.push('begin timer');
    await setTimeout(5);
    connection.remove_timeout(second);
    log.push('end timer');
  };
  let second: pika.TimerId;
  const received: pika.MessageCallback<pika.AsyncChannel> = async (ch, method, _, body) => {
    log.push(`begin ${body}`);
    if (method.delivery_tag === 1) {
      connection.call_later(0, flush);
      second = connection.call_later(0, () => log.push('cancelled'));
    } else await ch.stop_consuming();
    await connection.sleep(0.01);
    log.push(`end ${body}`);
  };
  await channel.basic_consume(await queueOf('a', 'b'), received, { prefetch: 2 });
  await channel.start_consuming();
  expect(log).toEqual(['begin a', 'end a', 'begin timer', 'end timer', 'begin b', 'end b']);
});

test('a timer that keeps setting itself starves no consumer', async () => {
  const { connection, channel, queueOf } = await open();
  const again = () => connection.call_later(0, again);
  again();
  await channel.basic_consume(await queueOf('a'), (ch) => ch.stop_consuming());
  await channel.start_consuming();
  expect(channel.consumer_tags).toEqual([]);
});

test('a close after a pumping call cuts no callback short', async () => {
  const { connection, channel, queueOf } = await open();
  const log: string[] = [];
  await channel.basic_consume(
    await queueOf('a', 'b'),
    async (ch, method, _, body) => {
      log.push(`begin ${body}`);
      await setTimeout(20);
      log.push(`acked: ${ch.basic_ack(method.delivery_tag)}`);
    },
    { prefetch: 2 },
  );
  while (log.length === 0) await connection.sleep(0.001);
  await connection.close();
  expect(log).toEqual(['begin a', 'acked: true']);
});

test('start_consuming() returns after the timer that stopped it has finished', async () => {
  const { connection, channel, queueOf } = await open();
  const finished = vi.fn();
  await channel.basic_consume(await queueOf(), () => {});
  connection.call_later(0, () =>
    channel.stop_consuming().then(() => setTimeout(10).then(finished)),
  );
  await channel.start_consuming();
  expect(finished).toHaveBeenCalled();
});

test('a timer can wait for a consumer of replies', async () => {
  const { connection, channel, queueOf } = await open();
  const queue = await queueOf();
  let reply: string | null = null;
  await channel.basic_consume(queue, (...message) => (reply = String(message[3])), {
    stop_on_drain: false,
  });
  connection.call_later(0, async () => {
    await channel.basic_publish('', queue, 'reply');
    while (reply === null) await connection.process_data_events(null);
  });
  while (reply === null) await connection.process_data_events(null);
  expect(reply).toBe('reply');
});

test('a timer holds callbacks for only 30 s, in case a running one waits for another, and warns', async () => {
  const { connection, channel, queueOf } = await open({ heartbeat: 0 });
  const [first, second] = [await queueOf('first'), await queueOf()];
  const [began, helped, timer] = [gate(), gate(), gate()];
  const log: string[] = [];
  await channel.basic_consume(second, () => (log.push('helper'), helped.open()), true);
  await channel.basic_consume(first, () => (began.open(), helped), true);
  await began;
  const warn = vi.fn();
  process.on('warning', warn);

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  try {
    connection.call_later(0, () => (log.push('timer'), timer.open()));
    await vi.advanceTimersByTimeAsync(29_000);
    await channel.basic_publish('', second, 'second');
    await channel.queue_declare({ queue: second, passive: true });
    await setImmediate();
    expect(log).toEqual([]);
    await vi.advanceTimersByTimeAsync(2000);
    await timer;
    expect(log).toEqual(['helper', 'timer']);
    expect(warn).toHaveBeenCalledWith(expect.objectContaining({ code: 'PIKA_TIMER_WAITING' }));
  } finally {
    vi.useRealTimers();
    process.off('warning', warn);
  }
});

test('a timer that awaits a delivery holds its callback for only 30 s, and warns', async () => {
  const { connection, channel, queueOf } = await open({ heartbeat: 0 });
  const queue = await queueOf();
  const [published, delivered, later] = [gate(), gate(), gate()];
  const warn = vi.fn();
  process.on('warning', warn);
  const log: string[] = [];
  await channel.basic_consume(queue, () => (log.push('message'), delivered.open()), true);

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  try {
    connection.call_later(0, async () => {
      await channel.basic_publish('', queue, '');
      await channel.queue_declare({ queue, passive: true });
      published.open();
      await delivered;
      log.push('timer');
    });
    connection.call_later(0, () => (log.push('later timer'), later.open()));
    await vi.advanceTimersByTimeAsync(1);
    await published;
    while (connection.stats().delivered === 0) await setImmediate();
    await vi.advanceTimersByTimeAsync(29_000);
    expect(log).toEqual([]);
    await vi.advanceTimersByTimeAsync(2000);
    await later;
    expect(log).toEqual(['message', 'timer', 'later timer']);
    expect(warn).toHaveBeenCalledWith(expect.objectContaining({ code: 'PIKA_SLOW_TIMER' }));
  } finally {
    vi.useRealTimers();
    process.off('warning', warn);
  }
});

test("a consumer's error goes to the program's pumping call, and not to a callback's", async () => {
  const { connection, channel, queueOf } = await open();
  const [sleeping, failing] = [await queueOf(), await queueOf()];
  const stop = new AbortController();
  const ended = vi.fn();
  await channel.basic_consume(failing, fail);
  await channel.basic_consume(sleeping, async () => {
    const nested = connection.sleep(60, { signal: stop.signal }).catch(ended);
    await channel.basic_publish('', failing, '');
    await nested;
  });
  const outer = connection.sleep(60);
  void channel.basic_publish('', sleeping, '');
  await expect(outer).rejects.toBe(failure);
  expect(ended).not.toHaveBeenCalled();
  stop.abort(new pika.KeyboardInterrupt());
  await expect.poll(() => ended).toHaveBeenCalledWith(expect.any(pika.KeyboardInterrupt));
});

test("a return callback's error comes out of the pumping call", async () => {
  const { connection } = await open();
  const channel = await connection.channel({ confirm: false });
  channel.add_on_return_callback(fail);
  await channel.basic_publish('', 'nowhere', '', { mandatory: true });
  await expect(connection.process_data_events(null)).rejects.toBe(failure);
});

test("the broker's cancel ends process_data_events(null)", async () => {
  const { connection, channel, queueOf } = await open({ recovery: false });
  const queue = await queueOf();
  await channel.basic_consume(queue, () => {});
  const pumping = connection.process_data_events(null);
  void channel.queue_delete(queue);
  await expect(pumping).rejects.toThrow(exceptions.ConsumerCancelled);
});

test('a lost connection fails the pumping call, and is reported only there', async () => {
  const { connection, channel, queueOf } = await open({ recovery: false });
  await channel.basic_consume(await queueOf(), () => {});
  const pumping = connection.sleep(60);
  channel.flow(false).catch(() => {});
  await expect(pumping).rejects.toThrow(exceptions.ConnectionClosedByBroker);
  await expect(connection.sleep(0)).rejects.toThrow(exceptions.ConnectionWrongStateError);
});

test('close() ends a pumping call, and drops the timers', async () => {
  const { connection } = await open();
  const late = vi.fn();
  connection.call_later(0, async () => {
    connection.call_later(0, late);
    await connection.close();
    connection.call_later(0, late);
  });
  await connection.sleep(Infinity);
  await setTimeout(10);
  expect(late).not.toHaveBeenCalled();
});

test('bad arguments are refused', async () => {
  const { connection } = await open();
  await expect(connection.sleep(-1)).rejects.toThrow(RangeError);
  await expect(connection.process_data_events('1' as never)).rejects.toThrow(TypeError);
  expect(() => connection.remove_timeout(1 as never)).toThrow(TypeError);
  const signal = AbortSignal.abort(failure);
  await expect(connection.process_data_events({ signal })).rejects.toBe(failure);
});

test.each([
  ['a timer', "connection.call_later(0, () => { throw new Error('on purpose'); });", 'on purpose'],
  [
    'a loss that only a callback is waiting for',
    `const { queue } = (await channel.queue_declare('', { exclusive: true })).method;
     await channel.basic_publish('', queue, '');
     await channel.basic_consume(queue, () => {
       channel.flow(false).catch(() => {});
       return connection.sleep(60);
     });`,
    'ConnectionClosedByBroker',
  ],
])('the error of %s ends the process if no pumping call takes it', async (_, code, text) => {
  const { stderr, code: exitCode } = await runScript(`
    import * as pika from 'pika-ts';
    const connection = await pika.connect(${JSON.stringify(vhost.url)}, { recovery: false });
    const channel = await connection.channel();
    ${code}
  `).exited;
  expect(stderr).toContain(text);
  expect(exitCode).toBe(1);
});
