// What the tests of Consumer share.
import * as pika from 'pika-ts';
import type { TestContext } from 'vitest';
import { gate, until, type Stage } from '../../support/stage.js';

export const QUORUM = { 'x-queue-type': 'quorum' };
export const STREAM = { 'x-queue-type': 'stream' };
export const FROM_START = { arguments: { 'x-stream-offset': 'first' } };
/** One delay, so that a test makes the broker create one holding queue. */
export const quickly = (attempts: number) => ({ attempts, initial_delay: 0.01, max_delay: 0.01 });

/** For a connection that cannot be made patient: a busy broker can take longer over this than a retry waits. */
export async function declareHolding(stage: Stage, queue: string, milliseconds: number) {
  await (
    await stage.side()
  ).queue_declare(`${queue}.retry.${milliseconds}ms`, {
    durable: true,
    arguments: {
      ...QUORUM,
      'x-message-ttl': milliseconds,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': queue,
      'x-dead-letter-strategy': 'at-least-once',
      'x-overflow': 'reject-publish',
    },
  });
}

export function fail(text = 'It broke'): never {
  throw new Error(text);
}

/** Starts a consumer whose failures are collected. */
export async function consume(
  t: TestContext,
  connection: pika.AsyncConnection,
  queue: string,
  handler: (message: any) => unknown,
  keywords: object = {},
) {
  const failures: { error: any; message: pika.ConsumerMessage; outcome: string }[] = [];
  const consumer = await pika.Consumer.start(connection, queue, handler, {
    on_error: (error, message, outcome) => failures.push({ error, message, outcome }),
    ...keywords,
  });
  t.onTestFinished(() => consumer.close({ timeout: 0 }).catch(() => {}));
  return {
    consumer,
    failures,
    outcomes: () => failures.map(({ outcome }) => outcome),
    /** Waits until the consumer has these counts. */
    counted: (wanted: Partial<pika.ConsumerStats>) =>
      t.expect.poll(() => consumer.stats()).toMatchObject(wanted),
  };
}

/** Takes every message out of a queue. */
export async function takeAll(stage: Stage, queue: string) {
  const channel = await stage.side();
  const messages: { body: string; properties: pika.BasicProperties; headers: any }[] = [];
  for (;;) {
    const [method, properties, body] = await channel.basic_get(queue, true);
    if (method === null) return messages;
    messages.push({ body: `${body}`, properties, headers: properties.headers });
  }
}

export const bodiesIn = async (stage: Stage, queue: string) =>
  (await takeAll(stage, queue)).map(({ body }) => body);

/** A handler whose calls wait until the test lets them end. */
export function held() {
  const [messages, release] = [[] as pika.ConsumerMessage[], gate()];
  return {
    messages,
    release: release.open,
    handler: (message: pika.ConsumerMessage) => (messages.push(message), release),
    started: (count: number) => until(() => messages.length >= count),
  };
}
