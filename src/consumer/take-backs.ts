/** What follows when the broker takes a `Consumer`'s messages back: with a channel, or for an ack timeout. */
import { CallTimeout } from '../base/exceptions.js';
import { now } from '../base/timers.js';
import { isAckTimeout } from '../protocol/refusals.js';
import type { Delivery, Holder } from '../session/consumer.js';
import type { Entry } from './attempt.js';
import { FailedAttempt } from './failures.js';
import { RABBITMQ_4_3 } from './handover.js';
import type { Parts } from './suspects.js';

export class TakeBacks implements Holder {
  constructor(private readonly parts: Parts) {}

  get needsOrder(): boolean {
    const { order_by, exclusive } = this.parts.context.options;
    return order_by !== null || (exclusive && this.parts.handover.type === 'quorum');
  }

  dropped(deliveries: readonly Delivery[]): void {
    for (const delivery of deliveries) this.parts.unsettled.dropped(delivery);
  }

  channelLost(error: Error): void {
    const { unsettled } = this.parts;
    if (isAckTimeout(error) && !this.parts.context.isStream) this.timedOut(unsettled.overdue);
    for (const entry of unsettled.entries) unsettled.returned(entry);
  }

  /** The queue is gone or down, and has everything back. Or, from 4.3 on, some acks are overdue. */
  cancelledByBroker(): void {
    const { context, unsettled } = this.parts;
    const { oldest, overdue } = unsettled;
    if (oldest === undefined || context.isStream) return;
    const { internals } = oldest.channel;
    const all = [...unsettled.entries];
    const takeBack = (type: string | null): void => {
      const taken = (type === 'quorum' ? overdue : all).filter((one) => unsettled.entries.has(one));
      if (type === 'quorum') this.timedOut(taken);
      for (const { tag } of taken) internals.takeBack(tag);
      // Those that have not started go too, or they would pass the ones that come again.
      const leaving = new Set([...taken, ...this.parts.scheduler.remove(() => true)]);
      for (const entry of [...leaving].sort((one, other) => one.tag - other.tag)) entry.giveBack();
    };
    const mayTimeOut = internals.release >= RABBITMQ_4_3;
    const type = mayTimeOut ? internals.askType(context.options.queue) : Promise.resolve(null);
    this.parts.holdFor(type.then(takeBack));
  }

  /** Counts and reports an ack timeout. It runs no user code itself. */
  private timedOut(overdue: readonly Entry[]): void {
    // A check that has taken all that time counts as a run.
    for (const entry of overdue)
      if (entry.mode === 'unchecked') entry.startedAt = entry.deliveredAt;
    const running = overdue.filter(({ startedAt }) => startedAt !== null);
    for (const entry of running.length > 0 ? running : overdue.slice(0, 1)) {
      const { deliveredAt, startedAt } = entry;
      const held = now() - deliveredAt;
      const seconds = Math.round(held / 100) / 10;
      const text = `The broker took the message back after ${seconds} s: its ack timeout ran out`;
      const failure = new FailedAttempt(entry, new CallTimeout(text));
      entry.isOverdue = true;
      // It is a failed attempt only if its own handler took most of that time.
      const isSingle = this.parts.context.options.batch === null || entry.mode !== 'shared';
      if (isSingle && startedAt !== null && now() - startedAt > held / 2) entry.failures++;
      void Promise.resolve().then(() => this.parts.failures.report(failure, 'requeued'));
    }
  }
}
