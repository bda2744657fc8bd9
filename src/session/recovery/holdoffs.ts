import { isFailedRequest, isProvoked } from '../../protocol/refusals.js';
import { backOff, type RecoveryHost, type RecoveryPolicy } from './retry.js';

/** The longest hold-off, as a multiple of the policy's longest pause: a minute by default. */
const LONGEST = 12;

interface Holdoff {
  readonly error: Error;
  readonly round: number;
  readonly until: number;
}

/**
 * The pauses of declarations and consumers over which the broker has closed a connection, as it
 * does when it lacks a majority. They outlast that connection. They are longer than other pauses,
 * because such a close returns the messages of every consumer and cuts every publish short.
 */
export class Holdoffs {
  private readonly bySubject = new WeakMap<object, Holdoff>();
  private readonly triedAt = new WeakMap<object, number>();

  constructor(
    private readonly host: RecoveryHost,
    private readonly policy: RecoveryPolicy,
  ) {}

  trying(subject: object): void {
    this.triedAt.set(subject, this.host.now());
  }

  /**
   * The connection has ended with `error` while a request for `subject` awaited its answer.
   * If that `mayBeChance`, only the broker's own close counts, and the first has no pause.
   */
  connectionEnded(subject: object, error: Error, mayBeChance = false): void {
    const { host, policy } = this;
    // While any other channel is stalled too, RabbitMQ drops the socket without saying why.
    const wasStalled = host.now() - (this.triedAt.get(subject) ?? Infinity) > policy.stallTimeout;
    if (!isFailedRequest(error) && (mayBeChance || !wasStalled)) return;
    const round = (this.bySubject.get(subject)?.round ?? (mayBeChance ? -2 : -1)) + 1;
    const longer = {
      ...policy,
      initialDelay: policy.maxDelay,
      maxDelay: policy.maxDelay * LONGEST,
    };
    const pause = round < 0 ? 0 : backOff(longer, round, host.random());
    this.bySubject.set(subject, { error, round, until: host.now() + pause });
  }

  /** Whether the latest try for `subject` has ended its connection. */
  has(subject: object): boolean {
    return this.bySubject.has(subject);
  }

  /** Whether this try and the one before both met a provoked close, which then is no chance. */
  provokedAgain(subject: object, error: Error): boolean {
    const previous = this.bySubject.get(subject)?.error;
    return previous !== undefined && isProvoked(previous) && isProvoked(error);
  }

  /** If `subject` has to wait, reports why, runs `again` when the wait is over, and returns why. */
  postpone(subject: object, again: () => void): Error | null {
    const { host } = this;
    const holdoff = this.bySubject.get(subject);
    if (holdoff === undefined || holdoff.until <= host.now()) return null;
    host.retrying(holdoff.error, holdoff.round === 0);
    host.after(holdoff.until - host.now(), again);
    return holdoff.error;
  }

  succeeded(subject: object): void {
    this.bySubject.delete(subject);
    this.triedAt.delete(subject);
  }
}
