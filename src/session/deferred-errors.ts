import { safely } from '../base/safely.js';

interface Deferred {
  readonly error: Error;
  /** The channel that it concerns, or `null` for the whole connection. */
  readonly channel: object | null;
  /** Whether publishes without confirms may have been lost with it. */
  readonly lostPublishes: boolean;
}

/**
 * Errors that came while no call was waiting for them.
 *
 * The rule: such an error is reported once. It stays here until the program is given it, in
 * whatever way, or is given an error that has it as its cause. Until then, the next call that it
 * concerns throws it; failing that, `close()` does; failing that, the exit check may print it.
 */
export class DeferredErrors {
  private entries: Deferred[] = [];

  defer(error: Error, channel: object | null, lostPublishes = false): void {
    if (!this.isPending(error)) this.entries.push({ error, channel, lostPublishes });
  }

  /** Whether the program has yet to be given `error`. */
  isPending(error: Error): boolean {
    return this.entries.some((entry) => entry.error === error);
  }

  /** The oldest pending error with which publishes may have been lost. */
  get lossOfPublishes(): Error | undefined {
    return this.entries.find((entry) => entry.lostPublishes)?.error;
  }

  /** Notes that the program is being given `error`, and returns it. */
  report<E>(error: E): E {
    if (this.entries.length === 0) return error;
    const cause = safely(() => (error as Error).cause, undefined);
    this.entries = this.entries.filter((entry) => entry.error !== error && entry.error !== cause);
    return error;
  }

  /** Throws the oldest error that concerns a call on `channel`, or with `null` on the connection. */
  throwForCall(channel: object | null): void {
    if (this.entries.length === 0) return;
    const entry = this.entries.find((one) => one.channel === null || one.channel === channel);
    if (entry !== undefined) throw this.report(entry.error);
  }

  /** Returns the error for the `close()` of a channel, or with `null` of the connection. */
  takeForClose(channel: object | null): Error | undefined {
    const own = this.entries.filter((entry) => channel === null || entry.channel === channel);
    this.entries = this.entries.filter((entry) => !own.includes(entry));
    return own[0]?.error;
  }
}
