/** What {@link RunningHandlers} notes on a handler's call. */
export interface Timed {
  startedAt: number;
  slot: number;
}

/** The handlers that are running. A `Set` would have to hash an object for every message. */
export class RunningHandlers {
  private readonly calls: Timed[] = [];

  get count(): number {
    return this.calls.length;
  }

  /** When the oldest began. */
  get since(): Date | null {
    if (this.count === 0) return null;
    return new Date(
      this.calls.reduce((time, { startedAt }) => Math.min(time, startedAt), Infinity),
    );
  }

  add(call: Timed): void {
    call.startedAt = Date.now();
    call.slot = this.calls.push(call) - 1;
  }

  delete(call: Timed): void {
    const last = this.calls.pop() as Timed;
    if (last !== call) this.calls[(last.slot = call.slot)] = last;
  }
}
