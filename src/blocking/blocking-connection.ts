/** The blocking API's two public classes. As in pika they share a file, because each returns the other. */
import { callable } from '../base/checks.js';
import {
  CallTimeout,
  ChannelWrongStateError,
  ConnectionOpenAborted,
  ReentrancyError,
} from '../base/exceptions.js';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { isPlainObject, ownProperties, Signature } from '../base/keywords.js';
import type { QueuedTimer } from '../base/timer-queue.js';
import type { Failure } from '../base/waiter.js';
import { publishOutcome } from '../client/adapter.js';
import { BaseChannel } from '../client/base-channel.js';
import { waiting, type TimeoutKeyword } from '../client/calls.js';
import type { Inactivity } from '../client/channel-keywords.js';
import {
  ConnectionWithTimers,
  PROCESS_DATA_EVENTS_CHECKS,
  SLEEP_CHECKS,
} from '../client/connection-timers.js';
import { nodePlatform } from '../client/node-platform.js';
import { consumeRequest, type ConsumeOptions } from '../client/receiving.js';
import * as signatures from '../client/signatures.js';
import { tracing } from '../client/tracing.js';
import {
  addressArgument,
  resolveTarget,
  type ConnectionKeywords,
  type ConnectionTarget,
} from '../parameters/resolve.js';
import type { Settlement } from '../protocol/ack-ledger.js';
import { outcomeUnknown, type Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionConsumer, Delivery } from '../session/consumer.js';
import type { SessionEvent } from '../session/session.js';
import { BlockingAdapter, BlockingCall } from './blocking-adapter.js';
import { CallbackSink, LoopSink } from './blocking-consumers.js';
import { ConfirmBatch } from './confirm-batch.js';
import { checkAck, noteHandled, withPromisePolicy } from './pending-promises.js';
import { HandlerRun, throwIfInterrupted, warnOfStarvation, watchNow } from './signals.js';
import {
  beginHandler,
  beginWait,
  keepOutputFlowing,
  refusePromise,
  runCallback,
  runListener,
} from './user-code.js';

const PROCESS_DATA_EVENTS = new Signature('process_data_events', PROCESS_DATA_EVENTS_CHECKS);
const SLEEP = new Signature('sleep', SLEEP_CHECKS);

/**
 * pika's `BlockingConnection`. Its calls block the thread until they are done, so nothing else on
 * that thread runs meanwhile: no timers, no promises, no servers. A worker thread keeps the
 * heartbeats going. A connection that the program leaves open is flushed and closed at exit.
 */
export class BlockingConnection
  extends ConnectionWithTimers<'blocking', BlockingChannel>
  implements Disposable
{
  readonly #adapter: BlockingAdapter;
  readonly #unwatchExit: (() => void) | undefined;

  /**
   * Connects. `parameters` is a URL, parameters, or a list of either to try in order; `keywords`
   * override them. Throws `AMQPConnectionError` if no broker answers, `ProbableAuthenticationError`
   * for a refused login, and `ProbableAccessDeniedError` for a refused virtual host.
   */
  constructor(parameters?: ConnectionTarget, keywords?: ConnectionKeywords);
  constructor(keywords: { parameters?: ConnectionTarget } & ConnectionKeywords);
  constructor(...args: unknown[]) {
    super();
    const [first, second] = [addressArgument(args), args[1] as ConnectionKeywords | undefined];
    const { parameters, ...keywords } = isPlainObject(first)
      ? ownProperties(first)
      : { parameters: first };
    const hosts = resolveTarget(parameters, { ...keywords, ...second, io_thread: true });
    const notify = (event: SessionEvent): void => this.#notify(event);
    const adapter = new BlockingAdapter({
      hosts,
      platform: nodePlatform,
      connection: this,
      notify,
    });
    const { session } = adapter;
    this.#adapter = adapter;
    keepOutputFlowing();
    try {
      for (const { credentials } of hosts) {
        if (typeof credentials === 'function') adapter.checkCallback(credentials, 'credentials');
      }
      const call = adapter.begin<undefined>('connect');
      session.connect(call);
      adapter.wait(call, { timeout: null });
    } catch (error) {
      session.abort(new ConnectionOpenAborted('Connecting was interrupted'));
      adapter.refuse(error);
    }
    watchNow();
    this.#unwatchExit = nodePlatform.watchExit({
      run: () => this.#closeAtExit(),
      isOver: () => adapter.hasNothingToReport,
    });
  }

  /** @internal */
  protected get adapter(): BlockingAdapter {
    return this.#adapter;
  }

  /**
   * Runs the callbacks that are due, waiting up to `time_limit` seconds for there to be one. The
   * default, 0, does not wait; `null` waits until a callback has run. Inside a callback it runs
   * none, and takes the whole time. Throws what a callback throws, the error of a connection or a
   * consumer that has been lost, and `KeyboardInterrupt` on Ctrl+C.
   */
  process_data_events(time_limit?: number | null | { time_limit?: number | null }): void;
  process_data_events(...args: unknown[]): void {
    const { time_limit } = PROCESS_DATA_EVENTS.bind(args);
    if (time_limit === null)
      this.adapter.dispatcher.assertOutsideCallback('process_data_events(null)');
    this.#pump((ranCallback) => ranCallback, time_limit ?? Infinity);
  }

  /** Runs callbacks for `duration` seconds. It throws as {@link process_data_events} does. */
  sleep(duration: number | { duration: number }): void;
  sleep(...args: unknown[]): void {
    this.#pump(() => false, SLEEP.bind(args).duration);
  }

  /** Closes the connection at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal */
  protected wrap(channel: SessionChannel): BlockingChannel {
    return new BlockingChannel(this, this.adapter, channel);
  }

  /** @internal */
  protected addTimer(at: number, callback: () => unknown): QueuedTimer {
    return this.adapter.dispatcher.timers.add(at, () => runCallback(callback));
  }

  /** @internal */
  protected cancelTimer(timer: QueuedTimer): void {
    this.adapter.dispatcher.timers.cancel(timer);
  }

  #notify(event: SessionEvent): void {
    this.announce(event);
    if (event.type !== 'closed') return;
    this.adapter.dispatcher.clear();
    if (this.adapter.hasNothingToReport) this.#unwatchExit?.();
  }

  /** Returns what has gone wrong, if the close fails or does not account for every publish. */
  #closeAtExit(): string | null {
    const { session } = this.adapter;
    const { unconfirmed, unanswered } = session.countUnsettledPublishes(true);
    const confirmedIfAll = session.counters.confirmed + unconfirmed;
    const mayHaveLost = unanswered > 0 || session.deferred.lossOfPublishes !== undefined;
    const lost = 'published messages may have been lost at exit.';
    try {
      this.close();
    } catch (error) {
      if (mayHaveLost || unconfirmed > 0) return `${lost} ${String(error)}`;
      if (error instanceof CallTimeout)
        return `a connection could not be closed at exit. ${String(error)}`;
    }
    return session.counters.confirmed < confirmedIfAll ? `${lost} Not all were confirmed.` : null;
  }

  #pump(isOver: (ranCallback: boolean) => boolean, duration: number): void {
    const { adapter } = this;
    try {
      adapter.session.assertOpen();
      adapter.dispatcher.pump(isOver, adapter.now() + duration * 1000);
    } catch (error) {
      adapter.refuse(error);
    }
  }
}

const START_CONSUMING = waiting(
  'start_consuming',
  { allow_pending_promises: signatures.no },
  'allow_pending_promises',
);
const CONFIRM_BATCH = waiting('confirm_batch', { publish: callable });

/** pika's `BlockingChannel`, from {@link BlockingConnection.channel}. Every call returns when it is done. */
export class BlockingChannel extends BaseChannel<'blocking'> implements Disposable {
  /** The connection that it belongs to. */
  readonly connection: BlockingConnection;
  /** @internal */
  declare protected readonly adapter: BlockingAdapter;
  #generator: { sink: LoopSink; values: ConsumeOptions } | null = null;
  #batch: ConfirmBatch | null = null;
  readonly #callbackConsumers = new Set<CallbackSink>();

  /** @internal */
  constructor(connection: BlockingConnection, adapter: BlockingAdapter, channel: SessionChannel) {
    super(adapter, channel);
    this.connection = connection;
  }

  /**
   * Runs callbacks, those of other channels and of timers too, until this channel has no consumer
   * left. Throws what a callback throws, the channel's or the connection's error,
   * `KeyboardInterrupt` on Ctrl+C, and `ReentrancyError` if a callback calls it.
   *
   * With no timeout, the ack of a callback that has started a promise which is still pending throws
   * a `TypeError`, because that promise cannot settle while this call blocks.
   */
  start_consuming(
    keywords?: TimeoutKeyword & {
      /** Lets such acks through, for a program that awaits its promises after `stop_consuming()`. */
      allow_pending_promises?: boolean;
    },
  ): void;
  start_consuming(...args: unknown[]): void {
    const { adapter } = this;
    try {
      const { timeout, allow_pending_promises } = START_CONSUMING.blocking.bind(args);
      const seconds = timeout ?? Infinity;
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
      const policy = seconds === Infinity ? 'refuse acks' : 'warn';
      withPromisePolicy(allow_pending_promises ? 'allow' : policy, () => {
        if (!isOver()) adapter.dispatcher.pump(isOverOrWarn, deadline);
      });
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
  protected sendMessage(publication: Publication, timeout: number | null): void {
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
    // After Ctrl+C or a refused ack, a handler's `catch` must not discard a message that did not fail.
    if (how !== 'ack' && !requeue && HandlerRun.isInterrupted) return false;
    this.adapter.catchUp();
    // No callback is still running after a blocking close, so a later ack is a mistake.
    if (this.channel.closedByUser) {
      throw new ChannelWrongStateError(`Channel ${this.channel_number} is closed`);
    }
    if (how === 'ack') checkAck(this.channel.deliveries, tag, multiple);
    return super.settle(tag, how, multiple, requeue);
  }

  /** @internal */
  protected callbackConsumer(
    values: ConsumeOptions,
    handle: (delivery: Delivery) => unknown,
  ): SessionConsumer {
    const { adapter, channel } = this;
    const request = consumeRequest(this.channel, values, values.auto_ack);
    const cancelled = (error: Error): boolean => this.announceCancel(consumer, error, runListener);
    const message = (delivery: Delivery): unknown => {
      const result = handle(delivery);
      noteHandled(channel.deliveries, delivery[0].delivery_tag);
      return result;
    };
    const callbacks = { message, cancelled };
    const { consumer } = new CallbackSink(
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
  protected loopConsumers(): SessionConsumer[] {
    const consumer = this.#generator?.sink.consumer;
    return consumer?.isWanted ? [consumer] : [];
  }

  #generatorFor(values: ConsumeOptions, timeout: number | null): LoopSink {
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
    const sink = new LoopSink(
      adapter,
      channel,
      consumeRequest(this.channel, values, values.auto_ack),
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
