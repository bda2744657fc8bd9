/**
 * What becomes of a `Consumer`'s message that has failed: it is retried or parked, and reported.
 * It is acked only when the broker has confirmed its copy, so a crash at any step loses nothing.
 */
import type { AsyncConnection } from '../async/async-connection.js';
import { wait } from '../base/abort.js';
import { doubled } from '../base/back-off.js';
import { inCleanContext } from '../base/context.js';
import { AMQPError, CallTimeout, DoNotRetry, InvalidFrameError } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import type { BasicProperties } from '../codec/properties.js';
import { isRecoverable } from '../protocol/refusals.js';
import { isForbidden } from '../service/channels.js';
import { errorText } from '../service/error-text.js';
import { BadBody } from '../service/schema.js';
import type { Entry } from './attempt.js';
import { Copier } from './copier.js';
import { retryDelay, type FailureOutcome, type Options } from './keywords.js';
import { FailedMessage } from './message.js';
import * as format from './stored-format.js';

/** What the parts of a `Consumer` share. */
export interface Context {
  readonly connection: AsyncConnection;
  readonly options: Options;
  /** Whether the queue is a stream, or may be. It is settled before the first message is received. */
  isStream: boolean;
  /** Whether order matters, so that a failed message waits here and not in a holding queue. */
  readonly inPlace: boolean;
  readonly prefetch: number;
  readonly counts: { running: number; acked: number; retried: number; parked: number };
  /** Aborts when the consumer is over. */
  readonly signal: AbortSignal;
  /** Ends the consumer with what `on_error` threw. */
  readonly fail: (error: unknown) => void;
  state: 'running' | 'paused' | 'stopping';
}

/** One failure of one message. */
export class Failure {
  readonly message: FailedMessage;

  constructor(
    readonly entry: Entry,
    readonly error: unknown,
  ) {
    this.message = new FailedMessage(entry, entry);
  }
}

/** Milliseconds before a refused copy is tried again: at first, and at most. */
const FIRST_COPY_DELAY = 100;
const LAST_COPY_DELAY = 30_000;

export class Failures {
  /** The copies that are under way. */
  readonly copies = new Set<Promise<unknown>>();
  private readonly copier: Copier;
  /** Aborts to end the waits that have begun. */
  private waits = new AbortController();

  constructor(private readonly context: Context) {
    this.copier = new Copier(context.connection, context.signal);
  }

  /** Counts a failed attempt. Returns whether the message has waited in place, and should run again. */
  async retryOrPark(failure: Failure): Promise<boolean> {
    const { connection, options, inPlace, isStream } = this.context;
    const { entry, error } = failure;
    // A handler that an outage or an alarm has held up says nothing about its message.
    const isBlocked = isA(error, CallTimeout) && connection.state === 'blocked';
    const counts = !isBlocked && !isRecoverable(error);
    if (counts) entry.failures++;
    const delay = retryDelay(options.retry, entry.failures);
    if (counts && (isA(error, DoNotRetry) || entry.failures >= options.retry.attempts)) {
      await this.park(failure);
    } else if (!inPlace) {
      if (await this.hold(failure, delay)) this.report(failure, 'retried');
    } else {
      const { state } = this.context;
      const stays = state === 'running' || (state === 'paused' && isStream);
      this.report(failure, stays ? 'retried' : 'requeued');
      if (state === 'running') await this.wait(delay, entry.signal);
      return true;
    }
    return false;
  }

  /** Moves a message to the holding queue for `delay`. Returns whether it is there. */
  async hold(failure: Failure, delay: number): Promise<boolean> {
    const { queue } = this.context.options;
    const { delivery, failures } = failure.entry;
    const properties = format.retryProperties(queue, delivery, failures, delay);
    const result = await this.move(failure, format.holdingQueue(queue, delay), properties);
    // Without the header that counts its attempts, it would be retried for ever.
    if (result === 'too large') await this.park(failure);
    return result === 'moved';
  }

  /** Makes one try at a copy, and gives up on a blocked connection. Returns whether it is confirmed. */
  async tryCopy(
    entry: Entry,
    destination: format.Destination,
    properties: BasicProperties,
  ): Promise<boolean> {
    const { connection } = this.context;
    if (connection.state === 'blocked') return false;
    const giveUp = new AbortController();
    const blocked = (): void => giveUp.abort();
    connection.on('blocked', blocked);
    const isCopied = await Promise.race([
      this.copier.copy(destination, entry.delivery, properties, giveUp.signal).then(
        () => true,
        () => false,
      ),
      wait(LAST_COPY_DELAY, giveUp.signal, entry.signal).then(() => false),
    ]);
    giveUp.abort();
    connection.off('blocked', blocked);
    return isCopied;
  }

  async park(failure: Failure): Promise<void> {
    const { queue, dead_letter_queue } = this.context.options;
    const { entry, error } = failure;
    const dead = format.deadQueue(dead_letter_queue);
    const reason = isA(error, BadBody) ? error.details : error;
    const properties = format.parkedProperties(queue, entry.delivery, entry.failures, reason);
    let result = await this.move(failure, dead, properties);
    if (result === 'too large') {
      const bare = format.bareProperties(queue, entry.delivery[1]);
      result = await this.move(failure, dead, bare, true);
    }
    if (result === 'moved') this.report(failure, 'parked');
  }

  /** Counts an outcome and tells `on_error`. Nothing waits for the hook, so it may close the consumer. */
  report({ error, message }: Omit<Failure, 'entry'>, outcome: FailureOutcome): void {
    const { options, counts, fail } = this.context;
    const { queue, on_error } = options;
    if (outcome === 'retried' || outcome === 'parked') counts[outcome]++;
    if (on_error !== null) {
      inCleanContext(async () => await on_error(error, message, outcome)).catch(fail);
      return;
    }
    const text = outcome === 'kept' ? (error as Error).message : errorText(error);
    const what = `A message of queue '${queue}' failed (attempt ${message.attempt}, ${outcome})`;
    console.error(`pika-ts: ${what}: ${text}`.replace(/\p{Cc}+/gu, ' '));
  }

  /** Ends every wait for a retry now. */
  endWaits(): void {
    this.waits.abort();
    this.waits = new AbortController();
  }

  /**
   * Copies a message and then acks it. A refused copy is reported and tried again, until the broker
   * takes the message back or the consumer stops. So is one that is too large for a frame, but only
   * if it `isSmallest`.
   */
  private move(
    failure: Failure,
    destination: format.Destination,
    properties: BasicProperties,
    isSmallest = false,
  ): Promise<'moved' | 'requeued' | 'too large'> {
    const { entry, message } = failure;
    const { signal } = entry;
    const tryUntilCopied = async (): Promise<'moved' | 'requeued' | 'too large'> => {
      for (let round = 0; ; round++) {
        try {
          await this.copier.copy(destination, entry.delivery, properties, signal);
          entry.ack();
          return 'moved';
        } catch (cause) {
          if (cause instanceof InvalidFrameError && !isSmallest) return 'too large';
          if (signal.aborted) break;
          this.report({ error: this.refusal(failure, destination, cause), message }, 'kept');
          if (this.context.state === 'stopping') break;
          await this.wait(doubled(FIRST_COPY_DELAY, LAST_COPY_DELAY, round), signal);
        }
      }
      if (signal.aborted) entry.giveBack();
      this.report(failure, 'requeued');
      return 'requeued';
    };
    const copy = tryUntilCopied().finally(() => this.copies.delete(copy));
    this.copies.add(copy);
    return copy;
  }

  private refusal({ error }: Failure, { queue }: format.Destination, cause: unknown): Error {
    const remedy = isForbidden(cause)
      ? ' Let this user write to the default exchange. Then let it configure and read these ' +
        `durable queues, or create them: ${this.neededQueues()}.`
      : '';
    return new AMQPError(
      `The message stays unacked, because it could not be copied to '${queue}': ` +
        `${errorText(cause)}.${remedy} Its own failure was: ${errorText(error)}`,
      { cause },
    );
  }

  private neededQueues(): string {
    const { queue, retry, dead_letter_queue } = this.context.options;
    const waits = this.context.inPlace ? 0 : Math.min(Math.max(retry.attempts - 1, 1), 64);
    const delays = new Set(Array.from({ length: waits }, (_, at) => retryDelay(retry, at + 1)));
    const holding = [...delays].map((delay) => format.holdingQueue(queue, delay));
    return [...holding, format.deadQueue(dead_letter_queue)]
      .map((one) => `'${one.queue}' with the arguments ${JSON.stringify(one.arguments)}`)
      .join('; ');
  }

  /** Waits for `milliseconds`, or until `signal` aborts or {@link endWaits} is called. */
  wait(milliseconds: number, signal: AbortSignal): Promise<void> {
    return wait(milliseconds, signal, this.waits.signal);
  }
}
