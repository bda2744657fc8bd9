/** The hooks through which `pika-ts/otel` sees the library's operations. */
import type { BasicProperties } from '../codec/properties.js';
import type { Publication } from '../protocol/publication.js';
import type { Delivery } from '../session/consumer.js';

/** The broker that a span talks to. */
export interface Place {
  readonly host: string;
  readonly port: number;
}

/**
 * Wraps the operations that `pika-ts/otel` traces. `T` is a promise in the promise API, where
 * `send` and `run` may throw as well as reject.
 */
export interface Tracer {
  publish<T>(place: Place, publication: Publication, send: (traced: Publication) => T): T;
  /** A consumer's callback. */
  process<T>(place: Place, queue: string, delivery: Delivery, run: () => T): T;
  /** A loop has been handed a message. Returns what to call when the loop's body is over. */
  iterate(place: Place, queue: string, delivery: Delivery): () => void;
  /** A `Consumer` has been handed a message, for which it calls {@link attempt} later. */
  receive(place: Place, queue: string, delivery: Delivery): void;
  /** One attempt of a `Consumer`'s handler, at a message or a batch. */
  attempt<T>(queue: string, deliveries: readonly Delivery[], run: () => T): T;
  /** Runs `run` in the trace of the message that has these properties. */
  resume<T>(properties: BasicProperties, run: () => T): T;
  /** An RPC call, from the request to its outcome. */
  call<T>(exchange: string, routingKey: string, run: () => T): T;
  /** An RPC server's handler. */
  serve<T>(queue: string, run: () => T): T;
}

export const tracing = {
  /** While there is no tracer, tracing costs each operation one comparison. */
  tracer: null as Tracer | null,
  /** Whether a span is ending. The promises that its exporter starts are not a callback's work. */
  isEndingSpan: false,
};
