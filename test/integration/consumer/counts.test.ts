// Consumer: which returns of a message count against it, and its order through them. The rules that
// depend on time are in unit/simulation/counts.test.ts.
import { setTimeout as sleep } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { describe, expect, test, type TestContext } from 'vitest';
import { is43 } from '../../support/broker.js';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { gate, numbered, until, useStage, type Stage } from '../../support/stage.js';
import {
  bodiesIn,
  consume,
  declareHolding,
  fail,
  held,
  quickly,
  QUORUM,
  takeAll,
} from './support.js';

const setup = useStage();
type Message = pika.ConsumerMessage;

const IN_ORDER = { order_by: () => 'all', prefetch: 100 };

/** Takes a queue's first message and returns it, as a consumer that dies does. */
async function redeliver(stage: Stage, queue: string, how: 'basic_reject' | 'basic_nack') {
  const side = await stage.side();
  const method: any = await until(async () => (await side.basic_get(queue))[0]);
  side[how](method.delivery_tag);
}

function warningsAbout(t: TestContext, queue: string) {
  const codes: unknown[] = [];
  const note = (warning: any) => warning.message.includes(queue) && codes.push(warning.code);
  process.on('warning', note);
  t.onTestFinished(() => void process.off('warning', note));
  return codes;
}

async function refuseCopies(stage: Stage, queue: string) {
  const [side, full] = [await stage.side(), { 'x-max-length': 0, 'x-overflow': 'reject-publish' }];
  await side.queue_declare({ queue: `${queue}.retry.10ms`, durable: true, arguments: full });
}

describe.concurrent('redeliveries that the broker does not count', () => {
  test('a killer on a classic queue is parked, and those behind it are handled', async (t) => {
    const stage = setup(t);
    const [queue, dead] = [await stage.queue(6), await stage.queue()];
    const [proxy, handled] = [await stage.startProxy(), new Set<string>()];
    await declareHolding(stage, queue, 10);
    let crashes = 0;
    const isOver = async () => handled.size === 5 && (await stage.counts(dead)).ready > 0;
    while (crashes < 10 && !(await isOver())) {
      const connection = await stage.connect({ recovery: false }, proxy.url);
      const handler = async ({ body }: Message) => {
        if (`${body}` !== '0') return void handled.add(`${body}`);
        crashes++;
        proxy.reset();
        await gate();
      };
      const keywords = { max_redeliveries: 3, retry: quickly(2), dead_letter_queue: dead };
      const { consumer } = await consume(t, connection, queue, handler, keywords);
      consumer.serve_forever().catch(() => {});
      await until(async () => connection.is_closed || (await isOver()));
    }
    expect([crashes, handled.size, await bodiesIn(stage, dead)]).toEqual([3, 5, ['0']]);
  });

  test.for([null, { own: 1, CC: ['nowhere'] }])(
    'the handler sees a redelivery, as it was published (headers: %j)',
    async (headers, t) => {
      const stage = setup(t);
      const [queue, calls, side] = [await stage.queue(), held(), await stage.side()];
      const user_id = new URL(stage.url).username;
      const properties = { headers, expiration: '600000', user_id, delivery_mode: 2, type: 'a' };
      await side.basic_publish('', queue, 'x', { properties });
      await redeliver(stage, queue, 'basic_reject');
      await consume(t, await stage.connect(), queue, calls.handler, { retry: quickly(2) });
      await calls.started(1);
      await stage.reaches(`${queue}.retry.10ms`, { ready: 0 });
      expect(calls.messages[0]!.properties).toEqual(new pika.BasicProperties(properties));
      expect(calls.messages).toMatchObject([
        { attempt: 1, method: { redelivered: true, exchange: '', routing_key: queue } },
      ]);
    },
  );

  test('if the copy is refused, the message runs', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    await refuseCopies(stage, queue);
    await redeliver(stage, queue, 'basic_reject');
    const keywords = { retry: quickly(2) };
    const { counted } = await consume(t, await stage.connect(), queue, () => {}, keywords);
    await counted({ acked: 1 });
  });

  test('what a pause has returned is not counted', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(5), held()];
    const { consumer, counted } = await consume(t, await stage.connect(), queue, calls.handler, {
      prefetch: 5,
      max_redeliveries: 1,
    });
    await calls.started(1);
    for (let round = 0; round < 3; round++) {
      await stage.reaches(queue, { ready: 0 });
      await consumer.pause();
      await stage.reaches(queue, { ready: 4 });
      await consumer.resume();
    }
    calls.release();
    await counted({ acked: 5, parked: 0 });
  });

  test('pauses do not use up the delivery limit, even if no copy can be made', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(3, { ...QUORUM, 'x-delivery-limit': 4 }), held()];
    await refuseCopies(stage, queue);
    const { consumer, counted } = await consume(t, await stage.connect(), queue, calls.handler, {
      prefetch: 3,
      max_redeliveries: 2,
      retry: quickly(2),
    });
    await calls.started(1);
    for (let round = 0; round < 8; round++) {
      await consumer.pause();
      await consumer.resume();
      await stage.reaches(queue, { ready: 0 });
    }
    calls.release();
    await counted({ acked: 3, parked: 0 });
  });

  test('a close does not bring a waiting message to the limit', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(1), held()];
    const [connection, side] = [await stage.connect(), await stage.side()];
    const keywords = { prefetch: 2, retry: quickly(2) };
    const { consumer } = await consume(t, connection, queue, calls.handler, keywords);
    await calls.started(1);
    const first = consumer.stats().last_delivery!;
    await sleep(10);
    const headers = { 'x-pika-queue': queue, 'x-pika-redeliveries': 9 };
    await side.basic_publish('', queue, 'waits', { properties: { headers } });
    await until(() => consumer.stats().last_delivery! > first);
    const closed = consumer.close();
    calls.release();
    await closed;
    const next = await consume(t, connection, queue, () => {}, keywords);
    await until(() => next.consumer.stats().acked + next.consumer.stats().parked > 0);
    expect(next.outcomes()).toEqual([]);
  });
});

describe.concurrent("counts that are not this queue's", () => {
  test.for([null, QUORUM])("a publisher's own (%j)", async (table, t) => {
    const stage = setup(t);
    const [queue, side] = [await stage.queue(0, table), await stage.side()];
    await side.basic_publish('', queue, 'x', {
      properties: { headers: { 'x-delivery-count': 50 } },
    });
    await redeliver(stage, queue, 'basic_nack');
    const keywords = { retry: quickly(2) };
    const { counted } = await consume(t, await stage.connect(), queue, () => {}, keywords);
    await counted({ acked: 1, parked: 0 });
  });

  test('those of a parked message that an operator has moved back', async (t) => {
    const stage = setup(t);
    const [queue, dead, side] = [await stage.queue(1), await stage.queue(), await stage.side()];
    const { counted, failures } = await consume(t, await stage.connect(), queue, () => fail(), {
      retry: quickly(2),
      dead_letter_queue: dead,
    });
    await counted({ parked: 1 });
    const [, properties, body] = await side.basic_get(dead, true);
    await side.basic_publish('', queue, body!, { properties: properties! });
    await counted({ parked: 2 });
    expect(failures.map(({ message }) => message.attempt)).toEqual([1, 2, 1, 2]);
  });

  test.for([{}, IN_ORDER])('those of a queue that dead-lettered it (%j)', async (keywords, t) => {
    const stage = setup(t);
    const queue = await stage.queue(0, QUORUM);
    const first = await stage.queue(1, {
      ...QUORUM,
      'x-delivery-limit': 1,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': queue,
    });
    for (let round = 0; round < 2; round++) await redeliver(stage, first, 'basic_reject');
    const { counted } = await consume(t, await stage.connect(), queue, () => {}, {
      ...keywords,
      max_redeliveries: 2,
      retry: quickly(2),
    });
    await counted({ acked: 1, parked: 0 });
  });
});

describe.concurrent('ack timeouts', () => {
  const untilAborted = ({ signal }: Message) => until(() => signal.aborted);
  const byCount = { max_redeliveries: 2, retry: quickly(Infinity) };
  const inDecode = { decode: untilAborted };
  // Earlier brokers look for overdue acks only once a minute.
  test.runIf(is43).for([{}, IN_ORDER, byCount, inDecode, { ...byCount, ...inDecode }])(
    'each is reported, and the last parks (%j)',
    async (keywords, t) => {
      const stage = setup(t);
      const queue = await stage.queue(1, { ...QUORUM, 'x-consumer-timeout': 1000 });
      const [dead, connection] = [await stage.queue(), await stage.connect()];
      const { consumer, failures } = await consume(t, connection, queue, untilAborted, {
        retry: quickly(2),
        dead_letter_queue: dead,
        ...keywords,
      });
      await stage.promptAckTimeouts(queue, () => consumer.stats().parked > 0);
      expect(consumer.stats().acked).toBe(0);
      expect(failures[0]).toMatchObject({
        outcome: 'requeued',
        error: { message: expect.stringContaining('ack timeout') },
      });
    },
  );

  test("from 4.3 on, the broker's cancel takes back only the oldest message", async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(1, QUORUM), held()];
    const wire = await startFrameProxy(stage.url, t);
    const connection = await stage.connect({}, wire.url);
    await consume(t, connection, queue, calls.handler, { concurrency: 2 });
    await calls.started(1);
    await sleep(200);
    await stage.fill(queue, ['later']);
    await calls.started(2);
    const { channel, consumer_tag } = (await wire.sent('Basic.Consume'))[0]!;
    await wire.send(new pika.frame.Method(channel, new pika.spec.Basic.Cancel(consumer_tag, true)));
    await until(() => calls.messages[0]!.signal.aborted);
    expect(calls.messages[1]!.signal.aborted).toBe(!is43);
  });
});

describe.concurrent('where order matters', () => {
  /** A handler that ends only when the test lets one more message through. */
  function stepped() {
    const [seen, charged] = [[] as string[], [] as unknown[]];
    let allowed = 0;
    const handler = async ({ body, properties }: Message) => {
      seen.push(`${body}`);
      if (properties.headers?.['x-delivery-count']) charged.push(`${body}`);
      await until(() => allowed >= seen.length);
    };
    return { seen, charged, handler, allow: (count: number) => (allowed = count) };
  }

  test.for([
    ['pause', 12],
    ['restart', 3],
  ] as const)('a %s parks nothing, and on 4.3 charges nothing', async ([what, rounds], t) => {
    const stage = setup(t);
    const [queue, connection] = [await stage.queue(120, QUORUM), await stage.connect()];
    const { seen, charged, handler, allow } = stepped();
    let { consumer } = await consume(t, connection, queue, handler, IN_ORDER);
    for (let round = 1; round <= rounds; round++) {
      await until(() => seen.length === round);
      const stopped = what === 'pause' ? consumer.pause() : consumer.close();
      allow(round);
      await stopped;
      await until(() => consumer.stats().running === 0);
      if (what === 'pause') await consumer.resume();
      else ({ consumer } = await consume(t, connection, queue, handler, IN_ORDER));
    }
    allow(Infinity);
    await until(() => seen.length + consumer.stats().parked >= 120);
    expect(seen).toEqual(numbered(120));
    if (is43) expect(charged).toEqual([]);
  });

  test.runIf(is43)('a close that finishes a large batch charges nothing', async (t) => {
    const stage = setup(t);
    const [queue, calls] = [await stage.queue(60, QUORUM), held()];
    const keywords = { ...IN_ORDER, prefetch: 40, batch: { size: 20, wait: 600 } };
    const { consumer } = await consume(t, await stage.connect(), queue, calls.handler, keywords);
    await calls.started(1);
    await stage.reaches(queue, { ready: 20 });
    // A round trip through the queue's log, after which the whole window is here.
    await stage.fill(queue, 1);
    const closed = consumer.close();
    calls.release();
    await closed;
    await stage.reaches(queue, { ready: 61 - consumer.stats().acked });
    const left = await takeAll(stage, queue);
    expect(left.filter(({ headers }) => headers?.['x-delivery-count'])).toEqual([]);
  });

  test('the order outlasts a loss that follows a pause with a full window', async (t) => {
    const stage = setup(t);
    const [queue, done] = [await stage.queue(6, QUORUM), [] as string[]];
    const { connection, proxy } = await stage.openThroughProxy();
    let runs = 0;
    const handler = ({ body }: Message) => (++runs <= 2 ? fail() : done.push(`${body}`));
    const { consumer, counted } = await consume(t, connection, queue, handler, {
      ...IN_ORDER,
      prefetch: 3,
      retry: { initial_delay: 600 },
    });
    await counted({ retried: 1 });
    await consumer.pause();
    await stage.reaches(queue, { ready: 6, consumers: 0 });
    await consumer.resume();
    await counted({ retried: 2 });
    await stage.reaches(queue, { ready: 3 });
    proxy.reset();
    await until(() => done.length >= 6);
    expect(done).toEqual(numbered(6));
  });

  test('a pause hands over in order to a consumer that the broker does not show', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(30, { ...QUORUM, 'x-single-active-consumer': true });
    const { seen, handler, allow } = stepped();
    const keywords = { ...IN_ORDER, prefetch: 10 };
    const { consumer } = await consume(t, await stage.connect(), queue, handler, keywords);
    await until(() => seen.length === 1);
    await consume(t, await stage.connect(), queue, handler, keywords);
    await consumer.pause();
    allow(Infinity);
    await until(() => new Set(seen).size === 30);
    expect([...new Set(seen)]).toEqual(numbered(30));
  });

  test.for([null, QUORUM])('after a loss it waits for the old consumer (%j)', async (table, t) => {
    const stage = setup(t);
    const [queue, seen] = [await stage.queue(0, table), [] as string[]];
    const { connection, proxy } = await stage.openThroughProxy();
    const waits: Error[] = [];
    connection.on('recovery_failed', (error) => waits.push(error));
    await consume(t, connection, queue, ({ body }) => seen.push(`${body}`), IN_ORDER);
    proxy.refuse();
    proxy.reset();
    await stage.reaches(queue, { consumers: 0 });
    // It stands for the consumer of a connection that the broker has yet to miss.
    const { channel: old } = await stage.open();
    await old.basic_qos({ prefetch_count: 3 });
    await old.basic_consume(queue, () => {});
    await stage.fill(queue, 10);
    await stage.reaches(queue, { ready: 7, consumers: 1 });
    proxy.restore();
    await until(() => seen.length > 0 || waits.some(({ message }) => message.includes('order')));
    await old.close();
    await until(() => seen.length === 10);
    expect(seen).toEqual(numbered(10));
  });

  test('it warns once when retries fill the window', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(4);
    const codes = warningsAbout(t, queue);
    const { counted } = await consume(t, await stage.connect(), queue, () => fail(), {
      order_by: () => 'one key',
      concurrency: 2,
      retry: quickly(3),
      dead_letter_queue: await stage.queue(),
    });
    await counted({ parked: 4 });
    expect(codes).toEqual(['PIKA_PREFETCH_FULL']);
  });

  test.for([null, QUORUM])('it warns if the queue ignores exclusive (%j)', async (table, t) => {
    const stage = setup(t);
    const queue = await stage.queue(1, table);
    const codes = warningsAbout(t, queue);
    const keywords = { exclusive: true };
    const { counted } = await consume(t, await stage.connect(), queue, () => {}, keywords);
    await counted({ acked: 1 });
    expect(codes).toEqual(table ? ['PIKA_EXCLUSIVE_IGNORED'] : []);
  });
});
