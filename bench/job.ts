// What one run does, and what it reports. The Python client reads and writes the same JSON.
import type { Socket } from 'node:net';

export interface Work {
  /** Apart from `open` and `load`, each kind is a method of `Client`. */
  kind:
    | 'publish'
    | 'confirm'
    | 'one-confirm'
    | 'consume'
    | 'consumer'
    | 'consumeJson'
    | 'forward'
    | 'rpc'
    | 'open'
    | 'load';
  count: number;
  bodySize: number;
  /** Confirms or calls in flight, or the prefetch. */
  window: number;
  /** The most messages to do first, unmeasured. With 0 the process is measured from its first. */
  warmUp?: number;
  /** How the client reaches the broker, if not by plain TCP. */
  link?: 'tls' | 'delayed';
  quorum?: boolean;
  /** The messages are those of `orders.ts`, and `bodySize` is their average. */
  json?: boolean;
  /** What `consumeJson` goes through. With none, pika-ts uses a plain `Consumer`. */
  feature?: 'schema' | 'batch' | 'order_by' | 'callback' | 'loop';
  /** pika-ts only: `load` reads every export, as an `import` does. */
  readsAll?: boolean;
  /** pika-ts only: tracing is on. */
  traced?: boolean;
  /** pika-ts only: messages are not persistent. */
  transient?: boolean;
  /** The client gets no setting at all, not even a prefetch. */
  defaults?: boolean;
  /** Six properties and five headers, which a consumer reads. */
  rich?: boolean;
  /** pika-ts only: spread the work over this many channels. */
  channels?: number;
  /** pika-ts only: hold acks back until a whole window of deliveries is unacked. */
  holdAcks?: boolean;
}

export interface Job extends Work {
  url: string;
  /** The orders, for the Python client. */
  ordersFile?: string;
  /** The same work is done on each in turn. Only the last is measured. */
  rounds: { queue: string; count: number }[];
}

export interface Sample {
  /** The messages or calls that were measured. The runner adds it to what the process reports. */
  count: number;
  seconds: number;
  /** CPU time of all the process's threads. */
  userSeconds: number;
  systemSeconds: number;
  peakBytes: number;
  /** Milliseconds, for work that waits for each answer. */
  p50?: number;
  p99?: number;
}

/** One client, connected and set up for a job. Each method ends when the broker has it all. */
export interface Client {
  publish?(queue: string, count: number): unknown;
  confirm?(queue: string, count: number, timed: (milliseconds: number) => void): unknown;
  consume?(queue: string, count: number): unknown;
  /** Consumes with the client's high-level consumer, which acks when the handler returns. */
  consumer?(queue: string, count: number): unknown;
  /** Parses each order, reads a header, waits for a turn of the event loop, and acks. */
  consumeJson?(queue: string, count: number): unknown;
  /** Consumes with no prefetch, and publishes each body to `QUEUE.out`, confirmed, before its ack. */
  forward?(queue: string, count: number): unknown;
  /** Returns a function that publishes one message and resolves on its confirm. */
  oneConfirm?(queue: string): () => Promise<unknown>;
  /** Starts an echo server on a second connection, and returns the function that calls it. */
  rpc?(queue: string): Promise<(body: Buffer) => Promise<Uint8Array>>;
  /** The same with JSON, which each side parses and writes anew. */
  rpcJson?(queue: string): Promise<(order: unknown) => Promise<unknown>>;
  close(): unknown;
}

export const PROPERTIES = {
  content_type: 'application/x-protobuf',
  content_encoding: 'identity',
  correlation_id: 'c0ffee00-1234-4abc-8def-0123456789ab',
  type: 'order.created',
  app_id: 'billing',
  timestamp: 1_700_000_000,
};

export const HEADERS = { tenant: 'acme', region: 'eu-west', attempt: 3, urgent: true, score: 0.5 };

/** The same properties, as the Node peers name them. */
export const CAMEL_PROPERTIES = {
  contentType: PROPERTIES.content_type,
  contentEncoding: PROPERTIES.content_encoding,
  correlationId: PROPERTIES.correlation_id,
  type: PROPERTIES.type,
  appId: PROPERTIES.app_id,
  timestamp: PROPERTIES.timestamp,
  headers: HEADERS,
};

export const JSON_TYPE = 'application/json';

export const needsConfirms = ({ kind }: Work) =>
  ['confirm', 'one-confirm', 'forward'].includes(kind);

export function bodyOf({ bodySize }: Work) {
  return Buffer.alloc(bodySize, 'x');
}

/** Throws unless a message arrived whole. */
export function checkBody(job: Work, body: Uint8Array | null) {
  if (body?.length !== job.bodySize) throw new Error('A body has the wrong size');
}

/** Reads every property and header, and throws unless they are what was sent. */
export function checkRich(
  contentType: unknown,
  contentEncoding: unknown,
  correlationId: unknown,
  type: unknown,
  appId: unknown,
  timestamp: unknown,
  headers: Record<string, unknown> | null | undefined,
) {
  const intact =
    contentType === PROPERTIES.content_type &&
    contentEncoding === PROPERTIES.content_encoding &&
    correlationId === PROPERTIES.correlation_id &&
    type === PROPERTIES.type &&
    appId === PROPERTIES.app_id &&
    Boolean(timestamp) &&
    headers?.tenant === HEADERS.tenant &&
    headers.region === HEADERS.region &&
    headers.attempt === HEADERS.attempt &&
    headers.urgent === HEADERS.urgent &&
    headers.score === HEADERS.score;
  if (!intact) throw new Error('Properties arrived changed');
}

/**
 * Makes a run's closing request on a socket that uses Nagle's algorithm. The request is the
 * benchmark's own, so the client is not charged the 40 ms for which Nagle would hold it.
 */
export async function withoutNagle(socket: Socket, request: () => Promise<unknown>) {
  socket.setNoDelay(true);
  await request();
  socket.setNoDelay(false);
}

/** Does `step` `count` times, with `width` of them in flight. */
export async function inLanes(count: number, width: number, step: () => Promise<unknown>) {
  let left = count;
  const lane = async () => {
    while (left-- > 0) await step();
  };
  await Promise.all(Array.from({ length: width }, lane));
}

/** Returns a promise, and the function that resolves it on its `count`-th call. */
export function countTo(count: number): [Promise<void>, () => void] {
  let step = () => {};
  const done = new Promise<void>((resolve) => {
    step = () => void (--count === 0 && resolve());
  });
  return [done, step];
}
