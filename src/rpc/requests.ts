/** The caller's side of RPC, for both clients: keywords, the request's publish, and a call's errors. */
import { Buffer } from 'node:buffer';
import { nullable, optional, seconds, text } from '../base/checks.js';
import {
  CallTimeout,
  ChannelWrongStateError,
  ConnectionWrongStateError,
  PublishNotSent,
  PublishOutcomeUnknown,
  RpcTimeout,
} from '../base/exceptions.js';
import { Signature } from '../base/keywords.js';
import { waiting, type Limits } from '../client/calls.js';
import type { Body, PublishKeywords, QueueDeclareKeywords } from '../client/channel-keywords.js';
import { messageProperties } from '../client/signatures.js';
import type { PropertiesInput } from '../codec/properties.js';
import type { TableInput } from '../codec/table.js';
import { standardSchema, type StandardSchema } from '../service/schema.js';
import { contentOf, withProperties, type Content } from './replies.js';

/** The keywords of the RPC clients. */
export interface RpcClientKeywords {
  /** Seconds that a call waits for its reply, unless it says otherwise. Default 30. */
  timeout?: number;
  /**
   * Where replies come: by RabbitMQ's direct reply-to (the default), which needs no queue, or to
   * an exclusive queue of the client's own.
   */
  reply_queue?: 'direct' | 'exclusive';
}

/** The keywords of an RPC call. */
export interface RpcCallKeywords<Data = unknown> {
  /** The exchange for the request. Default `''`, which routes to the queue named by the key. */
  exchange?: string;
  /** The request's properties. `reply_to` and `correlation_id` are the client's to set. */
  properties?: PropertiesInput<TableInput> | null;
  /** Checks the reply's body, parsed as JSON, and makes its `data`. */
  schema?: StandardSchema<Data> | null;
  /** Seconds to wait for the reply. The request expires with it. */
  timeout?: number | null;
}

/** What a request or a reply carries: a body, or a value to send as JSON. */
export type RpcContent =
  | {
      /** The bytes or text to send. */
      body: Body;
      /** Not with `body`. */
      json?: undefined;
    }
  | {
      /** A value to send as JSON. It sets `content_type`, unless the properties have one. */
      json: unknown;
      /** Not with `json`. */
      body?: undefined;
    };

/** A call's checked arguments. */
export interface Request extends Content {
  readonly routing_key: string;
  readonly exchange: string;
  readonly timeout: number;
  readonly signal: AbortSignal | null;
  readonly schema: StandardSchema | null;
}

/** Auto-delete, so that the queue goes when its client does, and not only with the connection. */
export const REPLY_QUEUE: QueueDeclareKeywords = { exclusive: true, auto_delete: true };

/** In milliseconds. A request whose caller waits for longer does not expire. */
const LONGEST_EXPIRATION = 2 ** 31 - 1;

export const CLIENT = new Signature(
  'RpcClient',
  {
    timeout: optional(seconds, 30),
    reply_queue: optional((value, name) => {
      if (value === 'direct' || value === 'exclusive') return value;
      throw new RangeError(`'${name}' must be 'direct' or 'exclusive'`);
    }, 'direct' as const),
  },
  'timeout',
);

const checkedLater = (value: unknown): unknown => value;
const CALL = waiting(
  'call',
  {
    routing_key: text,
    body: checkedLater,
    exchange: optional(text, ''),
    properties: messageProperties,
    json: checkedLater,
    schema: nullable(standardSchema),
  },
  'exchange',
);

/** Checks the arguments of a call. */
export function requestOf(api: 'blocking' | 'promise', args: unknown[], timeout: number): Request {
  const values = CALL[api].bind(args);
  const { body, properties } = contentOf(values, 'body');
  const { signal = null }: Limits = values;
  const { routing_key, exchange, schema } = values;
  return {
    routing_key,
    exchange,
    body,
    properties,
    timeout: values.timeout ?? timeout,
    signal,
    schema,
  };
}

/** Returns a source of ids that no other client, process or restart will have. */
export function idSource(): () => string {
  const prefix = Buffer.from(crypto.getRandomValues(new Uint8Array(12))).toString('base64');
  let count = 0;
  return () => prefix + (count++).toString(36);
}

/** The publish of a request. It is mandatory, and expires when its caller stops waiting. */
export function publishOf(
  request: Request,
  id: string,
  replyTo: string,
  timeout: number,
): PublishKeywords & { timeout: number } {
  const { exchange, routing_key, body, properties } = request;
  const lifetime = Math.ceil(timeout * 1000);
  const expiration =
    properties?.expiration ?? (lifetime > LONGEST_EXPIRATION ? null : String(lifetime));
  const own = { reply_to: replyTo, correlation_id: id, expiration };
  return {
    exchange,
    routing_key,
    body,
    properties: withProperties(properties, own),
    mandatory: true,
    timeout,
  };
}

export function noReply({ routing_key, timeout }: Request): RpcTimeout {
  return new RpcTimeout(`No reply from '${routing_key}' within ${timeout} s`);
}

export function clientClosed(): Error {
  return new ChannelWrongStateError('The RPC client is closed');
}

export function connectionClosed(): Error {
  return new ConnectionWrongStateError('The connection was closed before the reply came');
}

/** Returns the error for a call whose publish, or the setting up before it, failed with `error`. */
export function callError(error: unknown, request: Request): unknown {
  const isOutcome = error instanceof PublishNotSent || error instanceof PublishOutcomeUnknown;
  const reason = isOutcome ? (error.cause ?? error) : error;
  if (!(reason instanceof CallTimeout) || reason instanceof RpcTimeout) return reason;
  return Object.assign(noReply(request), { cause: reason });
}
