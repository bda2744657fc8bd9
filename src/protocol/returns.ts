import { Buffer } from 'node:buffer';
import { InFlightMap } from '../base/in-flight-map.js';
import type { BasicProperties } from '../codec/properties.js';
import type { ReturnedMessage } from '../codec/returned-message.js';
import { ownValue } from '../codec/field-value.js';
import { PERSISTENT_DELIVERY_MODE } from '../codec/spec.js';
import { encodeTable, type FieldValue } from '../codec/table.js';
import { DIRECT_REPLY_TO, Snapshot, type Publication } from './publication.js';

/**
 * Works out which publish a `basic.return` belongs to. A return has no sequence number, and one
 * ack may cover many publishes, so only the content can tell.
 */
export class ReturnMatcher {
  private readonly candidates = new InFlightMap<number, Snapshot>();
  private readonly matched = new Map<number, ReturnedMessage>();
  /** The sequence numbers of the candidates that have a BCC header. */
  private readonly withBcc = new Set<number>();
  /** How many mandatory publishes have not been confirmed. */
  size = 0;

  watch(sequence: number, snapshot: Snapshot): void {
    this.candidates.set(sequence, snapshot);
    if (bccOf(snapshot) !== undefined) this.withBcc.add(sequence);
    this.size++;
  }

  /**
   * Whether a candidate differs from `publication` in BCC alone. The broker routes by that header
   * and then strips it, so with both in flight a return could be either's.
   */
  hasTwinOf(publication: Publication): boolean {
    if (this.withBcc.size === 0 && bccOf(publication) === undefined) return false;
    const next = Snapshot.of(publication);
    const body = Buffer.from(next.body);
    const bcc = encoded(bccOf(next));
    for (const sent of this.candidates.values()) {
      const isTwin =
        sameRouteAndBody(sent, next.exchange, next.routingKey, body) &&
        encoded(bccOf(sent)) !== bcc &&
        countDifferences(sent, next.properties, next.persistentByDefault) === 0;
      if (isTwin) return true;
    }
    return false;
  }

  /** Blames the earliest publish among those that are most like the message. */
  returned(message: ReturnedMessage): void {
    const { method, body } = message;
    let best: number | undefined;
    let fewest = Infinity;
    for (const [sequence, sent] of this.candidates.entries()) {
      if (!sameRouteAndBody(sent, method.exchange, method.routing_key, body)) continue;
      const differences = countDifferences(sent, message.properties, false);
      if (differences < fewest) [best, fewest] = [sequence, differences];
      if (differences === 0) break;
    }
    if (best === undefined) return;
    this.candidates.delete(best);
    this.matched.set(best, message);
  }

  /** Gives up the candidates that went to `queue` by the default exchange, and returns their numbers. */
  takeFor(queue: string): number[] {
    const taken: number[] = [];
    for (const [sequence, { exchange, routingKey }] of this.candidates.entries()) {
      if (exchange === '' && routingKey === queue) taken.push(sequence);
    }
    for (const sequence of taken) this.settle(sequence);
    return taken;
  }

  /** Forgets a confirmed publish, and returns its return if it had one. */
  settle(sequence: number): ReturnedMessage | undefined {
    const message = this.matched.get(sequence);
    this.withBcc.delete(sequence);
    if (this.candidates.delete(sequence) || this.matched.delete(sequence)) this.size--;
    return message;
  }
}

function bccOf({ properties }: Publication): FieldValue {
  return properties !== null && Object.hasOwn(properties, 'headers')
    ? ownValue(properties.headers, 'BCC')
    : undefined;
}

function encoded(value: FieldValue): string {
  return encodeTable({ value }).toString('latin1');
}

function sameRouteAndBody(sent: Snapshot, exchange: string, key: string, body: Buffer): boolean {
  return (
    sent.routingKey === key &&
    sent.exchange === exchange &&
    body.equals(typeof sent.body === 'string' ? Buffer.from(sent.body) : sent.body)
  );
}

/** Counts and does not just compare, because a broker may be set up to stamp what it takes. */
function countDifferences(
  sent: Snapshot,
  other: BasicProperties | null,
  isOtherPersistent: boolean,
): number {
  const ours = comparable(sent.properties, sent.persistentByDefault);
  const theirs = comparable(other, isOtherPersistent);
  // The broker fills in the direct reply-to address.
  if (sent.properties?.reply_to === DIRECT_REPLY_TO)
    for (const side of [ours, theirs]) side.delete('reply_to');
  const keys = new Set([...ours.keys(), ...theirs.keys()]);
  return [...keys].filter((key) => ours.get(key) !== theirs.get(key)).length;
}

function comparable(
  properties: BasicProperties | null,
  persistentByDefault: boolean,
): Map<string, unknown> {
  const fields = new Map<string, unknown>();
  if (persistentByDefault) fields.set('delivery_mode', PERSISTENT_DELIVERY_MODE);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value !== null && name !== 'headers') fields.set(name, value);
  }
  for (const [key, value] of Object.entries<FieldValue>(properties?.headers ?? {})) {
    // The broker strips BCC.
    if (key !== 'BCC') fields.set(`.${key}`, encoded(value));
  }
  return fields;
}
