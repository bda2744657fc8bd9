/**
 * The library's clock and timers. They stay real when a test runner fakes the program's, because
 * traffic must keep flowing and a jump of fake time must not look like a silent broker.
 * The browser build has `timers.browser.ts` in place of this file.
 */
import { performance } from 'node:perf_hooks';
import {
  clearTimeout as currentClearTimeout,
  setImmediate as currentSetImmediate,
  setTimeout as currentSetTimeout,
} from 'node:timers';
import { scheduler } from 'node:timers/promises';

/** A pending call, which {@link clearTimer} cancels. */
export interface Timer {
  cancel(): void;
}

/** `setTimeout` fires at once for a longer delay. */
const LONGEST_DELAY = 2 ** 31 - 1;

// Fakes that are installed later cannot reach these copies.
const setTimeout = currentSetTimeout;
const clearTimeout = currentClearTimeout;
const setImmediate = currentSetImmediate;
// eslint-disable-next-line @typescript-eslint/unbound-method
const { nextTick } = process;

/** Whether `run` is the runtime's own function. Fakes are anonymous, bound, or carry a clock. */
const isReal = (run: { name: string }, name: string): boolean =>
  run.name === name && !('clock' in run);

// Fakes that were installed before this module loaded are avoided through promises, which cost more.
const hasTimeout = isReal(setTimeout, 'setTimeout') && isReal(clearTimeout, 'clearTimeout');
const hasImmediate = isReal(setImmediate, 'setImmediate');
const hasNextTick = isReal(nextTick, 'nextTick');

/** Runners replace the global `performance`, and leave the one of `node:perf_hooks` alone. */
const readClock = performance.now.bind(performance);

/** Returns the milliseconds on a clock that never goes back. */
export function now(): number {
  return readClock();
}

/**
 * Calls `run` after `milliseconds`, or never if that is more than 24 days or `Infinity`.
 * The timer keeps the process alive unless `ref` is false.
 */
export function setTimer(run: () => void, milliseconds: number, ref = true): Timer {
  if (milliseconds > LONGEST_DELAY) return { cancel() {} };
  const delay = Math.max(milliseconds, 0);
  if (!hasTimeout) return setSchedulerTimer(run, delay, ref);
  const timeout = setTimeout(run, delay);
  if (!ref) timeout.unref();
  return { cancel: () => clearTimeout(timeout) };
}

/** Cancels a timer, if there is one and it has not fired. */
export function clearTimer(timer: Timer | undefined): void {
  timer?.cancel();
}

/** Calls `run` after I/O and timers have had a turn. */
export function nextTurn(run: () => void): void {
  if (hasImmediate) setImmediate(run);
  else void scheduler.yield().then(run);
}

/** Calls `run` after the current code, before any I/O. */
export function endOfTick(run: () => void): void {
  if (hasNextTick) nextTick(run);
  else void Promise.resolve().then(run);
}

function setSchedulerTimer(run: () => void, milliseconds: number, ref: boolean): Timer {
  const controller = new AbortController();
  const { signal } = controller;
  // node:test fakes `scheduler.wait` on the object, and leaves the method of its class alone.
  const real = Object.getPrototypeOf(scheduler) as typeof scheduler;
  const options = { signal, ref };
  real.wait.call(scheduler, milliseconds, options).then(
    () => signal.aborted || run(),
    () => {},
  );
  return { cancel: () => controller.abort() };
}
