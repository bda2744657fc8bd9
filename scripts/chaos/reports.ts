// What the coordinator and its workers tell each other.
import type { QueueName } from './workload.js';

export interface Job {
  name: string;
  role: 'publisher' | 'consumer';
  queue: QueueName;
  api: 'blocking' | 'promise';
  republish: boolean;
}

/** A worker's one argument, as JSON. */
export interface Assignment extends Job {
  urls: string[];
  /** The entry of the build to load. */
  library: string;
  /** Holds an {@link Order}. A file, since a blocked thread takes no messages. */
  orderFile: string;
  /** The most messages a second that the consumers of `events` take together. */
  rate: number;
  /** How many processes have had this job before. */
  restarts: number;
  /** Whether `orders` has an ack timeout that a handler can outlast. */
  hasAckTimeout: boolean;
}

/** A consumer obeys each new order once. The last number only makes it new. */
export type Order =
  | 'go'
  | 'wait'
  | 'stop'
  | `channel error ${number}`
  | `pause ${number} times for ${number} ms ${number}`;

export const OUTCOMES = [
  'confirmed',
  'nacked',
  'unroutable',
  'not sent',
  'unknown',
  'timed out',
  'other error',
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** One line of a worker's output, as JSON. Each publisher numbers its messages from 0. */
export type Report =
  /** It is about to publish all numbers below `count`. */
  | { type: 'attempted'; count: number }
  | { type: 'settled'; outcome: Outcome; numbers: number[] }
  /** A handler has finished these. */
  | { type: 'received'; bodies: string[] }
  /** A handler is about to fail on this, as the message asks. */
  | { type: 'failed'; body: string }
  | { type: 'lost' }
  /** A step of recovery has stalled or failed. */
  | { type: 'recovery failed' }
  /** A consumer was handed its first message on a new connection. */
  | { type: 'delivering'; at: number }
  /** It has provoked its channel error, or come to its last pause. */
  | { type: 'obeyed' }
  | { type: 'paused' }
  /** A `Consumer` has told `on_error` of an ack timeout. */
  | { type: 'ack timeout' }
  /** The process is about to end, for a reason that is no fault of the library's. */
  | { type: 'ending'; reason: 'poison' | 'failed start' }
  | { type: 'error'; text: string };

/** Milliseconds on a clock that all processes of a machine share. */
export const now = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;
