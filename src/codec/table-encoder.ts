/** Writes field tables. */
import { typeName, wrongType } from '../base/checks.js';
import { InvalidFrameError, UnsupportedAMQPFieldException } from '../base/exceptions.js';
import { isPlainObject } from '../base/keywords.js';
import { Decimal } from './decimal.js';
import { epochSeconds, isBytes, isDate, TypedField } from './field-value.js';
import { INT64_MAX, INT64_MIN, put64 } from './integers.js';
import { MAX_FRAME_SIZE, MAX_TABLE_DEPTH } from './limits.js';
import { originOf, type Origin } from './origin.js';
import { containerIn, entriesOf, isUnchanged, type Entry } from './received-entries.js';
import {
  LONE_SURROGATE_REASON,
  MAX_SHORT_STRING,
  shortStringError,
  tryLongString,
  tryShortString,
} from './strings.js';
import * as tags from './tags.js';
import { NOT_ENCODABLE } from './utf8.js';
import { writeBytes, writeOctet, type Writer } from './writer.js';

type Table = Record<string, unknown>;

const SHOWN_STEPS = 6;
const SHOWN_KEY_LENGTH = 60;

/** A value that cannot be encoded. Each container adds its key as the error passes through it. */
class EncodingFailure extends Error {
  readonly path: (string | number)[] = [];

  constructor(readonly explain: (subject: string) => Error) {
    super();
  }
}

function unsupported(reason: string): EncodingFailure {
  return new EncodingFailure(
    (subject) => new UnsupportedAMQPFieldException(`Cannot encode ${subject}: ${reason}`),
  );
}

function tooLarge(): EncodingFailure {
  return new EncodingFailure(
    (subject) =>
      new InvalidFrameError(`With ${subject}, the table is over ${MAX_FRAME_SIZE} bytes long`),
  );
}

function withPathStep(step: string | number, error: unknown): unknown {
  if (error instanceof EncodingFailure) error.path.unshift(step);
  return error;
}

function publicError(name: string, error: unknown): unknown {
  if (!(error instanceof EncodingFailure)) return error;
  const steps = error.path.slice(0, SHOWN_STEPS).map((step) => {
    if (typeof step === 'number') return `[${step}]`;
    return `['${step.slice(0, SHOWN_KEY_LENGTH)}${step.length > SHOWN_KEY_LENGTH ? '...' : ''}']`;
  });
  return error.explain(name + steps.join('') + (error.path.length > SHOWN_STEPS ? '...' : ''));
}

/**
 * Writes a table with its length. Errors call it `name`. Values that are the same as in the
 * table's own origin, or else in `replaces`, keep the wire type that they had there.
 */
export function writeTable(w: Writer, table: unknown, name: string, replaces?: Origin): void {
  if (!isPlainObject(table)) throw wrongType(name, 'a plain object', table);
  try {
    putTable(w, table, 1, w.offset + MAX_FRAME_SIZE, replaces);
  } catch (error) {
    throw publicError(name, error);
  }
}

/** Writes one value with its tag. */
export function writeValue(w: Writer, value: unknown, name: string): void {
  try {
    putValue(w, value, 1, w.offset + MAX_FRAME_SIZE, undefined);
  } catch (error) {
    throw publicError(name, error);
  }
}

/** Leaves room for a container's length, and returns the offset of its content. */
function open(w: Writer, depth: number): number {
  if (depth > MAX_TABLE_DEPTH) {
    throw unsupported(`it contains itself, or is nested more than ${MAX_TABLE_DEPTH} levels deep`);
  }
  w.ensure(4);
  return (w.offset += 4);
}

function putTable(
  w: Writer,
  table: Table,
  depth: number,
  limit: number,
  replaces: Origin | undefined,
): void {
  const start = open(w, depth);
  const origin = originOf(table) ?? replaces;
  if (origin === undefined) {
    for (const key in table) {
      const value = table[key];
      // V8 answers hasOwnProperty from the state of the loop, which it cannot do for Object.hasOwn.
      if (value !== undefined && Object.prototype.hasOwnProperty.call(table, key)) {
        putEntry(w, key, value, depth, limit, undefined);
      }
    }
  } else {
    putEntriesAsReceived(w, table, depth, limit, origin);
  }
  w.view.setUint32(start - 4, w.offset - start);
}

/** Writes the received keys in their received order, then the new ones. */
function putEntriesAsReceived(
  w: Writer,
  table: Table,
  depth: number,
  limit: number,
  origin: Origin,
): void {
  const entries = entriesOf(origin, 'table');
  const visible = new Map<string, Entry>();
  for (const entry of entries) visible.set(entry.key, entry);

  const hidden: { key: string; from: number; to: number }[] = [];
  const changed = new Set<string>();
  for (const entry of entries) {
    const { key, bytes, start, end } = entry;
    const value = Object.hasOwn(table, key) ? table[key] : undefined;
    if (value === undefined) continue;
    const from = w.offset;
    if (visible.get(key) === entry) {
      const valueAt = putEntry(w, key, value, depth, limit, entry);
      if (hidden.length > 0 && w.buffer.compare(bytes, start, end, valueAt, w.offset) !== 0) {
        changed.add(key);
      }
    } else {
      tryShortString(w, key);
      writeBytes(w, bytes, start, end);
      hidden.push({ key, from, to: w.offset });
    }
  }
  // The broker reads the first of a repeated key, which would override the user's new value.
  for (const { key, from, to } of hidden.reverse()) {
    if (!changed.has(key)) continue;
    w.buffer.copyWithin(from, to, w.offset);
    w.offset -= to - from;
  }
  for (const key of Object.keys(table)) {
    const value = visible.has(key) ? undefined : table[key];
    if (value !== undefined) putEntry(w, key, value, depth, limit, undefined);
  }
}

/** Returns the offset of the value. */
function putEntry(
  w: Writer,
  key: string,
  value: unknown,
  depth: number,
  limit: number,
  received: Entry | undefined,
): number {
  try {
    const length = tryShortString(w, key);
    if (length === NOT_ENCODABLE || length > MAX_SHORT_STRING) throw badKey(length);
    const valueAt = w.offset;
    putValue(w, value, depth, limit, received);
    return valueAt;
  } catch (error) {
    throw withPathStep(key, error);
  }
}

function badKey(length: number): EncodingFailure {
  return new EncodingFailure((subject) => shortStringError(`the key of ${subject}`, length));
}

function putArray(
  w: Writer,
  array: readonly unknown[],
  depth: number,
  limit: number,
  replaces: Origin | undefined,
): void {
  const start = open(w, depth);
  const origin = originOf(array) ?? replaces;
  const entries = origin && entriesOf(origin, 'array');
  for (let i = 0; i < array.length; i++) {
    try {
      putValue(w, array[i], depth, limit, entries?.[i]);
    } catch (error) {
      throw withPathStep(i, error);
    }
  }
  w.view.setUint32(start - 4, w.offset - start);
}

/** `depth` is that of the container, and `limit` the offset that the writer may not pass. */
function putValue(
  w: Writer,
  value: unknown,
  depth: number,
  limit: number,
  received: Entry | undefined,
): void {
  if (received !== undefined && isUnchanged(value, received)) {
    writeBytes(w, received.bytes, received.start, received.end);
  } else if (typeof value === 'string') {
    putLongString(w, tags.STRING, value, limit);
  } else if (typeof value === 'number') {
    putNumber(w, value);
  } else if (typeof value === 'boolean') {
    const at = reserve(w, tags.BOOLEAN, 1);
    w.buffer[at] = value ? 1 : 0;
  } else if (value === null || value === undefined) {
    writeOctet(w, tags.VOID);
  } else if (Array.isArray(value)) {
    writeOctet(w, tags.ARRAY);
    putArray(w, value, depth + 1, limit, containerIn(received, tags.ARRAY));
  } else if (isPlainObject(value)) {
    writeOctet(w, tags.TABLE);
    putTable(w, value, depth + 1, limit, containerIn(received, tags.TABLE));
  } else {
    putRarerValue(w, value, limit);
  }
  if (w.offset > limit) throw tooLarge();
}

function putRarerValue(w: Writer, value: unknown, limit: number): void {
  if (typeof value === 'bigint') {
    putBigInteger(w, value);
  } else if (value instanceof TypedField) {
    writeBytes(w, value.bytes, 0, value.bytes.length);
  } else if (isBytes(value)) {
    putLongString(w, tags.BYTES, value, limit);
  } else if (value instanceof Decimal) {
    const at = reserve(w, tags.DECIMAL, 5);
    w.buffer[at] = value.scale;
    w.view.setInt32(at + 1, value.mantissa);
  } else if (isDate(value)) {
    const seconds = epochSeconds(value);
    if (Number.isNaN(seconds)) throw unsupported('it is an invalid Date');
    if (seconds < 0) throw unsupported('an AMQP timestamp cannot lie before 1970');
    const at = reserve(w, tags.TIMESTAMP, 8);
    put64(w.view, at, seconds);
  } else {
    throw unsupported(
      `a table holds no ${typeName(value)}. Use a string, number, bigint, boolean, null, ` +
        'Uint8Array, Date, Decimal, array or plain object',
    );
  }
}

/** Writes a tag, leaves `size` bytes for its value, and returns their offset. May replace the buffer. */
function reserve(w: Writer, tag: number, size: number): number {
  w.ensure(1 + size);
  const at = w.offset + 1;
  w.buffer[at - 1] = tag;
  w.offset = at + size;
  return at;
}

function putLongString(w: Writer, tag: number, value: string | Uint8Array, limit: number): void {
  if (w.offset + value.length > limit) throw tooLarge();
  writeOctet(w, tag);
  if (!tryLongString(w, value)) throw unsupported(LONE_SURROGATE_REASON);
}

function putNumber(w: Writer, value: number): void {
  if (!Number.isSafeInteger(value) || Object.is(value, -0)) {
    if (!Number.isFinite(value)) throw unsupported(`RabbitMQ does not accept ${value}`);
    const at = reserve(w, tags.DOUBLE, 8);
    w.view.setFloat64(at, value);
  } else if ((value | 0) === value) {
    const at = reserve(w, tags.INT32, 4);
    w.view.setInt32(at, value);
  } else {
    const at = reserve(w, tags.INT64, 8);
    put64(w.view, at, value);
  }
}

function putBigInteger(w: Writer, value: bigint): void {
  if (value < INT64_MIN || value > INT64_MAX) {
    throw unsupported('it is outside the range of a signed 64-bit integer. Send it as a string');
  }
  if (BigInt.asIntN(32, value) === value) {
    putNumber(w, Number(value));
  } else {
    const at = reserve(w, tags.INT64, 8);
    w.view.setBigInt64(at, value);
  }
}
