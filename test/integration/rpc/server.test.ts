import { exceptions, RpcClient, RpcServer, type RpcHandler, type RpcServerKeywords } from 'pika-ts';
import { describe, expect, test, type TestContext } from 'vitest';
import {
  failureOf,
  gate,
  hasChannels,
  onBothTransports,
  uniqueName,
  until,
  watched,
} from '../../support/stage.js';

onBothTransports((setup) => {
  async function start(t: TestContext, handler: RpcHandler, keywords: RpcServerKeywords = {}) {
    const stage = setup(t);
    const [queue, connection] = [uniqueName(), await stage.connect()];
    const server = await RpcServer.start(connection, queue, handler, keywords);
    return { stage, queue, connection, server, client: new RpcClient(await stage.connect()) };
  }

  test('it declares a missing queue durable, and uses any other as it is', async (t) => {
    const { stage, queue, connection, client } = await start(t, () => 'first');
    await (await stage.side()).queue_declare({ queue, durable: true });
    const existing = await stage.queue(0, { 'x-max-length': 5 });
    await using _server = await RpcServer.start(connection, existing, () => 'second');
    expect(`${(await client.call(existing, '')).body}`).toBe('second');
    await until(() => hasChannels(connection, 2));
  });

  test('a start that is refused or given up leaves no channel', async (t) => {
    const { connection, channel, proxy } = await setup(t).openThroughProxy();
    await channel.close();
    const refused = RpcServer.start(connection, 'amq.reserved', () => '');
    await expect(refused).rejects.toMatchObject({ reply_code: 403 });
    proxy.black_hole();
    const givenUp = RpcServer.start(connection, uniqueName(), () => '', { timeout: 0.02 });
    await expect(givenUp).rejects.toThrow(exceptions.CallTimeout);
    proxy.restore();
    await until(() => hasChannels(connection, 0));
    await connection.close();
  });

  test('a reply that the broker refuses fails its call, and the server carries on', async (t) => {
    const forged = { body: '', properties: { user_id: 'someone else' } };
    const { queue, client } = await start(t, (body) => (body.length === 0 ? forged : body));
    for (let round = 0; round < 4; round++) {
      const error = await failureOf(client.call(queue, ''));
      expect(error).toBeInstanceOf(exceptions.RpcRemoteError);
      expect(error.message).toContain('user_id');
    }
    expect(`${(await client.call(queue, 'still here')).body}`).toBe('still here');
  });

  test('a refused reply runs no handler twice, and reaches on_error', async (t) => {
    const [runs, seen, release]: [string[], any[], any] = [[], [], gate<string>()];
    const { queue, client } = await start(
      t,
      (body) => (runs.push(`${body}`) === 1 ? release : { body, properties: { user_id: 'other' } }),
      { concurrency: 2, on_error: (error) => seen.push(error) },
    );
    const running = client.call(queue, 'slow');
    await expect(client.call(queue, 'forged')).rejects.toThrow('user_id');
    release.open('done');
    expect(`${(await running).body}`).toBe('done');
    await until(() => seen.length > 0);
    expect([runs, seen.map((error) => error.reply_code)]).toEqual([['slow', 'forged'], [406]]);
  });

  test("a request's x-rpc-error header, passed on by the handler, is no failure", async (t) => {
    const { queue, client } = await start(t, (body, { headers }) => ({
      body,
      properties: { headers },
    }));
    const properties = { headers: { 'x-rpc-error': 'planted', other: 1 } };
    const reply = await client.call(queue, 'fine', { properties });
    expect([`${reply.body}`, reply.properties.headers]).toEqual(['fine', { other: 1 }]);
  });

  test('a handler returns json', async (t) => {
    const { queue, client } = await start(t, () => ({ json: { sum: 3 } }));
    const { body, properties } = await client.call(queue, '');
    expect([`${body}`, properties.content_type]).toEqual(['{"sum":3}', 'application/json']);
  });

  test('a handler returns a body, properties too, or nothing', async (t) => {
    const results = [Uint8Array.of(255), { body: 'x', properties: { type: 'y' } }, undefined];
    const { queue, client } = await start(t, (body) => results[Number(body)]);
    expect((await client.call(queue, '0')).body).toEqual(Buffer.of(255));
    expect((await client.call(queue, '1')).properties.type).toBe('y');
    expect((await client.call(queue, '2')).body).toHaveLength(0);
  });

  test('it survives whatever a handler throws or returns', async (t) => {
    const failures: [() => any, string][] = [
      [() => Promise.reject(new Error('plain')), 'plain'],
      [() => Promise.reject('text'), 'text'],
      [() => Promise.reject(Object.assign(new Error(), { code: 'ECONNREFUSED' })), 'ECONNREFUSED'],
      [() => Promise.reject(null), 'The handler failed'],
      [() => Promise.reject(new Error('é'.repeat(200_000))), 'é'.repeat(1000)],
      [() => 42, "the handler's result"],
      [() => ({ sum: 3 }), "the handler's result"],
      [() => ({ body: '', properties: { type: 'x'.repeat(256) } }), '255'],
    ];
    const seen: unknown[] = [];
    const { queue, client } = await start(t, (body) => failures[Number(body)]![0](), {
      on_error: (error) => seen.push(error),
    });
    for (const [index, [, message]] of failures.entries()) {
      const error = await failureOf(client.call(queue, `${index}`));
      expect(error).toBeInstanceOf(exceptions.RpcRemoteError);
      expect(error.message).toContain(message);
    }
    await until(() => seen.length === failures.length);
  });

  test('without reply_to a request is acked, or dead-lettered if it fails', async (t) => {
    const stage = setup(t);
    const dead = await stage.queue();
    const table = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
    const [queue, connection] = [await stage.queue(['fine', 'bad'], table), await stage.connect()];
    const server = await RpcServer.start(connection, queue, (body) => {
      if (`${body}` === 'bad') throw new Error('bad');
      return 'reply';
    });
    expect(`${(await new RpcClient(connection).call(queue, '')).body}`).toBe('reply');
    await server.close();
    await stage.reaches(dead, { ready: 1 });
    expect((await stage.counts(queue)).ready).toBe(0);
  });

  test('it serves on after a request whose caller is gone', async (t) => {
    const { stage, queue, connection, client } = await start(t, (body) => body);
    const gone = await stage.connect();
    const channel = await gone.channel();
    await channel.basic_consume('amq.rabbitmq.reply-to', () => {}, { auto_ack: true });
    const held = await stage.queue();
    await channel.basic_publish('', held, '', {
      properties: { reply_to: 'amq.rabbitmq.reply-to' },
    });
    await gone.close();
    const side = await stage.side();
    const [, properties] = await side.basic_get(held, true);
    const losses: Error[] = [];
    connection.on('channel_lost', (_, error) => losses.push(error));
    await side.basic_publish('', queue, '', properties);
    await side.basic_publish('', queue, '', { properties: { reply_to: 'missing' } });
    expect([`${(await client.call(queue, 'next')).body}`, losses]).toEqual(['next', []]);
  });

  describe.for([undefined, 3])('with concurrency %s', (concurrency) => {
    test.for(['close', 'drain'])('%s finishes the running calls alone', async (ending, t) => {
      const [release, count] = [gate<string>(), concurrency ?? 1];
      let running = 0;
      const { stage, queue, connection, server, client } = await start(
        t,
        () => (running++, release),
        { concurrency },
      );
      const calls = Array.from({ length: 5 }, () => client.call(queue, ''));
      calls.forEach(failureOf);
      await stage.reaches(queue, { ready: 5 - count });
      await until(() => running === count);
      const serving = watched(server.serve_forever());
      const ended = ending === 'close' ? server.close() : connection.drain();
      await stage.reaches(queue, { ready: 5 - count });
      expect(serving.isPending).toBe(true);
      release.open('done');
      await Promise.all([ended, serving.promise, ...calls.slice(0, count)]);
      expect([running, (await stage.counts(queue)).ready]).toEqual([count, 5 - count]);
      await server.close();
    });
  });

  test('a close that times out requeues the running call', async (t) => {
    const [running, release] = [gate(), gate()];
    const { stage, queue, server } = await start(t, () => (running.open(), release));
    await stage.fill(queue, 1);
    await running;
    await expect(server.close({ timeout: 0.02 })).rejects.toThrow(exceptions.CallTimeout);
    await server.serve_forever();
    release.open();
    await stage.reaches(queue, { ready: 1, consumers: 0 });
  });

  test("a handler's 404 reaches on_error, and what that throws ends the server", async (t) => {
    const stage = setup(t);
    const side = await stage.side();
    const { queue, server, client } = await start(t, () => side.queue_purge('missing').then(), {
      on_error: (error) => Promise.reject(error),
    });
    const failure = failureOf(server.serve_forever());
    await expect(client.call(queue, '')).rejects.toThrow('404');
    expect((await failure).reply_code).toBe(404);
    expect(await (await stage.open()).channel.queue_declare(queue, true)).toMatchObject({
      method: { message_count: 0, consumer_count: 0 },
    });
  });

  test('serve_forever() rejects when the queue is deleted', async (t) => {
    const { stage, queue, connection, server } = await start(t, () => '');
    const failure = failureOf(server.serve_forever());
    await (await stage.side()).queue_delete(queue);
    expect(await failure).toBeInstanceOf(exceptions.ConsumerCancelled);
    await until(() => hasChannels(connection, 0));
  });
});
