import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { describeBothApis, takeOne } from '../../support/both-apis.js';
import { ALWAYS_CANCELLED, bodiesOf, PATIENT } from '../../support/outage.js';
import { failureOf, uniqueName, useStage } from '../../support/stage.js';

const setup = useStage();

describeBothApis((api) => {
  test('each consumer gets back the prefetch that it started with', async () => {
    const { channel, queue, bounce, collect, feed, until, look } = await setup().outage(api);
    const other = uniqueName();
    await channel.queue_declare(other, { durable: true });
    await channel.basic_qos({ prefetch_count: 1 });
    const narrow = await collect(queue);
    await channel.basic_qos({ prefetch_count: 3 });
    const wide = await collect(other);
    await channel.basic_qos({ prefetch_count: 5 });
    await bounce();
    await until(
      async () =>
        (await look(queue))?.consumer_count === 1 && (await look(other))?.consumer_count === 1,
    );

    for (const name of [queue, other]) await feed(name, ...'abcdef');
    await until(() => narrow.length >= 1 && wide.length >= 3);
    expect([(await look(queue))?.message_count, (await look(other))?.message_count]).toEqual([
      5, 3,
    ]);
  });

  test('tags keep rising, and a stale ack settles nothing', async () => {
    const { channel, queue, events, bounce, collect, feed, until, look } =
      await setup().outage(api);
    const received = await collect(queue, { prefetch: 2 });
    await feed(queue, 'a', 'b');
    await until(() => received.length === 2);
    await bounce();
    await until(() => received.length === 4);
    expect(received.map(({ tag, redelivered }) => [tag, redelivered])).toEqual([
      [1, false],
      [2, false],
      [3, true],
      [4, true],
    ]);
    expect([
      channel.basic_ack(1),
      channel.basic_nack(2, true, false),
      channel.basic_ack(4),
    ]).toEqual([false, false, true]);

    await channel.close();
    await expect.poll(async () => (await look())?.message_count).toBe(1);
    expect(events.channel_lost).toEqual([]);
  });

  test("basic_get's tags rise too", async () => {
    const { channel, queue, bounce, feed, look, until } = await setup().outage(api);
    await feed(queue, 'a');
    const first = await takeOne(channel, queue, false);
    await bounce();
    await until(async () => (await look())?.message_count === 1);
    const second = await takeOne(channel, queue, false);
    const tags = [first, second].map(({ method }) => method.delivery_tag);
    expect(tags).toEqual([1, 2]);
    expect(tags.map((tag) => channel.basic_ack(tag))).toEqual([false, true]);
  });

  test('a stream goes on after the last offset that was handed over', async () => {
    const { channel, bounce, cut, mend, collect, feed, until } = await setup().outage(api);
    const stream = uniqueName();
    await channel.queue_declare(stream, { durable: true, arguments: { 'x-queue-type': 'stream' } });
    await channel.basic_qos({ prefetch_count: 10 });
    await feed(stream, 'a', 'b');
    const received = await collect(stream, { arguments: { 'x-stream-offset': 'first' } });
    await until(() => received.length === 2);
    await cut();
    await feed(stream, 'c');
    await mend();
    await bounce();
    await feed(stream, 'd');
    await until(() => bodiesOf(received).includes('d'));
    expect(bodiesOf(received)).toEqual([...'abcd']);
  });

  test('a channel that the broker closed reads as closed, frees its number, and reopens', async () => {
    const { connection, channel, queue } = await setup().outage(api);
    const number = channel.channel_number;
    expect(await failureOf(() => channel.queue_purge('missing'))).toMatchObject({
      reply_code: 404,
    });
    expect(channel.is_closed).toBe(true);
    expect((await connection.channel()).channel_number).toBe(number);

    await channel.basic_publish('', queue, 'reopened');
    expect([channel.is_open, channel.channel_number]).toEqual([true, number + 1]);
  });

  test('with consumers it reopens by itself, and an ack resets the count of closes', async () => {
    const { channel, queue, collect, feed, until } = await setup().outage(api);
    const received = await collect();
    for (let round = 0; round < 4; round++) {
      await feed(queue, `${round}`);
      await until(() => bodiesOf(received).includes(`${round}`));
      channel.basic_ack(0, true);
      await failureOf(() => channel.queue_purge('missing'));
    }
    await feed(queue, 'last');
    await until(() => bodiesOf(received).includes('last'));
    expect(channel.consumer_tags).toHaveLength(1);
  });

  test('three closes in a row that return its message end a consumer with the error', async () => {
    const { channel, queue, feed } = await setup().outage(api);
    await feed(queue, 'never acked');
    const error = await failureOf(async () => {
      const loop = channel.consume(queue);
      for (let closes = 0; closes < 3; closes++) {
        await loop.next();
        expect(channel.consumer_tags).toHaveLength(1);
        await failureOf(() => channel.queue_purge('missing'));
      }
      await loop.next();
    });
    expect(error).toMatchObject({ name: 'ChannelClosedByBroker', reply_code: 404 });
    expect(channel.consumer_tags).toEqual([]);
  });

  test('an auto-delete queue that went with its channel is declared again', async () => {
    const { channel, collect, until } = await setup().outage(api, {
      recovery: { ...PATIENT, initial_delay: 0.2 },
    });
    const { queue } = (await channel.queue_declare('', { exclusive: true, auto_delete: true }))
      .method;
    await channel.queue_bind(queue, 'amq.direct');
    const received = await collect(queue);
    await failureOf(() => channel.queue_purge('missing'));
    await until(async () => {
      await channel.basic_publish('amq.direct', queue, 'revived');
      return received.length > 0;
    });
    expect(received[0]?.body).toBe('revived');
  });

  test('a consumer that the broker cancels subscribes again if its queue is back', async () => {
    const { queue, proxy, outside, collect, feed, until } = await setup().outage(api);
    const received = await collect(queue, ALWAYS_CANCELLED);
    // The cancel is held back until the queue is there again.
    proxy.black_hole();
    await outside.queue_delete(queue);
    await outside.queue_declare(queue, { durable: true });
    proxy.restore();
    await feed(queue, 'new queue');
    await until(() => received.length > 0);
    expect(bodiesOf(received)).toEqual(['new queue']);
  });

  test('or ends with an error, and the queue is not brought back', async () => {
    const { channel, queue, outside, bounce, look } = await setup().outage(api);
    const loop = channel.consume(queue, { inactivity_timeout: 0.01 });
    await loop.next();
    await outside.queue_delete(queue);
    const error = await failureOf(async () => {
      while (!(await loop.next()).done);
    });
    expect(error).toBeInstanceOf(pika.exceptions.ConsumerCancelled);
    await bounce();
    expect(await look()).toBeNull();
  });
});
