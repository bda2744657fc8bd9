/** What `Consumer` and RPC do with the channels of either API. */
import { AMQPError } from '../base/exceptions.js';
import { ignore } from '../base/waiter.js';
import type { BaseChannel } from '../client/base-channel.js';
import type { Api, TimeoutKeyword } from '../client/calls.js';
import { ACCESS_REFUSED, PRECONDITION_FAILED } from '../codec/spec.js';
import { hasCode, isMissing } from '../protocol/refusals.js';
import { resultOf, type Steps } from './steps.js';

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
> & {
  readonly connection: AnyConnection;
  /** @internal */
  readonly internals: {
    expectRefusal(): void;
    skipPublishDefaults(): void;
    isTakenBack(tag: number): boolean;
  };
};

/** A connection of either API. */
export interface AnyConnection {
  channel(limits?: TimeoutKeyword): AnyChannel | Promise<AnyChannel>;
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
  channel.internals.expectRefusal();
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
      channel.queue_declare({ queue, durable: true, ...limits() }),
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
