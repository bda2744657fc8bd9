/** A cursor over received bytes that never leaves its range. */
import type { Buffer } from 'node:buffer';
import { InvalidFrameError } from '../base/exceptions.js';
import { getUint16, getUint32, getUint64 } from './integers.js';
import { escapedText, TextMemo } from './utf8.js';

const names = new TextMemo();

export class Reader {
  /** Counts the table values read so far that the default encoding would not write the same way. */
  irregularities = 0;
  /** The tables and arrays that hold such a value, each with the offset of its length. */
  irregularContainers: [container: object, start: number][] | null = null;

  constructor(
    public bytes: Buffer,
    public offset: number,
    public end: number,
  ) {}

  /** Moves past `length` bytes, and returns the offset of the first. */
  take(length: number): number {
    const start = this.offset;
    if (length > this.end - start) throw this.cutShort(length);
    this.offset = start + length;
    return start;
  }

  octet(): number {
    return this.bytes[this.take(1)] as number;
  }

  uint16(): number {
    return getUint16(this.bytes, this.take(2));
  }

  uint32(): number {
    return getUint32(this.bytes, this.take(4));
  }

  uint64(): number | bigint {
    return getUint64(this.bytes, this.take(8));
  }

  /** Reads a short string that is likely to come again, through the cache. */
  name(): string {
    const start = this.take(this.octet());
    const { bytes, offset } = this;
    return names.text(bytes, start, offset) ?? escapedText(bytes, start, offset);
  }

  /** Reads a short string that is likely to differ with every message. */
  identifier(): string {
    const start = this.take(this.octet());
    return escapedText(this.bytes, start, this.offset);
  }

  expectEnd(what: string): void {
    if (this.offset === this.end) return;
    throw new InvalidFrameError(`${this.end - this.offset} stray bytes follow ${what}`);
  }

  private cutShort(length: number): InvalidFrameError {
    return new InvalidFrameError(
      `A field needs ${length} bytes, but its frame or table has only ${this.end - this.offset} left`,
    );
  }
}
