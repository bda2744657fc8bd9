/** A cursor over received bytes that never leaves its range. */
import type { Buffer } from 'node:buffer';
import { InvalidFrameError } from '../base/exceptions.js';
import { viewOf } from './bytes.js';
import { join64 } from './integers.js';
import { TextMemo } from './text-memo.js';
import { escapedText } from './utf8.js';

const names = new TextMemo();

export class Reader {
  bytes: Buffer;
  /** The same memory. */
  view: DataView;
  /** Counts the table values read so far that the default encoding would not write the same way. */
  irregularities = 0;
  /** The tables and arrays that hold such a value, each with the offset of its length. */
  irregularContainers: [container: object, start: number][] | null = null;

  constructor(
    bytes: Buffer,
    public offset: number,
    public end: number,
  ) {
    this.bytes = bytes;
    this.view = viewOf(bytes);
  }

  /** Goes on in other bytes. */
  use(bytes: Buffer, view: DataView = viewOf(bytes)): void {
    this.bytes = bytes;
    this.view = view;
  }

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
    return this.view.getUint16(this.take(2));
  }

  uint32(): number {
    return this.view.getUint32(this.take(4));
  }

  uint64(): number | bigint {
    const at = this.take(8);
    const high = this.view.getUint32(at);
    const low = this.view.getUint32(at + 4);
    return high === 0 ? low : join64(high, low);
  }

  int64(): number | bigint {
    const at = this.take(8);
    return join64(this.view.getInt32(at), this.view.getUint32(at + 4));
  }

  /** Reads a short string that is likely to come again, through the cache. */
  name(): string {
    const start = this.take(this.octet());
    return names.text(this, start, this.offset) ?? escapedText(this.bytes, start, this.offset);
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
