import { Heap } from './heap.js';

/** A function to run at a given time. */
export class QueuedTimer {
  heapIndex = 0;

  constructor(
    readonly at: number,
    /** How many timers were added before it. */
    readonly number: number,
    readonly run: () => void,
  ) {}
}

/** Timers in the order in which they are due. It has no clock: its owner says what time it is. */
export class TimerQueue {
  private readonly timers = new Heap<QueuedTimer>((one, other) =>
    one.at === other.at ? one.number < other.number : one.at < other.at,
  );
  private added = 0;

  /** When the next timer is due. */
  get deadline(): number {
    return this.timers.first?.at ?? Infinity;
  }

  add(at: number, run: () => void): QueuedTimer {
    const timer = new QueuedTimer(at, this.added++, run);
    this.timers.add(timer);
    return timer;
  }

  cancel(timer: QueuedTimer): void {
    this.timers.delete(timer);
  }

  /** Runs the timers that are due, but none that they add. Returns whether any ran. */
  run(now: number): boolean {
    if (this.deadline > now) return false;
    const { timers, added } = this;
    while (timers.first !== undefined && timers.first.at <= now && timers.first.number < added) {
      timers.shift()?.run();
    }
    return true;
  }

  clear(): void {
    this.timers.takeAll();
  }
}
