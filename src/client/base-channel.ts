/** Every method of a channel, declared once for both APIs. */
import { ConsumerCancelled, MethodNotImplemented } from '../base/exceptions.js';
import { inspectAsString } from '../base/inspect.js';
import type { Bound } from '../base/keywords.js';
import { withUnboundHint } from '../base/unbound-method.js';
import { countDown } from '../base/waiter.js';
import { Method } from '../codec/frame.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import { Basic, Channel, Confirm, Exchange, Queue, Tx } from '../codec/spec.js';
import type { FieldTable } from '../codec/table.js';
import type { Settlement } from '../protocol/ack-ledger.js';
import type { Reply } from '../protocol/channel-core.js';
import type { Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import type { Consumer, Delivery } from '../session/consumer.js';
import { callbackOf, perform, type Adapter, type Call } from './adapter.js';
import {
  signalCheck,
  timeoutCheck,
  type Answer,
  type Api,
  type CallbackArgument,
  type Checks,
  type Keywords,
  type Limits,
  type Mixed,
  type WaitingSignature,
  type Without,
} from './calls.js';
import type {
  AckKeywords,
  AnyExchangeType,
  AsyncConsumerKeywords,
  Body,
  CallbackKeyword,
  CloseKeywords,
  ConsumeKeywords,
  ExchangeBindKeywords,
  ExchangeDeclareKeywords,
  ExchangeDeleteKeywords,
  GetKeywords,
  GetResult,
  JsonPublishKeywords,
  MessageCallback,
  NackKeywords,
  PublishKeywords,
  QosKeywords,
  QueueBindKeywords,
  QueueDeclareKeywords,
  QueueDeleteKeywords,
  ReturnCallback,
  SubscriptionKeywords,
} from './channel-keywords.js';
import * as signatures from './signatures.js';
import { tracing, type Tracer } from './tracing.js';

/** The keywords of `basic_consume` in one of the APIs, but for the callback. */
export type ConsumerKeywords<A extends Api, Channel> = Keywords<A, SubscriptionKeywords> &
  (A extends 'promise' ? AsyncConsumerKeywords<Channel> : unknown);

/** The positional and mixed calls of `consume()`. */
export type ConsumeArguments<A extends Api> =
  | [
      queue: string,
      auto_ack: boolean,
      exclusive: boolean,
      table: FieldTable | null,
      inactivity_timeout: number | null,
      consumer_tag?: string | null,
    ]
  | Mixed<
      Keywords<A, ConsumeKeywords>,
      ['queue', 'auto_ack', 'exclusive', 'arguments', 'inactivity_timeout', 'consumer_tag']
    >;

/** The checked arguments that every kind of consumer has. */
export interface Subscription {
  readonly queue: string;
  readonly auto_ack: boolean;
  readonly exclusive: boolean;
  readonly consumer_tag: string | null;
  readonly arguments: FieldTable | null;
  readonly prefetch: number | null;
}

/** The methods of a channel that manage exchanges, queues and bindings. */
export type DeclaringChannel<A extends Api> = Pick<
  BaseChannel<A>,
  Extract<keyof BaseChannel<A>, `${'exchange' | 'queue'}_${string}`>
>;

/** Those, and the methods that publish. */
export type PublishingChannel<A extends Api> = DeclaringChannel<A> &
  Pick<
    BaseChannel<A>,
    | 'basic_publish'
    | 'confirm_delivery'
    | 'add_on_return_callback'
    | `tx_${'select' | 'commit' | 'rollback'}`
  >;

/**
 * What the two APIs' channels share. When the broker refuses a call, it closes the channel, and the
 * call fails with `ChannelClosedByBroker`.
 */
export abstract class BaseChannel<A extends Api> {
  /** @internal */
  protected readonly adapter: Adapter<A>;
  /** @internal */
  protected readonly channel: SessionChannel;
  readonly #cancelCallbacks: ((frame: Method<Basic.Cancel>) => unknown)[] = [];

  static {
    inspectAsString(this.prototype);
  }

  /** @internal */
  constructor(adapter: Adapter<A>, channel: SessionChannel) {
    this.adapter = adapter;
    this.channel = channel;
    // Hidden, or a logger that walks a channel would reach every buffer behind it.
    Object.defineProperty(this, 'adapter', HIDDEN);
    Object.defineProperty(this, 'channel', HIDDEN);
  }

  /** The channel's number. It can change when a channel that the broker closed reopens. */
  get channel_number(): number {
    return this.channel.number;
  }

  /** False once either side has closed it. An outage that recovery is mending leaves it open. */
  get is_open(): boolean {
    return this.channel.isOpen;
  }

  /** The opposite of {@link is_open}. */
  get is_closed(): boolean {
    return !this.channel.isOpen;
  }

  /** The tags of the channel's consumers. */
  get consumer_tags(): string[] {
    return this.channel.consumers.all.filter(({ isWanted }) => isWanted).map(({ tag }) => tag);
  }

  // Exchanges, queues and bindings

  /**
   * Creates an exchange, unless the same one exists. Fails with 406 if it exists with other
   * settings, 404 if `passive` and it is missing, and 403 for a name starting with `amq.`.
   */
  exchange_declare(
    keywords: Keywords<A, ExchangeDeclareKeywords>,
  ): Answer<A, Method<Exchange.DeclareOk>>;
  exchange_declare(
    exchange: string,
    exchange_type?: AnyExchangeType,
    passive?: boolean,
    durable?: boolean,
    auto_delete?: boolean,
    internal?: boolean,
  ): Answer<A, Method<Exchange.DeclareOk>>;
  exchange_declare(
    ...mixed: Mixed<
      Keywords<A, ExchangeDeclareKeywords>,
      ['exchange', 'exchange_type', 'passive', 'durable', 'auto_delete', 'internal', 'arguments']
    >
  ): Answer<A, Method<Exchange.DeclareOk>>;
  exchange_declare(...args: unknown[]): unknown {
    return this.#ask(signatures.EXCHANGE_DECLARE, args, (v) => {
      const { exchange, exchange_type, passive, durable, auto_delete, internal } = v;
      return new Exchange.Declare(
        0,
        exchange,
        exchange_type,
        passive,
        durable,
        auto_delete,
        internal,
        false,
        v.arguments,
      );
    });
  }

  /**
   * Deletes an exchange with its bindings. A missing one is no error. Fails with 406 if
   * `if_unused` and it has bindings.
   */
  exchange_delete(
    keywords: Keywords<A, ExchangeDeleteKeywords>,
  ): Answer<A, Method<Exchange.DeleteOk>>;
  exchange_delete(exchange: string, if_unused?: boolean): Answer<A, Method<Exchange.DeleteOk>>;
  exchange_delete(
    ...mixed: Mixed<Keywords<A, ExchangeDeleteKeywords>, ['exchange', 'if_unused']>
  ): Answer<A, Method<Exchange.DeleteOk>>;
  exchange_delete(...args: unknown[]): unknown {
    return this.#ask(
      signatures.EXCHANGE_DELETE,
      args,
      (v) => new Exchange.Delete(0, v.exchange, v.if_unused, false),
    );
  }

  /** Routes matching messages from one exchange on to another. Fails with 404 if either is missing. */
  exchange_bind(keywords: Keywords<A, ExchangeBindKeywords>): Answer<A, Method<Exchange.BindOk>>;
  exchange_bind(
    destination: string,
    source: string,
    routing_key?: string,
  ): Answer<A, Method<Exchange.BindOk>>;
  exchange_bind(
    ...mixed: Mixed<
      Keywords<A, ExchangeBindKeywords>,
      ['destination', 'source', 'routing_key', 'arguments']
    >
  ): Answer<A, Method<Exchange.BindOk>>;
  exchange_bind(...args: unknown[]): unknown {
    return this.#ask(
      signatures.EXCHANGE_BIND,
      args,
      (v) => new Exchange.Bind(0, v.destination, v.source, v.routing_key, false, v.arguments),
    );
  }

  /** Removes a binding between two exchanges. A missing binding is no error. */
  exchange_unbind(
    keywords: Keywords<A, ExchangeBindKeywords>,
  ): Answer<A, Method<Exchange.UnbindOk>>;
  exchange_unbind(
    destination: string,
    source: string,
    routing_key?: string,
  ): Answer<A, Method<Exchange.UnbindOk>>;
  exchange_unbind(
    ...mixed: Mixed<
      Keywords<A, ExchangeBindKeywords>,
      ['destination', 'source', 'routing_key', 'arguments']
    >
  ): Answer<A, Method<Exchange.UnbindOk>>;
  exchange_unbind(...args: unknown[]): unknown {
    return this.#ask(
      signatures.EXCHANGE_UNBIND,
      args,
      (v) => new Exchange.Unbind(0, v.destination, v.source, v.routing_key, false, v.arguments),
    );
  }

  /**
   * Creates a queue, unless the same one exists. The result's `method` has its name and counts.
   * Fails with 406 if it exists with other settings, 405 if it is another connection's, and 404 if
   * `passive` and it is missing. From RabbitMQ 4.3, a queue that is neither `durable` nor
   * `exclusive` closes the whole connection: `ConnectionClosedByBroker`, 541.
   */
  queue_declare(keywords?: Keywords<A, QueueDeclareKeywords>): Answer<A, Method<Queue.DeclareOk>>;
  queue_declare(
    queue: string,
    passive?: boolean,
    durable?: boolean,
    exclusive?: boolean,
    auto_delete?: boolean,
  ): Answer<A, Method<Queue.DeclareOk>>;
  queue_declare(
    ...mixed: Mixed<
      Keywords<A, QueueDeclareKeywords>,
      ['queue', 'passive', 'durable', 'exclusive', 'auto_delete', 'arguments']
    >
  ): Answer<A, Method<Queue.DeclareOk>>;
  queue_declare(...args: unknown[]): unknown {
    return this.#ask(signatures.QUEUE_DECLARE, args, (v) => {
      const { queue, passive, durable, exclusive, auto_delete } = v;
      return new Queue.Declare(
        0,
        queue,
        passive,
        durable,
        exclusive,
        auto_delete,
        false,
        v.arguments,
      );
    });
  }

  /**
   * Deletes a queue with its messages, and cancels its consumers. A missing one is no error. Fails
   * with 406 if `if_unused` or `if_empty` does not hold.
   */
  queue_delete(keywords: Keywords<A, QueueDeleteKeywords>): Answer<A, Method<Queue.DeleteOk>>;
  queue_delete(
    queue: string,
    if_unused?: boolean,
    if_empty?: boolean,
  ): Answer<A, Method<Queue.DeleteOk>>;
  queue_delete(
    ...mixed: Mixed<Keywords<A, QueueDeleteKeywords>, ['queue', 'if_unused', 'if_empty']>
  ): Answer<A, Method<Queue.DeleteOk>>;
  queue_delete(...args: unknown[]): unknown {
    return this.#ask(
      signatures.QUEUE_DELETE,
      args,
      (v) => new Queue.Delete(0, v.queue, v.if_unused, v.if_empty, false),
    );
  }

  /** Drops a queue's waiting messages, but not its unacked ones. Fails with 404 if it is missing. */
  queue_purge(
    keywords: Keywords<A, Pick<QueueDeleteKeywords, 'queue'>>,
  ): Answer<A, Method<Queue.PurgeOk>>;
  queue_purge(queue: string, keywords?: Keywords<A>): Answer<A, Method<Queue.PurgeOk>>;
  queue_purge(...args: unknown[]): unknown {
    return this.#ask(signatures.QUEUE_PURGE, args, (v) => new Queue.Purge(0, v.queue, false));
  }

  /**
   * Routes an exchange's matching messages to a queue. Fails with 404 if either is missing, and
   * with 403 for the default exchange.
   */
  queue_bind(keywords: Keywords<A, QueueBindKeywords>): Answer<A, Method<Queue.BindOk>>;
  queue_bind(
    queue: string,
    exchange: string,
    routing_key?: string | null,
  ): Answer<A, Method<Queue.BindOk>>;
  queue_bind(
    ...mixed: Mixed<
      Keywords<A, QueueBindKeywords>,
      ['queue', 'exchange', 'routing_key', 'arguments']
    >
  ): Answer<A, Method<Queue.BindOk>>;
  queue_bind(...args: unknown[]): unknown {
    return this.#ask(
      signatures.QUEUE_BIND,
      args,
      (v) => new Queue.Bind(0, v.queue, v.exchange, v.routing_key ?? v.queue, false, v.arguments),
    );
  }

  /** Removes a queue's binding. A missing binding is no error. */
  queue_unbind(keywords: Keywords<A, QueueBindKeywords>): Answer<A, Method<Queue.UnbindOk>>;
  queue_unbind(
    queue: string,
    exchange: string,
    routing_key?: string | null,
  ): Answer<A, Method<Queue.UnbindOk>>;
  queue_unbind(
    ...mixed: Mixed<
      Keywords<A, QueueBindKeywords>,
      ['queue', 'exchange', 'routing_key', 'arguments']
    >
  ): Answer<A, Method<Queue.UnbindOk>>;
  queue_unbind(...args: unknown[]): unknown {
    return this.#ask(
      signatures.QUEUE_UNBIND,
      args,
      (v) => new Queue.Unbind(0, v.queue, v.exchange, v.routing_key ?? v.queue, v.arguments),
    );
  }

  // Publishing

  /**
   * Sends a message to an exchange.
   *
   * With confirms (the promise API's default; `confirm_delivery()` or recovery in the blocking
   * API), it ends when the broker has taken responsibility, or fails with one of:
   * `UnroutableError` (`mandatory`, and no queue took it), `NackError` (the broker refused it),
   * `ChannelClosedByBroker` (404 for a missing exchange, 403, or 406 for too large a body),
   * `PublishNotSent`, or `PublishOutcomeUnknown`.
   *
   * Without confirms it ends when the message is on its way, and a refusal fails a later call.
   */
  basic_publish(keywords: Keywords<A, PublishKeywords>): Answer<A, void>;
  basic_publish(
    exchange: string,
    routing_key: string,
    body: Body,
    properties?: BasicProperties | null,
    mandatory?: boolean,
  ): Answer<A, void>;
  basic_publish(
    ...mixed: Mixed<
      Keywords<A, PublishKeywords>,
      ['exchange', 'routing_key', 'body', 'properties', 'mandatory']
    >
  ): Answer<A, void>;
  basic_publish(keywords: Keywords<A, JsonPublishKeywords>): Answer<A, void>;
  basic_publish(
    exchange: string,
    routing_key: string,
    keywords: Omit<Keywords<A, JsonPublishKeywords>, 'exchange' | 'routing_key'>,
  ): Answer<A, void>;
  basic_publish(...args: unknown[]): unknown {
    try {
      const values = this.adapter.binderOf(signatures.BASIC_PUBLISH).arrange(args);
      const publication = signatures.publicationOf(values);
      const timeout = values[6] === undefined ? null : timeoutCheck(values[6], 'timeout');
      const signal = values[7] === undefined ? null : signalCheck(values[7], 'signal');
      return tracing.tracer === null
        ? this.publish(publication, timeout, signal)
        : this.#publishTraced(tracing.tracer, publication, timeout, signal);
    } catch (error) {
      return this.adapter.refuse(error);
    }
  }

  /**
   * Turns publisher confirms on, so that each later `basic_publish` waits for the broker. Fails
   * with `ChannelWrongStateError` in a transaction, and `MethodNotImplemented` if the broker has
   * no confirms.
   */
  confirm_delivery(keywords?: Keywords<A>): Answer<A, void>;
  confirm_delivery(...args: unknown[]): unknown {
    return this.#perform(signatures.CONFIRM_DELIVERY, args, (_, call) => {
      const { capabilities } = this.adapter.session.tuning;
      if (!capabilities['publisher_confirms'] || !capabilities['basic.nack']) {
        throw new MethodNotImplemented('The broker does not offer publisher confirms');
      }
      this.channel.select(
        new Confirm.Select(false),
        call.returning(() => undefined),
      );
    });
  }

  /**
   * Adds a callback for `mandatory` messages that reached no queue. With confirms the publish
   * fails as well; without, this is the only way to learn of them.
   */
  add_on_return_callback(callback: CallbackArgument<ReturnCallback<this>>): void;
  add_on_return_callback(...args: unknown[]): void {
    const callback = callbackOf(this.adapter, args) as ReturnCallback<this>;
    this.channel.returnListeners.push(({ method, properties, body }) => {
      this.adapter.dispatch(() => callback(this, method, properties, body), this.channel);
    });
  }

  /**
   * Puts the channel in transaction mode: publishes and acks take effect at `tx_commit`. Fails
   * with `ChannelWrongStateError` if the channel uses confirms already.
   */
  tx_select(keywords?: Keywords<A>): Answer<A, Method<Tx.SelectOk>>;
  tx_select(...args: unknown[]): unknown {
    return this.#perform(signatures.TX_SELECT, args, (_, call) => {
      this.channel.select(new Tx.Select(), call.returning(this.#framed));
    });
  }

  /**
   * Makes the transaction's publishes and acks take effect, and starts the next. Fails with 406
   * before `tx_select`. With recovery: `TransactionAborted` if a loss cut the transaction, and
   * `PublishOutcomeUnknown` if it cut the commit itself.
   */
  tx_commit(keywords?: Keywords<A>): Answer<A, Method<Tx.CommitOk>>;
  tx_commit(...args: unknown[]): unknown {
    return this.#perform(signatures.TX_COMMIT, args, (_, call) => {
      this.channel.commit(call.returning(this.#framed));
    });
  }

  /**
   * Drops the transaction's publishes and acks, and starts the next. The acked messages are
   * unacked again, not requeued. Fails with 406 before `tx_select`.
   */
  tx_rollback(keywords?: Keywords<A>): Answer<A, Method<Tx.RollbackOk>>;
  tx_rollback(...args: unknown[]): unknown {
    return this.#perform(signatures.TX_ROLLBACK, args, (_, call) => {
      this.channel.rollBack(call.returning(this.#framed));
    });
  }

  // Consuming

  /**
   * Starts a consumer, and returns its tag. The broker sends it up to its prefetch of unacked
   * messages. Fails with `ChannelClosedByBroker` (404 for a missing queue, 403 if another consumer
   * is exclusive) or `DuplicateConsumerTag`. pika 0.x's order, callback first, works too.
   */
  basic_consume(keywords: ConsumerKeywords<A, this> & CallbackKeyword<this>): Answer<A, string>;
  basic_consume(
    queue: string,
    on_message_callback: MessageCallback<this>,
    keywords?: Without<ConsumerKeywords<A, this>, 'queue'>,
  ): Answer<A, string>;
  basic_consume(
    queue: string,
    on_message_callback: MessageCallback<this>,
    auto_ack: boolean,
    exclusive?: boolean,
    consumer_tag?: string | null,
  ): Answer<A, string>;
  basic_consume(
    queue: string,
    keywords: Without<ConsumerKeywords<A, this>, 'queue'> & CallbackKeyword<this>,
  ): Answer<A, string>;
  basic_consume(
    consumer_callback: MessageCallback<this>,
    keywords: ConsumerKeywords<A, this>,
  ): Answer<A, string>;
  basic_consume(
    consumer_callback: MessageCallback<this>,
    queue?: string,
    no_ack?: boolean,
    exclusive?: boolean,
    consumer_tag?: string | null,
  ): Answer<A, string>;
  basic_consume(
    consumer_callback: MessageCallback<this>,
    ...mixed: Mixed<
      ConsumerKeywords<A, this>,
      ['queue', 'no_ack', 'exclusive', 'consumer_tag', 'arguments']
    >
  ): Answer<A, string>;
  basic_consume(
    queue: string,
    on_message_callback: MessageCallback<this>,
    ...mixed: Mixed<
      Without<ConsumerKeywords<A, this>, 'queue'>,
      ['auto_ack', 'exclusive', 'consumer_tag', 'arguments']
    >
  ): Answer<A, string>;
  basic_consume(...args: unknown[]): unknown {
    return this.#perform(signatures.BASIC_CONSUME, signatures.queueFirst(args), (values, call) => {
      const callback = values.on_message_callback as MessageCallback<this>;
      this.adapter.checkCallback(callback, 'on_message_callback');
      const consumer = this.callbackConsumer(values, this.#handlerFor(values.queue, callback));
      this.channel.consume(
        consumer,
        call.returning(() => consumer.tag),
      );
    });
  }

  /**
   * Ends a consumer. Messages that it had received but not handed over are requeued; if they were
   * in the broker's no-ack mode they cannot be, and are the result. Messages already handed over
   * can still be acked. An unknown tag is no error.
   */
  basic_cancel(keywords: Keywords<A, { consumer_tag: string }>): Answer<A, Delivery[]>;
  basic_cancel(consumer_tag: string, keywords?: Keywords<A>): Answer<A, Delivery[]>;
  basic_cancel(...args: unknown[]): unknown {
    return perform(this.adapter, signatures.BASIC_CANCEL, args, ({ consumer_tag }, call) => {
      const consumer = this.channel.consumers.withTag(consumer_tag);
      if (consumer === undefined) call.resolve([]);
      else this.channel.consumers.cancel(consumer, (unhandled) => call.resolve(unhandled));
    });
  }

  /** Ends one consumer, or all of the channel's, as `basic_cancel` does. A callback may call it. */
  stop_consuming(keywords?: Keywords<A, { consumer_tag?: string | null }>): Answer<A, void>;
  stop_consuming(consumer_tag: string | null, keywords?: Keywords<A>): Answer<A, void>;
  stop_consuming(...args: unknown[]): unknown {
    return perform(this.adapter, signatures.STOP_CONSUMING, args, ({ consumer_tag }, call) => {
      const chosen = this.channel.consumers.all.filter(({ tag }) => tag === (consumer_tag || tag));
      this.#cancelAll(chosen, call, undefined);
    });
  }

  /** Ends the consumer behind `consume()`, and requeues what it had not yielded. Returns 0, as pika does. */
  cancel(keywords?: Keywords<A>): Answer<A, number>;
  cancel(...args: unknown[]): unknown {
    return perform(this.adapter, signatures.CANCEL, args, (_, call) => {
      this.#cancelAll(this.loopConsumers(), call, 0);
    });
  }

  /** How many messages `consume()` has received and not yet yielded. */
  get_waiting_message_count(): number {
    return this.loopConsumers().reduce((count, { backlog }) => count + backlog.length, 0);
  }

  /**
   * Adds a callback for consumers that the broker has cancelled for good, as when their queue is
   * deleted. With one, such an end is no longer an error of `start_consuming()`.
   */
  add_on_cancel_callback(
    callback: CallbackArgument<(frame: Method<Basic.Cancel>) => unknown>,
  ): void;
  add_on_cancel_callback(...args: unknown[]): void {
    this.#cancelCallbacks.push(callbackOf(this.adapter, args) as () => unknown);
  }

  /**
   * Fetches one message, or three nulls if the queue is empty. It costs a round trip each time, so
   * a consumer is far faster. Fails with `ChannelClosedByBroker` (404) for a missing queue.
   */
  basic_get(keywords: Keywords<A, GetKeywords>): Answer<A, GetResult>;
  basic_get(queue: string, auto_ack?: boolean): Answer<A, GetResult>;
  basic_get(...mixed: Mixed<Keywords<A, GetKeywords>, ['queue', 'auto_ack']>): Answer<A, GetResult>;
  basic_get(...args: unknown[]): unknown {
    return this.#perform(signatures.BASIC_GET, args, ({ queue, auto_ack, timeout }, call) => {
      // A call that may give up or be cut off acks at the hand-over, and so loses no message.
      const { defaultTimeout, session } = this.adapter;
      const mayGiveUp = (timeout ?? defaultTimeout) < Infinity || session.recovers;
      const noAck = auto_ack && !mayGiveUp;
      const handOver = (reply: Reply): GetResult => {
        if (!Array.isArray(reply)) return [null, null, null];
        if (auto_ack && !noAck) this.channel.deliveries.autoAck(reply[0].delivery_tag);
        return reply;
      };
      this.channel.request(new Basic.Get(0, queue, noAck), call.returning(handOver));
    });
  }

  /**
   * Tells the broker that a message is done with. Returns `false`, and sends nothing, if the channel
   * has been lost since the delivery: the broker has requeued the message. Throws
   * `UnknownDeliveryTag` for a tag that is settled already, and the channel stays open.
   */
  basic_ack(keywords: AckKeywords): boolean;
  basic_ack(delivery_tag?: number, multiple?: boolean): boolean;
  basic_ack(delivery_tag: number, keywords: Omit<AckKeywords, 'delivery_tag'>): boolean;
  basic_ack(...args: unknown[]): boolean {
    const values = signatures.BASIC_ACK.arrange(args);
    const tag = signatures.deliveryTag(values[0], 'delivery_tag');
    return this.settle(tag, 'ack', signatures.no(values[1], 'multiple'), false);
  }

  /**
   * Gives a message back to its queue or, with `requeue: false`, drops or dead-letters it. Its
   * result and errors are those of {@link basic_ack}.
   */
  basic_nack(keywords: NackKeywords): boolean;
  basic_nack(delivery_tag?: number, multiple?: boolean, requeue?: boolean): boolean;
  basic_nack(...mixed: Mixed<NackKeywords, ['delivery_tag', 'multiple']>): boolean;
  basic_nack(...args: unknown[]): boolean {
    const { delivery_tag, multiple, requeue } = signatures.BASIC_NACK.bind(args);
    return this.settle(delivery_tag, 'nack', multiple, requeue);
  }

  /**
   * {@link basic_nack} for one message. From RabbitMQ 4.3, only a reject counts towards a quorum
   * queue's delivery limit.
   */
  basic_reject(keywords: Omit<NackKeywords, 'multiple'>): boolean;
  basic_reject(delivery_tag: number, requeue?: boolean): boolean;
  basic_reject(delivery_tag: number, keywords: Pick<NackKeywords, 'requeue'>): boolean;
  basic_reject(...args: unknown[]): boolean {
    const { delivery_tag, requeue } = signatures.BASIC_REJECT.bind(args);
    return this.settle(delivery_tag, 'reject', false, requeue);
  }

  /**
   * Limits how many unacked messages each consumer started from now on may have. As in pika, the
   * first parameter is the size: write `basic_qos({ prefetch_count: 1 })`. RabbitMQ answers a size
   * other than 0 by closing the connection: `ConnectionClosedByBroker`, 540.
   */
  basic_qos(keywords?: Keywords<A, QosKeywords>): Answer<A, void>;
  basic_qos(prefetch_size: number, prefetch_count?: number, global_qos?: boolean): Answer<A, void>;
  basic_qos(
    ...mixed: Mixed<Keywords<A, QosKeywords>, ['prefetch_size', 'prefetch_count', 'global_qos']>
  ): Answer<A, void>;
  basic_qos(...args: unknown[]): unknown {
    return this.#ask(
      signatures.BASIC_QOS,
      args,
      (v) => new Basic.Qos(v.prefetch_size, v.prefetch_count, v.global_qos),
      nothing,
    );
  }

  /**
   * Has the broker requeue all of the channel's unacked messages. RabbitMQ needs `requeue: true`,
   * and answers pika's default by closing the connection: `ConnectionClosedByBroker`, 540.
   */
  basic_recover(keywords?: Keywords<A, Pick<NackKeywords, 'requeue'>>): Answer<A, void>;
  basic_recover(requeue: boolean, keywords?: Keywords<A>): Answer<A, void>;
  basic_recover(...args: unknown[]): unknown {
    return this.#ask(signatures.BASIC_RECOVER, args, (v) => new Basic.Recover(v.requeue), nothing);
  }

  /**
   * Asks the broker to pause or resume deliveries, and returns the state that it reports. RabbitMQ
   * cannot pause, and closes the connection: `ConnectionClosedByBroker`, 540.
   */
  flow(keywords: Keywords<A, { active: boolean }>): Answer<A, boolean>;
  flow(active: boolean, keywords?: Keywords<A>): Answer<A, boolean>;
  flow(...args: unknown[]): unknown {
    return this.#ask(
      signatures.FLOW,
      args,
      (v) => new Channel.Flow(v.active),
      (reply) => (reply as Channel.FlowOk).active,
    );
  }

  /**
   * Stops the channel's consumers, waits for its confirms, and closes it. The broker requeues
   * what is unacked. It may be called again. It fails with a broker error that no call has
   * reported yet, such as that of an unconfirmed publish to a missing exchange.
   */
  close(keywords?: Keywords<A, CloseKeywords>): Answer<A, void>;
  close(reply_code: number, reply_text?: string): Answer<A, void>;
  close(...mixed: Mixed<Keywords<A, CloseKeywords>, ['reply_code', 'reply_text']>): Answer<A, void>;
  close(...args: unknown[]): unknown {
    const { adapter, channel } = this;
    return perform(adapter, signatures.CHANNEL_CLOSE, args, ({ reply_code, reply_text }, call) => {
      channel.close(new Channel.Close(reply_code, reply_text, 0, 0), () => call.closed(channel));
    });
  }

  /** Its number and state. `console.log` shows the same. */
  toString(): string {
    const state = this.is_open ? 'open' : 'closed';
    return `<${this.constructor.name} ${state} number=${this.channel_number}>`;
  }

  /**
   * Exempts the channel from the check for lost publishes at exit. It is for helpers whose callers
   * learn of a lost message in another way.
   * @internal
   */
  skipExitCheck(): void {
    this.channel.reportsLostPublishes = false;
  }

  // What each API adds

  /** @internal */
  protected abstract publish(
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): Answer<A, void>;

  /**
   * Returns a consumer that gives each message to `handle`.
   * @internal
   */
  protected abstract callbackConsumer(
    values: Subscription,
    handle: (delivery: Delivery) => unknown,
  ): Consumer;

  /**
   * Returns the consumers behind `consume()`.
   * @internal
   */
  protected abstract loopConsumers(): Consumer[];

  // What both APIs use

  /** @internal */
  protected consumeRequest(values: Subscription, noAck: boolean): Basic.Consume {
    // The tag need only be unique on this channel.
    const random = Array.from({ length: 32 }, () => Math.floor(Math.random() * 16).toString(16));
    const tag = values.consumer_tag || `ctag${this.channel.number}.${random.join('')}`;
    const { queue, exclusive } = values;
    return new Basic.Consume(0, queue, tag, false, noAck, exclusive, false, values.arguments);
  }

  /**
   * If `error` is the broker's cancel, has `run` tell the cancel callbacks. Returns whether any
   * was told, in which case the end of the consumer is no failure.
   * @internal
   */
  protected announceCancel(
    consumer: Consumer,
    error: unknown,
    run: (callback: () => unknown) => void,
  ): boolean {
    if (!(error instanceof ConsumerCancelled)) return false;
    const frame = new Method(this.channel.number, new Basic.Cancel(consumer.tag, true));
    for (const callback of [...this.#cancelCallbacks]) run(() => callback(frame));
    return this.#cancelCallbacks.length > 0;
  }

  /** @internal */
  protected settle(tag: number, how: Settlement, multiple: boolean, requeue: boolean): boolean {
    const isSent = this.channel.deliveries.settle(tag, how, multiple, requeue);
    this.adapter.send();
    return isSent;
  }

  /** Makes a call that is one request. By default it returns the reply in pika's frame wrapper. */
  #ask<C extends Checks>(
    signature: WaitingSignature<C>,
    args: readonly unknown[],
    request: (values: Bound<C>) => AMQPMethod,
    result: (reply: Reply) => unknown = this.#framed,
  ): Answer<A, unknown> {
    return this.#perform(signature, args, (values, call) => {
      this.channel.request(request(values), call.returning(result));
    });
  }

  /** Makes a call that needs a usable channel. */
  #perform<C extends Checks>(
    signature: WaitingSignature<C>,
    args: readonly unknown[],
    start: (values: Bound<C> & Limits, call: Call<unknown>) => void,
  ): Answer<A, unknown> {
    return perform(this.adapter, signature, args, start, this.channel);
  }

  readonly #framed = (reply: Reply): Method => new Method(this.channel.number, reply as AMQPMethod);

  /** Wraps a message callback in its trace span, and explains the error of an unbound method. */
  #handlerFor(queue: string, callback: MessageCallback<this>): (delivery: Delivery) => unknown {
    const handle = (delivery: Delivery): unknown => {
      try {
        return callback(this, delivery[0], delivery[1], delivery[2]);
      } catch (error) {
        throw withUnboundHint(error, callback);
      }
    };
    const trace = (tracer: Tracer, delivery: Delivery): unknown =>
      tracer.process(this.adapter.place, queue, delivery, () => handle(delivery));
    return (delivery) => (tracing.tracer ? trace(tracing.tracer, delivery) : handle(delivery));
  }

  /** This is apart from `basic_publish`, which would otherwise allocate a closure's scope each time. */
  #publishTraced(
    tracer: Tracer,
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): unknown {
    return tracer.publish(this.adapter.place, publication, (traced) =>
      this.publish(traced, timeout, signal),
    );
  }

  #cancelAll(consumers: Consumer[], call: Call<unknown>, result: unknown): void {
    const cancelled = countDown(consumers.length, () => call.resolve(result));
    for (const consumer of consumers) this.channel.consumers.cancel(consumer, cancelled);
  }
}

/** It has no prototype, so that additions to `Object.prototype` cannot change its meaning. */
const HIDDEN = Object.assign(Object.create(null) as PropertyDescriptor, { enumerable: false });

function nothing(): undefined {
  return undefined;
}
