/** The keywords of the channel's methods, under pika's names. */
import type { Buffer } from 'node:buffer';
import type { ExchangeType } from '../codec/enums.js';
import type { BasicProperties, PropertiesInput } from '../codec/properties.js';
import type { Basic } from '../codec/spec.js';
import type { QueueArguments, TableInput } from '../codec/table.js';
import type { Delivery } from '../session/consumer.js';
import type { Api } from './calls.js';

/** A message body going out. A string is sent as UTF-8. */
export type Body = string | Uint8Array;

/** Adds nothing to {@link Body}. Its name appears in the compiler's error for an object as a body. */
export interface ForAnObjectUse_json extends Uint8Array {
  /** @hidden */
  readonly json: never;
}

/** One of the four built-in types of exchange, or a plugin's. */
export type AnyExchangeType = ExchangeType | (string & {});

/** Takes a consumer's messages. */
export type MessageCallback<Channel> = (
  channel: Channel,
  method: Basic.Deliver,
  properties: BasicProperties,
  body: Buffer,
) => unknown;

/** Takes the `mandatory` messages that reached no queue. */
export type ReturnCallback<Channel> = (
  channel: Channel,
  method: Basic.Return,
  properties: BasicProperties,
  body: Buffer,
) => unknown;

/** What `basic_get` returns: a message, or three nulls for an empty queue. */
export type GetResult =
  | [method: Basic.GetOk, properties: BasicProperties, body: Buffer]
  | [method: null, properties: null, body: null];

/** What `consume()` yields after `inactivity_timeout` seconds without a message. */
export type Inactivity = [method: null, properties: null, body: null];

/** The keywords of `exchange_declare`. */
export interface ExchangeDeclareKeywords {
  /** The exchange's name. */
  exchange: string;
  /** How it routes. Default `'direct'`. */
  exchange_type?: AnyExchangeType;
  /** pika 0.x's name for `exchange_type`. */
  type?: AnyExchangeType;
  /** Only check that it exists. Default `false`. */
  passive?: boolean;
  /** Whether it survives a broker restart. Default `false`. */
  durable?: boolean;
  /** Whether it is deleted when its last binding is. Default `false`. */
  auto_delete?: boolean;
  /** Whether only other exchanges may publish to it. Default `false`. */
  internal?: boolean;
  /** Broker options, such as `alternate-exchange`. */
  arguments?: TableInput | null;
}

/** The keywords of `exchange_delete`. */
export interface ExchangeDeleteKeywords {
  /** The exchange's name. */
  exchange: string;
  /** Refuse if it has bindings. Default `false`. */
  if_unused?: boolean;
}

/** The keywords of `exchange_bind` and `exchange_unbind`. */
export interface ExchangeBindKeywords {
  /** The exchange that messages go to. */
  destination: string;
  /** The exchange that they come from. */
  source: string;
  /** The key or pattern to match. Default `''`. */
  routing_key?: string;
  /** What a headers exchange matches on. */
  arguments?: TableInput | null;
}

/**
 * The keywords of `queue_declare`.
 * @typeParam Text See {@link QueueArguments}.
 */
export interface QueueDeclareKeywords<Text extends string = string> {
  /** The queue's name. Empty, or left out, lets the broker choose one. */
  queue?: string;
  /** Only check that it exists, and count its messages. Default `false`. */
  passive?: boolean;
  /** Whether it survives a broker restart. Default `false`. */
  durable?: boolean;
  /** Whether it belongs to this connection, and ends with it. Default `false`. */
  exclusive?: boolean;
  /** Whether it is deleted when its last consumer leaves. Default `false`. */
  auto_delete?: boolean;
  /** Broker options, such as `x-queue-type` or `x-dead-letter-exchange`. */
  arguments?: QueueArguments<Text> | null;
}

/** The keywords of `queue_delete`. */
export interface QueueDeleteKeywords {
  /** The queue's name. */
  queue: string;
  /** Refuse if it has consumers. Default `false`. */
  if_unused?: boolean;
  /** Refuse if it has messages. Default `false`. */
  if_empty?: boolean;
}

/** The keywords of `queue_bind` and `queue_unbind`. */
export interface QueueBindKeywords {
  /** The queue that messages go to. */
  queue: string;
  /** The exchange that they come from. */
  exchange: string;
  /** The key or pattern to match. As in pika, the default is the queue's name. */
  routing_key?: string | null;
  /** What a headers exchange matches on. */
  arguments?: TableInput | null;
}

/** The keywords of `basic_publish`. */
export interface PublishKeywords {
  /** The exchange. `''` is the default one, which routes to the queue named by the key. */
  exchange: string;
  /** What the exchange routes by. */
  routing_key: string;
  /** The content. It is copied before the call returns, so the caller may reuse it. */
  body: Body | ForAnObjectUse_json;
  /** Headers, persistence and the like. */
  properties?: PropertiesInput<TableInput> | null;
  /**
   * Have the broker send the message back if no queue takes it. Default `false`, except in the
   * promise API for a confirmed publish to the default exchange that is not a reply.
   */
  mandatory?: boolean;
  /** pika 0.x's last parameter, which RabbitMQ no longer supports. */
  immediate?: false;
  /** @hidden */
  json?: undefined;
}

/** The keywords of `basic_publish` with `json` in place of `body`. */
export interface JsonPublishKeywords extends Omit<PublishKeywords, 'body' | 'json'> {
  /**
   * A value to send as JSON. Unless `properties` says otherwise, the message has the content type
   * `application/json` and is persistent.
   */
  json: unknown;
  /** @hidden */
  body?: undefined;
}

/**
 * `Properties`, if it is a `BasicProperties`. A plain object that comes last is the keywords, and a
 * simple union with `BasicProperties` would let `headers` and its kin pass among them.
 */
export type PropertiesInstance<Properties> = Properties extends BasicProperties
  ? Properties
  : never;

/** The keywords of `basic_get`, which every kind of consumer shares. */
export interface GetKeywords {
  /** The queue to take from. */
  queue: string;
  /** Whether messages need no `basic_ack`. One that the program then fails on is lost. */
  auto_ack?: boolean;
  /** pika 0.x's name for `auto_ack`. */
  no_ack?: boolean;
}

/** The keywords that `basic_consume` and `consume` share. */
export interface SubscriptionKeywords extends GetKeywords {
  /** Whether this must be the queue's only consumer. Default `false`. */
  exclusive?: boolean;
  /** The consumer's name on this channel. By default, one is made up. */
  consumer_tag?: string | null;
  /**
   * How many unacked messages this consumer may have; 0 is no limit. The default is what
   * `basic_qos` has set. Without that, the blocking API has no limit, and the promise API uses the
   * `concurrency` (1 for a loop, 10 more with `on_error`), or 100 for a stream and for `auto_ack`.
   */
  prefetch?: number | null;
  /** Broker options, such as `x-priority`, or `x-stream-offset` as a name, number or `Date`. */
  arguments?: TableInput | null;
}

/**
 * The keywords of `consume`.
 * @typeParam Seconds The type of `inactivity_timeout`, which decides whether the loop can yield nulls.
 */
export interface ConsumeKeywords<Seconds = number | null> extends SubscriptionKeywords {
  /** After this many seconds without a message, yield three nulls and carry on. */
  inactivity_timeout?: Seconds;
}

/** What `consume()` returns. It yields {@link Inactivity} only if `inactivity_timeout` is given. */
export type MessageLoop<A extends Api, Seconds> = A extends 'promise'
  ? AsyncIterableIterator<Delivery | (Seconds extends number ? Inactivity : never)>
  : Generator<Delivery | (Seconds extends number ? Inactivity : never), void>;

/** The keywords of `basic_consume` in one of the APIs, except the callback and those that limit the wait. */
export type ConsumerKeywords<A extends Api, Channel> = SubscriptionKeywords &
  (A extends 'promise' ? AsyncConsumerKeywords<Channel> : unknown);

/**
 * The second argument of `basic_consume`, which depends on whether the first is the queue or, as in
 * pika 0.x, the callback. It is an indexed type because a conditional one would refuse every
 * argument when the queue's type is a type parameter.
 */
export type ByOrder<First, AfterQueue, AfterCallback> = [
  AfterQueue,
  AfterCallback,
][First extends string ? 0 : 1];

/** The callback of `basic_consume`, by either of its names. See {@link OneSpelling} for the order. */
export type CallbackKeyword<Channel> =
  | {
      /** pika 0.x's name for `on_message_callback`. */
      consumer_callback: MessageCallback<Channel>;
      /** @hidden */
      on_message_callback?: undefined;
    }
  | {
      /** Takes each message. */
      on_message_callback: MessageCallback<Channel>;
      /** @hidden */
      consumer_callback?: undefined;
    };

/** The keywords that only the promise API's `basic_consume` has. */
export interface AsyncConsumerKeywords<Channel> {
  /** How many callbacks may be running at a time. Default 1. */
  concurrency?: number;
  /**
   * Takes what a callback throws, and the consumer carries on. A message that this hook leaves
   * unsettled is requeued after a delay that grows from 0.1 s to 10 s. A stream's message cannot
   * be requeued, so the callback gets it again after that delay, before any later one.
   */
  on_error?: ((error: unknown, ...message: Parameters<MessageCallback<Channel>>) => unknown) | null;
  /**
   * Whether `drain()` stops it. Default `true`, except for direct reply-to. Turn it off for a
   * consumer of replies that running callbacks wait for.
   */
  stop_on_drain?: boolean;
}

/** The keywords of `basic_ack`. */
export interface AckKeywords {
  /** From the delivery's method. With `multiple`, 0 stands for all. */
  delivery_tag?: number;
  /** Also settle every earlier message that the program has been handed. Default `false`. */
  multiple?: boolean;
}

/** The keywords of `basic_nack`. */
export interface NackKeywords extends AckKeywords {
  /** Put it back in its queue (the default), or else drop or dead-letter it. */
  requeue?: boolean;
}

/** The keywords of `basic_qos`. */
export interface QosKeywords {
  /** A limit in bytes. RabbitMQ has none, so it must be 0. */
  prefetch_size?: number;
  /** How many unacked messages each later consumer may have. 0 is no limit. */
  prefetch_count?: number;
  /** Share the limit among the channel's consumers. RabbitMQ 4.3 ignores this by default. */
  global_qos?: boolean;
  /** pika 0.x's name for `global_qos`. */
  all_channels?: boolean;
}

/** The keywords of `close`. */
export interface CloseKeywords {
  /** The code that the broker logs. */
  reply_code?: number;
  /** The reason that the broker logs. Default `'Normal shutdown'`. */
  reply_text?: string;
}
