import { Buffer } from 'node:buffer';
import { flag, plainObject, wrongType } from '../base/checks.js';
import { Decimal } from './decimal.js';
import {
  epochSeconds,
  isBytes,
  isDate,
  TypedField,
  type FieldTable,
  type FieldValue,
} from './field-value.js';
import { writeValue } from './table-encoder.js';
import type { FieldInput, TableInput } from './table-types.js';
import * as tags from './tags.js';
import { collect } from './writer.js';

function integerField<Value extends number | bigint>(
  type: string,
  tag: number,
  size: number,
  sign: 'signed' | 'unsigned',
  value: Value,
): TypedField<Value> {
  if (typeof value !== 'bigint' && !Number.isSafeInteger(value)) {
    throw wrongType(`field.${type}`, 'a safe integer or a bigint', value);
  }
  const count = 1n << BigInt(size * 8);
  const min = sign === 'signed' ? -count / 2n : 0n;
  const max = min + count - 1n;
  if (value < min || value > max) {
    throw new RangeError(`'field.${type}' must be from ${min} to ${max}, not ${value}`);
  }
  const wide = Buffer.alloc(9);
  wide.writeBigUInt64BE(BigInt.asUintN(64, BigInt(value)), 1);
  const bytes = wide.subarray(8 - size);
  bytes[0] = tag;
  return new TypedField(type, value, bytes);
}

function floatField(type: 'float' | 'double', value: number): TypedField<number> {
  if (typeof value !== 'number') throw wrongType(`field.${type}`, 'a number', value);
  const rounded = type === 'float' ? Math.fround(value) : value;
  if (!Number.isFinite(rounded)) throw new RangeError(`${value} is not finite as a ${type}`);
  const bytes = type === 'float' ? Buffer.alloc(5, tags.FLOAT) : Buffer.alloc(9, tags.DOUBLE);
  if (type === 'float') bytes.writeFloatBE(rounded, 1);
  else bytes.writeDoubleBE(rounded, 1);
  return new TypedField(type, rounded, bytes);
}

/** A value in the encoding that it would get anyway. */
function plainField<Value>(type: string, value: Value): TypedField<Value> {
  const bytes = collect((w) => {
    writeValue(w, value, `field.${type}`);
  });
  return new TypedField(type, value, bytes);
}

function stringField<Value>(type: string, tag: number, value: Value): TypedField<Value> {
  if (typeof value !== 'string' && !isBytes(value)) {
    throw wrongType(`field.${type}`, 'a string or a Uint8Array', value);
  }
  const typed = plainField(type, value);
  typed.bytes[0] = tag;
  return typed;
}

/**
 * Forces the wire type of a table value, for a receiver that insists on one:
 * `headers: { 'trace-id': pika.field.long(12) }` is a `Long` in Java.
 * Each function encodes its value at once, and throws `TypeError` or `RangeError` if it does not fit.
 */
export const field = {
  /** A boolean, tag `t`. */
  boolean: (value: boolean): TypedField<boolean> =>
    plainField('boolean', flag(value, 'field.boolean')),
  /** A signed 8-bit integer, tag `b`. */
  byte: (value: number): TypedField<number> => integerField('byte', tags.INT8, 1, 'signed', value),
  /** An unsigned 8-bit integer, tag `B`. */
  unsigned_byte: (value: number): TypedField<number> =>
    integerField('unsigned_byte', tags.UINT8, 1, 'unsigned', value),
  /** A signed 16-bit integer, tag `s`. */
  short: (value: number): TypedField<number> =>
    integerField('short', tags.INT16, 2, 'signed', value),
  /** An unsigned 16-bit integer, tag `u`. */
  unsigned_short: (value: number): TypedField<number> =>
    integerField('unsigned_short', tags.UINT16, 2, 'unsigned', value),
  /** A signed 32-bit integer, tag `I`. */
  int: (value: number): TypedField<number> => integerField('int', tags.INT32, 4, 'signed', value),
  /** An unsigned 32-bit integer, tag `i`. */
  unsigned_int: (value: number): TypedField<number> =>
    integerField('unsigned_int', tags.UINT32, 4, 'unsigned', value),
  /** A signed 64-bit integer, tag `l`. RabbitMQ has no unsigned one. */
  long: (value: number | bigint): TypedField<number | bigint> =>
    integerField('long', tags.INT64, 8, 'signed', value),
  /** The nearest 32-bit float, tag `f`. */
  float: (value: number): TypedField<number> => floatField('float', value),
  /** A 64-bit float, tag `d`, also for a whole number. */
  double: (value: number): TypedField<number> => floatField('double', value),
  /** An exact decimal, tag `D`. */
  decimal: (value: Decimal | string | number): TypedField<Decimal> =>
    plainField('decimal', value instanceof Decimal ? value : new Decimal(value)),
  /** Whole seconds since 1970 as an unsigned 64-bit integer, tag `T`. */
  timestamp: (value: Date | number | bigint): TypedField<number | bigint> => {
    const seconds = isDate(value) ? epochSeconds(value) : value;
    return integerField('timestamp', tags.TIMESTAMP, 8, 'unsigned', seconds);
  },
  /** A long string, tag `S`, which may hold any bytes. */
  string: (value: string | Uint8Array): TypedField<string | Uint8Array> =>
    stringField('string', tags.STRING, value),
  /** A byte array, tag `x`. A string goes as UTF-8. */
  bytes: (value: string | Uint8Array): TypedField<string | Uint8Array> =>
    stringField('bytes', tags.BYTES, value),
  /** An array, tag `A`. */
  array: (value: readonly FieldInput[]): TypedField<readonly FieldValue[]> => {
    if (!Array.isArray(value)) throw wrongType('field.array', 'an array', value);
    return plainField<readonly FieldValue[]>('array', value);
  },
  /** A nested table, tag `F`. */
  table: (value: TableInput): TypedField<FieldTable> =>
    plainField('table', plainObject(value, 'field.table') as FieldTable),
  /** No value, tag `V`. */
  void: (): TypedField<null> => plainField('void', null),
};
