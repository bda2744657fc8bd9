// Learns what became of each message: confirmed, or returned because no queue took it.
import * as pika from 'pika-ts';

const connection = await pika.connect(process.env.AMQP_URL ?? 'amqp://localhost');
// Confirms are on by default.
const channel = await connection.channel();

await channel.queue_declare({ queue: 'invoices', durable: true });

for (const routing_key of ['invoices', 'nowhere']) {
  try {
    // On the default exchange this fails if there is no such queue. Other exchanges need `mandatory`.
    await channel.basic_publish({ exchange: '', routing_key, body: 'an invoice' });
    console.log(`To ${routing_key}: confirmed`);
  } catch (error) {
    if (!(error instanceof pika.exceptions.UnroutableError)) throw error;
    console.log(`To ${routing_key}: returned with ${error.messages[0]?.method.reply_text}`);
  }
}

// Much faster: publish many, then wait once. Promise.allSettled would give each one's outcome.
const batch = [];
for (let n = 1; n <= 1000; n++) batch.push(channel.basic_publish('', 'invoices', `invoice ${n}`));
await Promise.all(batch);
console.log('A batch of 1000: confirmed');
await connection.close();
