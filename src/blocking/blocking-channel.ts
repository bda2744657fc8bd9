import { callable } from '../base/checks.js';
import { CallTimeout, ReentrancyError } from '../base/exceptions.js';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { withUnboundHint } from '../base/unbound-method.js';
import { BaseChannel, type ConsumeArguments, type Subscription } from '../client/base-channel.js';
import { PUBLISH } from '../client/call.js';
import { waiting, type Keywords, type TimeoutKeyword } from '../client/calls.js';
import type {
  ConsumeKeywords,
  Inactivity,
  MessageCallback,
  SubscriptionKeywords,
} from '../client/channel-keywords.js';
import * as signatures from '../client/signatures.js';
import { tracing } from '../client/tracing.js';
import { outcomeUnknown } from '../protocol/outcomes.js';
import type { Publication } from '../protocol/publication.js';
import type { Consumer, Delivery } from '../recovery/consumer.js';
import type { SessionChannel } from '../recovery/session-channel.js';
import { BlockingCall } from './blocking-call.js';
import type { BlockingConnection } from './blocking-connection.js';
import { CallbackConsumer, GeneratorConsumer } from './blocking-consumers.js';
import type { BlockingLink } from './blocking-link.js';
import { ConfirmBatch } from './confirm-batch.js';
import { HandlerRun, throwIfInterrupted, warnOfStarvation, watchNow } from './signals.js';
import { beginHandler, beginWait, refusePromise, runListener } from './user-code.js';

const CONFIRM_BATCH = waiting('confirm_batch', { publish: callable });

/** pika's `BlockingChannel`, from {@link BlockingConnection.channel}. Every call returns when it is done. */
export class BlockingChannel extends BaseChannel<'blocking'> implements Disposable {
  /** The connection that it belongs to. */
  readonly connection: BlockingConnection;
  /** @internal */
  declare protected readonly link: BlockingLink;
  #generator: { sink: GeneratorConsumer; values: Subscription } | null = null;
  #batch: ConfirmBatch | null = null;
  #consumerFailure: Error | null = null;

  /** @internal */
  constructor(connection: BlockingConnection, link: BlockingLink, channel: SessionChannel) {
    super(link, channel);
    this.connection = connection;
  }

  /**
   * Runs callbacks, those of other channels and of timers too, until this channel has no consumer
   * left. Throws what a callback throws, the channel's or the connection's error,
   * `KeyboardInterrupt` on Ctrl+C, and `ReentrancyError` if a callback calls it.
   */
  start_consuming(keywords?: TimeoutKeyword): void;
  start_consuming(...args: unknown[]): void {
    const { link } = this;
    try {
      const seconds = signatures.START_CONSUMING.blocking.bind(args).timeout ?? Infinity;
      link.dispatcher.assertOutsideCallback('start_consuming()');
      this.channel.assertUsable();
      const isOver = (): boolean =>
        !this.activeConsumers().some(({ sink }) => sink instanceof CallbackConsumer);
      this.#takeFailure();
      const deadline = link.now() + seconds * 1000;
      const isOverOrWarn = (): boolean => {
        if (isOver()) return true;
        if (seconds === Infinity) warnOfStarvation(Infinity);
        return false;
      };
      watchNow();
      if (!isOver()) link.dispatcher.pump(isOverOrWarn, deadline);
      const failure = this.#takeFailure();
      if (failure !== null) throw failure;
      if (!isOver()) throw new CallTimeout(`start_consuming() gave up after ${seconds} s`);
    } catch (error) {
      link.session.unreported.reported(error);
      link.refuse(error);
    }
  }

  /**
   * Gives a queue's messages to a `for` loop, and runs other callbacks while it waits. The consumer
   * starts with the first loop and, as in pika, outlives a `break`: a later loop goes on with it,
   * and `cancel()` ends it. The loop ends quietly on a cancel from either side, and throws the
   * channel's or the connection's error.
   */
  consume(keywords: Keywords<'blocking', SubscriptionKeywords>): Generator<Delivery, void>;
  consume(
    queue: string,
    keywords?: Omit<Keywords<'blocking', SubscriptionKeywords>, 'queue'>,
  ): Generator<Delivery, void>;
  consume(queue: string, auto_ack: boolean, exclusive?: boolean): Generator<Delivery, void>;
  consume(keywords: Keywords<'blocking', ConsumeKeywords>): Generator<Delivery | Inactivity, void>;
  consume(...mixed: ConsumeArguments<'blocking'>): Generator<Delivery | Inactivity, void>;
  *consume(...args: unknown[]): Generator<Delivery | Inactivity, void> {
    const { link } = this;
    let endSpan: (() => void) | undefined;
    try {
      const values = signatures.CONSUME.blocking.bind(args);
      const sink = this.#generatorFor(values, values.timeout);
      for (;;) {
        beginWait();
        const delivery = sink.next(values.inactivity_timeout ?? Infinity);
        if (delivery === undefined) return;
        if (delivery !== null)
          endSpan = tracing.tracer?.iterate(link.place, values.queue, delivery);
        const body = beginHandler();
        try {
          yield delivery ?? [null, null, null];
        } finally {
          body.end();
        }
        body.rethrow();
        endSpan?.();
        endSpan = undefined;
      }
    } catch (error) {
      link.refuse(error);
    } finally {
      endSpan?.();
    }
  }

  /**
   * Runs `publish`, whose `basic_publish` calls on this channel do not wait for their confirms,
   * and then waits once for all of them. It turns confirms on if they are off. Throws
   * `PublishBatchError`, which lists each publish that failed; all the others are confirmed.
   */
  confirm_batch(publish: () => unknown, keywords?: TimeoutKeyword): void;
  confirm_batch(...args: unknown[]): void {
    const { link, channel } = this;
    try {
      const { publish, timeout } = CONFIRM_BATCH.blocking.bind(args);
      link.checkCallback(publish, 'publish');
      if (this.#batch !== null) throw new ReentrancyError('confirm_batch() is running already');
      if (channel.publisher.mode !== 'confirm') this.confirm_delivery({ timeout });
      const batch = (this.#batch = new ConfirmBatch(link, channel, timeout ?? Infinity));
      let thrown: { error: unknown } | null = null;
      try {
        refusePromise(publish());
      } catch (error) {
        if (error instanceof KeyboardInterrupt) throw error;
        thrown = { error };
      } finally {
        this.#batch = null;
      }
      batch.finish(thrown);
    } catch (error) {
      link.refuse(error);
    }
  }

  // After Ctrl+C, a handler's `catch` must not discard a message that did not fail. These two are
  // left out of the declarations, so editors show the signatures of the methods they override.

  /** @internal */
  override basic_nack(...args: unknown[]): boolean {
    if (HandlerRun.isInterrupted && !signatures.BASIC_NACK.bind(args).requeue) return false;
    return super.basic_nack(...(args as []));
  }

  /** @internal */
  override basic_reject(...args: unknown[]): boolean {
    if (HandlerRun.isInterrupted && !signatures.BASIC_REJECT.bind(args).requeue) return false;
    return super.basic_reject(...(args as [number]));
  }

  /** Closes the channel at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal */
  protected publish(publication: Publication, timeout: number | null): void {
    const { link, channel } = this;
    link.catchUp();
    // A loop of publishes may never wait. A handler's is ended when the handler returns.
    if (channel.publisher.mode === 'confirm' || !HandlerRun.isActive) throwIfInterrupted();
    channel.assertUsable();
    if (this.#batch !== null) {
      this.#batch.publish(publication, timeout);
      return;
    }
    const seconds = timeout ?? Infinity;
    const isUnconfirmed = channel.publisher.mode === 'unconfirmed';
    if (isUnconfirmed) link.publishedUnconfirmed = true;
    let call: BlockingCall<undefined> | undefined;
    if (!channel.publisher.tryUnconfirmed(publication)) {
      const waited = (call = new BlockingCall<undefined>(link.session, PUBLISH));
      channel.publisher.publish(publication, waited);
      link.await(waited, () => waited.done, seconds);
      waited.result();
    }
    if (!link.send(seconds)) {
      throw outcomeUnknown((call ?? new BlockingCall(link.session, PUBLISH)).timedOut(seconds));
    }
    // The wait for room may have ended because the connection did.
    if (isUnconfirmed) link.session.unreported.raise(channel);
  }

  /** @internal */
  protected callbackConsumer(values: Subscription, callback: MessageCallback<this>): Consumer {
    const request = this.consumeRequest(values, values.auto_ack);
    return new CallbackConsumer(this.link, this.channel, request, {
      message: (delivery) => {
        try {
          return callback(this, delivery[0], delivery[1], delivery[2]);
        } catch (error) {
          throw withUnboundHint(error, callback);
        }
      },
      cancelled: (method) => this.announceCancel(method, runListener),
      failed: (error) => (this.#consumerFailure ??= error),
    }).consumer;
  }

  /** @internal */
  protected iteratedConsumers(): Consumer[] {
    const consumer = this.#generator?.sink.consumer;
    return consumer?.isActive ? [consumer] : [];
  }

  #takeFailure(): Error | null {
    const failure = this.#consumerFailure;
    this.#consumerFailure = null;
    return failure;
  }

  #generatorFor(values: Subscription, timeout: number | null): GeneratorConsumer {
    const { link, channel } = this;
    const running = this.#generator;
    if (running?.sink.consumer.isActive) {
      const same = (['queue', 'auto_ack', 'exclusive'] as const).every(
        (name) => running.values[name] === values[name],
      );
      if (same) return running.sink;
      throw new RangeError(
        `This channel's consume() is still on queue '${running.values.queue}', with other ` +
          'arguments. Call cancel() first, or use another channel.',
      );
    }
    const sink = new GeneratorConsumer(link, channel, this.consumeRequest(values, values.auto_ack));
    link.wait<undefined>('consume', timeout, null, (caller) => {
      channel.assertUsable();
      channel.consumers.add(sink.consumer, caller);
    });
    this.#generator = { sink, values };
    return sink;
  }
}
