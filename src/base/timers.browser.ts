/** What the browser build has in place of `timers.ts`, which describes each function. */
import type * as Timers from './timers.js';

const LONGEST_DELAY = 2 ** 31 - 1;

// Fakes that are installed later cannot reach these copies.
const { setTimeout, clearTimeout, queueMicrotask, performance } = globalThis;

export const now: typeof Timers.now = performance.now.bind(performance);

export const setTimer: typeof Timers.setTimer = (run, milliseconds) => {
  const timeout = milliseconds > LONGEST_DELAY ? undefined : setTimeout(run, milliseconds);
  return { cancel: () => clearTimeout(timeout) };
};

export const clearTimer: typeof Timers.clearTimer = (timer) => timer?.cancel();

// A timer would do, but a tab in the background runs those once a second at best.
export const nextTurn: typeof Timers.nextTurn = (run) => {
  const { port1, port2 } = new MessageChannel();
  port1.addEventListener('message', () => {
    port1.close();
    run();
  });
  port1.start();
  port2.postMessage(null);
};

export const endOfTick: typeof Timers.endOfTick = (run) => queueMicrotask(run);
