/** Each call's parameters, in pika's order, with their defaults and checks. Both APIs use these. */
import {
  callable,
  flag,
  integer,
  nullable,
  optional,
  plainObject,
  seconds,
  text,
  wrongType,
} from '../base/checks.js';
import { isPlainObject, Signature } from '../base/keywords.js';
import { deepCopy, isBytes } from '../codec/field-value.js';
import {
  BasicProperties,
  type PropertiesInput,
  type PropertiesKeywords,
} from '../codec/properties.js';
import { encodeTable, type FieldTable } from '../codec/table.js';
import type { Publication } from '../protocol/publication.js';
import { timeoutCheck, waiting, type Checks, type WaitingSignature } from './calls.js';
import { jsonText } from './json-text.js';

export const no = optional(flag, false);
export const yes = optional(flag, true);
const emptyText = optional(text, '');
const short = integer(0, 65535);
export const deliveryTag = optional(integer(0, Number.MAX_SAFE_INTEGER), 0);

/** Checks a table and copies it, because it may be sent later, and again on recovery. */
export const table = nullable((value, name): FieldTable => {
  const given = plainObject(value, name) as FieldTable;
  encodeTable(given);
  return deepCopy(given);
});

export function messageBody(value: unknown, name: string): string | Uint8Array {
  if (typeof value === 'string' || isBytes(value)) return value;
  throw wrongType(name, 'a string or a Uint8Array (for an object, use the json keyword)', value);
}

export function messageProperties(value: unknown, name: string): PropertiesInput | null {
  if (value === undefined || value === null) return null;
  if (typeof value === 'object') return value;
  throw wrongType(name, 'BasicProperties or a plain object', value);
}

/** A message, and the seconds for which its publish waits. */
type Publish = Publication & { readonly timeout: number | null };

/** Checks the arguments of {@link BASIC_PUBLISH}. It does so without a loop, for speed. */
export function publicationOf(values: readonly unknown[]): Publish {
  if (values[5] !== undefined) return jsonPublicationOf(values);
  return checkPublication(values[0], values[1], values[2], values[3], values[4], values[6]);
}

/**
 * Returns the message of a call that has only a literal with the usual keywords, and otherwise `null`.
 * That spares the commonest call a look-up for each keyword, and an array: measured, a fifth of the
 * CPU time of a small publish.
 */
export function usualPublication(args: readonly unknown[]): Publish | null {
  const keywords = args[0] as Record<string, unknown> | null | undefined;
  if (args.length !== 1 || keywords?.constructor !== Object) return null;
  let exchange, routingKey, body, properties, mandatory, timeout;
  for (const name in keywords) {
    if (!Object.prototype.hasOwnProperty.call(keywords, name)) return null;
    const value = keywords[name];
    if (name === 'exchange') exchange = value;
    else if (name === 'routing_key') routingKey = value;
    else if (name === 'body') body = value;
    else if (name === 'properties') properties = value;
    else if (name === 'mandatory') mandatory = value;
    else if (name === 'timeout') timeout = value;
    else return null;
  }
  return checkPublication(exchange, routingKey, body, properties, mandatory, timeout);
}

function checkPublication(
  exchange: unknown,
  routingKey: unknown,
  body: unknown,
  properties: unknown,
  mandatory: unknown,
  timeout: unknown,
): Publish {
  return {
    exchange: text(exchange, 'exchange'),
    routingKey: text(routingKey, 'routing_key'),
    body: messageBody(body, 'body'),
    properties: messageProperties(properties, 'properties'),
    mandatory: mandatory === undefined ? null : flag(mandatory, 'mandatory'),
    timeout: timeout === undefined ? null : timeoutCheck(timeout, 'timeout'),
  };
}

function jsonPublicationOf(values: readonly unknown[]): Publish {
  const [exchange, routingKey, given, properties, mandatory, json, timeout] = values;
  if (given !== undefined) throw new TypeError("basic_publish() takes 'body' or 'json', not both");
  const message = jsonMessage(json, messageProperties(properties, 'properties'), true);
  return checkPublication(
    exchange,
    routingKey,
    message.body,
    message.properties,
    mandatory,
    timeout,
  );
}

const PLAIN_UTF8 = /^(utf[-_]?8|identity|binary)$/i;
const OTHER_CHARSET = /(;\s*charset\s*=\s*["']?)(?!utf[-_]?8)[^"';\s]+/i;

/**
 * Returns the message for the `json` keyword. Properties that the user has given are kept, but for an
 * encoding that is untrue of this body: they are often those of a message that was received.
 */
export function jsonMessage(
  value: unknown,
  given: PropertiesInput | null,
  persistent: boolean,
): { body: string; properties: PropertiesInput } {
  const body = jsonText(value);
  // The three that are read below must not come from `Object.prototype`.
  const properties: PropertiesKeywords =
    given === null || isPlainObject(given)
      ? { content_type: null, content_encoding: null, delivery_mode: null, ...given }
      : Object.assign(new BasicProperties(), given);
  const { content_type: type, content_encoding: coding } = properties;
  if (typeof coding === 'string' && !PLAIN_UTF8.test(coding)) properties.content_encoding = null;
  if (typeof type === 'string') properties.content_type = type.replace(OTHER_CHARSET, '$1utf-8');
  else properties.content_type ??= 'application/json';
  if (persistent) properties.delivery_mode ??= 2;
  return { body, properties };
}

const checkedLater = (value: unknown): unknown => value;
export const BASIC_PUBLISH = waiting(
  'basic_publish',
  {
    exchange: checkedLater,
    routing_key: checkedLater,
    body: checkedLater,
    properties: checkedLater,
    mandatory: checkedLater,
    json: checkedLater,
  },
  'json',
);

const prefetch = nullable(short);
const subscription = {
  auto_ack: no,
  exclusive: no,
  consumer_tag: nullable(text),
  arguments: table,
};
export const BASIC_CONSUME = waiting(
  'basic_consume',
  { queue: text, on_message_callback: callable, ...subscription, prefetch },
  'prefetch',
  {
    concurrency: optional(integer(1, 32767), 1),
    on_error: nullable(callable),
    stop_on_drain: nullable(flag),
  },
);

/**
 * Returns the arguments of `basic_consume` with the queue first. In pika 0.x the callback came
 * first, and a missing queue meant the one that the channel declared last. The types require a
 * queue, but JavaScript ports may rely on that.
 */
export function queueFirst(args: readonly unknown[]): readonly unknown[] {
  const [callback, second, ...rest] = args;
  if (typeof callback !== 'function') return args;
  if (args.length === 1) return ['', callback];
  if (!isPlainObject(second) || rest.length > 0) return [second, callback, ...rest];
  return [Object.hasOwn(second, 'queue') ? undefined : '', callback, second];
}

export const CONSUME = waiting(
  'consume',
  {
    queue: text,
    auto_ack: no,
    exclusive: no,
    arguments: table,
    inactivity_timeout: nullable(seconds),
    consumer_tag: nullable(text),
    prefetch,
  },
  'prefetch',
);
export const BASIC_CANCEL = waiting('basic_cancel', { consumer_tag: text });
export const START_CONSUMING = waiting('start_consuming', {});
export const STOP_CONSUMING = waiting('stop_consuming', { consumer_tag: nullable(text) });
export const CANCEL = waiting('cancel', {});
export const BASIC_GET = waiting('basic_get', { queue: text, auto_ack: no });
export const BASIC_ACK = new Signature('basic_ack', { delivery_tag: deliveryTag, multiple: no });
export const BASIC_NACK = new Signature('basic_nack', {
  delivery_tag: deliveryTag,
  multiple: no,
  requeue: yes,
});
export const BASIC_REJECT = new Signature('basic_reject', {
  delivery_tag: deliveryTag,
  requeue: yes,
});
export const BASIC_QOS = waiting('basic_qos', {
  prefetch_size: optional(integer(0, 2 ** 32 - 1), 0),
  prefetch_count: optional(short, 0),
  global_qos: no,
});
export const BASIC_RECOVER = waiting('basic_recover', { requeue: no });
export const CONFIRM_DELIVERY = waiting('confirm_delivery', {});
export const FLOW = waiting('flow', { active: flag });
export const TX_SELECT = waiting('tx_select', {});
export const TX_COMMIT = waiting('tx_commit', {});
export const TX_ROLLBACK = waiting('tx_rollback', {});

export const EXCHANGE_DECLARE = waiting('exchange_declare', {
  exchange: text,
  exchange_type: optional(text, 'direct'),
  passive: no,
  durable: no,
  auto_delete: no,
  internal: no,
  arguments: table,
});
export const EXCHANGE_DELETE = waiting('exchange_delete', { exchange: text, if_unused: no });
const exchangeBinding = {
  destination: text,
  source: text,
  routing_key: emptyText,
  arguments: table,
};
export const EXCHANGE_BIND = waiting('exchange_bind', exchangeBinding);
export const EXCHANGE_UNBIND = waiting('exchange_unbind', exchangeBinding);

export const QUEUE_DECLARE = waiting('queue_declare', {
  queue: emptyText,
  passive: no,
  durable: no,
  exclusive: no,
  auto_delete: no,
  arguments: table,
});
export const QUEUE_DELETE = waiting('queue_delete', { queue: text, if_unused: no, if_empty: no });
export const QUEUE_PURGE = waiting('queue_purge', { queue: text });
const queueBinding = { queue: text, exchange: text, routing_key: nullable(text), arguments: table };
export const QUEUE_BIND = waiting('queue_bind', queueBinding);
export const QUEUE_UNBIND = waiting('queue_unbind', queueBinding);

function closing<C extends Checks>(signature: WaitingSignature<C>): WaitingSignature<C> {
  return { ...signature, closes: true };
}

const replyText = optional(text, 'Normal shutdown');
export const CHANNEL_CLOSE = closing(
  waiting('close', { reply_code: optional(short, 0), reply_text: replyText }),
);
export const CONNECTION_CLOSE = closing(
  waiting('connection.close', { reply_code: optional(short, 200), reply_text: replyText }),
);
export const CHANNEL = waiting(
  'channel',
  { channel_number: nullable(integer(1, 65535)) },
  'timeout',
  {
    confirm: yes,
  },
);
export const UPDATE_SECRET = waiting('update_secret', { new_secret: text, reason: text });
export const ADD_CALLBACK = new Signature('add_callback', { callback: callable });
