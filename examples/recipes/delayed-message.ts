import type * as pika from 'pika-ts';

/** Puts `json` in `queue` once `seconds` have passed. The queue must exist by then. */
export async function publishLater(
  channel: pika.AsyncChannel,
  queue: string,
  json: unknown,
  seconds: number,
) {
  const delay = Math.ceil(seconds * 1000);
  // Only a queue's first message can expire, so each delay has a queue of its own.
  const waiting = `${queue}.delay.${delay}ms`;
  await channel.queue_declare(waiting, {
    durable: true,
    arguments: {
      'x-queue-type': 'quorum',
      'x-message-ttl': delay,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': queue,
      // With these two, the broker keeps the message until `queue` has it.
      'x-dead-letter-strategy': 'at-least-once',
      'x-overflow': 'reject-publish',
    },
  });
  // A new queue takes messages a moment before its TTL applies. These must expire too.
  const expiration = String(Math.max(delay, 10_000));
  await channel.basic_publish('', waiting, { json, properties: { expiration } });
}
