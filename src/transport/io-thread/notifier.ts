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

/** `Atomics.waitAsync`, which ES2022's types lack. */
interface AsyncAtomics {
  waitAsync(cell: Int32Array, index: number, value: number): { value: Promise<string> | string };
}

/**
 * Wakes one thread, and costs a single load while that thread is awake.
 *
 * The cell holds the reasons that the thread is waiting for, or 0. The waiting thread sets it and
 * then checks for work; the other thread publishes its work and then reads it. So no wake-up is lost.
 */
export class Notifier {
  private readonly cell: Int32Array;
  private listening = false;
  private released = false;

  constructor(memory: SharedArrayBuffer, offset: number) {
    this.cell = new Int32Array(memory, offset, 1);
  }

  notify(reason: number): void {
    if ((Atomics.load(this.cell, 0) & reason) === 0) return;
    Atomics.store(this.cell, 0, 0);
    Atomics.notify(this.cell, 0);
  }

  /** Blocks until notified for one of `reasons`, unless there is work already. */
  sleep(reasons: number, hasWork: () => boolean, milliseconds: number): void {
    Atomics.store(this.cell, 0, reasons);
    if (!hasWork()) Atomics.wait(this.cell, 0, reasons, milliseconds);
    Atomics.store(this.cell, 0, 0);
  }

  /**
   * Has the event loop call `wake` once, when notified or, if there is work already, on its next turn.
   * Calling it again before then only changes the reasons.
   */
  listen(reasons: number, hasWork: () => boolean, wake: () => void): void {
    Atomics.store(this.cell, 0, reasons);
    if (hasWork()) this.notify(reasons);
    if (this.listening) return;
    this.listening = true;
    const woken = (): void => {
      if (this.released) return;
      this.listening = false;
      Atomics.store(this.cell, 0, 0);
      wake();
    };
    const { value } = (Atomics as unknown as AsyncAtomics).waitAsync(this.cell, 0, reasons);
    if (typeof value === 'string') nextTurn(woken);
    else void value.then(woken);
  }

  /** Stops listening for good. A pending `waitAsync` would keep the memory from being collected. */
  release(): void {
    this.released = true;
    Atomics.store(this.cell, 0, 0);
    Atomics.notify(this.cell, 0);
  }
}
