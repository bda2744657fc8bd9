/** Deals with a `Consumer`'s messages that have come back: it counts them, runs them alone, or parks them. */
import { DoNotRetry } from '../base/exceptions.js';
import { ignore } from '../base/waiter.js';
import type { Entry } from './attempt.js';
import type { Context, Failures } from './failures.js';
import type { Handover } from './handover.js';
import { Recounts, savedCount } from './recount.js';
import { claimsCount, type Past, type Thresholds } from './redeliveries.js';
import type { Scheduler } from './scheduler.js';
import { areTwins, type Unsettled } from './unsettled.js';

/** Milliseconds in which the rest of a window arrives. A cluster delivers it one by one. */
const WINDOW_WAIT = 100;

/** What the pipeline lends to its helpers. */
export interface Parts {
  readonly context: Context;
  readonly scheduler: Scheduler<Entry>;
  readonly failures: Failures;
  readonly unsettled: Unsettled;
  readonly handover: Handover;
  readonly thresholds: Thresholds;
  /** Takes a message that is no suspect on to its checks and its turn. */
  enter(entry: Entry): void;
  /** Fails a message without running its handler. */
  refuse(entry: Entry, error: unknown): void;
  follow(work: Promise<unknown>): void;
  holdFor(step: Promise<void>): void;
}

export class Suspects {
  private readonly recounts: Recounts;
  /** The entries that wait for the queue's type, or behind one that does. */
  private unread: Entry[] | null = null;
  /** The suspect that is running, or about to. */
  private suspect: Entry | null = null;
  /** The suspect that came with no other ahead of it, where order matters. */
  private firstSuspect: Entry | null = null;
  private readonly moves = new Set<Promise<void>>();

  constructor(private readonly parts: Parts) {
    this.recounts = new Recounts(parts.context, parts.failures);
  }

  /** Takes each delivery, in order. */
  examine(entry: Entry): void {
    const needsType = claimsCount(entry.delivery) && this.parts.handover.type === null;
    if (this.unread !== null) this.unread.push(entry);
    else if (needsType) this.readAfterAsking(entry);
    else this.read(entry);
  }

  /** Secures all other work, in case a suspect kills the process. Returns whether to park it instead. */
  async prepare(entry: Entry): Promise<boolean> {
    const { failures, scheduler, thresholds } = this.parts;
    const { count, cutRuns } = entry.past as Past;
    const isAccused = entry === this.firstSuspect && cutRuns === null && count >= thresholds.max;
    this.suspect = entry;
    await this.roundTrip(entry);
    if (isAccused || this.isAtRisk(entry)) await failures.wait(WINDOW_WAIT, entry.signal);
    for (const other of scheduler.remove((one) => this.needsRescue(one))) this.moveAside(other);
    while (failures.copies.size + this.moves.size > 0) {
      await Promise.all([...failures.copies, ...this.moves]);
      await this.roundTrip(entry);
    }
    return isAccused && thresholds.blamesFirst(count, this.fullWindow);
  }

  /** Comes before a stop returns the waiting messages. The next consumer could not tell that from a crash. */
  async rescueWaiting(): Promise<void> {
    const { scheduler } = this.parts;
    for (const entry of scheduler.remove((one) => this.isAtRisk(one))) this.moveAside(entry);
    await Promise.all(this.moves);
  }

  /** An attempt that began with `entry` is over. */
  finished(entry: Entry): void {
    if (this.suspect === entry) this.suspect = null;
    if (this.firstSuspect === entry && entry.failures > 0) this.firstSuspect = null;
  }

  refuse(entry: Entry): void {
    const { count, charged, cutRuns, wasOverdue } = entry.past as Past;
    const cause = wasOverdue
      ? "and its last attempt outlasted the broker's ack timeout"
      : 'so it may be killing its consumers';
    const reason = `The message was redelivered ${Math.max(count, charged)} times, ${cause}`;
    // If this process has outlived its last run, a flapping connection may have cut that short.
    const isFinal = wasOverdue || cutRuns === null;
    this.parts.refuse(entry, isFinal ? new DoNotRetry(reason) : new Error(reason));
  }

  private readAfterAsking(first: Entry): void {
    const unread = (this.unread = [first]);
    const readAll = (): void => {
      this.unread = null;
      for (const entry of unread) if (this.parts.unsettled.entries.has(entry)) this.read(entry);
    };
    this.parts.holdFor(this.parts.handover.findType(first.channel).then(readAll));
  }

  /** Reads how often a message has come back. It is parked or counted, or else goes on to its turn. */
  private read(entry: Entry): void {
    const { context, thresholds, unsettled, handover } = this.parts;
    const { queue, retry } = context.options;
    const [{ redelivered }, properties] = entry.delivery;
    if (!redelivered && savedCount(queue, properties) === null) return this.enter(entry);
    const past = (entry.past = unsettled.recall(entry, handover.type !== 'classic'));
    // It has waited for a batch before, perhaps until the ack timeout.
    entry.arrivedAt -= Math.max((context.options.batch?.wait ?? 0) * 1000 - WINDOW_WAIT, 0);
    const attempts = context.inPlace ? retry.attemptsInPlace : retry.attempts;
    if (past.wasOverdue && entry.failures >= attempts) this.refuse(entry);
    else if (context.inPlace) {
      const isOver = (past.cutRuns ?? 0) >= thresholds.max || past.charged >= thresholds.last;
      if (isOver) this.refuse(entry);
      else this.enter(entry);
    } else if (past.count >= thresholds.max) {
      // What comes back along with a message that is being parked is innocent of that count.
      const isAlong = this.isBehind(entry, thresholds.max);
      if (isAlong && past.charged > 0 && past.charged < thresholds.last) this.moveAside(entry);
      else this.refuse(entry);
    } else if (this.needsCopy(past)) {
      this.parts.holdFor(this.afterCopy(entry, this.recounts.save(entry, past.count)));
    } else this.enter(entry);
  }

  /** A copy saves a count that only we know. It also sheds what the broker charged for our own returns. */
  private needsCopy({ isUnsaved, cutRuns, charged }: Past): boolean {
    return isUnsaved || (cutRuns !== null && charged >= this.parts.thresholds.rescue);
  }

  private enter(entry: Entry): void {
    const { context, scheduler, thresholds } = this.parts;
    if (!this.isSuspect(entry)) return this.parts.enter(entry);
    const isFirst = context.inPlace && !this.isBehind(entry, thresholds.suspect);
    if (isFirst) this.firstSuspect = entry;
    entry.mode = 'alone';
    // One that kept its count would be moved again and again, for as long as the suspect runs.
    if (this.needsRescue(entry) && !this.hasOwnCount(entry)) this.moveAside(entry);
    else scheduler.add(entry);
  }

  /** Whether an earlier delivery is held whose count is `least` or more. */
  private isBehind(entry: Entry, least: number): boolean {
    return this.parts.unsettled.some(
      ({ tag, past }) => tag < entry.tag && !!past && past.count >= least,
    );
  }

  private isSuspect({ past }: Entry): boolean {
    return past !== null && past.count >= this.parts.thresholds.suspect;
  }

  /** A suspect's twin stays, to be parked with it. Twins that cleared each other's counts would multiply. */
  private needsRescue(entry: Entry): boolean {
    const { suspect } = this;
    return suspect !== null && this.isAtRisk(entry) && !areTwins(entry.delivery, suspect.delivery);
  }

  /** Whether it must get out of a suspect's way, or would reach the limit along with that one. */
  private isAtRisk({ past }: Entry): boolean {
    return (
      !this.parts.context.inPlace && past !== null && past.count >= this.parts.thresholds.rescue
    );
  }

  /** A count above the suspect's is not shared with it. Two killers must not clear each other's. */
  private hasOwnCount({ past }: Entry): boolean {
    const { count } = past as Past;
    return count < this.parts.thresholds.max && count > (this.suspect?.past?.count ?? Infinity);
  }

  /** It loses most of a shared count, and so is not moved again when it comes back. */
  private moveAside(entry: Entry): void {
    const { suspect, rescue } = this.parts.thresholds;
    const { count } = entry.past as Past;
    const kept = this.hasOwnCount(entry) ? count : Math.max(Math.min(suspect, rescue - 1), 0);
    const move = this.afterCopy(entry, this.recounts.rescue(entry, kept)).finally(() =>
      this.moves.delete(move),
    );
    this.moves.add(move);
    this.parts.follow(move);
  }

  /** Secures the ack of a message that has been copied. If the copy fails, the message stays. */
  private async afterCopy(entry: Entry, copy: Promise<boolean>): Promise<void> {
    if (await copy) return this.roundTrip(entry);
    if (entry.signal.aborted) return entry.giveBack();
    if (!this.isSuspect(entry)) return this.enter(entry);
    entry.mode = 'alone';
    this.parts.scheduler.add(entry);
  }

  /** After a round trip, the broker has the acks so far. */
  private roundTrip({ channel }: Entry): Promise<void> {
    const { prefetch, signal } = this.parts.context;
    return channel.basic_qos({ prefetch_count: prefetch, signal }).catch(ignore);
  }

  /** The broker's counts of all that is held, if it would send no more. */
  private get fullWindow(): number[] | null {
    const { entries } = this.parts.unsettled;
    if (entries.size < this.parts.context.prefetch) return null;
    return [...entries].map(({ past }) => past?.charged ?? 0);
  }
}
