// Reads JSON documents. The login and the virtual host are given as parameters, one by one.
import * as pika from 'pika-ts';

const url = new URL(process.env.AMQP_URL ?? 'amqp://localhost');
const credentials = new pika.PlainCredentials(
  decodeURIComponent(url.username) || 'guest',
  decodeURIComponent(url.password) || 'guest',
);
const parameters = new pika.ConnectionParameters({
  host: url.hostname,
  port: url.port || 5672,
  virtual_host: decodeURIComponent(url.pathname.slice(1)) || '/',
  credentials,
});
const connection = await pika.connect(parameters);
const channel = await connection.channel();

await channel.exchange_declare({ exchange: 'hello_exchange', exchange_type: 'direct' });
await channel.queue_declare({ queue: 'hello_queue', durable: true });
await channel.queue_bind({
  queue: 'hello_queue',
  exchange: 'hello_exchange',
  routing_key: 'hello',
});

const callback: pika.MessageCallback<pika.AsyncChannel> = (ch, method, properties, body) => {
  const message = JSON.parse(String(body)) as { data: string };
  console.log(`Received ${message.data} as ${properties.content_type}`);
  ch.basic_ack({ delivery_tag: method.delivery_tag });
};

await channel.basic_consume({ queue: 'hello_queue', on_message_callback: callback });

console.log('Waiting for documents. Press Ctrl+C to stop.');
await channel.start_consuming();
