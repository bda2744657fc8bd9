// What SelectConnection does where pika has no counterpart. porting/select compares the rest.
import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import * as pika from 'pika-ts';
import { createVhost, type TestVhost } from '../../support/broker.js';
import { runScript } from '../../support/child.js';

const { exceptions } = pika;

let vhost: TestVhost;
let observer: pika.AsyncConnection;
let admin: pika.AsyncChannel;

beforeAll(async () => {
  vhost = await createVhost();
  observer = await pika.connect(vhost.url);
  admin = await observer.channel();
});

afterAll(async () => {
  await observer.close();
  await vhost.delete();
});

async function queueOf(...bodies: string[]) {
  const queue = randomUUID();
  await admin.queue_declare({ queue, durable: true });
  await Promise.all(bodies.map((body) => admin.basic_publish('', queue, body)));
  return queue;
}

async function waiting(queue: string) {
  return (await admin.queue_declare({ queue, passive: true })).method.message_count;
}

/** Runs `opened` on a new channel, and returns why the connection ended. */
async function play(opened: (channel: pika.SelectChannel) => unknown, keywords = {}) {
  let reason!: Error;
  const connection = new pika.SelectConnection(new pika.URLParameters(vhost.url, keywords), {
    on_open_callback: () => connection.channel({ on_open_callback: opened }),
    on_close_callback: (_, error) => {
      reason = error;
      connection.ioloop.stop();
    },
  });
  await connection.ioloop.start();
  return reason;
}

/** An open channel whose loop has stopped. */
async function stoppedChannel() {
  let channel!: pika.SelectChannel;
  const connection = new pika.SelectConnection(vhost.url, () => {
    channel = connection.channel({ on_open_callback: connection.ioloop.stop });
  });
  await connection.ioloop.start();
  onTestFinished(() => void (connection.is_open && connection.close()));
  return { channel, connection, ioloop: connection.ioloop };
}

function captureWarnings() {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([warning]) => String(warning));
}

test('an async callback finishes before the next message or timer runs', async () => {
  const queue = await queueOf('a', 'b');
  const log: string[] = [];
  await play((channel) => {
    channel.basic_consume(queue, async (_, method, properties, body) => {
      log.push(`begin ${body}`);
      if (method.delivery_tag === 1)
        channel.connection.ioloop.call_later(0, () => log.push('timer'));
      await new Promise((resolve) => setTimeout(resolve, 20));
      channel.basic_ack(method.delivery_tag);
      log.push(`end ${body}`);
      if (method.delivery_tag === 2) channel.connection.close();
    });
  });
  expect(log).toEqual(['begin a', 'end a', 'timer', 'begin b', 'end b']);
  expect(await waiting(queue)).toBe(0);
});

test('no callback runs while the loop is stopped, and a cancel requeues what was held', async () => {
  const queue = await queueOf('a', 'b', 'c');
  const { channel, ioloop } = await stoppedChannel();
  const received = vi.fn();
  const subscribed = vi.fn();
  const tag = channel.basic_consume(queue, received, { callback: subscribed });
  await expect.poll(() => waiting(queue)).toBe(0);
  expect(subscribed).not.toHaveBeenCalled();

  channel.basic_cancel(tag, ioloop.stop);
  await ioloop.start();
  expect(subscribed).toHaveBeenCalledOnce();
  expect(received).not.toHaveBeenCalled();
  await expect.poll(() => waiting(queue)).toBe(3);
});

test('a multiple ack spares a message that no callback has seen', async () => {
  const [first, second] = [await queueOf('first'), await queueOf()];
  const seen: string[] = [];
  await play((channel) => {
    channel.basic_consume(second, (_, method, properties, body) => {
      seen.push(`${body}, redelivered: ${method.redelivered}`);
      channel.basic_ack(method.delivery_tag);
      channel.connection.close();
    });
    channel.basic_consume(first, async () => {
      await admin.basic_publish('', second, 'second');
      await expect.poll(() => waiting(second)).toBe(0);
      // The reply comes behind the delivery, though its callback has to wait for this one.
      await (channel as any).bridge.channel.queue_declare({ queue: second, passive: true });
      await setImmediate();
      channel.basic_ack(0, true);
    });
  });
  expect(seen).toEqual(['second, redelivered: true']);
  expect([await waiting(first), await waiting(second)]).toEqual([0, 0]);
});

test('auto_ack loses no message that the callback has not seen', async () => {
  const queue = await queueOf('a', 'b', 'c');
  await play((channel) => channel.basic_consume(queue, () => channel.connection.close(), true));
  await expect.poll(() => waiting(queue)).toBe(2);
});

test('each publish of a burst is confirmed in order, before the channel closes', async () => {
  const queue = await queueOf();
  const log: unknown[] = [];
  await play((channel) => {
    channel.add_on_close_callback(() => log.push('closed'));
    channel.confirm_delivery(({ method }) => log.push([method.delivery_tag, method.multiple]));
    for (let n = 0; n < 200; n++) {
      channel.basic_publish('', n % 7 === 0 ? 'nowhere' : queue, `${n}`, null, true);
    }
    channel.connection.close();
  });
  expect(log).toEqual([...Array.from({ length: 200 }, (_, n) => [n + 1, false]), 'closed']);
});

test("a callback's error is the cause of the close and a warning, and earlier acks count", async () => {
  const warnings = captureWarnings();
  const queue = await queueOf('good', 'bad', 'unseen');
  const failure = new Error('cannot handle it');
  const reason = await play((channel) =>
    channel.basic_consume(queue, async (_, method, properties, body) => {
      if (body.toString() === 'bad') throw failure;
      channel.basic_ack(method.delivery_tag);
    }),
  );
  expect(reason).toBeInstanceOf(exceptions.StreamLostError);
  expect(reason.cause).toBe(failure);
  expect(warnings()).toEqual([expect.stringContaining('cannot handle it')]);
  await expect.poll(() => waiting(queue)).toBe(2);
});

test('a message that cannot be encoded is reported, even if close() follows at once', async () => {
  const warnings = captureWarnings();
  const reason = await play((channel) => {
    channel.basic_publish('', 'key', '', { properties: { headers: { ratio: NaN } } });
    channel.connection.close();
  });
  expect(reason.cause).toBeInstanceOf(exceptions.UnsupportedAMQPFieldException);
  expect(warnings()).toEqual([expect.stringContaining('ratio')]);
});

test('a refusal that no close callback takes is a warning, and spares the connection', async () => {
  const warnings = captureWarnings();
  const { channel, connection, ioloop } = await stoppedChannel();
  const running = ioloop.start();
  channel.queue_declare('missing', { passive: true });
  await expect.poll(() => channel.is_closed).toBe(true);
  ioloop.stop();
  await running;
  expect(warnings()).toEqual([expect.stringContaining('NOT_FOUND')]);
  expect(connection.is_open).toBe(true);
});

test('start() rejects with a failure that no callback takes', async () => {
  const refused = new pika.SelectConnection(
    new pika.URLParameters(vhost.url, { virtual_host: 'none' }),
  );
  await expect(refused.ioloop.start()).rejects.toThrow(exceptions.ProbableAccessDeniedError);

  const { channel, ioloop } = await stoppedChannel();
  channel.flow(false);
  await expect(ioloop.start()).rejects.toThrow(exceptions.ConnectionClosedByBroker);
});

test('start() refuses to run twice at once, and leaves no signal listener behind', async () => {
  const listeners = process.listenerCount('SIGINT');
  const ioloop = new pika.adapters.IOLoop();
  const running = ioloop.start();
  await expect(ioloop.start()).rejects.toThrow(exceptions.ReentrancyError);
  ioloop.stop();
  await running;
  expect(process.listenerCount('SIGINT')).toBe(listeners);
});

test('close() between the handshake and on_open_callback aborts the opening', async () => {
  const opened = vi.fn();
  const failed = vi.fn((connection) => connection.ioloop.stop());
  const connection = new pika.SelectConnection(vhost.url, opened, failed);
  await expect.poll(() => connection.publisher_confirms).toBe(true);
  connection.close();
  await connection.ioloop.start();
  expect(opened).not.toHaveBeenCalled();
  expect(failed.mock.calls).toEqual([[connection, expect.any(exceptions.ConnectionOpenAborted)]]);
});

test('a channel can close before it has opened, and its number is then free', async () => {
  const log: unknown[] = [];
  await play(
    ({ connection }) => {
      const second = connection.channel({ on_open_callback: () => log.push('opened') });
      expect(() => connection.channel()).toThrow(exceptions.NoFreeChannels);
      expect(() => connection.channel(2)).toThrow(exceptions.InvalidChannelNumber);
      second.add_on_close_callback((_, reason) => {
        log.push(reason.name);
        connection.channel(null, (third) => {
          log.push(third.channel_number);
          connection.close();
        });
      });
      second.close();
    },
    { channel_max: 2 },
  );
  expect(log).toEqual(['ChannelClosedByClient', 2]);
});

test('an undefined address is refused, and not taken for localhost', () => {
  expect(() => new pika.SelectConnection(undefined as never, () => {})).toThrow(TypeError);
  expect(() => new pika.SelectConnection({ parameters: undefined })).toThrow(TypeError);
});

test('basic_qos(10) is named as the mistake', async () => {
  captureWarnings();
  const reason = await play((channel) => channel.basic_qos(10 as never));
  expect(reason.message).toContain('prefetch_count: 10');
});

test("the program's own SIGINT listener takes the place of KeyboardInterrupt", async () => {
  const child = runScript(`
    import * as pika from 'pika-ts';
    const ioloop = new pika.adapters.IOLoop();
    process.once('SIGINT', ioloop.stop);
    ioloop.call_later(0, () => console.log('running'));
    await ioloop.start();
    console.log('stopped');
  `);
  await child.waitForOutput('running');
  child.kill('SIGINT');
  expect(await child.succeeded()).toBe('running\nstopped\n');
});
