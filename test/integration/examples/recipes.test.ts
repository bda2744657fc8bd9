// The recipes that depend on what the broker does. recipes-in-apps.test.ts has the others.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { publishLater } from '../../../examples/recipes/delayed-message.js';
import { consumeAtRate } from '../../../examples/recipes/rate-limit.js';
import { resumeStream, type OffsetStore } from '../../../examples/recipes/resume-stream.js';
import '../../../examples/recipes/retries.test.js';
import { gate, numbered, uniqueName, until, useStage } from '../../support/stage.js';

const setup = useStage();

describe.concurrent('a delayed message', () => {
  test('arrives by expiring, and does not wait behind one with a longer delay', async (context) => {
    const stage = setup(context);
    const queue = await stage.queue();
    const { channel } = await stage.open();
    const declare = vi.spyOn(channel, 'queue_declare');
    await publishLater(channel, queue, 'in an hour', 3600);
    await publishLater(channel, queue, 'first', 0.2);
    await publishLater(channel, queue, 'second', 0.2);

    const arrived = [];
    for await (const [, properties, body] of channel.consume(queue, { auto_ack: true })) {
      // An expiration that came along would drop the message from a queue with a backlog.
      expect(properties).toMatchObject({ expiration: null, delivery_mode: 2 });
      expect(properties.headers?.['x-death']).toMatchObject([{ reason: 'expired' }]);
      if (arrived.push(JSON.parse(String(body))) === 2) break;
    }
    expect(arrived.sort()).toEqual(['first', 'second']);
    await stage.reaches(`${queue}.delay.3600000ms`, { ready: 1 });
    expect(declare.mock.calls[0]).toMatchObject([
      expect.any(String),
      { arguments: { 'x-message-ttl': 3_600_000 } },
    ]);
  });
});

describe.concurrent('a stream', () => {
  function memoryStore() {
    const saved: number[] = [];
    const store: OffsetStore = {
      load: async () => saved.at(-1) ?? null,
      save: async (offset) => void saved.push(offset),
    };
    return { saved, store };
  }

  test('is read once and in order across restarts, from offset 0 too', async (context) => {
    const stage = setup(context);
    const stream = await stage.queue(0, { 'x-queue-type': 'stream' });
    const { saved, store } = memoryStore();
    const seen: unknown[] = [];
    for (const bodies of [numbered(1), numbered(3, 1), numbered(2, 4)]) {
      await stage.fill(stream, bodies);
      const connection = await stage.connect();
      await resumeStream(connection, stream, store, ({ data }) => seen.push(data));
      await until(() => saved.includes(Number(bodies.at(-1))));
      await connection.drain();
    }
    expect(seen).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test('that does not exist is an error', async (context) => {
    const connection = await setup(context).connect();
    const starting = resumeStream(connection, uniqueName(), memoryStore().store, () => {});
    await expect(starting).rejects.toMatchObject({ reply_code: 404 });
  });

  test('resumes at the message that a crash interrupted', async (context) => {
    const stage = setup(context);
    const stream = await stage.queue(5, { 'x-queue-type': 'stream' });
    const { saved, store } = memoryStore();
    const interrupted = gate();
    const first = await stage.connect();
    await resumeStream(first, stream, store, async ({ data }) => {
      if (data !== 2) return;
      interrupted.open();
      await gate();
    });
    await interrupted;
    await first.close();

    const seen: unknown[] = [];
    await resumeStream(await stage.connect(), stream, store, ({ data }) => seen.push(data));
    await until(() => saved.includes(4));
    expect(seen).toEqual([2, 3, 4]);
  });
});

test('a rate limit spaces the starts, saves up no burst, and leaves the rest queued', async () => {
  const stage = setup();
  const queue = await stage.queue(10);
  const connection = await stage.connect();
  // The library keeps the real clock, so only the recipe's timer is fake.
  vi.useFakeTimers({ toFake: ['setTimeout', 'Date'], now: 0 });
  onTestFinished(() => void vi.useRealTimers());
  const starts: [data: unknown, time: number][] = [];
  const finish = gate();
  const consumer = await consumeAtRate(connection, queue, 4, async ({ data }) => {
    starts.push([data, Date.now()]);
    await finish;
  });
  // `until` would move the fake clock.
  const holds = async (running: number, ready: number) => {
    while ((await stage.counts(queue)).ready !== ready || consumer.stats().running !== running);
  };

  await holds(4, 6);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(starts.map(([, time]) => time)).toEqual([0, 250, 500, 750]);

  finish.open();
  await holds(4, 1);
  await vi.advanceTimersByTimeAsync(250);
  await holds(4, 0);
  await vi.advanceTimersByTimeAsync(1000);
  await holds(0, 0);
  expect(starts.slice(4)).toEqual([4, 5, 6, 7, 8, 9].map((n) => [n, 10_000 + (n - 4) * 250]));
});
