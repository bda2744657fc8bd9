/** Finds the entries of a received table or array again, to tell what the user left unchanged. */
import { Buffer } from 'node:buffer';
import { isBytes } from './field-value.js';
import type { Origin } from './origin.js';
import { Reader } from './reader.js';
import { enterContainer, readValue, skipValue } from './table-decoder.js';
import * as tags from './tags.js';

/** One received value: its tag is at `start`. */
export interface Entry {
  /** Empty in an array. */
  readonly key: string;
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

export function entriesOf(origin: Origin, kind: 'table' | 'array'): Entry[] {
  const { bytes } = origin;
  const r = new Reader(bytes, origin.start, bytes.length);
  enterContainer(r);
  const entries: Entry[] = [];
  while (r.offset < r.end) {
    const key = kind === 'table' ? r.name() : '';
    const start = r.offset;
    skipValue(r);
    entries.push({ key, bytes, start, end: r.offset });
  }
  return entries;
}

/** Returns the value of an entry in a message's headers. */
function valueOf(entry: Entry): ReturnType<typeof readValue> {
  return readValue(new Reader(entry.bytes, entry.start, entry.end), 'keep', 1);
}

/** Returns the container in `entry`, if it has the given tag. */
export function containerIn(entry: Entry | undefined, tag: number): Origin | undefined {
  if (entry?.bytes[entry.start] !== tag) return undefined;
  return { bytes: entry.bytes, start: entry.start + 1 };
}

/** Whether `value` is a primitive or bytes, and equals the value in `entry`. */
export function isUnchanged(value: unknown, entry: Entry): boolean {
  const tag = entry.bytes[entry.start];
  if (tag === tags.TABLE || tag === tags.ARRAY) return false;
  const received = valueOf(entry);
  if (isBytes(value) && isBytes(received)) return Buffer.from(received).equals(Buffer.from(value));
  return Object.is(value, received);
}
