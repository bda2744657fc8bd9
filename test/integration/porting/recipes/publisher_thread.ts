import { setTimeout } from 'node:timers/promises';
import * as pika from 'pika-ts';

const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
let running = true;

async function pump() {
  while (running) await connection.process_data_events({ time_limit: 1 });
}

async function publish(reading: string) {
  await channel.basic_publish('', queue, reading);
  console.log('published', reading);
}

function finish() {
  running = false;
}

const thread = pump();
for (const reading of ['one', 'two', 'three']) {
  await setTimeout(1);
  connection.add_callback_threadsafe(() => publish(reading));
}
connection.add_callback_threadsafe(finish);
await thread;
console.log('first', (await channel.basic_get(queue))[2]!.toString());
await connection.close();
console.log('done');
