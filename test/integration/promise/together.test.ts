// Timers, loops, Consumer and drains on one connection.
import * as pika from 'pika-ts';
import { describe, test } from 'vitest';
import { QUICK } from '../../support/outage.js';
import { failureOf, gate, nextEvent, numbered, until, useStage } from '../../support/stage.js';

const setup = useStage();
const { Consumer, RpcServer, exceptions } = pika;
/** Seconds that no test outlasts. */
const NEVER = 3600;

const timer = (connection: pika.AsyncConnection) =>
  new Promise<void>((resolve) => connection.call_later(0, resolve));

describe.concurrent('a timer', () => {
  test('runs while a batch is being collected, and does not cut it', async (t) => {
    const stage = setup(t);
    const [connection, queue] = [await stage.connect(), await stage.queue(1)];
    const batch = gate<number>();
    const consumer = await Consumer.start(connection, queue, (all) => batch.open(all.length), {
      batch: { size: 3, wait: NEVER },
    });
    await until(() => consumer.stats().last_delivery);
    await timer(connection);
    await stage.fill(queue, 2);
    t.expect(await batch).toBe(3);
  });

  test('runs while an ordered message waits for its retry, and so do other keys', async (t) => {
    const stage = setup(t);
    const [connection, queue] = [await stage.connect(), await stage.queue(['bad'])];
    const [failed, handled] = [gate<unknown>(), gate()];
    const handler = ({ body }: pika.ConsumerMessage) =>
      String(body) === 'bad' ? Promise.reject(new Error('on purpose')) : handled.open();
    await Consumer.start(connection, queue, handler, {
      order_by: ({ body }) => body,
      prefetch: 2,
      retry: { initial_delay: NEVER },
      on_error: failed.open,
    });
    await failed;
    await timer(connection);
    await stage.fill(queue, ['good']);
    await handled;
    await connection.drain();
    await stage.reaches(queue, { ready: 1 });
  });

  test('may await a drain that has a part batch to finish', async (t) => {
    const stage = setup(t);
    const [connection, queue] = [await stage.connect(), await stage.queue(1)];
    const consumer = await Consumer.start(connection, queue, () => {}, {
      batch: { size: 3, wait: NEVER },
    });
    await until(() => consumer.stats().last_delivery);
    connection.call_later(0, () => connection.drain());
    await consumer.serve_forever();
    t.expect(consumer.stats().acked).toBe(1);
  });
});

test.concurrent(
  'overlapping next() calls are answered in order, and a drain ends them',
  async (t) => {
    const stage = setup(t);
    const [{ connection, channel }, queue] = [await stage.open(), await stage.queue(2)];
    const loop = channel.consume(queue, { prefetch: 2 });
    const calls = [loop.next(), loop.next(), loop.next(), loop.next()];
    for (const [index, body] of numbered(2).entries()) {
      const [method, , received] = (await calls[index]!).value;
      t.expect(String(received)).toBe(body);
      channel.basic_ack(method.delivery_tag);
    }
    await connection.drain();
    t.expect(await Promise.all(calls.slice(2))).toMatchObject([{ done: true }, { done: true }]);
    t.expect(await stage.counts(queue)).toMatchObject({ ready: 0 });
  },
);

describe.concurrent('serve_forever() resolves', () => {
  /** Each round lets one more round trip pass before the drain. */
  const rounds = numbered(12).map(Number);
  async function drainAfter(roundTrips: number, channel: pika.AsyncChannel) {
    for (let left = roundTrips; left > 0; left--) await channel.basic_qos({ prefetch_count: 1 });
    await channel.connection.drain();
  }

  test.for([false, true])('when a drain races resume(), exclusive: %s', async (exclusive, t) => {
    const stage = setup(t);
    for (const round of rounds.slice(0, 8)) {
      const [{ connection, channel }, queue] = [await stage.open(), await stage.queue()];
      const consumer = await Consumer.start(connection, queue, () => {}, { exclusive });
      await consumer.pause();
      const all = [consumer.serve_forever(), consumer.resume(), drainAfter(round, channel)];
      await t.expect(Promise.all(all)).resolves.toHaveLength(3);
    }
  });

  test.for(['Consumer', 'RpcServer'])('when a drain races %s.start()', async (kind, t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    for (const round of rounds) {
      const { connection, channel } = await stage.open();
      const starting =
        kind === 'Consumer'
          ? Consumer.start(connection, queue, () => {})
          : RpcServer.start(connection, queue, () => '');
      const served = starting.then(
        (service) => service.serve_forever(),
        (error) => t.expect(error).toBeInstanceOf(exceptions.AMQPError),
      );
      await Promise.all([served, drainAfter(round, channel)]);
    }
  });

  test("when the connection is lost during a drain's close", async (t) => {
    const stage = setup(t);
    const { proxy, connection } = await stage.openThroughProxy({ heartbeat: 0 });
    const consumer = await Consumer.start(connection, await stage.queue(), () => {});
    proxy.black_hole();
    const drained = connection.drain();
    await until(() => !connection.is_open);
    proxy.reset();
    await t.expect(Promise.all([drained, consumer.serve_forever()])).resolves.toHaveLength(2);
  });
});

describe.concurrent('with the broker away and no message at stake, a drain ends', () => {
  async function away(t: Parameters<typeof setup>[0]) {
    const { proxy, connection, channel } = await setup(t).openThroughProxy({ recovery: QUICK });
    const lost = nextEvent(connection, 'lost');
    await proxy.stop();
    await lost;
    return { connection, channel };
  }

  test('after a channel() that has timed out or was aborted', async (t) => {
    const { connection } = await away(t);
    const stop = new AbortController();
    const aborted = failureOf(connection.channel({ signal: stop.signal }));
    stop.abort();
    await Promise.all([aborted, failureOf(connection.channel({ timeout: 0.01 }))]);
    await connection.drain({ timeout: NEVER });
    t.expect(connection.is_closed).toBe(true);
  });

  test('while a Consumer.start is waiting', async (t) => {
    const { connection } = await away(t);
    const failure = failureOf(Consumer.start(connection, 'unused', () => {}, { timeout: NEVER }));
    await connection.drain({ timeout: NEVER });
    t.expect(await failure).toBeInstanceOf(exceptions.ConnectionClosedByClient);
  });

  test('as soon as its last publish has given up', async (t) => {
    const { connection, channel } = await away(t);
    void failureOf(connection.channel());
    const failure = failureOf(channel.basic_publish('', 'unused', '', { timeout: 0.1 }));
    await connection.drain({ timeout: NEVER });
    t.expect((await failure).cause).toBeInstanceOf(exceptions.CallTimeout);
  });
});
