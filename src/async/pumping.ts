import { onAbort } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { inCleanContext } from '../base/context.js';
import { TimerQueue, type QueuedTimer } from '../base/timer-queue.js';
import { clearTimer, nextTurn, now, setTimer, type Timer } from '../base/timers.js';
import type { Failure } from '../base/waiter.js';
import type { Work } from './work.js';

/**
 * Milliseconds for which new callbacks are held back: while running ones finish, and again while
 * timers run. It is limited because either may be waiting for a callback that is held.
 */
const LONGEST_HOLD = 30_000;

/** A `sleep()` or `process_data_events()` that is waiting. */
interface Wait {
  readonly endsOnCallback: boolean;
  /** Whether it is known that no callback awaits it: at some moment of its wait, none was running. */
  isOutside: boolean;
  /** Whether it only waits for the running callbacks to finish. */
  isOver: boolean;
  settle(failure: Failure | null): void;
}

type State =
  | { readonly kind: 'free' }
  /** A round is due, and new message callbacks are held while the running ones finish. */
  | { readonly kind: 'holding'; readonly limit: Timer }
  /** The hold took too long. The round still begins when no callback is running. */
  | { readonly kind: 'overdue' }
  | { readonly kind: 'in round'; readonly limit: Timer }
  /** The round took too long. Message callbacks run beside its timer, and later timers wait. */
  | { readonly kind: 'in long round' };

export interface PumpingHost {
  /** A callback other than a consumer's has thrown. */
  failed(error: unknown): void;
  warn(code: string, message: string): void;
}

/**
 * pika's timers and pumping calls for the promise API. Message callbacks need no pumping here, but
 * a ported program counts on pika's one thread: a timer runs, and a pumping call returns, only
 * between callbacks. Both happen in a round, during which no message callback runs.
 */
export class Pumping {
  private state: State = { kind: 'free' };
  /** Whether a callback has finished since a pumping call last returned. */
  private hasRunCallback = false;
  private hasWarnedOfWait = false;
  private readonly waits = new Set<Wait>();
  private readonly timers = new TimerQueue();
  private readonly due = new Map<QueuedTimer, () => unknown>();
  private nextTimer: Timer | undefined = undefined;
  private end: 'closed' | 'loss reported' | null = null;

  constructor(
    private readonly work: Work,
    private readonly host: PumpingHost,
  ) {
    work.onNoHandlers = (): void => {
      if (this.waits.size > 0) for (const wait of this.waits) wait.isOutside = true;
      if (this.state.kind !== 'free') this.advance();
    };
  }

  /** A callback of any kind has done its work, which ends `process_data_events()`. */
  callbackSucceeded(): void {
    this.hasRunCallback = true;
    if (this.waits.size === 0) return;
    for (const wait of [...this.waits]) if (wait.endsOnCallback) this.finish(wait);
  }

  /** Runs a callback other than a consumer's. A pumping call that is waiting throws its error. */
  async run(callback: () => unknown, ended?: () => void): Promise<void> {
    let failure: Failure | null = null;
    try {
      await Promise.resolve().then(() => inCleanContext(callback));
    } catch (error) {
      failure = { error };
    }
    ended?.();
    if (failure === null) this.callbackSucceeded();
    else this.host.failed(failure.error);
  }

  /** Has the pumping calls throw an error, but none that a callback made. Returns whether any does. */
  takeFailure(failure: Failure): boolean {
    const takers = [...this.waits].filter(({ isOutside }) => isOutside);
    for (const wait of takers) wait.settle(failure);
    return takers.length > 0;
  }

  /** Whether the connection's loss goes, or has gone, to a pumping call that no callback made. */
  get reportsLoss(): boolean {
    return this.end === 'loss reported' || [...this.waits].some(({ isOutside }) => isOutside);
  }

  addTimer(at: number, callback: () => unknown): QueuedTimer {
    const timer = this.timers.add(at, () => this.due.set(timer, callback));
    if (this.timers.deadline === at) this.setNextTimer();
    return timer;
  }

  cancelTimer(timer: QueuedTimer): void {
    this.timers.cancel(timer);
    this.due.delete(timer);
  }

  /** Waits for `seconds`, or with `endsOnCallback` until a callback has run. */
  wait(seconds: number, endsOnCallback: boolean, signal: AbortSignal | null): Promise<void> {
    return new Promise((resolve) => {
      const wait: Wait = {
        endsOnCallback,
        isOutside: this.work.handlers === 0,
        isOver: false,
        settle: (failure) => {
          this.waits.delete(wait);
          clearTimer(timer);
          unwatch?.();
          this.hasRunCallback = false;
          resolve(failure === null ? undefined : rejectionAtCallSite(failure.error));
        },
      };
      const finish = (): void => this.finish(wait);
      // A callback that ran before this call would have run inside it in pika, so it counts.
      const isAtOnce = seconds === 0 || (endsOnCallback && this.hasRunCallback);
      const timer = isAtOnce ? void nextTurn(finish) : setTimer(finish, seconds * 1000);
      const unwatch = signal && onAbort(signal, () => wait.settle({ error: signal.reason }));
      this.waits.add(wait);
    });
  }

  /** The connection has ended: with `null` if the program closed it. */
  closed(error: Error | null): void {
    this.end = error !== null && this.reportsLoss ? 'loss reported' : 'closed';
    this.timers.clear();
    this.due.clear();
    clearTimer(this.nextTimer);
    for (const wait of [...this.waits]) {
      if (error === null) this.finish(wait);
      else wait.settle({ error });
    }
    this.advance();
  }

  private finish(wait: Wait): void {
    if (!this.waits.has(wait)) return;
    wait.isOver = true;
    if (wait.isOutside) this.advance();
    else wait.settle(null);
  }

  private setNextTimer(): void {
    clearTimer(this.nextTimer);
    if (this.end !== null) this.timers.clear();
    this.nextTimer = setTimer(() => this.advance(), this.timers.deadline - now(), false);
  }

  /** Begins a round if one is due and can begin, and holds message callbacks if it cannot. */
  private advance(): void {
    const { kind } = this.state;
    if (kind === 'in round' || kind === 'in long round') return;
    const isTimerDue = this.due.size > 0 || this.timers.deadline <= now();
    if (!isTimerDue && ![...this.waits].some(({ isOver }) => isOver)) {
      this.enter({ kind: 'free' });
      this.setNextTimer();
    } else if (this.work.handlers === 0) void this.round();
    else if (kind === 'free') {
      const limit = setTimer(this.holdIsLong, LONGEST_HOLD, false);
      this.enter({ kind: 'holding', limit });
    }
  }

  private async round(): Promise<void> {
    this.enter({ kind: 'in round', limit: setTimer(this.roundIsLong, LONGEST_HOLD, false) });
    this.timers.run(now());
    for (const [timer, callback] of this.due) {
      if (this.work.handlers > 0) break;
      this.work.begin();
      await this.run(
        // An earlier callback, or the code that is running now, may yet cancel it.
        () => this.due.delete(timer) && callback(),
        () => this.work.end(),
      );
    }
    for (const wait of [...this.waits]) {
      if (wait.isOver && this.work.handlers === 0) wait.settle(null);
    }
    // A turn later, so that the code after a pumping call runs before the next callback does.
    nextTurn(() => {
      this.enter({ kind: 'free' });
      this.advance();
    });
  }

  /** It warns only once, since callbacks that are merely slow get here too. */
  private readonly holdIsLong = (): void => {
    if (!this.hasWarnedOfWait) {
      this.host.warn(
        'PIKA_TIMER_WAITING',
        `A timer or a sleep() has waited ${LONGEST_HOLD / 1000} s for a moment when no callback is ` +
          'running, and goes on waiting. If a callback awaits it, or callbacks always overlap, that ' +
          'moment never comes. Use setTimeout for code that need not run alone.',
      );
    }
    this.hasWarnedOfWait = true;
    this.enter({ kind: 'overdue' });
  };

  private readonly roundIsLong = (): void => {
    if (this.work.isAnyHeld) {
      this.host.warn(
        'PIKA_SLOW_TIMER',
        `A timer's callback has held messages back for ${LONGEST_HOLD / 1000} s, so their callbacks ` +
          'now run beside it. If it waits for one of them, use setTimeout in place of call_later.',
      );
    }
    this.enter({ kind: 'in long round' });
  };

  private enter(state: State): void {
    if ('limit' in this.state) clearTimer(this.state.limit);
    this.state = state;
    if ('limit' in state) this.work.hold();
    else this.work.endHold();
  }
}
