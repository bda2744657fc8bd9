import * as pika from 'pika-ts';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freshVhost } from '../../support/broker.js';
import { runPython } from '../../support/python.js';
import { MESSAGES, PROPERTIES, TASKS } from './messages.js';

/** The tests await every call, which does no harm to a blocking one, so each serves both APIs. */
const APIS = {
  blocking: (url: string) => new pika.BlockingConnection(url) as unknown as pika.AsyncConnection,
  promise: (url: string) => pika.connect(url),
};

const lines = (text: string) => text.trimEnd().split('\n');

describe.each(Object.entries(APIS))('the %s API and real pika', (api, open) => {
  async function setUp(queue: string) {
    const { url } = await freshVhost();
    const connection = await open(url);
    onTestFinished(() => connection.close());
    const channel = await connection.channel();
    await channel.confirm_delivery();
    await channel.queue_declare({ queue, durable: true });
    const peer = (role: string) =>
      runPython(['test/integration/interop/peer.py', role], { env: { AMQP_URL: url } });

    /** Yields and acks `count` messages. It has its own limit: no test timeout ends a blocking wait. */
    async function* take(from: string, count: number) {
      for await (const delivery of channel.consume({ queue: from, inactivity_timeout: 60 })) {
        if (delivery[0] === null) throw new Error(`${count} messages did not come`);
        yield delivery;
        channel.basic_ack(delivery[0].delivery_tag);
        if (--count === 0) break;
      }
      await channel.cancel();
    }
    return { channel, peer, take };
  }

  test('pika reads our bodies, properties and headers', async () => {
    const { channel, peer } = await setUp('messages');
    for (const message of MESSAGES)
      await channel.basic_publish({ exchange: '', routing_key: 'messages', ...message });
    const role = api === 'promise' ? 'check_persistent_messages' : 'check_messages';
    expect(await peer(role).succeeded()).toBe(`${MESSAGES.length} messages match\n`);
  });

  test("we read pika's bodies, properties and headers, and can pass them back unchanged", async () => {
    const { channel, peer, take } = await setUp('messages');
    await peer('send_messages').succeeded();
    const received = [];
    for await (const delivery of take('messages', MESSAGES.length)) received.push(delivery);

    for (const [index, sent] of MESSAGES.entries()) {
      const [, properties, body] = received[index]!;
      expect(body.equals(sent.body), `body ${index}`).toBe(true);
      for (const name of Object.keys(PROPERTIES) as (keyof typeof PROPERTIES)[]) {
        expect(properties[name], name).toEqual(sent.properties[name] ?? null);
      }
      await channel.basic_publish('', 'messages', body, properties);
    }
    expect(await peer('check_messages').succeeded()).toBe(`${MESSAGES.length} messages match\n`);
  });

  test("pika's worker does our tasks, and we get back the one that it left unacked", async () => {
    const { channel, peer, take } = await setUp('tasks');
    for (const task of TASKS)
      await channel.basic_publish('', 'tasks', task, { properties: { delivery_mode: 2 } });
    expect(lines(await peer('work').succeeded())).toEqual(
      TASKS.slice(0, 10).map((task) => `${task} 2`),
    );

    const rest = new Map<string, boolean>();
    for await (const [method, , body] of take('tasks', 10))
      rest.set(String(body), method.redelivered);
    expect(rest).toEqual(new Map(TASKS.slice(10).map((task) => [task, task === 'task 10'])));
  });

  test("our worker does pika's tasks, in order", async () => {
    const { channel, peer, take } = await setUp('tasks');
    await channel.basic_qos({ prefetch_count: 1 });
    await peer('send_tasks').succeeded();
    const done = [];
    for await (const [, properties, body] of take('tasks', TASKS.length))
      done.push([String(body), properties.delivery_mode]);
    expect(done).toEqual(TASKS.map((task) => [task, 2]));
  });

  test("a hand-written client calls pika's server", async () => {
    const { channel, peer, take } = await setUp('requests');
    await peer('serve').waitForOutput('serving');
    const reply_to = (await channel.queue_declare({ queue: '', exclusive: true })).method.queue;
    for (const word of ['one', 'two']) {
      await channel.basic_publish('', 'requests', word, {
        properties: { reply_to, correlation_id: `id of ${word}` },
      });
    }
    const replies = [];
    for await (const [, properties, body] of take(reply_to, 2))
      replies.push([properties.correlation_id, String(body)]);
    expect(replies).toEqual([
      ['id of one', 'ONE'],
      ['id of two', 'TWO'],
    ]);
  });

  test("pika's client calls a hand-written server", async () => {
    const { channel, peer, take } = await setUp('requests');
    const client = peer('call');
    for await (const [, { reply_to, correlation_id }, body] of take('requests', 3)) {
      await channel.basic_publish('', reply_to!, String(body).toUpperCase(), {
        properties: { correlation_id },
      });
    }
    expect(lines(await client.succeeded())).toEqual(['ONE', 'TWO', 'THREE']);
  });
});
