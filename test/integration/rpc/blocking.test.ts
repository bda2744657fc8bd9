// A blocking call serves the connection's callbacks, so one connection can play both sides.
import { BlockingRpcClient, BlockingRpcServer, exceptions, RpcClient } from 'pika-ts';
import { describe, expect, test, vi } from 'vitest';
import { uniqueName, useStage } from '../../support/stage.js';

const setup = useStage();

describe.for(['direct', 'exclusive'] as const)('%s replies', (reply_queue) => {
  test('each ending is told apart, the client goes on, and close() leaves nothing', (t) => {
    const [queue, connection] = [uniqueName(), setup(t).connectBlocking()];
    const [on, off] = [vi.spyOn(connection, 'on'), vi.spyOn(connection, 'off')];
    const server = new BlockingRpcServer(connection, queue, (body) => {
      if (`${body}` === 'throw') throw new Error('It broke');
      return `${body}!`;
    });
    const client = new BlockingRpcClient(connection, { reply_queue });
    expect(`${client.call(queue, 'one').body}`).toBe('one!');
    expect(() => client.call(queue, 'throw')).toThrow(new exceptions.RpcRemoteError('It broke'));
    expect(() => client.call('nowhere', '')).toThrow(exceptions.UnroutableError);
    expect(() => client.call(queue, '', { exchange: 'missing' })).toThrow(/404/);
    expect(`${client.call(queue, 'two').body}`).toBe('two!');
    expect(`${client.call(queue, { json: [2] }).body}`).toBe('[2]!');
    server.close();
    expect(() => client.call(queue, '', { timeout: 0.05 })).toThrow(exceptions.RpcTimeout);
    client.close();
    expect(() => client.call(queue, '')).toThrow(exceptions.ChannelWrongStateError);
    expect(off.mock.calls).toEqual(expect.arrayContaining(on.mock.calls));
    expect([1, 2, 3].map(() => connection.channel().channel_number)).toEqual([1, 2, 3]);
    connection.close();
  });

  test('a callback may call, even while the same client waits for a reply', async (t) => {
    const stage = setup(t);
    const [queue, work] = [uniqueName(), await stage.queue(['inner'])];
    // It answers the outer call when the inner one comes, and before it.
    const source = `
      let innerCame;
      const inner = new Promise((resolve) => (innerCame = resolve));
      await pika.RpcServer.start(connection, queue, async (body) => {
        if (body.toString() === 'outer') await inner;
        else await new Promise((resolve) => setImmediate(resolve, innerCame()));
        return body;
      }, { concurrency: 2 });
      console.log('ready');`;
    await stage.program(queue, source).waitForOutput('ready');
    const connection = stage.connectBlocking();
    using client = new BlockingRpcClient(connection, { reply_queue });
    expect(() => client.call('nowhere', '')).toThrow(exceptions.UnroutableError);
    const replies: string[] = [];
    connection.channel().basic_consume(work, (_, _method, _properties, body) => {
      replies.push(`${client.call(queue, body).body}`);
    });
    replies.push(`${client.call(queue, 'outer').body}`);
    expect(replies).toEqual(['inner', 'outer']);
  });

  test.for([false, true])(
    'a callback that closes the client or the connection ends the call (first: %s)',
    async (isFirst, t) => {
      const stage = setup(t);
      const [queue, connection] = [await stage.queue(), stage.connectBlocking()];
      const [client, other] = [1, 2].map(() => {
        const one = new BlockingRpcClient(connection, { reply_queue });
        if (!isFirst) expect(() => one.call('nowhere', '')).toThrow(exceptions.UnroutableError);
        return one;
      }) as [BlockingRpcClient, BlockingRpcClient];
      connection.call_later(0, () => client.close());
      expect(() => client.call(queue, '')).toThrow('The RPC client is closed');
      connection.call_later(0, () => connection.close());
      expect(() => other.call(queue, '')).toThrow(exceptions.ConnectionWrongStateError);
    },
  );
});

test("another callback's error comes out of a call as it is", async (t) => {
  const stage = setup(t);
  const [queue, connection] = [await stage.queue(), stage.connectBlocking()];
  connection.call_later(0, () => {
    throw new exceptions.CallTimeout('Not the RPC call');
  });
  expect(() => new BlockingRpcClient(connection).call(queue, '')).toThrow('Not the RPC call');
});

test('a handler that closes its server finishes its call, and serve_forever() returns', async (t) => {
  const stage = setup(t);
  const queue = await stage.queue(0, { 'x-max-length': 5 });
  const reply = new RpcClient(await stage.connect()).call(queue, '');
  await stage.reaches(queue, { ready: 1 });
  await stage.fill(queue, 1);
  const server = new BlockingRpcServer(
    stage.connectBlocking(),
    queue,
    () => (server.close(), 'last'),
  );
  server.serve_forever();
  server.serve_forever();
  expect(`${(await reply).body}`).toBe('last');
  await stage.reaches(queue, { ready: 1, consumers: 0 });
});

test('a server whose on_error threw can serve on', async (t) => {
  const stage = setup(t);
  const queue = await stage.queue(['bad', 'good']);
  const handler = (body: Buffer) => {
    if (`${body}` === 'good') return server.close();
    throw new exceptions.ChannelClosedByBroker(404, "The handler's own");
  };
  const server: BlockingRpcServer = new BlockingRpcServer(stage.connectBlocking(), queue, handler, {
    on_error(error) {
      throw error;
    },
  });
  expect(() => server.serve_forever()).toThrow("The handler's own");
  server.serve_forever();
  await stage.reaches(queue, { ready: 0, consumers: 0 });
});

test.for([false, true])(
  'serve_forever() throws for a deleted queue (recovery: %s)',
  (recovery, t) => {
    const [queue, connection] = [uniqueName(), setup(t).connectBlocking({ recovery })];
    using server = new BlockingRpcServer(connection, queue, () => '');
    const channel = connection.channel();
    channel.queue_declare({ queue, durable: true });
    channel.queue_delete(queue);
    expect(() => server.serve_forever()).toThrow(exceptions.ConsumerCancelled);
  },
);

test('the wrong kind of connection or handler is refused with the remedy', async (t) => {
  const stage = setup(t);
  const [blocking, promised] = [stage.connectBlocking(), await stage.connect()] as any[];
  expect(() => new RpcClient(blocking)).toThrow('use BlockingRpcClient');
  expect(() => new BlockingRpcClient(promised)).toThrow('use RpcClient');
  expect(() => new BlockingRpcServer(blocking, 'q', (async () => '') as any)).toThrow(
    'async function',
  );
  expect(() => new BlockingRpcClient(blocking, { reply_queue: 'x' as any })).toThrow(RangeError);
});
