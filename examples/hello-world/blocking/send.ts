// Sends one message to a queue.
import * as pika from 'pika-ts';

const connection = new pika.BlockingConnection(process.env.AMQP_URL ?? 'amqp://localhost');
const channel = connection.channel();

channel.queue_declare({ queue: 'hello', durable: true });

// The default exchange, '', routes to the queue that the key names.
channel.basic_publish({ exchange: '', routing_key: 'hello', body: 'Hello World!' });
console.log('Sent Hello World!');
connection.close();
