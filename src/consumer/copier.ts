/** Copies messages between a queue, its holding queues and its dead queue. A copy is always confirmed. */
import type { Buffer } from 'node:buffer';
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { UnroutableError } from '../base/exceptions.js';
import { ignore } from '../base/waiter.js';
import type { WaitKeywords } from '../client/calls.js';
import { tracing } from '../client/tracing.js';
import type { BasicProperties } from '../codec/properties.js';
import { isMissing, isTemporary } from '../protocol/refusals.js';
import { discard, ensureQueue } from '../service/channels.js';
import { runAwaiting } from '../service/steps.js';
import type { Delivery } from '../session/consumer.js';
import { requeuedProperties, sourceQueue, type Destination } from './stored-format.js';

/** How many parked messages `requeueDead` has on their way at a time. */
const REQUEUE_WINDOW = 100;

/**
 * Copies on a channel of its own, with no timeout. A refusal closes a channel and an alarm stalls
 * it, and neither should return the consumer's messages to their queue.
 */
export class Copier {
  private channel: Promise<AsyncChannel> | null = null;
  /** The queues that exist, or are being declared. */
  private readonly queues = new Map<string, Promise<void>>();
  private readonly limits: WaitKeywords;

  /** The copier's channel is closed when `signal` aborts. */
  constructor(
    private readonly connection: AsyncConnection,
    signal: AbortSignal,
  ) {
    this.limits = { timeout: Infinity, signal };
    signal.addEventListener('abort', () => void this.channel?.then(discard, ignore));
  }

  /** Makes one try at a copy, and declares its queue if need be. */
  async copy(
    destination: Destination,
    delivery: Delivery,
    properties: BasicProperties,
    signal: AbortSignal,
  ): Promise<void> {
    const { queue } = destination;
    for (let isFirst = true; ; isFirst = false) {
      const declared = this.queues.get(queue) ?? this.declare(destination);
      await declared;
      try {
        const limits = { timeout: Infinity, signal };
        return await publishCopy(await this.open(), queue, delivery, properties, limits);
      } catch (error) {
        if (!(error instanceof UnroutableError)) throw error;
        // The queue has been deleted since it was declared.
        if (this.queues.get(queue) === declared) this.queues.delete(queue);
        if (!isFirst) throw error;
      }
    }
  }

  private declare({ queue, arguments: table }: Destination): Promise<void> {
    const declared = runAwaiting(ensureQueue(this.connection, queue, () => this.limits, table));
    this.queues.set(queue, declared);
    declared.catch(() => this.queues.delete(queue));
    return declared;
  }

  private async open(): Promise<AsyncChannel> {
    const known = this.channel;
    const channel = await known?.catch(ignore);
    if (channel?.is_open) return channel;
    if (this.channel !== known) return this.channel as Promise<AsyncChannel>;
    if (channel) discard(channel);
    return (this.channel = this.connection.channel(this.limits).then((opened) => {
      // A copy that is lost at exit has an original that is still unacked.
      opened.internals.skipExitCheck();
      return opened;
    }));
  }
}

/** Publishes a copy, mandatory, in the trace of the message that it copies. */
function publishCopy(
  channel: AsyncChannel,
  queue: string,
  delivery: readonly [unknown, BasicProperties, Buffer],
  properties: BasicProperties,
  limits: WaitKeywords,
): Promise<void> {
  const [, original, body] = delivery;
  const publish = (): Promise<void> =>
    channel.basic_publish('', queue, body, { properties, mandatory: true, ...limits });
  return tracing.tracer?.resume(original, publish) ?? publish();
}

/** Moves the messages that are in `dead` now back to `queue`. Returns how many it moved. */
export async function requeueDead(
  connection: AsyncConnection,
  queue: string,
  dead: string,
  limits: WaitKeywords,
): Promise<number> {
  const channel = await connection.channel(limits);
  const moves: Promise<void>[] = [];
  let moved = 0;
  try {
    if (await channel.is_stream(queue, limits)) {
      throw new TypeError(`'${queue}' is a stream: all its readers would get the messages again`);
    }
    for (let left = await countParked(channel, dead, limits); left > 0; left--) {
      const got = await channel.basic_get({ queue: dead, ...limits });
      if (got[0] === null) break;
      const [{ delivery_tag }, original] = got;
      // Another queue's message stays unacked, and goes back when the channel closes.
      if ((sourceQueue(original) ?? queue) !== queue) continue;
      const properties = requeuedProperties(queue, original);
      const move = publishCopy(channel, queue, got, properties, limits).then(() => {
        channel.basic_ack(delivery_tag);
        moved++;
      });
      move.catch(ignore);
      if (moves.push(move) === REQUEUE_WINDOW) await Promise.all(moves.splice(0));
    }
    await Promise.all(moves);
    await channel.close(limits);
    return moved;
  } finally {
    discard(channel);
  }
}

async function countParked(
  channel: AsyncChannel,
  dead: string,
  limits: WaitKeywords,
): Promise<number> {
  try {
    const { method } = await channel.queue_declare({ queue: dead, passive: true, ...limits });
    if (await channel.is_stream(dead, limits)) {
      throw new TypeError(`'${dead}' is a stream, from which no message can be taken`);
    }
    return method.message_count;
  } catch (error) {
    // The dead queue is declared only when a first message is parked.
    if (isMissing(error) && !isTemporary(error)) return 0;
    throw error;
  }
}
