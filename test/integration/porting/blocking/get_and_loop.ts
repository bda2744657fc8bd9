import * as pika from 'pika-ts';

const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
const [nothing] = await channel.basic_get(queue);
console.log(nothing === null ? 'empty' : nothing);

await channel.confirm_delivery();
for (let n = 0; n < 10; n++) {
  await channel.basic_publish('', queue, `job ${n}`, new pika.BasicProperties({ headers: { n } }));
}
const [method, properties, body] = await channel.basic_get(queue);
console.log(method!.NAME, method!.message_count, properties!.headers!.n, body!.toString());
channel.basic_ack(method!.delivery_tag);

const batch: string[] = [];
await channel.basic_qos({ prefetch_count: 4 }); // connect() only
for await (const [method, , body] of channel.consume(queue)) {
  batch.push(body.toString());
  if (batch.length === 4) {
    channel.basic_ack(method.delivery_tag, { multiple: true });
    break;
  }
}
console.log(batch.join(', '));

for await (const [method, , body] of channel.consume(queue, { inactivity_timeout: 0.05 })) {
  if (method === null && batch.length === 9) break;
  if (method !== null) {
    batch.push(body.toString());
    channel.basic_ack(method.delivery_tag);
  }
}
console.log(batch.join(', '));
console.log('requeued', await channel.cancel());
console.log('left', (await channel.queue_declare(queue, { passive: true })).method.message_count);

try {
  await channel.queue_declare('missing', { passive: true });
} catch (error) {
  if (!(error instanceof pika.exceptions.ChannelClosedByBroker)) throw error;
  console.log(error.reply_code, channel.is_closed ? 'closed' : 'open');
}
await connection.close();
console.log('done');
