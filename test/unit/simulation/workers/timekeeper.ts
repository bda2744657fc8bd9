// A repeating timer on a worker's connection, and the checks on how it takes turns with handlers.
import type { AsyncConnection } from '../../../../src/index.js';
import type { Rng } from '../../../support/fuzz/index.js';
import { clock } from './clock.js';
import type { Process } from './process.js';

/** Milliseconds by which a timer may be late with no handler in its way. */
const SLACK = 2;

export class Timekeeper {
  private handlers = 0;
  private lastHandlerEnded = 0;
  private isInTimer = false;

  constructor(
    private readonly process: Process,
    private readonly rng: Rng,
    private readonly violate: (what: string) => void,
  ) {}

  /** Sets a timer that sets itself again, `times` times. */
  repeat(connection: AsyncConnection, times: number) {
    const delay = this.rng(1500);
    const due = clock.now + delay;
    connection.call_later(delay / 1000, async () => {
      const late = clock.now - Math.max(due, this.lastHandlerEnded);
      if (late > SLACK) this.violate(`A timer was ${late} ms late with no handler running`);
      if (this.handlers > 0) this.violate('A timer ran beside a handler');
      this.isInTimer = true;
      await this.process.sleep(this.rng(200));
      this.isInTimer = false;
      if (times > 0) this.repeat(connection, times - 1);
    });
  }

  async asHandler(run: () => Promise<void>) {
    if (this.isInTimer) this.violate('A handler started beside a timer');
    this.handlers++;
    try {
      await run();
    } finally {
      this.handlers--;
      this.lastHandlerEnded = clock.now;
    }
  }
}
