/**
 * Channel work that `Consumer` and RPC write once for both APIs. It is a generator that yields what
 * a call returned and gets that back: as it is in the blocking API, and awaited in the promise API.
 */
import { isThenable } from '../base/checks.js';
import { AMQPError } from '../base/exceptions.js';
import { now } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import type { BaseChannel } from '../client/base-channel.js';
import type { Api, TimeoutKeyword } from '../client/calls.js';
import { ACCESS_REFUSED, hasCode, isMissing, PRECONDITION_FAILED } from '../client/vocabulary.js';
import type { FieldTable } from '../codec/table.js';

export type Steps<Result> = Generator<unknown, Result, unknown>;

/** A channel of either API. */
export type AnyChannel = Pick<
  BaseChannel<Api>,
  | 'queue_declare'
  | 'basic_publish'
  | 'basic_ack'
  | 'basic_nack'
  | 'basic_reject'
  | 'confirm_delivery'
  | 'is_open'
  | 'close'
> & { readonly connection: AnyConnection };

/** A connection of either API. */
export interface AnyConnection {
  channel(limits?: TimeoutKeyword): AnyChannel | Promise<AnyChannel>;
}

/** Stands for `await` in steps whose result is needed: `yield* resultOf(call())`. */
export function* resultOf<T>(answer: T | Promise<T>): Steps<T> {
  return (yield answer) as T;
}

export function runBlocking<Result>(steps: Steps<Result>): Result {
  let step = steps.next();
  while (!step.done) step = steps.next(step.value);
  return step.value;
}

export async function runAwaiting<Result>(steps: Steps<Result>): Promise<Result> {
  let step = steps.next();
  while (!step.done) {
    let { value } = step;
    try {
      if (isThenable(value)) value = await value;
    } catch (error) {
      step = steps.throw(error);
      continue;
    }
    step = steps.next(value);
  }
  return step.value;
}

/** Shares one timeout among several steps. Returns a function for the seconds that are left. */
export function countdown(seconds: number): () => number {
  const deadline = now() + seconds * 1000;
  return () => Math.ceil(Math.max(0, deadline - now())) / 1000;
}

/** Closes a channel whose errors have been dealt with already, and so ignores them. */
export function discard(channel: Pick<AnyChannel, 'close'>): void {
  try {
    (channel.close() as Promise<void> | undefined)?.catch(ignore);
  } catch (error) {
    if (!(error instanceof AMQPError)) throw error;
  }
}

/** Runs `use` on a scratch channel, so that a refusal closes no channel that is in use. */
export function* onScratchChannel(
  connection: AnyConnection,
  limits: () => TimeoutKeyword,
  use: (channel: AnyChannel) => unknown,
): Steps<void> {
  const channel = yield* resultOf(connection.channel(limits()));
  (channel as BaseChannel<Api> & AnyChannel).expectRefusal();
  try {
    yield use(channel);
    yield channel.close(limits());
  } finally {
    discard(channel);
  }
}

/** Declares `queue` durable if it does not exist. One that exists is left as it is. */
export function* ensureQueue(
  connection: AnyConnection,
  queue: string,
  limits: () => TimeoutKeyword,
  table: FieldTable | null = null,
): Steps<void> {
  try {
    yield* onScratchChannel(connection, limits, (channel) =>
      channel.queue_declare({ queue, passive: true, ...limits() }),
    );
  } catch (error) {
    // A user who may not look at a queue may still be allowed to use it.
    if (isForbidden(error)) return;
    if (!isMissing(error)) throw error;
    yield* onScratchChannel(connection, limits, (channel) =>
      channel.queue_declare({ queue, durable: true, arguments: table, ...limits() }),
    );
  }
}

/**
 * Whether a consumer that `error` has ended should subscribe anew: its queue, which others
 * declared, did not survive a restart, or the broker closed its channel over late acks or replies.
 */
export function isCurable(error: unknown): boolean {
  return isMissing(error) || hasCode(error, PRECONDITION_FAILED);
}

export function isForbidden(error: unknown): boolean {
  return hasCode(error, ACCESS_REFUSED);
}
