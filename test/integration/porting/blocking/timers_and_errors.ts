import * as pika from 'pika-ts';

const connection = await pika.connect(new pika.URLParameters(process.env.AMQP_URL!));
const channel = await connection.channel();
const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;

function fail() {
  throw new TypeError('on purpose');
}

async function publish() {
  await channel.basic_publish('', queue, 'from a timer');
}

async function received(
  ch: pika.AsyncChannel,
  method: pika.spec.Basic.Deliver,
  properties: unknown,
  body: Buffer,
) {
  await connection.sleep(0.01);
  console.log('received', body.toString());
  ch.basic_ack(method.delivery_tag);
  connection.call_later(0, () => ch.stop_consuming());
}

const withdrawn = connection.call_later(0, () => console.log('withdrawn'));
connection.remove_timeout(withdrawn);
connection.call_later(0.01, () => console.log('timer'));
await connection.process_data_events({ time_limit: null });
connection.add_callback_threadsafe(() => console.log('added'));
console.log('before');
await connection.sleep(0.01);

connection.call_later(0, fail);
try {
  await connection.sleep(60);
} catch (error) {
  console.log('sleep raises', (error as TypeError).message);
}

connection.call_later(0, publish);
await channel.basic_consume(queue, received);
await channel.start_consuming();
console.log('stopped');

const tag = await channel.basic_consume(queue, console.log);
connection.call_later(0, fail);
try {
  await channel.start_consuming();
} catch (error) {
  console.log('start_consuming raises', (error as TypeError).message);
}
await channel.basic_cancel(tag);

await channel.basic_consume(queue, fail);
// Not awaited, or the callback could fail before any call is waiting for its error.
void publish();
try {
  for (;;) await connection.process_data_events({ time_limit: null });
} catch (error) {
  console.log('process_data_events raises', (error as TypeError).message);
}

connection.call_later(3600, console.log);
await connection.close();
try {
  connection.add_callback_threadsafe(console.log);
} catch (error) {
  if (!(error instanceof pika.exceptions.ConnectionWrongStateError)) throw error;
  console.log('closed');
}
console.log('done');
