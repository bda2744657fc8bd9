/** The keywords of `Consumer`, and their checks. */
import { Buffer } from 'node:buffer';
import { doubled } from '../base/back-off.js';
import {
  callable,
  flag,
  integer,
  nullable,
  optional,
  plainObject,
  positiveSeconds,
  seconds,
} from '../base/checks.js';
import { RetryAfter } from '../base/exceptions.js';
import { Signature, type Bound, type Check } from '../base/keywords.js';
import { safely } from '../base/safely.js';
import { waiting, type Limits, type WaitKeywords } from '../client/calls.js';
import type { TableInput } from '../codec/table.js';
import {
  checkOffset,
  consumeArguments,
  QUEUE_CHECKS,
  queueName,
  type QueueKeywords,
} from '../service/queue-keywords.js';
import { standardSchema, type SchemaOutput, type StandardSchema } from '../service/schema.js';
import type { ConsumerMessage } from './message.js';
import { defaultDeadQueue, holdingQueue } from './stored-format.js';

/** How often, and how soon, a failed message is tried again. */
export interface RetryKeywords {
  /** Attempts in all, the first included. Default 12, of which at most 5 in place. With `Infinity`, only `DoNotRetry` parks. */
  attempts?: number;
  /** Seconds before the second attempt. Each later wait is twice as long. Default 1. */
  initial_delay?: number;
  /** The longest wait, in seconds. Default 300. */
  max_delay?: number;
}

/** When a batch is handed over. */
export interface BatchKeywords {
  /** When it has this many messages. */
  size: number;
  /** Or this many seconds after its first message came. Default 1. */
  wait?: number;
}

/**
 * What became of a message that failed.
 * - `'retried'`: it waits for its next attempt.
 * - `'parked'`: it is in the dead queue.
 * - `'split'`: it was the first of a batch, whose messages are now tried singly.
 * - `'requeued'`: the broker has it back, after a loss, in a shutdown, or for an overdue ack.
 * - `'kept'`: its copy was refused. It stays unacked, and the copy is tried again.
 * - `'lost'`: the holding queue in which it waited was deleted, with all that waited there.
 */
export type FailureOutcome = 'retried' | 'parked' | 'split' | 'requeued' | 'kept' | 'lost';

/** The keywords of {@link Consumer.start}. `timeout` and `signal` concern the start alone. */
export interface ConsumerStartKeywords<Data = unknown, Decoded = Data>
  extends QueueKeywords, WaitKeywords {
  /** How many handlers run at a time. Default 1. */
  concurrency?: number;
  /** How many unacked messages it may hold. By default, as many as its handlers can. */
  prefetch?: number | null;
  /** How often, and how soon, a failed message is tried again. */
  retry?: RetryKeywords;
  /** Where messages are parked. By default, the queue's name and `.dead`. */
  dead_letter_queue?: string | null;
  /**
   * Makes a message's data, in place of JSON, before `schema` checks it. A message for which it throws
   * is parked. Annotate its parameter, or the compiler types the handler before it sees the result.
   */
  decode?: ((message: ConsumerMessage) => Decoded | PromiseLike<Decoded>) | null;
  /** Checks each body, parsed as JSON or decoded. A bad one is parked, and the handler never sees it. */
  schema?: StandardSchema<Data> | null;
  /** Returns a message's key. Messages of one key run one at a time, in order, and retry in place. */
  order_by?:
    | ((
        message: ConsumerMessage<SchemaOutput<Data>>,
      ) => string | number | bigint | boolean | Uint8Array | null | undefined)
    | null;
  /** Seconds until the message's `signal` aborts and the attempt counts as failed. */
  handler_timeout?: number | null;
  /** A message that has been redelivered this often, as after crashes, is parked unseen. Default 10. */
  max_redeliveries?: number;
  /**
   * Is called for each failure. By default, one line goes to standard error. What this hook throws
   * closes the consumer, and comes out of `serve_forever()`.
   */
  on_error?:
    ((error: unknown, message: ConsumerMessage, outcome: FailureOutcome) => unknown) | null;
  /** The arguments of `basic_consume`, such as `x-stream-offset`. A queue's go in `declare`. */
  arguments?: TableInput | null;
  /** Whether to be the queue's only consumer. Failed messages then retry in place. */
  exclusive?: boolean;
}

/** The `batch` keyword of {@link Consumer.start}. The compiler infers `Batch` from it, right or wrong. */
export type BatchOption<Batch> = {
  /** When a batch is handed over. Without it, the handler gets one message at a time. */
  batch?: BatchKeywords | null;
} & ([Batch] extends [never]
  ? {
      /** Lets the compiler see what was given. */
      batch: Batch;
    }
  : unknown);

/** What a handler gets: a message, or with `batch` an array of them. */
export type HandlerArgument<Data, Batch> = Batch extends null | undefined
  ? ConsumerMessage<Data>
  : ConsumerMessage<Data>[];

/** The keywords of {@link Consumer.requeue_dead}. */
export interface RequeueDeadKeywords extends WaitKeywords {
  /** Where the messages are parked. By default, the queue's name and `.dead`. */
  dead_letter_queue?: string | null;
}

/** The keywords of {@link Consumer.parked}. `timeout` concerns each step. */
export interface ParkedKeywords extends RequeueDeadKeywords {
  /** How many messages the loop may pass over. It holds that many, and at least 1,000, which is the default. */
  limit?: number;
}

export const DEFAULT_PARKED_LIMIT = 1000;
export const MAX_PREFETCH = 65535;
const LONGEST_NAME = 255;
/** In seconds: 24 days, which is as long as a timer can wait. */
const LONGEST_DELAY = 24 * 86_400;

const atLeastOne: Check<number> = (value, name) =>
  value === Infinity ? value : integer(1, 2 ** 30)(value, name);

function delay(value: unknown, name: string): number {
  if (seconds(value, name) <= LONGEST_DELAY) return value as number;
  throw new RangeError(`'${name}' must be at most ${LONGEST_DELAY} seconds (24 days)`);
}

const RETRY = new Signature('retry', {
  attempts: nullable(atLeastOne),
  initial_delay: nullable(delay),
  max_delay: nullable(delay),
});

/** With the default delays, these take about 18 minutes, which outlasts an ordinary outage. */
const DEFAULT_ATTEMPTS = 12;
/** Waits in place hold the queue up, and run into the broker's ack timeout. */
const DEFAULT_ATTEMPTS_IN_PLACE = 5;

interface Retry extends Required<RetryKeywords> {
  readonly attemptsInPlace: number;
}

function retry(value: unknown, name: string): Retry {
  const given = RETRY.bind([value === undefined ? {} : plainObject(value, name)]);
  const initial_delay = given.initial_delay ?? Math.min(1, given.max_delay ?? 1);
  const max_delay = given.max_delay ?? Math.max(300, initial_delay);
  if (initial_delay > max_delay) {
    throw new TypeError(`'initial_delay' (${initial_delay}) is above 'max_delay' (${max_delay})`);
  }
  const attempts = given.attempts ?? DEFAULT_ATTEMPTS;
  const attemptsInPlace = given.attempts ?? DEFAULT_ATTEMPTS_IN_PLACE;
  return { attempts, attemptsInPlace, initial_delay, max_delay };
}

const BATCH = new Signature('batch', {
  size: integer(1, MAX_PREFETCH),
  wait: optional(seconds, 1),
});

const CHECKS = {
  queue: queueName,
  handler: callable as Check<(messages: unknown) => unknown>,
  concurrency: optional(integer(1, 32767), 1),
  prefetch: nullable(integer(0, MAX_PREFETCH)),
  retry,
  dead_letter_queue: nullable(queueName),
  decode: nullable(callable as Check<(message: ConsumerMessage) => unknown>),
  schema: nullable(standardSchema),
  batch: nullable((value, name) => BATCH.bind([plainObject(value, name)])),
  order_by: nullable(callable as Check<(message: ConsumerMessage) => unknown>),
  handler_timeout: nullable(positiveSeconds),
  max_redeliveries: optional(atLeastOne, 10),
  on_error: nullable(callable as Check<NonNullable<ConsumerStartKeywords['on_error']>>),
  ...QUEUE_CHECKS,
  arguments: consumeArguments,
  exclusive: optional(flag, false),
};
const START = waiting('Consumer.start', CHECKS, 'concurrency');
const DEAD_CHECKS = { queue: queueName, dead_letter_queue: nullable(queueName) };
const REQUEUE_DEAD = waiting('Consumer.requeue_dead', DEAD_CHECKS, 'dead_letter_queue');
const PARKED = waiting(
  'Consumer.parked',
  { ...DEAD_CHECKS, limit: optional(integer(1, MAX_PREFETCH), DEFAULT_PARKED_LIMIT) },
  'dead_letter_queue',
);

/** The checked arguments of `Consumer.start`. */
export interface Options extends Bound<typeof CHECKS>, Limits {
  readonly dead_letter_queue: string;
  /** Whether failed messages wait in this process, even if the queue is no stream. */
  readonly retriesInPlace: boolean;
}

export function startOptions(args: unknown[]): Options {
  const values = START.promise.bind(args);
  const { queue, prefetch, concurrency, batch, retry } = values;
  const [neighbour, needed] =
    batch !== null && batch.size > concurrency
      ? ['batch.size', batch.size]
      : ['concurrency', concurrency];
  if (prefetch && prefetch < needed) {
    throw new TypeError(`'prefetch' (${prefetch}) is too small for '${neighbour}' (${needed})`);
  }
  checkOffset(values.declare, values.arguments);
  // The broker lets nobody declare a holding queue for a name of its own.
  const retriesInPlace = values.order_by !== null || values.exclusive || isReserved(queue);
  if (!retriesInPlace)
    checkLength(holdingQueue(queue, retryDelay(retry, retry.attempts - 1)).queue);
  return { ...values, dead_letter_queue: deadQueueOf(values), retriesInPlace };
}

/** The checked arguments of `Consumer.parked` and `Consumer.requeue_dead`. */
export interface ParkedOptions extends Limits {
  readonly queue: string;
  readonly dead: string;
  readonly limit: number;
}

export function parkedOptions(args: unknown[]): ParkedOptions {
  const values = PARKED.promise.bind(args);
  return { ...values, dead: deadQueueOf(values) };
}

export function requeueOptions(args: unknown[]): ParkedOptions {
  const values = REQUEUE_DEAD.promise.bind(args);
  return { ...values, dead: deadQueueOf(values), limit: Infinity };
}

/** Returns the milliseconds that a message waits after it has failed `failures` times. */
export function retryDelay(retry: Required<RetryKeywords>, failures: number): number {
  const delay = doubled(retry.initial_delay, retry.max_delay, Math.max(failures - 1, 0));
  return Math.max(Math.round(delay * 1000), 1);
}

/** Returns the milliseconds that a `RetryAfter` asks for, or `null` for any other error or a bad time. */
export function askedDelay(error: unknown, inPlace: boolean): number | null {
  const asked = safely(() => (error instanceof RetryAfter ? Number(error.seconds) : 0), 0);
  if (!(asked > 0)) return null;
  // Each delay has a holding queue, so there must be few.
  const rounded = inPlace ? asked : 2 ** Math.max(Math.ceil(Math.log2(asked)), 0);
  return Math.ceil(Math.min(rounded, LONGEST_DELAY) * 1000);
}

function deadQueueOf(values: { queue: string; dead_letter_queue: string | null }): string {
  const { queue, dead_letter_queue } = values;
  if (dead_letter_queue === queue) {
    throw new TypeError("'dead_letter_queue' must not be the queue itself");
  }
  if (dead_letter_queue === null && isReserved(queue)) {
    throw new TypeError(`Queue '${queue}' needs a 'dead_letter_queue': 'amq.' names are reserved`);
  }
  return checkLength(dead_letter_queue ?? defaultDeadQueue(queue));
}

const isReserved = (queue: string): boolean => queue.startsWith('amq.');

function checkLength(queue: string): string {
  const size = Buffer.byteLength(queue);
  if (size <= LONGEST_NAME) return queue;
  throw new RangeError(
    `The name is too long: queue '${queue.slice(0, 20)}...${queue.slice(-20)}' would have ` +
      `${size} bytes, and the limit is ${LONGEST_NAME}`,
  );
}
