// Consumer: pauses, endings, outages, and messages that kill their consumer.
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { PATIENT } from '../../support/outage.js';
import {
  failureOf,
  gate,
  hasChannels,
  nextEvent,
  numbered,
  uniqueName,
  until,
  useStage,
} from '../../support/stage.js';
import { bodiesIn, consume, fail, held, quickly, QUORUM, takeAll } from './support.js';

const { exceptions } = pika;
const setup = useStage();
type Message = pika.ConsumerMessage;

describe.concurrent('pause', () => {
  test('it does not wait for a handler, returns the rest, and lasts through a recovery', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(5), held()];
    const { connection, proxy } = await stage.openThroughProxy();
    const { consumer, counted } = await consume(t, connection, queue, calls.handler, {
      prefetch: 3,
    });
    await calls.started(1);
    await consumer.pause();
    await stage.reaches(queue, { ready: 4, consumers: 0 });
    calls.release();
    await counted({ acked: 1, running: 0, last_delivery: expect.any(Date) });
    await (await connection.channel()).close();
    proxy.reset();
    await nextEvent(connection, 'recovered');
    expect([await stage.counts(queue), calls.messages.length]).toEqual([
      { ready: 4, consumers: 0 },
      1,
    ]);
    await Promise.all([consumer.resume(), consumer.pause(), consumer.resume(), consumer.resume()]);
    await counted({ acked: 5 });
    await stage.reaches(queue, { ready: 0, consumers: 1 });
    await consumer.pause();
    await connection.close();
    await consumer.serve_forever();
  });

  test.for([false, true])('a handler may pause and resume (in order: %s)', async (exclusive, t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    let [running, most] = [0, 0];
    const handler = async () => {
      most = Math.max(most, ++running);
      await consumer.pause();
      await consumer.resume();
      await nextTurn();
      running--;
    };
    const { consumer, counted } = await consume(t, await stage.connect(), queue, handler, {
      exclusive,
    });
    await stage.fill(queue, 5);
    await counted({ acked: 5 });
    expect(most).toBe(1);
  });

  test('where order matters, it lets go of the queue in order', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(10, QUORUM), held()];
    const { consumer, counted } = await consume(t, await stage.connect(), queue, calls.handler, {
      order_by: () => 'all',
      prefetch: 4,
    });
    await calls.started(1);
    await consumer.pause();
    calls.release();
    await stage.reaches(queue, { ready: 9, consumers: 0 });
    await consumer.resume();
    await counted({ acked: 10 });
    expect(calls.messages.map(({ body }) => `${body}`)).toEqual(numbered(10));
  });

  test('it is refused on an auto-delete queue', async (t) => {
    const stage = setup(t);
    const [queue, { connection, channel }] = [uniqueName(), await stage.open()];
    await channel.queue_declare({ queue, durable: true, auto_delete: true });
    const { consumer, counted } = await consume(t, connection, queue, () => {});
    await expect(consumer.pause()).rejects.toThrow('auto-delete');
    await stage.fill(queue, 1);
    await counted({ acked: 1 });
  });
});

describe.concurrent('endings', () => {
  test.for(['close', 'drain', 'pause and drain'])(
    '%s finishes the running handlers and their copies, and starts no other',
    async (ending, t) => {
      const stage = setup(t);
      const [queue, dead, calls] = [await stage.queue(6), await stage.queue(), held()];
      const connection = await stage.connect();
      const handler = async (message: Message) => {
        await calls.handler(message);
        if (`${message.body}` === '1') throw new exceptions.DoNotRetry('No');
      };
      const { consumer } = await consume(t, connection, queue, handler, {
        concurrency: 2,
        prefetch: 4,
        dead_letter_queue: dead,
      });
      await calls.started(2);
      if (ending === 'pause and drain') await consumer.pause();
      const ended = ending === 'close' ? consumer.close() : connection.drain();
      await stage.counts(queue);
      calls.release();
      await Promise.all([ended, consumer.serve_forever()]);
      await stage.reaches(queue, { ready: 4, consumers: 0 });
      expect([calls.messages.length, await bodiesIn(stage, dead)]).toEqual([2, ['1']]);
      if (ending === 'close') await until(() => hasChannels(connection, 0));
    },
  );

  test.for(['close', 'drain'])(
    'a %s out of time aborts the signal, and counts no attempt',
    async (ending, t) => {
      const stage = setup(t);
      const [queue, connection] = [await stage.queue(1), await stage.connect()];
      const handler = ({ signal }: Message) =>
        new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
      const { consumer, counted, outcomes } = await consume(t, connection, queue, handler);
      await counted({ running: 1 });
      const limits = { timeout: 0.02 };
      await expect(
        ending === 'close' ? consumer.close(limits) : connection.drain(limits),
      ).rejects.toThrow(exceptions.CallTimeout);
      await consumer.serve_forever();
      await counted({ running: 0, retried: 0 });
      await stage.reaches(queue, { ready: 1 });
      expect(outcomes()).toEqual(['requeued']);
    },
  );

  test('serve_forever() rejects for a deleted queue, and with what on_error throws', async (t) => {
    const stage = setup(t);
    const [deleted, connection] = [await stage.queue(), await stage.connect()];
    const first = await consume(t, connection, deleted, () => {});
    const cancelled = failureOf(first.consumer.serve_forever());
    await (await stage.side()).queue_delete(deleted);
    expect(await cancelled).toBeInstanceOf(exceptions.ConsumerCancelled);

    const missing = new exceptions.ChannelClosedByBroker(404, 'NOT_FOUND - no queue');
    const second = await consume(t, connection, await stage.queue(1), () => fail(), {
      exclusive: true,
      on_error: () => Promise.reject(missing),
    });
    await expect(second.consumer.serve_forever()).rejects.toBe(missing);
    await until(() => hasChannels(connection, 0));
  });

  test('a loss aborts the signal, and a queue that went meanwhile is declared', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(1), held()];
    const { connection, proxy } = await stage.openThroughProxy();
    const { counted } = await consume(t, connection, queue, calls.handler);
    await calls.started(1);
    const { signal } = calls.messages[0]!;
    expect(signal.aborted).toBe(false);
    proxy.refuse();
    proxy.reset();
    await until(() => signal.aborted);
    calls.release();
    await (await stage.side()).queue_delete(queue);
    proxy.restore();
    await until(() =>
      stage.counts(queue).then(
        ({ consumers }) => consumers,
        () => 0,
      ),
    );
    await stage.fill(queue, 1);
    await counted({ acked: 1 });
  });

  test('connections that are cut at any step of a retry or a parking lose nothing', async (t) => {
    const stage = setup(t);
    const [queue, dead] = [await stage.queue(60), await stage.queue()];
    const { connection, proxy } = await stage.openThroughProxy({
      recovery: { ...PATIENT, initial_delay: 0.001, max_delay: 0.01 },
    });
    const handled = new Set<string>();
    let cuts = 0;
    const handler = ({ body, attempt }: Message) => {
      // Each cut comes a little later after its failure than the one before.
      if (cuts < 12 && Number(body) >= cuts * 4) setTimeout(() => proxy.reset(), cuts++);
      if (Number(body) % 3 === 0 || attempt === 1) fail();
      handled.add(`${body}`);
    };
    await consume(t, connection, queue, handler, {
      concurrency: 4,
      retry: quickly(2),
      dead_letter_queue: dead,
    });
    const parked = new Set<string>();
    await until(async () => {
      for (const body of await bodiesIn(stage, dead)) parked.add(body);
      return handled.size + parked.size >= 60;
    });
    expect([...parked].sort()).toEqual(
      numbered(60)
        .filter((n) => Number(n) % 3 === 0)
        .sort(),
    );
    expect(connection.stats().recoveries).toBeGreaterThan(0);
  });
});

describe.concurrent('messages that kill the process', () => {
  test('a message that arrives while a suspect runs is moved aside, and loses its count', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(2, { ...QUORUM, 'x-delivery-limit': 12 });
    const [side, calls] = [await stage.side(), held()];
    const get = async () => (await until(async () => (await side.basic_get(queue))[0])) as any;
    for (const { delivery_tag } of [await get(), await get()]) side.basic_reject(delivery_tag);
    await stage.reaches(queue, { ready: 2 });
    const [first, late] = [await get(), await get()];
    side.basic_reject(first.delivery_tag);
    const { counted } = await consume(t, await stage.connect(), queue, calls.handler, {
      concurrency: 2,
      max_redeliveries: 4,
      retry: quickly(2),
    });
    await calls.started(1);
    side.basic_reject(late.delivery_tag);
    const holding = `${queue}.retry.10ms`;
    const other = (await stage.open()).channel;
    await until(() => other.queue_declare(holding, true).catch(() => false));
    calls.release();
    await counted({ acked: 2, retried: 0 });
    expect(calls.messages.map(({ method, attempt }) => [method.redelivered, attempt])).toEqual([
      [true, 1],
      [true, 1],
    ]);
  });

  test('a message that only met lost connections is retried, not parked', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1, QUORUM);
    const proxy = await stage.startProxy();
    const connection = await stage.connect({}, proxy.url);
    const handler = async ({ attempt, signal }: Message) => {
      if (attempt > 1) return;
      proxy.reset();
      await until(() => signal.aborted);
    };
    const keywords = { max_redeliveries: 2, retry: quickly(2) };
    const { outcomes, counted } = await consume(t, connection, queue, handler, keywords);
    await until(() => outcomes().length > 0);
    expect(outcomes()).toEqual(['retried']);
    await counted({ acked: 1, parked: 0 });
  });

  test.for([false, true])('only they are parked (in order: %s)', async (inOrder, t) => {
    const stage = setup(t);
    const queue = await stage.queue(8, { ...QUORUM, 'x-delivery-limit': 12 });
    const dead = await stage.queue();
    const handled: string[] = [];
    let parked = 0;
    // A connection that is cut for good, as soon as a killer runs, stands for the process.
    const proxy = await stage.startProxy();
    while (parked < 2 || new Set(handled).size < 6) {
      // A message that came back from its holding queue in mid-round could get another parked twice.
      await until(async () => {
        const [waiting, parking] = [await stage.counts(queue), await stage.counts(dead)];
        return waiting.ready + parking.ready + new Set(handled).size >= 8;
      });
      const connection = await stage.connect({ recovery: false }, proxy.url);
      const handler = async ({ body, signal }: Message) => {
        if (['2', '5'].includes(`${body}`)) {
          proxy.reset();
          await gate();
        }
        await nextTurn();
        if (!signal.aborted) handled.push(`${body}`);
      };
      const { consumer } = await consume(t, connection, queue, handler, {
        prefetch: 8,
        max_redeliveries: 4,
        retry: quickly(2),
        dead_letter_queue: dead,
        ...(inOrder ? { exclusive: false, order_by: () => 'all' } : { concurrency: 2 }),
      });
      consumer.serve_forever().catch(() => {});
      await until(async () => {
        parked = (await stage.counts(dead)).ready;
        return connection.is_closed || (parked >= 2 && new Set(handled).size >= 6) || parked > 2;
      });
      if (parked > 2) break;
    }
    expect(await takeAll(stage, dead)).toMatchObject(
      ['2', '5'].map((body) => ({
        body,
        headers: { 'x-pika-error': expect.stringContaining('redelivered') },
      })),
    );
    if (inOrder) expect([...new Set(handled)].join('')).toBe('013467');
  });
});
