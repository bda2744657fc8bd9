import { Fifo } from '../base/fifo.js';
import type { Waiter } from '../base/waiter.js';
import type { Outbox } from '../protocol/outbox.js';
import { MAX_IN_FLIGHT, outcomeUnknown } from '../protocol/publication.js';

/** A publish without confirms waits while more bytes than this are unwritten. */
export const UNCONFIRMED_WRITE_LIMIT = 1024 * 1024;
/** Past this, every publish waits in its channel's send queue, where it can still be withdrawn. */
export const WRITE_LIMIT = 16 * 1024 * 1024;

/** Counts the memory that a connection's messages take, and holds publishers back to bound it. */
export class Memory {
  /** Bytes of the publishes that wait in send queues. */
  queuedBytes = 0;
  /** Bytes of the deliveries that wait for consumers with no prefetch limit. */
  backlogBytes = 0;
  private readonly waiters = new Fifo<Waiter<undefined>>();
  private wantsRoom = false;

  constructor(readonly maxQueuedBytes: number) {}

  /** Whether at most `limit` bytes are unwritten. After a `false`, {@link written} follows up. */
  hasRoom(outbox: Outbox, limit: number): boolean {
    const hasRoom = outbox.buffered <= limit && this.waiters.length < MAX_IN_FLIGHT;
    // Stored every time, because V8 discards compiled code on reaching a line that has never run.
    this.wantsRoom = this.wantsRoom || !hasRoom;
    return hasRoom;
  }

  /** Answers the waiter of a publish without confirms once the write buffer has room. */
  awaitRoom(outbox: Outbox, waiter: Waiter<undefined>): void {
    if (this.hasRoom(outbox, UNCONFIRMED_WRITE_LIMIT)) waiter.resolve(undefined);
    else this.waiters.push(waiter);
  }

  /** Answers the waiters if the buffer has drained. Returns whether somebody was short of room. */
  written(outbox: Outbox): boolean {
    if (!this.wantsRoom || outbox.buffered > UNCONFIRMED_WRITE_LIMIT / 2) return false;
    this.wantsRoom = false;
    for (const waiter of this.waiters.takeAll()) waiter.resolve(undefined);
    return true;
  }

  /** The connection is gone, and nobody can say how much of its write buffer arrived. */
  connectionLost(error: Error): void {
    this.wantsRoom = false;
    for (const waiter of this.waiters.takeAll()) waiter.reject(outcomeUnknown(error));
  }
}
