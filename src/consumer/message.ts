/** A `Consumer`'s message as its handler sees it, and how a body becomes checked data. */
import { Buffer } from 'node:buffer';
import { isThenable } from '../base/checks.js';
import { CallTimeout, DoNotRetry } from '../base/exceptions.js';
import { clearTimer, setTimer } from '../base/timers.js';
import { ownCopy } from '../codec/bytes.js';
import { copyProperties, type BasicProperties } from '../codec/properties.js';
import type { Basic } from '../codec/spec.js';
import { readBody } from '../service/body.js';
import { errorText } from '../service/error-text.js';
import { BadBody, checkData, type Checked, type StandardSchema } from '../service/schema.js';
import type { Delivery } from '../session/consumer.js';

/** What the handler of a {@link Consumer} gets. */
export interface ConsumerMessage<Data = unknown> {
  /** The body as delivered. */
  readonly body: Buffer;
  /** The properties as delivered. */
  readonly properties: BasicProperties;
  /** The delivery. On a retry, it has the message's first exchange and routing key. */
  readonly method: Basic.Deliver;
  /**
   * The output of `schema`, or else of `decode`. With neither, and inside `decode`, the body is parsed
   * as JSON on first use, which throws `DoNotRetry` if that fails. In `on_error`, such a body is
   * `undefined` here.
   */
  readonly data: Data;
  /** Which attempt this is, from 1. */
  readonly attempt: number;
  /** Aborts when the broker takes the delivery back, or a drain or the handler runs out of time. */
  readonly signal: AbortSignal;
}

/** What the attempts at one delivery share. */
export interface Received {
  readonly delivery: Delivery;
  /** How many attempts have failed. */
  readonly failures: number;
  /** The output of `decode` and the schema, once the body has passed. */
  readonly checked: Checked | null;
  /** The JSON that `order_by` has parsed, until a handler takes it. A retry parses anew. */
  parsed: Checked | null;
  /** Whether the delivery's body is a spare, because a handler has the one that arrived. */
  hasSpareBody: boolean;
}

interface Signals {
  readonly signal: AbortSignal;
}

/**
 * The body and properties are copies, made on first use. A handler may change or transfer them,
 * and a retried or parked message must still be the one that was delivered.
 */
export class Message implements ConsumerMessage {
  readonly method: Basic.Deliver;
  readonly attempt: number;
  readonly #received: Received;
  readonly #signals: Signals;
  #body: Buffer | undefined;
  #properties: BasicProperties | undefined;
  #data: Checked | null;

  constructor(received: Received, signals: Signals) {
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
    return (this.#properties ??= copyProperties(this.#received.delivery[1]));
  }

  get data(): unknown {
    return (this.#data ??= takeData(this.#received)).value;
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

/** The message for `order_by`, which leaves its data for the handler. */
export class KeyMessage extends Message {
  readonly #received: Received;

  constructor(received: Received & Signals) {
    super(received, received);
    this.#received = received;
  }

  override get data(): unknown {
    return (this.#received.parsed = { value: super.data }).value;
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

const dataOf = ({ delivery }: Received): unknown => readBody(delivery[1], delivery[2]);

function takeData(received: Received): Checked {
  const { parsed } = received;
  received.parsed = null;
  return parsed ?? { value: dataOf(received) };
}

/** What a consumer makes of each message before its handler gets it. */
interface DataOptions {
  readonly decode: ((message: ConsumerMessage) => unknown) | null;
  readonly schema: StandardSchema | null;
  readonly handler_timeout: number | null;
}

/**
 * Runs `decode` and the schema, and returns `null` if there is neither. Throws `DoNotRetry` for a bad
 * body, whatever the schema throws, and `CallTimeout` if they outlast `handler_timeout`.
 */
export function checkBody(
  options: DataOptions,
  received: Received & Signals,
): Checked | Promise<Checked> | null {
  const checked = decodeAndCheck(options, received);
  const { handler_timeout: seconds } = options;
  if (seconds === null || !isThenable(checked)) return checked;
  const timedOut = (): Error =>
    new CallTimeout(`The decode function or the schema did not finish within ${seconds} s`);
  return new Promise((resolve, reject) => {
    // A close does not wait for a check, so its timer must not keep the process alive.
    const timer = setTimer(() => reject(timedOut()), seconds * 1000, false);
    void checked.then(resolve, reject).then(() => clearTimer(timer));
  });
}

function decodeAndCheck(
  { decode, schema }: DataOptions,
  received: Received & Signals,
): Checked | Promise<Checked> | null {
  if (decode === null) return schema && checkData(schema, dataOf(received));
  const check = (value: unknown): Checked | Promise<Checked> =>
    schema === null ? { value } : checkData(schema, value);
  let decoded: unknown;
  try {
    decoded = decode(new Message(received, received));
  } catch (error) {
    decodeFailed(error);
  }
  return isThenable(decoded) ? Promise.resolve(decoded).then(check, decodeFailed) : check(decoded);
}

function decodeFailed(cause: unknown): never {
  if (cause instanceof DoNotRetry) throw cause;
  const reason = "The consumer's decode function has thrown";
  throw new BadBody(reason, `${reason}: ${errorText(cause)}`, { cause });
}
