/** The promise API's two public classes. They share a file because each returns the other. */
import { flag, optional, plainObject, text } from '../base/checks.js';
import { ChannelWrongStateError, ConnectionOpenAborted } from '../base/exceptions.js';
import { isPlainObject, ownProperties, Signature } from '../base/keywords.js';
import type { QueuedTimer } from '../base/timer-queue.js';
import { perform, type Call } from '../client/adapter.js';
import { BaseChannel } from '../client/base-channel.js';
import {
  signalCheck,
  timeoutCheck,
  waiting,
  type Keywords,
  type WaitKeywords,
} from '../client/calls.js';
import type { AsyncConsumerKeywords, Inactivity } from '../client/channel-keywords.js';
import {
  ConnectionWithTimers,
  PROCESS_DATA_EVENTS_CHECKS,
  SLEEP_CHECKS,
} from '../client/connection-timers.js';
import type { Platform } from '../client/platform.js';
import { consumeRequest, type ConsumeOptions } from '../client/receiving.js';
import * as signatures from '../client/signatures.js';
import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import { addressArgument, resolveTarget, type ConnectionKeywords } from '../parameters/resolve.js';
import { DIRECT_REPLY_TO, type Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionConsumer, Delivery } from '../session/consumer.js';
import type { SessionEvent } from '../session/session.js';
import { AsyncAdapter } from './async-adapter.js';
import { CallbackSink } from './callback-sink.js';
import { Drains } from './drain.js';
import { ForwardingSink, type Receive, type Receiver } from './forwarding-sink.js';
import { LoopSink } from './loop-sink.js';
import type { RunnerHost } from './runner.js';
import type { SinkPlan } from './sink.js';
import { startConsuming } from './start-consuming.js';

/** The keywords of `connect()`: any connection parameter, and those that limit the wait. */
export type ConnectKeywords = ConnectionKeywords &
  WaitKeywords & {
    /**
     * Resolves at once, and connects as recovery does, so that a service can start before its
     * broker. Calls wait for the connection within their timeout. Default `false`.
     */
    background?: boolean;
  };

const PROCESS_DATA_EVENTS = new Signature(
  'process_data_events',
  { ...PROCESS_DATA_EVENTS_CHECKS, signal: signalCheck },
  'signal',
);
const SLEEP = new Signature('sleep', { ...SLEEP_CHECKS, signal: signalCheck }, 'signal');

/** A connection of the promise API, from `connect()`. Unless told otherwise, it recovers by itself. */
export class AsyncConnection
  extends ConnectionWithTimers<'promise', AsyncChannel>
  implements AsyncDisposable
{
  readonly #adapter: AsyncAdapter;
  readonly #drains: Drains;
  readonly #unwatchExit: () => void;
  readonly #platform: Platform;
  #presumesArrival = (): boolean => false;
  #isInBackground = false;
  #hasBegunDrain = false;

  private constructor(hosts: readonly ConnectionParameters[], platform: Platform) {
    if ((platform as Partial<Platform> | undefined)?.transportFor === undefined) {
      throw new TypeError('An AsyncConnection comes from await connect(parameters), without new');
    }
    super();
    this.#platform = platform;
    const notify = (event: SessionEvent): void => this.#notify(event);
    const adapter = (this.#adapter = new AsyncAdapter({
      hosts,
      platform,
      connection: this,
      notify,
    }));
    this.#drains = new Drains(adapter);
    adapter.errors.hasClosedListener = (): boolean => this.listeners.has('closed');
    this.#unwatchExit = platform.watchExit({
      run: (ranOutOfWork) => this.#checkAtExit(ranOutOfWork),
      isOver: () => adapter.hasNothingToReport,
    });
  }

  /** @internal */
  protected get adapter(): AsyncAdapter {
    return this.#adapter;
  }

  /**
   * Whether the program has begun to drain or close it.
   * @internal
   */
  get isShuttingDown(): boolean {
    const { state } = this.#adapter.session;
    return state.kind === 'closed' ? state.byUser : state.kind === 'closing' || this.#hasBegunDrain;
  }

  /**
   * Reports a failed try of a service's, as recovery does with its own.
   * @internal
   */
  reportRetry(error: Error, isFirst: boolean): void {
    this.#adapter.session.retrying(error, isFirst);
  }

  /** @internal */
  get runnerHost(): RunnerHost {
    return this.#adapter;
  }

  /**
   * `args` are those of `connect()`.
   * @internal
   */
  static async open(platform: Platform, ...args: unknown[]): Promise<AsyncConnection> {
    const target = addressArgument(args);
    const [place, given] = isPlainObject(target) ? [null, target] : [target, {}];
    const keywords = ownProperties({ ...given, ...plainObject(args[1] ?? {}, 'keywords') });
    const { signal, timeout, background, ...overrides } = keywords;
    const hosts = resolveTarget(place, overrides);
    // Retries that the user asked for are not cut short by the default timeout.
    const retries = hosts.length > 1 || hosts.some((host) => host.connection_attempts > 1);
    const limits = {
      timeout: timeoutCheck(timeout, 'timeout') ?? (retries ? Infinity : null),
      signal: signalCheck(signal, 'signal'),
    };
    const isInBackground = optional(flag, false)(background, 'background');
    limits.signal?.throwIfAborted();

    const connection = new AsyncConnection(hosts, platform);
    const { adapter } = connection;
    connection.#isInBackground = isInBackground;
    if (isInBackground) {
      adapter.session.connect(null);
      adapter.send();
      return connection;
    }
    await adapter
      .call<undefined>('connect', limits, (call) => {
        adapter.session.connect(call);
        call.onGiveUp = (reason): unknown => {
          adapter.session.abort(new ConnectionOpenAborted('connect() was given up'));
          return reason;
        };
      })
      .finally(() => adapter.session.isClosed && connection.#unwatchExit());
    return connection;
  }

  /**
   * Makes one attempt at a second connection to the same host, which does not recover.
   * @internal
   */
  connectAgain(): Promise<AsyncConnection> {
    const once = { recovery: false, connection_attempts: 1 };
    return AsyncConnection.open(this.#platform, this.place, once);
  }

  /**
   * Shuts down without losing work or changing its order. It starts no new callback or loop body,
   * lets the running ones finish, waits for every call and confirm (through an outage too), sends
   * the acks, and closes. After `timeout` seconds (30 by default) it closes anyway, which requeues
   * what is still unacked, and fails with `CallTimeout`. A callback must not await it, or it would
   * wait for itself.
   */
  drain(keywords?: WaitKeywords): Promise<void>;
  drain(...args: unknown[]): Promise<void> {
    const { session } = this.adapter;
    return this.#drains.drain(
      {
        channel: null,
        began: () => {
          const isFirst = !this.#hasBegunDrain;
          this.#hasBegunDrain = true;
          if (isFirst && session.isOpen) this.listeners.emit('draining');
        },
        close: (limits) => this.close(limits),
      },
      args,
    );
  }

  /**
   * For ports of blocking programs. Waits up to `time_limit` seconds for a callback to finish, and
   * one that has finished since the last such call counts. The default, 0, waits for one turn of the
   * event loop, and `null` has no limit. Callbacks run with or without this call, but it returns
   * only between them, as in pika. Rejects with the error of a callback or timer that fails
   * meanwhile, or of a lost consumer or connection.
   */
  process_data_events(
    time_limit?: number | null | ({ time_limit?: number | null } & Pick<WaitKeywords, 'signal'>),
  ): Promise<void>;
  process_data_events(
    time_limit: number | null | undefined,
    keywords: Pick<WaitKeywords, 'signal'> | undefined,
  ): Promise<void>;
  async process_data_events(...args: unknown[]): Promise<void> {
    const { time_limit, signal } = PROCESS_DATA_EVENTS.bind(args);
    await this.#pump(time_limit ?? Infinity, true, signal);
  }

  /**
   * Waits for `duration` seconds, or until the connection is closed. It returns and rejects as
   * {@link process_data_events} does. In a callback it is a plain delay.
   */
  sleep(duration: number | ({ duration: number } & Pick<WaitKeywords, 'signal'>)): Promise<void>;
  sleep(duration: number, keywords: Pick<WaitKeywords, 'signal'> | undefined): Promise<void>;
  async sleep(...args: unknown[]): Promise<void> {
    const { duration, signal } = SLEEP.bind(args);
    await this.#pump(duration, false, signal);
  }

  /** Closes the connection at the end of an `await using` block, once any drain is over. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#drains.over;
    await this.close();
  }

  /** @internal */
  protected override beforeClose(): Promise<unknown> | null {
    return this.#drains.holdsClose ? this.#drains.over : null;
  }

  /** @internal */
  protected wrap(channel: SessionChannel): AsyncChannel {
    return new AsyncChannel(this, this.adapter, this.#drains, channel);
  }

  /**
   * The parameters of the host that it is connected to.
   * @internal
   */
  get place(): ConnectionParameters {
    return this.adapter.place;
  }

  /**
   * The recovery option `stall_timeout`, in seconds.
   * @internal
   */
  get stallTimeout(): number {
    return this.adapter.session.stallTimeout / 1000;
  }

  /**
   * Whether it is open and not blocked, and the socket has taken all its output.
   * @internal
   */
  get hasWrittenAll(): boolean {
    return this.state === 'open' && this.adapter.session.core?.outbox.buffered === 0;
  }

  /**
   * Has the check at exit pass over publishes without confirms, if `condition` holds then.
   * @internal
   */
  presumeArrivalWhen(condition: () => boolean): void {
    this.#presumesArrival = condition;
  }

  /** @internal */
  protected addTimer(at: number, callback: () => unknown): QueuedTimer {
    return this.adapter.pumping.addTimer(at, callback);
  }

  /** @internal */
  protected cancelTimer(timer: QueuedTimer): void {
    this.adapter.pumping.cancelTimer(timer);
  }

  #pump(seconds: number, endsOnCallback: boolean, signal: AbortSignal | null): Promise<void> {
    signal?.throwIfAborted();
    this.adapter.session.assertOpen();
    return this.adapter.pumping.wait(seconds, endsOnCallback, signal);
  }

  #notify(event: SessionEvent): void {
    const hadListener = event.type === 'closed' && this.listeners.has('closed');
    this.announce(event);
    if (event.type !== 'closed') return;
    const { error } = event;
    this.adapter.pumping.closed(error);
    if (error !== null)
      this.adapter.errors.connectionFailed(error, hadListener, this.#isInBackground);
    else if (this.adapter.hasNothingToReport) this.#unwatchExit();
  }

  /** Writes the last acks and publishes. Nothing can be waited for, so it returns what is in doubt. */
  #checkAtExit(ranOutOfWork: boolean): string | null {
    const { session } = this.adapter;
    const { endedBy, deferred } = session;
    const { unconfirmed, unanswered } = session.countUnsettledPublishes(true);
    const refusal = deferred.lossOfPublishes;
    const isUnheard =
      endedBy !== null &&
      (this.adapter.errors.endedConsumersQuietly || deferred.isPending(endedBy));
    for (const { deliveries } of session.channels) deliveries.releaseForClose();
    this.adapter.flush();
    this.adapter.hangUp([]);
    const lost = 'published messages may have been lost at exit.';
    if (refusal !== undefined) return `${lost} ${String(refusal)}`;
    const inDoubt = unconfirmed + (this.#presumesArrival() ? 0 : unanswered);
    if (inDoubt > 0) {
      return `${lost} The broker had not answered for ${inDoubt}. Await close() first.`;
    }
    const hasLostItsWork = ranOutOfWork && isUnheard && session.recovery !== null;
    return hasLostItsWork
      ? `the process is ending because recovery gave up. ${String(endedBy)}`
      : null;
  }
}

const IS_STREAM = waiting('is_stream', { queue: text });
const DELIVERY_SIGNAL = new Signature('delivery_signal', { delivery_tag: signatures.deliveryTag });

/**
 * A channel of the promise API, from {@link AsyncConnection.channel}. Its methods are those of
 * pika's `BlockingChannel`. The ones that wait return promises, and take `signal` and `timeout`.
 */
export class AsyncChannel extends BaseChannel<'promise'> implements AsyncDisposable {
  /** The connection that it belongs to. */
  readonly connection: AsyncConnection;
  /** @internal */
  declare protected readonly adapter: AsyncAdapter;
  readonly #drains: Drains;

  /** @internal */
  constructor(
    connection: AsyncConnection,
    adapter: AsyncAdapter,
    drains: Drains,
    channel: SessionChannel,
  ) {
    super(adapter, channel);
    this.connection = connection;
    this.#drains = drains;
    channel.onEnd = (): void => adapter.work.changes.check();
  }

  /**
   * Resolves when the channel has no callback consumer left and their callbacks have finished.
   * Callbacks run whether or not the program calls this. It rejects with what a callback threw, with
   * `ConsumerCancelled`, or with the channel's or the connection's error. If nobody is waiting here,
   * such an error is an unhandled rejection. There is no default timeout, and a timeout or an abort
   * leaves the consumers running. After `drain()`, it resolves once the drain is over.
   */
  start_consuming(keywords?: WaitKeywords): Promise<void>;
  start_consuming(...args: unknown[]): Promise<void> {
    try {
      const limits = signatures.START_CONSUMING.promise.bind(args);
      return startConsuming(this.adapter, this.#drains, this.channel, limits);
    } catch (error) {
      return this.adapter.refuse(error);
    }
  }

  /**
   * Returns a signal that aborts when an unsettled delivery is taken back, so that finishing it is
   * of no use: its channel or connection is lost or closed, or the broker cancels its consumer. The
   * signal is aborted already if the delivery can no longer be settled.
   */
  delivery_signal(delivery_tag: number | { delivery_tag: number }): AbortSignal;
  delivery_signal(...args: unknown[]): AbortSignal {
    const { delivery_tag } = DELIVERY_SIGNAL.bind(args);
    const { deliveries } = this.channel;
    const controller = new AbortController();
    const abort = (): void =>
      controller.abort(new ChannelWrongStateError(`Delivery ${delivery_tag} has been taken back`));
    if (!deliveries.watch(delivery_tag, () => this.adapter.runListener(abort))) abort();
    return controller.signal;
  }

  /**
   * Returns whether a queue is a stream. Unless this connection has declared it as one, it asks the
   * broker on another channel, so a refusal, such as a 404, leaves this one open.
   */
  is_stream(queue: string | Keywords<'promise', { queue: string }>): Promise<boolean>;
  is_stream(queue: string, keywords: WaitKeywords | undefined): Promise<boolean>;
  is_stream(...args: unknown[]): Promise<unknown> {
    const { adapter, channel } = this;
    return perform<'promise', { queue: typeof text }, boolean>(
      adapter,
      IS_STREAM,
      args,
      (v, call) => adapter.session.queueTypes.isStream(v.queue, channel, call),
      channel,
    );
  }

  /**
   * Starts a consumer that hands each delivery straight to `receive`.
   * @internal
   */
  forward(receiver: Receiver, receive: Receive, keywords: object): Promise<unknown> {
    const { adapter, channel } = this;
    return perform(
      adapter,
      signatures.CONSUME,
      [keywords],
      (values, call: Call<undefined>) =>
        channel.consume(
          new ForwardingSink(this.#plan(values, 1, true), receiver, receive).consumer,
          call,
        ),
      channel,
    ) as Promise<unknown>;
  }

  /** Does what {@link AsyncConnection.drain} does, for this channel alone. It ends by closing the channel. */
  drain(keywords?: WaitKeywords): Promise<void>;
  drain(...args: unknown[]): Promise<void> {
    return this.#drains.drain(
      { channel: this.channel, close: (limits) => this.close(limits) },
      args,
    );
  }

  /** Closes the channel at the end of an `await using` block, once a drain of its consumers is over. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#drains.isWaitingFor(this.channel)) await this.#drains.over;
    await this.close();
  }

  /** @internal */
  protected override beforeClose(): Promise<unknown> | null {
    const drains = this.#drains;
    return drains.holdsClose && drains.isWaitingFor(this.channel) ? drains.over : null;
  }

  /** @internal */
  protected sendMessage(
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): Promise<void> {
    const { channel } = this;
    return this.adapter.publish(
      channel,
      channel.publisher.withDefaults(publication),
      timeout,
      signal,
    );
  }

  /** @internal */
  protected callbackConsumer(
    values: ConsumeOptions & AsyncConsumerKeywords<this>,
    handle: (delivery: Delivery) => unknown,
  ): SessionConsumer {
    const { concurrency = 1, on_error, stop_on_drain = null } = values;
    const { consumer } = new CallbackSink(this.#plan(values, concurrency, stop_on_drain), {
      message: handle,
      error: on_error ? (error, delivery): unknown => on_error(error, this, ...delivery) : null,
      cancelled: (error): boolean =>
        this.announceCancel(consumer, error, (run) => this.adapter.dispatch(run)),
    });
    return consumer;
  }

  /** @internal */
  protected loop(args: readonly unknown[]): AsyncIterableIterator<Delivery | Inactivity> {
    const values = signatures.CONSUME.promise.bind(args);
    return new LoopSink(this.#plan(values, 1, null), values);
  }

  /** @internal */
  protected loopConsumers(): SessionConsumer[] {
    return this.channel.consumers.all.filter(({ sink }) => sink instanceof LoopSink);
  }

  #plan(values: ConsumeOptions, concurrency: number, stopsOnDrain: boolean | null): SinkPlan {
    // The broker accepts a direct reply-to consumer only in no-ack mode.
    const isDirect = values.queue === DIRECT_REPLY_TO;
    return {
      adapter: this.adapter,
      channel: this.channel,
      request: consumeRequest(this.channel, values, isDirect && values.auto_ack),
      prefetch: values.prefetch,
      autoAck: values.auto_ack,
      concurrency,
      stopsOnDrain: stopsOnDrain ?? !isDirect,
    };
  }
}
