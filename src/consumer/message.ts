/** A `Consumer`'s message as its handler sees it, and how a body becomes checked data. */
import { Buffer } from 'node:buffer';
import { isThenable } from '../base/checks.js';
import { DoNotRetry } from '../base/exceptions.js';
import { ownCopy, type Delivery } from '../client/vocabulary.js';
import { snapshotProperties, type BasicProperties } from '../codec/properties.js';
import type { Basic } from '../codec/spec.js';
import { strictText } from '../codec/utf8.js';
import { parseJson } from '../service/json.js';

/** What the handler of a {@link Consumer} gets. */
export interface ConsumerMessage<Data = unknown> {
  /** The body as delivered. */
  readonly body: Buffer;
  /** The properties as delivered. */
  readonly properties: BasicProperties;
  /** The delivery. On a retry, it has the message's first exchange and routing key. */
  readonly method: Basic.Deliver;
  /**
   * The schema's output. Without a schema, the body is parsed as JSON on first use, which throws
   * `DoNotRetry` if it is not JSON. In `on_error`, such a body is `undefined` here.
   */
  readonly data: Data;
  /** Which attempt this is, from 1. */
  readonly attempt: number;
  /** Aborts when the broker takes the delivery back, or a drain or the handler runs out of time. */
  readonly signal: AbortSignal;
}

/** What `Consumer` uses of a [Standard Schema](https://standardschema.dev). */
export interface StandardSchema<Output = unknown> {
  /** The standard's entry point. */
  readonly '~standard': {
    /** Checks a value. */
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
    /** Carries the schema's types. It has no value at run time. */
    readonly types?:
      | {
          /** The type of a value that has passed. */
          readonly output: Output;
        }
      | undefined;
  };
}

/** `Data`, which the compiler infers from the schema alone: an annotated handler checks nothing. */
export type SchemaOutput<Data> = [Data][Data extends unknown ? 0 : never];

/** What a {@link StandardSchema} says of a value. */
export type SchemaResult<Output> =
  | {
      /** The checked value. */
      readonly value: Output;
      /** Absent, since the value has passed. */
      readonly issues?: undefined;
    }
  | {
      /** What is wrong with the value. */
      readonly issues: readonly {
        /** The fault in words. */
        readonly message: string;
        /** The keys that lead to it, each by itself or as the `key` of an object. */
        readonly path?: readonly unknown[] | undefined;
      }[];
    };

/** What the attempts at one delivery share. */
export interface Received {
  readonly delivery: Delivery;
  /** How many attempts have failed. */
  readonly failures: number;
  /** The schema's output, once the body has passed. */
  readonly checked: { readonly value: unknown } | null;
  /** Whether the delivery's body is a spare, because a handler has the one that arrived. */
  hasSpareBody: boolean;
}

/**
 * The body and properties are copies, made on first use. A handler may change or transfer them,
 * and a retried or parked message must still be the one that was delivered.
 */
export class Message implements ConsumerMessage {
  readonly method: Basic.Deliver;
  readonly attempt: number;
  readonly #received: Received;
  readonly #signals: { readonly signal: AbortSignal };
  #body: Buffer | undefined;
  #properties: BasicProperties | undefined;
  #data: Received['checked'];

  constructor(received: Received, signals: { readonly signal: AbortSignal }) {
    this.method = received.delivery[0];
    this.attempt = received.failures + 1;
    this.#received = received;
    this.#signals = signals;
    this.#data = received.checked;
  }

  get body(): Buffer {
    return (this.#body ??= takeBody(this.#received));
  }

  get properties(): BasicProperties {
    return (this.#properties ??= snapshotProperties(this.#received.delivery[1]).properties);
  }

  get data(): unknown {
    return (this.#data ??= { value: readJson(this.#received.delivery[2]) }).value;
  }

  get signal(): AbortSignal {
    return this.#signals.signal;
  }
}

/** The message for `on_error`, which must be able to log one whose body is the fault. */
export class FailedMessage extends Message {
  override get data(): unknown {
    try {
      return super.data;
    } catch {
      return undefined;
    }
  }
}

/** Up to this many bytes, a spare body shares a slab with others. */
const SMALL_BODY = 1024;
const SLAB_SIZE = 8 * SMALL_BODY;

// Node's own pool will not do: any code in the process can overwrite or detach it.
let slab = Buffer.alloc(0);
let slabUsed = 0;

/**
 * Returns the body in memory that the delivery does not share. Allocating is most of what a small
 * copy costs, so the first to ask gets the body that arrived, and the delivery keeps a spare.
 */
function takeBody(received: Received): Buffer {
  const body = received.delivery[2];
  if (received.hasSpareBody || body.length > SMALL_BODY) return ownCopy(body, 0, body.length);
  if (body.length > slab.length - slabUsed) [slab, slabUsed] = [Buffer.alloc(SLAB_SIZE), 0];
  slab.set(body, slabUsed);
  received.delivery[2] = slab.subarray(slabUsed, (slabUsed += body.length));
  received.hasSpareBody = true;
  return body;
}

/** A body failed its schema. Only `details` quotes the schema, whose words may quote the body. */
export class SchemaMismatch extends DoNotRetry {
  readonly #details: string;

  constructor(issues: NonNullable<SchemaResult<unknown>['issues']>) {
    const listed = issues.slice(0, LISTED_ISSUES).map(({ path = [], message }) => ({
      place: path.map(keyOf).join('.').slice(0, 100) || 'its top level',
      message,
    }));
    super(`The body fails the schema at ${listed.map(({ place }) => place).join(', ')}`);
    const faults = listed.map(({ place, message }) => `${place}: ${message}`);
    this.#details = `The body fails the schema at ${faults.join('; ')}`;
  }

  get details(): string {
    return this.#details;
  }
}

const keyOf = (segment: unknown): string =>
  String(typeof segment === 'object' ? (segment as { key?: unknown } | null)?.key : segment);

const LISTED_ISSUES = 10;

/** Parses a body and checks it. Throws `DoNotRetry` for a bad one, and whatever the schema throws. */
export function checkBody(
  schema: StandardSchema,
  body: Buffer,
): Received['checked'] | Promise<Received['checked']> {
  const result = schema['~standard'].validate(readJson(body));
  return isThenable(result) ? Promise.resolve(result).then(passed) : passed(result);
}

function passed(result: SchemaResult<unknown>): Received['checked'] {
  if (result.issues) throw new SchemaMismatch(result.issues);
  return result;
}

function readJson(body: Buffer): unknown {
  const text = strictText(body, 0, body.length);
  if (text === null) throw new DoNotRetry('The body is not UTF-8');
  return parseJson(text.charCodeAt(0) === 0xfeff ? text.slice(1) : text);
}
