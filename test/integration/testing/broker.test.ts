import { once } from 'node:events';
import amqp from 'amqplib';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import * as pika from 'pika-ts';
import { attachRabbitMQ, startRabbitMQ, type RabbitMQ, type VirtualHost } from 'pika-ts/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';

let broker: RabbitMQ;
let attached: RabbitMQ;

beforeAll(async () => {
  broker = await startRabbitMQ({
    // The official image sets log.console too.
    config: { channel_max: 77, 'log.console': false, default_pass: 'p@ss/word' },
    plugins: ['rabbitmq_consistent_hash_exchange'],
  });
  attached = await attachRabbitMQ(broker.handle);
});
afterAll(() => broker?.stop());

async function open(url: string) {
  const connection = await amqp.connect(url);
  connection.on('error', () => {});
  const closed = new Promise<Error>((resolve) => connection.on('close', resolve));
  onTestFinished(() => connection.close().catch(() => {}));
  const channel = await connection.createConfirmChannel();
  channel.on('error', () => {});
  return { connection, channel, closed };
}

test('has the given config and plugins, and permits non-durable queues', async () => {
  const { connection, channel } = await open(broker.url);
  expect(connection.connection.serverProperties.version).toBe(broker.version);
  expect(connection.connection).toMatchObject({ channelMax: 77 });
  await channel.assertExchange('hashed', 'x-consistent-hash');
  expect(await channel.assertQueue('plain', { durable: false })).toMatchObject({ queue: 'plain' });
});

test('the given config overrides that of the image', async () => {
  const settings = 'proplists:get_value(console, application:get_env(rabbit, log, [])).';
  expect(await broker.ctl('eval', settings)).toContain('{enabled,false}');
});

describe('an attached broker', () => {
  test('has the same address, and logging it does not show the handle', () => {
    expect({ ...attached }).toEqual({ ...broker });
    expect(attached.handle).toBe(broker.handle);
    expect(inspect(attached)).not.toContain(broker.handle);
  });

  test('is left running by its own stop()', async () => {
    await (await attachRabbitMQ(`${broker.handle}\n`)).stop();
    expect((await open(broker.url)).connection.connection).toMatchObject({ channelMax: 77 });
  });

  test.each([
    [undefined, 'was given nothing'],
    ['', 'was given nothing'],
    ['undefined', 'was given something else'],
    ['amqp://guest:guest@localhost', 'was given something else'],
    [{}, 'was given something else'],
  ])('is refused for the handle %j', async (handle, problem) => {
    const error = await attachRabbitMQ(handle as any).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(TypeError);
    expect(error.message).toContain(problem);
  });

  test('needs the secret in the handle, and survives a malformed request', async () => {
    const [, port, secret] = broker.handle.split(':');
    const stale = broker.handle.replace(secret, crypto.randomUUID());
    await expect(attachRabbitMQ(stale)).rejects.toThrow('is gone');
    const reply = await text(connect(Number(port), '127.0.0.1').end('GET / HTTP/1.0\r\n\r\n'));
    expect(JSON.parse(reply)).toEqual({ error: expect.any(String) });
    expect((await attachRabbitMQ(broker.handle)).version).toBe(broker.version);
  });
});

describe('waiting for a queue', () => {
  const PATIENT = { timeout: 60 };
  let vhost: VirtualHost;
  let connection: pika.AsyncConnection;
  let channel: pika.AsyncChannel;
  beforeAll(async () => {
    vhost = await attached.create_vhost();
    connection = await pika.connect(vhost.url);
    channel = await connection.channel();
    return () => connection.close();
  });

  async function fill(queue: string, bodies: string[], type = 'classic') {
    await channel.queue_declare({ queue, durable: true, arguments: { 'x-queue-type': type } });
    for (const body of bodies) await channel.basic_publish('', queue, body);
  }
  const bodiesOf = (messages: { body: Buffer }[]) => messages.map(({ body }) => `${body}`);

  test.each(['classic', 'quorum'])('takes messages as they come to a %s queue', async (type) => {
    const taking = vhost.take_messages(type, 2, PATIENT);
    await fill(type, ['a', 'b', 'c'], type);
    expect(bodiesOf(await taking)).toEqual(['a', 'b']);
    await vhost.wait_for_messages(type, 1, PATIENT);
    expect(await vhost.take_messages(type)).toMatchObject([
      { body: Buffer.from('c'), method: { routing_key: type, redelivered: false } },
    ]);
    expect(await vhost.take_messages(type)).toEqual([]);
  });

  test('waits for consumers to come and go', async () => {
    const waiting = vhost.wait_for_consumers('consumed', 1, PATIENT);
    await fill('consumed', []);
    const tag = await channel.basic_consume('consumed', () => {});
    await waiting;
    await expect(vhost.wait_for_consumers('consumed', 0, { timeout: 0 })).rejects.toThrow(
      'It has 0 ready messages and 1 consumer.',
    );
    await Promise.all([
      vhost.wait_for_consumers('consumed', 0, PATIENT),
      channel.basic_cancel(tag),
    ]);
  });

  test('a timeout says what was there, and takes nothing', async () => {
    await fill('short', ['a', 'b']);
    const error = await vhost.take_messages('short', 3, { timeout: 0.1 }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(pika.exceptions.CallTimeout);
    expect(error.message).toBe(
      "Waited 0.1 s for the queue 'short' to have 3 messages to take. " +
        'It has 2 ready messages and 0 consumers.',
    );
    await expect(vhost.wait_for_messages('short', 1, { timeout: 0 })).rejects.toThrow(
      'to have 1 message. It has 2 ready messages',
    );
    const left = await vhost.take_messages('short');
    expect(left.map(({ method }) => method.redelivered)).toEqual([false, false]);
  });

  test('a missing queue is not an empty one', async () => {
    const keywords = { timeout: 0 };
    await expect(vhost.wait_for_messages('none', 0, keywords)).rejects.toThrow('does not exist');
    await expect(vhost.take_messages('none', keywords)).rejects.toThrow('does not exist');
  });

  test("another connection's exclusive queue is refused by the broker", async () => {
    await channel.queue_declare({ queue: 'private', exclusive: true });
    await expect(vhost.wait_for_messages('private', 0, PATIENT)).rejects.toThrow('RESOURCE_LOCKED');
  });

  test.each([
    [['', 1], "'queue' must be the name of a queue"],
    [['q'], "'count' is required"],
    [['q', -1], "'count' must be from 0"],
    [['q', 1, { timeout: '5' }], "'timeout' must be a number of seconds"],
    [['q', 1, { timeuot: 5 }], "Did you mean 'timeout'?"],
  ])('refuses the arguments %j', async (args, message) => {
    await expect((vhost as any).wait_for_messages(...args)).rejects.toThrow(message);
  });
});

test('a virtual host keeps its queues and its forced close to itself, and can be deleted', async () => {
  await using one = await broker.create_vhost();
  await using other = await attached.create_vhost();
  const [first, second] = [await open(one.url), await open(other.url)];
  await first.channel.assertQueue('mine');
  await one.close_connections();
  expect((await first.closed).message).toContain('320');
  await expect(second.channel.checkQueue('mine')).rejects.toThrow('404');

  await attached.close_connections();
  expect((await second.closed).message).toContain('320');
  await one.delete();
  const listed = await broker.ctl('list_vhosts');
  expect(listed).toContain(other.name);
  expect(listed).not.toContain(one.name);
});

test('add_user takes any text, and applies the permissions', async () => {
  await using vhost = await attached.create_vhost();
  const password = `"'>>, $(x) \\ é`;
  await vhost.add_user('some one', 'replaced');
  await vhost.add_user('some one', password, { configure: '^allowed$' });
  const { host: hostname, port, name } = vhost;
  const { channel } = await open({
    hostname,
    port,
    vhost: name,
    username: 'some one',
    password,
  } as any);
  await channel.assertQueue('allowed');
  await expect(channel.assertQueue('other')).rejects.toThrow('403');
  await expect(vhost.add_user('x', 'y', { read: '(' })).rejects.toThrow('invalid_regexp');
});

test('ctl rejects with what rabbitmqctl said', async () => {
  await expect(attached.ctl('delete_vhost', 'no such; host')).rejects.toThrow('no such; host');
});

test('the memory alarm blocks a publisher until it is cleared', async () => {
  const { connection, channel } = await open(broker.url);
  await broker.set_memory_alarm(true);
  await attached.set_memory_alarm(true);
  channel.publish('', 'nowhere', Buffer.from('x'));
  expect(await once(connection, 'blocked')).toEqual(['low on memory']);
  await Promise.all([once(connection, 'unblocked'), broker.set_memory_alarm(false)]);
  await channel.waitForConfirms();
});

test('restart, and kill then start, keep the port and durable messages', async () => {
  const before = await open(broker.url);
  await before.channel.assertQueue('kept', { durable: true });
  before.channel.sendToQueue('kept', Buffer.from('x'), { persistent: true });
  await before.channel.waitForConfirms();

  await attached.restart();
  expect((await before.closed).message).toContain('320');
  const between = await open(broker.url);
  await broker.kill();
  expect((await between.closed).message).not.toContain('320');
  await expect(broker.create_vhost()).rejects.toThrow('does not answer');

  await broker.start();
  const { channel } = await open(broker.url);
  expect(await channel.checkQueue('kept')).toMatchObject({ messageCount: 1 });
});

test('stop is final, and may be repeated', async () => {
  await broker.stop();
  await broker.stop();
  await expect(amqp.connect(broker.url)).rejects.toThrow('ECONNREFUSED');
  await expect(broker.start()).rejects.toThrow('stop()');
  await expect(attached.create_vhost()).rejects.toThrow('is gone');
  await expect(attachRabbitMQ(broker.handle)).rejects.toThrow('is gone');
});

test('a broker that cannot boot fails with its log', async () => {
  await expect(startRabbitMQ({ config: { no_such_setting: 1 } })).rejects.toThrow(
    'no_such_setting',
  );
});

test.each([
  [{ confg: {} }, 'confg'],
  [{ runtime: 'docker' }, 'docker'],
  [{ config: { heartbeat: '5\nchannel_max = 1' } }, 'heartbeat'],
  [{ plugins: ['a], b'] }, 'a], b'],
])('refuses the options %j', async (options, named) => {
  const error = await startRabbitMQ(options as any).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TypeError);
  expect(error.message).toContain(named);
});
