import { Fifo } from '../base/fifo.js';
import type { Caller } from '../base/waiter.js';
import type { ChannelCore } from '../protocol/channel-core.js';
import { notSent } from '../protocol/publication.js';

/** A user's call, ready to be sent on whichever instance of its channel is open. */
export interface Operation {
  readonly caller: Pick<Caller<unknown>, 'done' | 'withdraw' | 'reject'>;
  /** For a publish, the bytes of memory that it takes. For a request, 0. */
  readonly size: number;
  /** Whether it is still sent after its caller has given up, because later calls build on it. */
  readonly survivesTimeout?: boolean;
  /** Whether it must wait although the channel is ready. This may start the work that it awaits. */
  mustWait?(core: ChannelCore): boolean;
  run(core: ChannelCore): void;
  /** Called if it will never be run. */
  dropped?(): void;
}

/** What a channel's publisher, requests, consumers and deliveries need of the channel. */
export interface SendingChannel {
  /** The channel's instance on the broker, if it has one. */
  readonly core: ChannelCore | null;
  readonly sendQueue: SendQueue;
  /** Adds an operation to the send queue, and sends what can be sent. */
  submit(operation: Operation): void;
  /** Whether what `error` cut short may be sent again on the next connection. */
  mayRepeat(error: unknown): boolean;
  /** Whether `error` closed the channel over something else than the request that it cut short. */
  wasBystanderTo(error: Error): boolean;
}

/** Returns a caller for an operation that no call waits for. */
export function noCaller(failed: () => void = () => undefined): Operation['caller'] {
  return { done: false, withdraw: null, reject: failed };
}

/** A withdrawn operation leaves `null` in its entry, which is cheaper than finding the entry. */
interface Entry {
  operation: Operation | null;
}

/** The calls of one channel that cannot be sent yet, in the order in which they were made. */
export class SendQueue {
  publishCount = 0;
  private readonly entries = new Fifo<Entry>();
  /** Calls to repeat after a lost connection or an unrelated close. They go before all others. */
  private repeats: { turn: number; entry: Entry }[] = [];
  private turns = 0;

  constructor(
    private readonly memory: { queuedBytes: number },
    /** Called when a call has given up, which may let those behind it go. */
    private readonly withdrawn: () => void,
  ) {}

  get isEmpty(): boolean {
    return this.entries.length === 0 && this.repeats.length === 0;
  }

  add(operation: Operation): void {
    this.entries.push(this.enter(operation));
  }

  /** Numbers a call that is being sent, so that it keeps its place if it has to be repeated. */
  nextTurn(): number {
    return this.turns++;
  }

  /** Adds a call that has been sent before, in that `turn`, and may have arrived. */
  repeat(operation: Operation, turn: number): void {
    this.repeats.push({ turn, entry: this.enter(operation) });
  }

  first(): Operation | undefined {
    const { entries } = this;
    if (this.repeats.length > 0) {
      const repeats = this.repeats.splice(0).sort((a, b) => a.turn - b.turn);
      for (const entry of [...repeats.map((item) => item.entry), ...entries.takeAll()]) {
        entries.push(entry);
      }
    }
    while (entries.at(0)?.operation === null) entries.shift();
    return entries.at(0)?.operation ?? undefined;
  }

  /** Removes the operation that {@link first} returned. */
  shift(): void {
    this.leave(this.entries.shift() as Entry);
  }

  /** Rejects every call. */
  fail(error: Error): void {
    for (let operation = this.first(); operation !== undefined; operation = this.first()) {
      this.shift();
      operation.dropped?.();
      operation.caller.reject(operation.size > 0 ? notSent(error) : error);
    }
  }

  private enter(operation: Operation): Entry {
    const entry: Entry = { operation };
    this.memory.queuedBytes += operation.size;
    this.publishCount += Math.sign(operation.size);
    if (operation.survivesTimeout) return entry;
    operation.caller.withdraw = (): void => {
      this.leave(entry);
      operation.dropped?.();
      this.first();
      this.withdrawn();
    };
    return entry;
  }

  private leave(entry: Entry): void {
    const operation = entry.operation as Operation;
    entry.operation = null;
    operation.caller.withdraw = null;
    this.memory.queuedBytes -= operation.size;
    this.publishCount -= Math.sign(operation.size);
  }
}
