import { UnexpectedFrameError, UnknownDeliveryTag } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { Basic } from '../codec/spec.js';
import type { Outbox } from './outbox.js';
import { TagSet } from './tag-set.js';

/** What the client says of a delivery. */
export type Settlement = 'ack' | 'nack' | 'reject';

/**
 * The deliveries of one channel that await the user's settlement. It is the only way for a tag to
 * reach the wire, so a tag that is stale, settled or made up never does.
 *
 * Tags here are the user's: the broker's plus `offset`, so that they rise across recoveries.
 */
export class AckLedger {
  /** The highest tag so far. */
  last: number;
  private open = new TagSet();
  /** Open, but with a settlement that has to wait. A second settlement of these is refused. */
  private readonly reserved = new Set<number>();
  /** Tags up to this one belong to deliveries that the broker has taken back. */
  private staleThrough: number;
  /** Acked by the user and not yet written, so that a run of them can become one frame. */
  private readonly acked = new Fifo<number>();
  /** In a transaction: what a rollback makes unsettled again. */
  private uncommitted: Set<number> | null = null;
  private readonly givenBack = new Map<number, Settlement>();
  /** While no settlement may be written: the nacks and rejects that wait. Acks wait in `acked`. */
  private paused: (Basic.Nack | Basic.Reject)[] | null = null;

  constructor(
    private readonly channel: number,
    private readonly offset: number,
    private readonly outbox: Outbox,
    /** The connection's list of ledgers that have acks to write. */
    private readonly unflushed: AckLedger[],
  ) {
    this.last = this.staleThrough = offset;
  }

  /** Converts the broker's tag of a new delivery into the user's. */
  number(wireTag: number): number {
    // A direct reply shares its tag with the next delivery, so a tag may repeat.
    if (typeof wireTag !== 'number' || wireTag + this.offset < this.last || wireTag === 0) {
      throw new UnexpectedFrameError(`Delivery tag ${wireTag} came out of order`);
    }
    return (this.last = wireTag + this.offset);
  }

  /** Notes that the broker expects a settlement on a delivery. */
  expect(tag: number): void {
    if (this.staleThrough !== Infinity) this.open.add(tag);
  }

  isOpen(tag: number): boolean {
    return this.open.has(tag) && (this.reserved.size === 0 || !this.reserved.has(tag));
  }

  /** Whether the broker still counts the delivery as unacked, or soon would again after a rollback. */
  isUnacked(tag: number): boolean {
    return this.open.has(tag) || this.uncommitted?.has(tag) === true;
  }

  /** Whether acks wait for the next write. */
  get hasUnsentAcks(): boolean {
    return this.acked.length > 0;
  }

  /** Whether any delivery has no settlement on its way to the broker. */
  get hasOpen(): boolean {
    return !this.open.isEmpty;
  }

  /** How many deliveries have no settlement on its way to the broker. */
  get openCount(): number {
    return this.open.upTo(Infinity).length;
  }

  /** How many reserved deliveries lie above an open one, so that each needs a frame of its own. */
  get reservedSingly(): number {
    const lowest = this.open.upTo(Infinity).find((tag) => !this.reserved.has(tag)) ?? Infinity;
    return [...this.reserved].filter((tag) => tag > lowest).length;
  }

  /** Settles one delivery. Returns `false`, and sends nothing, if its tag is stale. */
  settle(tag: number, settlement: Settlement, requeue: boolean): boolean {
    if (!this.isOpen(tag)) return this.refuse(tag);
    this.open.delete(tag);
    this.uncommitted?.add(tag);
    if (settlement === 'ack') {
      if (this.acked.length === 0) this.unflushed.push(this);
      this.acked.push(tag);
    } else {
      const wireTag = tag - this.offset;
      const method =
        settlement === 'nack'
          ? new Basic.Nack(wireTag, false, requeue)
          : new Basic.Reject(wireTag, requeue);
      if (this.paused === null) this.outbox.method(this.channel, method);
      else this.paused.push(method);
    }
    return true;
  }

  /** Settles a delivery on the library's behalf, requeueing it unless it is an ack. A rollback repeats it. */
  giveBack(tag: number, settlement: Settlement): void {
    if (!this.isOpen(tag)) return;
    this.settle(tag, settlement, true);
    if (this.uncommitted !== null) this.givenBack.set(tag, settlement);
  }

  /** Requeues every open delivery `through` a tag with one nack. Of many, a quorum queue drops some at a close. */
  nackAll(through = Infinity): void {
    this.flush();
    const tags = this.open.upTo(through);
    for (const tag of tags) this.open.delete(tag);
    const last = tags.at(-1);
    if (last === undefined) return;
    this.outbox.method(this.channel, new Basic.Nack(last - this.offset, true, true));
  }

  /** Keeps a delivery open, and refuses every settlement of it until {@link release}. */
  reserve(tag: number): void {
    if (this.open.has(tag)) this.reserved.add(tag);
  }

  /** Returns `false` if the broker has taken the delivery back meanwhile. */
  release(tag: number): boolean {
    return this.reserved.delete(tag);
  }

  /**
   * Returns the deliveries that a settlement of `tag` is for, or `null` if the tag is stale. With
   * `unseen` it is a `multiple` one: for all up to `tag`, or all for 0, except the unseen ones.
   */
  covered(tag: number, unseen: Set<number> | null): number[] | null {
    const isForAll = tag === 0 && unseen !== null;
    if (!isForAll && !this.isOpen(tag)) return this.refuse(tag) || null;
    if (unseen === null) return [tag];
    const tags = this.open.upTo(isForAll ? Infinity : tag);
    return tags.filter((open) => !unseen.has(open) && !this.reserved.has(open));
  }

  /** Writes the acks: one `multiple` for those with nothing open below them, the rest singly. */
  flush(): void {
    const { acked, channel, offset, outbox } = this;
    if (acked.length === 0 || this.paused !== null) return;
    const { lowest } = this.open;
    let runEnd = 0;
    for (let tag = acked.shift(); tag !== undefined; tag = acked.shift()) {
      if (tag > lowest) outbox.ack(channel, tag - offset, false);
      else if (tag > runEnd) runEnd = tag;
    }
    if (runEnd !== 0) outbox.ack(channel, runEnd - offset, true);
  }

  /** Keeps settlements off the wire until {@link unpause}. */
  pause(): void {
    this.paused = [];
  }

  unpause(): void {
    for (const method of this.paused ?? []) this.outbox.method(this.channel, method);
    this.paused = null;
    this.flush();
  }

  /** A transaction starts: at `tx.select`, and after each commit. */
  begin(): void {
    this.uncommitted = new Set();
    this.givenBack.clear();
  }

  rollBack(): void {
    if (this.uncommitted === null) return;
    const tags = [...this.open.upTo(Infinity), ...this.uncommitted].sort((a, b) => a - b);
    this.open = new TagSet();
    for (const tag of tags) this.open.add(tag);
    const givenBack = [...this.givenBack];
    this.begin();
    for (const [tag, settlement] of givenBack) this.giveBack(tag, settlement);
  }

  /** The broker is taking back every delivery, also those still on their way here. */
  revoke(): void {
    this.open = new TagSet();
    this.acked.takeAll();
    this.reserved.clear();
    this.staleThrough = Infinity;
  }

  /** Deliveries from now on count again. */
  resume(): void {
    this.staleThrough = this.last;
  }

  private refuse(tag: number): false {
    if (tag > 0 && tag <= Math.min(this.staleThrough, this.last)) return false;
    throw new UnknownDeliveryTag(
      tag > 0 && tag <= this.last
        ? `Delivery ${tag} was settled already, or was consumed with auto_ack`
        : `Channel ${this.channel} has had no delivery with tag ${tag}`,
    );
  }
}
