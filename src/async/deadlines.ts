/** The promise API's calls, and the timeouts that they wait under. */
import { watchLimits } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { LinkedSet } from '../base/linked-set.js';
import { Call } from '../client/adapter.js';
import type { Session } from '../session/session.js';
import { Work } from './work.js';

/** Seconds for which a call waits for the broker, unless it says otherwise. */
export const DEFAULT_TIMEOUT = 60;

const NOT_STARTED = -1;

/** Set by the one executor that every call's promise shares, which spares each a closure. */
let settleLatest: (value: never) => void;
function capture(resolve: (value: never) => void): void {
  settleLatest = resolve;
}

/** A call whose outcome is a promise. */
export class PromisedCall<T> extends Call<T> {
  readonly promise = new Promise<T>(capture);
  private readonly settle = settleLatest as (value: T | Promise<T>) => void;
  /** When its default timeout is over, and its neighbours in {@link Deadlines}. */
  deadline = 0;
  earlier: PromisedCall<unknown> | null = null;
  later: PromisedCall<unknown> | null = null;
  private stopWatching: (() => void) | null = null;
  private deadlines: Deadlines | null = null;

  /** Has the call give up when its time is over or the signal aborts. */
  limit(deadlines: Deadlines, timeout: number | null, signal: AbortSignal | null): void {
    if (this.done) return;
    this.deadlines = deadlines;
    deadlines.add(this as PromisedCall<unknown>, timeout === null);
    if (timeout !== null || signal !== null) this.watch(deadlines, timeout ?? Infinity, signal);
  }

  private watch(deadlines: Deadlines, seconds: number, signal: AbortSignal | null): void {
    this.stopWatching = watchLimits(
      seconds,
      signal,
      () => this.timedOut(seconds),
      (reason) => deadlines.giveUp(this as PromisedCall<unknown>, reason),
    );
  }

  protected succeed(value: T): void {
    this.release();
    this.settle(value);
  }

  protected fail(error: unknown): void {
    this.release();
    this.settle(rejectionAtCallSite(error));
  }

  private release(): void {
    this.deadlines?.remove(this as PromisedCall<unknown>);
    this.stopWatching?.();
  }
}

/**
 * The calls that are waiting. Those with the default timeout are due in the order in which they
 * were made, so a linked list and one timer do for any number of them.
 */
export class Deadlines {
  /** How many calls are waiting, with whatever timeout. */
  waiting = 0;
  private readonly calls = new LinkedSet<PromisedCall<unknown>>();

  constructor(
    private readonly session: Session,
    /** Called when a call has given up, which may leave something to send. */
    private readonly gaveUp: () => void,
  ) {}

  get next(): number {
    return this.calls.first?.deadline ?? Infinity;
  }

  add(call: PromisedCall<unknown>, hasDefaultTimeout: boolean): void {
    this.waiting++;
    if (!hasDefaultTimeout) return;
    call.deadline = NOT_STARTED;
    this.calls.add(call);
  }

  /** Starts the timeouts of this tick's calls, which so share one look at the clock. */
  startClocks(): void {
    if (this.calls.last?.deadline !== NOT_STARTED) return;
    const deadline = Math.ceil(this.session.now()) + DEFAULT_TIMEOUT * 1000;
    let call: PromisedCall<unknown> | null = this.calls.last;
    for (; call?.deadline === NOT_STARTED; call = call.earlier) call.deadline = deadline;
  }

  remove(call: PromisedCall<unknown>): void {
    this.waiting--;
    this.calls.delete(call);
  }

  expire(now: number): void {
    // An error in a loop's body ends the loop, and the library cannot retry a body. So while one
    // runs, an alarm suspends default timeouts.
    if (this.next <= now && this.session.blockedBy !== null && Work.isInLoopBody) {
      for (const call of this.calls) call.deadline = NOT_STARTED;
    }
    this.startClocks();
    const { calls } = this;
    while (calls.first !== null && calls.first.deadline <= now) {
      this.giveUp(calls.first, calls.first.timedOut(DEFAULT_TIMEOUT));
    }
  }

  giveUp(call: PromisedCall<unknown>, reason: unknown): void {
    call.giveUp(reason);
    this.gaveUp();
  }
}
