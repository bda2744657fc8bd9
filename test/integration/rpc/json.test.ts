// RPC with JSON, schemas and error codes, in both APIs.
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import * as pika from 'pika-ts';
import { expect, test, type TestContext } from 'vitest';
import { z } from 'zod';
import { describeBothApis } from '../../support/both-apis.js';
import { runPython } from '../../support/python.js';
import { failureOf, gate, uniqueName, until, useStage } from '../../support/stage.js';

const { RpcInvalidReply, RpcRemoteError } = pika.exceptions;
const PEER = fileURLToPath(new URL('json-peer.py', import.meta.url));
const setup = useStage();

const Terms = z.array(z.bigint());
const sum: pika.RpcHandler<bigint[]> = (_body, _properties, { data }) => {
  if (data.length === 0) throw Object.assign(new Error('No terms'), { code: 'EMPTY' });
  return { json: data.reduce((a, b) => a + b) };
};

describeBothApis((api) => {
  /** A blocking call serves the connection's callbacks, so one connection can play both sides. */
  async function open() {
    const connection = await api.connect();
    const Client = (api.blocks ? pika.BlockingRpcClient : pika.RpcClient) as typeof pika.RpcClient;
    async function serve(handler: pika.RpcHandler<any>, keywords = {}, queue = uniqueName()) {
      if (api.blocks)
        new pika.BlockingRpcServer(connection as any, queue, handler as any, keywords);
      else await pika.RpcServer.start(connection, queue, handler, keywords);
      return queue;
    }
    return { connection, client: new Client(connection), serve };
  }

  test('a handler has data and method, and a reply has data', async () => {
    const { client, serve } = await open();
    const queue = await serve((_, __, { data, method }) => ({ json: [data, method.routing_key] }));
    const reply = await client.call(queue, { json: { id: 2n ** 64n } });
    expect(reply.data).toEqual([{ id: 2n ** 64n }, queue]);
    expect(reply.data).toBe(reply.data);
    await expect(async () => client.call(queue, '{')).rejects.toThrow('error at position 1');
  });

  test("a request that fails the server's schema is answered unseen", async () => {
    const { client, serve } = await open();
    const [seen, errors]: unknown[][] = [[], []];
    const queue = await serve((_, __, { data }) => void seen!.push(data), {
      schema: z.object({ id: z.number().transform(String) }),
      on_error: (error: unknown) => errors!.push(error),
    });
    for (const [body, cause] of [
      ['{"id":"secret"}', 'schema at id'],
      ['secret', 'not JSON'],
    ]) {
      const error = await failureOf(() => client.call(queue, body!));
      expect(error).toBeInstanceOf(RpcRemoteError);
      expect(error.message).toContain(cause);
      expect(inspect([error, errors])).not.toContain('secret');
    }
    await client.call(queue, { json: { id: 7 } });
    expect([seen, errors!.length]).toEqual([[{ id: '7' }], 2]);
  });

  test("a call's schema makes the reply's data, or fails that call alone", async () => {
    const { client, serve } = await open();
    const queue = await serve((body) => body);
    const schema = z.number().transform(String);
    for (const body of ['"secret"', 'secret', '']) {
      const error = await failureOf(() => client.call(queue, body, { schema }));
      expect(error).toBeInstanceOf(RpcInvalidReply);
      expect(inspect(error)).not.toContain('secret');
    }
    expect((await client.call(queue, '7', { schema })).data).toBe('7');
    const text = await client.call(queue, 'not JSON');
    expect({ ...text }).toEqual({ body: text.body, properties: text.properties });
    expect(() => text.data).toThrow(RpcInvalidReply);
    const error = await failureOf(() => client.call(queue, '7', { schema: {} as any }));
    expect(error).toBeInstanceOf(TypeError);
    expect(error.message).toContain('Standard Schema');
  });

  test('an async schema works only in the promise API', async () => {
    const { client, serve } = await open();
    const schema = z.number().refine(async (value) => value > 0);
    const [checking, echoing] = [
      await serve((body) => body, { schema }),
      await serve((body) => body),
    ];
    const outcomeOf = async (queue: string, json: number, keywords = {}) => {
      try {
        return (await client.call(queue, { json, ...keywords })).data;
      } catch (error) {
        return /schema at|never lets the event loop run/.exec((error as Error).message)?.[0];
      }
    };
    const outcomes = [];
    for (const json of [1, -1]) {
      outcomes.push(await outcomeOf(checking, json), await outcomeOf(echoing, json, { schema }));
    }
    const promised = [1, 1, 'schema at', 'schema at'];
    expect(outcomes).toEqual(
      api.blocks ? Array(4).fill('never lets the event loop run') : promised,
    );
  });

  test("an error's code reaches the caller if it is a string or a number", async () => {
    const { client, serve } = await open();
    const kept = ['ENOENT', '404', '', 404, 0, -1.5, 1e30];
    const codes = [...kept, 'x'.repeat(200_000), NaN, {}, true, undefined];
    const queue = await serve((_, __, { data }) => {
      throw Object.assign(new Error('It broke'), { code: codes[data] });
    });
    const got = [];
    for (const json of codes.keys()) {
      const error = await failureOf(() => client.call(queue, { json }));
      expect([error.constructor, error.message]).toEqual([RpcRemoteError, 'It broke']);
      got.push(error.code);
    }
    expect(got).toEqual([...kept, 'x'.repeat(200), ...Array(4).fill(undefined)]);
  });

  test('data that is returned without { json } is a TypeError that names it', async () => {
    const { client, serve } = await open();
    const results = [{ id: 1, body: 'x' }, { json: 1, status: 200 }, { id: 1 }, [1], new Date(), 7];
    const errors: unknown[] = [];
    const queue = await serve((_, __, { data }) => (data < 0 ? '' : (results[data] as any)), {
      on_error: (error: unknown) => errors.push(error),
    });
    for (const json of results.keys()) {
      await expect(async () => client.call(queue, { json })).rejects.toThrow('{ json }');
    }
    // The hook runs after the reply, and before the next request.
    await client.call(queue, { json: -1 });
    expect(errors).toEqual(results.map(() => expect.any(TypeError)));
  });

  test("it calls pika's server", async (t) => {
    const queue = await setup(t).queue();
    const { client } = await open();
    runPython([PEER, 'serve', setup(t).url, queue]);
    const { data } = await client.call(queue, { json: [2n ** 63n, 1], schema: z.bigint() });
    expect(data).toBe(2n ** 63n + 1n);
    const error = await failureOf(() => client.call(queue, { json: [] }));
    expect(error).toMatchObject({ name: 'RpcRemoteError', message: 'No terms', code: 422 });
  });

  test("it serves pika's client", async (t) => {
    const { connection, serve } = await open();
    let answered = 0;
    const queue = await serve(sum, { schema: Terms, on_error: () => answered++ });
    const peer = runPython([PEER, 'call', setup(t).url, queue]);
    await api.until(connection, () => answered === 2);
    expect((await peer.succeeded()).trim().split('\n')).toEqual([
      `${2n ** 63n + 2n ** 53n + 1n}`,
      "[('x-rpc-error', 'No terms'), ('x-rpc-error-code', 'EMPTY')]",
      "[('x-rpc-error', 'The body fails the schema at 0')]",
    ]);
  });
});

/** A server whose handler ends when its signal aborts, with one request running. */
async function withRunningRequest(t: TestContext) {
  const stage = setup(t);
  const { connection, proxy } = await stage.openThroughProxy();
  const [queue, started] = [await stage.queue(1), gate<AbortSignal>()];
  await pika.RpcServer.start(connection, queue, (_, __, { signal }) => {
    started.open(signal);
    return new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
  });
  const signal = await started;
  expect(signal.aborted).toBe(false);
  return { stage, queue, connection, proxy, signal };
}

test("a handler's signal aborts when the connection is lost", async (t) => {
  const { proxy, signal } = await withRunningRequest(t);
  await proxy.stop();
  await until(() => signal.aborted);
});

test("a handler's signal aborts when a drain runs out of time, and its request stays", async (t) => {
  const { stage, queue, connection, signal } = await withRunningRequest(t);
  await expect(connection.drain({ timeout: 0.05 })).rejects.toThrow(pika.exceptions.CallTimeout);
  await until(() => signal.aborted);
  await stage.reaches(queue, { ready: 1 });
});

test('a handler may return the reply of another call', async (t) => {
  const connection = await setup(t).connect();
  const [client, inner, outer] = [new pika.RpcClient(connection), uniqueName(), uniqueName()];
  await pika.RpcServer.start(connection, inner, sum, { schema: Terms });
  await pika.RpcServer.start(connection, outer, (body) =>
    client.call(inner, body, { schema: z.bigint() }),
  );
  expect((await client.call(outer, { json: [2n ** 60n] })).data).toBe(2n ** 60n);
});

test('a call whose schema never answers can be given up', async (t) => {
  const connection = await setup(t).connect();
  const [queue, giveUp] = [uniqueName(), new AbortController()];
  await pika.RpcServer.start(connection, queue, (body) => body);
  const validate = () => new Promise<never>(() => giveUp.abort(new Error('Given up')));
  const keywords = { schema: { '~standard': { validate } }, signal: giveUp.signal };
  await expect(new pika.RpcClient(connection).call(queue, '1', keywords)).rejects.toThrow(
    'Given up',
  );
});
