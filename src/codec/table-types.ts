/** The types of the tables that calls take, and of the keys that RabbitMQ gives a meaning. */
import type { FieldTable, FieldValue, TypedField } from './field-value.js';

/** A value that can be sent in a table: a {@link FieldValue}, or a table typed by an interface. */
export type FieldInput = FieldValue | TableInput | readonly FieldInput[];

/**
 * A table that can be sent: headers or `arguments`. It is an object literal, or a plain object
 * whose type is an `interface`. The values of the latter are checked only when they are sent.
 */
export type TableInput =
  | { [key: string]: FieldInput }
  // An interface matches no index signature, so this rules out what is plainly no table instead.
  | (object & {
      /** Rules out arrays, bytes, maps and sets. */
      [Symbol.iterator]?: never;
      /** Rules out promises and `ArrayBuffer`. */
      [Symbol.toStringTag]?: never;
      /** Rules out `Date`. */
      [Symbol.toPrimitive]?: never;
      /** Rules out functions. */
      [Symbol.hasInstance]?: never;
    });

/** One entry of the `x-death` header: how often a message left one queue for one reason. */
export interface DeathRecord extends FieldTable {
  /** The queue that dead-lettered the message. */
  queue: string;
  /** Why: `'rejected'`, `'expired'`, `'maxlen'` or `'delivery_limit'`. */
  reason: string;
  /** How many times that has happened. */
  count: number;
  /** When it first happened. */
  time: Date;
  /** The exchange that the message had been published to. */
  exchange: string;
  /** The routing keys that it had been published with, `CC` included. */
  'routing-keys': string[];
  /** The `expiration` property, which dead-lettering removes. */
  'original-expiration'?: string;
}

/**
 * The headers of a message, with the types of those that RabbitMQ adds. The types are not checked
 * on arrival: a publisher can set any of these names to something else.
 */
export interface MessageHeaders extends FieldTable {
  /** The message's dead-letterings, the latest first. */
  'x-death'?: DeathRecord[];
  /** How many times a quorum queue has delivered the message before. */
  'x-delivery-count'?: number;
  /** The message's position in its stream. */
  'x-stream-offset'?: number;
  /** The queue that first dead-lettered the message. */
  'x-first-death-queue'?: string;
  /** Why the message was first dead-lettered. */
  'x-first-death-reason'?: string;
  /** The exchange that the message had been published to when it was first dead-lettered. */
  'x-first-death-exchange'?: string;
}

/**
 * The value of a well-known argument. `Text` is the type of the strings in the table: where one has
 * widened to `string`, the compiler cannot tell right from wrong, and anything goes.
 */
export type ArgumentValue<Valid, Text extends string> =
  Valid | TypedField | null | undefined | (string extends Text ? Text | FieldValue : never);

/** The queue arguments that RabbitMQ knows. See {@link QueueArguments}. */
export interface KnownQueueArguments<Text extends string = never> {
  /** The kind of queue. Any but the first three comes with a plugin or a commercial edition. */
  'x-queue-type'?: ArgumentValue<
    'classic' | 'quorum' | 'stream' | 'delayed' | 'jms' | `rabbit_${string}`,
    Text
  >;
  /** Milliseconds that a message may wait in the queue. */
  'x-message-ttl'?: ArgumentValue<number | bigint, Text>;
  /** Milliseconds without use after which the queue is deleted. */
  'x-expires'?: ArgumentValue<number | bigint, Text>;
  /** The most messages that may be ready. */
  'x-max-length'?: ArgumentValue<number | bigint, Text>;
  /** The most bytes that the ready messages' bodies, or a stream, may have. */
  'x-max-length-bytes'?: ArgumentValue<number | bigint, Text>;
  /** What a full queue does. */
  'x-overflow'?: ArgumentValue<'drop-head' | 'reject-publish' | 'reject-publish-dlx', Text>;
  /** The exchange that gets rejected, expired and dropped messages. */
  'x-dead-letter-exchange'?: FieldValue;
  /** The routing key that they get in place of their own. */
  'x-dead-letter-routing-key'?: FieldValue;
  /** Whether a quorum queue keeps a dead-lettered message until its target has confirmed it. */
  'x-dead-letter-strategy'?: ArgumentValue<'at-most-once' | 'at-least-once', Text>;
  /** How many times a quorum queue redelivers a message before it dead-letters or drops it. */
  'x-delivery-limit'?: ArgumentValue<number | bigint, Text>;
  /** The highest priority of a classic queue, up to 255. */
  'x-max-priority'?: ArgumentValue<number | bigint, Text>;
  /** Whether only one consumer at a time gets messages. */
  'x-single-active-consumer'?: ArgumentValue<boolean, Text>;
  /** Milliseconds that a consumer may take to acknowledge a message. */
  'x-consumer-timeout'?: ArgumentValue<number | bigint, Text>;
  /** Whether a classic queue keeps messages on disk only. RabbitMQ 3.12 and later ignore it. */
  'x-queue-mode'?: ArgumentValue<'default' | 'lazy', Text>;
  /** How many replicas a quorum queue starts with. */
  'x-quorum-initial-group-size'?: ArgumentValue<number | bigint, Text>;
  /** How long a stream keeps messages, such as `'7D'`. */
  'x-max-age'?: FieldValue;
  /** The size of a stream's files, in bytes. */
  'x-stream-max-segment-size-bytes'?: ArgumentValue<number | bigint, Text>;
}

/**
 * The `arguments` of `queue_declare`. A wrong value for a well-known key does not compile, and any
 * other key is open. The call infers `Text`. To annotate a table that holds a value of type
 * `string` under a key with fixed choices, write `QueueArguments<string>`.
 *
 * @example
 * const quorum: pika.QueueArguments = { 'x-queue-type': 'quorum', 'x-delivery-limit': 5 };
 */
export type QueueArguments<Text extends string = never> = KnownQueueArguments<Text> & TableInput;
