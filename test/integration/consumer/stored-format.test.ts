// What release 0.2.0 left in the broker. The fixture has the declarations and the bytes that it sent
// for two messages of queue 'orders', which each failed three times.
import { readFileSync } from 'node:fs';
import * as pika from 'pika-ts';
import { FrameReader, type frame } from 'pika-ts/codec';
import { expect, test } from 'vitest';
import { useStage } from '../../support/stage.js';
import { consume, fail, takeAll } from './support.js';

const stored: {
  queues: { queue: string; durable: boolean; arguments: pika.FieldTable }[];
  messages: { queue: string; header_frame: string; body: string }[];
} = JSON.parse(readFileSync(new URL('stored-by-0.2.0.json', import.meta.url), 'utf8'));
const setup = useStage();

const ORDER = {
  body: Buffer.from('{"id":"Zoë","quantity":2}'),
  method: { exchange: 'amq.topic', routing_key: 'order.new' },
  properties: {
    content_type: 'application/json',
    message_id: 'm1',
    priority: 3,
    headers: { tenant: 'a', big: 2n ** 60n, raw: Buffer.of(255), 'x-pika-cc': ['other'] },
  },
};
const BYTES = { body: Buffer.of(0, 255, 128), method: { exchange: '', routing_key: 'orders' } };

test('the holding and dead queues of release 0.2.0 are read whole, and used further', async (t) => {
  const stage = setup(t);
  const [connection, side] = [await stage.connect(), await stage.side()];
  await side.queue_declare({ queue: 'orders', durable: true });
  for (const declaration of stored.queues) await side.queue_declare(declaration);
  for (const { queue, header_frame, body } of stored.messages) {
    const bytes = Buffer.from(header_frame, 'base64');
    const header = new FrameReader().push(bytes)[0] as frame.Header;
    expect(header.marshal()).toEqual(bytes);
    const properties = header.properties;
    await side.basic_publish('', queue, Buffer.from(body, 'base64'), { properties });
  }
  await stage.reaches('orders.dead', { ready: 2 });
  expect(await pika.Consumer.requeue_dead(connection, 'orders')).toBe(2);

  const seen: pika.ConsumerMessage[] = [];
  const first = await consume(t, connection, 'orders', (message) => seen.push(message));
  await first.counted({ acked: 6 });
  await first.consumer.close();
  const sorted = seen
    .map(({ attempt, body, method, properties }) => ({ attempt, body, method, properties }))
    .sort((a, b) => a.attempt - b.attempt || b.body.length - a.body.length);
  expect(sorted).toMatchObject(
    [1, 2, 3].flatMap((attempt) => [ORDER, BYTES].map((one) => ({ attempt, ...one }))),
  );

  const second = await consume(t, connection, 'orders', () => fail(), { retry: { attempts: 3 } });
  await stage.fill('orders', ['new']);
  await second.counted({ parked: 1 });
  expect(second.outcomes()).toEqual(['retried', 'retried', 'parked']);
  expect(await takeAll(stage, 'orders.dead')).toMatchObject([{ body: 'new' }]);
});
