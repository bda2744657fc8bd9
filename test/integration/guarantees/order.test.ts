// Nothing is skipped or reordered by the client, and finished work keeps its ack.
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { exceptions, type AsyncChannel, type AsyncConnection } from 'pika-ts';
import { frame, spec } from 'pika-ts/codec';
import { describe, expect, test, type TestContext } from 'vitest';
import { describeBothApis, takeAll } from '../../support/both-apis.js';
import { consumeInto, FROM_FIRST, QUORUM, STREAM } from '../../support/guarantees.js';
import { bodiesOf, PATIENT, QUICK } from '../../support/outage.js';
import {
  failureOf,
  gate,
  nextEvent,
  numbered,
  uniqueName,
  until,
  useStage,
  watched,
} from '../../support/stage.js';

const setup = useStage();
const SINGLE_ACTIVE = { 'x-single-active-consumer': true };
type Stop = (channel: AsyncChannel, connection: AsyncConnection) => Promise<unknown>;

describe.concurrent('a stream', () => {
  test.for([
    ['from an offset', { arguments: FROM_FIRST }, {}],
    ['without knowing that it is one', {}, {}],
    ['with no channel free to ask what it is', {}, { channel_max: 1 }],
  ] as const)('read %s has its failed messages run again', async ([, keywords, limits], t) => {
    const stage = setup(t);
    const queue = await stage.queue(0, STREAM);
    const { channel } = await stage.open(limits);
    const handled: string[] = [];
    const failed = new Set<string>();
    await channel.basic_consume(
      queue,
      (_channel, { delivery_tag }, _properties, body) => {
        if (Number(body) % 10 === 4 && !failed.has(`${body}`)) throw failed.add(`${body}`);
        handled.push(`${body}`);
        channel.basic_ack(delivery_tag);
      },
      { ...keywords, on_error: () => {} },
    );
    await stage.fill(queue, 30);
    await until(() => handled.includes('29'));
    expect([...failed]).toEqual(['4', '14', '24']);
    expect(handled).toEqual(numbered(30));
  });

  test('goes past a message that on_error rejects', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(5, STREAM);
    const { channel } = await stage.open({ recovery: false });
    const seen: string[] = [];
    await channel.basic_consume({
      queue,
      arguments: FROM_FIRST,
      prefetch: 1,
      on_message_callback: (_channel, _method, _properties, body) => {
        seen.push(`${body}`);
        throw new Error('Poison');
      },
      on_error: (_error, _channel, { delivery_tag }) => channel.basic_reject(delivery_tag, false),
    });
    await until(() => seen.includes('4'));
    expect(seen).toEqual(numbered(5));
  });

  test('has a callback that an outage broke run again, before the next message', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(5, STREAM);
    const { channel, proxy } = await stage.openThroughProxy({ recovery: QUICK });
    const handled: string[] = [];
    let isFirstTry = true;
    await channel.basic_consume(
      queue,
      async (_channel, { delivery_tag }, _properties, body) => {
        const published = channel.basic_publish('amq.direct', 'nowhere', body);
        if (`${body}` === '2' && isFirstTry) {
          isFirstTry = false;
          proxy.reset();
        }
        await published;
        handled.push(`${body}`);
        channel.basic_ack(delivery_tag);
      },
      { arguments: FROM_FIRST },
    );
    await Promise.race([channel.start_consuming(), until(() => handled.includes('4'))]);
    expect(handled).toEqual(numbered(5));
  });
});

describe.concurrent.for([
  ['classic', {}],
  // With no delivery limit, RabbitMQ 3 itself requeues a nacked message at the back.
  ['quorum', { ...QUORUM, 'x-delivery-limit': 20 }],
] as const)("a %s queue's single active consumer hands over in order", ([, type]) => {
  const drains: [string, Stop][] = [
    ['connection.drain()', (_, connection) => connection.drain()],
    ['channel.drain()', (channel) => channel.drain()],
  ];
  const cases = drains.flatMap((drain) => [1, 10].map((prefetch) => [prefetch, ...drain] as const));

  test.for(cases)('with a prefetch of %i at %s', async ([prefetch, , drain], t) => {
    const stage = setup(t);
    const queue = await stage.queue(20, { ...type, ...SINGLE_ACTIVE });
    const { connection, channel } = await stage.open();
    const [started, release] = [gate(), gate()];
    const finished: string[] = [];
    await channel.basic_consume(
      queue,
      async (_channel, { delivery_tag }, _properties, body) => {
        if (`${body}` === '2') {
          started.open();
          await release;
        }
        finished.push(`${body}`);
        channel.basic_ack(delivery_tag);
      },
      prefetch === 1 ? {} : { prefetch },
    );
    await started;
    await consumeInto((await stage.open()).channel, queue, {}, finished);
    const drained = drain(channel, connection);
    // Time for the successor to start, if the drain lets it.
    await delay(100);
    release.open();
    await drained;
    await until(() => finished.length >= 20);
    expect(finished).toEqual(numbered(20));
  });

  /** The first consumer's connection has declared the queue, so it knows of the order. */
  async function declared(t: TestContext, count: number) {
    const stage = setup(t);
    const table = { ...type, ...SINGLE_ACTIVE };
    const queue = await stage.queue(count, table);
    const { connection, channel } = await stage.open();
    await channel.queue_declare(queue, { durable: true, arguments: table });
    const successor = (await stage.open()).channel;
    const finished: string[] = [];
    const addSuccessor = () => consumeInto(successor, queue, {}, finished);
    async function expectOrder() {
      await until(() => finished.length >= count);
      expect(finished).toEqual(numbered(count));
    }
    return { queue, connection, channel, finished, addSuccessor, expectOrder };
  }

  test.for<[string, Stop]>([
    ...drains,
    ['channel.close()', (channel) => channel.close()],
    ['stop_consuming()', (channel) => channel.stop_consuming()],
  ])('when the next message is on its way at %s', async ([, stop], t) => {
    const { queue, connection, channel, finished, addSuccessor, expectOrder } = await declared(
      t,
      9,
    );
    const ready = gate();
    await channel.basic_consume(queue, async (_channel, { delivery_tag }, _properties, body) => {
      await ready;
      finished.push(`${body}`);
      channel.basic_ack(delivery_tag);
      // By then the ack has been written, and nothing has been read since.
      if (`${body}` === '2') setImmediate(() => void stop(channel, connection));
    });
    await addSuccessor();
    ready.open();
    await expectOrder();
  });

  test.for([
    ['and stops it', {}],
    ['with on_error', { on_error: () => {} }],
  ] as const)('when a callback throws %s', async ([, keywords], t) => {
    const { queue, channel, finished, addSuccessor, expectOrder } = await declared(t, 9);
    const ready = gate();
    let failures = 0;
    await channel.basic_consume(
      queue,
      async (_channel, { delivery_tag }, _properties, body) => {
        await ready;
        if (`${body}` === '2' && failures++ === 0) throw new Error('Once');
        finished.push(`${body}`);
        channel.basic_ack(delivery_tag);
      },
      keywords,
    );
    void failureOf(channel.start_consuming());
    await addSuccessor();
    ready.open();
    await expectOrder();
  });

  test.for<[string, (channel: AsyncChannel, tag: number) => unknown]>([
    ['closes the channel', (channel) => channel.close()],
    ['rejects the message', (channel, tag) => channel.basic_reject(tag)],
  ])("when a loop's body throws, and the program later %s", async ([, react], t) => {
    const { queue, channel, finished, addSuccessor, expectOrder } = await declared(t, 9);
    let tag = 0;
    const loop = async () => {
      for await (const [{ delivery_tag }, , body] of channel.consume(queue)) {
        tag = delivery_tag;
        if (`${body}` === '0') await addSuccessor();
        if (`${body}` === '2') throw new Error('Once');
        finished.push(`${body}`);
        channel.basic_ack(delivery_tag);
      }
    };
    await expect(loop()).rejects.toThrow('Once');
    // Time for the successor to start, if leaving the loop lets it.
    await delay(100);
    await react(channel, tag);
    await expectOrder();
  });

  test('when two loops on one channel are left, and their messages acked later', async (t) => {
    const { queue, channel, finished, addSuccessor, expectOrder } = await declared(t, 3);
    const other = uniqueName();
    await channel.queue_declare(other, { durable: true, arguments: { ...type, ...SINGLE_ACTIVE } });
    await channel.basic_publish('', other, 'other');
    const tags: number[] = [];
    for await (const [first] of channel.consume(queue)) {
      for await (const [second] of channel.consume(other)) {
        tags.push(first.delivery_tag, second.delivery_tag);
        break;
      }
      break;
    }
    await addSuccessor();
    finished.push('0');
    for (const tag of tags) channel.basic_ack(tag);
    await setup(t).reaches(queue, { consumers: 1 });
    await setup(t).reaches(other, { consumers: 0 });
    // A classic queue starts a successor at a close, but after a bare cancel only at its next event.
    await channel.close();
    await expectOrder();
  });
});

describe.concurrent('running callbacks', () => {
  /** Messages 0, 1 and 2 of 10 are in callbacks. Each acks once its gate opens, or throws its value. */
  async function busy(t: TestContext, keywords = {}) {
    const stage = setup(t);
    const queue = await stage.queue(10);
    const { connection, channel } = await stage.open();
    const gates = [gate<Error | void>(), gate<Error | void>(), gate<Error | void>()];
    const signals: AbortSignal[] = [];
    const tag = await channel.basic_consume(
      queue,
      async (_channel, { delivery_tag }, _properties, body) => {
        signals.push(channel.delivery_signal(delivery_tag));
        const error = await gates[Number(body)];
        if (error) throw error;
        channel.basic_ack(delivery_tag);
      },
      { concurrency: 3, ...keywords },
    );
    await until(() => signals.length === 3);
    const release = () => gates.forEach((one) => one.open());
    async function left(count: number) {
      await stage.reaches(queue, { ready: count, consumers: 0 });
      return (await takeAll(await stage.side(), queue)).sort();
    }
    return { stage, queue, connection, channel, tag, gates, signals, release, left };
  }

  test.for(['stop_consuming', 'basic_cancel'])(
    'end before start_consuming() resolves after %s, and keep their acks',
    async (stop, t) => {
      const { connection, channel, tag, signals, release, left } = await busy(t);
      const main = watched(channel.start_consuming().then(() => connection.close()));
      await (stop === 'stop_consuming' ? channel.stop_consuming() : channel.basic_cancel(tag));
      await delay(50);
      expect([main.isPending, connection.is_open]).toEqual([true, true]);
      expect(signals.map(({ aborted }) => aborted)).toEqual([false, false, false]);
      release();
      await main.promise;
      expect(await left(7)).toEqual(numbered(7, 3));
    },
  );

  test('are awaited by a start_consuming() that comes after the stop', async (t) => {
    const { connection, channel, release, left } = await busy(t);
    await channel.stop_consuming();
    const main = channel.start_consuming().then(() => connection.close());
    await delay(50);
    release();
    await main;
    expect(await left(7)).toEqual(numbered(7, 3));
  });

  test('keep their acks when a neighbour throws and the program then closes', async (t) => {
    const { connection, channel, gates, release, left } = await busy(t);
    const main = failureOf(channel.start_consuming().finally(() => connection.close()));
    gates[1]!.open(new Error('Poison'));
    await delay(50);
    release();
    expect((await main).message).toBe('Poison');
    expect(await left(8)).toEqual(['1', ...numbered(7, 3)]);
  });

  test.for(['connection', 'channel'] as const)(
    "that finish keep their acks when the %s's drain runs out of time for another",
    async (scope, t) => {
      const rig = await busy(t, { prefetch: 6 });
      const failure = failureOf(rig[scope].drain({ timeout: 0.2 }));
      rig.gates[0]!.open();
      rig.gates[2]!.open();
      expect(await failure).toBeInstanceOf(exceptions.CallTimeout);
      expect(rig.signals.map(({ aborted }) => aborted)).toEqual([false, true, false]);
      expect(await rig.left(8)).toEqual(['1', ...numbered(7, 3)]);
    },
  );

  test('that finish keep their acks when a close cuts a drain short', async (t) => {
    const { connection, gates, release, left } = await busy(t);
    const drained = connection.drain().catch(() => {});
    gates[0]!.open();
    await delay(10);
    await connection.close();
    release();
    await drained;
    expect(await left(9)).toEqual(numbered(9, 1));
  });

  test('keep their acks when a drain ends a loop inside `await using` of their channel', async (t) => {
    const { stage, connection, channel, release, left } = await busy(t);
    const idle = await stage.queue();
    const main = (async () => {
      await using _channel = channel;
      for await (const _ of channel.consume(idle));
    })();
    await stage.reaches(idle, { consumers: 1 });
    const drained = connection.drain();
    await delay(50);
    release();
    await Promise.all([main, drained]);
    expect(await left(7)).toEqual(numbered(7, 3));
  });

  test.for(['connection', 'channel'] as const)(
    'keep their acks when a drain ends a loop, and the %s is closed after it',
    async (scope, t) => {
      const rig = await busy(t);
      const idle = await rig.stage.queue();
      const main = (async () => {
        for await (const _ of rig.channel.consume(idle));
        await rig[scope].close();
      })();
      await rig.stage.reaches(idle, { consumers: 1 });
      const drained = rig.connection.drain();
      await delay(50);
      rig.release();
      await Promise.all([main, drained]);
      expect(await rig.left(7)).toEqual(numbered(7, 3));
    },
  );

  test('are the last to start once draining has been emitted', async (t) => {
    const { connection, signals, release, left } = await busy(t, { prefetch: 10 });
    const heard: unknown[][] = [];
    connection.on('draining', (...args) => void heard.push(args));
    const drained = Promise.all([connection.drain(), connection.drain()]);
    release();
    await drained;
    expect([heard, signals.length]).toEqual([[[]], 3]);
    expect(await left(7)).toEqual(numbered(7, 3));
  });

  test("are all that channel.drain() waits for, and other channels' consumers go on", async (t) => {
    const { stage, connection, channel, release, left } = await busy(t);
    const other = await stage.queue();
    const bodies = await consumeInto(await connection.channel(), other);
    const drained = watched(channel.drain());
    await stage.fill(other, ['during']);
    await until(() => bodies.length === 1);
    expect(drained.isPending).toBe(true);
    release();
    await drained.promise;
    await stage.fill(other, ['after']);
    await until(() => bodies.length === 2);
    expect([channel.is_closed, connection.is_open]).toEqual([true, true]);
    expect(await left(7)).toEqual(numbered(7, 3));
  });
});

describe.concurrent('a drain in an outage', () => {
  async function cutOff(t: TestContext) {
    const stage = setup(t);
    const queue = await stage.queue();
    const { connection, channel, proxy } = await stage.openThroughProxy({ recovery: QUICK });
    proxy.refuse();
    proxy.reset();
    await nextEvent(connection, 'lost');
    const published = watched(channel.basic_publish('', queue, 'waiting')).promise;
    return { stage, queue, connection, channel, proxy, published };
  }

  test.for(['connection', 'channel'] as const)(
    'of the %s gets back, and flushes',
    async (scope, t) => {
      const rig = await cutOff(t);
      const drained = rig[scope].drain();
      await delay(100);
      rig.proxy.restore();
      await drained;
      await rig.published;
      expect(await takeAll(await rig.stage.side(), rig.queue)).toEqual(['waiting']);
    },
  );

  test('fails at its timeout if publishes are still unsent', async (t) => {
    const { connection, published } = await cutOff(t);
    const failure = await failureOf(connection.drain({ timeout: 0.1 }));
    expect(failure).toBeInstanceOf(exceptions.CallTimeout);
    expect(await failureOf(published)).toBeInstanceOf(exceptions.PublishNotSent);
    expect(connection.is_closed).toBe(true);
  });
});

describe.concurrent("a delivery's signal", () => {
  async function holding(t: TestContext) {
    const stage = setup(t);
    const queue = await stage.queue(3);
    const rig = await stage.openThroughProxy({ recovery: QUICK });
    const { channel } = rig;
    const tags: number[] = [];
    await channel.add_on_cancel_callback(() => {});
    await channel.basic_consume(queue, (_, method) => void tags.push(method.delivery_tag), {
      prefetch: 3,
    });
    await until(() => tags.length === 3);
    return { ...rig, stage, queue };
  }
  type Rig = Awaited<ReturnType<typeof holding>>;

  test.for<[string, (rig: Rig) => unknown]>([
    ['a lost connection', ({ proxy }) => proxy.reset()],
    ['a channel error', ({ channel }) => failureOf(channel.queue_purge('missing'))],
    ["the broker's cancel", async ({ stage, queue }) => (await stage.side()).queue_delete(queue)],
    ['channel.close()', ({ channel }) => channel.close()],
    ['connection.close()', ({ connection }) => connection.close()],
  ])('aborts at %s, unless the delivery was acked', async ([, takeBack], t) => {
    const rig = await holding(t);
    const { channel, queue } = rig;
    const [acked, held] = [channel.delivery_signal(1), channel.delivery_signal(2)];
    channel.basic_ack(1);
    await channel.queue_declare(queue, { passive: true });
    expect(held.aborted).toBe(false);
    await Promise.all([once(held, 'abort'), takeBack(rig)]);
    expect(held.reason).toBeInstanceOf(Error);
    expect([acked.aborted, channel.delivery_signal(3).aborted]).toEqual([false, true]);
  });
});

describeBothApis((api) => {
  test.for([
    ["'next'", { arguments: { 'x-stream-offset': 'next' } }],
    ['no offset', {}],
  ] as const)(
    'a stream consumer from %s that has had no message gets just those of an outage',
    async ([, keywords]) => {
      const { channel, cut, mend, feed, until } = await setup().outage(api);
      const stream = uniqueName();
      await channel.queue_declare(stream, { durable: true, arguments: STREAM });
      await channel.basic_qos({ prefetch_count: 100 });
      await feed(stream, 'from before it subscribed');
      const bodies = await consumeInto(channel, stream, keywords);
      await cut();
      await feed(stream, ...numbered(500));
      await mend();
      await feed(stream, 'last');
      await until(() => bodies.includes('last'));
      expect(bodies).toEqual([...numbered(500), 'last']);
    },
  );

  test("a stream's end is found even if the broker is late with its last chunk", async () => {
    const { wire, channel, events, feed, until } = await setup().wiretap(api);
    const stream = uniqueName();
    await channel.queue_declare(stream, { durable: true, arguments: STREAM });
    await feed(stream, 'from before it subscribed');
    await wire.starveNextConsumer();
    await consumeInto(channel, stream, { prefetch: 1 });
    await wire.reset();
    await until(() => events.recovered.length === 1);
    const resumed = (await wire.sent('Basic.Consume')).at(-1);
    expect(resumed?.arguments).toEqual({ 'x-stream-offset': 1 });
  });

  test("a consumer of another connection's stream that has had no message misses no outage", async () => {
    const { channel, outside, cut, mend, feed, until } = await setup().outage(api);
    const stream = uniqueName();
    await outside.queue_declare(stream, { durable: true, arguments: STREAM });
    await channel.basic_qos({ prefetch_count: 100 });
    const bodies = await consumeInto(channel, stream);
    await cut();
    await feed(stream, 'meanwhile');
    await mend();
    await channel.basic_publish('', stream, 'last');
    await until(() => bodies.includes('last'));
    expect(bodies).toEqual(['meanwhile', 'last']);
  });

  test('a consumer of an empty stream misses nothing while its channel reopens', async () => {
    const { channel, feed, until } = await setup().outage(api, {
      recovery: { ...PATIENT, initial_delay: 0.3 },
    });
    const stream = uniqueName();
    await channel.queue_declare(stream, { durable: true, arguments: STREAM });
    await channel.basic_qos({ prefetch_count: 100 });
    const bodies = await consumeInto(channel, stream);
    await failureOf(() => channel.queue_purge('missing'));
    await feed(stream, 'meanwhile');
    await channel.basic_publish('', stream, 'last');
    await until(() => bodies.includes('last'));
    expect(bodies).toEqual(['meanwhile', 'last']);
  });

  test.for(['channel', 'connection'] as const)(
    "closing a single active consumer's %s hands its backlog over in order",
    async (scope) => {
      const rig = await setup().outage(api);
      const { channel, outside, feed } = rig;
      const queue = uniqueName();
      await channel.queue_declare(queue, { durable: true, arguments: SINGLE_ACTIVE });
      await feed(queue, ...numbered(20));
      await channel.basic_qos({ prefetch_count: 10 });
      const loop = channel.consume(queue);
      channel.basic_ack((await loop.next()).value[0].delivery_tag);
      // The second message stays in hand, unacked.
      await loop.next();
      const bodies = await consumeInto(outside, queue);
      await rig[scope].close();
      await expect.poll(() => bodies).toHaveLength(19);
      expect(bodies).toEqual(numbered(19, 1));
    },
  );

  // RabbitMQ 4.3 cancels a consumer whose ack is overdue. If it subscribes again under the same
  // tag, the late ack settles one of the new subscription's messages.
  test('after an ack timeout, a consumer has a new tag on the wire and its old one here', async () => {
    const { wire, channel, queue, feed, until, look } = await setup().wiretap(api);
    const deliveries: { consumer_tag: string; delivery_tag: number }[] = [];
    await channel.basic_qos({ prefetch_count: 1 });
    await channel.basic_consume(queue, (_, method) => void deliveries.push(method), {
      consumer_tag: 'mine',
    });
    await feed(queue, 'overdue', 'next');
    await until(() => deliveries.length === 1);
    const [first] = await wire.sent('Basic.Consume');
    const cancel = new spec.Basic.Cancel(first!.consumer_tag, true);
    await wire.send(new frame.Method(first!.channel, cancel));
    await until(() => deliveries.length === 2);

    const tags = (await wire.sent('Basic.Consume')).map(({ consumer_tag }) => consumer_tag);
    expect([tags.length, new Set(tags).size]).toEqual([2, 2]);
    expect(deliveries.map(({ consumer_tag }) => consumer_tag)).toEqual(['mine', 'mine']);
    expect(channel.consumer_tags).toEqual(['mine']);
    channel.basic_ack(deliveries[0]!.delivery_tag);
    await channel.basic_cancel('mine');
    expect((await look())?.consumer_count).toBe(0);
  });

  test("a nack or a reject of a stream's message only asks for more", async () => {
    const { channel, events, collect, feed, until } = await setup().outage(api);
    const stream = uniqueName();
    await channel.queue_declare(stream, { durable: true, arguments: STREAM });
    await channel.basic_qos({ prefetch_count: 1 });
    const received = await collect(stream);
    for (const [index, refuse] of (
      ['basic_nack', 'basic_reject', 'basic_ack'] as const
    ).entries()) {
      await feed(stream, refuse);
      await until(() => received.length > index);
      channel[refuse](received[index]!.tag);
    }
    expect(bodiesOf(received)).toEqual(['basic_nack', 'basic_reject', 'basic_ack']);
    expect(events.lost).toEqual([]);
  });
});
