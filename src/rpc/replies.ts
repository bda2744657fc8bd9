/**
 * How both servers answer a request. On the wire, replies use plain
 * `reply_to` and `correlation_id`, as RabbitMQ's tutorial does.
 */
import { Buffer } from 'node:buffer';
import { callable, nullable } from '../base/checks.js';
import {
  ChannelClosedByBroker,
  ProtocolSyntaxError,
  ShortStringTooLong,
} from '../base/exceptions.js';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { isPlainObject, ownProperties, type Check } from '../base/keywords.js';
import { isA, safely } from '../base/safely.js';
import type { Body, PublishKeywords } from '../client/channel-keywords.js';
import { jsonMessage, messageBody, messageProperties } from '../client/signatures.js';
import { tracing } from '../client/tracing.js';
import {
  BasicProperties,
  snapshotProperties,
  type PropertiesInput,
  type PropertiesKeywords,
} from '../codec/properties.js';
import type { Basic } from '../codec/spec.js';
import type { TableInput } from '../codec/table.js';
import { readBody } from '../service/body.js';
import { discard, type AnyChannel } from '../service/channels.js';
import { errorText } from '../service/error-text.js';
import { queueName } from '../service/queue-keywords.js';
import {
  standardSchema,
  withChecked,
  type Checked,
  type StandardSchema,
} from '../service/schema.js';
import { resultOf, type Steps } from '../service/steps.js';
import type { Delivery } from '../session/consumer.js';

/** What an RPC handler gets after the body and the properties. */
export interface BlockingRpcRequest<Data = unknown> {
  /** The schema's output. Without a schema, the body is parsed as JSON on first use, which may throw. */
  readonly data: Data;
  /** The delivery. */
  readonly method: Basic.Deliver;
}

/** What a handler returns: a body, a body or JSON with properties, or nothing for an empty reply. */
export type RpcResult =
  | Body
  | {
      /** The reply's body. */
      body: Body;
      /** The reply's properties. `correlation_id` is filled in. */
      properties?: PropertiesInput<TableInput> | null;
    }
  | {
      /** A value to send as JSON. It sets `content_type`, unless the properties have one. */
      json: unknown;
      /** The reply's properties. `correlation_id` is filled in. */
      properties?: PropertiesInput<TableInput> | null;
    }
  | null
  | undefined
  | void;

/** The keywords that both RPC servers take. */
export interface BlockingRpcServerKeywords<Data = unknown> {
  /** Checks each body, parsed as JSON. A bad one gets an error reply, and the handler never sees it. */
  schema?: StandardSchema<Data> | null;
  /**
   * Is called with what the handler throws, stack and all, and with the error of a reply that
   * could not be sent. What this hook throws comes out of `serve_forever()`.
   */
  on_error?: ((error: unknown, body: Buffer, properties: BasicProperties) => unknown) | null;
}

/** A server's checked arguments. */
export interface Service extends Required<BlockingRpcServerKeywords> {
  readonly queue: string;
  readonly handler: (body: Buffer, properties: BasicProperties, request: ServedRequest) => unknown;
  /** Seconds for which a reply waits for the broker, or `null` for the API's default. */
  readonly replyTimeout: number | null;
}

export const SERVICE_CHECKS = {
  queue: queueName,
  handler: callable as Check<Service['handler']>,
  on_error: nullable(callable as Check<NonNullable<Service['on_error']>>),
  schema: nullable(standardSchema),
};

/** The checked body and properties of a request or a reply. */
export interface Content {
  readonly body: Body;
  readonly properties: PropertiesInput | null;
}

export const ERROR_HEADER = 'x-rpc-error';
export const CODE_HEADER = 'x-rpc-error-code';
/** In characters. With the longest message, it still fits the smallest frame. */
const LONGEST_CODE = 200;
const RESULT_KEYS = ['body', 'json', 'properties'];
const RESULT = "the handler's result";
/** A body of this many bytes or characters may be over the broker's `max_message_size`. */
export const LARGE_BODY = 2 ** 20;

/** Checks `body` or `json`, whichever is given, and the properties. */
export function contentOf(
  { body, json, properties }: { body?: unknown; json?: unknown; properties?: unknown },
  name: string,
): Content {
  const given = messageProperties(properties, 'properties');
  if (json !== undefined && body !== undefined) {
    throw new TypeError("Give 'body' or 'json', not both");
  }
  const content =
    json === undefined
      ? { body: messageBody(body, name), properties: given }
      : jsonMessage(json, given, false);
  if (isPlainObject(content.properties)) content.properties = ownProperties(content.properties);
  return content;
}

/** Returns the user's properties with some replaced, in a new object. */
export function withProperties(
  given: PropertiesInput | null,
  own: PropertiesKeywords,
): PropertiesKeywords {
  if (given === null) return own;
  if (isPlainObject(given)) return Object.assign(ownProperties(given), own);
  return Object.assign(new BasicProperties(), given, own);
}

/** A handler's third argument. */
export class ServedRequest implements BlockingRpcRequest {
  readonly method: Basic.Deliver;
  readonly #delivery: Delivery;
  #data: Checked | null = null;

  constructor(delivery: Delivery) {
    this.method = delivery[0];
    this.#delivery = delivery;
  }

  get data(): unknown {
    return (this.#data ??= { value: readBody(this.#delivery[1], this.#delivery[2]) }).value;
  }

  /** Runs the schema, and then the handler. The result may be a promise. */
  static handle({ schema, handler }: Service, request: ServedRequest): unknown {
    const [, properties, body] = request.#delivery;
    if (schema === null) return handler(body, properties, request);
    return withChecked(schema, request.data, (checked) => {
      request.#data = checked;
      return handler(body, properties, request);
    });
  }
}

/**
 * Runs the handler, replies, and then acks. If the handler or its reply fails, the caller is told.
 * A failure that the caller cannot be told of rejects the request, so that a dead-letter exchange
 * can keep it. A request whose reply was only cut short, by an outage or by Ctrl+C, is requeued.
 */
export function* answer(
  service: Service,
  channel: AnyChannel,
  [{ delivery_tag, redelivered }, request, body]: Delivery,
  served: ServedRequest,
): Steps<void> {
  const { queue, on_error } = service;
  const { tracer } = tracing;
  let settlement: RequestOutcome = 'requeue';
  let isReplying = false;
  try {
    const result = yield tracer === null
      ? ServedRequest.handle(service, served)
      : tracer.serve(queue, () => ServedRequest.handle(service, served));
    if (request.reply_to) {
      const reply = contentOfResult(result);
      isReplying = true;
      yield* send(service, channel, request, reply, redelivered);
    }
    settlement = 'ack';
  } catch (error) {
    if (isA(error, KeyboardInterrupt)) throw error;
    // A request that was taken back is run again, and that run may succeed.
    const isLastRun = !channel.internals.isTakenBack(delivery_tag);
    if (isLastRun && (!isReplying || isRefusal(error))) {
      settlement = yield* sendError(service, channel, request, error, redelivered || isReplying);
    }
    yield on_error?.(error, body, request);
  } finally {
    if (channel.is_open) settle(channel, delivery_tag, settlement);
  }
}

type RequestOutcome = 'ack' | 'reject' | 'requeue';

function settle(channel: AnyChannel, tag: number, settlement: RequestOutcome): void {
  if (settlement === 'ack') channel.basic_ack(tag);
  else if (settlement === 'reject') channel.basic_reject(tag, false);
  else channel.basic_nack(tag);
}

/** Checks what a handler returned. */
function contentOfResult(result: unknown): Content {
  if (result === undefined || result === null) return { body: '', properties: null };
  if (typeof result === 'string' || ArrayBuffer.isView(result)) {
    return { body: messageBody(result, RESULT), properties: null };
  }
  const fields = ownProperties(isPlainObject(result) ? result : {});
  const isEmpty = fields['body'] === undefined && fields['json'] === undefined;
  // Data that happens to have a `body` must not lose its other fields.
  if (isEmpty || Object.keys(fields).some((key) => !RESULT_KEYS.includes(key))) {
    throw new TypeError(
      `Return data as { json }: ${RESULT} must be a body, { body, properties } or ` +
        '{ json, properties }, with no other key',
    );
  }
  const content = contentOf(fields, RESULT);
  if (content.properties?.headers?.[ERROR_HEADER] === undefined) return content;
  // A handler that passes on its request's headers has not failed, whatever they say.
  const { properties } = snapshotProperties(content.properties);
  delete properties.headers?.[ERROR_HEADER];
  delete properties.headers?.[CODE_HEADER];
  return { body: content.body, properties };
}

/** Tells the caller of a failure: its message and code, never its stack. Returns how to settle the request. */
function* sendError(
  service: Service,
  channel: AnyChannel,
  request: BasicProperties,
  error: unknown,
  isSuspect: boolean,
): Steps<RequestOutcome> {
  if (!request.reply_to) return 'reject';
  const properties = { headers: { [ERROR_HEADER]: errorText(error), ...codeHeader(error) } };
  try {
    yield* send(service, channel, request, { body: '', properties }, isSuspect);
    return 'ack';
  } catch (obstacle) {
    if (obstacle instanceof KeyboardInterrupt) throw obstacle;
    return isRefusal(obstacle) ? 'reject' : 'requeue';
  }
}

function codeHeader(error: unknown): TableInput {
  const code = safely(() => (error as { code?: unknown }).code, undefined);
  if (typeof code === 'number' && Number.isFinite(code)) return { [CODE_HEADER]: code };
  if (typeof code !== 'string') return {};
  // A round trip through UTF-8 mends a surrogate pair that the cut has split.
  return { [CODE_HEADER]: Buffer.from(code.slice(0, LONGEST_CODE)).toString() };
}

/**
 * Publishes a reply. The broker refuses a publish by closing its channel, which would return every
 * running request to the queue. So a reply that it may refuse goes on a scratch channel, confirmed.
 * `isSuspect` says that an earlier reply was refused, or may have been: its request came back.
 */
function* send(
  { replyTimeout: timeout }: Service,
  channel: AnyChannel,
  { reply_to, correlation_id }: BasicProperties,
  { body, properties }: Content,
  isSuspect: boolean,
): Steps<void> {
  const reply: PublishKeywords & { timeout: number | null } = {
    exchange: '',
    routing_key: reply_to ?? '',
    body,
    properties: withProperties(properties, { correlation_id }),
    timeout,
  };
  if (!isSuspect && body.length < LARGE_BODY && !properties?.user_id) {
    try {
      yield channel.basic_publish(reply);
      return;
    } catch (error) {
      // The refusal may be that of an earlier reply.
      if (!(error instanceof ChannelClosedByBroker)) throw error;
    }
  }
  const scratch = yield* resultOf(channel.connection.channel({ timeout }));
  scratch.internals.skipPublishDefaults();
  try {
    yield scratch.confirm_delivery({ timeout });
    yield scratch.basic_publish(reply);
  } finally {
    discard(scratch);
  }
}

/** Whether a publish failed for what it held, so that sending it again would fail again. */
function isRefusal(error: unknown): boolean {
  return [
    TypeError,
    RangeError,
    ProtocolSyntaxError,
    ShortStringTooLong,
    ChannelClosedByBroker,
  ].some((kind) => error instanceof kind);
}
