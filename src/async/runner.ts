/**
 * Decides when the user's code may start on a message, for callbacks, loops and `Consumer` alike.
 * A job starts when all of these hold:
 *
 * 1. No `call_later` timer is running or due: as in pika, its callback runs alone. Loops, consumers
 *    of replies and consumers that are stopping are exempt, since the timer may be waiting for them.
 * 2. One of the consumer's slots is free. It has as many as its `concurrency`.
 * 3. This turn of the event loop has time left. After a few milliseconds, acks, heartbeats and
 *    signals get theirs. A consumer that has waited for that then starts at least one job.
 * 4. The consumer's policy has a job. It has none in a pause, while a batch fills or a key is in use,
 *    or after a stop, but for a part batch and messages that cannot afford another redelivery.
 */
import { isThenable } from '../base/checks.js';
import { inCleanContext } from '../base/context.js';
import { nextTurn } from '../base/timers.js';
import type { Work } from './work.js';

/** Says what a consumer should start next. A job is a message, or a batch of them. */
export interface Policy<Job> {
  /** False only if {@link take} would return nothing. */
  readonly hasWaiting: boolean;
  readonly isStopping: boolean;
  /** Removes and returns the job that should start now, if there is one. */
  take(): Job | undefined;
  /** The job has a slot, and keeps it until {@link Runner.release}. */
  start(job: Job): void;
}

/** A handler of the user's, and what follows it. */
export interface Handler<Job> {
  readonly handle: (job: Job) => unknown;
  succeeded(job: Job): void;
  /** Must lead to {@link Runner.handlerEnded}, once none of the user's code is running for the job. */
  failed(job: Job, error: unknown): void;
}

/** What a runner needs of its connection. */
export interface RunnerHost {
  readonly work: Work;
  readonly pumping: { callbackSucceeded(): void };
  turnIsOver(): boolean;
}

export class Runner<Job> {
  /** How many slots are taken. */
  running = 0;
  /** Whether jobs are being started, or that is planned. */
  private isPumping = false;
  private readonly continuations: (() => void)[] = [];

  constructor(
    private readonly host: RunnerHost,
    private readonly policy: Policy<Job>,
    private readonly slots: number,
    /** False for loops, and for consumers of replies, which a timer's callback may be waiting for. */
    private readonly takesTurnsWithTimers: boolean,
  ) {}

  /** Starts all that may start. */
  readonly pump = (): void => {
    if (!this.isPumping) this.startJobs(false);
  };

  /** Pumps from within another runner's job, which has just passed rule 3. */
  pumpInTurn(): void {
    if (!this.isPumping) this.startJobs(true);
  }

  /** Pumps after the library's current work, in the middle of which no user code may run. */
  pumpSoon(): void {
    if (this.isPumping) return;
    this.isPumping = true;
    void Promise.resolve(false).then(this.startJobs);
  }

  /** Pumps in the next turn. One job then starts even if others have used it up, so none can starve. */
  pumpNextTurn(): void {
    this.isPumping = true;
    nextTurn(() => this.startJobs(true));
  }

  /** For a job that has kept its slot through a wait: runs `action` once rule 1 allows a handler. */
  continueWith(action: () => void): void {
    this.continuations.push(action);
    this.pump();
  }

  /** Frees a slot. The next pump fills it. */
  release(): void {
    this.running--;
  }

  /** Calls a handler in an async context of its own. Whatever it does, there is one outcome. */
  call<Argument>(handler: Handler<Argument>, job: Argument): void {
    if (this.takesTurnsWithTimers) this.host.work.begin();
    try {
      const result = inCleanContext(handler.handle, job);
      if (isThenable(result)) return this.follow(handler, job, result);
    } catch (error) {
      return handler.failed(job, error);
    }
    this.succeeded(handler, job);
  }

  /** `isDealtWith` is false if the handler's error may yet reject a call such as `start_consuming()`. */
  handlerEnded(isDealtWith: boolean): void {
    if (this.takesTurnsWithTimers) this.host.work.end();
    if (isDealtWith) this.host.pumping.callbackSucceeded();
  }

  private readonly startJobs = (hasTurn: boolean): void => {
    const { host, policy, continuations } = this;
    this.isPumping = true;
    for (; ; hasTurn = false) {
      if (this.isHeld) {
        host.work.afterHold(this.pump);
        break;
      }
      if (continuations.length > 0) {
        continuations.shift()?.();
        continue;
      }
      if (this.running >= this.slots) break;
      if (!hasTurn && policy.hasWaiting && host.turnIsOver()) return this.pumpNextTurn();
      const job = policy.take();
      if (job === undefined) break;
      this.running++;
      policy.start(job);
    }
    this.isPumping = false;
  };

  /** A consumer that is stopping is not held, because the timer may be waiting for its drain. */
  private get isHeld(): boolean {
    const { host, policy } = this;
    if (!host.work.isHolding || !this.takesTurnsWithTimers || policy.isStopping) return false;
    return policy.hasWaiting || this.continuations.length > 0;
  }

  /** Only the built-in `then` is sure to answer once. A promise or a thenable may have any other. */
  private follow<Argument>(handler: Handler<Argument>, job: Argument, result: unknown): void {
    void Promise.prototype.then.call(
      Promise.resolve(result),
      () => this.succeeded(handler, job),
      (error: unknown) => handler.failed(job, error),
    );
  }

  private succeeded<Argument>(handler: Handler<Argument>, job: Argument): void {
    this.handlerEnded(true);
    handler.succeeded(job);
  }
}
