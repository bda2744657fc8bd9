// Sends a JSON document. The login and the virtual host are given as parameters, one by one.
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

const message = JSON.stringify({ data: 'Hello World!' });
const properties = new pika.BasicProperties();
properties.content_type = 'application/json';
properties.delivery_mode = pika.DeliveryMode.Transient;
channel.basic_publish({
  exchange: 'hello_exchange',
  routing_key: 'hello',
  body: message,
  properties,
});
console.log(`Sent ${message}`);
connection.close();
