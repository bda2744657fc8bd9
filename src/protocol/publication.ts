import { Buffer } from 'node:buffer';
import { BodyTooLongError, PublishNotSent, PublishOutcomeUnknown } from '../base/exceptions.js';
import { safely } from '../base/safely.js';
import { MAX_BODY_SIZE } from '../codec/limits.js';
import {
  snapshotProperties,
  type BasicProperties,
  type PropertiesInput,
} from '../codec/properties.js';

/** A message on its way out. Its body and properties may still belong to the user. */
export interface Publication {
  readonly exchange: string;
  readonly routingKey: string;
  readonly body: string | Uint8Array;
  readonly properties: PropertiesInput | null;
  /** `null` if the call does not say. */
  readonly mandatory: boolean | null;
  /** Whether it is mandatory although the call does not say so. Its exchange is the default one. */
  readonly mandatoryByDefault?: boolean;
  /** Whether it is persistent if its properties have no `delivery_mode`. */
  readonly persistentByDefault?: boolean;
}

export function isMandatory({ mandatory, mandatoryByDefault }: Publication): boolean {
  return mandatory ?? mandatoryByDefault === true;
}

/** How many sent publishes may wait for their outcome. More wait unsent, where their memory counts. */
export const MAX_IN_FLIGHT = 50_000;

/** Bytes of heap that a waiting publish takes besides its content: its call, promise and entry. */
const WAITING_OVERHEAD = 1000;
/** Properties are kept as objects, which take this much, and so many times their encoded size. */
const PROPERTIES_OVERHEAD = 400;
const PROPERTIES_GROWTH = 4;

/** A publication that outlives its call, and so shares nothing that the user can change. */
export class Snapshot implements Publication {
  readonly exchange: string;
  readonly routingKey: string;
  readonly body: string | Uint8Array;
  readonly properties: BasicProperties | null;
  readonly mandatory: boolean | null;
  readonly mandatoryByDefault: boolean;
  readonly persistentByDefault: boolean;
  /** About how many bytes of memory it takes while it waits to be sent, its call included. */
  readonly size: number;

  private constructor(publication: Publication) {
    const { exchange, routingKey, body, properties, mandatory } = publication;
    const copied = properties === null ? null : snapshotProperties(properties);
    this.exchange = exchange;
    this.routingKey = routingKey;
    this.size = WAITING_OVERHEAD + bodySize(body) + exchange.length + routingKey.length;
    if (copied !== null) this.size += PROPERTIES_OVERHEAD + PROPERTIES_GROWTH * copied.size;
    this.body = typeof body === 'string' ? body : Buffer.from(body);
    this.properties = copied?.properties ?? null;
    this.mandatory = mandatory;
    this.mandatoryByDefault = publication.mandatoryByDefault === true;
    this.persistentByDefault = publication.persistentByDefault === true;
  }

  static of(publication: Publication): Snapshot {
    return publication instanceof Snapshot ? publication : new Snapshot(publication);
  }
}

export function bodySize(body: string | Uint8Array): number {
  const size = typeof body === 'string' ? Buffer.byteLength(body) : body.length;
  if (size > MAX_BODY_SIZE) {
    throw new BodyTooLongError(`The body has ${size} bytes; the limit is ${MAX_BODY_SIZE}`);
  }
  return size;
}

/** The pseudo-queue of RabbitMQ's direct reply-to. */
export const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

// The two outcomes of a publish that do not come from the broker.

export function notSent(cause: unknown): PublishNotSent {
  return new PublishNotSent(`The message was not sent${because(cause)}`, { cause });
}

export function outcomeUnknown(cause: unknown): PublishOutcomeUnknown {
  const message = `The broker may or may not have the message${because(cause)}`;
  return new PublishOutcomeUnknown(message, { cause });
}

/** The cause may be whatever the program has aborted a signal with. */
function because(cause: unknown): string {
  return safely(() => (cause instanceof Error ? `: ${cause.message}` : ''), '');
}
