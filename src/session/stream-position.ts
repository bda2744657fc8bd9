import { ownValue } from '../codec/field-value.js';
import { amend } from '../codec/method.js';
import { receivedHeader, type BasicProperties } from '../codec/properties.js';
import { Basic, Queue } from '../codec/spec.js';
import { TypedField, type FieldTable } from '../codec/table.js';
import { CLOSE, type Script, type Seen } from './scratch-channel.js';

export const STREAM_OFFSET = 'x-stream-offset';
const SECONDS_IN = { Y: 31_536_000, M: 2_592_000, D: 86_400, h: 3600, m: 60, s: 1 };
/** Seconds added to a stream's position by time, for the request's way to the broker. */
const TIME_MARGIN = 2;
/** A busy broker can be late with a stream's last chunk, so a stream must look empty this often. */
const LOOKS_FOR_END = 3;

/** Returns an argument of a declare or a consume, without the wire type that it may have been given. */
export function valueOf(table: FieldTable | null, key: string): unknown {
  const value = table === null ? undefined : ownValue(table, key);
  return value instanceof TypedField ? value.value : value;
}

/** Returns the offset that a stream has put in a message's headers, or that a publisher has. */
export function streamOffset(properties: BasicProperties | undefined): number | null {
  const offset = properties?.headers ? receivedHeader(properties, STREAM_OFFSET) : null;
  return typeof offset === 'number' ? offset : null;
}

export function* consumeFrom(queue: string, offset: string, prefetch: number): Script {
  yield new Basic.Qos(0, prefetch, false);
  yield new Basic.Consume(0, queue, '', false, false, false, false, { [STREAM_OFFSET]: offset });
}

/** Where a stream's consumer is, so that it can go on from there after a loss. */
export class StreamPosition {
  /** The offset to go on from, if one is known. */
  private next: number | null = null;
  private subscribedAt: number | null = null;
  private readonly start: unknown;

  constructor(consume: Basic.Consume) {
    this.start = valueOf(consume.arguments, STREAM_OFFSET) ?? 'next';
  }

  /** Whether the consumer starts at the end of the stream, which is elsewhere after an outage. */
  get startsAtEnd(): boolean {
    return this.start === 'next' || this.start === 'last';
  }

  /** Reads the stream's last chunk, before the consumer subscribes, to learn where the end is. */
  *findEnd(queue: string, seen: Seen): Script {
    try {
      for (let look = 0; look < LOOKS_FOR_END && seen.last === undefined; look++) {
        yield* consumeFrom(queue, 'last', 65535);
        // The chunk comes after consume-ok, and nearly always ahead of the answer to this.
        yield new Queue.Declare(0, queue, true);
        yield CLOSE;
      }
    } catch {
      // The consumer's own subscription will be refused too, and reports it.
      return;
    }
    const offset = streamOffset(this.start === 'last' ? seen.first : seen.last);
    if (offset !== null) this.next = this.start === 'last' ? offset : offset + 1;
  }

  receivedFirst(properties: BasicProperties): void {
    this.next = streamOffset(properties) ?? this.next;
  }

  handedOver(properties: BasicProperties): void {
    const offset = streamOffset(properties);
    if (offset !== null) this.next = offset + 1;
  }

  subscribed(now: number): void {
    this.subscribedAt ??= now;
  }

  /** Returns the `basic.consume` that takes up where the consumer left off. */
  resume(consume: Basic.Consume, now: number): Basic.Consume {
    if (this.subscribedAt === null) return consume;
    const offset = this.next ?? this.byTime((now - this.subscribedAt) / 1000);
    if (offset === null) return consume;
    return amend(consume, { arguments: { ...consume.arguments, [STREAM_OFFSET]: offset } });
  }

  /** With no offset to go by, asks for an interval, which the broker measures on its own clock. */
  private byTime(elapsed: number): string | null {
    const interval = typeof this.start === 'string' ? /^(\d+)([YMDhms])$/.exec(this.start) : null;
    if (interval === null && !this.startsAtEnd) return null;
    const asked = interval ? Number(interval[1]) * SECONDS_IN[interval[2] as 's'] : 0;
    return `${asked + Math.ceil(elapsed) + TIME_MARGIN}s`;
  }
}
