/** pika's timers, and the parameters of its calls that wait for callbacks. Both APIs use these. */
import { callable, nullable, optional, seconds, wrongType } from '../base/checks.js';
import { Signature } from '../base/keywords.js';
import { defineOldMethods } from '../base/old-spellings.js';
import { QueuedTimer } from '../base/timer-queue.js';
import { now } from '../base/timers.js';
import { callbackOf } from './adapter.js';
import { BaseConnection } from './base-connection.js';
import type { Api, CallbackArgument } from './calls.js';

declare const timerId: unique symbol;

/** Stands for a timer from `call_later`. */
export interface TimerId {
  /** @hidden */
  readonly [timerId]: true;
}

/** `call_later` as pika 0.x spelled it. */
export interface AddTimeout<Timer> {
  (deadline: number, callback_method: (() => unknown) | { callback_method: () => unknown }): Timer;
  (keywords: { deadline: number; callback_method: () => unknown }): Timer;
}

/** @internal */
export const PROCESS_DATA_EVENTS_CHECKS = { time_limit: optional(nullable(seconds), 0) };
/** @internal */
export const SLEEP_CHECKS = { duration: seconds };

const CALL_LATER = new Signature('call_later', { delay: seconds, callback: callable });
const REMOVE_TIMEOUT = new Signature('remove_timeout', {
  timeout_id(value: unknown, name: string): QueuedTimer {
    if (value instanceof QueuedTimer) return value;
    throw wrongType(name, 'a timer from call_later()', value);
  },
});

/** The part of a connection that has pika's timers. */
export abstract class ConnectionWithTimers<A extends Api, Channel> extends BaseConnection<
  A,
  Channel
> {
  /** pika 0.x's name for {@link call_later}. */
  declare add_timeout: AddTimeout<TimerId>;

  static {
    defineOldMethods(this.prototype);
  }

  /**
   * Runs `callback` once, after `delay` seconds, and never at the same time as a message callback.
   * In the blocking API it needs a pumping call to run in. Its error comes out of the pumping call
   * that is waiting. Closing the connection drops the timer.
   */
  call_later(delay: number, callback: CallbackArgument<() => unknown>): TimerId;
  call_later(keywords: { delay: number; callback: () => unknown }): TimerId;
  call_later(...args: unknown[]): unknown {
    const { delay, callback } = CALL_LATER.bind(args);
    this.adapter.checkCallback(callback, 'callback');
    return this.#schedule(delay, callback);
  }

  /** Cancels a timer from {@link call_later}, even one that is due. Harmless if it has run. */
  remove_timeout(timeout_id: TimerId | { timeout_id: TimerId }): void;
  remove_timeout(...args: unknown[]): void {
    this.cancelTimer(REMOVE_TIMEOUT.bind(args).timeout_id);
  }

  /**
   * The same as `call_later(0, callback)`, since JavaScript's threads share no objects. Throws
   * `ConnectionWrongStateError` if the connection is closed.
   */
  add_callback_threadsafe(callback: CallbackArgument<() => unknown>): void;
  add_callback_threadsafe(...args: unknown[]): void {
    const { adapter } = this;
    const callback = callbackOf(adapter, args) as () => unknown;
    adapter.session.assertOpen();
    this.#schedule(0, callback);
  }

  /** As in pika, the callback gets no argument, whatever the code that runs it passes. */
  #schedule(delay: number, callback: () => unknown): QueuedTimer {
    return this.addTimer(now() + delay * 1000, () => callback());
  }

  /** @internal */
  protected abstract addTimer(at: number, callback: () => unknown): QueuedTimer;

  /** @internal */
  protected abstract cancelTimer(timer: QueuedTimer): void;
}
