import * as pika from 'pika-ts';

const folder = process.env.CERTIFICATES!;
const url = new pika.URLParameters(process.env.AMQPS_URL!);
const parameters = new pika.ConnectionParameters(
  url.host,
  url.port,
  url.virtual_host,
  url.credentials,
  {
    heartbeat_interval: 60,
    ssl: true,
    ssl_options: {
      ca_certs: `${folder}/ca.pem`,
      certfile: `${folder}/cert.pem`,
      keyfile: `${folder}/key.pem`,
      cert_reqs: 'CERT_REQUIRED',
      server_hostname: 'localhost',
    },
  },
);

const connection = await pika.connect(parameters);
const channel = await connection.channel();
const queue = (await channel.queue_declare({ exclusive: true })).method.queue;
await channel.confirm_delivery();
for (const key of [queue, 'nowhere']) {
  try {
    await channel.basic_publish('', key, 'first', { mandatory: true, immediate: false });
    console.log('delivered');
  } catch (error) {
    const { NackError, UnroutableError } = pika.exceptions;
    if (!(error instanceof UnroutableError || error instanceof NackError)) throw error;
    console.log('not delivered');
  }
}
await channel.publish('', queue, 'second', null, true, false);
connection.remove_timeout(connection.add_timeout(0, () => console.log('cancelled')));
connection.add_timeout({
  deadline: 0,
  callback_method: () =>
    channel.publish({ exchange: '', routing_key: queue, body: 'last', immediate: false }),
});

async function received(ch: pika.AsyncChannel, method: unknown, properties: unknown, body: Buffer) {
  console.log(body.toString());
  if (body.toString() === 'last') await ch.stop_consuming();
}

await channel.basic_consume(received, { queue, no_ack: true });
await channel.start_consuming();
await connection.close();
console.log('done');
