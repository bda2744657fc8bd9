import { rejectionAtCallSite } from '../base/call-site.js';
import { AMQPError } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import { nextTurn } from '../base/timers.js';
import type { Failure } from '../base/waiter.js';
import type { SessionChannel } from '../session/channel.js';
import type { Session } from '../session/session.js';
import type { Pumping } from './pumping.js';

/** A `start_consuming()` that is waiting. */
export interface ConsumingCall {
  readonly channel: SessionChannel;
  settle(failure: Failure | null): void;
}

/**
 * Decides who hears of an error that is no call's own. Each kind has a list of those who may, and
 * the first that is there gets it. If none is, the error is an unhandled rejection.
 */
export class ErrorRoute {
  readonly consumingCalls = new Set<ConsumingCall>();
  hasClosedListener: () => boolean = () => false;
  /** Whether the connection's end has stopped consumers, and only a `closed` listener has heard. */
  endedConsumersQuietly = false;
  /** Each channel's latest failure of a consumer, and its rejection if nobody has heard of it. */
  private readonly latest = new WeakMap<
    SessionChannel,
    Failure & { unheard: Promise<never> | null }
  >();

  constructor(
    private readonly session: Session,
    private readonly pumping: Pumping,
  ) {}

  /** A consumer has ended with its callback's error, or with the broker's. */
  consumerFailed(channel: SessionChannel, error: unknown): void {
    const { session, pumping } = this;
    // One close ends all of a channel's consumers, and is reported once.
    if (error === this.latest.get(channel)?.error && isA(error, AMQPError)) return;
    const isLoss = error !== null && error === session.endedBy;
    const unheard = this.report(error, [
      () => this.failConsumingCalls(channel, error),
      () => (isLoss ? pumping.reportsLoss : pumping.takeFailure({ error })),
      () => isLoss && this.hasClosedListener() && (this.endedConsumersQuietly = true),
    ]);
    this.latest.set(channel, { error, unheard });
  }

  /** A timer's callback has thrown, or one for returns, cancels or alarms. */
  callbackFailed(error: unknown): void {
    void this.report(error, [
      () => this.pumping.takeFailure({ error }),
      () => this.failConsumingCalls(null, error),
    ]);
  }

  /** The connection is lost for good. Unless it was made in the background, its next call reports that. */
  connectionFailed(error: Error, hadListener: boolean, isInBackground: boolean): void {
    const { deferred } = this.session;
    if (this.pumping.reportsLoss || hadListener) deferred.report(error);
    // A turn later, since a call that was waiting may report it.
    else if (isInBackground)
      nextTurn(() => deferred.isPending(error) && void this.report(error, []));
  }

  /** Returns a consumer's unhandled rejection, once, for a `start_consuming()` that comes late. */
  takeUnheard(channel: SessionChannel): Promise<never> | null {
    const latest = this.latest.get(channel);
    if (latest !== undefined) this.latest.set(channel, { ...latest, unheard: null });
    return latest?.unheard ?? null;
  }

  /** Earlier failures are history once the program starts another consumer on their channel. */
  forget(channel: SessionChannel): void {
    this.latest.delete(channel);
  }

  /** Offers an error to each in turn. Returns the rejection if none took it. */
  private report(error: unknown, takers: (() => boolean)[]): Promise<never> | null {
    this.session.deferred.report(error);
    return takers.some((take) => take()) ? null : rejectionAtCallSite(error);
  }

  /** Fails the calls on a channel, or with `null` on all. Returns whether there were any. */
  private failConsumingCalls(channel: SessionChannel | null, error: unknown): boolean {
    const calls = [...this.consumingCalls].filter((call) => !channel || call.channel === channel);
    for (const call of calls) call.settle({ error });
    return calls.length > 0;
  }
}
