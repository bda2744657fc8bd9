import type { AsyncConnection } from '../async/async-connection.js';
import { now, setTimer } from '../base/timers.js';

/** Milliseconds in which the broker would have refused a publish, or announced an alarm. */
const QUIET_TIME = 1000;

/**
 * Tells whether an exit could still lose a publish. A pika program need not ask the broker anything
 * after its last one, so a publish counts as arrived once it is written and a quiet time has passed.
 */
export class RecentPublishes {
  /** When the latest publish was made, or `null` if all count as arrived. */
  #latest: number | null = null;

  constructor(private readonly connection: AsyncConnection) {
    connection.presumeArrivalWhen(() => this.#latest === null);
  }

  add(): void {
    if (this.#latest === null) this.#checkAfter(QUIET_TIME);
    this.#latest = now();
  }

  #checkAfter(milliseconds: number): void {
    setTimer(() => this.#check(), milliseconds, false);
  }

  #check(): void {
    const left = (this.#latest as number) + QUIET_TIME - now();
    if (left > 0) this.#checkAfter(left);
    else if (this.connection.hasWrittenAll) this.#latest = null;
    else if (this.connection.is_open) this.#checkAfter(QUIET_TIME);
  }
}
