// Prints each message that reaches the queue.
import * as pika from 'pika-ts';

const connection = new pika.BlockingConnection(process.env.AMQP_URL ?? 'amqp://localhost');
const channel = connection.channel();

// Both programs declare the queue, so either may start first.
channel.queue_declare({ queue: 'hello', durable: true });

const callback: pika.MessageCallback<pika.BlockingChannel> = (ch, method, properties, body) => {
  console.log(`Received ${body}`);
};

channel.basic_consume({ queue: 'hello', on_message_callback: callback, auto_ack: true });

console.log('Waiting for messages. Press Ctrl+C to stop.');
channel.start_consuming();
