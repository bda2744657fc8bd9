// What the user reads when a broker refuses or holds up a call. This broker is set up strictly.
import { afterAll, beforeAll, expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { startRabbitMQ, type RabbitMQ } from 'pika-ts/testing';
import { describeBothApis } from '../../support/both-apis.js';
import { failureOf, uniqueName } from '../../support/stage.js';

const { exceptions } = pika;

let broker: RabbitMQ;
beforeAll(async () => {
  broker = await startRabbitMQ({
    config: {
      'deprecated_features.permit.transient_nonexcl_queues': false,
      max_message_size: 1024,
    },
  });
});
afterAll(() => broker.stop());

describeBothApis((api) => {
  const openChannel = async () => (await api.connect(broker.url)).channel();

  test.each<[string, (channel: pika.AsyncChannel) => unknown]>([
    ['basic_get', (channel) => channel.basic_get('missing')],
    ['basic_consume', (channel) => channel.basic_consume('missing', () => {})],
    ['consume', (channel) => channel.consume('missing').next()],
    ['queue_bind', (channel) => channel.queue_bind('missing', 'amq.direct')],
  ])('%s on a missing queue says what and where, from the call', async (_, call) => {
    const channel = await openChannel();
    const error = await failureOf(async function usersCode() {
      await call(channel);
    });
    expect(error).toBeInstanceOf(exceptions.ChannelClosedByBroker);
    expect(error).toMatchObject({
      reply_code: 404,
      reply_text: "NOT_FOUND - no queue 'missing' in vhost '/'",
    });
    expect(error.message).toMatch(
      new RegExp(`127.0.0.1:${broker.port}.*no queue 'missing'.*Declare it first`),
    );
    expect(error.stack).toMatch(/^ChannelClosedByBroker: .*usersCode/s);
    expect((await channel.connection.channel()).is_open).toBe(true);
  });

  test('a conflicting declaration names the setting and the remedy', async () => {
    const channel = await openChannel();
    const queue = uniqueName();
    await channel.queue_declare(queue, { durable: true });
    const error = await failureOf(() =>
      channel.queue_declare(queue, { durable: true, auto_delete: true }),
    );
    expect(error.reply_code).toBe(406);
    expect(error.message).toMatch(/'auto_delete'.*passive: true/);
  });

  test("a body over the broker's limit names that limit", async () => {
    const channel = await openChannel();
    await channel.confirm_delivery();
    const error = await failureOf(async function usersCode() {
      await channel.basic_publish('', 'nowhere', Buffer.alloc(2000));
    });
    expect(error.message).toMatch(/406.*max_message_size/);
    expect(error.stack).toContain('usersCode');
  });

  test('a non-durable queue is refused with the remedy, by a broker that can refuse it', async () => {
    const channel = await openChannel();
    const queue = uniqueName();
    if (/^3\.(\d|1[0-2])\./.test(broker.version)) {
      expect((await channel.queue_declare(queue)).method.queue).toBe(queue);
      return;
    }
    const error = await failureOf(() => channel.queue_declare(queue));
    expect(error).toBeInstanceOf(exceptions.ConnectionClosedByBroker);
    expect(error.reply_code).toBe(541);
    expect(error.message).toMatch(/durable: true.*permit\.transient_nonexcl_queues = true/);
    const other = await openChannel();
    expect((await failureOf(() => other.queue_declare(queue, true))).reply_code).toBe(404);
  });

  test('an alarm reaches the blocked and unblocked callbacks', async () => {
    const connection = await api.connect(broker.url);
    const channel = await connection.channel(api.blocks ? {} : { confirm: false });
    const seen: unknown[] = [];
    connection.add_on_connection_blocked_callback((c, { method }) =>
      seen.push([c === connection, method.reason]),
    );
    connection.add_on_connection_unblocked_callback({
      callback: (c, { method }) => seen.push([c === connection, method.NAME]),
    });
    await broker.set_memory_alarm(true);
    await channel.basic_publish('', 'nowhere', 'body');
    await api.until(connection, () => seen.length === 1);
    await broker.set_memory_alarm(false);
    await api.until(connection, () => seen.length === 2);
    expect(seen).toEqual([
      [true, 'low on memory'],
      [true, 'Connection.Unblocked'],
    ]);
  });
});
