// An error ends only what caused it.
import { exceptions, type AsyncChannel } from 'pika-ts';
import { BasicProperties, frame, spec } from 'pika-ts/codec';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Api, countOf, describeBothApis, takeAll } from '../../support/both-apis.js';
import { causesOf, consumeInto } from '../../support/guarantees.js';
import { failureOf, numbered, uniqueName, useStage } from '../../support/stage.js';

const setup = useStage();

async function provoke404(channel: AsyncChannel) {
  const error = await failureOf(() => channel.queue_declare('missing', { passive: true }));
  expect(error).toMatchObject({ name: 'ChannelClosedByBroker', reply_code: 404 });
}

describeBothApis((api) => {
  describe('a channel error', () => {
    test('under a flood of deliveries spares the connection', async () => {
      const { connection, queue, events, feed } = await setup().outage(api, { recovery: false });
      await feed(queue, ...numbered(4000));
      for (let round = 0; round < 5; round++) {
        const channel = await connection.channel();
        await channel.basic_qos({ prefetch_count: 0 });
        await channel.basic_consume(queue, () => {});
        void Promise.resolve(api.blocks || channel.start_consuming()).catch(() => {});
        await provoke404(channel);
      }
      await countOf(await connection.channel(), queue);
      expect([events.lost, connection.is_open]).toEqual([[], true]);
    });

    test.for(['Channel.Close', 'Channel.OpenOk', 'Basic.ConsumeOk'])(
      'is followed by a late delivery after %s, which is dropped',
      async (after) => {
        const { wire, channel, queue, events, feed, until } = await setup().wiretap(api);
        const bodies = await consumeInto(channel, queue);
        const { channel: number, consumer_tag } = (await wire.sent('Basic.Consume'))[0]!;
        await wire.sendAfter(
          after,
          new frame.Method(number, new spec.Basic.Deliver(consumer_tag, 1, false, '', queue)),
          new frame.Header(number, 4, new BasicProperties()),
          new frame.Body(number, 'late'),
        );
        await provoke404(channel);
        await feed(queue, 'real');
        await until(() => bodies.includes('real'));
        await countOf(channel, queue);
        expect([bodies, events.lost, events.channel_lost.length]).toEqual([['real'], [], 1]);
        expect(await wire.sent('Basic.Ack', 'Basic.Nack', 'Basic.Reject')).toMatchObject([
          { name: 'Basic.Ack', delivery_tag: 1 },
        ]);
      },
    );

    test('never ends an idle consumer, however often it is caught', async () => {
      const { channel, queue, feed, until } = await setup().outage(api);
      const bodies = await consumeInto(channel, queue);
      for (let round = 0; round < 6; round++) await provoke404(channel);
      expect(channel.consumer_tags).toHaveLength(1);
      await feed(queue, 'still here');
      await until(() => bodies.length === 1);
    });

    test('that returns the same message each time ends its consumer at the third', async () => {
      const { channel, queue, feed } = await setup().outage(api);
      await feed(queue, 'poison');
      let deliveries = 0;
      const error = await failureOf(async () => {
        for await (const _ of channel.consume(queue)) {
          deliveries++;
          await provoke404(channel);
        }
      });
      expect([error.reply_code, deliveries]).toEqual([404, 3]);
    });

    test("from a refused consumer spares the channel's other consumer", async () => {
      const { channel, queue, feed, until } = await setup().outage(api);
      const bodies = await consumeInto(channel, queue);
      for (let round = 0; round < 4; round++) {
        expect((await failureOf(() => consumeInto(channel, 'missing'))).reply_code).toBe(404);
      }
      expect(channel.consumer_tags).toHaveLength(1);
      await feed(queue, 'still here');
      await until(() => bodies.length === 1);
    });
  });

  describe.for(['queue', 'consumer'])('an exclusive %s that is locked after a loss', (kind) => {
    async function lockedOut() {
      const rig = await setup().outage(api);
      const { connection, channel, observer, cut, proxy, look } = rig;
      const locked = uniqueName();
      const declare = (on: AsyncChannel) =>
        on.queue_declare(locked, kind === 'queue' ? { exclusive: true } : { durable: true });
      const keywords = { exclusive: kind === 'consumer' };
      await declare(channel);
      const bodies = await consumeInto(channel, locked, keywords);
      const other = await connection.channel();
      await cut();
      await expect.poll(async () => (await look(locked))?.consumer_count ?? 0).toBe(0);
      const rival = await observer.channel();
      await declare(rival);
      await consumeInto(rival, locked, keywords);
      proxy.restore();
      const unlock = () => (kind === 'queue' ? observer.close() : rival.close());
      return { ...rig, locked, bodies, other, unlock };
    }

    test('holds up no unrelated publish, and is taken back when it is free', async () => {
      const { channel, other, queue, locked, bodies, events, until, unlock } = await lockedOut();
      for (const one of [other, channel]) await one.basic_publish('', queue, 'unrelated');
      await until(() => events.recovered.length === 1);
      await unlock();
      await until(async () => {
        await other.basic_publish('', locked, 'free');
        return bodies.length > 0;
      });
      expect([channel.consumer_tags.length, events.recovery_failed]).toEqual([1, []]);
    });

    test('is warned of once', async () => {
      const warnings: string[] = [];
      const note = ({ message }: Error) => void warnings.push(message);
      process.on('warning', note);
      onTestFinished(() => void process.off('warning', note));
      const { connection, locked, until } = await lockedOut();
      const errors = new Set<unknown>();
      await until(() => errors.add(connection.stats().last_error).size > 4);
      expect(warnings).toEqual([expect.stringContaining(locked)]);
    });

    test.runIf(kind === 'queue')(
      'is the cause of the timeout of a call that needs it',
      async () => {
        const { channel, locked, events, until } = await lockedOut();
        await until(() => events.recovered.length === 1);
        const error = await failureOf(() => channel.queue_purge(locked, { timeout: 0.1 }));
        expect(error).toBeInstanceOf(exceptions.CallTimeout);
        expect([error.cause?.reply_code, error.message]).toEqual([
          405,
          expect.stringContaining(locked),
        ]);
      },
    );
  });

  describe('a refused call changes nothing:', () => {
    test('a loop with a duplicate tag leaves the consumer of that tag alone', async () => {
      const { channel, queue, bounce, feed, until } = await setup().outage(api);
      const bodies = await consumeInto(channel, queue, { consumer_tag: 'taken' });
      let loop: AsyncIterableIterator<unknown> | undefined;
      const error = await failureOf(() => {
        loop = channel.consume(queue, { consumer_tag: 'taken' });
        return loop.next();
      });
      expect(error).toBeInstanceOf(exceptions.DuplicateConsumerTag);
      await loop?.return?.();
      if (!api.blocks) await channel.consume(queue, { consumer_tag: 'taken' }).return?.();
      expect(channel.consumer_tags).toEqual(['taken']);
      await bounce();
      await feed(queue, 'still here');
      await until(() => bodies.length === 1);
    });

    test.for<[string, object]>([
      ['a body of the wrong type', { body: 5 }],
      ['a routing key that is too long', { routing_key: 'k'.repeat(256) }],
      ['a header that cannot be encoded', { properties: { headers: { ratio: NaN } } }],
      ['headers larger than a frame', { properties: { headers: { big: 'x'.repeat(140_000) } } }],
      ['json that cannot be serialised', { body: undefined, json: new Set() }],
    ])('a first publish with %s leaves room for tx_select', async ([, fault]) => {
      const { channel, queue } = await api.open([], { recovery: true });
      const good = { exchange: '', routing_key: queue, body: 'good' };
      await failureOf(() => channel.basic_publish({ ...good, ...fault }));
      await channel.tx_select();
      await channel.basic_publish(good);
      await channel.tx_commit();
      expect(await takeAll(channel, queue)).toEqual(['good']);
    });

    test('after a refused tx_select, publishes are still confirmed', async () => {
      const { channel, queue } = await api.open(['selects confirms'], { recovery: true });
      await failureOf(() => channel.tx_select());
      const error = await failureOf(() =>
        channel.basic_publish('', 'nowhere', '', { mandatory: true }),
      );
      expect(error).toBeInstanceOf(exceptions.UnroutableError);
      expect(await countOf(channel, queue)).toBe(1);
    });

    test("a refused consumer's prefetch does not pass to the next one", async () => {
      const { channel, queue, collect, feed, look } = await setup().outage(api);
      await feed(queue, ...numbered(10));
      await channel.basic_qos({ prefetch_count: 4 });
      await failureOf(() => collect('missing', { prefetch: 1 }));
      await failureOf(() => collect(queue, { prefetch: 2, arguments: { ratio: NaN } }));
      await collect(queue);
      await expect.poll(async () => (await look())?.message_count).toBeLessThanOrEqual(6);
      expect((await look())?.message_count).toBe(6);
    });

    test('a refused delete or declaration leaves the queue to be recovered as it was', async () => {
      const { channel, queue, outside, events, cut, mend, feed } = await setup().outage(api);
      await feed(queue, 'not empty');
      await failureOf(() => channel.queue_delete(queue, { if_empty: true }));
      await failureOf(() => channel.queue_declare(queue, { durable: true, auto_delete: true }));
      await cut();
      await outside.queue_delete(queue);
      await mend();
      await outside.queue_declare(queue, { passive: true });
      await outside.queue_declare(queue, { durable: true });
      expect(events.recovery_failed).toEqual([]);
    });
  });
});

test.for<[string, (channel: AsyncChannel, queue: string) => Promise<unknown>]>([
  ['a publish', (channel) => channel.basic_publish('amq.direct', 'nowhere', '')],
  ['a request', (channel, queue) => countOf(channel, queue)],
])("another call's error spares a consumer whose callback has %s behind it", async ([, call]) => {
  const { channel, queue, feed, until } = await setup().outage(new Api('promise'));
  let refused: Promise<unknown> | undefined;
  let handled = 0;
  await channel.basic_consume(queue, async (_, { delivery_tag }) => {
    refused ??= failureOf(() => channel.basic_publish('missing', '', ''));
    await call(channel, queue);
    if (channel.basic_ack(delivery_tag)) handled++;
  });
  const consuming = channel.start_consuming();
  await feed(queue, 'a', 'b');
  await Promise.race([consuming, until(() => handled === 2)]);
  expect([handled, channel.consumer_tags.length]).toEqual([2, 1]);
  expect(`${causesOf(await refused)}`).toContain("no exchange 'missing'");
});
