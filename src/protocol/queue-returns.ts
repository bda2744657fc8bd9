/**
 * Works out which publishes to the default exchange have come back, with no copy of any message.
 * There the routing key names one queue, and while that is missing, all its messages come back.
 */
import { UnroutableError } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import type { Waiter } from '../base/waiter.js';
import type { ReturnedMessage } from '../codec/returned-message.js';
import { outcomeUnknown } from './publication.js';

/**
 * The publishes that were in flight to a queue when the first of them came back. A return comes
 * before its own confirm but may pass those of others, so they get their outcomes together.
 */
export class ReturnGroup {
  /** In the order of the publishes. */
  readonly returns: ReturnedMessage[] = [];
  /** By sequence number, for those that are no longer in flight. `null` has its outcome already. */
  private readonly waiters = new Map<number, Waiter<undefined> | null>();

  constructor(
    readonly queue: string,
    private readonly sequences: readonly number[],
  ) {}

  get isComplete(): boolean {
    return this.waiters.size === this.sequences.length;
  }

  add(sequence: number, waiter: Waiter<undefined> | null): void {
    this.waiters.set(sequence, waiter);
  }

  /** If only some have come back, nothing says which. */
  reject(cause?: Error): void {
    const { queue, returns, sequences } = this;
    const unknown =
      returns.length === sequences.length
        ? null
        : outcomeUnknown(
            cause ??
              new Error(
                `${returns.length} of ${sequences.length} messages in flight to queue '${queue}' ` +
                  'came back, as happens when the queue is declared or deleted meanwhile',
              ),
          );
    sequences.forEach((sequence, place) => {
      const waiter = this.waiters.get(sequence);
      waiter?.reject(unknown ?? new UnroutableError(returns.slice(place, place + 1)));
    });
  }
}

/** Knows the queue of each publish in flight that is mandatory by default. */
export class QueueReturns {
  /** By sequence number, from `first` on. `null` is any other publish, or one that has ended. */
  private readonly queues = new Fifo<string | null>();
  private first = 1;
  /** The same by queue, for the numbers below `indexedUpTo`. Only a return brings it up to date. */
  private readonly index = new Map<string, Set<number>>();
  private indexedUpTo = 1;
  private readonly groupsByQueue = new Map<string, ReturnGroup>();
  private readonly groupsBySequence = new Map<number, ReturnGroup>();

  get hasGroups(): boolean {
    return this.groupsByQueue.size > 0;
  }

  /** Notes the next publish. */
  add(queue: string | null): void {
    this.queues.push(queue);
  }

  /** Whether messages to `queue` have come back, and still wait for their outcomes. */
  hasGroup(queue: string): boolean {
    return this.hasGroups && this.groupsByQueue.has(queue);
  }

  /**
   * Takes a return, unless none of its publishes can have caused it. `takeOthers` hands over the
   * other mandatory publishes to the queue, whose returns would look the same.
   */
  returned(message: ReturnedMessage, takeOthers: (queue: string) => number[]): boolean {
    const { exchange, routing_key: queue } = message.method;
    if (exchange !== '') return false;
    let group = this.groupsByQueue.get(queue);
    if (group === undefined) {
      const own = this.inFlightTo(queue);
      if (own === undefined) return false;
      const sequences = [...own, ...takeOthers(queue)].sort((a, b) => a - b);
      group = new ReturnGroup(queue, sequences);
      this.groupsByQueue.set(queue, group);
      for (const sequence of sequences) this.groupsBySequence.set(sequence, group);
    }
    group.returns.push(message);
    return true;
  }

  /** Forgets a publish that is no longer in flight, and returns its group if it has one. */
  settle(sequence: number): ReturnGroup | undefined {
    const { queues } = this;
    const group = sequence < this.indexedUpTo ? this.unindex(sequence) : undefined;
    if (sequence >= this.first) queues.set(sequence - this.first, null);
    for (; queues.at(0) === null; this.first++) queues.shift();
    return group;
  }

  /** Gives a complete group its outcomes. */
  end(group: ReturnGroup, cause?: Error): void {
    this.groupsByQueue.delete(group.queue);
    group.reject(cause);
  }

  private inFlightTo(queue: string): Set<number> | undefined {
    const { queues, first, index } = this;
    const end = first + queues.length;
    for (let sequence = Math.max(first, this.indexedUpTo); sequence < end; sequence++) {
      const name = queues.at(sequence - first);
      if (typeof name === 'string') index.set(name, (index.get(name) ?? new Set()).add(sequence));
    }
    this.indexedUpTo = end;
    return index.get(queue);
  }

  private unindex(sequence: number): ReturnGroup | undefined {
    const queue = sequence < this.first ? null : this.queues.at(sequence - this.first);
    if (typeof queue === 'string') {
      const sequences = this.index.get(queue);
      if (sequences?.delete(sequence) && sequences.size === 0) this.index.delete(queue);
    }
    const group = this.groupsBySequence.get(sequence);
    this.groupsBySequence.delete(sequence);
    return group;
  }
}
