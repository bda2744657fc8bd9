import type { Session } from '../session/session.js';

/** Milliseconds over which rates are averaged. A busy broker works in bursts of tens of them. */
const AVERAGE_OVER = 100;
/** Below this many messages a millisecond, latency matters more than what a pause would save. */
const MIN_RATE = 30;
/** A pause takes at most this share of the time for which the broker can go on without hearing from us. */
const SHARE_OF_SLACK = 0.3;
/** A pause collects at most this many bytes, so that the socket's buffer does not fill. */
const MAX_BYTES = 96 * 1024;
/** In milliseconds. */
const LONGEST_PAUSE = 3;

/**
 * When this thread last published, on any connection. What a publishing program consumes may be the
 * answers that its next publishes wait for, so that a pause would hold everything up.
 */
export const lastPublish = { at: -Infinity };

/**
 * Decides when to pause between reads, as a network card coalesces interrupts. A busy broker sends
 * about ten small messages at a time, and waking up to read and answer so few costs more than
 * handling them: measured, a small consume takes 2.9 µs with the pauses and 4.4 µs without. It
 * pauses only in a fast one-way flow of deliveries that a large prefetch keeps going.
 */
export class ReadCoalescing {
  /** Moving averages of what arrives in a millisecond. */
  private messageRate = 0;
  private byteRate = 0;
  /** The time of the last decision, the deliveries until then, and the bytes since. */
  private decidedAt = 0;
  private oldMessages = 0;
  private newBytes = 0;
  private pause = 0;

  constructor(private readonly session: Pick<Session, 'core' | 'counters' | 'channels'>) {}

  /** Notes a read, before its messages are handled. Returns the milliseconds to wait before the next. */
  pauseAfter(byteCount: number, now: number): number {
    this.newBytes += byteCount;
    if (now - this.decidedAt >= 1) this.pause = this.decide(now);
    return this.pause;
  }

  private decide(now: number): number {
    const elapsed = now - this.decidedAt;
    const weight = Math.min(elapsed / AVERAGE_OVER, 1);
    const messages = this.session.counters.delivered - this.oldMessages;
    this.messageRate += weight * (messages / elapsed - this.messageRate);
    this.byteRate += weight * (this.newBytes / elapsed - this.byteRate);
    this.decidedAt = now;
    this.oldMessages += messages;
    this.newBytes = 0;
    if (this.messageRate < MIN_RATE) return 0;
    // On a long link the window may be all in transit, and then any pause would lower the rate.
    const roundTrip = this.session.core?.roundTrip ?? Infinity;
    const slack = Math.max(this.window(now) / this.messageRate - roundTrip, 0);
    return Math.floor(Math.min(slack * SHARE_OF_SLACK, MAX_BYTES / this.byteRate, LONGEST_PAUSE));
  }

  /** Returns how many messages can be on their way at a time, or 0 if a reply may be among them. */
  private window(now: number): number {
    let leastPrefetch = Infinity;
    for (const { core, deliveries, prefetch } of this.session.channels) {
      if (core === null) continue;
      if (core.openRequests > 0) return 0;
      if (deliveries.consumers.size === 0) continue;
      leastPrefetch = Math.min(leastPrefetch, prefetch.sharedLimit);
      // A consumer without a prefetch, such as one of direct replies, counts as 0.
      for (const consumer of deliveries.consumers) {
        leastPrefetch = Math.min(leastPrefetch, consumer.prefetch ?? 0);
      }
    }
    return leastPrefetch === Infinity || now - lastPublish.at < AVERAGE_OVER ? 0 : leastPrefetch;
  }
}
