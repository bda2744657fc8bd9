/**
 * A thread that notes Ctrl+C while the main thread is busy or blocked. It waits under `vm`'s
 * `breakOnSigint`, which takes over the process's SIGINT handler. When that wait ends, SIGINT has
 * its default action again, whatever listeners there are.
 */
import { Worker } from 'node:worker_threads';
import { workerOptions } from '../base/worker-options.js';

/** The shared cells: the watcher's state, and 1 while a Ctrl+C is pending. */
const STATE = 0;
const PENDING = 1;

/** The states, in order. The main thread sets `off`, `soon`, `now` and `stopping`. */
const State = { off: 0, soon: 1, now: 2, starting: 3, on: 4, stopping: 5, stopped: 6 } as const;

/** Milliseconds that `soon` means. A tick that is over by then pays for no start and stop. */
const START_DELAY = 2;

/** Milliseconds within which a second SIGINT is the same key press, forwarded by `npm run`. */
const REPEAT_WINDOW = 50;

/** Milliseconds without an answer, after which the thread counts as dead. */
const ANSWER_LIMIT = 5000;

const SOURCE = `
const cells = require('node:worker_threads').workerData;
const set = (state) => (Atomics.store(cells, ${STATE}, state), Atomics.notify(cells, ${STATE}));
function untilSigint(name) {
  try {
    require('node:vm').runInThisContext(name + '()', { breakOnSigint: true });
  } catch {
    Atomics.store(cells, ${PENDING}, 1);
  }
}
globalThis.awaitStop = () => {
  set(${State.on});
  while (Atomics.load(cells, ${STATE}) === ${State.on}) Atomics.wait(cells, ${STATE}, ${State.on});
};
globalThis.watch = () => {
  untilSigint('awaitStop');
  Atomics.wait(cells, ${PENDING}, 1, ${REPEAT_WINDOW});
};
for (;;) {
  const state = Atomics.load(cells, ${STATE});
  const delay = state === ${State.now} ? 0 : state === ${State.soon} ? ${START_DELAY} : Infinity;
  if (Atomics.wait(cells, ${STATE}, state, delay) !== 'timed-out') continue;
  if (Atomics.compareExchange(cells, ${STATE}, state, ${State.starting}) !== state) continue;
  untilSigint('watch');
  set(${State.stopped});
}`;

/** The main thread's handle on the watcher. If its thread fails, Ctrl+C ends the process. */
export class SigintWatcher {
  private readonly cells = new Int32Array(new SharedArrayBuffer(8));
  private isAlive = true;

  constructor() {
    try {
      new Worker(SOURCE, workerOptions(this.cells))
        .on('error', () => (this.isAlive = false))
        .unref();
    } catch {
      this.isAlive = false;
    }
  }

  /** Whether a Ctrl+C has been noted. The watch has then ended, so a second one ends the process. */
  get isPending(): boolean {
    return Atomics.load(this.cells, PENDING) === 1;
  }

  /** Starts the watch in a moment, without waiting for it. */
  startSoon(): void {
    this.change(State.off, State.soon);
  }

  /** Starts the watch, and returns once it has begun. */
  start(): void {
    if (!this.change(State.soon, State.now)) this.change(State.off, State.now);
    this.waitWhile(State.now);
    this.waitWhile(State.starting);
  }

  /** Ends the watch. Returns whether it had begun, and so has replaced the SIGINT handler. */
  stop(): boolean {
    if (this.change(State.soon, State.off) || !this.isAlive) return false;
    this.waitWhile(State.starting);
    this.change(State.on, State.stopping);
    this.waitWhile(State.stopping);
    return this.change(State.stopped, State.off);
  }

  /** Forgets a pending Ctrl+C, and returns whether there was one. Call it after {@link stop}. */
  take(): boolean {
    return Atomics.exchange(this.cells, PENDING, 0) === 1;
  }

  private change(from: number, to: number): boolean {
    if (Atomics.compareExchange(this.cells, STATE, from, to) !== from) return false;
    // Waking the thread only to say that there is nothing to do would slow every short tick.
    if (to !== State.off) Atomics.notify(this.cells, STATE);
    return true;
  }

  private waitWhile(state: number): void {
    while (this.isAlive && Atomics.load(this.cells, STATE) === state) {
      this.isAlive = Atomics.wait(this.cells, STATE, state, ANSWER_LIMIT) !== 'timed-out';
    }
  }
}
