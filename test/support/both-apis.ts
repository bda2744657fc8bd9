// One test body for both APIs. Awaiting a blocking result is harmless, so both go by the promise
// API's types.
import { setTimeout as delay } from 'node:timers/promises';
import { describe, onTestFinished } from 'vitest';
import * as pika from 'pika-ts';
import { uniqueName, vhost } from './stage.js';

export class Api {
  constructor(readonly name: 'blocking' | 'promise') {}

  get blocks() {
    return this.name === 'blocking';
  }

  /** A connection that is closed after the running test. */
  async connect(
    target: pika.ConnectionTarget = vhost.url,
    keywords?: pika.ConnectionKeywords,
    context = { onTestFinished },
  ) {
    const connection = this.blocks
      ? (new pika.BlockingConnection(target, keywords) as unknown as pika.AsyncConnection)
      : await pika.connect(target, keywords);
    context.onTestFinished(() => connection.close());
    return connection;
  }

  /** A connection, a channel, and a new queue that holds `bodies`. */
  async open(bodies: string[] = [], keywords?: pika.ConnectionKeywords) {
    const connection = await this.connect(vhost.url, keywords);
    const channel = await connection.channel();
    const queue = uniqueName();
    await channel.queue_declare(queue);
    for (const body of bodies) await channel.basic_publish('', queue, body);
    // A count can overtake publishes that have no confirm.
    await this.until(connection, async () => (await countOf(channel, queue)) >= bodies.length);
    return { connection, channel, queue };
  }

  /** Lets callbacks run until `isMet`. */
  async until(connection: pika.AsyncConnection, isMet: () => unknown) {
    const deadline = Date.now() + 120_000;
    while (!(await isMet())) {
      if (Date.now() > deadline) throw new Error(`Never met: ${isMet}`);
      if (connection instanceof pika.BlockingConnection) connection.process_data_events(0.02);
      else await delay(10);
    }
  }
}

export function describeBothApis(body: (api: Api) => void) {
  for (const name of ['blocking', 'promise'] as const) describe(name, () => body(new Api(name)));
}

/** `Api.open` for a test of the blocking API alone, with its types. */
export async function openBlocking(bodies: string[] = []) {
  return (await new Api('blocking').open(bodies)) as unknown as {
    connection: pika.BlockingConnection;
    channel: pika.BlockingChannel;
    queue: string;
  };
}

type AnyChannel = pika.AsyncChannel | pika.BlockingChannel;

/** How many messages wait in a queue. */
export async function countOf(channel: AnyChannel, queue: string) {
  const { method } = await (channel as pika.AsyncChannel).queue_declare(queue, { passive: true });
  return method.message_count;
}

/** Empties a queue, and gives the bodies as text. */
export async function takeAll(channel: AnyChannel, queue: string) {
  const bodies: string[] = [];
  for (;;) {
    const [method, , body] = await (channel as pika.AsyncChannel).basic_get(queue, true);
    if (!method) return bodies;
    bodies.push(`${body}`);
  }
}

/** The next message of a queue that must have one. */
export async function takeOne(channel: AnyChannel, queue: string, auto_ack = true) {
  const [method, properties, body] = await (channel as pika.AsyncChannel).basic_get(
    queue,
    auto_ack,
  );
  if (!method) throw new Error(`${queue} is empty`);
  return { method, properties, body };
}
