// Prints each message that reaches the queue.
import * as pika from 'pika-ts';

const connection = await pika.connect(process.env.AMQP_URL ?? 'amqp://localhost');
const channel = await connection.channel();

// Both programs declare the queue, so either may start first.
await channel.queue_declare({ queue: 'hello', durable: true });

const callback: pika.MessageCallback<pika.AsyncChannel> = (ch, method, properties, body) => {
  console.log(`Received ${body}`);
};

await channel.basic_consume({ queue: 'hello', on_message_callback: callback, auto_ack: true });

console.log('Waiting for messages. Press Ctrl+C to stop.');
await channel.start_consuming();
