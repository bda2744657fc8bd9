import { isPlainObject, Signature } from '../base/keywords.js';
import { epochSeconds, isDate, type FieldTable } from './field-value.js';
import type { Origin } from './origin.js';
import * as flags from './property-flags.js';
import { describe } from './python-repr.js';
import type { MessageHeaders, TableInput } from './table-types.js';

/**
 * A message's properties as a plain object. One that is `null` or left out is not sent.
 * @typeParam Headers The type of `headers`. Calls take any {@link TableInput}.
 */
export interface PropertiesKeywords<Headers = FieldTable> {
  /** The body's MIME type, such as `'application/json'`. */
  content_type?: string | null | undefined;
  /** How the body is encoded, such as `'gzip'`. */
  content_encoding?: string | null | undefined;
  /** The application's own values. `CC` and `BCC` are arrays of further routing keys. */
  headers?: Headers | null | undefined;
  /** 2 (`DeliveryMode.Persistent`) has a durable queue keep the message on disk. */
  delivery_mode?: number | null | undefined;
  /** From 0 to 255; higher goes first in a priority queue. */
  priority?: number | null | undefined;
  /** Ties a reply to its request. */
  correlation_id?: string | null | undefined;
  /** The queue that a reply should go to. */
  reply_to?: string | null | undefined;
  /** How long the message may wait in a queue: milliseconds, as a string such as `'60000'`. */
  expiration?: string | null | undefined;
  /** The application's identifier for the message. */
  message_id?: string | null | undefined;
  /** Whole seconds since 1970, or a `Date`, which is sent as that. */
  timestamp?: number | bigint | Date | null | undefined;
  /** The application's name for this kind of message. */
  type?: string | null | undefined;
  /** The broker closes the channel unless this is the user who logged in. */
  user_id?: string | null | undefined;
  /** The publishing application. */
  app_id?: string | null | undefined;
  /** Obsolete. */
  cluster_id?: string | null | undefined;
}

/** What a publish takes as its properties: a `BasicProperties`, or a plain object with its keys. */
export type PropertiesInput<Headers = FieldTable> = BasicProperties | PropertiesKeywords<Headers>;

/** What received properties were on arrival, as far as sending them again needs to know. */
export interface PropertiesSource {
  readonly unusedFlags: number;
  readonly expiration: string | null;
  /** A shallow copy of the headers. */
  readonly headers: FieldTable | null;
  /** Set if the headers have wire types that the default encoding would not keep. */
  readonly headersOrigin: Origin | undefined;
}

/** Values are checked when they are published, as in pika. */
const unchecked = (value: unknown): unknown => value;

const SIGNATURE = new Signature('BasicProperties', {
  content_type: unchecked,
  content_encoding: unchecked,
  headers: unchecked,
  delivery_mode: unchecked,
  priority: unchecked,
  correlation_id: unchecked,
  reply_to: unchecked,
  expiration: unchecked,
  message_id: unchecked,
  timestamp: unchecked,
  type: unchecked,
  user_id: unchecked,
  app_id: unchecked,
  cluster_id: unchecked,
});

export const PROPERTY_NAMES = SIGNATURE.names;

// The class assigns these two, so that the codec can reach its private source and users cannot.
export let sourceOf: (properties: object) => PropertiesSource | undefined;
export let setSource: (properties: BasicProperties, source: PropertiesSource) => void;

// An interface can give `headers` a wider type for writing while it stays an ordinary field.
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging
export interface BasicProperties {
  /** The application's own values, and those that the broker adds, such as `x-death`. */
  get headers(): MessageHeaders | null;
  set headers(value: TableInput | null);
}

/**
 * A message's properties. Each is `null` when absent, and is checked when the message is published.
 *
 * Received properties that are published again go out byte for byte. After a change, the header
 * values that were left alone still keep their wire types.
 */
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging
export class BasicProperties {
  /** The name of this class in pika. */
  static readonly NAME = 'BasicProperties';
  /** The number of the AMQP class that the properties belong to. */
  static readonly INDEX = 60;

  /** The body's MIME type, such as `'application/json'`. */
  declare content_type: string | null;
  /** How the body is encoded, such as `'gzip'`. */
  declare content_encoding: string | null;
  /** 2 (`DeliveryMode.Persistent`) has a durable queue keep the message on disk. */
  declare delivery_mode: number | null;
  /** From 0 to 255; higher goes first in a priority queue. */
  declare priority: number | null;
  /** Ties a reply to its request. One that is not UTF-8 still encodes back to the same bytes. */
  declare correlation_id: string | null;
  /** The queue that a reply should go to. */
  declare reply_to: string | null;
  /** How long the message may wait in a queue: milliseconds, as a string such as `'60000'`. */
  declare expiration: string | null;
  /** The application's identifier for the message. */
  declare message_id: string | null;
  /** Whole seconds since 1970. A `bigint` only beyond the safe range. */
  declare timestamp: number | bigint | null;
  /** The application's name for this kind of message. */
  declare type: string | null;
  /** The broker closes the channel unless this is the user who logged in. */
  declare user_id: string | null;
  /** The publishing application. */
  declare app_id: string | null;
  /** Obsolete. */
  declare cluster_id: string | null;
  /**
   * @deprecated Not a property of a message, and ignored, as in pika. Some tutorials set it to
   * `false`, which is harmless; `true` is a compile error, because it would persist nothing. Use
   * {@link delivery_mode}.
   */
  declare durable?: false;

  #source: PropertiesSource | undefined = undefined;

  static {
    sourceOf = (properties) => (#source in properties ? properties.#source : undefined);
    setSource = (properties, source) => {
      properties.#source = source;
    };
  }

  /**
   * `new BasicProperties({ content_type: 'text/plain', delivery_mode: 2 })`.
   * @throws TypeError for an unknown keyword, naming the nearest valid one.
   */
  constructor(content_type?: string | null | PropertiesKeywords<TableInput>);
  /** Takes the first properties by position, in pika's order, and the rest as keywords. */
  constructor(
    content_type: string | null | undefined,
    content_encoding: string | null | undefined | PropertiesKeywords<TableInput>,
  );
  /** A last plain object is always the keywords, never `headers`. */
  constructor(
    content_type: string | null | undefined,
    content_encoding: string | null | undefined,
    keywords: PropertiesKeywords<TableInput> | null | undefined,
  );
  constructor(
    content_type: string | null | undefined,
    content_encoding: string | null | undefined,
    headers: TableInput | null | undefined,
    delivery_mode: number | null | PropertiesKeywords<TableInput> | undefined,
    priority?: number | null | PropertiesKeywords<TableInput>,
    correlation_id?: string | null | PropertiesKeywords<TableInput>,
    reply_to?: string | null | PropertiesKeywords<TableInput>,
    expiration?: string | null | PropertiesKeywords<TableInput>,
    message_id?: string | null | PropertiesKeywords<TableInput>,
    timestamp?: number | bigint | Date | null | PropertiesKeywords<TableInput>,
    type?: string | null | PropertiesKeywords<TableInput>,
    user_id?: string | null | PropertiesKeywords<TableInput>,
    app_id?: string | null | PropertiesKeywords<TableInput>,
    cluster_id?: string | null | PropertiesKeywords<TableInput>,
    keywords?: PropertiesKeywords<TableInput>,
  );
  constructor(...args: unknown[]) {
    this.content_type = null;
    this.content_encoding = null;
    this.headers = null;
    this.delivery_mode = null;
    this.priority = null;
    this.correlation_id = null;
    this.reply_to = null;
    this.expiration = null;
    this.message_id = null;
    this.timestamp = null;
    this.type = null;
    this.user_id = null;
    this.app_id = null;
    this.cluster_id = null;
    if (args.length !== 0) assign(this, args);
  }

  /** Returns the properties that are set, as pika prints them: `<BasicProperties(['type=a'])>`. */
  toString(): string {
    return describe(BasicProperties.NAME, this);
  }
}

function assign(p: BasicProperties, args: readonly unknown[]): void {
  let given = args[0] as PropertiesKeywords;
  let named = flags.UNKNOWN;
  if (args.length === 1 && given instanceof BasicProperties) named = flags.ALL;
  else if (args.length === 1 && isPlainObject(args[0])) named = flags.namedIn(given);
  if (named & flags.UNKNOWN) {
    given = SIGNATURE.bind(args) as PropertiesKeywords;
    named = flags.ALL;
  }
  if (named & flags.CONTENT_TYPE) p.content_type = given.content_type ?? null;
  if (named & flags.CONTENT_ENCODING) p.content_encoding = given.content_encoding ?? null;
  if (named & flags.HEADERS) p.headers = given.headers ?? null;
  if (named & flags.DELIVERY_MODE) p.delivery_mode = given.delivery_mode ?? null;
  if (named & flags.PRIORITY) p.priority = given.priority ?? null;
  if (named & flags.CORRELATION_ID) p.correlation_id = given.correlation_id ?? null;
  if (named & flags.REPLY_TO) p.reply_to = given.reply_to ?? null;
  if (named & flags.EXPIRATION) p.expiration = given.expiration ?? null;
  if (named & flags.MESSAGE_ID) p.message_id = given.message_id ?? null;
  if (named & flags.TIMESTAMP) {
    const { timestamp = null } = given;
    p.timestamp = isDate(timestamp) ? epochSeconds(timestamp) : timestamp;
  }
  if (named & flags.TYPE) p.type = given.type ?? null;
  if (named & flags.USER_ID) p.user_id = given.user_id ?? null;
  if (named & flags.APP_ID) p.app_id = given.app_id ?? null;
  if (named & flags.CLUSTER_ID) p.cluster_id = given.cluster_id ?? null;
}
