import { NackError, UnroutableError } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import type { Waiter } from '../base/waiter.js';
import type { ReturnedMessage } from '../codec/returned-message.js';
import { outcomeUnknown, type Publication, type Snapshot } from './publication.js';
import { ReturnMatcher } from './returns.js';

/** The publishes of one channel that await the broker's ack or nack. */
export class ConfirmTracker {
  /** By sequence number, from `first` on. Confirms come in any order, and leave `null` behind. */
  private readonly window = new Fifo<Waiter<undefined> | null>();
  private first = 1;
  private readonly returns = new ReturnMatcher();
  /** How many publishes are in flight. */
  size = 0;

  /** `mandatory` is the message itself, if the broker may send it back. */
  add(waiter: Waiter<undefined>, mandatory: Snapshot | null): void {
    if (mandatory !== null) this.returns.watch(this.first + this.window.length, mandatory);
    this.window.push(waiter);
    this.size++;
  }

  hasTwinOf(publication: Publication): boolean {
    return this.returns.hasTwinOf(publication);
  }

  returned(message: ReturnedMessage): void {
    this.returns.returned(message);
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
      if (!accepted) waiter.reject(new NackError(returned ? [returned] : []));
      else if (returned) waiter.reject(new UnroutableError([returned]));
      else {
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
      const returned = this.returns.settle(this.first + index);
      waiter?.reject(returned ? new UnroutableError([returned]) : outcome);
    });
  }
}
