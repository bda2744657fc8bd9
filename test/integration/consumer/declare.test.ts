// Consumer and RpcServer: describing their queue, starting in the background, and state.
import * as pika from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { freshVhost } from '../../support/broker.js';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { QUICK } from '../../support/outage.js';
import {
  failureOf,
  nextEvent,
  uniqueName,
  until,
  useStage,
  type Stage,
} from '../../support/stage.js';
import { bodiesIn, consume, held, QUORUM, STREAM } from './support.js';

const { Consumer, RpcServer } = pika;
const setup = useStage();
const nothing = () => {};
/** Refused by the broker only at the consume, when the queue has been made. */
const BAD_CONSUME = { arguments: { 'x-stream-offset': 'first' } };

async function exists(connection: pika.AsyncConnection, queue: string) {
  await using channel = await connection.channel();
  return await channel.queue_declare({ queue, passive: true }).then(
    () => true,
    (error) => (error.reply_code === 404 ? false : Promise.reject(error)),
  );
}

/** Collects the failed tries. */
function triesOf(connection: pika.AsyncConnection) {
  const tries: string[] = [];
  connection.on('recovery_failed', (error) => tries.push(error.message));
  connection.on('lost', nothing);
  return tries;
}

const declareExchange = async (stage: Stage, exchange: string) =>
  (await stage.side()).exchange_declare({ exchange, exchange_type: 'topic', durable: true });

describe.concurrent.for([
  ['Consumer', Consumer.start],
  ['RpcServer', RpcServer.start],
] as [string, (...args: any[]) => Promise<pika.Consumer | pika.RpcServer>][])('%s', ([, start]) => {
  test('declares and binds, and all of it comes back after a loss', async (t) => {
    const stage = setup(t);
    const [queue, exchange, side] = [uniqueName(), uniqueName(), await stage.side()];
    const { connection, proxy } = await stage.openThroughProxy({ recovery: QUICK });
    triesOf(connection);
    let calls = 0;
    await start(connection, queue, () => void calls++, {
      declare: { arguments: { 'x-max-length': 9 } },
      bindings: [{ exchange, exchange_type: 'topic', routing_key: 'order.*' }],
    });
    const check = async (count: number) => {
      await side.basic_publish(exchange, 'order.placed', 'x', { mandatory: true });
      await until(() => calls >= count);
      await side.queue_declare({ queue, durable: true, arguments: { 'x-max-length': 9 } });
      await declareExchange(stage, exchange);
    };
    await check(1);
    const lost = nextEvent(connection, 'lost');
    proxy.refuse();
    proxy.reset();
    await lost;
    await stage.reaches(queue, { consumers: 0 });
    await side.queue_delete(queue);
    await side.exchange_delete(exchange);
    proxy.restore();
    await expect.poll(() => exists(side.connection, queue)).toBe(true);
    await stage.reaches(queue, { consumers: 1 });
    await check(2);
  });

  test('a queue that differs is an error, and false never declares', async (t) => {
    const stage = setup(t);
    const [queue, missing, connection] = [
      await stage.queue(1),
      uniqueName(),
      await stage.connect(),
    ];
    const declare = { arguments: QUORUM };
    expect(await failureOf(start(connection, queue, nothing, { declare }))).toMatchObject({
      reply_code: 406,
    });
    const late = await start(connection, queue, nothing, { declare, background: true });
    expect(await failureOf(late.serve_forever())).toMatchObject({ reply_code: 406 });
    await stage.reaches(queue, { ready: 1 });
    expect(await failureOf(start(connection, missing, nothing, { declare: false }))).toMatchObject({
      reply_code: 404,
    });
    expect(await exists(connection, missing)).toBe(false);
  });

  test('the empty name is a TypeError', async (t) => {
    await expect(start(await setup(t).connect(), '', nothing)).rejects.toThrow("queue's name");
  });

  test.for(['close', 'drain', 'connection'])('%s ends a wait in the background', async (how, t) => {
    const connection = await setup(t).connect();
    const tries = triesOf(connection);
    const service = await start(connection, uniqueName(), nothing, {
      declare: false,
      background: true,
    });
    await until(() => tries.length > 0);
    await (how === 'close'
      ? service.close()
      : how === 'drain'
        ? connection.drain()
        : connection.close());
    await service.serve_forever();
  });

  test.for<[object, string]>([
    [{ declare: { durabel: true } }, "Did you mean 'durable'"],
    [{ declare: 'quorum' }, "'declare' must be a plain object or a boolean"],
    [{ declare: { passive: true, arguments: QUORUM } }, 'is passive'],
    [{ declare: { exclusive: true, arguments: QUORUM } }, 'A quorum queue must be durable'],
    [{ declare: { durable: false, arguments: STREAM } }, 'A stream queue must be durable'],
    [{ bindings: { exchange: 'a' } }, "'bindings' must be an array"],
    [{ bindings: ['a'] }, "'bindings[0]' must be a plain object"],
    [{ bindings: [{ routing_key: 'a' }] }, "'exchange' is required"],
    [{ bindings: [{ exchange: 'a', routingKey: 'a' }] }, "Did you mean 'routing_key'"],
    [{ bindings: [{ exchange: '' }] }, 'the default exchange'],
    [
      { bindings: ['topic', 'direct'].map((exchange_type) => ({ exchange: 'a', exchange_type })) },
      'two types',
    ],
    [{ arguments: QUORUM }, 'declare: { arguments'],
    [{ arguments: { 'x-message-ttl': 5 }, background: true }, 'declare: { arguments'],
    [{ bindings: [{ exchange: 'a', arguments: { 'x-match': 'some' } }] }, "'x-match' must be"],
    [{ background: 1 }, "'background' must be a boolean"],
  ])('%j is a TypeError', async ([keywords, text], t) => {
    const error = await failureOf(start(await setup(t).connect(), 'never', nothing, keywords));
    expect([error.name, error.message]).toEqual(['TypeError', expect.stringContaining(text)]);
  });
});

describe.concurrent('a start that fails', () => {
  test.for<[string, object, number]>([
    [
      'a missing exchange',
      { declare: { arguments: QUORUM }, bindings: [{ exchange: 'missing' }] },
      404,
    ],
    [
      'an exchange that differs',
      { bindings: [{ exchange: 'amq.topic', exchange_type: 'direct' }] },
      406,
    ],
    ['a refused consumer', BAD_CONSUME, 406],
    [
      'a refused consumer of a bound queue',
      { ...BAD_CONSUME, declare: {}, bindings: [{ exchange: 'amq.topic' }] },
      406,
    ],
    ['the same in the background', { ...BAD_CONSUME, background: true }, 406],
  ])('leaves no queue after %s', async ([, keywords, reply_code], t) => {
    const [queue, connection] = [uniqueName(), await setup(t).connect({ recovery: false })];
    const served = Consumer.start(connection, queue, nothing, keywords).then((one) =>
      one.serve_forever(),
    );
    expect(await failureOf(served)).toMatchObject({ reply_code });
    expect(await exists(connection, queue)).toBe(false);
  });

  test.for<[object, string]>([
    [{ 'x-priority': '5' }, "'x-priority' must be an integer"],
    [{ 'x-consumer-timeout': 0.5 }, "'x-consumer-timeout' must be an integer"],
    [{ 'x-stream-offset': 'beginning' }, "'x-stream-offset' must be 'first'"],
    [{ 'x-stream-offset': 'first' }, 'is for a stream'],
  ])('leaves no quorum queue after the arguments %j', async ([table, text], t) => {
    const [queue, connection] = [uniqueName(), await setup(t).connect()];
    const keywords: object = { declare: { arguments: QUORUM }, arguments: table };
    await expect(Consumer.start(connection, queue, nothing, keywords)).rejects.toThrow(text);
    expect(await exists(connection, queue)).toBe(false);
  });

  test.for([
    ['bind', '^orders'],
    ['read', '^amq'],
  ])('leaves no quorum queue that it may not %s', async ([, read], t) => {
    const vhost = await freshVhost(t);
    const url = Object.assign(new URL(vhost.url), { username: uniqueName(), password: 'p' });
    await vhost.add_user(url.username, 'p', {
      configure: '^orders',
      read,
      write: '^orders',
    });
    const connection = await setup(t).connect({}, url.href);
    const keywords = { declare: { arguments: QUORUM }, bindings: [{ exchange: 'amq.topic' }] };
    expect(await failureOf(Consumer.start(connection, 'orders', nothing, keywords))).toMatchObject({
      reply_code: 403,
    });
    expect(await exists(connection, 'orders')).toBe(false);
  });

  test('keeps a queue that it found, and one that the broker cannot delete only if empty', async (t) => {
    const stage = setup(t);
    const wire = await startFrameProxy(stage.url, t);
    const connection = await stage.connect({ recovery: false }, wire.url);
    await wire.refuse('Basic.Consume', 406, 'PRECONDITION_FAILED - no', 1e6);
    for (const [queue, declare] of [
      [await stage.queue(), {}],
      [uniqueName(), { arguments: QUORUM }],
    ] as const) {
      await failureOf(Consumer.start(connection, queue, nothing, { declare }));
      expect(await exists(connection, queue)).toBe(true);
    }
  });

  test('keeps a queue of its own making that has got a message', async (t) => {
    const stage = setup(t);
    const [queue, wire] = [uniqueName(), await startFrameProxy(stage.url, t)];
    const connection = await stage.connect({}, wire.url);
    const tries = triesOf(connection);
    await wire.refuse('Basic.Consume', 404, "NOT_FOUND - home node 'a' is down", 1e6);
    const consumer = await Consumer.start(connection, queue, nothing, {
      ...BAD_CONSUME,
      background: true,
    });
    const failed = failureOf(consumer.serve_forever());
    await until(() => tries.length > 0);
    await stage.fill(queue, ['early']);
    await wire.refuse('Basic.Consume', 403, 'ACCESS_REFUSED - no', 1e6);
    expect(await failed).toMatchObject({ reply_code: 403 });
    expect(await wire.sent('Queue.Delete')).toHaveLength(1);
    expect(await bodiesIn(stage, queue)).toEqual(['early']);
  });
});

describe.concurrent('state', () => {
  test('is running only when the broker and every exchange are there', async (t) => {
    const stage = setup(t);
    const [queue, exchange, side] = [uniqueName(), uniqueName(), await stage.side()];
    const proxy = await stage.startProxy();
    proxy.refuse();
    const connection = await stage.connect({ background: true, recovery: QUICK }, proxy.url);
    connection.on('connect_failed', nothing);
    const tries = triesOf(connection);
    const { consumer, counted } = await consume(t, connection, queue, nothing, {
      declare: { arguments: QUORUM },
      bindings: [{ exchange, routing_key: '#' }],
      background: true,
    });
    const waitsThenRuns = async (state: string, acked: number) => {
      tries.length = 0;
      proxy.restore();
      await until(
        () =>
          tries.filter((text) => text.includes(exchange)).length > 2 && connection.state === 'open',
      );
      expect(consumer.state).toBe(state);
      await declareExchange(stage, exchange);
      await until(() => consumer.state === 'running');
      await side.basic_publish(exchange, 'any', 'x', { mandatory: true });
      await until(() => consumer.stats().acked >= acked);
    };
    expect(consumer.state).toBe('starting');
    await counted({ running: 0, acked: 0, last_delivery: null, running_since: null });
    await waitsThenRuns('starting', 1);

    const lost = nextEvent(connection, 'lost');
    proxy.refuse();
    proxy.reset();
    await lost;
    expect(consumer.state).toBe('recovering');
    await side.exchange_delete(exchange);
    await waitsThenRuns('recovering', 2);

    await consumer.pause();
    expect(consumer.state).toBe('paused');
    await consumer.resume();
    expect(consumer.state).toBe('running');
    await consumer.close();
    expect(consumer.state).toBe('closed');
  });

  test("it waits for another service's queue, and can be paused meanwhile", async (t) => {
    const stage = setup(t);
    const [queue, connection, side] = [uniqueName(), await stage.connect(), await stage.side()];
    const tries = triesOf(connection);
    const { consumer, counted } = await consume(t, connection, queue, nothing, {
      declare: false,
      bindings: [{ exchange: 'amq.direct' }],
      background: true,
    });
    await consumer.pause();
    await until(() => tries.length > 0);
    await side.queue_declare({ queue, durable: true, arguments: QUORUM });
    const publish = () => side.basic_publish('amq.direct', queue, 'x', { mandatory: true });
    await until(() => publish().then(() => true, nothing));
    await stage.reaches(queue, { ready: 1, consumers: 0 });
    expect(consumer.state).toBe('paused');
    await consumer.resume();
    await counted({ acked: 1 });
  });

  test('timeout and signal limit a start in the background', async (t) => {
    const connection = await setup(t).connect();
    triesOf(connection);
    const controller = new AbortController();
    const end = async (limits: object) => {
      const keywords = { declare: false, background: true, ...limits };
      return (await Consumer.start(connection, uniqueName(), nothing, keywords)).serve_forever();
    };
    const aborted = failureOf(end({ signal: controller.signal }));
    expect((await failureOf(end({ timeout: 0.05 }))).name).toBe('CallTimeout');
    controller.abort('enough');
    expect(await aborted).toBe('enough');
  });

  test('stats() says since when the oldest handler has been running', async (t) => {
    const stage = setup(t);
    const [queue, first, second] = [await stage.queue(), held(), held()];
    const handler = (message: pika.ConsumerMessage) =>
      (`${message.body}` === 'a' ? first : second).handler(message);
    const { consumer, counted } = await consume(t, await stage.connect(), queue, handler, {
      concurrency: 2,
    });
    const before = Date.now();
    await stage.fill(queue, ['a']);
    await first.started(1);
    const since = consumer.stats().running_since!;
    expect(+since).toBeGreaterThanOrEqual(before);
    await until(() => Date.now() > +since);
    await stage.fill(queue, ['b']);
    await counted({ running: 2, running_since: since });
    first.release();
    await counted({ running: 1 });
    expect(+consumer.stats().running_since!).toBeGreaterThan(+since);
    second.release();
    await counted({ running: 0, running_since: null });
  });
});
