import { doubled } from '../base/back-off.js';
import { now } from '../base/timers.js';

/** In milliseconds. The longest is short, since one bad request can make all others wait for it. */
const FIRST = 100;
const LONGEST = 1000;

/** Spaces out a service's new subscriptions, while the broker keeps ending them. */
export class ResubscribePauses {
  private round = 0;
  private resumedAt = -Infinity;

  /** Returns the milliseconds to wait now. A subscription that has lasted a while needs none. */
  next(): number {
    this.round = now() - this.resumedAt > 2 * LONGEST ? 0 : this.round + 1;
    const pause = this.round === 0 ? 0 : doubled(FIRST, LONGEST, this.round - 1);
    this.resumedAt = now() + pause;
    return pause;
  }
}
