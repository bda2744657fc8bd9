import * as pika from 'pika-ts';

const REPLY_TO = new pika.BasicProperties({ reply_to: 'amq.rabbitmq.reply-to' });
const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
let response: string | null = null;

async function serve(
  ch: pika.AsyncChannel,
  method: pika.spec.Basic.Deliver,
  properties: pika.BasicProperties,
  body: Buffer,
) {
  await ch.basic_publish('', properties.reply_to!, body.toString().toUpperCase());
  ch.basic_ack(method.delivery_tag);
}

async function on_response(
  ch: pika.AsyncChannel,
  method: unknown,
  properties: unknown,
  body: Buffer,
) {
  response = body.toString();
  if (response === 'LAST') await ch.close();
}

await channel.basic_consume(queue, serve);
await channel.basic_consume('amq.rabbitmq.reply-to', on_response, { auto_ack: true });

for (const [request, time_limit] of [
  ['waiting', null],
  ['polling', 0],
  ['patient', 60],
] as const) {
  response = null;
  await channel.basic_publish('', queue, request, REPLY_TO);
  while (response === null) await connection.process_data_events({ time_limit });
  console.log(response);
}

await channel.basic_publish('', queue, 'last', REPLY_TO);
await channel.start_consuming();
console.log(response);
await connection.close();
console.log('done');
