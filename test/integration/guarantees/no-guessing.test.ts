// Neither a header that any publisher can set, nor the absence of a text, decides what is done.
import { exceptions, type AsyncChannel } from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { Api, countOf, describeBothApis, takeAll } from '../../support/both-apis.js';
import {
  causesOf,
  consumeInto,
  consumerFailure,
  deadLettersTo,
  QUORUM,
  STREAM,
} from '../../support/guarantees.js';
import { bodiesOf, QUICK } from '../../support/outage.js';
import { failureOf, numbered, uniqueName, useStage } from '../../support/stage.js';

const setup = useStage();
const promise = new Api('promise');
const TYPES = [
  ['classic', {}],
  ['quorum', QUORUM],
] as const;

/** Declares a queue of messages that kept their offsets when they were copied from a stream. */
async function copiedFromStream(channel: AsyncChannel, count: number, table = {}) {
  const queue = uniqueName();
  await channel.queue_declare(queue, { durable: true, arguments: table });
  for (const body of numbered(count)) {
    const properties = { headers: { 'x-stream-offset': 1000 + Number(body) } };
    await channel.basic_publish('', queue, body, { properties });
  }
  return queue;
}

describeBothApis((api) => {
  describe.for(TYPES)("a %s queue's messages with an x-stream-offset header", ([, type]) => {
    test('are requeued by a nack, and dead-lettered by a reject', async () => {
      const { channel, queue: dead, outside, collect, until, look } = await setup().outage(api);
      const queue = await copiedFromStream(outside, 1, { ...type, ...deadLettersTo(dead) });
      const received = await collect(queue);
      await until(() => received.length === 1);
      channel.basic_nack(received[0]!.tag);
      await until(() => received.length === 2);
      channel.basic_reject(received[1]!.tag, false);
      await until(async () => (await look(dead))?.message_count === 1);
    });

    test('go back when their consumer is cancelled', async () => {
      const { channel, outside, until, look } = await setup().outage(api);
      const queue = await copiedFromStream(outside, 5, type);
      await channel.basic_qos({ prefetch_count: 5 });
      await channel.consume(queue).next();
      await channel.cancel();
      await until(async () => (await look(queue))?.message_count === 4);
    });

    test('all come again after a loss', async () => {
      const { channel, outside, events, bounce, collect, until } = await setup().outage(api);
      const queue = await copiedFromStream(outside, 3, type);
      await channel.basic_qos({ prefetch_count: 5 });
      const received = await collect(queue);
      await until(() => received.length === 3);
      await bounce();
      await until(() => received.length === 6);
      expect(bodiesOf(received.slice(3)).sort()).toEqual(numbered(3));
      expect([events.recovery_failed, events.channel_lost]).toEqual([[], []]);
    });
  });

  test('a stream that another connection declared is found out, and resumed', async () => {
    const { channel, outside, events, cut, mend, collect, feed, until } = await setup().outage(api);
    const stream = uniqueName();
    await outside.queue_declare(stream, { durable: true, arguments: STREAM });
    await channel.basic_qos({ prefetch_count: 10 });
    const received = await collect(stream);
    await feed(stream, 'a');
    await until(() => received.length === 1);
    await cut();
    await feed(stream, 'b');
    await mend();
    await feed(stream, 'c');
    await until(() => bodiesOf(received).includes('c'));
    expect([bodiesOf(received), events.lost.length]).toEqual([[...'abc'], 1]);
  });

  test('a queue is not taken for a stream because its broker ignores x-stream-offset', async () => {
    const { wire, channel, queue, events, collect, feed, until } = await setup().wiretap(api);
    await wire.dropConsumeArguments();
    const received = await collect();
    await wire.reset();
    await until(() => events.recovered.length === 1);
    await feed(queue, 'a');
    await until(() => received.length === 1);
    channel.basic_nack(received[0]!.tag);
    await countOf(channel, queue);
    expect(await wire.sent('Basic.Ack', 'Basic.Nack')).toMatchObject([{ name: 'Basic.Nack' }]);
  });

  test('a stream that another connection has replaced by a queue is treated as a queue', async () => {
    const { channel, outside, collect, feed, until } = await setup().outage(api);
    const queue = uniqueName();
    await channel.queue_declare(queue, { durable: true, arguments: STREAM });
    await outside.queue_delete(queue);
    await outside.queue_declare(queue, { durable: true });
    const received = await collect(queue);
    await feed(queue, 'a');
    await until(() => received.length === 1);
    channel.basic_nack(received[0]!.tag);
    await until(() => received.length === 2);
  });

  describe('a 404', () => {
    test("in LavinMQ's words ends the consumer of a deleted queue", async () => {
      const { wire, channel, queue, outside } = await setup().wiretap(api);
      await consumeInto(channel, queue);
      await wire.rewordNotFound(`NOT_FOUND - Queue '${queue}' not declared`);
      const deleted = outside.queue_delete(queue);
      if (api.blocks) await deleted;
      const error = await consumerFailure(channel);
      expect(error).toBeInstanceOf(exceptions.ConsumerCancelled);
    });

    test('is not temporary because the name of the queue says so', async () => {
      const { channel, outside } = await setup().outage(api);
      const queue = `${uniqueName()} is down or inaccessible, in exclusive use due to timeout`;
      await outside.queue_declare(queue, { durable: true });
      await consumeInto(channel, queue);
      const deleted = outside.queue_delete(queue);
      if (api.blocks) await deleted;
      const error = await consumerFailure(channel);
      expect(error).toBeInstanceOf(exceptions.ConsumerCancelled);
    });

    test('in any of the words for a queue that is away is waited out', async () => {
      const { wire, channel, queue, events, feed, until } = await setup().wiretap(api);
      const bodies = await consumeInto(channel, queue);
      const name = `queue '${queue}' in vhost '/'`;
      for (const text of [
        `home node 'rabbit@b' of durable ${name} is down or inaccessible`,
        `${name} process is stopped by supervisor`,
        `${name} has crashed and failed to restart`,
        `failed to perform operation on ${name} due to timeout`,
        `failed to perform operation on ${name}: its master replica <0.1.0> may be stopping or being demoted`,
      ]) {
        // A channel error, unlike a loss, leaves no time of grace for a queue that is plainly missing.
        await wire.refuse('Basic.Consume', 404, `NOT_FOUND - ${text}`, 2);
        await failureOf(() => channel.queue_purge('missing'));
        await feed(queue, text);
        await until(() => bodies.includes(text));
      }
      expect(events.lost).toEqual([]);
    });
  });

  test('a 406 in unknown words ends the consumer', async () => {
    const { wire, channel, queue } = await setup().wiretap(api, { recovery: QUICK });
    await consumeInto(channel, queue);
    await wire.refuse('Basic.Consume', 406, 'PRECONDITION_FAILED - never heard before', Infinity);
    await wire.reset();
    const error = await consumerFailure(channel);
    expect(`${causesOf(error)}`).toContain('never heard before');
  });
});

describe('in the promise API', () => {
  test.for(TYPES)('a %s queue redelivers a failed message that has an offset', async ([, type]) => {
    const { channel, outside, until } = await setup().outage(promise);
    const queue = await copiedFromStream(outside, 1, type);
    const redelivered: boolean[] = [];
    await channel.basic_consume({
      queue,
      on_message_callback: (_, method) => {
        if (redelivered.push(method.redelivered) === 1) throw new Error('Once');
        channel.basic_ack(method.delivery_tag);
      },
      on_error: () => {},
    });
    await until(() => redelivered.length === 2);
    expect(redelivered).toEqual([false, true]);
  });

  test('a nack on a stream that another connection declared spares the connection', async () => {
    const { channel, outside, events, collect, feed, until } = await setup().outage(promise);
    const stream = uniqueName();
    await outside.queue_declare(stream, { durable: true, arguments: STREAM });
    const received = await collect(stream);
    await feed(stream, 'a');
    await until(() => received.length === 1);
    channel.basic_nack(received[0]!.tag);
    await feed(stream, 'b');
    await until(() => received.length === 2);
    await channel.queue_declare(stream, { passive: true });
    expect([bodiesOf(received), events.lost]).toEqual([['a', 'b'], []]);
  });

  test('is_stream() has the broker answer, and disturbs no queue or channel', async () => {
    const { channel, outside, events } = await setup().outage(promise);
    for (const type of [{}, QUORUM, STREAM]) {
      const queue = await copiedFromStream(outside, 1, type);
      expect(await channel.is_stream(queue)).toBe(type === STREAM);
      if (type === STREAM) continue;
      const [method] = await outside.basic_get(queue, true);
      expect(method?.redelivered).toBe(false);
    }
    expect((await failureOf(() => channel.is_stream('missing'))).reply_code).toBe(404);
    expect([channel.is_open, events.channel_lost, events.lost]).toEqual([true, [], []]);
  });

  test('is_stream() leaves an auto-delete queue in place', async () => {
    const { channel, outside, feed } = await setup().outage(promise);
    const queue = uniqueName();
    await outside.queue_declare(queue, { durable: true, auto_delete: true });
    await feed(queue, 'kept');
    expect(await channel.is_stream(queue)).toBe(false);
    expect(await takeAll(outside, queue)).toEqual(['kept']);
  });

  test('is_stream() follows a name that is deleted and declared as another type', async () => {
    const { channel, outside } = await setup().outage(promise);
    const queue = uniqueName();
    await channel.queue_declare(queue, { durable: true, arguments: STREAM });
    expect(await channel.is_stream(queue)).toBe(true);
    await channel.queue_delete(queue);
    await outside.queue_declare(queue, { durable: true });
    expect(await channel.is_stream(queue)).toBe(false);
  });
});
