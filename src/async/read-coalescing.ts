import type { Session } from '../session/session.js';

/** Milliseconds over which rates are averaged. A busy broker works in bursts of tens of them. */
const AVERAGE_OVER = 100;
/** Below this many messages a millisecond, latency matters more than what a pause would save. */
const MIN_RATE = 30;
/** A pause collects at most this share of the window, so that the broker keeps sending meanwhile. */
const SHARE_OF_WINDOW = 1 / 4;
/** A pause collects at most this many bytes, so that the socket's buffer does not fill. */
const MAX_BYTES = 96 * 1024;
/** In milliseconds. */
const LONGEST_PAUSE = 3;

/**
 * Decides when to pause between reads, as a network card coalesces interrupts. A busy broker sends
 * about ten small messages at a time, and waking up to read and answer so few costs more than
 * handling them. It pauses only in a fast one-way flow that a large window keeps going.
 */
export class ReadCoalescing {
  /** Moving averages of what arrives in a millisecond. */
  private messageRate = 0;
  private byteRate = 0;
  /** The time and the counts at the last decision, and the bytes read since. */
  private decidedAt = 0;
  private received = 0;
  private published = 0;
  private newBytes = 0;
  private pause = 0;

  constructor(private readonly session: Pick<Session, 'counters' | 'channels'>) {}

  /** Notes a read, before its messages are handled. Returns the milliseconds to wait before the next. */
  pauseAfter(byteCount: number, now: number): number {
    this.newBytes += byteCount;
    if (now - this.decidedAt >= 1) this.pause = this.decide(now);
    return this.pause;
  }

  private decide(now: number): number {
    const { delivered, confirmed, published } = this.session.counters;
    const elapsed = now - this.decidedAt;
    const weight = Math.min(elapsed / AVERAGE_OVER, 1);
    const messages = delivered + confirmed - this.received;
    this.messageRate += weight * (messages / elapsed - this.messageRate);
    this.byteRate += weight * (this.newBytes / elapsed - this.byteRate);
    const hasPublished = published > this.published;
    this.decidedAt = now;
    this.received += messages;
    this.published = published;
    this.newBytes = 0;
    if (this.messageRate < MIN_RATE) return 0;
    const byWindow = (this.window(hasPublished) * SHARE_OF_WINDOW) / this.messageRate;
    return Math.floor(Math.min(byWindow, MAX_BYTES / this.byteRate, LONGEST_PAUSE));
  }

  /** Returns how many messages can be on their way at a time, or 0 if the traffic may be a dialogue. */
  private window(hasPublished: boolean): number {
    let unconfirmed = 0;
    // A consumer of direct replies has no prefetch, which is 0.
    let leastPrefetch = Infinity;
    for (const { core, deliveries } of this.session.channels) {
      unconfirmed += core?.unconfirmed ?? 0;
      for (const { prefetch } of deliveries.consumers) {
        leastPrefetch = Math.min(leastPrefetch, prefetch ?? 0);
      }
    }
    if (leastPrefetch === Infinity) return unconfirmed;
    return hasPublished ? 0 : leastPrefetch;
  }
}
