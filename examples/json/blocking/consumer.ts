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
const connection = new pika.BlockingConnection(parameters);
const channel = connection.channel();

channel.exchange_declare({ exchange: 'hello_exchange', exchange_type: 'direct' });
channel.queue_declare({ queue: 'hello_queue', durable: true });
channel.queue_bind({ queue: 'hello_queue', exchange: 'hello_exchange', routing_key: 'hello' });

const callback: pika.MessageCallback<pika.BlockingChannel> = (ch, method, properties, body) => {
  const message = JSON.parse(String(body)) as { data: string };
  console.log(`Received ${message.data} as ${properties.content_type}`);
  ch.basic_ack({ delivery_tag: method.delivery_tag });
};

channel.basic_consume({ queue: 'hello_queue', on_message_callback: callback });

console.log('Waiting for documents. Press Ctrl+C to stop.');
channel.start_consuming();
