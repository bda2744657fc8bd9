/**
 * Keeps a holding queue alive while it is in use. A policy's `expires` deletes a queue that has no
 * consumer, with its messages, and of all requests only a get renews a quorum queue.
 */
import type { AsyncChannel } from '../async/async-connection.js';
import { wait } from '../base/abort.js';
import { now } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import { PRECONDITION_FAILED } from '../codec/spec.js';
import { hasCode, isMissing, isTemporary } from '../protocol/refusals.js';
import { isForbidden } from '../service/channels.js';
import type { CopyChannel } from './copy-channel.js';
import type { Destination } from './stored-format.js';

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

  private get hasCopies(): boolean {
    return this.latest !== null && now() < this.latest.dueAt;
  }

  /**
   * Comes before each copy. A get spends a delivery of the first message, so there is at most one in
   * each delay. Every copy then leaves within two delays of a renewal.
   */
  renew(own: AsyncChannel): Promise<void> {
    const interval = Math.max(this.delay, SHORTEST_INTERVAL);
    if (this.renewal === null || now() >= this.renewal.at + interval) {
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
      if (isMissing(error)) this.foundMissing();
      else if (isForbidden(error) || hasCode(error, PRECONDITION_FAILED)) this.refused.add(request);
      else throw error;
    }
  }

  private async watch(): Promise<void> {
    const { queue } = this.destination;
    this.isWatching = true;
    for (let copy = this.latest; copy !== null; copy = this.latest) {
      await wait(Math.max(copy.dueAt - now(), SHORTEST_INTERVAL), this.signal);
      if (this.signal.aborted || this.refused.has('get')) break;
      await this.channel
        .alone(copy.own, (channel) => channel.queue_declare({ queue, passive: true, ...NO_LIMIT }))
        .then(ignore, (error: unknown) => {
          if (isMissing(error) && !isTemporary(error)) this.foundMissing(copy);
        });
      if (this.latest === copy) this.latest = null;
    }
    this.isWatching = false;
  }
}

export function declare(channel: AsyncChannel, destination: Destination): Promise<unknown> {
  const { queue, arguments: table } = destination;
  return channel.queue_declare({ queue, durable: true, arguments: table, ...NO_LIMIT });
}
