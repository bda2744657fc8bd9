/**
 * Gives a `Consumer`'s unstarted messages back, for a pause or a close, at the least cost to them.
 * Closing the channel keeps their order, but a quorum queue charges each a delivery. RabbitMQ 4.3
 * charges nothing for a nack, which needs a cancel first, or the message would come straight back.
 */
import type { AsyncChannel } from '../async/async-connection.js';
import { ignore } from '../base/waiter.js';
import { isLocked } from '../protocol/refusals.js';
import { discard } from '../service/channels.js';
import type { QueueType } from '../session/queue-types.js';
import type { Entry } from './attempt.js';
import type { Context } from './failures.js';

/** From this release on, an ack timeout takes back only the overdue, and a nack is not charged. */
export const RABBITMQ_4_3 = 403;

export class Handover {
  /** `null` until the answer matters, since asking logs an error at the broker. */
  type: QueueType | null = null;
  /** What a get has shown. The broker refuses one if the queue has a single active consumer. */
  private refusesGet: boolean | null = null;

  constructor(private readonly context: Context) {}

  async findType({ internals }: AsyncChannel): Promise<QueueType | null> {
    const { queue } = this.context.options;
    this.type ??= internals.hasDeclared(queue, 'quorum')
      ? 'quorum'
      : await internals.askType(queue);
    return this.type;
  }

  /** Whether {@link nackAll} may do its work, as far as is known without asking. */
  mayNack(channel: AsyncChannel): boolean {
    return this.prefersNack(channel) ?? this.hasRoom(channel);
  }

  /** Comes before the last ack of a pause. Held back, that ack leaves room for the get. */
  makeRoom({ channel, tag }: Entry): void {
    const { internals } = channel;
    if (this.prefersNack(channel) !== null) return;
    if (internals.unsettledCount <= this.context.prefetch) internals.holdAck(tag);
  }

  /** Cancels the consumer and nacks what it holds, if that beats a close. It calls `leaving` first. */
  async nackAll(channel: AsyncChannel, leaving: () => void): Promise<void> {
    const { connection, options, inPlace, prefetch, signal } = this.context;
    if (!this.mayNack(channel) || channel.internals.isDown) return;
    if (inPlace && (await this.findType(channel)) !== 'quorum') return;
    let trial: AsyncChannel | undefined;
    try {
      if (this.prefersNack(channel) === null) {
        trial = await connection.channel({ confirm: false, signal });
        trial.internals.expectRefusal();
        if (!this.hasRoom(channel)) return;
      }
      const got = await trial?.basic_get({ queue: options.queue, signal });
      if (got !== undefined) this.refusesGet = false;
      leaving();
      // If the get has found a message, the window was full, and none can be on its way.
      await channel.internals.cancelAndReturn(inPlace && !got?.[0] ? prefetch : 0);
      if (!got?.[0]) return;
      // The queue delivers in the order of the nacks, so this newer message goes back last.
      await channel.basic_qos({ prefetch_count: prefetch, signal }).catch(ignore);
      trial?.basic_nack(got[0].delivery_tag);
      await trial?.close({ signal });
    } catch (error) {
      // After any failure, the close that follows returns the messages.
      if (isLocked(error)) this.refusesGet = true;
    } finally {
      if (trial !== undefined) discard(trial);
    }
  }

  /**
   * Whether a nack is free and keeps the order, or `null` if only a get can tell. It does not with
   * a single active consumer, whose successor starts at the cancel. The broker shows no such successor.
   */
  private prefersNack({ internals }: AsyncChannel): boolean | null {
    const { options, inPlace, isStream } = this.context;
    if (internals.release < RABBITMQ_4_3 || isStream) return false;
    if (!inPlace) return true;
    if (this.refusesGet !== null) return !this.refusesGet;
    if (internals.hasDeclared(options.queue, 'singleActive')) return false;
    return internals.hasDeclared(options.queue, 'quorum') ? true : null;
  }

  /**
   * Whether the get's message fits into the next window, with the others that go back. A quorum queue
   * puts a return behind all earlier ones, so one that is left over would pass them at the next loss.
   */
  private hasRoom({ internals }: AsyncChannel): boolean {
    return internals.unsettledCount < this.context.prefetch;
  }
}
