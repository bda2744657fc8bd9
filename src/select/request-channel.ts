import type { AsyncChannel } from '../async/async-connection.js';
import type {
  ExchangeBindKeywords,
  ExchangeDeclareKeywords,
  ExchangeDeleteKeywords,
  NackKeywords,
  QueueBindKeywords,
  QueueDeclareKeywords,
  QueueDeleteKeywords,
} from '../client/channel-keywords.js';
import * as signatures from '../client/signatures.js';
import type { Method } from '../codec/frame.js';
import { Basic, type Exchange, type Queue, type Tx } from '../codec/spec.js';
import type { ChannelBridge } from './channel-bridge.js';
import { invoke } from './io-loop.js';
import {
  withCallback,
  type ReplyKeyword,
  type Request,
  type SelectArguments,
} from './select-arguments.js';

const EXCHANGE_DECLARE = withCallback(signatures.EXCHANGE_DECLARE);
const EXCHANGE_DELETE = withCallback(signatures.EXCHANGE_DELETE);
const EXCHANGE_BIND = withCallback(signatures.EXCHANGE_BIND);
const EXCHANGE_UNBIND = withCallback(signatures.EXCHANGE_UNBIND);
const QUEUE_DECLARE = withCallback(signatures.QUEUE_DECLARE);
const QUEUE_DELETE = withCallback(signatures.QUEUE_DELETE);
const QUEUE_PURGE = withCallback(signatures.QUEUE_PURGE);
const QUEUE_BIND = withCallback(signatures.QUEUE_BIND);
const QUEUE_UNBIND = withCallback(signatures.QUEUE_UNBIND);
const TX_SELECT = withCallback(signatures.TX_SELECT);
const TX_COMMIT = withCallback(signatures.TX_COMMIT);
const TX_ROLLBACK = withCallback(signatures.TX_ROLLBACK);
const BASIC_RECOVER = withCallback(signatures.BASIC_RECOVER);
const FLOW = withCallback(signatures.FLOW);

/**
 * The methods of a `SelectChannel` that are one request and one reply. Each returns at once and
 * passes the reply to `callback`. Their meaning is that of the same methods of `AsyncChannel`.
 */
export abstract class SelectRequestChannel {
  /** @internal */
  protected readonly bridge: ChannelBridge;

  /** @internal */
  constructor(bridge: ChannelBridge) {
    this.bridge = bridge;
    // So that a logger that walks a channel does not reach every buffer behind it.
    Object.defineProperty(this, 'bridge', { enumerable: false });
  }

  /** Creates an exchange, unless the same one exists. */
  exchange_declare(
    ...args: SelectArguments<
      ExchangeDeclareKeywords & ReplyKeyword<Exchange.DeclareOk>,
      [
        'exchange',
        'exchange_type',
        'passive',
        'durable',
        'auto_delete',
        'internal',
        'arguments',
        'callback',
      ]
    >
  ): void {
    this.#request(EXCHANGE_DECLARE(args), (channel, values) => channel.exchange_declare(values));
  }

  /** Deletes an exchange with its bindings. */
  exchange_delete(
    ...args: SelectArguments<
      ExchangeDeleteKeywords & ReplyKeyword<Exchange.DeleteOk>,
      ['exchange', 'if_unused', 'callback']
    >
  ): void {
    this.#request(EXCHANGE_DELETE(args), (channel, values) => channel.exchange_delete(values));
  }

  /** Routes matching messages from one exchange on to another. */
  exchange_bind(
    ...args: SelectArguments<
      ExchangeBindKeywords & ReplyKeyword<Exchange.BindOk>,
      ['destination', 'source', 'routing_key', 'arguments', 'callback']
    >
  ): void {
    this.#request(EXCHANGE_BIND(args), (channel, values) => channel.exchange_bind(values));
  }

  /** Removes a binding between two exchanges. */
  exchange_unbind(
    ...args: SelectArguments<
      ExchangeBindKeywords & ReplyKeyword<Exchange.UnbindOk>,
      ['destination', 'source', 'routing_key', 'arguments', 'callback']
    >
  ): void {
    this.#request(EXCHANGE_UNBIND(args), (channel, values) => channel.exchange_unbind(values));
  }

  /** Creates a queue, unless the same one exists. The reply has its name and counts. */
  queue_declare<Text extends string = never>(
    ...args: SelectArguments<
      QueueDeclareKeywords<Text> & ReplyKeyword<Queue.DeclareOk>,
      ['queue', 'passive', 'durable', 'exclusive', 'auto_delete', 'arguments', 'callback']
    >
  ): void {
    this.#request(QUEUE_DECLARE(args), (channel, values) => channel.queue_declare(values));
  }

  /** Deletes a queue with its messages, and cancels its consumers. */
  queue_delete(
    ...args: SelectArguments<
      QueueDeleteKeywords & ReplyKeyword<Queue.DeleteOk>,
      ['queue', 'if_unused', 'if_empty', 'callback']
    >
  ): void {
    this.#request(QUEUE_DELETE(args), (channel, values) => channel.queue_delete(values));
  }

  /** Drops a queue's waiting messages. */
  queue_purge(
    ...args: SelectArguments<
      Pick<QueueDeleteKeywords, 'queue'> & ReplyKeyword<Queue.PurgeOk>,
      ['queue', 'callback']
    >
  ): void {
    this.#request(QUEUE_PURGE(args), (channel, values) => channel.queue_purge(values));
  }

  /** Routes an exchange's matching messages to a queue. */
  queue_bind(
    ...args: SelectArguments<
      QueueBindKeywords & ReplyKeyword<Queue.BindOk>,
      ['queue', 'exchange', 'routing_key', 'arguments', 'callback']
    >
  ): void {
    this.#request(QUEUE_BIND(args), (channel, values) => channel.queue_bind(values));
  }

  /** Removes a queue's binding. */
  queue_unbind(
    ...args: SelectArguments<
      QueueBindKeywords & ReplyKeyword<Queue.UnbindOk>,
      ['queue', 'exchange', 'routing_key', 'arguments', 'callback']
    >
  ): void {
    this.#request(QUEUE_UNBIND(args), (channel, values) => channel.queue_unbind(values));
  }

  /** Puts the channel in transaction mode. */
  tx_select(...args: SelectArguments<ReplyKeyword<Tx.SelectOk>, ['callback']>): void {
    this.#request(TX_SELECT(args), (channel, values) => channel.tx_select(values));
  }

  /** Makes the transaction's publishes and acks take effect. */
  tx_commit(...args: SelectArguments<ReplyKeyword<Tx.CommitOk>, ['callback']>): void {
    this.#request(TX_COMMIT(args), (channel, values) => channel.tx_commit(values));
  }

  /** Drops the transaction's publishes and acks. */
  tx_rollback(...args: SelectArguments<ReplyKeyword<Tx.RollbackOk>, ['callback']>): void {
    this.#request(TX_ROLLBACK(args), (channel, values) => channel.tx_rollback(values));
  }

  /** Has the broker requeue all unacked messages. RabbitMQ needs `requeue: true`. */
  basic_recover(
    ...args: SelectArguments<
      Pick<NackKeywords, 'requeue'> & ReplyKeyword<Basic.RecoverOk>,
      ['requeue', 'callback']
    >
  ): void {
    const { values, callback } = BASIC_RECOVER(args);
    const { bridge } = this;
    bridge.follow(bridge.channel.basic_recover(values), () =>
      bridge.announce(new Basic.RecoverOk(), callback),
    );
  }

  /** Asks the broker to pause or resume deliveries. RabbitMQ cannot pause. */
  flow(
    ...args: SelectArguments<
      { active: boolean; callback?: ((active: boolean) => unknown) | null },
      ['active', 'callback']
    >
  ): void {
    const { values, callback } = FLOW(args);
    const { bridge } = this;
    bridge.follow(bridge.channel.flow(values), (active) =>
      bridge.host.run(() => callback && invoke(callback, active)),
    );
  }

  #request<Values>(
    { values, callback }: Request<Values>,
    call: (channel: AsyncChannel, values: Values) => Promise<Method>,
  ): void {
    const { bridge } = this;
    bridge.follow(call(bridge.channel, values), ({ method }) => bridge.announce(method, callback));
  }
}
