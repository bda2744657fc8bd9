/**
 * What `Consumer` leaves in the broker: the names and arguments of its queues, and its headers.
 * Messages outlive versions of this library, so this is a contract: docs/reference/stored-format.md.
 */
import { snapshotProperties, type BasicProperties } from '../codec/properties.js';
import type { FieldTable } from '../codec/table.js';
import type { Delivery } from '../session/consumer.js';
import { failureText } from './failure-text.js';

const QUEUE = 'x-pika-queue';
const EXCHANGE = 'x-pika-exchange';
const ROUTING_KEY = 'x-pika-routing-key';
const ATTEMPTS = 'x-pika-attempts';
const ERROR = 'x-pika-error';
const PARKED_AT = 'x-pika-parked-at';
export const REDELIVERIES = 'x-pika-redeliveries';
const DEATH = 'x-pika-death';

/** Headers that the broker would act on again, and the names under which a copy keeps them. */
const RENAMED = { CC: 'x-pika-cc', BCC: 'x-pika-bcc', 'x-stream-offset': 'x-pika-stream-offset' };
/** The broker's notes on one delivery, which are not true of a copy. */
const LEFT_OUT = /^x-((delivery|acquired)-count|death|(first|last)-death-(queue|reason|exchange))$/;

/** In milliseconds. A copy that expired before its queue's arguments applied would be dropped. */
export const SHORTEST_EXPIRATION = 10_000;
const INT32_MAX = 2 ** 31 - 1;
const PERSISTENT = 2;

/** A queue that `Consumer` declares on first need. It is durable. */
export interface Destination {
  readonly queue: string;
  readonly arguments: FieldTable;
  /** For a holding queue, the milliseconds that its messages wait. */
  readonly delay?: number;
}

/** The queue where messages wait for `milliseconds`, and from which the broker returns them. */
export function holdingQueue(queue: string, milliseconds: number): Destination {
  return {
    queue: `${holdingPrefix(queue)}${milliseconds}ms`,
    delay: milliseconds,
    arguments: {
      'x-queue-type': 'quorum',
      'x-message-ttl': milliseconds,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': queue,
      'x-dead-letter-strategy': 'at-least-once',
      'x-overflow': 'reject-publish',
    },
  };
}

/** With RabbitMQ 4's own delivery limit, looking at a parked message 20 times would delete it. */
export function deadQueue(name: string): Destination {
  return { queue: name, arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': INT32_MAX } };
}

export const holdingPrefix = (queue: string): string => `${queue}.retry.`;

export const defaultDeadQueue = (queue: string): string => `${queue}.dead`;

/** Returns the queue that a copy was made from, or nothing if the message is no copy. */
export function sourceQueue({ headers }: BasicProperties): string | undefined {
  const queue = headers?.[QUEUE];
  return typeof queue === 'string' ? queue : undefined;
}

/**
 * Whether a message in the dead queue of `queue` is a copy that belongs to another queue. Our headers
 * travel on with a forwarded message. A copy starts without `x-death`, so that is the later word.
 */
export function isOfAnotherQueue(queue: string, properties: BasicProperties): boolean {
  const deaths = properties.headers?.['x-death'];
  if (Array.isArray(deaths) && deaths.some((death) => queueOf(death) === queue)) return false;
  return (sourceQueue(properties) ?? queue) !== queue;
}

/**
 * If a delivery is a copy of a message of `queue`, restores its first exchange and routing key.
 * Returns how many attempts it has had. Anyone can set a header, so a bad value counts as none.
 */
export function restore(queue: string, [method, { headers }]: Delivery): number {
  if (headers === null || headers[QUEUE] !== queue) return 0;
  const { [EXCHANGE]: exchange, [ROUTING_KEY]: routing_key, [ATTEMPTS]: attempts } = headers;
  if (typeof exchange === 'string' && typeof routing_key === 'string') {
    Object.assign(method, { exchange, routing_key });
  }
  return countOf(attempts);
}

/** Gives a copy the properties that its message was published with, as far as they can be trusted. */
export function undoCopy(properties: BasicProperties): void {
  const headers = properties.headers ?? {};
  const { 'x-pika-expiration': expiration } = headers;
  properties.expiration = typeof expiration === 'string' ? expiration : null;
  for (const name of Object.keys(headers)) if (LEFT_OUT.test(name)) delete headers[name];
  for (const [name, ours] of Object.entries({ ...RENAMED, 'x-death': DEATH })) {
    if (headers[ours] !== undefined) headers[name] = headers[ours];
    delete headers[ours];
  }
  if (properties.user_id !== null) delete headers['x-pika-user-id'];
  for (const name of [QUEUE, EXCHANGE, ROUTING_KEY, ATTEMPTS, REDELIVERIES, 'x-pika-expiration']) {
    delete headers[name];
  }
  if (Object.keys(headers).length === 0) properties.headers = null;
}

/** Returns why and when a consumer of `queue` parked a message, if one did. */
export function parkingOf(
  queue: string,
  { headers }: BasicProperties,
): { error: string; parked_at: Date | null } {
  const { [ERROR]: error, [PARKED_AT]: time } = headers?.[QUEUE] === queue ? headers : {};
  return {
    error: typeof error === 'string' ? error : '',
    parked_at: time instanceof Date ? time : null,
  };
}

export function countOf(value: unknown): number {
  const isCount = typeof value === 'number' && Number.isInteger(value);
  return isCount && value > 0 && value < INT32_MAX ? value : 0;
}

/**
 * The properties of a copy that goes to a holding queue for `milliseconds`. A quorum queue takes
 * messages a moment before its arguments apply, and expires them only from its head. A copy that
 * another consumer sends in that moment would block the queue for ever, but for its own expiration.
 */
export function retryProperties(
  queue: string,
  delivery: Delivery,
  attempts: number,
  milliseconds: number,
): Copy {
  const copy = countedCopy(queue, delivery, attempts);
  copy.expiration = String(Math.max(milliseconds, SHORTEST_EXPIRATION));
  return copy;
}

function countedCopy(queue: string, delivery: Delivery, attempts: number): Copy {
  const [{ exchange, routing_key }, properties] = delivery;
  const copy = copyOf(queue, properties);
  Object.assign(copy.headers, {
    [QUEUE]: queue,
    [EXCHANGE]: exchange,
    [ROUTING_KEY]: routing_key,
    [ATTEMPTS]: attempts,
  });
  return copy;
}

/** The properties of a copy that goes to the dead queue. */
export function parkedProperties(
  queue: string,
  delivery: Delivery,
  attempts: number,
  reason: unknown,
): Copy {
  const copy = countedCopy(queue, delivery, attempts);
  Object.assign(copy.headers, { [ERROR]: failureText(reason), [PARKED_AT]: new Date() });
  copy.delivery_mode = PERSISTENT;
  return copy;
}

/** The properties of a parked copy whose own headers leave no room in the frame for ours. */
export function bareProperties(queue: string, properties: BasicProperties): Copy {
  const copy = copyOf(queue, properties);
  for (const name of Object.keys(copy.headers)) {
    if (name.startsWith('x-pika-')) delete copy.headers[name];
  }
  copy.delivery_mode = PERSISTENT;
  return copy;
}

/** The properties of a parked message that goes back to `queue`, with fresh attempts. */
export const requeuedProperties = copyOf;

type Copy = BasicProperties & { headers: FieldTable };

/** Copies properties, and moves all that the broker would act on again into headers of ours. */
function copyOf(queue: string, properties: BasicProperties): Copy {
  const copy = snapshotProperties(properties).properties;
  const headers = copy.headers ?? {};
  if (copy.expiration !== null) headers['x-pika-expiration'] = copy.expiration;
  if (copy.user_id !== null) headers['x-pika-user-id'] = copy.user_id;
  for (const [name, ours] of Object.entries(RENAMED)) {
    if (headers[name] !== undefined) headers[ours] = headers[name];
    delete headers[name];
  }
  const deaths = headers['x-death'];
  if (Array.isArray(deaths)) {
    const others = deaths.filter((death) => !isFromHoldingQueue(queue, death));
    if (others.length > 0) headers[DEATH] = others;
  }
  for (const name of Object.keys(headers)) if (LEFT_OUT.test(name)) delete headers[name];
  for (const name of [ATTEMPTS, REDELIVERIES, ERROR, PARKED_AT]) delete headers[name];
  return Object.assign(copy, { headers, expiration: null, user_id: null });
}

export function isFromHoldingQueue(queue: string, death: unknown): boolean {
  const name = queueOf(death);
  return typeof name === 'string' && name.startsWith(holdingPrefix(queue));
}

const queueOf = (death: unknown): unknown => (death as { queue?: unknown } | null)?.queue;
