// What a user's tests do under every runner. Each runner's project passes in its own `test`, its
// fake timers, and the package as that runner loads it.
const assert = require('node:assert/strict');
const { AsyncLocalStorage } = require('node:async_hooks');
const { randomUUID } = require('node:crypto');
const { readFile } = require('node:fs/promises');
const { runInNewContext } = require('node:vm');

const HOUR = 3_600_000;
const PATIENT = { timeout: 60 };
const NUMBERS = Array.from({ length: 300 }, (_, i) => `${i}`);
/** What other libraries add to Object.prototype. Some names are also keywords or properties. */
const ADDITIONS = { extend() {}, passive: true, mandatory: true, priority: 9 };

const storage = new AsyncLocalStorage();

function addToPrototype() {
  Object.assign(Object.prototype, ADDITIONS);
  return () => Object.keys(ADDITIONS).forEach((name) => delete Object.prototype[name]);
}

/** Returns a promise that has its own `resolve`. */
function deferred() {
  let resolve;
  return Object.assign(new Promise((given) => (resolve = given)), { resolve });
}

const nextEvent = (connection, name) => new Promise((resolve) => connection.on(name, resolve));

function register({ test, timers, pika, testing }) {
  let creating;

  /** Registers a test that gets a queue name, and ways to connect that clean up after it. */
  function check(name, setUp, body) {
    test(name, async () => {
      const undo = [setUp()];
      const keep = (resource, end) => (undo.push(() => resource[end]()), resource);
      try {
        const broker = await testing.attachRabbitMQ(process.env.RABBITMQ_HANDLE);
        const vhost = await (creating ??= broker.create_vhost());
        await body({
          vhost,
          queue: randomUUID(),
          connect: async (url = vhost.url, keywords = {}) =>
            keep(await pika.connect(url, keywords), 'close'),
          connectBlocking: (url = vhost.url) => keep(new pika.BlockingConnection(url), 'close'),
          startProxy: async () => keep(await testing.startFaultProxy(vhost), 'stop'),
        });
      } finally {
        for (const step of undo.reverse()) await step?.();
      }
    });
  }
  const plain = (name, body) => check(name, () => {}, body);
  const faked = (name, body) =>
    check(`with fake timers, ${name}`, () => (timers.fake(), timers.restore), body);
  const polluted = (name, body) =>
    check(`with additions to Object.prototype, ${name}`, addToPrototype, body);

  async function declared(connection, queue, keywords = {}) {
    const channel = await connection.channel(keywords);
    await channel.queue_declare({ queue, durable: true });
    return channel;
  }

  async function promiseTraffic({ connect, vhost, queue }, keywords, confirm) {
    const channel = await declared(await connect(vhost.url, keywords), queue, { confirm });
    for (const body of NUMBERS)
      await channel.basic_publish({ exchange: '', routing_key: queue, body });
    const looped = [];
    for await (const [method, , body] of channel.consume(queue)) {
      channel.basic_ack({ delivery_tag: method.delivery_tag });
      if (looped.push(`${body}`) === NUMBERS.length) break;
    }
    assert.deepEqual(looped, NUMBERS);

    const called = [];
    await Promise.all(NUMBERS.map((body) => channel.basic_publish('', queue, body)));
    await channel.basic_consume(queue, (ch, method, properties, body) => {
      ch.basic_ack(method.delivery_tag);
      if (called.push(`${body}`) === NUMBERS.length) void ch.stop_consuming();
    });
    await channel.start_consuming();
    assert.deepEqual(called, NUMBERS);
  }

  function blockingTraffic({ connectBlocking, queue }) {
    const connection = connectBlocking();
    const channel = connection.channel();
    channel.queue_declare({ queue, durable: true });
    const received = [];
    channel.basic_consume(queue, (ch, method, properties, body) => {
      ch.basic_ack({ delivery_tag: method.delivery_tag });
      if (received.push(`${body}`) === NUMBERS.length) ch.stop_consuming();
    });
    connection.call_later(0.01, () => {
      for (const body of NUMBERS) channel.basic_publish({ exchange: '', routing_key: queue, body });
    });
    channel.start_consuming();
    connection.sleep(0.01);
    assert.deepEqual(received, NUMBERS);
  }

  async function rpcTraffic({ connect, connectBlocking, queue }) {
    const shout = (body) => ({ body: `${body}`.toUpperCase(), properties: { type: 'shout' } });
    const connection = await connect();
    const server = await pika.RpcServer.start(connection, queue, shout, { concurrency: 2 });
    const reply = await new pika.RpcClient(connection).call(queue, 'a', PATIENT);
    await server.close();
    assert.deepEqual([`${reply.body}`, reply.properties.type], ['A', 'shout']);

    const blocking = connectBlocking();
    new pika.BlockingRpcServer(blocking, queue, shout);
    assert.equal(`${new pika.BlockingRpcClient(blocking).call(queue, 'b', PATIENT).body}`, 'B');
  }

  /** Has a Consumer retry a part batch in place. Calls `onAttempt` for each of the two attempts. */
  async function consumerTraffic({ connect, queue }, onAttempt = () => {}) {
    const connection = await connect();
    const done = deferred();
    const handle = ([{ data, attempt }]) => {
      onAttempt();
      if (attempt === 1) throw new Error('try again');
      done.resolve([data.id, attempt]);
    };
    const consumer = await pika.Consumer.start(connection, queue, handle, {
      batch: { size: 5, wait: 0.01 },
      retry: { initial_delay: 0.01 },
      exclusive: true,
      on_error() {},
    });
    const channel = await connection.channel();
    await channel.basic_publish({ exchange: '', routing_key: queue, json: { id: 7 } });
    assert.deepEqual(await done, [7, 2]);
    await consumer.close();
  }

  /** Has a SelectConnection's timer publish a message. Calls `onCallback` for timer and message. */
  async function selectTraffic({ vhost, queue }, onCallback = () => {}) {
    let received;
    const start = (channel) => {
      channel.queue_declare({ queue, durable: true });
      channel.basic_consume(queue, (ch, method, properties, body) => {
        onCallback();
        received = `${body}`;
        connection.close();
      });
      connection.ioloop.call_later(0.01, () => {
        onCallback();
        channel.basic_publish('', queue, 'selected');
      });
    };
    const connection = new pika.SelectConnection(vhost.url, {
      on_open_callback: () => connection.channel({ on_open_callback: start }),
      on_close_callback: () => connection.ioloop.stop(),
    });
    await connection.ioloop.start();
    assert.equal(received, 'selected');
  }

  async function outage({ connect, startProxy, vhost, queue }) {
    const proxy = await startProxy();
    const connection = await connect(proxy.url);
    const channel = await declared(connection, queue);
    const recovered = nextEvent(connection, 'recovered');
    proxy.reset();
    await recovered;
    await channel.basic_publish('', queue, 'after', { properties: { headers: { a: 1 } } });
    const [{ body, properties }] = await vhost.take_messages(queue, 1, PATIENT);
    assert.deepEqual([`${body}`, { ...properties.headers }], ['after', { a: 1 }]);
    assert.equal(properties.priority, null);
    await assert.rejects(vhost.wait_for_messages(queue, 1, { timeout: 0.05 }), /0 ready messages/);
  }

  for (const under of [faked, polluted]) {
    under('the promise API carries messages', (t) => promiseTraffic(t, {}, true));
    under('it does without confirms', (t) => promiseTraffic(t, {}, false));
    under('it does on the I/O thread', (t) => promiseTraffic(t, { io_thread: true }, true));
    under('the blocking API carries messages', blockingTraffic);
    under('RPC works in both APIs', rpcTraffic);
    under('a Consumer batches and retries', consumerTraffic);
    under('a SelectConnection carries messages', selectTraffic);
    under('a connection recovers, and the waits for a queue end', outage);
  }

  faked('an hour drops no connection and ends no call', async (t) => {
    const proxy = await t.startProxy();
    const connection = await t.connect(proxy.url);
    const blocking = t.connectBlocking(proxy.url).channel();
    const [started, release] = [deferred(), deferred()];
    await pika.RpcServer.start(connection, t.queue, () => (started.resolve(), release));
    const call = new pika.RpcClient(connection).call(t.queue, '');
    await started;

    const [ownTimer, before] = [deferred(), Date.now()];
    setTimeout(ownTimer.resolve, HOUR);
    timers.advance(HOUR);
    await ownTimer;
    assert.equal(Date.now() - before, HOUR);

    blocking.queue_declare({ queue: t.queue, passive: true });
    release.resolve('late');
    assert.equal(`${(await call).body}`, 'late');
    assert.equal(proxy.accepted_count, 2);
  });

  faked('a timeout runs in real time', async ({ connect, queue }) => {
    const connection = await connect();
    await declared(connection, queue);
    const call = new pika.RpcClient(connection).call(queue, '', { timeout: 0.05 });
    await assert.rejects(call, pika.exceptions.RpcTimeout);
  });

  plain('a refused connection names its cause', async ({ startProxy }) => {
    const proxy = await startProxy();
    proxy.refuse();
    const expected = { name: 'AMQPConnectionError', message: /ECONNREFUSED/ };
    await assert.rejects(pika.connect(proxy.url), expected);
    await assert.rejects(pika.connect(proxy.url, { io_thread: true }), expected);
    assert.throws(() => new pika.BlockingConnection(proxy.url), expected);
  });

  // Under Jest, what Node's own modules return is of another realm than the test.
  const realms = {
    'a vm context': (source) => runInNewContext(`(${source})`),
    'structuredClone()': (source) => structuredClone(runInNewContext(`(${source})`)),
  };
  for (const [realm, make] of Object.entries(realms)) {
    plain(`values from ${realm} work as keywords, bodies and tables`, async (t) => {
      const keywords = make(`{
        exchange: '',
        routing_key: '${t.queue}',
        body: new Uint8Array([0, 1, 2]).subarray(1),
        properties: {
          headers: { date: new Date(5000), bytes: new Uint8Array([3]), list: [{ a: 1 }] },
        },
      }`);
      await (await declared(await t.connect(), t.queue)).basic_publish(keywords);
      t.connectBlocking().channel().basic_publish(keywords);
      for (const { body, properties } of await t.vhost.take_messages(
        t.queue,
        2,
        make('{ timeout: 60 }'),
      )) {
        const { date, bytes, list } = properties.headers;
        assert.deepEqual(
          [[...body], date.getTime(), [...bytes], list[0].a],
          [[1, 2], 5000, [3], 1],
        );
      }
    });
  }

  plain("another realm's promise is awaited, and its error is reported", async (t) => {
    const connection = await t.connect();
    const handlers = {
      bytes: runInNewContext('async () => new Uint8Array([7])'),
      thrown: runInNewContext('async () => { throw new RangeError("from afar") }'),
      node: () => readFile('no such file'),
    };
    await pika.RpcServer.start(connection, t.queue, (name) => handlers[name](), { on_error() {} });
    const call = (name) => new pika.RpcClient(connection).call(t.queue, name);
    assert.deepEqual([...(await call('bytes')).body], [7]);
    await assert.rejects(call('thrown'), { message: 'from afar' });
    await assert.rejects(call('node'), { message: /^ENOENT/ });

    const channel = await declared(connection, `${t.queue}.failing`);
    await channel.basic_consume(`${t.queue}.failing`, handlers.thrown);
    await Promise.all([
      assert.rejects(channel.start_consuming(), { name: 'RangeError', message: 'from afar' }),
      channel.basic_publish('', `${t.queue}.failing`, ''),
    ]);
  });

  /** Returns a callback that notes the store it finds, and then tries to leave one behind. */
  function spyOnStore(seen, name) {
    return () => {
      seen.push([name, storage.getStore()]);
      storage.enterWith(`left by ${name}`);
    };
  }
  const clean = (...names) => names.map((name) => [name, undefined]);

  for (const io_thread of [false, true]) {
    plain(`callbacks and listeners start with no store (io_thread: ${io_thread})`, (t) =>
      storage.run('tenant-a', async () => {
        const seen = [];
        const proxy = await t.startProxy();
        const connection = await t.connect(proxy.url, { io_thread });
        const channel = await declared(connection, t.queue);
        let delivered;
        await channel.basic_consume(t.queue, (ch, method) => {
          spyOnStore(seen, 'message')();
          ch.basic_ack(method.delivery_tag);
          delivered.resolve();
        });
        const deliver = (tenant) => {
          delivered = deferred();
          return Promise.all([
            delivered,
            storage.run(tenant, () => channel.basic_publish('', t.queue, '')),
          ]);
        };
        await deliver('tenant-b');
        await deliver('tenant-c');
        // The reply shows that the acks have arrived, so the reset redelivers nothing.
        await channel.queue_declare({ queue: t.queue, passive: true });

        connection.on('lost', spyOnStore(seen, 'lost'));
        connection.on('lost', spyOnStore(seen, 'lost again'));
        connection.on('recovered', spyOnStore(seen, 'recovered'));
        const recovered = nextEvent(connection, 'recovered');
        proxy.reset();
        await recovered;
        await deliver('tenant-d');

        assert.deepEqual(
          seen,
          clean('message', 'message', 'lost', 'lost again', 'recovered', 'message'),
        );
        assert.equal(storage.getStore(), 'tenant-a');
      }),
    );
  }

  plain("an awaited call and a loop's body keep their caller's store", async (t) => {
    const channel = await storage.run('tenant-a', async () => declared(await t.connect(), t.queue));
    const afterPublish = (tenant) =>
      storage.run(tenant, async () => {
        await channel.basic_publish('', t.queue, tenant);
        return storage.getStore();
      });
    assert.deepEqual(await Promise.all(['b', 'c'].map(afterPublish)), ['b', 'c']);

    const seen = [];
    await storage.run('looping', async () => {
      for await (const _ of channel.consume(t.queue, true)) {
        if (seen.push(storage.getStore()) === 2) break;
      }
    });
    assert.deepEqual(seen, ['looping', 'looping']);
  });

  plain('blocking callbacks start with no store, and their caller keeps its own', (t) =>
    storage.run('tenant-a', () => {
      const seen = [];
      const connection = t.connectBlocking();
      const channel = connection.channel();
      channel.queue_declare({ queue: t.queue, durable: true });
      connection.call_later(0, () => {
        spyOnStore(seen, 'timer')();
        for (const body of ['a', 'b']) channel.basic_publish('', t.queue, body);
      });
      channel.basic_consume(t.queue, (ch, method) => {
        spyOnStore(seen, 'message')();
        ch.basic_ack(method.delivery_tag);
        if (seen.length === 3) ch.stop_consuming();
      });
      channel.start_consuming();
      assert.deepEqual(seen, clean('timer', 'message', 'message'));
      assert.equal(storage.getStore(), 'tenant-a');
    }),
  );

  plain('the callbacks of a Consumer and of a SelectConnection start with no store', (t) =>
    storage.run('tenant-a', async () => {
      const seen = [];
      await consumerTraffic(t, spyOnStore(seen, 'consumer'));
      await selectTraffic({ ...t, queue: randomUUID() }, spyOnStore(seen, 'select'));
      assert.deepEqual(seen, clean('consumer', 'consumer', 'select', 'select'));
    }),
  );

  plain('RPC handlers start with no store, and callers keep theirs', (t) =>
    storage.run('tenant-a', async () => {
      const seen = [];
      const connection = await t.connect();
      const server = await pika.RpcServer.start(connection, t.queue, spyOnStore(seen, 'promise'));
      const client = new pika.RpcClient(connection);
      const afterCall = (tenant) =>
        storage.run(tenant, async () => (await client.call(t.queue, ''), storage.getStore()));
      assert.deepEqual(await Promise.all(['b', 'c'].map(afterCall)), ['b', 'c']);
      await server.close();

      const blocking = t.connectBlocking();
      new pika.BlockingRpcServer(blocking, t.queue, spyOnStore(seen, 'blocking'));
      const blockingClient = new pika.BlockingRpcClient(blocking);
      for (const body of ['a', 'b']) blockingClient.call(t.queue, body);
      assert.deepEqual(seen, clean('promise', 'promise', 'blocking', 'blocking'));
      assert.equal(storage.getStore(), 'tenant-a');
    }),
  );
}

/** Returns `load()`, called with fake timers, additions to Object.prototype, and a store. */
function loadLate(timers, load) {
  timers.fake();
  const removeAdditions = addToPrototype();
  try {
    return storage.run('loader', load);
  } finally {
    removeAdditions();
    timers.restore();
  }
}

module.exports = { register, loadLate };
