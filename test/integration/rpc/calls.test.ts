// RpcClient: every way in which a call ends.
import { getEventListeners } from 'node:events';
import { BasicProperties, exceptions, RpcClient, RpcServer } from 'pika-ts';
import { describe, expect, test, vi, type TestContext } from 'vitest';
import {
  collected,
  failureOf,
  gate,
  hasChannels,
  numbered,
  uniqueName,
  until,
  useStage,
} from '../../support/stage.js';

const setup = useStage();

describe.concurrent.for([
  { reply_queue: 'direct', io_thread: false },
  { reply_queue: 'exclusive', io_thread: false },
  { reply_queue: 'direct', io_thread: true },
] as const)('$reply_queue replies, io_thread: $io_thread', ({ reply_queue, io_thread }) => {
  /** A client, and a server that echoes all but 'throw' and 'stall'. */
  async function start(t: TestContext) {
    const stage = setup(t, { io_thread });
    const [queue, connection] = [uniqueName(), await stage.connect()];
    const requests: BasicProperties[] = [];
    const handler = (body: Buffer, properties: BasicProperties) => {
      requests.push(properties);
      if (`${body}` === 'throw') throw new Error('It broke');
      return `${body}` === 'stall' ? gate() : body;
    };
    await RpcServer.start(await stage.connect(), queue, handler, { concurrency: 100 });
    const client = new RpcClient(connection, { reply_queue });
    return { stage, queue, connection, requests, client };
  }

  test('thousands in flight get their own replies, over one consumer', async (t) => {
    const { queue, connection, requests, client } = await start(t);
    const calls = numbered(2000).map((body) => client.call(queue, body, { timeout: 100 }));
    expect((await Promise.all(calls)).map(({ body }) => `${body}`)).toEqual(numbered(2000));
    expect(new Set(requests.map(({ correlation_id }) => correlation_id)).size).toBe(2000);
    const addresses = [...new Set(requests.map(({ reply_to }) => reply_to))];
    const prefix = reply_queue === 'direct' ? 'amq.rabbitmq.reply-to.' : 'amq.gen-';
    expect(addresses).toEqual([expect.stringContaining(prefix)]);
    expect(await hasChannels(connection, 1)).toBe(true);
  });

  test('a request carries the given properties, which stay untouched', async (t) => {
    const { queue, requests, client } = await start(t);
    const properties = new BasicProperties({ type: 'sum', headers: { a: 1 } });
    const body = Buffer.from('one');
    const first = client.call(queue, body, { properties });
    body.write('two');
    expect(`${(await first).body}`).toBe('one');
    await client.call({ routing_key: queue, body, properties });
    expect(requests[1]).toMatchObject({ type: 'sum', headers: { a: 1 }, expiration: '30000' });
    expect([properties.reply_to, properties.correlation_id]).toEqual([null, null]);
  });

  test('a call takes json in place of a body', async (t) => {
    const { queue, requests, client } = await start(t);
    expect(`${(await client.call(queue, { json: { a: [1] } })).body}`).toBe('{"a":[1]}');
    const properties = { content_type: 'application/problem+json' };
    expect(`${(await client.call({ routing_key: queue, json: null, properties })).body}`).toBe(
      'null',
    );
    expect(requests).toMatchObject([
      { content_type: 'application/json', delivery_mode: null },
      properties,
    ]);
    for (const keywords of [{ json: new Map() }, { json: () => {} }, { json: 1, body: '' }, {}]) {
      await expect(client.call(queue, keywords as any)).rejects.toThrow(TypeError);
    }
    expect(requests).toHaveLength(2);
  });

  test('calls with different timeouts each end at their own', async (t) => {
    const { queue, client } = await start(t);
    const ended: number[] = [];
    const [patient, ...hasty] = [100, 6, 0.01].map((timeout) =>
      failureOf(client.call(queue, 'stall', { timeout })).finally(() => ended.push(timeout)),
    );
    for (const call of hasty) expect(await call).toBeInstanceOf(exceptions.RpcTimeout);
    expect(ended).toEqual([0.01, 6]);
    await client.close();
    expect(await patient).toBeInstanceOf(exceptions.ChannelWrongStateError);
  });

  test('a request that the broker refuses fails no other call', async (t) => {
    const { stage, queue, client } = await start(t);
    const [slow, internal, release] = [uniqueName(), uniqueName(), gate<string>()];
    await RpcServer.start(await stage.connect(), slow, () => release);
    await (await stage.side()).exchange_declare({ exchange: internal, internal: true });
    const inFlight = client.call(slow, '');
    const forged = await failureOf(client.call(queue, '', { properties: { user_id: 'other' } }));
    const forbidden = await failureOf(client.call(queue, '', { exchange: internal }));
    expect([forged.reply_code, forbidden.reply_code]).toEqual([406, 403]);
    release.open('unharmed');
    expect(`${(await inFlight).body}`).toBe('unharmed');
  });

  test('a request expires with its call', async (t) => {
    const { stage, client, queue } = await start(t);
    const unserved = await stage.queue();
    await client.call(queue, '');
    await expect(client.call(unserved, '', { timeout: 0.1 })).rejects.toThrow(
      exceptions.RpcTimeout,
    );
    await client.call(queue, '');
    await stage.reaches(unserved, { ready: 0 });
  });

  test('a missing exchange fails its own call alone, and may be declared later', async (t) => {
    const { stage, queue, connection, client } = await start(t);
    const exchange = uniqueName();
    const [missing, fine] = await Promise.all([
      failureOf(client.call('key', '', { exchange })),
      client.call(queue, 'fine'),
    ]);
    expect([missing.reply_code, `${fine.body}`]).toEqual([404, 'fine']);
    const side = await stage.side();
    await side.exchange_declare(exchange);
    await side.queue_bind(queue, exchange, 'key');
    expect(`${(await client.call('key', 'routed', { exchange })).body}`).toBe('routed');

    await side.exchange_delete(exchange);
    await expect(client.call('key', '', { exchange })).rejects.toMatchObject({ reply_code: 404 });
    const [again] = await Promise.all([
      failureOf(client.call('key', '', { exchange })),
      client.call(queue, ''),
    ]);
    expect(again.reply_code).toBe(404);
    await until(() => hasChannels(connection, 1));
    await connection.close();
  });

  test('each ending is told apart, and leaves nothing behind', async (t) => {
    const { stage, queue, connection, requests, client } = await start(t);
    const [on, off] = [vi.spyOn(connection, 'on'), vi.spyOn(connection, 'off')];
    const [shared, aborter] = [new AbortController(), new AbortController()];
    const references: WeakRef<object>[] = [];
    function call(key: string, body: string, keywords = {}) {
      const promise = client.call(key, body, { signal: shared.signal, ...keywords });
      references.push(new WeakRef(promise));
      return promise.catch((error) => error);
    }
    await call(queue, 'reply');
    const remote = await call(queue, 'throw');
    expect([remote.name, remote.message]).toEqual(['RpcRemoteError', 'It broke']);
    expect(await call('nowhere', '')).toBeInstanceOf(exceptions.UnroutableError);
    expect(await call(queue, 'stall', { timeout: 0.01 })).toBeInstanceOf(exceptions.RpcTimeout);
    expect(await call('x'.repeat(256), '')).toBeInstanceOf(exceptions.ShortStringTooLong);
    expect(await call(queue, '', { properties: { typo: 1 } })).toBeInstanceOf(TypeError);
    const aborted = call(queue, 'stall', { signal: aborter.signal });
    aborter.abort('enough');
    expect(await aborted).toBe('enough');
    expect(await call(queue, '', { signal: aborter.signal })).toBe('enough');
    // A timer or a list entry would hold its call's promise.
    expect(await collected(references)).toBe(true);

    const cut = call(queue, 'stall');
    await client.close();
    expect(await cut).toBeInstanceOf(exceptions.ChannelWrongStateError);
    expect(await call(queue, '')).toBeInstanceOf(exceptions.ChannelWrongStateError);
    expect(getEventListeners(shared.signal, 'abort')).toEqual([]);
    expect(off.mock.calls).toEqual(expect.arrayContaining(on.mock.calls));
    expect(await hasChannels(connection, 0)).toBe(true);
    if (reply_queue === 'exclusive') {
      await until(
        async () =>
          (await stage.counts(requests[0]!.reply_to!).catch((error) => error)).reply_code === 404,
      );
    }
  });

  test('closing the client or the connection ends a call that is not yet sent', async (t) => {
    const { queue, connection, client } = await start(t);
    const first = failureOf(client.call(queue, ''));
    await client.close();
    expect(await first).toBeInstanceOf(exceptions.ChannelWrongStateError);
    await until(() => hasChannels(connection, 0));
    const other = new RpcClient(connection, { reply_queue });
    const second = failureOf(other.call(queue, ''));
    await connection.close();
    expect(await second).toBeInstanceOf(exceptions.AMQPError);
    await expect(other.call(queue, '')).rejects.toThrow(exceptions.ConnectionWrongStateError);
  });

  test('a drain lets a callback get the reply that it waits for', async (t) => {
    const { stage, connection, client } = await start(t);
    const [work, slow, asked, release] = [
      await stage.queue(2),
      uniqueName(),
      gate(),
      gate<string>(),
    ];
    await RpcServer.start(await stage.connect(), slow, () => (asked.open(), release));
    const channel = await connection.channel();
    const replies: string[] = [];
    await channel.basic_consume(work, async (_, method) => {
      replies.push(`${(await client.call(slow, '')).body}`);
      channel.basic_ack(method.delivery_tag);
    });
    await asked;
    const drained = connection.drain();
    await stage.reaches(work, { ready: 1, consumers: 1 });
    release.open('answer');
    await drained;
    expect([replies, (await stage.counts(work)).ready]).toEqual([['answer'], 1]);
  });
});

test('calls that are all overdue after a stall end in the order of their deadlines', async (t) => {
  const stage = setup(t);
  const [queue, client] = [await stage.queue(), new RpcClient(await stage.connect())];
  const ended: number[] = [];
  const calls = [2, 1, 0.01].map((timeout) =>
    failureOf(client.call(queue, '', { timeout })).finally(() => ended.push(timeout)),
  );
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
  for (const call of calls) expect(await call).toBeInstanceOf(exceptions.RpcTimeout);
  expect(ended).toEqual([0.01, 1, 2]);
});
