// When a Consumer asks whether its queue is a stream. The broker logs an error for each "no".
import { describe, expect, test } from 'vitest';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { numbered, useStage } from '../../support/stage.js';
import { consume, fail, quickly, QUORUM, STREAM } from './support.js';

const setup = useStage();

describe.concurrent('a queue that others declared', () => {
  test.for([
    ['classic', null],
    ['quorum', QUORUM],
  ] as const)('%s: a start, messages and a pause ask nothing', async ([, table], t) => {
    const stage = setup(t);
    const queue = await stage.queue(3, table);
    const wire = await startFrameProxy(stage.url, t);
    const { connection } = await stage.open({}, wire.url);
    const { consumer, counted } = await consume(t, connection, queue, () => {});
    await counted({ acked: 3 });
    await consumer.pause();
    expect(await wire.sent('Basic.Consume')).toHaveLength(1);
    // The client sends this only in answer to the broker's close.
    expect(await wire.sent('Channel.CloseOk')).toEqual([]);
  });

  test.for([
    [null, 100],
    [3, 3],
  ] as const)(
    'a stream with prefetch %s holds %i, and skips nothing',
    async ([prefetch, held], t) => {
      const stage = setup(t);
      const [queue, seen] = [await stage.queue(0, STREAM), [] as string[]];
      const wire = await startFrameProxy(stage.url, t);
      const { connection } = await stage.open({}, wire.url);
      const { counted } = await consume(t, connection, queue, ({ body }) => seen.push(`${body}`), {
        prefetch,
      });
      await stage.fill(queue, 150);
      await counted({ acked: 150 });
      expect(seen).toEqual(numbered(150));
      const prefetches = (await wire.sent('Basic.Qos')).map((one) => one['prefetch_count']);
      expect(Math.max(...prefetches)).toBe(held);
    },
  );

  test('a pause before any message lets go of an ordinary queue', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { consumer, counted } = await consume(t, await stage.connect(), queue, () => {});
    await consumer.pause();
    const { method } = await (await stage.side()).queue_declare(queue, true);
    expect(method.consumer_count).toBe(0);
    await stage.fill(queue, 2);
    await consumer.resume();
    await counted({ acked: 2 });
  });

  test('a pause before any message skips nothing of a stream', async (t) => {
    const stage = setup(t);
    const [queue, seen] = [await stage.queue(0, STREAM), [] as string[]];
    const { consumer, counted } = await consume(
      t,
      await stage.connect(),
      queue,
      ({ body, attempt }) => (`${body}` === '1' && attempt === 1 ? fail() : seen.push(`${body}`)),
      { retry: quickly(2) },
    );
    await consumer.pause();
    await stage.fill(queue, 4);
    await consumer.resume();
    await counted({ acked: 4 });
    expect(seen).toEqual(numbered(4));
  });
});
