/** A function to run at a given time. */
export class QueuedTimer {
  constructor(
    readonly at: number,
    readonly run: () => void,
  ) {}
}

/** Timers in the order in which they are due. It has no clock: its owner says what time it is. */
export class TimerQueue {
  /** Latest first, so that the next one is popped. Ties run in the order of adding. */
  private readonly timers: QueuedTimer[] = [];

  /** When the next timer is due. */
  get deadline(): number {
    const { timers } = this;
    return timers.length === 0 ? Infinity : (timers[timers.length - 1] as QueuedTimer).at;
  }

  add(at: number, run: () => void): QueuedTimer {
    const timer = new QueuedTimer(at, run);
    const index = this.timers.findIndex((other) => other.at <= at);
    this.timers.splice(index === -1 ? this.timers.length : index, 0, timer);
    return timer;
  }

  cancel(timer: QueuedTimer): void {
    const index = this.timers.indexOf(timer);
    if (index !== -1) this.timers.splice(index, 1);
  }

  /** Runs the timers that are due, but none that they add. Returns whether any ran. */
  run(now: number): boolean {
    if (this.deadline > now) return false;
    const due = new Set(this.timers.filter(({ at }) => at <= now));
    while (due.has(this.timers[this.timers.length - 1] as QueuedTimer)) this.timers.pop()?.run();
    return true;
  }

  clear(): void {
    this.timers.length = 0;
  }
}
