import { ReentrancyError } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { TimerQueue } from '../base/timer-queue.js';
import type { Session } from '../session/session.js';
import { keepExitHookLast } from '../client/exit-hook.js';
import { beginWait, runListener } from './user-code.js';

/** Something that has happened, and waits for a pumping call. */
export interface PendingEvent {
  /** Returns whether there was anything to it, so that a stale event ends no wait. */
  run(): boolean;
}

/** What a dispatcher needs of its adapter. */
export interface BlockingIo {
  readonly session: Session;
  now(): number;
  block(isOver: () => boolean, deadline: number, needsInput: boolean): boolean;
  flush(): void;
}

/** Runs callbacks by pika's rules: only inside a pumping call, one at a time, in wire order. */
export class Dispatcher {
  readonly timers = new TimerQueue();
  /** How many consumers have callbacks, whose messages a pump has to read for. */
  callbackConsumers = 0;
  private readonly events = new Fifo<PendingEvent>();
  private depth = 0;

  constructor(private readonly io: BlockingIo) {}

  add(event: PendingEvent): void {
    this.events.push(event);
  }

  /** The program has closed the connection. */
  clear(): void {
    this.timers.clear();
    this.events.takeAll();
  }

  assertOutsideCallback(call: string): void {
    if (this.depth === 0) return;
    throw new ReentrancyError(
      `${call} cannot be called from a callback: it would wait for callbacks, which run one at a time`,
    );
  }

  runAsCallback(run: () => unknown): void {
    this.depth++;
    try {
      runListener(run);
    } finally {
      this.depth--;
    }
  }

  /**
   * Does I/O and runs callbacks until `isOver`, `deadline`, or the end of the connection. `isOver`
   * is told whether a callback has run. Inside a callback it does the I/O alone.
   */
  pump(isOver: (ranCallback: boolean) => boolean, deadline: number, needsInput = false): void {
    const { io, events, timers } = this;
    const { session } = io;
    const isNested = this.depth > 0;
    let ran = false;
    const hasNews = (): boolean =>
      session.isClosed ||
      isOver(ran) ||
      (!isNested && (events.length > 0 || timers.deadline <= io.now()));

    keepExitHookLast();
    do {
      beginWait();
      const wantsMessages =
        needsInput || (!isNested && this.callbackConsumers > 0 && events.length === 0);
      io.block(hasNews, isNested ? deadline : Math.min(deadline, timers.deadline), wantsMessages);
      if (session.isClosed) break;
      if (!isNested && this.runRound()) ran = true;
    } while (!isOver(ran) && io.now() < deadline);
    // Not `send`: what a timed-out publish left behind must not hold a pump past its deadline.
    io.flush();
    session.deferred.throwForCall(null);
  }

  /** Runs what is ready now, and no more, so that a busy channel cannot starve the timers. */
  private runRound(): boolean {
    const { events, io } = this;
    this.depth++;
    try {
      let ran = this.timers.run(io.now());
      for (let left = events.length; left > 0 && !io.session.isClosed; left--) {
        if (events.shift()?.run()) ran = true;
      }
      return ran;
    } finally {
      this.depth--;
    }
  }
}
