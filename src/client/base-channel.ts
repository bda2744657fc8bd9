/**
 * Every method of a channel, declared once for both APIs.
 *
 * No two overloads of a method take the same number of arguments. The compiler then has only one to
 * try, and reports a misspelt keyword by name instead of listing why each overload failed. For the
 * same reason, a parameter that can be the last one also takes the keywords that remain.
 */
import { ConsumerCancelled, MethodNotImplemented } from '../base/exceptions.js';
import { inspectAsString } from '../base/inspect.js';
import type { Bound } from '../base/keywords.js';
import { defineOldMethods } from '../base/old-spellings.js';
import { countDown } from '../base/waiter.js';
import { Method } from '../codec/frame.js';
import type { AMQPMethod } from '../codec/method.js';
import type { PropertiesInput } from '../codec/properties.js';
import { Basic, Channel, Confirm, Exchange, Queue, Tx } from '../codec/spec.js';
import type { QueueArguments, TableInput } from '../codec/table.js';
import type { Settlement } from '../protocol/ack-ledger.js';
import type { Reply } from '../protocol/channel-core.js';
import type { Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionConsumer, Delivery } from '../session/consumer.js';
import { callbackOf, perform, type Adapter, type Call } from './adapter.js';
import {
  signalCheck,
  type Answer,
  type Api,
  type CallbackArgument,
  type Checks,
  type Keywords,
  type KeywordsAfter,
  type Limits,
  type WaitingSignature,
} from './calls.js';
import type {
  AckKeywords,
  AnyExchangeType,
  Body,
  ByOrder,
  CallbackKeyword,
  CloseKeywords,
  ConsumeKeywords,
  ConsumerKeywords,
  ExchangeBindKeywords,
  ExchangeDeclareKeywords,
  ExchangeDeleteKeywords,
  ForAnObjectUse_json,
  GetKeywords,
  GetResult,
  JsonPublishKeywords,
  MessageCallback,
  MessageLoop,
  NackKeywords,
  PropertiesInstance,
  PublishKeywords,
  QosKeywords,
  QueueBindKeywords,
  QueueDeclareKeywords,
  QueueDeleteKeywords,
  ReturnCallback,
} from './channel-keywords.js';
import { ChannelInternals } from './internals.js';
import { get, type ConsumeOptions } from './receiving.js';
import * as signatures from './signatures.js';
import { tracing, type Tracer } from './tracing.js';

/** The methods of a channel that manage exchanges, queues and bindings. */
export type DeclaringChannel<A extends Api> = Pick<
  BaseChannel<A>,
  Extract<keyof BaseChannel<A>, `${'exchange' | 'queue'}_${string}`>
>;

/** The methods of a {@link DeclaringChannel}, and those that publish. */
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

  /** pika 0.x's name for {@link basic_publish}. */
  declare publish: BaseChannel<A>['basic_publish'];

  static {
    defineOldMethods(this.prototype);
    inspectAsString(this.prototype);
  }

  /** @internal */
  constructor(adapter: Adapter<A>, channel: SessionChannel) {
    this.adapter = adapter;
    this.channel = channel;
    // These are not enumerable, so that a logger that walks a channel does not reach its buffers.
    Object.defineProperty(this, 'adapter', HIDDEN);
    Object.defineProperty(this, 'channel', HIDDEN);
  }

  /** The channel's number. It can change when a channel that the broker closed reopens. */
  get channel_number(): number {
    return this.channel.number;
  }

  /** False once either side has closed it. With recovery, it stays true during an outage. */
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
    exchange: string | Keywords<A, ExchangeDeclareKeywords>,
  ): Answer<A, Method<Exchange.DeclareOk>>;
  exchange_declare(
    exchange: string,
    exchange_type:
      AnyExchangeType | KeywordsAfter<A, ExchangeDeclareKeywords, 'exchange'> | undefined,
  ): Answer<A, Method<Exchange.DeclareOk>>;
  exchange_declare(
    exchange: string,
    exchange_type: AnyExchangeType | undefined,
    passive:
      boolean | KeywordsAfter<A, ExchangeDeclareKeywords, 'exchange' | 'exchange_type'> | undefined,
    durable?:
      boolean | KeywordsAfter<A, ExchangeDeclareKeywords, 'exchange' | 'exchange_type' | 'passive'>,
    auto_delete?:
      | boolean
      | KeywordsAfter<
          A,
          ExchangeDeclareKeywords,
          'exchange' | 'exchange_type' | 'passive' | 'durable'
        >,
    internal?:
      | boolean
      | KeywordsAfter<
          A,
          ExchangeDeclareKeywords,
          'exchange' | 'exchange_type' | 'passive' | 'durable' | 'auto_delete'
        >,
    keywords?: null | KeywordsAfter<
      A,
      ExchangeDeclareKeywords,
      'exchange' | 'exchange_type' | 'passive' | 'durable' | 'auto_delete' | 'internal'
    >,
  ): Answer<A, Method<Exchange.DeclareOk>>;
  exchange_declare(
    exchange: string,
    exchange_type: AnyExchangeType | undefined,
    passive: boolean | undefined,
    durable: boolean | undefined,
    auto_delete: boolean | undefined,
    internal: boolean | undefined,
    table: TableInput | null | undefined,
    keywords: Keywords<A>,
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
    exchange: string | Keywords<A, ExchangeDeleteKeywords>,
  ): Answer<A, Method<Exchange.DeleteOk>>;
  exchange_delete(
    exchange: string,
    if_unused: boolean | KeywordsAfter<A, ExchangeDeleteKeywords, 'exchange'> | undefined,
  ): Answer<A, Method<Exchange.DeleteOk>>;
  exchange_delete(
    exchange: string,
    if_unused: boolean | undefined,
    keywords: Keywords<A> | undefined,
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
    source: string | KeywordsAfter<A, ExchangeBindKeywords, 'destination'>,
  ): Answer<A, Method<Exchange.BindOk>>;
  exchange_bind(
    destination: string,
    source: string,
    routing_key:
      string | KeywordsAfter<A, ExchangeBindKeywords, 'destination' | 'source'> | undefined,
    keywords?: null | KeywordsAfter<
      A,
      ExchangeBindKeywords,
      'destination' | 'source' | 'routing_key'
    >,
  ): Answer<A, Method<Exchange.BindOk>>;
  exchange_bind(
    destination: string,
    source: string,
    routing_key: string | undefined,
    table: TableInput | null | undefined,
    keywords: Keywords<A>,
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
    source: string | KeywordsAfter<A, ExchangeBindKeywords, 'destination'>,
  ): Answer<A, Method<Exchange.UnbindOk>>;
  exchange_unbind(
    destination: string,
    source: string,
    routing_key:
      string | KeywordsAfter<A, ExchangeBindKeywords, 'destination' | 'source'> | undefined,
    keywords?: null | KeywordsAfter<
      A,
      ExchangeBindKeywords,
      'destination' | 'source' | 'routing_key'
    >,
  ): Answer<A, Method<Exchange.UnbindOk>>;
  exchange_unbind(
    destination: string,
    source: string,
    routing_key: string | undefined,
    table: TableInput | null | undefined,
    keywords: Keywords<A>,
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
  queue_declare<Text extends string = never>(
    queue?: string | Keywords<A, QueueDeclareKeywords<Text>>,
  ): Answer<A, Method<Queue.DeclareOk>>;
  queue_declare<Text extends string = never>(
    queue: string | undefined,
    passive: boolean | KeywordsAfter<A, QueueDeclareKeywords<Text>, 'queue'> | undefined,
  ): Answer<A, Method<Queue.DeclareOk>>;
  queue_declare<Text extends string = never>(
    queue: string | undefined,
    passive: boolean | undefined,
    durable:
      boolean | KeywordsAfter<A, QueueDeclareKeywords<Text>, 'queue' | 'passive'> | undefined,
    exclusive?:
      boolean | KeywordsAfter<A, QueueDeclareKeywords<Text>, 'queue' | 'passive' | 'durable'>,
    auto_delete?:
      | boolean
      | KeywordsAfter<A, QueueDeclareKeywords<Text>, 'queue' | 'passive' | 'durable' | 'exclusive'>,
    keywords?: null | KeywordsAfter<
      A,
      QueueDeclareKeywords<Text>,
      'queue' | 'passive' | 'durable' | 'exclusive' | 'auto_delete'
    >,
  ): Answer<A, Method<Queue.DeclareOk>>;
  queue_declare<Text extends string = never>(
    queue: string | undefined,
    passive: boolean | undefined,
    durable: boolean | undefined,
    exclusive: boolean | undefined,
    auto_delete: boolean | undefined,
    table: QueueArguments<Text> | null | undefined,
    keywords: Keywords<A>,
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
  queue_delete(queue: string | Keywords<A, QueueDeleteKeywords>): Answer<A, Method<Queue.DeleteOk>>;
  queue_delete(
    queue: string,
    if_unused: boolean | KeywordsAfter<A, QueueDeleteKeywords, 'queue'> | undefined,
  ): Answer<A, Method<Queue.DeleteOk>>;
  queue_delete(
    queue: string,
    if_unused: boolean | undefined,
    if_empty: boolean | KeywordsAfter<A, QueueDeleteKeywords, 'queue' | 'if_unused'> | undefined,
    keywords?: Keywords<A>,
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
    queue: string | Keywords<A, Pick<QueueDeleteKeywords, 'queue'>>,
  ): Answer<A, Method<Queue.PurgeOk>>;
  queue_purge(queue: string, keywords: Keywords<A> | undefined): Answer<A, Method<Queue.PurgeOk>>;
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
    exchange: string | KeywordsAfter<A, QueueBindKeywords, 'queue'>,
  ): Answer<A, Method<Queue.BindOk>>;
  queue_bind(
    queue: string,
    exchange: string,
    routing_key:
      string | null | KeywordsAfter<A, QueueBindKeywords, 'queue' | 'exchange'> | undefined,
    keywords?: null | KeywordsAfter<A, QueueBindKeywords, 'queue' | 'exchange' | 'routing_key'>,
  ): Answer<A, Method<Queue.BindOk>>;
  queue_bind(
    queue: string,
    exchange: string,
    routing_key: string | null | undefined,
    table: TableInput | null | undefined,
    keywords: Keywords<A>,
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
    exchange: string | KeywordsAfter<A, QueueBindKeywords, 'queue'>,
  ): Answer<A, Method<Queue.UnbindOk>>;
  queue_unbind(
    queue: string,
    exchange: string,
    routing_key:
      string | null | KeywordsAfter<A, QueueBindKeywords, 'queue' | 'exchange'> | undefined,
    keywords?: null | KeywordsAfter<A, QueueBindKeywords, 'queue' | 'exchange' | 'routing_key'>,
  ): Answer<A, Method<Queue.UnbindOk>>;
  queue_unbind(
    queue: string,
    exchange: string,
    routing_key: string | null | undefined,
    table: TableInput | null | undefined,
    keywords: Keywords<A>,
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
   *
   * In the promise API, a message is persistent unless its properties have a `delivery_mode` or
   * were received. With confirms, one to the default exchange is `mandatory` unless it is a reply.
   */
  basic_publish(keywords: Keywords<A, PublishKeywords | JsonPublishKeywords>): Answer<A, void>;
  basic_publish(
    exchange: string,
    keywords: KeywordsAfter<A, PublishKeywords | JsonPublishKeywords, 'exchange'>,
  ): Answer<A, void>;
  basic_publish(
    exchange: string,
    routing_key: string,
    body:
      | Body
      | ForAnObjectUse_json
      | KeywordsAfter<A, PublishKeywords, 'exchange' | 'routing_key' | 'json'>
      | KeywordsAfter<A, JsonPublishKeywords, 'exchange' | 'routing_key' | 'body'>,
  ): Answer<A, void>;
  basic_publish<Properties>(
    exchange: string,
    routing_key: string,
    body: Body | ForAnObjectUse_json,
    properties:
      | PropertiesInstance<Properties>
      | null
      | KeywordsAfter<A, PublishKeywords, 'exchange' | 'routing_key' | 'body' | 'json'>
      | undefined,
  ): Answer<A, void>;
  basic_publish(
    exchange: string,
    routing_key: string,
    body: Body | ForAnObjectUse_json,
    properties: PropertiesInput<TableInput> | null | undefined,
    mandatory: boolean | Keywords<A, Pick<PublishKeywords, 'mandatory' | 'immediate'>> | undefined,
    keywords?: Keywords<A, Pick<PublishKeywords, 'immediate'>> | false,
  ): Answer<A, void>;
  basic_publish(...args: unknown[]): unknown {
    try {
      const usual = tracing.tracer === null ? signatures.usualPublication(args) : null;
      if (usual !== null) return this.sendMessage(usual, usual.timeout, null);
      const values = this.adapter.binderOf(signatures.BASIC_PUBLISH).arrange(args);
      const publication = signatures.publicationOf(values);
      const { timeout } = publication;
      const signal = values[7] === undefined ? null : signalCheck(values[7], 'signal');
      return tracing.tracer === null
        ? this.sendMessage(publication, timeout, signal)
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
   * before `tx_select`. With recovery: `TransactionAborted` if the connection was lost during the
   * transaction, and `PublishOutcomeUnknown` if it was lost during the commit itself.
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
  basic_consume(
    keywords: Keywords<A, ConsumerKeywords<A, this> & CallbackKeyword<this>>,
  ): Answer<A, string>;
  basic_consume<First extends string | MessageCallback<this>>(
    queue: First,
    on_message_callback: ByOrder<
      First,
      | MessageCallback<this>
      | KeywordsAfter<A, ConsumerKeywords<A, this> & CallbackKeyword<this>, 'queue'>,
      string | Keywords<A, ConsumerKeywords<A, this>>
    >,
  ): Answer<A, string>;
  basic_consume<First extends string | MessageCallback<this>>(
    queue: First,
    on_message_callback: ByOrder<First, MessageCallback<this>, string>,
    auto_ack: boolean | KeywordsAfter<A, ConsumerKeywords<A, this>, 'queue'> | undefined,
  ): Answer<A, string>;
  basic_consume<First extends string | MessageCallback<this>>(
    queue: First,
    on_message_callback: ByOrder<First, MessageCallback<this>, string>,
    auto_ack: boolean | undefined,
    exclusive:
      boolean | KeywordsAfter<A, ConsumerKeywords<A, this>, 'queue' | 'auto_ack'> | undefined,
    consumer_tag?:
      | string
      | null
      | KeywordsAfter<A, ConsumerKeywords<A, this>, 'queue' | 'auto_ack' | 'exclusive'>,
    keywords?: null | KeywordsAfter<
      A,
      ConsumerKeywords<A, this>,
      'queue' | 'auto_ack' | 'exclusive' | 'consumer_tag'
    >,
  ): Answer<A, string>;
  basic_consume<First extends string | MessageCallback<this>>(
    queue: First,
    on_message_callback: ByOrder<First, MessageCallback<this>, string>,
    auto_ack: boolean | undefined,
    exclusive: boolean | undefined,
    consumer_tag: string | null | undefined,
    table: TableInput | null | undefined,
    keywords: KeywordsAfter<
      A,
      ConsumerKeywords<A, this>,
      'queue' | 'auto_ack' | 'exclusive' | 'consumer_tag' | 'arguments'
    >,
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
   * Returns a queue's messages for a loop. The consumer starts with the loop, which ends quietly on
   * `cancel()` or `stop_consuming()`, and throws the channel's or the connection's error.
   *
   * In the blocking API it is a `for` loop, which runs other callbacks while it waits. As in pika,
   * the consumer outlives a `break`, and a later loop goes on with it. The broker's cancel ends the
   * loop quietly.
   *
   * In the promise API it is a `for await` loop. Leaving it cancels the consumer and requeues its
   * backlog. So does `signal`, which makes the loop throw. `drain()` and `close()` end the loop
   * quietly, and the broker's cancel makes it throw `ConsumerCancelled`.
   */
  consume<Seconds extends number | null | undefined = undefined>(
    queue: string | Keywords<A, ConsumeKeywords<Seconds>>,
  ): MessageLoop<A, Seconds>;
  consume<Seconds extends number | null | undefined = undefined>(
    queue: string,
    auto_ack: boolean | KeywordsAfter<A, ConsumeKeywords<Seconds>, 'queue'> | undefined,
  ): MessageLoop<A, Seconds>;
  consume<Seconds extends number | null | undefined = undefined>(
    queue: string,
    auto_ack: boolean | undefined,
    exclusive:
      boolean | KeywordsAfter<A, ConsumeKeywords<Seconds>, 'queue' | 'auto_ack'> | undefined,
    keywords?: null | KeywordsAfter<
      A,
      ConsumeKeywords<Seconds>,
      'queue' | 'auto_ack' | 'exclusive'
    >,
  ): MessageLoop<A, Seconds>;
  consume(
    queue: string,
    auto_ack: boolean | undefined,
    exclusive: boolean | undefined,
    table: TableInput | null | undefined,
    inactivity_timeout:
      | number
      | null
      | KeywordsAfter<A, ConsumeKeywords, 'queue' | 'auto_ack' | 'exclusive' | 'arguments'>,
    consumer_tag?: string | null | Keywords<A, Pick<ConsumeKeywords, 'consumer_tag' | 'prefetch'>>,
    keywords?: Keywords<A, Pick<ConsumeKeywords, 'prefetch'>>,
  ): MessageLoop<A, number>;
  consume(...args: unknown[]): unknown {
    return this.loop(args);
  }

  /**
   * Ends a consumer. Messages that have arrived but have not reached the program are requeued. If
   * the broker sent them in no-ack mode, they cannot be, so this call returns them. Messages that
   * the program already has can still be acked. An unknown tag is no error.
   */
  basic_cancel(consumer_tag: string | Keywords<A, { consumer_tag: string }>): Answer<A, Delivery[]>;
  basic_cancel(consumer_tag: string, keywords: Keywords<A> | undefined): Answer<A, Delivery[]>;
  basic_cancel(...args: unknown[]): unknown {
    return perform(this.adapter, signatures.BASIC_CANCEL, args, ({ consumer_tag }, call) => {
      const consumer = this.channel.consumers.withTag(consumer_tag);
      if (consumer === undefined) call.resolve([]);
      else this.channel.consumers.cancel(consumer, (unhandled) => call.resolve(unhandled));
    });
  }

  /** Ends one consumer, or all of the channel's, as `basic_cancel` does. A callback may call it. */
  stop_consuming(
    consumer_tag?: string | null | Keywords<A, { consumer_tag?: string | null }>,
  ): Answer<A, void>;
  stop_consuming(
    consumer_tag: string | null | undefined,
    keywords: Keywords<A> | undefined,
  ): Answer<A, void>;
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

  /** Returns how many messages `consume()` has received and not yet yielded. */
  get_waiting_message_count(): number {
    return this.loopConsumers().reduce((count, { backlog }) => count + backlog.length, 0);
  }

  /**
   * Adds a callback for consumers that the broker has cancelled for good, as when their queue is
   * deleted. If there is such a callback, `start_consuming()` does not fail for the cancel.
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
  basic_get(queue: string | Keywords<A, GetKeywords>): Answer<A, GetResult>;
  basic_get(
    queue: string,
    auto_ack: boolean | KeywordsAfter<A, GetKeywords, 'queue'> | undefined,
  ): Answer<A, GetResult>;
  basic_get(
    queue: string,
    auto_ack: boolean | undefined,
    keywords: Keywords<A> | undefined,
  ): Answer<A, GetResult>;
  basic_get(...args: unknown[]): unknown {
    return this.#perform(signatures.BASIC_GET, args, (values, call) => {
      get(this.adapter, this.channel, values, call);
    });
  }

  /**
   * Tells the broker that a message has been handled. Returns `false`, and sends nothing, if the channel
   * has been lost since the delivery: the broker has requeued the message. Throws
   * `UnknownDeliveryTag` for a tag that is settled already, and the channel stays open.
   */
  basic_ack(delivery_tag?: number | AckKeywords): boolean;
  basic_ack(
    delivery_tag: number | undefined,
    multiple: boolean | Pick<AckKeywords, 'multiple'> | undefined,
  ): boolean;
  basic_ack(...args: unknown[]): boolean {
    const values = signatures.BASIC_ACK.arrange(args);
    const tag = signatures.deliveryTag(values[0], 'delivery_tag');
    return this.settle(tag, 'ack', signatures.no(values[1], 'multiple'), false);
  }

  /**
   * Returns a message to its queue or, with `requeue: false`, drops or dead-letters it. Its
   * result and errors are those of {@link basic_ack}.
   */
  basic_nack(delivery_tag?: number | NackKeywords): boolean;
  basic_nack(
    delivery_tag: number | undefined,
    multiple: boolean | Omit<NackKeywords, 'delivery_tag'> | undefined,
  ): boolean;
  basic_nack(
    delivery_tag: number | undefined,
    multiple: boolean | undefined,
    requeue: boolean | Pick<NackKeywords, 'requeue'> | undefined,
  ): boolean;
  basic_nack(...args: unknown[]): boolean {
    const { delivery_tag, multiple, requeue } = signatures.BASIC_NACK.bind(args);
    return this.settle(delivery_tag, 'nack', multiple, requeue);
  }

  /**
   * {@link basic_nack} for one message. From RabbitMQ 4.3, only a reject counts towards a quorum
   * queue's delivery limit.
   */
  basic_reject(delivery_tag: number | Omit<NackKeywords, 'multiple'>): boolean;
  basic_reject(
    delivery_tag: number,
    requeue: boolean | Pick<NackKeywords, 'requeue'> | undefined,
  ): boolean;
  basic_reject(...args: unknown[]): boolean {
    const { delivery_tag, requeue } = signatures.BASIC_REJECT.bind(args);
    return this.settle(delivery_tag, 'reject', false, requeue);
  }

  /**
   * Limits how many unacked messages each consumer started from now on may have. Write
   * `basic_qos({ prefetch_count: 10 })`. As in pika, the first parameter is a size in bytes, so
   * `basic_qos(10)` is a `TypeError`. RabbitMQ answers any other call with a size that is not 0 by
   * closing the connection: `ConnectionClosedByBroker`, 540.
   */
  basic_qos(keywords?: Keywords<A, QosKeywords>): Answer<A, void>;
  basic_qos(
    prefetch_size: number,
    prefetch_count:
      number | KeywordsAfter<A, QosKeywords & { prefetch_count: number }, 'prefetch_size'>,
  ): Answer<A, void>;
  basic_qos(
    prefetch_size: number,
    prefetch_count: number,
    global_qos:
      boolean | KeywordsAfter<A, QosKeywords, 'prefetch_size' | 'prefetch_count'> | undefined,
    keywords?: Keywords<A>,
  ): Answer<A, void>;
  basic_qos(...args: unknown[]): unknown {
    const request = (v: Required<Omit<QosKeywords, 'all_channels'>>): Basic.Qos => {
      // The number was meant as a count. As a size, it would make RabbitMQ close the connection.
      if (typeof args[0] === 'number' && v.prefetch_size !== 0 && v.prefetch_count === 0) {
        throw new TypeError(
          "basic_qos()'s first parameter is 'prefetch_size', in bytes. " +
            `Write basic_qos({ prefetch_count: ${v.prefetch_size} }) to limit the number of messages.`,
        );
      }
      return new Basic.Qos(v.prefetch_size, v.prefetch_count, v.global_qos);
    };
    return this.#ask(signatures.BASIC_QOS, args, request, nothing);
  }

  /**
   * Has the broker requeue all of the channel's unacked messages. RabbitMQ needs `requeue: true`,
   * and answers pika's default by closing the connection: `ConnectionClosedByBroker`, 540.
   */
  basic_recover(requeue?: boolean | Keywords<A, Pick<NackKeywords, 'requeue'>>): Answer<A, void>;
  basic_recover(requeue: boolean | undefined, keywords: Keywords<A> | undefined): Answer<A, void>;
  basic_recover(...args: unknown[]): unknown {
    return this.#ask(signatures.BASIC_RECOVER, args, (v) => new Basic.Recover(v.requeue), nothing);
  }

  /**
   * Asks the broker to pause or resume deliveries, and returns the state that it reports. RabbitMQ
   * cannot pause, and closes the connection: `ConnectionClosedByBroker`, 540.
   */
  flow(active: boolean | Keywords<A, { active: boolean }>): Answer<A, boolean>;
  flow(active: boolean, keywords: Keywords<A> | undefined): Answer<A, boolean>;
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
  close(reply_code?: number | Keywords<A, CloseKeywords>): Answer<A, void>;
  close(
    reply_code: number | undefined,
    reply_text: string | KeywordsAfter<A, CloseKeywords, 'reply_code'> | undefined,
  ): Answer<A, void>;
  close(
    reply_code: number | undefined,
    reply_text: string | undefined,
    keywords: Keywords<A> | undefined,
  ): Answer<A, void>;
  close(...args: unknown[]): unknown {
    const { adapter, channel } = this;
    const close = (): unknown =>
      perform(adapter, signatures.CHANNEL_CLOSE, args, ({ reply_code, reply_text }, call) => {
        channel.close(new Channel.Close(reply_code, reply_text, 0, 0), () => call.closed(channel));
      });
    return (args.length === 0 ? this.beforeClose()?.then(close) : null) ?? close();
  }

  /** Returns its number and state. `console.log` shows the same. */
  toString(): string {
    const state = this.is_open ? 'open' : 'closed';
    return `<${this.constructor.name} ${state} number=${this.channel_number}>`;
  }

  /** @internal */
  get internals(): ChannelInternals {
    return new ChannelInternals(this.adapter.session, this.channel, this.adapter);
  }

  // What each API adds

  /**
   * What a `close()` with no arguments waits for first.
   * @internal
   */
  protected beforeClose(): Promise<unknown> | null {
    return null;
  }

  /** @internal */
  protected abstract sendMessage(
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): Answer<A, void>;

  /**
   * Returns a consumer that gives each message to `handle`.
   * @internal
   */
  protected abstract callbackConsumer(
    values: ConsumeOptions,
    handle: (delivery: Delivery) => unknown,
  ): SessionConsumer;

  /**
   * Returns the iterator of a `consume()` call.
   * @internal
   */
  protected abstract loop(args: readonly unknown[]): MessageLoop<A, number>;

  /**
   * Returns the consumers behind `consume()`.
   * @internal
   */
  protected abstract loopConsumers(): SessionConsumer[];

  // What both APIs use

  /**
   * Calls the cancel callbacks through `run`, if `error` says that the broker cancelled the consumer.
   * Returns whether there were any, in which case the consumer's end is not a failure.
   * @internal
   */
  protected announceCancel(
    consumer: SessionConsumer,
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
    if (how === 'ack' && this.channel.core?.acks.hasOpen) this.adapter.sendAck();
    else this.adapter.send();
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

  /** Wraps a message callback in its trace span. */
  #handlerFor(queue: string, callback: MessageCallback<this>): (delivery: Delivery) => unknown {
    const handle = (delivery: Delivery): unknown =>
      callback(this, delivery[0], delivery[1], delivery[2]);
    const trace = (tracer: Tracer, delivery: Delivery): unknown =>
      tracer.process(this.adapter.place, queue, delivery, () => handle(delivery));
    return (delivery) => (tracing.tracer ? trace(tracing.tracer, delivery) : handle(delivery));
  }

  /** A separate method, because a closure in `basic_publish` would cost every publish an allocation. */
  #publishTraced(
    tracer: Tracer,
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): unknown {
    return tracer.publish(this.adapter.place, publication, (traced) =>
      this.sendMessage(traced, timeout, signal),
    );
  }

  #cancelAll(consumers: SessionConsumer[], call: Call<unknown>, result: unknown): void {
    const cancelled = countDown(consumers.length, () => call.resolve(result));
    for (const consumer of consumers) this.channel.consumers.cancel(consumer, cancelled);
  }
}

/** This descriptor has no prototype, so that additions to `Object.prototype` cannot change its meaning. */
const HIDDEN = Object.assign(Object.create(null) as PropertyDescriptor, { enumerable: false });

function nothing(): undefined {
  return undefined;
}
