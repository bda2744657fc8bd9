/** How the program's own code runs on a thread that blocks. */
import { callable, isThenable, seconds as checkSeconds } from '../base/checks.js';
import { inCleanContext } from '../base/context.js';
import { now } from '../base/timers.js';
import { tracing } from '../client/tracing.js';
import { arePromisesAllowed, countingPromises } from './pending-promises.js';
import { HandlerRun, noteCall, suspendListeners, throwIfInterrupted, watchNow } from './signals.js';
import { trackWork } from './warnings.js';

/** The most milliseconds that the thread waits without looking for a Ctrl+C. */
export const WAIT_SLICE = 50;

let neverNotified: Int32Array | undefined;

const isInHandler = (): boolean => HandlerRun.isActive && !arePromisesAllowed();

function asyncCallbackError(what: string): TypeError {
  return new TypeError(
    `${what}, but a BlockingConnection never lets the event loop run, so it could not finish. ` +
      'Make it synchronous, or use the promise API: await pika.connect().',
  );
}

/** Throws unless `callback` is a function that finishes when it returns. */
export function checkSynchronous(callback: unknown, name: string): void {
  const kind = Object.prototype.toString.call(callable(callback, name));
  if (kind === '[object AsyncFunction]') throw asyncCallbackError(`'${name}' is an async function`);
}

/** Returns what a callback returned, unless that is a promise. */
export function refusePromise<T>(result: T): T {
  if (!isThenable(result)) return result;
  throw asyncCallbackError('A callback returned a promise');
}

/** Begins a callback, a listener or the body of a `consume()` loop. */
export function beginHandler(): HandlerRun {
  // A tracer's exporter starts promises for each span, which are not the handler's work.
  if (tracing.tracer === null) trackWork(isInHandler);
  return new HandlerRun();
}

/** Runs a listener. A pending Ctrl+C is left to the call that the listener runs in. */
export function runListener(listener: () => unknown): void {
  const run = beginHandler();
  try {
    refusePromise(countingPromises(() => inCleanContext(listener)));
  } finally {
    run.end();
  }
  run.rethrow();
}

/** Runs a callback for a pumping call. Throws `KeyboardInterrupt` if Ctrl+C came meanwhile. */
export function runCallback(callback: () => unknown): void {
  runListener(callback);
  beginWait();
}

/** Begins or resumes a call whose purpose is to wait. Throws `KeyboardInterrupt` after Ctrl+C. */
export function beginWait(): void {
  suspendListeners();
  throwIfInterrupted();
}

/** Blocks the thread for `milliseconds`. */
export function pause(milliseconds: number): void {
  Atomics.wait((neverNotified ??= new Int32Array(new SharedArrayBuffer(4))), 0, 0, milliseconds);
}

/**
 * Python's `time.sleep`: blocks the thread. Blocking connections keep their heartbeats meanwhile,
 * but run no callbacks. Throws `KeyboardInterrupt` on Ctrl+C.
 */
export function sleep(seconds: number): void {
  const deadline = now() + checkSeconds(seconds, 'seconds') * 1000;
  watchNow();
  for (;;) {
    beginWait();
    const time = now();
    noteCall(time);
    if (time >= deadline) return;
    pause(Math.min(deadline - time, WAIT_SLICE));
  }
}

/**
 * Makes `console.log` write at once. When a pipe is full, Node otherwise leaves the rest to the
 * event loop, which a blocking program never runs.
 */
export function keepOutputFlowing(): void {
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
  }
}
