/**
 * What kind of queue a consumer reads. Streams and single active consumers keep an order that the
 * client must keep too. The kind follows from how the queue was declared or consumed. A header can
 * only raise the question, since any publisher can set one; then the broker answers it.
 */
import { ownValue } from '../codec/field-value.js';
import { amend, type AMQPMethod } from '../codec/method.js';
import { receivedHeader, type BasicProperties } from '../codec/properties.js';
import { Basic, PRECONDITION_FAILED, Queue } from '../codec/spec.js';
import { TypedField, type FieldTable } from '../codec/table.js';
import type { Reply } from '../protocol/channel-core.js';
import { hasCode, isTemporary } from '../protocol/refusals.js';
import { CLOSE, type Script, type Seen } from './scratch-channel.js';

const STREAM_OFFSET = 'x-stream-offset';
const SECONDS_IN = { Y: 31_536_000, M: 2_592_000, D: 86_400, h: 3600, m: 60, s: 1 };
/** Seconds added to a stream's position by time, for the request's way to the broker. */
const TIME_MARGIN = 2;
/** A busy broker can be late with a stream's last chunk, so a stream must look empty this often. */
const LOOKS_FOR_END = 3;

/** The names of the queues of each special kind that this connection has declared. */
export class QueueTypes {
  readonly streams = new Set<string>();
  readonly singleActive = new Set<string>();
  readonly autoDelete = new Set<string>();

  /** Notes a request that the broker has carried out. */
  record(request: AMQPMethod, reply: Reply): void {
    const declares = request instanceof Queue.Declare && !request.passive;
    if (!declares && !(request instanceof Queue.Delete)) return;
    const { queue } = declares ? (reply as Queue.DeclareOk) : request;
    const table = declares ? request.arguments : null;
    for (const names of [this.streams, this.singleActive, this.autoDelete]) names.delete(queue);
    if (declares && request.auto_delete) this.autoDelete.add(queue);
    if (valueOf(table, 'x-queue-type') === 'stream') this.streams.add(queue);
    if (valueOf(table, 'x-single-active-consumer') === true) this.singleActive.add(queue);
  }

  /** Whether `consume` is known to read a stream. */
  readsStream(consume: Basic.Consume): boolean {
    return (
      valueOf(consume.arguments, STREAM_OFFSET) !== undefined || this.streams.has(consume.queue)
    );
  }
}

function valueOf(table: FieldTable | null, key: string): unknown {
  const value = table === null ? undefined : ownValue(table, key);
  return value instanceof TypedField ? value.value : value;
}

/** Returns the offset that a stream has put in a message's headers, or that a publisher has. */
export function streamOffset(properties: BasicProperties | undefined): number | null {
  const offset = properties?.headers ? receivedHeader(properties, STREAM_OFFSET) : null;
  return typeof offset === 'number' ? offset : null;
}

function* consumeFrom(queue: string, offset: string, prefetch: number): Script {
  yield new Basic.Qos(0, prefetch, false);
  yield new Basic.Consume(0, queue, '', false, false, false, false, { [STREAM_OFFSET]: offset });
}

/**
 * Asks whether a queue is a stream, by a consume that only a stream accepts. It takes no message
 * from any other queue. Throws any other refusal, so it also shows whether consuming would work.
 */
export function* askIsStream(queue: string): Script<boolean> {
  try {
    yield* consumeFrom(queue, 'next', 1);
  } catch (error) {
    if (hasCode(error, PRECONDITION_FAILED) && !isTemporary(error)) return false;
    throw error;
  }
  yield CLOSE;
  return true;
}

/** Where a stream's consumer is, so that it can go on from there after a loss. */
export class StreamPosition {
  /** The offset to go on from, if one is known. */
  private next: number | null = null;
  private hasHadMessage = false;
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

  received(properties: BasicProperties): void {
    if (this.hasHadMessage) return;
    this.hasHadMessage = true;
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
