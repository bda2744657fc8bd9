import * as pika from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { is43 } from '../../support/broker.js';
import {
  collected,
  failureOf,
  gate,
  hasChannels,
  nextEvent,
  uniqueName,
  until,
  useStage,
  watched,
} from '../../support/stage.js';

const { BlockingRpcClient, BlockingRpcServer, exceptions, RpcClient, RpcServer } = pika;
const setup = useStage();
const forever = { timeout: Infinity };

describe.for(['direct', 'exclusive'] as const)('%s replies', (reply_queue) => {
  test.for([false, true])(
    'RpcClient fails calls in flight, and goes on (io_thread: %s)',
    async (io_thread, t) => {
      const stage = setup(t, { io_thread });
      const [queue, unserved] = [uniqueName(), await stage.queue()];
      const { connection, proxy } = await stage.openThroughProxy();
      await RpcServer.start(connection, queue, (body) => body);
      const client = new RpcClient(connection, { reply_queue, ...forever });
      const inFlight = failureOf(client.call(unserved, ''));
      await stage.reaches(unserved, { ready: 1 });
      proxy.refuse();
      proxy.reset();
      expect(await inFlight).toBeInstanceOf(exceptions.StreamLostError);

      const duringOutage = client.call(queue, 'waited');
      const givenUp = new WeakRef(client.call(unserved, '', { timeout: 0.02 }));
      expect(await failureOf(givenUp.deref()!)).toBeInstanceOf(exceptions.RpcTimeout);
      expect(await collected([givenUp])).toBe(true);
      proxy.restore();
      expect(`${(await duringOutage).body}`).toBe('waited');
      expect((await stage.counts(unserved)).ready).toBe(1);
      await until(() => hasChannels(connection, 3));
    },
  );

  test('BlockingRpcClient fails the call in flight, and goes on', async (t) => {
    const stage = setup(t);
    const [queue, unserved, proxy] = [uniqueName(), await stage.queue(), await stage.startProxy()];
    const connection = stage.connectBlocking({ recovery: true }, proxy.url);
    using _server = new BlockingRpcServer(connection, queue, (body) => body);
    using client = new BlockingRpcClient(connection, { reply_queue, ...forever });
    client.call(queue, 'before');
    connection.call_later(0, () => (proxy.refuse(), proxy.reset()));
    expect(() => client.call(unserved, '')).toThrow(exceptions.StreamLostError);
    proxy.restore();
    expect(`${client.call(queue, 'after').body}`).toBe('after');
  });

  test('a loss that a BlockingRpcClient slept through costs no call', async (t) => {
    const stage = setup(t);
    const [queue, proxy] = [uniqueName(), await stage.startProxy()];
    const connection = stage.connectBlocking({ recovery: true }, proxy.url);
    using _server = new BlockingRpcServer(connection, queue, (body) => body);
    using client = new BlockingRpcClient(connection, { reply_queue });
    client.call(queue, 'before');
    proxy.reset();
    await stage.reaches(queue, { consumers: 0 });
    // Connections share the I/O thread, so after this it has seen the reset.
    stage.connectBlocking();
    expect(`${client.call(queue, 'after').body}`).toBe('after');
  });

  test("without recovery, both clients give the connection's error", async (t) => {
    const stage = setup(t);
    const unserved = await stage.queue();
    const { connection, proxy } = await stage.openThroughProxy({ recovery: false });
    const inFlight = failureOf(
      new RpcClient(connection, { reply_queue, ...forever }).call(unserved, ''),
    );
    await stage.reaches(unserved, { ready: 1 });
    const blocking = stage.connectBlocking({}, proxy.url);
    const client = new BlockingRpcClient(blocking, { reply_queue, ...forever });
    expect(() => client.call('nowhere', '')).toThrow(exceptions.UnroutableError);
    blocking.call_later(0, () => proxy.reset());
    expect(() => client.call(unserved, '')).toThrow(exceptions.StreamLostError);
    expect(() => client.call(unserved, '')).toThrow(exceptions.ConnectionWrongStateError);
    expect(await inFlight).toBeInstanceOf(exceptions.StreamLostError);
  });
});

test('RpcServer answers a request that a loss interrupted', async (t) => {
  const stage = setup(t);
  const queue = uniqueName();
  const { connection, proxy } = await stage.openThroughProxy();
  let runs = 0;
  await RpcServer.start(connection, queue, () => {
    if (++runs === 1) proxy.reset();
    return `run ${runs}`;
  });
  const { body } = await new RpcClient(await stage.connect()).call(queue, '');
  expect(`${body}`).toBe('run 2');
});

test('BlockingRpcServer answers a request that a loss interrupted', async (t) => {
  const stage = setup(t);
  const [queue, proxy] = [await stage.queue(), await stage.startProxy()];
  const reply = new RpcClient(await stage.connect()).call(queue, '');
  await stage.reaches(queue, { ready: 1 });
  let runs = 0;
  const server = new BlockingRpcServer(
    stage.connectBlocking({ recovery: true }, proxy.url),
    queue,
    () => {
      if (++runs === 1) proxy.reset();
      else server.close();
      return 'answer';
    },
  );
  server.serve_forever();
  expect([`${(await reply).body}`, runs]).toEqual(['answer', 2]);
});

test('both servers declare a queue that went during an outage', async (t) => {
  const stage = setup(t);
  const [first, second, side] = [await stage.queue(), await stage.queue(), await stage.side()];
  const { connection, proxy } = await stage.openThroughProxy();
  const blocking = stage.connectBlocking({ recovery: true }, proxy.url);
  await RpcServer.start(connection, first, () => 'promise');
  const server = new BlockingRpcServer(blocking, second, () => server.close());
  proxy.refuse();
  proxy.reset();
  await Promise.all([side.queue_delete(first), side.queue_delete(second)]);
  proxy.restore();
  const client = new RpcClient(await stage.connect());
  const reply: any = await until(() => client.call(first, '').catch(() => null));
  expect(`${reply.body}`).toBe('promise');

  const other = stage.connectBlocking().channel();
  const knock = () => {
    other.basic_publish('', second, '');
    blocking.call_later(0.02, knock);
  };
  knock();
  server.serve_forever();
  expect((await stage.counts(second)).consumers).toBe(0);
});

test('a client and a server close at once during an outage', async (t) => {
  const stage = setup(t);
  const { connection, proxy } = await stage.openThroughProxy();
  const server = await RpcServer.start(connection, uniqueName(), () => gate());
  const client = new RpcClient(connection, forever);
  proxy.refuse();
  proxy.reset();
  await nextEvent(connection, 'lost');
  const waiting = failureOf(client.call('anywhere', ''));
  await Promise.all([client.close(), server.close(), server.serve_forever()]);
  expect(await waiting).toBeInstanceOf(exceptions.ChannelWrongStateError);
  proxy.restore();
  await until(() => hasChannels(connection, 1));
});

test("without recovery, serve_forever() fails with the connection's error", async (t) => {
  const stage = setup(t);
  const { connection, proxy } = await stage.openThroughProxy({ recovery: false });
  const failure = failureOf(
    (await RpcServer.start(connection, uniqueName(), () => '')).serve_forever(),
  );
  const server = new BlockingRpcServer(
    stage.connectBlocking({}, proxy.url),
    uniqueName(),
    () => '',
  );
  proxy.reset();
  expect(() => server.serve_forever()).toThrow(exceptions.StreamLostError);
  expect(await failure).toBeInstanceOf(exceptions.StreamLostError);
});

describe('a run whose request was taken back sends no error reply', () => {
  /** The first run fails once its signal has aborted and `isReady`. Any other succeeds. */
  function failingOnce(onStart: () => void, isReady: () => boolean): pika.RpcHandler {
    let runs = 0;
    return async (_body, _properties, { signal }) => {
      if (++runs > 1) return 'done';
      onStart();
      await until(() => signal.aborted && isReady());
      signal.throwIfAborted();
    };
  }

  test('after a lost connection', async (t) => {
    const stage = setup(t);
    const [queue, { connection, proxy }] = [await stage.queue(), await stage.openThroughProxy()];
    let hasRecovered = false;
    connection.on('recovered', () => (hasRecovered = true));
    await RpcServer.start(
      connection,
      queue,
      failingOnce(
        () => proxy.reset(),
        () => hasRecovered,
      ),
    );
    const client = new RpcClient(await stage.connect(), forever);
    expect(`${(await client.call(queue, '')).body}`).toBe('done');
  });

  // Earlier brokers look for overdue acks only once a minute.
  test.runIf(is43)('after an ack timeout', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(0, { 'x-queue-type': 'quorum', 'x-consumer-timeout': 1000 });
    await RpcServer.start(
      await stage.connect(),
      queue,
      failingOnce(
        () => {},
        () => true,
      ),
    );
    const client = new RpcClient(await stage.connect(), forever);
    const reply = watched(client.call(queue, ''));
    await stage.promptAckTimeouts(queue, () => !reply.isPending);
    expect(`${(await reply.promise).body}`).toBe('done');
  });
});
