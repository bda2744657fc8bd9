// Compiled, never run. Each @ts-expect-error fails if a type has decayed to `any`.
import byDefault, * as pika from 'pika-ts';
import * as codec from 'pika-ts/codec';
import { attachRabbitMQ, startRabbitMQ } from 'pika-ts/testing';

export const loaded = [codec, new byDefault.BasicProperties({ priority: 1 })];

export function blocking(): number {
  const channel = new pika.BlockingConnection(new pika.ConnectionParameters('localhost')).channel();
  channel.basic_consume('tasks', (ch, method, properties, body) => {
    // @ts-expect-error A body is a Buffer.
    body.toUpperCase();
    ch.basic_ack({ delivery_tag: method.delivery_tag });
  });
  // @ts-expect-error There is no such keyword.
  channel.queue_declare({ queue: 'tasks', durabel: true });
  return channel.queue_declare('tasks', { durable: true }).method.message_count;
}

export async function tested(handle?: string): Promise<string[]> {
  const vhost = await (await attachRabbitMQ(handle)).create_vhost();
  // @ts-expect-error The count is required.
  await vhost.wait_for_messages('tasks');
  return (await vhost.take_messages('tasks', 2, { timeout: 1 })).map(({ body }) => body.toString());
}

export async function promised(): Promise<string> {
  const broker = await startRabbitMQ();
  const connection = await pika.connect(broker.url);
  const channel = await connection.channel();
  // @ts-expect-error The result is a promise.
  void channel.queue_declare('tasks').method;
  for await (const [, , body] of channel.consume('tasks')) return body.toString('hex');
  return (await new pika.RpcClient(connection).call('fib', '30')).body.toString();
}
