// What the tests of the guarantees share.
import { randomUUID } from 'node:crypto';
import type * as pika from 'pika-ts';
import { failureOf, vhost } from './stage.js';

export const QUORUM = { 'x-queue-type': 'quorum' };
export const STREAM = { 'x-queue-type': 'stream' };
export const FROM_FIRST = { 'x-stream-offset': 'first' };

/** Returns the arguments that send a queue's dead letters to the queue `dead`. */
export const deadLettersTo = (dead: string) => ({
  'x-dead-letter-exchange': '',
  'x-dead-letter-routing-key': dead,
});

/** Returns an error and its chain of causes. */
export function causesOf(error: any): any[] {
  return error === undefined ? [] : [error, ...causesOf(error.cause)];
}

/** Starts a consumer that acks each message, and returns the list that its bodies are added to. */
export async function consumeInto(
  channel: pika.AsyncChannel,
  queue: string,
  keywords = {},
  bodies: string[] = [],
) {
  await channel.basic_consume(
    queue,
    (_channel, { delivery_tag }, _properties, body) => {
      bodies.push(`${body}`);
      channel.basic_ack(delivery_tag);
    },
    keywords,
  );
  return bodies;
}

/** Returns what ends a channel's consumers. The timeout keeps a blocking call from hanging the run. */
export const consumerFailure = (channel: pika.AsyncChannel) =>
  failureOf(() => channel.start_consuming({ timeout: 60 }));

/** Adds a user of the file's virtual host, whose logins the broker can be made to refuse. */
export async function newUser() {
  const name = randomUUID();
  const url = Object.assign(new URL(vhost.url), { username: name, password: 'right' }).href;
  const accept = () => vhost.add_user(name, 'right');
  await accept();
  return { name, url, accept, refuse: () => vhost.add_user(name, 'changed') };
}
