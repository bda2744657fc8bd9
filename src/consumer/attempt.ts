/** What a `Consumer` keeps for an unsettled delivery, and for one call of its handler. */
import type { AsyncChannel } from '../async/async-connection.js';
import { onAbort } from '../base/abort.js';
import { CallTimeout } from '../base/exceptions.js';
import type { Linked, LinkedSet } from '../base/linked-set.js';
import { clearTimer, setTimer } from '../base/timers.js';
import type { Delivery } from '../session/consumer.js';
import { Message, type Received } from './message.js';
import type { Past } from './redeliveries.js';
import type { Timed } from './running-handlers.js';
import type { Schedulable } from './scheduler.js';

/** What the entries of one consumer share. */
export interface EntryHost {
  /** Set for a stream, which delivers nothing again: its messages are of use until this aborts. */
  readonly streamSignal: AbortSignal | null;
  readonly unsettled: { readonly entries: LinkedSet<Entry>; returned(entry: Entry): void };
  /** The broker has just taken an entry back. */
  readonly takenBack: () => void;
}

/** A delivery that is not settled yet. */
export class Entry implements Received, Schedulable, Linked<Entry> {
  mode: Schedulable['mode'] = 'shared';
  key: unknown = undefined;
  place = 0;
  heapIndex = 0;
  earlier: Entry | null = null;
  later: Entry | null = null;
  checked: Received['checked'] = null;
  parsed: Received['parsed'] = null;
  hasSpareBody = false;
  /** `null` if this is its first delivery, or until its counts have been read. */
  past: Past | null = null;
  /** When its handler started, while that is running. A check that may be at fault counts too. */
  startedAt: number | null = null;
  /** Whether it has gone back for an ack timeout, which has been reported. */
  isOverdue = false;
  /** When its wait for a batch began. */
  arrivedAt: number;
  readonly tag: number;
  private isGivenBack = false;
  private deliverySignal: AbortSignal | undefined = undefined;

  constructor(
    private readonly host: EntryHost,
    readonly channel: AsyncChannel,
    readonly delivery: Delivery,
    readonly deliveredAt: number,
    public failures: number,
  ) {
    this.tag = delivery[0].delivery_tag;
    this.arrivedAt = deliveredAt;
    host.unsettled.entries.add(this);
  }

  /** Aborts when work on this message is of no use. It is made on first use. */
  get signal(): AbortSignal {
    if (this.host.streamSignal !== null) return this.host.streamSignal;
    if (this.deliverySignal === undefined) {
      this.deliverySignal = this.channel.delivery_signal(this.tag);
      this.deliverySignal.addEventListener('abort', this.host.takenBack);
    }
    return this.deliverySignal;
  }

  /** Returns `false` if the message will be delivered again all the same. */
  ack(): boolean {
    if (this.isGivenBack) return false;
    this.host.unsettled.entries.delete(this);
    return this.channel.basic_ack(this.tag) || this.host.streamSignal !== null;
  }

  /** Returns the message to its queue. After the broker's cancel, it still expects this. */
  giveBack(): void {
    if (this.isGivenBack) return;
    this.isGivenBack = true;
    this.host.unsettled.returned(this);
    this.channel.basic_nack(this.tag);
  }
}

/** One call of the handler, for a message or a batch. */
export class Attempt implements Timed {
  startedAt = 0;
  slot = 0;
  /** Set after a timeout. It resolves when the handler has ended after all. */
  lateEnd: Promise<unknown> | undefined = undefined;
  private controller: AbortController | undefined = undefined;
  private stopWatching: (() => void) | undefined = undefined;
  private isOver = false;

  constructor(readonly entries: Entry[]) {}

  get first(): Entry {
    return this.entries[0] as Entry;
  }

  /** Made on first use, since many handlers never ask. */
  get signal(): AbortSignal {
    if (this.controller !== undefined) return this.controller.signal;
    const controller = (this.controller = new AbortController());
    if (this.isOver) return controller.signal;
    const source = this.first.signal;
    if (source.aborted) controller.abort(source.reason);
    else this.stopWatching = onAbort(source, () => controller.abort(source.reason));
    return controller.signal;
  }

  messages(): Message[] {
    return this.entries.map((entry) => new Message(entry, this));
  }

  /** Returns a promise of the handler's outcome, which rejects after `seconds` at the latest. */
  limit(result: PromiseLike<unknown>, seconds: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const timer = setTimer(() => {
        const error = new CallTimeout(`The handler did not finish within ${seconds} s`);
        this.lateEnd = ended;
        reject(error);
        (this.controller ??= new AbortController()).abort(error);
      }, seconds * 1000);
      const ended = new Promise((follow) => follow(result))
        .then(resolve, reject)
        .then(() => clearTimer(timer));
    });
  }

  end(): void {
    this.isOver = true;
    this.stopWatching?.();
  }
}
