// A message pays only for its own failures.
import { setTimeout as delay } from 'node:timers/promises';
import type { AsyncChannel, AsyncConnection } from 'pika-ts';
import { describe, expect, test, type TestContext } from 'vitest';
import { describeBothApis, takeAll } from '../../support/both-apis.js';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { deadLettersTo, FROM_FIRST, QUORUM, STREAM } from '../../support/guarantees.js';
import { failureOf, gate, numbered, uniqueName, until, useStage } from '../../support/stage.js';

const setup = useStage();
const never = () => new Promise<void>(() => {});

describe.concurrent('a quorum queue with a delivery limit of 3', () => {
  async function limited(t: TestContext) {
    const stage = setup(t);
    const dead = await stage.queue();
    const table = { ...QUORUM, ...deadLettersTo(dead), 'x-delivery-limit': 3 };
    const queue = await stage.queue(100, table);
    /** Returns the dead letters, once every one of the `left` messages is in one of the queues. */
    async function deadLetters(left: number) {
      const ready = async (name: string) => (await stage.counts(name)).ready;
      await until(async () => (await ready(queue)) + (await ready(dead)) === left);
      return takeAll(await stage.side(), dead);
    }
    return { stage, queue, deadLetters };
  }

  test('loses only the message that kills the process four times', async (t) => {
    const { stage, queue, deadLetters } = await limited(t);
    const source = `
      for await (const [method, , body] of channel.consume(queue)) {
        if (String(body) === '20') process.exit(7);
        channel.basic_ack(method.delivery_tag);
      }`;
    for (let start = 0; start < 4; start++) {
      expect((await stage.program(queue, source).exited).code).toBe(7);
      await stage.reaches(queue, { consumers: 0 });
    }
    expect(await deadLetters(80)).toEqual(['20']);
  });

  test('loses one message, at one delivery a start, to a handler that always fails', async (t) => {
    const { stage, queue, deadLetters } = await limited(t);
    const seen: string[] = [];
    for (let start = 0; start < 4; start++) {
      const { connection, channel } = await stage.open();
      await channel.basic_consume(queue, (_channel, _method, _properties, body) => {
        seen.push(`${body}`);
        throw new Error('The database is down');
      });
      await expect(channel.start_consuming()).rejects.toThrow('The database is down');
      await connection.close();
    }
    expect(seen).toEqual(['0', '0', '0', '0']);
    expect(await deadLetters(100)).toEqual(['0']);
  });

  const drains = {
    'connection.drain()': (connection: AsyncConnection) => connection.drain(),
    'channel.drain()': (_: AsyncConnection, channel: AsyncChannel) => channel.drain(),
  };
  test.for(Object.entries(drains))('is handed nothing back by %s', async ([, drain], t) => {
    const { stage, queue } = await limited(t);
    const { connection, channel } = await stage.open();
    const [started, release] = [gate(), gate()];
    await channel.basic_consume(queue, async (_, { delivery_tag }) => {
      started.open();
      await release;
      channel.basic_ack(delivery_tag);
    });
    await started;
    const drained = drain(connection, channel);
    release.open();
    await drained;
    await stage.reaches(queue, { ready: 99, consumers: 0 });
    const [method, , body] = await (await stage.side()).basic_get(queue);
    expect([`${body}`, method?.redelivered]).toEqual(['1', false]);
  });
});

describe.concurrent('the prefetch of the promise API', () => {
  const on_error = () => {};
  test.for([
    ['a callback', {}, 1],
    ['a concurrency of 4', { concurrency: 4 }, 4],
    ['on_error', { on_error }, 11],
    ['on_error and a concurrency of 4', { on_error, concurrency: 4 }, 14],
    ['auto_ack', { auto_ack: true }, 100],
    ['a prefetch of 7', { prefetch: 7, on_error }, 7],
    ['a prefetch of 0', { prefetch: 0 }, 150],
  ] as const)('follows from %s', async ([, keywords, prefetch], t) => {
    const stage = setup(t);
    const queue = await stage.queue(150);
    const { channel } = await stage.open();
    await channel.basic_consume(queue, never, keywords);
    // With auto_ack, the message in the callback has been acked and leaves room for one more.
    const taken = prefetch + ('auto_ack' in keywords ? 1 : 0);
    await until(async () => (await stage.counts(queue)).ready <= 150 - taken);
    expect((await stage.counts(queue)).ready).toBe(150 - taken);
  });

  test('is 1 for a loop', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(150);
    const { channel } = await stage.open();
    await channel.consume(queue).next();
    expect((await stage.counts(queue)).ready).toBe(149);
  });

  test('is 100 for a stream, known by its declaration or by an offset', async (t) => {
    const stage = setup(t);
    const [declared, other] = [await stage.queue(0, STREAM), await stage.queue(0, STREAM)];
    const wire = await startFrameProxy(stage.url, t);
    const { connection, channel } = await stage.open({}, wire.url);
    await channel.queue_declare(declared, { durable: true, arguments: STREAM });
    await channel.basic_consume(declared, never);
    await (await connection.channel()).basic_consume(other, never, { arguments: FROM_FIRST });
    const consumes = await wire.sent('Basic.Consume');
    const limits = await wire.sent('Basic.Qos');
    const prefetchOf = (name: string) => {
      const { channel } = consumes.findLast(({ queue }) => queue === name)!;
      return limits.findLast((qos) => qos.channel === channel)?.prefetch_count;
    };
    expect([declared, other].map(prefetchOf)).toEqual([100, 100]);
  });

  test('leaves room for the messages behind one that keeps failing', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(30);
    const { channel } = await stage.open();
    const handled: string[] = [];
    await channel.basic_consume({
      queue,
      on_message_callback: (_channel, { delivery_tag }, _properties, body) => {
        if (`${body}` === '0') throw new Error('Poison');
        handled.push(`${body}`);
        channel.basic_ack(delivery_tag);
      },
      on_error,
    });
    await until(() => handled.length === 29);
    expect(handled).toEqual(numbered(29, 1));
  });
});

describe.concurrent('a full window', () => {
  const countWarnings = `
    const warnings = [];
    process.on('warning', (warning) => warnings.push(warning.message));
    const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));`;
  const report = `
    await connection.close();
    console.log(JSON.stringify(warnings));`;

  function expectOneWarning(output: string) {
    const warnings = JSON.parse(output);
    expect(warnings).toEqual([expect.stringMatching(/\back/)]);
    expect(warnings[0]).toMatch(/batch[^]*prefetch|prefetch[^]*batch/);
  }

  test('warns of a forgotten ack, but not of a slow callback or an empty queue', async (t) => {
    const stage = setup(t);
    const [slow, empty] = [await stage.queue(5), await stage.queue(1)];
    const source = `${countWarnings}
      await channel.basic_consume('${slow}', () => new Promise(() => {}));
      await channel.consume('${slow}').next();
      await channel.basic_consume('${empty}', (_, method) => channel.basic_ack(method.delivery_tag));
      await sleep(100);
      await channel.basic_consume(queue, () => {});
      while (warnings.length === 0) await sleep(50);
      await sleep(300);
      ${report}`;
    expectOneWarning(await stage.program(await stage.queue(5), source).succeeded());
  });

  test('warns when messages that keep failing have filled it', async (t) => {
    const stage = setup(t);
    const source = `${countWarnings}
      await channel.basic_consume(queue, () => { throw new Error('Poison'); }, { on_error() {} });
      while (warnings.length === 0) await sleep(50);
      ${report}`;
    const output = await stage.program(await stage.queue(30), source).succeeded();
    expect(JSON.parse(output)).toEqual([expect.stringContaining('All of them keep failing')]);
  });

  test("warns once when a loop's inactivity_timeout passes", async (t) => {
    const stage = setup(t);
    const source = `${countWarnings}
      let [held, pauses] = [0, 0];
      for await (const [method] of channel.consume(queue, { inactivity_timeout: 0.02 })) {
        if (method) held++;
        else if (held > 0 && ++pauses === 5) break;
      }
      ${report}`;
    expectOneWarning(await stage.program(await stage.queue(5), source).succeeded());
  });
});

// RabbitMQ 4.3 counts a reject towards the delivery limit, and does not count a nack.
describe.concurrent('the message that stops a consumer is rejected, and the backlog nacked', () => {
  const fail = () => {
    throw new Error('Poison');
  };
  test.for([
    ['a callback throws', fail, {}],
    ['a callback rejects', () => delay(1).then(fail), {}],
    ['on_error throws', fail, { on_error: fail }],
  ] as const)('when %s', async ([, callback, keywords], t) => {
    const stage = setup(t);
    const queue = await stage.queue(5);
    const wire = await startFrameProxy(stage.url, t);
    const { channel } = await stage.open({}, wire.url);
    await channel.basic_consume(queue, callback, { prefetch: 5, ...keywords });
    expect((await failureOf(channel.start_consuming())).message).toBe('Poison');
    await stage.reaches(queue, { ready: 5, consumers: 0 });
    expect(await wire.sent('Basic.Reject')).toMatchObject([{ delivery_tag: 1, requeue: true }]);
    const nacks = await wire.sent('Basic.Nack');
    expect(nacks.at(-1)).toMatchObject({ delivery_tag: 5, requeue: true });
    // A nack of several that came first would take the failed message along.
    const [first] = await wire.sent('Basic.Reject', 'Basic.Nack');
    expect(first!.multiple ?? false).toBe(false);
  });
});

describeBothApis((api) => {
  test('a prefetch keyword limits its own consumer alone, after a recovery too', async () => {
    const { channel, queue, bounce, collect, feed, until, look } = await setup().outage(api);
    const [looped, later] = [uniqueName(), uniqueName()];
    for (const name of [looped, later]) await channel.queue_declare(name, { durable: true });
    for (const name of [queue, looped, later]) await feed(name, ...numbered(10));
    await channel.basic_qos({ prefetch_count: 5 });
    await collect(queue, { prefetch: 2 });
    await channel.consume(looped, { prefetch: 3 }).next();
    await collect(later);
    const waiting = async () => {
      const counts = [];
      for (const name of [queue, looped, later]) counts.push((await look(name))?.message_count);
      return counts;
    };
    expect(await waiting()).toEqual([8, 7, 5]);
    await bounce();
    await until(async () => `${await waiting()}` === '8,7,5');
  });

  test('a prefetch that is no count is refused by name', async () => {
    const { channel, queue } = await api.open();
    for (const prefetch of [-1, 1.5, 65536, '5', NaN] as number[]) {
      const error = await failureOf(() => channel.basic_consume(queue, () => {}, { prefetch }));
      expect(error.message).toContain('prefetch');
    }
    expect([channel.is_open, channel.consumer_tags]).toEqual([true, []]);
  });

  test.runIf(api.blocks)('without a prefetch, no limit is sent', async () => {
    const { wire, queue, collect } = await setup().wiretap(api);
    await collect(queue);
    expect(await wire.sent('Basic.Qos', 'Basic.Consume')).toMatchObject([{ queue }]);
  });
});
