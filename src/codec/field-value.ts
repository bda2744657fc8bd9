/** What a field table holds. */
import { Buffer } from 'node:buffer';
import { isPlainObject } from '../base/keywords.js';
import type { Decimal } from './decimal.js';

/**
 * A value in a field table.
 *
 * Going out, an integer is signed 32-bit if it fits and 64-bit otherwise; any other finite number
 * is a double; a `Date` is whole seconds; a key whose value is `undefined` is left out. Use
 * `pika.field` to force a wire type.
 *
 * Coming in, a 64-bit integer is a `number` while that is exact and a `bigint` beyond. Bytes, and
 * a string that is not UTF-8, are a `Buffer`.
 */
export type FieldValue =
  | string
  | number
  | bigint
  | boolean
  | null
  | undefined
  | Uint8Array
  | Date
  | Decimal
  | TypedField
  | readonly FieldValue[]
  | FieldTable;

/** AMQP's dictionary: message headers, `arguments`, client and server properties. */
export interface FieldTable {
  [key: string]: FieldValue;
}

/**
 * A table value with a fixed wire type, made by `pika.field`. A received value that JavaScript
 * cannot hold or send again also arrives as one: a timestamp past the range of `Date`, a float that
 * is not finite, or a table or array nested beyond `MAX_TABLE_DEPTH`.
 */
export class TypedField<Value = unknown> {
  constructor(
    /** The name of the function in `pika.field` that makes this wire type, such as `'long'`. */
    readonly type: string,
    /** The value; `undefined` for a table or array that was too deep to decode. */
    readonly value: Value,
    /** What is sent: the type tag and the encoded value. */
    readonly bytes: Buffer,
  ) {}

  /** The value alone, for `JSON.stringify`. */
  toJSON(): unknown {
    return typeof this.value === 'bigint' ? String(this.value) : this.value;
  }
}

/** Returns the value of `key` in a table, and never one that a library added to `Object.prototype`. */
export function ownValue(table: FieldTable | null | undefined, key: string): FieldValue {
  return table && Object.hasOwn(table, key) ? table[key] : undefined;
}

/** True also for bytes from another realm, such as a test runner's sandbox. */
export function isBytes(value: unknown): value is Uint8Array {
  return ArrayBuffer.isView(value) && (value as Uint8Array)[Symbol.toStringTag] === 'Uint8Array';
}

/** True also for a `Date` from another realm, or from before a test faked the clock. */
export function isDate(value: unknown): value is Date {
  return typeof value === 'object' && Object.prototype.toString.call(value) === '[object Date]';
}

/** AMQP's timestamps drop the fraction of a second. `NaN` for an invalid `Date`. */
export function epochSeconds(date: Date): number {
  return Math.floor(date.getTime() / 1000);
}

/** Copies plain objects, arrays, bytes and dates at every depth. Other objects are shared. */
export function deepCopy<T>(value: T): T {
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  if (isBytes(value)) return Buffer.from(value) as T;
  if (isDate(value)) return new Date(value.getTime()) as T;
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, deepCopy(item)])) as T;
}
