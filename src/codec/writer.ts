/** The buffer that frames are encoded into. */
import { Buffer } from 'node:buffer';
import { copyInto, viewOf } from './bytes.js';

/** A growable buffer. The bytes before `offset` are written; the rest are arbitrary. */
export class Writer {
  /** Replaced by a larger copy whenever it is too small. */
  buffer: Buffer;
  /** The same memory. */
  view: DataView;
  /** Where the next byte goes. */
  offset = 0;

  constructor(buffer: Buffer = Buffer.allocUnsafe(256)) {
    this.buffer = buffer;
    this.view = viewOf(buffer);
  }

  /** Goes on in another buffer, at the same offset. */
  use(buffer: Buffer): void {
    this.buffer = buffer;
    this.view = viewOf(buffer);
  }

  /** Makes room for `extra` more bytes. */
  ensure(extra: number): void {
    if (this.offset + extra > this.buffer.length) this.grow(extra);
  }

  private grow(extra: number): void {
    const larger = Buffer.allocUnsafe(Math.max(this.offset + extra, this.buffer.length * 2));
    this.buffer.copy(larger, 0, 0, this.offset);
    this.use(larger);
  }
}

/** Returns the bytes that `write` puts into a new writer. */
export function collect(write: (w: Writer) => void): Buffer {
  const w = new Writer();
  write(w);
  return Buffer.from(w.buffer.subarray(0, w.offset));
}

export function writeBytes(w: Writer, bytes: Uint8Array, start: number, end: number): void {
  w.ensure(end - start);
  copyInto(w.buffer, w.offset, bytes, start, end);
  w.offset += end - start;
}

export function writeOctet(w: Writer, value: number): void {
  w.ensure(1);
  w.buffer[w.offset++] = value;
}
