import { NackError, UnroutableError } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import type { Waiter } from '../base/waiter.js';
import type { ReturnedMessage } from '../codec/returned-message.js';
import { isMandatory, outcomeUnknown, type Publication, type Snapshot } from './publication.js';
import { QueueReturns } from './queue-returns.js';
import { ReturnMatcher } from './returns.js';

/** The publishes of one channel that await the broker's ack or nack. */
export class ConfirmTracker {
  /** By sequence number, from `first` on. Confirms come in any order, and leave `null` behind. */
  private readonly window = new Fifo<Waiter<undefined> | null>();
  private first = 1;
  /** A publish that asks to be mandatory is known by its content, and any other by its queue. */
  private readonly returns = new ReturnMatcher();
  private readonly queueReturns = new QueueReturns();
  /** How many publishes are in flight. */
  size = 0;

  /** Whether publishes may be waiting for a confirm that is not the last: see {@link holdsBack}. */
  get hasGroups(): boolean {
    return this.queueReturns.hasGroups;
  }

  /** `copy` is the message itself, if its call has made it mandatory. */
  add(waiter: Waiter<undefined>, publication: Publication, copy: Snapshot | null): void {
    if (copy !== null) this.returns.watch(this.first + this.window.length, copy);
    this.queueReturns.add(publication.mandatoryByDefault ? publication.routingKey : null);
    this.window.push(waiter);
    this.size++;
  }

  /** Whether the return of `publication` could be taken for that of one in flight. */
  holdsBack(publication: Publication): boolean {
    if (!isMandatory(publication)) return false;
    if (publication.exchange === '' && this.queueReturns.hasGroup(publication.routingKey))
      return true;
    return publication.mandatory === true && this.returns.hasTwinOf(publication);
  }

  returned(message: ReturnedMessage): void {
    const isTaken = this.queueReturns.returned(message, (queue) => this.returns.takeFor(queue));
    if (!isTaken) this.returns.returned(message);
  }

  /** Applies the broker's ack or nack. Returns how many publishes have succeeded by it. */
  confirm(tag: number, multiple: boolean, accepted: boolean): number {
    let succeeded = 0;
    const { window } = this;
    const named = tag - this.first;
    const last = multiple && tag === 0 ? window.length - 1 : Math.min(named, window.length - 1);
    for (let index = multiple ? 0 : Math.max(named, 0); index <= last; index++) {
      const waiter = window.at(index);
      if (!waiter) continue;
      window.set(index, null);
      this.size--;
      const returned =
        this.returns.size === 0 ? undefined : this.returns.settle(this.first + index);
      const isInGroup = this.leaveToGroup(this.first + index, accepted ? waiter : null);
      if (!accepted) waiter.reject(new NackError(returned ? [returned] : []));
      else if (returned) waiter.reject(new UnroutableError([returned]));
      else if (!isInGroup) {
        succeeded++;
        waiter.resolve(undefined);
      }
    }
    for (; window.at(0) === null; this.first++) window.shift();
    return succeeded;
  }

  /**
   * No more confirms will come. If the broker refused a publish and only one is in flight, that
   * is the one; in every other case nobody can say which messages it took.
   */
  fail(error: Error, publishRefused: boolean): void {
    const outcome = publishRefused && this.size === 1 ? error : outcomeUnknown(error);
    this.size = 0;
    this.window.takeAll().forEach((waiter, index) => {
      if (waiter === null || this.leaveToGroup(this.first + index, waiter, error)) return;
      const returned = this.returns.settle(this.first + index);
      waiter.reject(returned ? new UnroutableError([returned]) : outcome);
    });
  }

  /** Ends a publish's flight. Returns whether it is in a group of returns, which answers `waiter`. */
  private leaveToGroup(sequence: number, waiter: Waiter<undefined> | null, cause?: Error): boolean {
    const group = this.queueReturns.settle(sequence);
    if (group === undefined) return false;
    group.add(sequence, waiter);
    if (group.isComplete) this.queueReturns.end(group, cause);
    return true;
  }
}
