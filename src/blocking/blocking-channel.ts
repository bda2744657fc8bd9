import { callable } from '../base/checks.js';
import { CallTimeout, ChannelWrongStateError, ReentrancyError } from '../base/exceptions.js';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import type { Failure } from '../base/waiter.js';
import { publishOutcome } from '../client/adapter.js';
import { BaseChannel, type Subscription } from '../client/base-channel.js';
import { waiting, type TimeoutKeyword } from '../client/calls.js';
import type { Inactivity } from '../client/channel-keywords.js';
import * as signatures from '../client/signatures.js';
import { tracing } from '../client/tracing.js';
import type { Settlement } from '../protocol/ack-ledger.js';
import { outcomeUnknown, type Publication } from '../protocol/publication.js';
import type { Consumer, Delivery } from '../session/consumer.js';
import type { SessionChannel } from '../session/channel.js';
import { BlockingCall, type BlockingAdapter } from './blocking-adapter.js';
import type { BlockingConnection } from './blocking-connection.js';
import { CallbackConsumer, LoopConsumer } from './blocking-consumers.js';
import { ConfirmBatch } from './confirm-batch.js';
import { HandlerRun, throwIfInterrupted, warnOfStarvation, watchNow } from './signals.js';
import { beginHandler, beginWait, refusePromise, runListener } from './user-code.js';

const CONFIRM_BATCH = waiting('confirm_batch', { publish: callable });

/** pika's `BlockingChannel`, from {@link BlockingConnection.channel}. Every call returns when it is done. */
export class BlockingChannel extends BaseChannel<'blocking'> implements Disposable {
  /** The connection that it belongs to. */
  readonly connection: BlockingConnection;
  /** @internal */
  declare protected readonly adapter: BlockingAdapter;
  #generator: { sink: LoopConsumer; values: Subscription } | null = null;
  #batch: ConfirmBatch | null = null;
  readonly #callbackConsumers = new Set<CallbackConsumer>();

  /** @internal */
  constructor(connection: BlockingConnection, adapter: BlockingAdapter, channel: SessionChannel) {
    super(adapter, channel);
    this.connection = connection;
  }

  /**
   * Runs callbacks, those of other channels and of timers too, until this channel has no consumer
   * left. Throws what a callback throws, the channel's or the connection's error,
   * `KeyboardInterrupt` on Ctrl+C, and `ReentrancyError` if a callback calls it.
   */
  start_consuming(keywords?: TimeoutKeyword): void;
  start_consuming(...args: unknown[]): void {
    const { adapter } = this;
    try {
      const seconds = signatures.START_CONSUMING.blocking.bind(args).timeout ?? Infinity;
      adapter.dispatcher.assertOutsideCallback('start_consuming()');
      this.channel.assertUsable();
      const running = this.#callbackConsumers;
      const awaited = new Set(running);
      const isOver = (): boolean => running.size === 0;
      const deadline = adapter.now() + seconds * 1000;
      const isOverOrWarn = (): boolean => {
        if (isOver()) return true;
        for (const consumer of running) awaited.add(consumer);
        if (seconds === Infinity) warnOfStarvation(Infinity);
        return false;
      };
      watchNow();
      if (!isOver()) adapter.dispatcher.pump(isOverOrWarn, deadline);
      // A failure of this channel's consumers is thrown even if a callback has caught it already.
      for (const { failure } of awaited) if (failure !== null) throw failure;
      if (!isOver()) throw new CallTimeout(`start_consuming() gave up after ${seconds} s`);
    } catch (error) {
      adapter.refuse(error);
    }
  }

  /**
   * Runs `publish`, whose `basic_publish` calls on this channel do not wait for their confirms,
   * and then waits once for all of them. It turns confirms on if they are off. Throws
   * `PublishBatchError`, which lists each publish that failed; all the others are confirmed.
   */
  confirm_batch(publish: () => unknown, keywords?: TimeoutKeyword): void;
  confirm_batch(...args: unknown[]): void {
    const { adapter, channel } = this;
    try {
      const { publish, timeout } = CONFIRM_BATCH.blocking.bind(args);
      adapter.checkCallback(publish, 'publish');
      if (this.#batch !== null) throw new ReentrancyError('confirm_batch() is running already');
      if (channel.publisher.mode !== 'confirm') this.confirm_delivery({ timeout });
      const batch = (this.#batch = new ConfirmBatch(adapter, channel, timeout ?? Infinity));
      let thrown: Failure | null = null;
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
      adapter.refuse(error);
    }
  }

  /** Closes the channel at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal */
  protected publish(publication: Publication, timeout: number | null): void {
    const { adapter, channel } = this;
    adapter.catchUp();
    // A loop of unconfirmed publishes may never wait, so Ctrl+C is checked for here. Inside a
    // callback, it is thrown when the callback returns instead.
    if (channel.publisher.mode === 'confirm' || !HandlerRun.isActive) throwIfInterrupted();
    channel.assertUsable();
    if (this.#batch !== null) {
      this.#batch.publish(publication, timeout);
      return;
    }
    const seconds = timeout ?? Infinity;
    const isUnconfirmed = channel.publisher.mode === 'unconfirmed';
    let call: BlockingCall<undefined> | undefined;
    if (!channel.publisher.tryUnconfirmed(publication)) {
      const waited = (call = new BlockingCall<undefined>(
        adapter.session,
        'basic_publish',
        publishOutcome,
      ));
      channel.publisher.publish(publication, waited);
      adapter.await(waited, () => waited.done, seconds);
      waited.result();
    }
    if (!adapter.send(seconds)) {
      throw outcomeUnknown(
        (call ?? new BlockingCall(adapter.session, 'basic_publish')).timedOut(seconds),
      );
    }
    // The wait for buffer space may have ended because the connection was lost.
    if (isUnconfirmed) adapter.session.deferred.throwForCall(channel);
  }

  /** @internal */
  protected override settle(
    tag: number,
    how: Settlement,
    multiple: boolean,
    requeue: boolean,
  ): boolean {
    // After Ctrl+C, a handler's `catch` must not discard a message that did not fail.
    if (how !== 'ack' && !requeue && HandlerRun.isInterrupted) return false;
    this.adapter.catchUp();
    // No callback is still running after a blocking close, so a later ack is a mistake.
    if (this.channel.closedByUser) {
      throw new ChannelWrongStateError(`Channel ${this.channel_number} is closed`);
    }
    return super.settle(tag, how, multiple, requeue);
  }

  /** @internal */
  protected callbackConsumer(
    values: Subscription,
    handle: (delivery: Delivery) => unknown,
  ): Consumer {
    const { adapter, channel } = this;
    const request = this.consumeRequest(values, values.auto_ack);
    const cancelled = (error: Error): boolean => this.announceCancel(consumer, error, runListener);
    const callbacks = { message: handle, cancelled };
    const { consumer } = new CallbackConsumer(
      adapter,
      channel,
      request,
      values.prefetch,
      callbacks,
      this.#callbackConsumers,
    );
    return consumer;
  }

  /** @internal */
  protected *loop(args: readonly unknown[]): Generator<Delivery | Inactivity, void> {
    const { adapter } = this;
    let endSpan: (() => void) | undefined;
    try {
      const values = signatures.CONSUME.blocking.bind(args);
      const sink = this.#generatorFor(values, values.timeout);
      for (;;) {
        beginWait();
        const delivery = sink.next(values.inactivity_timeout ?? Infinity);
        if (delivery === undefined) return;
        if (delivery !== null)
          endSpan = tracing.tracer?.iterate(adapter.place, values.queue, delivery);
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
      adapter.refuse(error);
    } finally {
      endSpan?.();
    }
  }

  /** @internal */
  protected loopConsumers(): Consumer[] {
    const consumer = this.#generator?.sink.consumer;
    return consumer?.isWanted ? [consumer] : [];
  }

  #generatorFor(values: Subscription, timeout: number | null): LoopConsumer {
    const { adapter, channel } = this;
    const running = this.#generator;
    // A consumer that failed between two loops is reused too, so that the new loop throws its error.
    const hasFailed = running?.sink.failure && running.values.queue === values.queue;
    if (running && (running.sink.consumer.isWanted || hasFailed)) {
      const same = (['queue', 'auto_ack', 'exclusive'] as const).every(
        (name) => running.values[name] === values[name],
      );
      if (same) return running.sink;
      throw new RangeError(
        `This channel's consume() is still on queue '${running.values.queue}', with other ` +
          'arguments. Call cancel() first, or use another channel.',
      );
    }
    const sink = new LoopConsumer(
      adapter,
      channel,
      this.consumeRequest(values, values.auto_ack),
      values.prefetch,
    );
    const call = adapter.begin<undefined>('consume');
    channel.assertUsable();
    channel.consume(sink.consumer, call);
    adapter.wait(call, { timeout });
    this.#generator = { sink, values };
    return sink;
  }
}
