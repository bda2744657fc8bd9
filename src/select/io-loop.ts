import { callable, isThenable, seconds, wrongType } from '../base/checks.js';
import { inCleanContext } from '../base/context.js';
import { ReentrancyError } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { Signature } from '../base/keywords.js';
import { defineOldMethods } from '../base/old-spellings.js';
import { clearTimer, nextTurn, setTimer, type Timer } from '../base/timers.js';
import type { CallbackArgument } from '../client/calls.js';
import type { AddTimeout } from '../client/connection-timers.js';
import { installExitHook } from '../client/exit-hook.js';

/** A timer from {@link IOLoop.call_later}. */
export interface IOLoopTimer {
  /** Does what {@link IOLoop.remove_timeout} does. It is asyncio's spelling. */
  cancel(): void;
}

interface Task {
  readonly run: () => unknown;
  /** Takes what `run` throws. What this throws in turn ends `start()`. */
  readonly failed: (error: unknown) => void;
}

/** The `start()` call in progress. */
interface Run {
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
  keepAlive: Timer;
  isStopping: boolean;
}

const CALL_LATER = new Signature('call_later', { delay: seconds, callback: callable });
const ADD_CALLBACK = new Signature('add_callback_threadsafe', { callback: callable });
const A_DAY = 86_400_000;

/**
 * pika's `IOLoop`. It runs callbacks one at a time, and only between {@link start} and
 * {@link stop}. If a callback returns a promise, the next callback waits for it.
 */
export class IOLoop {
  static readonly #running = new Set<IOLoop>();
  readonly #tasks = new Fifo<Task>();
  readonly #timers = new Set<IOLoopTimer>();
  #run: Run | null = null;
  #isInCallback = false;
  /** pika 0.x's name for {@link call_later}. */
  declare add_timeout: AddTimeout<IOLoopTimer>;

  static {
    defineOldMethods(this.prototype);
  }

  /**
   * Runs callbacks until {@link stop} is called. Rejects with `KeyboardInterrupt` on Ctrl+C, unless
   * the program listens for `SIGINT`, and with any error that no callback takes. It can then be
   * started again.
   */
  start(): Promise<void> {
    if (this.#run !== null) {
      return Promise.reject(new ReentrancyError('The ioloop is already running'));
    }
    return new Promise((resolve, reject) => {
      this.#run = { resolve, reject, keepAlive: this.#keepAlive(), isStopping: false };
      // First in line, so that a `once` listener is still there to be counted.
      if (IOLoop.#running.size === 0) process.prependListener('SIGINT', IOLoop.#interrupt);
      IOLoop.#running.add(this);
      this.#dispatch();
    });
  }

  /**
   * Ends {@link start} once the callbacks that are already due have run. If the loop is not
   * running, it ends the next `start()`. As a callback it needs no `bind`.
   */
  readonly stop = (): void => {
    const run = this.#run;
    if (run?.isStopping) return;
    if (run !== null) run.isStopping = true;
    this.post(() => {
      if (run === null || run === this.#run) this.#end()?.resolve();
    });
  };

  /** Whether {@link start} is in progress. It is asyncio's spelling. */
  is_running(): boolean {
    return this.#run !== null;
  }

  /** Runs `callback` once, after `delay` seconds. */
  call_later(delay: number, callback: CallbackArgument<() => unknown>): IOLoopTimer;
  call_later(keywords: { delay: number; callback: () => unknown }): IOLoopTimer;
  call_later(...args: unknown[]): IOLoopTimer {
    const { delay, callback } = CALL_LATER.bind(args);
    const due = (): void => this.post(() => this.#timers.delete(handle) && invoke(callback));
    const timer = setTimer(due, delay * 1000, false);
    const handle = {
      cancel: (): void => {
        this.#timers.delete(handle);
        clearTimer(timer);
      },
    };
    this.#timers.add(handle);
    return handle;
  }

  /** Cancels a timer from {@link call_later}, even one that is due. Harmless if it has run. */
  remove_timeout(timeout_handle: IOLoopTimer): void {
    if (typeof (timeout_handle as Partial<IOLoopTimer> | null)?.cancel !== 'function') {
      throw wrongType('timeout_handle', 'a timer from call_later()', timeout_handle);
    }
    timeout_handle.cancel();
  }

  /** Runs `callback` in the loop, as soon as I/O has had a turn. */
  add_callback_threadsafe(callback: CallbackArgument<() => unknown>): void;
  add_callback_threadsafe(...args: unknown[]): void {
    this.call_soon(ADD_CALLBACK.bind(args).callback);
  }

  /** Tornado's name for {@link add_callback_threadsafe}. */
  add_callback(callback: CallbackArgument<() => unknown>): void {
    this.add_callback_threadsafe(callback);
  }

  /** asyncio's form of {@link add_callback_threadsafe}: it passes `args` on, and can be cancelled. */
  call_soon<Args extends unknown[]>(
    callback: (...args: Args) => unknown,
    ...args: Args
  ): IOLoopTimer {
    const checked = callable(callback, 'callback');
    let isCancelled = false;
    nextTurn(() => this.post(() => isCancelled || invoke(checked, ...args)));
    return { cancel: () => void (isCancelled = true) };
  }

  /** The same as {@link call_soon}, since JavaScript's threads share no objects. */
  call_soon_threadsafe<Args extends unknown[]>(
    callback: (...args: Args) => unknown,
    ...args: Args
  ): IOLoopTimer {
    return this.call_soon(callback, ...args);
  }

  /** Cancels the loop's timers. Its connections have to be closed separately. */
  close(): void {
    for (const timer of this.#timers) timer.cancel();
  }

  /**
   * Runs `run` now if the loop is free, and otherwise in its turn.
   * @internal
   */
  post(run: () => unknown, failed: Task['failed'] = rethrow): void {
    this.#tasks.push({ run, failed });
    this.#dispatch();
  }

  /**
   * Returns a promise for the end of all that has been posted, unless the loop is free.
   * @internal
   */
  caughtUp(): Promise<void> | undefined {
    if (this.#run !== null && !this.#isInCallback) return undefined;
    return new Promise((resolve) => this.post(resolve));
  }

  /** As in Python, a signal handler of the program's takes the place of `KeyboardInterrupt`. */
  static readonly #interrupt = (): void => {
    if (process.listenerCount('SIGINT') > 1) return;
    installExitHook();
    for (const loop of IOLoop.#running) loop.#end()?.reject(new KeyboardInterrupt());
  };

  #dispatch(): void {
    while (this.#run !== null && !this.#isInCallback && this.#tasks.length > 0) {
      const task = this.#tasks.shift() as Task;
      this.#isInCallback = true;
      try {
        const result = inCleanContext(task.run);
        if (isThenable(result)) return void this.#await(result, task);
      } catch (error) {
        this.#fail(task, error);
      }
      this.#isInCallback = false;
    }
  }

  async #await(result: PromiseLike<unknown>, task: Task): Promise<void> {
    try {
      await result;
    } catch (error) {
      this.#fail(task, error);
    } finally {
      this.#isInCallback = false;
      this.#dispatch();
    }
  }

  /** After Ctrl+C a callback can outlast `start()`. Its error is then an unhandled rejection. */
  #fail(task: Task, thrown: unknown): void {
    try {
      task.failed(thrown);
    } catch (error) {
      (this.#end()?.reject ?? rethrow)(error);
    }
  }

  /** Keeps the process alive while the loop runs, which the timers of `call_later` do not. */
  #keepAlive(): Timer {
    return setTimer(() => ((this.#run as Run).keepAlive = this.#keepAlive()), A_DAY);
  }

  #end(): Run | null {
    const run = this.#run;
    this.#run = null;
    clearTimer(run?.keepAlive);
    IOLoop.#running.delete(this);
    if (IOLoop.#running.size === 0) process.off('SIGINT', IOLoop.#interrupt);
    return run;
  }
}

/**
 * Calls one of the program's callbacks, whose parameters the public overloads have checked.
 * @internal
 */
export function invoke(callback: (...args: never[]) => unknown, ...args: unknown[]): unknown {
  return callback(...(args as never[]));
}

function rethrow(error: unknown): never {
  throw error;
}
