import * as pika from 'pika-ts';
import { attachRabbitMQ, type VirtualHost } from 'pika-ts/testing';
import { describe, test, type TestContext } from 'vitest';
import { broker } from '../../support/broker.js';
import { gate, numbered } from '../../support/stage.js';

const shared = await attachRabbitMQ(broker.handle);
const PATIENT = { timeout: 300 };
const ONCE = { timeout: 0 };

async function open(context: TestContext, queue: string, type: string) {
  const vhost = await shared.create_vhost();
  context.onTestFinished(() => vhost.delete());
  const connection = await pika.connect(vhost.url, { recovery: { stall_timeout: 60 } });
  context.onTestFinished(() => connection.close());
  const channel = await connection.channel();
  await channel.queue_declare(queue, { durable: true, arguments: { 'x-queue-type': type } });
  const publish = (body: string) => channel.basic_publish('', queue, body);
  return { vhost, connection, channel, publish };
}

/** What one look at the queue finds. */
const look = (vhost: VirtualHost, queue: string) => vhost.wait_for_idle(queue, ONCE).catch(String);

describe.concurrent.for(['classic', 'quorum'])('wait_for_idle on a %s queue', (type) => {
  test('counts a ready message, an unacked one and one that waits for a retry', async (context) => {
    const queue = 'orders (ä) "1".*';
    const { vhost, connection, publish } = await open(context, queue, type);
    context.expect(await vhost.wait_for_idle(queue, PATIENT)).toBe(0);
    await publish('a');
    const oneQueued = 'It has 1 message, ready or unacked, and 0 waiting for a retry.';
    context.expect(await look(vhost, queue)).toContain(oneQueued);

    const [started, released] = [gate(), gate()];
    const fail = async () => {
      started.open();
      await released;
      throw new Error('later');
    };
    const retry = { attempts: 2, initial_delay: 3000, max_delay: 3000 };
    await pika.Consumer.start(connection, queue, fail, { retry, on_error: () => {} });
    await started;
    const whileUnacked = await look(vhost, queue);
    released.open();
    context.expect(whileUnacked).toContain(oneQueued);
    await context.expect
      .poll(() => look(vhost, queue))
      .toContain('It has 0 messages, ready or unacked, and 1 waiting for a retry.');
  });

  test('outlasts every move between queues, and counts what was parked', async (context) => {
    const { vhost, connection, publish } = await open(context, 'orders', type);
    let attempts = 0;
    const fail = () => {
      attempts++;
      throw new Error('always');
    };
    // One message at a time that moves quickly gives a reading the best chance to miss it.
    const retry = { attempts: 40, initial_delay: 0.001, max_delay: 0.004 };
    await pika.Consumer.start(connection, 'orders', fail, { retry, on_error: () => {} });
    for (const [index, body] of numbered(3).entries()) {
      await publish(body);
      const parked = await vhost.wait_for_idle('orders', PATIENT);
      context.expect([parked, attempts]).toEqual([index + 1, (index + 1) * retry.attempts]);
    }
  });
});

test.concurrent('wait_for_idle looks only at the queues that it is told of', async (context) => {
  const { vhost, channel } = await open(context, 'orders', 'classic');
  for (const queue of ['orders.retry.mine', 'orders.retry.5ms.dead', 'orders2.retry.5ms']) {
    await channel.queue_declare(queue, { durable: true });
    await channel.basic_publish('', queue, 'x');
  }
  context.expect(await vhost.wait_for_idle('orders', PATIENT)).toBe(0);
  const keywords = { ...PATIENT, dead_letter_queue: 'orders.retry.mine' };
  context.expect(await vhost.wait_for_idle('orders', keywords)).toBe(1);
});

test.concurrent(
  'wait_for_idle takes no missing queue or stream for an idle one',
  async (context) => {
    const { vhost } = await open(context, 'log', 'stream');
    context.expect(await look(vhost, 'log')).toMatch(/^RangeError.*is a stream/);
    context.expect(await look(vhost, 'ordres')).toMatch(/^CallTimeout.*It does not exist/);
    await context.expect(vhost.wait_for_idle('')).rejects.toThrow('name of a queue');
  },
);
