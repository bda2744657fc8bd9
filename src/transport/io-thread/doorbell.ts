import { nextTurn } from '../../base/timers.js';

/** Why a thread is woken. Reasons combine as bits. */
export const Reason = {
  /** Its incoming ring has bytes. */
  bytes: 1,
  /** Its outgoing ring has more room. */
  room: 2,
  /** The link's state changed. */
  state: 4,
} as const;

/** Blocks while `cell[0]` is `value`, for at most `milliseconds`. */
export type Wait = (cell: Int32Array, value: number, milliseconds: number) => void;

/** `Atomics.waitAsync`, which ES2022's types lack. */
interface AsyncAtomics {
  waitAsync(cell: Int32Array, index: number, value: number): { value: Promise<string> | string };
}

/**
 * Wakes one thread, and costs a single load while that thread is awake.
 *
 * The cell holds the reasons that the sleeper cares for, or 0. A sleeper sets it and then looks for
 * work once more; a ringer publishes its work and then reads it. So one of them sees the other.
 */
export class Doorbell {
  private readonly cell: Int32Array;
  private listening = false;
  private released = false;

  constructor(memory: SharedArrayBuffer, offset: number) {
    this.cell = new Int32Array(memory, offset, 1);
  }

  ring(reason: number): void {
    if ((Atomics.load(this.cell, 0) & reason) === 0) return;
    Atomics.store(this.cell, 0, 0);
    Atomics.notify(this.cell, 0);
  }

  /** Blocks until rung for one of `reasons`, unless there is work already. */
  sleep(reasons: number, hasWork: () => boolean, wait: Wait, milliseconds: number): void {
    Atomics.store(this.cell, 0, reasons);
    try {
      if (!hasWork()) wait(this.cell, reasons, milliseconds);
    } finally {
      Atomics.store(this.cell, 0, 0);
    }
  }

  /**
   * Has the event loop call `wake` once, when rung or, if there is work already, on its next turn.
   * Calling it again before then only changes the reasons.
   */
  listen(reasons: number, hasWork: () => boolean, wake: () => void): void {
    Atomics.store(this.cell, 0, reasons);
    if (hasWork()) this.ring(reasons);
    if (this.listening) return;
    this.listening = true;
    const answer = (): void => {
      if (this.released) return;
      this.listening = false;
      Atomics.store(this.cell, 0, 0);
      wake();
    };
    const { value } = (Atomics as unknown as AsyncAtomics).waitAsync(this.cell, 0, reasons);
    if (typeof value === 'string') nextTurn(answer);
    else void value.then(answer);
  }

  /** Ends a pending `listen`, whose waiter would otherwise hold on to the memory, for good. */
  release(): void {
    this.released = true;
    Atomics.store(this.cell, 0, 0);
    Atomics.notify(this.cell, 0);
  }
}
