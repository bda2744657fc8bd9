/** After this many looks at the same request, the broker is asked something else. */
const LOOKS_BEFORE_PING = 4;
/** Once it has answered that, the request gets this many looks more. */
const LOOKS_AFTER_PING = 2;

/** What the watch needs of its connection. */
export interface StallHost {
  /** Runs `run` later, unless the connection is lost first. */
  after(delay: number, run: () => void): void;
  /** Asks something that a working broker answers at once. Returns `false` if it cannot now. */
  ping(answered: () => void): boolean;
}

interface Watched {
  /** Returns the request that awaits its answer, or `null` if there will be no more. */
  readonly pending: () => object | null;
  readonly stalled: () => void;
  request: object | null;
  phase: 'waiting' | 'pinging' | 'overtaken';
  looks: number;
}

/**
 * Notices a *stalled* request: one that the broker leaves unanswered while it answers others.
 * RabbitMQ 4 takes about a minute to refuse a queue whose node is down, and 30 s for anything that
 * needs a majority it lacks. A broker that is slow or silent as a whole stalls no request.
 */
export class StallWatch {
  private readonly watched = new Set<Watched>();
  /** Milliseconds between two looks. Looks are counted, not time, since this process may be frozen. */
  private readonly interval: number;
  private isLooking = false;

  constructor(
    timeout: number,
    private readonly host: StallHost,
  ) {
    this.interval = timeout / (LOOKS_BEFORE_PING + LOOKS_AFTER_PING);
  }

  /** Calls `stalled` once, if any of the requests that `pending` returns over time stalls. */
  watch(pending: () => object | null, stalled: () => void): void {
    this.watched.add({ pending, stalled, request: pending(), phase: 'waiting', looks: 0 });
    this.lookLater();
  }

  private lookLater(): void {
    if (this.isLooking || this.watched.size === 0) return;
    this.isLooking = true;
    this.host.after(this.interval, () => {
      this.isLooking = false;
      for (const one of [...this.watched]) this.look(one);
      this.pingIfDue();
      this.lookLater();
    });
  }

  private look(one: Watched): void {
    const request = one.pending();
    if (request === null) this.watched.delete(one);
    else if (request !== one.request) Object.assign(one, { request, phase: 'waiting', looks: 0 });
    else if (++one.looks >= LOOKS_AFTER_PING && one.phase === 'overtaken') {
      this.watched.delete(one);
      one.stalled();
    }
  }

  private pingIfDue(): void {
    const due = [...this.watched].filter(
      ({ phase, looks }) => phase === 'waiting' && looks >= LOOKS_BEFORE_PING,
    );
    const answered = (): void => {
      for (const one of due) {
        if (one.phase === 'pinging') Object.assign(one, { phase: 'overtaken', looks: 0 });
      }
    };
    if (due.length > 0 && this.host.ping(answered)) for (const one of due) one.phase = 'pinging';
  }
}
