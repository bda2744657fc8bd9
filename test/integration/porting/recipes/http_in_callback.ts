import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import * as pika from 'pika-ts';

const server = createServer(async (request, response) => {
  response.writeHead((await text(request)) === 'bad' ? 400 : 201, { connection: 'close' }).end();
});
await once(server.listen(0, '127.0.0.1').unref(), 'listening');
const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;

const received: pika.MessageCallback<pika.AsyncChannel> = async (ch, method, properties, body) => {
  console.log('posting', body.toString());
  const { status } = await fetch(address, { method: 'POST', body: body.toString() });
  if (status === 201) ch.basic_ack(method.delivery_tag);
  else ch.basic_reject(method.delivery_tag, { requeue: false });
  if (body.toString() === 'last') await ch.stop_consuming();
  console.log('status', status);
};

const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
for (const order of ['first', 'bad', 'last']) await channel.basic_publish('', queue, order);
await channel.basic_consume(queue, received);
await channel.start_consuming();
console.log('left', (await channel.queue_declare(queue, { passive: true })).method.message_count);
await connection.close();
console.log('done');
