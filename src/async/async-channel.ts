import { ChannelWrongStateError } from '../base/exceptions.js';
import { Signature } from '../base/keywords.js';
import { text } from '../base/checks.js';
import { perform } from '../client/adapter.js';
import { BaseChannel, type Subscription } from '../client/base-channel.js';
import { waiting, type Keywords, type WaitKeywords } from '../client/calls.js';
import type { AsyncConsumerKeywords, Inactivity } from '../client/channel-keywords.js';
import * as signatures from '../client/signatures.js';
import { DIRECT_REPLY_TO, type Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import type { Consumer, Delivery } from '../session/consumer.js';
import type { AsyncAdapter } from './async-adapter.js';
import type { AsyncConnection } from './async-connection.js';
import type { ConsumerPlan } from './async-consumer.js';
import { CallbackConsumer } from './callback-consumer.js';
import { ConsumerGroup, type GroupHost } from './consumer-group.js';
import { drain } from './drain.js';
import { LoopConsumer } from './loop-consumer.js';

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
  readonly #host: GroupHost;
  readonly #group: ConsumerGroup;

  /** @internal */
  constructor(
    connection: AsyncConnection,
    adapter: AsyncAdapter,
    host: GroupHost,
    channel: SessionChannel,
  ) {
    super(adapter, channel);
    this.connection = connection;
    this.#host = host;
    this.#group = new ConsumerGroup(host, channel);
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
      return this.#group.wait(limits);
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
      (v, call) => adapter.session.askIsStream(v.queue, channel, call),
      channel,
    );
  }

  /**
   * Returns whether this connection has declared `queue` as auto-delete.
   * @internal
   */
  isAutoDelete(queue: string): boolean {
    return this.adapter.session.queueTypes.autoDelete.has(queue);
  }

  /** Does what {@link AsyncConnection.drain} does, for this channel alone. It ends by closing the channel. */
  drain(keywords?: WaitKeywords): Promise<void>;
  drain(...args: unknown[]): Promise<void> {
    return drain(
      this.adapter,
      this.#host,
      {
        began: () => undefined,
        groups: () => [this.#group],
        channels: () => [this.channel],
        close: (limits) => this.close(limits),
      },
      args,
    );
  }

  /** Closes the channel at the end of an `await using` block, once a drain of its consumers is over. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#group.isDraining) await this.#host.drained;
    await this.close();
  }

  /** @internal */
  protected override beforeClose(): Promise<unknown> | null {
    return this.#host.drainEndedLoop && this.#group.isDraining ? this.#host.drained : null;
  }

  /** @internal */
  protected publish(
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): Promise<void> {
    return this.adapter.publish(this.channel, publication, timeout, signal);
  }

  /** @internal */
  protected callbackConsumer(
    values: Subscription & AsyncConsumerKeywords<this>,
    handle: (delivery: Delivery) => unknown,
  ): Consumer {
    const { concurrency = 1, on_error, stop_on_drain = null } = values;
    const { consumer } = new CallbackConsumer(this.#plan(values, concurrency, stop_on_drain), {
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
    return new LoopConsumer(this.#plan(values, 1, null), values);
  }

  /** @internal */
  protected loopConsumers(): Consumer[] {
    return this.channel.consumers.all.filter(({ sink }) => sink instanceof LoopConsumer);
  }

  #plan(values: Subscription, concurrency: number, stopsOnDrain: boolean | null): ConsumerPlan {
    // The broker accepts a direct reply-to consumer only in no-ack mode.
    const isDirect = values.queue === DIRECT_REPLY_TO;
    return {
      adapter: this.adapter,
      channel: this.channel,
      group: this.#group,
      request: this.consumeRequest(values, isDirect && values.auto_ack),
      prefetch: values.prefetch,
      autoAck: values.auto_ack,
      concurrency,
      stopsOnDrain: stopsOnDrain ?? !isDirect,
    };
  }
}
