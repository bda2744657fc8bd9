/** Copies messages between a queue, its holding queues and its dead queue. A copy is always confirmed. */
import type { Buffer } from 'node:buffer';
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { UnroutableError } from '../base/exceptions.js';
import { now } from '../base/timers.js';
import type { WaitKeywords } from '../client/calls.js';
import { tracing } from '../client/tracing.js';
import type { BasicProperties } from '../codec/properties.js';
import type { Delivery } from '../session/consumer.js';
import { CopyChannel } from './copy-channel.js';
import { declare, HoldingQueue } from './holding-queue.js';
import type { Destination } from './stored-format.js';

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
