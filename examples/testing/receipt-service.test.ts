// Tests a service on a real broker, which global-setup.mjs has started.
import * as pika from 'pika-ts';
import { attachRabbitMQ, startFaultProxy, type VirtualHost } from 'pika-ts/testing';
import { expect, test } from 'vitest';
import { startReceiptService } from './receipt-service.js';

const broker = await attachRabbitMQ(process.env['RABBITMQ_HANDLE']);

async function sendOrder(vhost: VirtualHost, body: string) {
  await using connection = await pika.connect(vhost.url);
  const channel = await connection.channel();
  await channel.basic_publish('', 'orders', body);
}

async function takeReceipts(vhost: VirtualHost, count: number): Promise<unknown[]> {
  const messages = await vhost.take_messages('receipts', count, { timeout: 30 });
  return messages.map(({ body }) => JSON.parse(body.toString()));
}

test('adds up an order, and skips one that it cannot read', async () => {
  // A virtual host for each test keeps its queues from the other tests.
  await using vhost = await broker.create_vhost();
  await using service = await startReceiptService(vhost.url);

  await sendOrder(vhost, 'not JSON');
  await sendOrder(vhost, '{ "id": "a", "prices": [3, 4] }');

  expect(await takeReceipts(vhost, 1)).toEqual([{ id: 'a', total: 7 }]);
});

test('handles an order that came while its network was down', async () => {
  await using vhost = await broker.create_vhost();
  await using proxy = await startFaultProxy(vhost);
  await using service = await startReceiptService(proxy.url);

  const lost = new Promise((resolve) => service.on('lost', resolve));
  proxy.refuse();
  proxy.reset();
  expect(await lost).toBeInstanceOf(pika.exceptions.AMQPConnectionError);
  await sendOrder(vhost, '{ "id": "b", "prices": [5] }');
  proxy.restore();

  expect(await takeReceipts(vhost, 1)).toEqual([{ id: 'b', total: 5 }]);
});

test('carries on after an operator closes its connection', async () => {
  await using vhost = await broker.create_vhost();
  await using service = await startReceiptService(vhost.url);

  const lost = new Promise((resolve) => service.on('lost', resolve));
  await vhost.close_connections();
  await lost;
  await vhost.wait_for_consumers('orders', 1, { timeout: 30 });
  await sendOrder(vhost, '{ "id": "c", "prices": [1, 1] }');

  expect(await takeReceipts(vhost, 1)).toEqual([{ id: 'c', total: 2 }]);
});
