/** Reads field tables. */
import type { Buffer } from 'node:buffer';
import { InvalidFieldTypeException, InvalidFrameError } from '../base/exceptions.js';
import { defineProperty } from '../base/inspect.js';
import { ownCopy } from './bytes.js';
import { Decimal } from './decimal.js';
import { TypedField, type FieldTable, type FieldValue } from './field-value.js';
import { MAX_TABLE_DEPTH } from './limits.js';
import { setOrigin } from './origin.js';
import type { Reader } from './reader.js';
import * as tags from './tags.js';
import { TextMemo } from './text-memo.js';

/** What to do with a table or array beyond `MAX_TABLE_DEPTH`. */
export type TooDeep = 'throw' | 'keep';

const MAX_DATE_SECONDS = 8.64e12;

/** Separate from the cache of names, so that values that never repeat do not evict the names. */
const values = new TextMemo();

/** Narrows the reader to the container at its offset, and returns the end to restore afterwards. */
export function enterContainer(r: Reader): number {
  const outerEnd = r.end;
  const start = r.take(r.uint32());
  r.end = r.offset;
  r.offset = start;
  return outerEnd;
}

/** Reads an outermost table. It keeps no reference to the reader's bytes. */
export function readTable(r: Reader, tooDeep: TooDeep): FieldTable {
  const start = r.offset;
  const table = readEntries(r, tooDeep, 1);
  if (r.irregularContainers !== null) {
    const bytes = copyFrom(r, start);
    for (const [container, at] of r.irregularContainers) {
      setOrigin(container, { bytes, start: at - start });
    }
    r.irregularContainers = null;
  }
  return table;
}

function readEntries(r: Reader, tooDeep: TooDeep, depth: number): FieldTable {
  const { offset: start, irregularities } = r;
  const outerEnd = enterContainer(r);
  const table: FieldTable = {};
  while (r.offset < r.end) {
    const key = r.name();
    const value = readValue(r, tooDeep, depth);
    // An object moves keys that are integers to the front.
    if (key.charCodeAt(0) <= 0x39) r.irregularities++;
    if (key in table) {
      // The key is repeated, or `Object.prototype` has it, perhaps with a setter as for `__proto__`.
      if (Object.hasOwn(table, key)) r.irregularities++;
      defineProperty(table, key, { value, enumerable: true, writable: true, configurable: true });
    } else {
      table[key] = value;
    }
  }
  r.end = outerEnd;
  if (r.irregularities !== irregularities) (r.irregularContainers ??= []).push([table, start]);
  return table;
}

function readArray(r: Reader, tooDeep: TooDeep, depth: number): FieldValue[] {
  const { offset: start, irregularities } = r;
  const outerEnd = enterContainer(r);
  const array: FieldValue[] = [];
  while (r.offset < r.end) array.push(readValue(r, tooDeep, depth));
  r.end = outerEnd;
  if (r.irregularities !== irregularities) (r.irregularContainers ??= []).push([array, start]);
  return array;
}

/** Reads a tag and its value. `depth` is that of the container that holds it. */
export function readValue(r: Reader, tooDeep: TooDeep, depth: number): FieldValue {
  const tag = r.octet();
  switch (tag) {
    case tags.STRING: {
      const start = r.take(r.uint32());
      const text = values.text(r, start, r.offset);
      if (text !== null) return text;
      r.irregularities++;
      return copyFrom(r, start);
    }
    case tags.INT32:
      return r.view.getInt32(r.take(4));
    case tags.BOOLEAN: {
      const octet = r.octet();
      if (octet > 1) r.irregularities++;
      return octet !== 0;
    }
    case tags.TABLE:
      if (depth >= MAX_TABLE_DEPTH) return readTooDeep(r, tooDeep, 'table');
      return readEntries(r, tooDeep, depth + 1);
    case tags.ARRAY:
      if (depth >= MAX_TABLE_DEPTH) return readTooDeep(r, tooDeep, 'array');
      return readArray(r, tooDeep, depth + 1);
    default:
      return readRarerValue(r, tag);
  }
}

function readRarerValue(r: Reader, tag: number): FieldValue {
  const tagAt = r.offset - 1;
  switch (tag) {
    case tags.INT64: {
      const value = r.int64();
      if (typeof value === 'number' && (value | 0) === value) r.irregularities++;
      return value;
    }
    case tags.DOUBLE: {
      const value = r.view.getFloat64(r.take(8));
      if (Number.isSafeInteger(value)) r.irregularities++;
      return Number.isFinite(value) ? value : new TypedField('double', value, copyFrom(r, tagAt));
    }
    case tags.TIMESTAMP: {
      const seconds = r.uint64();
      if (seconds <= MAX_DATE_SECONDS) return new Date(Number(seconds) * 1000);
      return new TypedField('timestamp', seconds, copyFrom(r, tagAt));
    }
    case tags.VOID:
      return null;
    case tags.BYTES:
      return copyFrom(r, r.take(r.uint32()));
    case tags.DECIMAL: {
      const scale = r.octet();
      return new Decimal(r.view.getInt32(r.take(4)), scale);
    }
    default:
      r.irregularities++;
      return readOtherNumber(r, tag);
  }
}

/** The types that the encoder never picks by itself. */
function readOtherNumber(r: Reader, tag: number): FieldValue {
  switch (tag) {
    case tags.INT8:
      return (r.octet() << 24) >> 24;
    case tags.UINT8:
      return r.octet();
    case tags.INT16:
    case tags.INT16_ALIAS:
      return (r.uint16() << 16) >> 16;
    case tags.UINT16:
      return r.uint16();
    case tags.UINT32:
      return r.uint32();
    case tags.INT64_ALIAS:
      return r.int64();
    case tags.FLOAT: {
      const at = r.take(4);
      const value = r.view.getFloat32(at);
      return Number.isFinite(value) ? value : new TypedField('float', value, copyFrom(r, at - 1));
    }
    default:
      throw new InvalidFieldTypeException(
        `A table has a value with the unknown type tag 0x${tag.toString(16).padStart(2, '0')}`,
      );
  }
}

function readTooDeep(r: Reader, tooDeep: TooDeep, type: string): TypedField {
  if (tooDeep === 'throw') {
    throw new InvalidFrameError(`A table is nested more than ${MAX_TABLE_DEPTH} levels deep`);
  }
  const tagAt = r.offset - 1;
  r.take(r.uint32());
  return new TypedField(type, undefined, copyFrom(r, tagAt));
}

/** Moves past a tag and its value, without looking into a container. */
export function skipValue(r: Reader): void {
  const tag = r.bytes[r.offset];
  if (tag === tags.STRING || tag === tags.BYTES || tag === tags.TABLE || tag === tags.ARRAY) {
    r.take(1);
    r.take(r.uint32());
  } else {
    readValue(r, 'throw', 0);
  }
}

/** Returns a copy of the bytes from `start` to the reader's offset. */
function copyFrom(r: Reader, start: number): Buffer {
  return ownCopy(r.bytes, start, r.offset);
}
