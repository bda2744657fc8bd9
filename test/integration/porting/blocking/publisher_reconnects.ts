import * as pika from 'pika-ts';

const cues = ['<cut>'];
let connection: pika.AsyncConnection;

for (;;) {
  try {
    const parameters = new pika.URLParameters(process.env.AMQP_URL!);
    connection = await pika.connect(parameters, /* connect() only */ { recovery: false });
    const channel = await connection.channel();
    await channel.confirm_delivery();
    await channel.basic_publish('amq.direct', 'nobody', 'first');
    if (cues.length === 0) break;
    console.log(cues.pop());
    for (;;) await channel.basic_publish('amq.direct', 'nobody', 'more');
  } catch (error) {
    if (!(error instanceof pika.exceptions.AMQPConnectionError)) throw error;
    console.log('reconnecting');
  }
}
await connection.close();
console.log('done');
