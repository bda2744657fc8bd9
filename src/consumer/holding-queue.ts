/**
 * Keeps a holding queue alive while it is in use. A policy's `expires` deletes a queue that has no
 * consumer, with its messages, and of all requests only a get renews a quorum queue.
 */
import type { AsyncChannel } from '../async/async-connection.js';
import { wait } from '../base/abort.js';
import { now } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import { PRECONDITION_FAILED } from '../codec/spec.js';
import { hasCode, isGone, isTemporary } from '../protocol/refusals.js';
import { isForbidden } from '../service/channels.js';
import type { CopyChannel } from './copy-channel.js';
import { SHORTEST_EXPIRATION, type Destination } from './stored-format.js';

/** The fewest milliseconds between two renewals, or two looks for the queue. */
const SHORTEST_INTERVAL = 250;
const NO_LIMIT = { timeout: Infinity };

/** The latest copy that went to the queue. */
export interface HeldCopy {
  readonly own: AsyncChannel;
  /** It is in the queue at least until then. */
  readonly dueAt: number;
  readonly vanished: () => void;
}

export class HoldingQueue {
  private renewal: { readonly at: number; readonly done: Promise<void> } | null = null;
  private latest: HeldCopy | null = null;
  private isWatching = false;
  /** What the broker has refused for good: an operator made the queue, perhaps in another way. */
  private readonly refused = new Set<'declare' | 'get'>();

  constructor(
    private readonly destination: Destination,
    private readonly delay: number,
    private readonly channel: CopyChannel,
    private readonly signal: AbortSignal,
  ) {}

  private get interval(): number {
    return Math.max(this.delay, SHORTEST_INTERVAL);
  }

  private get hasCopies(): boolean {
    return this.latest !== null && now() < this.latest.dueAt;
  }

  /**
   * Comes before each copy. A get spends a delivery of the first message, so there is at most one in
   * each delay. Every copy then leaves within two delays of a renewal.
   */
  renew(own: AsyncChannel): Promise<void> {
    if (this.renewal === null || now() >= this.renewal.at + this.interval) {
      this.renewal = { at: now(), done: this.declareAndGet(own) };
      this.renewal.done.catch(() => (this.renewal = null));
    }
    return this.renewal.done;
  }

  /** Notes a confirmed copy, and sees to it that the queue is looked for when the copy is due. */
  holds(copy: HeldCopy): void {
    this.latest = copy;
    if (!this.isWatching) void this.watch();
  }

  /** The broker has no such queue. Reports that, if a copy of ours should be in it. */
  foundMissing(copy = this.hasCopies ? this.latest : null): void {
    if (this.latest !== null) copy?.vanished();
    this.latest = null;
  }

  private async declareAndGet(own: AsyncChannel): Promise<void> {
    const { queue } = this.destination;
    // While it has copies, a declaration would hide that it has vanished.
    if (!this.hasCopies) await this.ask('declare', own, (one) => declare(one, this.destination));
    await this.ask('get', own, async (channel) => {
      const [method] = await channel.basic_get({ queue, ...NO_LIMIT });
      if (method !== null) channel.basic_nack(method.delivery_tag);
    });
  }

  private async ask(
    request: 'declare' | 'get',
    own: AsyncChannel,
    use: (channel: AsyncChannel) => Promise<unknown>,
  ): Promise<void> {
    if (this.refused.has(request)) return;
    try {
      await this.channel.alone(own, use);
    } catch (error) {
      if (isTemporary(error)) throw error;
      if (isGone(error)) this.foundMissing();
      else if (isForbidden(error) || hasCode(error, PRECONDITION_FAILED)) this.refused.add(request);
      else throw error;
    }
  }

  private async watch(): Promise<void> {
    this.isWatching = true;
    for (let copy = this.latest; copy !== null; copy = this.latest) {
      await this.follow(copy).catch(ignore);
      if (this.latest === copy) this.latest = null;
    }
    this.isWatching = false;
  }

  /**
   * Looks for the queue when `copy` is due. A copy that reached a new queue before its TTL applied stays
   * until its own expiration, and holds up the rest. So while messages are late, it renews the queue.
   */
  private async follow(copy: HeldCopy): Promise<void> {
    const lateUntil = copy.dueAt - this.delay + SHORTEST_EXPIRATION;
    let left = await this.countAfter(Math.max(copy.dueAt - now(), SHORTEST_INTERVAL), copy);
    while (left > 0 && this.latest === copy && now() < lateUntil) {
      left = await this.countAfter(this.interval, copy);
      if (left > 0) await this.renew(copy.own);
    }
  }

  /** Returns how many messages the queue has after `milliseconds`. */
  private async countAfter(milliseconds: number, copy: HeldCopy): Promise<number> {
    const { queue } = this.destination;
    await wait(milliseconds, this.signal);
    if (this.signal.aborted || this.refused.has('get')) return 0;
    try {
      const { method } = await this.channel.alone(copy.own, (channel) =>
        channel.queue_declare({ queue, passive: true, ...NO_LIMIT }),
      );
      return method.message_count;
    } catch (error) {
      if (isGone(error)) this.foundMissing(copy);
      return 0;
    }
  }
}

export function declare(channel: AsyncChannel, destination: Destination): Promise<unknown> {
  const { queue, arguments: table } = destination;
  return channel.queue_declare({ queue, durable: true, arguments: table, ...NO_LIMIT });
}
