// The recipes that join the library to a database or a framework. They read AMQP_URL, and so take turns.
import { PGlite } from '@electric-sql/pglite';
import { NestFactory } from '@nestjs/core';
import * as pika from 'pika-ts';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { BillingModule, BillingService } from '../../../examples/recipes/nestjs-module.js';
import { addToOutbox, CREATE_OUTBOX, relayOutbox } from '../../../examples/recipes/outbox.js';
import { freshVhost } from '../../support/broker.js';
import {
  failureOf,
  gate,
  uniqueName,
  until,
  useStage,
  vhost,
  watched,
} from '../../support/stage.js';

const setup = useStage();

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

async function takeAll(channel: pika.AsyncChannel, queue: string) {
  const messages = [];
  for (;;) {
    const [method, properties, body] = await channel.basic_get(queue, true);
    if (method === null) return messages;
    messages.push({ id: properties.message_id, data: JSON.parse(String(body)) });
  }
}

describe('an outbox', () => {
  let database: PGlite;
  beforeAll(async () => {
    database = await PGlite.create();
    await database.query(CREATE_OUTBOX);
  });
  afterAll(() => database.close());

  test('sends what was committed, once and in order, and not what was rolled back', async () => {
    const stage = setup();
    const queue = await stage.queue();
    const channel = await stage.side();
    const committed = Array.from({ length: 101 }, (_, index) => ({ index }));
    await database.transaction(async (transaction) => {
      await addToOutbox(transaction, queue, 'rolled back');
      await transaction.rollback();
    });
    await database.transaction(async (transaction) => {
      for (const data of committed) await addToOutbox(transaction, queue, data);
    });

    await relayOutbox(database, channel);
    await relayOutbox(database, channel);
    expect((await takeAll(channel, queue)).map(({ data }) => data)).toEqual(committed);
  });

  test('keeps a row that no queue took', async () => {
    const channel = await setup().side();
    const queue = uniqueName();
    await addToOutbox(database, queue, 'early');
    await expect(relayOutbox(database, channel)).rejects.toThrow(pika.exceptions.UnroutableError);

    await channel.queue_declare(queue, { durable: true });
    await relayOutbox(database, channel);
    expect(await takeAll(channel, queue)).toMatchObject([{ data: 'early' }]);
  });

  test('repeats a message under the same id if it fails before the delete', async () => {
    const stage = setup();
    const queue = await stage.queue();
    const channel = await stage.side();
    await addToOutbox(database, queue, 'a');
    await addToOutbox(database, queue, 'b');
    const query = (sql: string) =>
      sql.startsWith('DELETE') ? Promise.reject(new Error('Cut off')) : database.query(sql);
    expect((await failureOf(relayOutbox({ query }, channel))).message).toBe('Cut off');

    await relayOutbox(database, channel);
    const messages = await takeAll(channel, queue);
    expect(messages.map(({ data }) => data)).toEqual(['a', 'a', 'b']);
    expect(messages.map(({ id }) => id === messages[0]!.id)).toEqual([true, true, false]);
  });
});

test('a NestJS module starts before its exchange, and its shutdown waits for the handler', async () => {
  const stage = setup();
  const channel = await stage.side();
  vi.stubEnv('AMQP_URL', vhost.url);
  const options = { logger: false, abortOnError: false } as const;
  const app = await NestFactory.createApplicationContext(BillingModule, options);
  const connection = app.get(pika.AsyncConnection);
  const billing = app.get(BillingService);
  expect(billing.isReady).toBe(false);

  const billed = await stage.queue();
  await channel.exchange_declare('orders', 'topic', { durable: true });
  await channel.queue_bind(billed, 'orders', 'order.billed');
  await until(() => billing.isReady);

  const [begun, goOn] = [gate(), gate()];
  const bill = billing.bill.bind(billing);
  billing.bill = async (order) => {
    begun.open();
    await goOn;
    await bill(order);
  };
  await channel.basic_publish('orders', 'order.placed', { json: 'running' });
  await begun;
  const closing = watched(app.close());
  await channel.basic_publish('orders', 'order.placed', { json: 'left for the next process' });
  expect(closing.isPending).toBe(true);
  goOn.open();
  await closing.promise;

  expect(connection.state).toBe('closed');
  expect(await takeAll(channel, billed)).toMatchObject([{ data: 'running' }]);
  await stage.reaches('billing', { ready: 1, consumers: 0 });
  expect(await takeAll(channel, 'billing')).toMatchObject([{ data: 'left for the next process' }]);
});

describe('a Next.js route', () => {
  const TEA = JSON.stringify({ item: 'tea', quantity: 2 });

  /** Each `post` runs the route's file again, as `next dev` does after an edit. */
  async function startRoute() {
    const stage = setup();
    const own = await freshVhost();
    const proxy = await stage.startProxy(own.url);
    vi.stubEnv('AMQP_URL', proxy.url);
    const shared = globalThis as { rabbit?: Promise<pika.AsyncChannel> };
    const close = async () => (await shared.rabbit)?.connection.close();
    onTestFinished(close);
    const { channel } = await stage.open({}, own.url);
    async function post(body: string) {
      vi.resetModules();
      const { POST } = await import('../../../examples/recipes/nextjs-route.js');
      const request = new Request('http://localhost/api/orders', { method: 'POST', body });
      return (await POST(request)).status;
    }
    return { proxy, post, close, channel };
  }

  test('queues valid orders over one connection, and opens another once that has closed', async () => {
    const { proxy, post, close, channel } = await startRoute();
    await channel.queue_declare('orders', { durable: true });
    expect([await post('{'), await post('{ "item": "tea" }')]).toEqual([400, 400]);
    expect(proxy.accepted_count).toBe(0);

    expect([await post(TEA), await post(TEA)]).toEqual([202, 202]);
    expect(proxy.accepted_count).toBe(1);
    await close();
    expect(await post(TEA)).toBe(202);
    const orders = await takeAll(channel, 'orders');
    expect(orders.map(({ data }) => JSON.stringify(data))).toEqual([TEA, TEA, TEA]);
  });

  test('answers 503 until there is a broker and a queue', async () => {
    const { proxy, post, channel } = await startRoute();
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    proxy.refuse();
    expect(await post(TEA)).toBe(503);
    proxy.restore();
    expect(await post(TEA)).toBe(503);
    await channel.queue_declare('orders', { durable: true });
    expect(await post(TEA)).toBe(202);

    expect(logged.mock.calls).toEqual([
      [expect.any(pika.exceptions.AMQPConnectionError)],
      [expect.any(pika.exceptions.UnroutableError)],
    ]);
  });
});
