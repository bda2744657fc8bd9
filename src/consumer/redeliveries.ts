/**
 * How often a message has come back, and what that shows. A message that kills the process never
 * gets to throw, so its redeliveries are the only trace of its runs. But the messages that were held
 * with it come back as often, and they must not pay for that.
 */
import type { Delivery } from '../session/consumer.js';
import { countOf, isFromHoldingQueue } from './stored-format.js';

/** What is known of a message that has been delivered before. */
export interface Past {
  /** The returns that may be its own doing. */
  readonly count: number;
  /** The returns that count towards a quorum queue's delivery limit, whoever caused them. */
  readonly charged: number;
  /** Whether only this process knows of the latest return in `count`. */
  readonly isUnsaved: boolean;
  /** How many of its runs this process has seen cut short, or `null` if it did not see it go back. */
  readonly cutRuns: number | null;
  /** Whether this process saw its latest run end in an ack timeout. */
  readonly wasOverdue: boolean;
}

/** The counts at which a consumer acts, in rising order. */
export class Thresholds {
  /** It is suspected of killing the process, and runs alone. */
  readonly suspect: number;
  /** Where order does not matter, it is moved out of the way of another suspect. */
  readonly rescue: number;
  /** It is parked whoever is to blame, before RabbitMQ 4 deletes it at 20. */
  readonly last: number;

  constructor(readonly max: number) {
    this.suspect = Math.min(Math.ceil(max / 4), 3);
    // If it can, this leaves a round in which the suspects ahead of the culprit get through.
    this.rescue = Math.min(Math.max(this.suspect + 1, max - 4), max - 1);
    this.last = Math.max(max + 5, Math.min(2 * max, 19));
  }

  /**
   * Whether the first message of an ordered queue has earned `count` by its own runs. Suspects run
   * alone and in order, so no other can have. `fullWindow` has the counts of all that the consumer
   * holds, if the broker would send no more.
   */
  blamesFirst(count: number, fullWindow: readonly number[] | null): boolean {
    // The newest of a full window came when this one became the first, and has counted since.
    if (fullWindow?.some((other) => other < this.suspect)) return false;
    // One that is past the limit was not the first when it got there, and gets rounds of its own.
    return count === this.max || count >= this.max + 3;
  }
}

/** Whether the queue's type decides what a delivery's headers mean. Anyone can set a header. */
export function claimsCount([method, { headers }]: Delivery): boolean {
  if (!method.redelivered || headers === null) return false;
  return countOf(headers['x-delivery-count']) > 0 || mayBeFromRenewal(headers);
}

/**
 * Reads a quorum queue's counts of a redelivered message: the returns that it has `charged`, and
 * whether it has also seen others, as 4.3 does with a nack or an ack timeout.
 */
export function brokerCounts({ headers }: Delivery[1]): { charged: number; hasOthers: boolean } {
  const claimed = countOf(headers?.['x-delivery-count']);
  const all = countOf(headers?.['x-acquired-count']) || claimed;
  // A publisher's own count passes through until the broker has one to put there.
  const charged = claimed <= all ? claimed : 0;
  return { charged, hasOthers: (charged === 0 || all > charged) && !mayBeFromRenewal(headers) };
}

/** Renewing a holding queue nacks its first message, which keeps that count on its way back. */
function mayBeFromRenewal(headers: Delivery[1]['headers']): boolean {
  return headers?.['x-pika-queue'] !== undefined && countOf(headers['x-acquired-count']) > 0;
}

/** Returns why other queues have dead-lettered a message. RabbitMQ 4 lets it keep their counts. */
export function foreignDeaths(queue: string, { headers }: Delivery[1]): unknown[] {
  const deaths = headers?.['x-death'];
  return ((Array.isArray(deaths) ? deaths : []) as ({ queue?: unknown; reason?: unknown } | null)[])
    .filter((death) => !isFromHoldingQueue(queue, death))
    .map((death) => death?.reason);
}
