/** Copies messages between a queue, its holding queues and its dead queue. A copy is always confirmed. */
import type { Buffer } from 'node:buffer';
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { UnroutableError } from '../base/exceptions.js';
import { now } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import type { WaitKeywords } from '../client/calls.js';
import { tracing } from '../client/tracing.js';
import type { BasicProperties } from '../codec/properties.js';
import { isMissing, isTemporary } from '../protocol/refusals.js';
import { discard } from '../service/channels.js';
import type { Delivery } from '../session/consumer.js';
import { CopyChannel } from './copy-channel.js';
import { declare, HoldingQueue } from './holding-queue.js';
import { requeuedProperties, sourceQueue, type Destination } from './stored-format.js';

/** How many parked messages `requeueDead` has on their way at a time. */
const REQUEUE_WINDOW = 100;

/** What a copy needs to know of its message. */
export interface Original {
  readonly channel: AsyncChannel;
  readonly delivery: Delivery;
}

export interface CopyHooks {
  /** Ends the wait for the confirm. */
  readonly signal: AbortSignal;
  /** Is called just before the publish, and throws if the copy is no longer wanted. */
  readonly checkWanted: () => void;
  /** Is called if a holding queue is found to have gone with the copy in it. */
  readonly vanished: () => void;
}

/** Makes one consumer's copies, with no timeout. */
export class Copier {
  private readonly holding = new Map<string, HoldingQueue>();
  /** The declarations that are under way. */
  private readonly declaring = new Map<string, Promise<unknown>>();

  /** Holding queues are watched until `signal` aborts. */
  constructor(
    private readonly connection: AsyncConnection,
    private readonly signal: AbortSignal,
  ) {}

  private get channel(): CopyChannel {
    return CopyChannel.of(this.connection);
  }

  /** Makes one try at a copy, and declares its queue if that is missing. */
  async copy(
    destination: Destination,
    { channel: own, delivery }: Original,
    properties: BasicProperties,
    { signal, checkWanted, vanished }: CopyHooks,
  ): Promise<void> {
    const { queue, delay = 0 } = destination;
    const holding = this.holdingQueueOf(destination);
    const publish = async (channel: AsyncChannel): Promise<void> => {
      checkWanted();
      const dueAt = now() + delay;
      await publishCopy(channel, queue, delivery, properties, { timeout: Infinity, signal });
      holding?.holds({ own, dueAt, vanished });
    };
    await holding?.renew(own);
    try {
      await this.channel.together(own, publish);
    } catch (error) {
      if (!(error instanceof UnroutableError)) throw error;
      holding?.foundMissing();
      await this.declare(destination, own);
      await this.channel.together(own, publish);
    }
  }

  private holdingQueueOf(destination: Destination): HoldingQueue | undefined {
    const { queue, delay } = destination;
    if (delay !== undefined && !this.holding.has(queue)) {
      this.holding.set(queue, new HoldingQueue(destination, delay, this.channel, this.signal));
    }
    return this.holding.get(queue);
  }

  private declare(destination: Destination, own: AsyncChannel): Promise<unknown> {
    const { queue } = destination;
    const declared =
      this.declaring.get(queue) ??
      this.channel
        .alone(own, (channel) => declare(channel, destination))
        .finally(() => this.declaring.delete(queue));
    this.declaring.set(queue, declared);
    return declared;
  }
}

/** Publishes a copy, mandatory, in the trace of the message that it copies. */
export function publishCopy(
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
