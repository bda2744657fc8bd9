import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { startFaultProxy } from 'pika-ts/testing';
import { broker } from '../../support/broker.js';
import { Api, countOf, describeBothApis, takeAll } from '../../support/both-apis.js';
import { failureOf, useStage, vhost } from '../../support/stage.js';

const { exceptions } = pika;

useStage();

describeBothApis((api) => {
  test('it reports what the broker can do', async () => {
    const connection = await api.connect();
    const names = [
      'basic_nack',
      'consumer_cancel_notify',
      'exchange_exchange_bindings',
      'publisher_confirms',
    ] as const;
    for (const name of names) {
      expect([connection[name], connection[`${name}_supported`]]).toEqual([true, true]);
    }
  });

  test('a channel takes the lowest free number, up to channel_max', async () => {
    const connection = await api.connect(vhost.url, { channel_max: 3 });
    const opened = [
      await connection.channel(2),
      await connection.channel(),
      await connection.channel(),
    ];
    expect(opened.map((channel) => channel.channel_number)).toEqual([2, 1, 3]);
    expect(opened[0]!.connection).toBe(connection);
    expect(await failureOf(() => connection.channel())).toBeInstanceOf(exceptions.NoFreeChannels);
    for (const number of [2, 4]) {
      expect(await failureOf(() => connection.channel(number))).toBeInstanceOf(
        exceptions.InvalidChannelNumber,
      );
    }
    await opened[0]!.close();
    expect((await connection.channel()).channel_number).toBe(2);
  });

  test('close may be called again, and later calls say what is closed', async () => {
    const { connection, channel, queue } = await api.open();
    const other = await connection.channel();
    await channel.close();
    await channel.close();
    expect([channel.is_open, channel.is_closed, other.is_open]).toEqual([false, true, true]);
    expect(await failureOf(() => channel.basic_publish('', queue, ''))).toBeInstanceOf(
      exceptions.ChannelWrongStateError,
    );
    await connection.close();
    await connection.close();
    expect([connection.is_open, connection.is_closed, other.is_closed]).toEqual([
      false,
      true,
      true,
    ]);
    expect(await failureOf(() => connection.channel())).toBeInstanceOf(
      exceptions.ConnectionWrongStateError,
    );
    expect(await failureOf(() => other.basic_get(queue))).toBeInstanceOf(
      exceptions.ChannelWrongStateError,
    );
  });

  test('the end of a using block closes', async () => {
    const connection = await api.connect();
    const channel = await connection.channel();
    {
      await using _ = channel;
    }
    expect([channel.is_closed, connection.is_closed]).toEqual([true, false]);
    {
      await using _ = connection;
    }
    expect(connection.is_closed).toBe(true);
  });

  test('what was published before a close arrives, awaited or not', async () => {
    const { channel: reader, queue } = await api.open();
    const connection = await api.connect();
    const channel = await connection.channel();
    await channel.basic_consume(
      (await channel.queue_declare({ exclusive: true })).method.queue,
      () => {},
    );
    const bodies = Array.from({ length: 50 }, (_, index) => `${index}`);
    const calls = bodies.map((body) => channel.basic_publish('', queue, body));
    await Promise.all([...calls, channel.stop_consuming(), connection.close()]);
    await expect.poll(() => countOf(reader, queue)).toBe(50);
    expect(await takeAll(reader, queue)).toEqual(bodies);
  });

  test('flow(true) is answered, and what RabbitMQ lacks closes the connection', async () => {
    const { channel } = await api.open([], { recovery: false });
    expect(await channel.flow(true)).toBe(true);
    const error = await failureOf(() => channel.flow(false));
    expect(error).toBeInstanceOf(exceptions.ConnectionClosedByBroker);
    expect(error.reply_code).toBe(pika.spec.NOT_IMPLEMENTED);
    expect(channel.connection.is_closed).toBe(true);
  });

  test('update_secret is answered', async () => {
    const { connection, channel, queue } = await api.open(['a']);
    expect(await connection.update_secret('guest', 'renewed')).toBeUndefined();
    expect(await countOf(channel, queue)).toBe(1);
  });

  test("a heartbeat function gets the connection and the broker's value", async () => {
    const calls: unknown[][] = [];
    const connection = await api.connect(vhost.url, {
      heartbeat: (...args) => calls.push(args) + 30,
    });
    expect(calls).toHaveLength(1);
    expect(calls[0]![0]).toBe(connection);
    expect(calls[0]![1]).toBe(60);
  });

  test('a silent link fails the waiting call, though the client keeps sending', async () => {
    await using proxy = await startFaultProxy(vhost);
    const connection = await api.connect(proxy.url, { heartbeat: 2, recovery: false });
    proxy.black_hole();
    expect(await failureOf(() => connection.channel())).toBeInstanceOf(
      exceptions.AMQPHeartbeatTimeout,
    );
    expect(connection.is_closed).toBe(true);
  });

  test('a call that timed out does not hand its late answer to the next', async () => {
    const { queue } = await api.open(['a']);
    await using proxy = await startFaultProxy(vhost);
    await using connection = await api.connect(proxy.url);
    const channel = await connection.channel();
    proxy.black_hole();
    const late = () => channel.queue_declare({ exclusive: true, timeout: 0.05 });
    expect(await failureOf(late)).toBeInstanceOf(exceptions.CallTimeout);
    proxy.restore();
    expect((await channel.queue_declare(queue)).method.queue).toBe(queue);
  });

  test('logging a connection or a channel shows one line, and no password', async () => {
    const [user, password] = [`${vhost.name}-${api.name}`, 'hunter2-secret'];
    await vhost.add_user(user, password);
    const credentials = new pika.PlainCredentials(user, password);
    const connection = await api.connect(vhost.url, { credentials });
    const channel = await connection.channel();
    const kind = api.blocks ? 'Blocking' : 'Async';
    expect(inspect(connection)).toBe(
      `<${kind}Connection open host=${vhost.host} port=${vhost.port} virtual_host=${vhost.name}>`,
    );
    expect(inspect(channel)).toBe(`<${kind}Channel open number=1>`);
    expect(JSON.stringify([connection, channel]).length).toBeLessThan(200);
    const everything = { customInspect: false, showHidden: true, depth: 12 };
    expect(inspect([connection, channel], everything).includes(password)).toBe(false);
    await connection.close();
    expect(`${connection} ${channel}`).toMatch(/Connection closed .*Channel closed/);
  });
});

test("the broker gets each API's tuning, name and properties", async () => {
  const keywords = {
    channel_max: 7,
    frame_max: 16384,
    heartbeat: 600,
    connection_name: 'tuned',
    client_properties: { team: 'billing', capabilities: { own: true } },
    tcp_options: { TCP_KEEPIDLE: 30 },
  };
  for (const name of ['blocking', 'promise'] as const)
    await new Api(name).connect(vhost.url, keywords);
  const columns = ['vhost', 'channel_max', 'frame_max', 'timeout', 'client_properties'];
  let ours: string[] = [];
  await expect
    .poll(async () => {
      const lines = (await broker.ctl('list_connections', ...columns)).split('\n');
      return (ours = lines.filter((line) => line.startsWith(`${vhost.name}\t7\t16384\t600\t`)));
    })
    .toHaveLength(2);
  for (const line of ours) {
    for (const word of ['tuned', 'billing', 'pika-ts', '"own"', 'consumer_cancel_notify'])
      expect(line).toContain(word);
  }
});
