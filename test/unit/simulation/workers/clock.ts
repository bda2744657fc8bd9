// A fake clock that lets promise callbacks run between one timer and the next.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';

class Timer {
  constructor(
    readonly at: number,
    public run: (() => void) | null,
  ) {}

  cancel() {
    this.run = null;
  }
}

/** More timers than this in one millisecond are a loop that never waits. */
const MOST_AT_ONCE = 5000;

class Clock {
  now = 0;
  /** Sorted so that the next to fire is last. */
  private timers: Timer[] = [];

  reset() {
    this.now = 0;
    this.timers = [];
  }

  after = (milliseconds: number, run: () => void) => {
    const timer = new Timer(this.now + Math.ceil(Math.max(milliseconds, 0)), run);
    this.timers.splice(this.timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return timer;
  };

  sleep(milliseconds: number) {
    return new Promise<void>((resolve) => this.after(milliseconds, resolve));
  }

  /** Fires timers until `isOver` returns true. What a timer throws ends the run. */
  async runUntil(isOver: () => boolean) {
    let atOnce = 0;
    await nextTurn();
    while (!isOver()) {
      const { at, run } = this.timers.pop()!;
      if (run === null) continue;
      atOnce = at === this.now ? atOnce + 1 : 0;
      assert(atOnce < MOST_AT_ONCE, 'Timers fire without end, and no time passes');
      this.now = at;
      run();
      await nextTurn();
    }
  }
}

/** There is one, since it stands in for the library's timers. */
export const clock = new Clock();
