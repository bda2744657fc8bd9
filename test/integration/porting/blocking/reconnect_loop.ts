import * as pika from 'pika-ts';

const ctrl_c = new AbortController(); // connect() only
process.once('SIGINT', () => ctrl_c.abort(new pika.KeyboardInterrupt())); // connect() only

const refusing = new pika.URLParameters(process.env.AMQP_URL!);
refusing.virtual_host = 'missing';
const hosts = [refusing, new pika.URLParameters(process.env.AMQP_URL!)];
const cues = ['<cut>', '<SIGINT>'];

function received(
  ch: pika.AsyncChannel,
  method: pika.spec.Basic.Deliver,
  properties: unknown,
  body: Buffer,
) {
  console.log('received', body.toString());
  ch.basic_ack(method.delivery_tag);
  ch.connection.call_later(0, () => console.log(cues.shift()));
}

for (;;) {
  try {
    const connection = await pika.connect(hosts, /* connect() only */ { recovery: false });
    const channel = await connection.channel();
    const queue = (await channel.queue_declare('', { exclusive: true })).method.queue;
    await channel.basic_publish('', queue, 'work');
    await channel.basic_consume(queue, received);
    try {
      await channel.start_consuming(/* connect() only */ { signal: ctrl_c.signal });
    } catch (error) {
      if (!(error instanceof pika.KeyboardInterrupt)) throw error;
      console.log('interrupted');
      await channel.stop_consuming();
    }
    await connection.close();
    break;
  } catch (error) {
    if (!(error instanceof pika.exceptions.AMQPConnectionError)) throw error;
    console.log('reconnecting after', error.name);
  }
}
console.log('done');
