/**
 * Counts a redelivery that the broker does not: the message goes through a holding queue, and comes
 * back with the count in a header. To its handler it looks like the redelivery that it was.
 */
import { now } from '../base/timers.js';
import type { BasicProperties } from '../codec/properties.js';
import type { Delivery } from '../session/consumer.js';
import type { Entry } from './attempt.js';
import type { Context, Failures } from './failures.js';
import { retryDelay } from './keywords.js';
import * as format from './stored-format.js';

/** Milliseconds for which the message waits, unless the first retry delay is less. */
const DELAY = 1000;
/** Milliseconds after a refused copy during which messages run uncounted. */
const AFTER_REFUSAL = 30_000;
/** Milliseconds for which a refused copy is tried again, if it is a rescue. */
const PATIENCE = 60_000;

export class Recounts {
  private triesFrom = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly failures: Failures,
  ) {}

  /** Tries once to save `count` in a copy. Returns whether the message has gone. If not, it may run. */
  async save(entry: Entry, count: number): Promise<boolean> {
    if (!this.keepsUser(entry) || now() < this.triesFrom) return false;
    if (await this.send(entry, count)) return true;
    if (!entry.signal.aborted) this.triesFrom = now() + AFTER_REFUSAL;
    return false;
  }

  /** The same for a message that may be parked if it stays. So it tries for longer. */
  async rescue(entry: Entry, count: number): Promise<boolean> {
    const until = now() + PATIENCE;
    while (!(await this.send(entry, count))) {
      if (this.context.state === 'running') await this.failures.wait(DELAY, entry.signal);
      if (this.context.state !== 'running' || entry.signal.aborted || now() > until) return false;
    }
    return true;
  }

  private async send(entry: Entry, count: number): Promise<boolean> {
    const { queue, retry } = this.context.options;
    const { delivery, failures } = entry;
    const delay = Math.min(retryDelay(retry, 1), DELAY);
    const copy = format.retryProperties(queue, delivery, failures, delay);
    if (this.keepsUser(entry)) copy.user_id = delivery[1].user_id;
    copy.headers[format.REDELIVERIES] = count;
    const isCopied = await this.failures.tryCopy(entry, format.holdingQueue(queue, delay), copy);
    if (isCopied) entry.ack();
    return isCopied;
  }

  /** The broker lets no copy have another user's id, and a header in its place could be forged. */
  private keepsUser({ delivery: [, { user_id }] }: Entry): boolean {
    const { username } = this.context.connection.place.credentials as { username?: unknown };
    return user_id === null || user_id === username;
  }
}

/** Returns the count in a copy that {@link Recounts} has made for `queue`, or else `null`. */
export function savedCount(queue: string, properties: BasicProperties): number | null {
  const count = properties.headers?.[format.REDELIVERIES];
  const isCopy = count !== undefined && format.sourceQueue(properties) === queue;
  return isCopy ? format.countOf(count) : null;
}

/** Makes such a copy the redelivered message that it stands for. */
export function showAsRedelivered([method, properties]: Delivery): void {
  Object.assign(method, { redelivered: true });
  format.undoCopy(properties);
}
