// Sends one message to a queue.
import * as pika from 'pika-ts';

const connection = await pika.connect(process.env.AMQP_URL ?? 'amqp://localhost');
const channel = await connection.channel();

await channel.queue_declare({ queue: 'hello', durable: true });

// The default exchange, '', routes to the queue that the key names.
await channel.basic_publish({ exchange: '', routing_key: 'hello', body: 'Hello World!' });
console.log('Sent Hello World!');
await connection.close();
