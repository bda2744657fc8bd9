import { setTimeout } from 'node:timers/promises';
import * as pika from 'pika-ts';

const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
let stopping = false;

function on_sigterm() {
  stopping = true;
  connection.add_callback_threadsafe(() => channel.stop_consuming());
}

const received: pika.MessageCallback<pika.AsyncChannel> = async (ch, method, properties, body) => {
  console.log('<SIGTERM>');
  while (!stopping) await setTimeout(10);
  await connection.sleep(0.05);
  ch.basic_ack(method.delivery_tag);
  console.log('finished', body.toString());
};

process.on('SIGTERM', on_sigterm);
await channel.confirm_delivery();
for (const job of ['first', 'second', 'third']) await channel.basic_publish('', queue, job);
await channel.basic_qos({ prefetch_count: 1 });
await channel.basic_consume(queue, received);
await channel.start_consuming();
console.log('next', (await channel.basic_get(queue))[2]!.toString());
await connection.close();
console.log('done');
