import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import * as pika from 'pika-ts';

const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
const threads: Promise<unknown>[] = [];

async function finish(tag: number, result: number) {
  console.log('result', result);
  channel.basic_ack(tag);
  if (tag === 2) await channel.stop_consuming();
}

const work = new URL(`data:text/javascript,
  import { parentPort, workerData as n } from 'node:worker_threads';
  parentPort.postMessage(n * n);
`);

const received: pika.MessageCallback<pika.AsyncChannel> = (ch, method, properties, body) => {
  const thread = new Worker(work, { workerData: Number(body), execArgv: [] });
  thread.on('message', (result: number) => {
    connection.add_callback_threadsafe(() => finish(method.delivery_tag, result));
  });
  threads.push(once(thread, 'exit'));
};

await channel.basic_publish('', queue, '7');
await channel.basic_publish('', queue, '12');
await channel.basic_qos({ prefetch_count: 1 });
await channel.basic_consume(queue, received);
await channel.start_consuming();
await Promise.all(threads);
await connection.close();
console.log('done');
