/**
 * What becomes of a `Consumer`'s message that has failed: it is retried or parked, and reported.
 * It is acked only when the broker has confirmed its copy, so a crash at any step loses nothing.
 */
import type { AsyncConnection } from '../async/async-connection.js';
import { wait, watchLimits } from '../base/abort.js';
import { doubled } from '../base/back-off.js';
import { inCleanContext } from '../base/context.js';
import { AMQPError, CallTimeout, DoNotRetry, InvalidFrameError } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import { now } from '../base/timers.js';
import type { BasicProperties } from '../codec/properties.js';
import { isRecoverable } from '../protocol/refusals.js';
import { isForbidden } from '../service/channels.js';
import { errorText } from '../service/error-text.js';
import { BadBody } from '../service/schema.js';
import type { Entry } from './attempt.js';
import { Copier } from './copier.js';
import { failureText } from './failure-text.js';
import { askedDelay, retryDelay, type FailureOutcome, type Options } from './keywords.js';
import { FailedMessage } from './message.js';
import * as format from './stored-format.js';

/** What the parts of a `Consumer` share. */
export interface Context {
  readonly connection: AsyncConnection;
  readonly options: Options;
  /** Whether the queue is a stream, or may be. It is settled before the first message is received. */
  isStream: boolean;
  /** Whether the queue is known to be deleted after use, so that holding queues would outlive it. */
  isTemporary: boolean;
  /** Whether order matters or the queue is temporary, so that a failed message waits here and not in a holding queue. */
  readonly inPlace: boolean;
  /** It is settled at the first subscription. */
  prefetch: number;
  readonly counts: { acked: number; retried: number; parked: number };
  /** Aborts when the consumer is over. */
  readonly signal: AbortSignal;
  /** Ends the consumer with what `on_error` threw. */
  readonly fail: (error: unknown) => void;
  state: 'running' | 'paused' | 'stopping';
}

/** One failure of one message. */
export class FailedAttempt {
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
/** Milliseconds that a `RetryAfter` may keep a message unacked in all: half the usual ack timeout. */
const LONGEST_IN_PLACE = 900_000;
/** Seconds after which a copy to a holding queue counts as refused, unless `stall_timeout` is longer. */
const COPY_TIMEOUT = 10;

/** How a move has ended. `stayed` means that its time passed with no copy made. */
type Moved = 'moved' | 'stayed' | 'requeued' | 'too large';

export class Failures {
  /** The copies that are under way. */
  readonly copies = new Set<Promise<unknown>>();
  private readonly copier: Copier;
  /** The copies that have run out of time, and that the broker has yet to answer. */
  private readonly overdue = new Set<Promise<void>>();
  /** What each failed message has used up since its delivery. */
  private readonly spentInPlace = new WeakMap<Entry, { attempts: number; time: number }>();
  /** Aborts to end the waits that have begun. */
  private waits = new AbortController();

  constructor(private readonly context: Context) {
    this.copier = new Copier(context.connection, context.signal);
  }

  /** Counts a failed attempt. Returns whether the message has waited in place, and should run again. */
  async retryOrPark(failure: FailedAttempt): Promise<boolean> {
    const { connection, options, inPlace, isStream } = this.context;
    const { entry, error } = failure;
    const { retry } = options;
    const here = this.spentInPlace.get(entry) ?? { attempts: 0, time: 0 };
    this.spentInPlace.set(entry, here);
    // A handler that an outage or an alarm has held up says nothing about its message.
    const isBlocked = isA(error, CallTimeout) && connection.state === 'blocked';
    const counts = !isBlocked && !isRecoverable(error);
    if (counts) {
      entry.failures++;
      here.attempts++;
    }
    const asked = askedDelay(error, inPlace);
    const delay = asked ?? retryDelay(retry, entry.failures);
    const patience = asked === null ? delay : Math.min(delay, LONGEST_IN_PLACE - here.time);
    here.time += delay;
    const isSpent = entry.failures >= retry.attempts || here.attempts >= retry.attemptsInPlace;
    if ((counts && (isSpent || isA(error, DoNotRetry))) || (inPlace && patience < delay)) {
      await this.park(failure);
      return false;
    }
    if (!inPlace) return this.retryInBroker(failure, delay, patience);
    const { state } = this.context;
    const stays = state === 'running' || (state === 'paused' && isStream);
    this.report(failure, stays ? 'retried' : 'requeued');
    if (state === 'running') await this.wait(delay, entry.signal);
    return true;
  }

  /**
   * Moves a message to the holding queue for `delay`, and tries that for `patience`. If the whole
   * delay passes so, the message has waited in place, and should run again.
   */
  private async retryInBroker(
    failure: FailedAttempt,
    delay: number,
    patience: number,
  ): Promise<boolean> {
    const { queue } = this.context.options;
    const { entry } = failure;
    const properties = format.retryProperties(queue, entry.delivery, entry.failures, delay);
    const result = await this.move(failure, format.holdingQueue(queue, delay), properties, {
      patience,
    });
    // Without the header that counts its attempts, it would be retried for ever.
    if (result === 'too large' || (result === 'stayed' && patience < delay))
      await this.park(failure);
    else if (result === 'stayed' && this.context.state === 'paused') {
      entry.giveBack();
      this.report(failure, 'requeued');
    } else if (result !== 'requeued') {
      this.report(failure, 'retried');
      return result === 'stayed';
    }
    return false;
  }

  /** Makes one try at a copy, and neither acks nor reports. Returns whether the broker has it. */
  tryCopy(
    entry: Entry,
    destination: format.Destination,
    properties: BasicProperties,
  ): Promise<boolean> {
    return this.copy(entry, destination, properties).then(
      () => true,
      () => false,
    );
  }

  async park(failure: FailedAttempt): Promise<void> {
    const { queue, dead_letter_queue } = this.context.options;
    const { entry, error } = failure;
    const dead = format.deadQueue(dead_letter_queue);
    const reason = isA(error, BadBody) ? error.details : error;
    const properties = format.parkedProperties(queue, entry.delivery, entry.failures, reason);
    let result = await this.move(failure, dead, properties);
    if (result === 'too large') {
      const bare = format.bareProperties(queue, entry.delivery[1]);
      result = await this.move(failure, dead, bare, { isSmallest: true });
    }
    if (result === 'moved') this.report(failure, 'parked');
  }

  /** Counts an outcome and tells `on_error`. Nothing waits for the hook, so it may close the consumer. */
  report({ error, message }: Omit<FailedAttempt, 'entry'>, outcome: FailureOutcome): void {
    const { options, counts, fail } = this.context;
    const { queue, on_error } = options;
    if (outcome === 'retried' || outcome === 'parked') counts[outcome]++;
    if (on_error !== null) {
      inCleanContext(async () => await on_error(error, message, outcome)).catch(fail);
      return;
    }
    const text =
      outcome === 'kept' || outcome === 'lost' ? (error as Error).message : failureText(error);
    const { message_id } = message.properties;
    const id = message_id === null ? '' : `, message_id '${message_id}'`;
    const what = `A message of queue '${queue}' failed (attempt ${message.attempt}, ${outcome}${id})`;
    console.error(`pika-ts: ${what}: ${text}`.replace(/\p{Cc}+/gu, ' '));
  }

  /** Ends every wait for a retry now. */
  endWaits(): void {
    this.waits.abort();
    this.waits = new AbortController();
  }

  /**
   * Copies a message and then acks it. A refused copy is reported and tried again, until the broker
   * takes the message back, the consumer stops, or `patience` is over. So is one that is
   * too large for a frame, but only if it `isSmallest`.
   */
  private move(
    failure: FailedAttempt,
    destination: format.Destination,
    properties: BasicProperties,
    { patience = Infinity, isSmallest = false } = {},
  ): Promise<Moved> {
    const { entry, message } = failure;
    const { signal } = entry;
    const dueAt = now() + patience;
    const tryUntilCopied = async (): Promise<Moved> => {
      for (let round = 0; ; round++) {
        try {
          await this.copy(entry, destination, properties);
          entry.ack();
          return 'moved';
        } catch (cause) {
          if (cause instanceof InvalidFrameError && !isSmallest) return 'too large';
          if (signal.aborted) break;
          this.report({ error: this.refusal(failure, destination, cause), message }, 'kept');
        }
        if (this.isStopping) break;
        const pause = doubled(FIRST_COPY_DELAY, LAST_COPY_DELAY, round);
        await this.wait(Math.min(pause, dueAt - now()), signal);
        if (now() < dueAt) continue;
        if (signal.aborted || this.isStopping) break;
        return 'stayed';
      }
      if (signal.aborted) entry.giveBack();
      this.report(failure, 'requeued');
      return 'requeued';
    };
    const copy = tryUntilCopied().finally(() => this.copies.delete(copy));
    this.copies.add(copy);
    return copy;
  }

  private get isStopping(): boolean {
    return this.context.state === 'stopping';
  }

  /**
   * Makes one try. A message can do without a holding queue, so that copy has a time limit. It may still
   * arrive later and repeat its message, and so no other is begun until the broker has answered.
   */
  private copy(
    entry: Entry,
    destination: format.Destination,
    properties: BasicProperties,
  ): Promise<void> {
    const { signal } = entry;
    const isLimited = destination.delay !== undefined;
    const timedOut = (): Error => new CallTimeout('The broker is not answering for copies');
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (isLimited && (this.overdue.size > 0 || this.context.connection.state === 'blocked')) {
        throw timedOut();
      }
      const copy = this.copier.copy(destination, entry, properties, {
        signal,
        checkWanted: () => {
          if (this.overdue.has(copy)) throw timedOut();
        },
        vanished: () => this.reportVanished(entry, destination),
      });
      const becameOverdue = (): Error => {
        if (!signal.aborted) this.overdue.add(copy);
        return timedOut();
      };
      const timeout = Math.max(COPY_TIMEOUT, this.context.connection.stallTimeout);
      const stop = watchLimits(isLimited ? timeout : Infinity, signal, becameOverdue, reject);
      void copy.then(resolve, reject).then(() => {
        stop();
        this.overdue.delete(copy);
      });
    });
  }

  private reportVanished(entry: Entry, { queue }: format.Destination): void {
    const error = new AMQPError(
      `Holding queue '${queue}' was deleted while messages waited in it, so they are lost. ` +
        "If a policy with 'expires' applies to it, exempt it.",
    );
    this.report(new FailedAttempt(entry, error), 'lost');
  }

  private refusal({ error }: FailedAttempt, { queue }: format.Destination, cause: unknown): Error {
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
