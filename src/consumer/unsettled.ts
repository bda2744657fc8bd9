/** The messages that a `Consumer` holds, and its memory of those that it saw go back to the queue. */
import { LinkedSet } from '../base/linked-set.js';
import type { Delivery } from '../session/consumer.js';
import type { Entry } from './attempt.js';
import type { Context } from './failures.js';
import { savedCount, showAsRedelivered } from './recount.js';
import { brokerCounts, foreignDeaths, type Past } from './redeliveries.js';

/** What this process knew of a message when it went back. */
interface Note extends Omit<Past, 'charged'> {
  readonly failures: number;
}

const NEVER_STARTED: Note = {
  count: 0,
  isUnsaved: false,
  cutRuns: 0,
  wasOverdue: false,
  failures: 0,
};
/** How many notes are kept besides a window's worth. Other consumers get some of those messages. */
const SPARE_NOTES = 1000;
/** How many bytes at each end of a body tell it from others. */
const SAMPLE = 4096;
/** The headers that the broker or a copy has added. */
const BOOKKEEPING = /^x-(pika-|delivery-count|acquired-count|death|first-death|last-death)/;
/** Milliseconds within which deliveries are taken to have reached the ack timeout together. */
const TOGETHER = 100;

export class Unsettled {
  /** In the order of delivery. */
  readonly entries = new LinkedSet<Entry>();
  /** By fingerprint. Messages that look the same take their notes in turn. */
  private readonly notes = new Map<string, Note[]>();

  constructor(private readonly context: Context) {}

  get oldest(): Entry | undefined {
    return this.entries.first ?? undefined;
  }

  /** The entries that an ack timeout is about, if there has just been one. */
  get overdue(): Entry[] {
    const until = (this.oldest?.deliveredAt ?? 0) + TOGETHER;
    return [...this.entries].filter(({ deliveredAt }) => deliveredAt <= until);
  }

  some(matches: (entry: Entry) => boolean): boolean {
    for (const entry of this.entries) if (matches(entry)) return true;
    return false;
  }

  /** An entry goes back to its queue. That counts against it only if its handler is running. */
  returned(entry: Entry): void {
    if (!this.entries.delete(entry) || this.context.isStream) return;
    const { delivery, past, failures, startedAt } = entry;
    if (past === null && delivery[0].redelivered) return;
    const cut = startedAt === null ? 0 : 1;
    this.note(delivery, {
      count: (past?.count ?? 0) + cut,
      isUnsaved: cut > 0 || past?.isUnsaved === true,
      cutRuns: (past?.cutRuns ?? 0) + cut,
      wasOverdue: cut > 0 ? entry.isOverdue : past?.wasOverdue === true,
      failures,
    });
  }

  /** A delivery goes back before it has become an entry. If it had a past, that is still to be read. */
  dropped(delivery: Delivery): void {
    if (!delivery[0].redelivered && !this.context.isStream) this.note(delivery, NEVER_STARTED);
  }

  /** Returns the past of an entry that has come back, from the broker or through a holding queue. */
  recall(entry: Entry, isQuorum: boolean): Past {
    const { options, inPlace } = this.context;
    const { delivery, channel } = entry;
    const [{ redelivered }, properties] = delivery;
    const saved = savedCount(options.queue, properties);
    const deaths = channel.internals.release >= 400 ? foreignDeaths(options.queue, properties) : [];
    // A copy leaves foreign counts behind. In place, one that only waited in a queue has none.
    const isForeign = deaths.some((reason) => !inPlace || reason !== 'expired');
    const counts = redelivered && isQuorum && !isForeign ? brokerCounts(properties) : null;
    const charged = counts?.charged ?? 0;
    const note = redelivered ? this.takeNote(delivery) : undefined;
    if (saved !== null) showAsRedelivered(delivery);
    if (note !== undefined) {
      entry.failures = Math.max(entry.failures, note.failures);
      return { ...note, count: Math.max(note.count, saved ?? 0), charged };
    }
    const isUnsaved = redelivered && (counts?.hasOthers ?? true);
    const count = (saved ?? 0) + charged + Number(isUnsaved && !isForeign && !inPlace);
    return { count, charged, isUnsaved, cutRuns: null, wasOverdue: false };
  }

  private note(delivery: Delivery, note: Note): void {
    const { notes, context } = this;
    const key = fingerprint(delivery);
    const same = notes.get(key) ?? [];
    const most = context.prefetch + SPARE_NOTES;
    if (same.push(note) > most) same.shift();
    notes.set(key, same);
    if (notes.size > most) notes.delete(notes.keys().next().value as string);
  }

  private takeNote(delivery: Delivery): Note | undefined {
    if (this.notes.size === 0) return undefined;
    const key = fingerprint(delivery);
    const same = this.notes.get(key);
    if (same?.length === 1) this.notes.delete(key);
    return same?.shift();
  }
}

/** Whether two deliveries look like one message, which a copy whose confirm was lost has doubled. */
export function areTwins(one: Delivery, other: Delivery): boolean {
  const plain = (_: string, value: unknown): unknown =>
    typeof value === 'bigint' ? `${value}` : value;
  const label = ([{ routing_key }, { correlation_id, type, headers }]: Delivery): string => {
    const own = Object.entries(headers ?? {}).filter(([name]) => !BOOKKEEPING.test(name));
    return JSON.stringify([routing_key, correlation_id, type, own], plain);
  };
  return fingerprint(one) === fingerprint(other) && label(one) === label(other);
}

/** AMQP gives a message no identity that outlasts a delivery. This stands in for one, with FNV-1a. */
function fingerprint([, { message_id }, body]: Delivery): string {
  let hash = 0x811c9dc5;
  for (const part of [body.subarray(0, SAMPLE), body.subarray(SAMPLE).subarray(-SAMPLE)]) {
    for (const byte of part) hash = Math.imul(hash ^ byte, 0x01000193);
  }
  return `${hash} ${body.length} ${message_id}`;
}
