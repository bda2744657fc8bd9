/** Parked messages: a loop over them, and moving them all back. */
import type { AsyncConnection } from '../async/async-connection.js';
import { ChannelWrongStateError } from '../base/exceptions.js';
import { ignore } from '../base/waiter.js';
import type { Delivery } from '../session/consumer.js';
import { DeadQueueReader } from './dead-queue-reader.js';
import type { ParkedOptions } from './keywords.js';
import { FailedMessage, type ConsumerMessage } from './message.js';
import { parkingOf, restore } from './stored-format.js';

/** What {@link Consumer.parked} yields. `method` has the first exchange and routing key. */
export interface ParkedMessage extends Pick<ConsumerMessage, 'body' | 'properties' | 'method'> {
  /** The body parsed as JSON, or `undefined` if it cannot be. */
  readonly data: unknown;
  /** Why it was parked, or `''` if no `Consumer` put it there. */
  readonly error: string;
  /** How many attempts have failed. It is 0 for a bad body, which the handler never saw. */
  readonly attempts: number;
  /** When it was parked, or `null` if no `Consumer` put it there. */
  readonly parked_at: Date | null;
  /** Moves it back to its queue, with fresh attempts. If that fails, it stays parked. */
  requeue(): Promise<void>;
  /** Deletes it. */
  discard(): Promise<void>;
}

/** How many parked messages `requeueDead` has on their way at a time. */
const REQUEUE_WINDOW = 100;

/** A plain object, so that it can be logged, saved as JSON and destructured. */
function parkedMessage(reader: DeadQueueReader, queue: string, delivery: Delivery): ParkedMessage {
  const attempts = restore(queue, delivery);
  const received = { delivery, failures: 0, checked: null, parsed: null, hasSpareBody: false };
  const content = new FailedMessage(received, reader);
  let outcome: 'requeued' | 'discarded' | null = null;
  const settle = async (wanted: typeof outcome, action: () => unknown): Promise<void> => {
    if (outcome !== null) {
      throw new ChannelWrongStateError(`The message has been ${outcome} already`);
    }
    outcome = wanted;
    try {
      await action();
    } catch (error) {
      outcome = null;
      throw error;
    }
    await reader.flush();
  };
  return {
    body: content.body,
    properties: content.properties,
    method: content.method,
    get data(): unknown {
      return content.data;
    },
    attempts,
    ...parkingOf(queue, delivery[1]),
    requeue: () => settle('requeued', () => reader.requeue(delivery)),
    discard: () => settle('discarded', () => reader.ack(delivery)),
  };
}

export async function* parkedMessages(
  connection: AsyncConnection,
  options: ParkedOptions,
): AsyncGenerator<ParkedMessage, void, undefined> {
  const reader = await DeadQueueReader.open(connection, options);
  try {
    for await (const delivery of reader.read())
      yield parkedMessage(reader, options.queue, delivery);
  } finally {
    await reader.close();
  }
}

/** Moves the messages that are parked now back to their queue. Returns how many it moved. */
export async function requeueDead(
  connection: AsyncConnection,
  options: ParkedOptions,
): Promise<number> {
  const reader = await DeadQueueReader.open(connection, options);
  const moves: Promise<void>[] = [];
  let moved = 0;
  try {
    await reader.checkTarget();
    for await (const delivery of reader.read()) {
      const move = reader.requeue(delivery);
      move.catch(ignore);
      moved++;
      if (moves.push(move) === REQUEUE_WINDOW) await Promise.all(moves.splice(0));
    }
    await Promise.all(moves);
    return moved;
  } finally {
    await reader.close();
  }
}
