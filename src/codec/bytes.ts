/** Copies bytes, into a buffer that is being written or into memory of their own. */
import { Buffer } from 'node:buffer';

/** Below this many bytes, a loop is faster than making a view to copy from. */
const SHORT_COPY = 48;

/** Up to this many bytes, filling with zeros costs less than asking Node not to. */
const CHEAP_TO_ZERO = 1024;

/** Returns a view for reading and writing integers, which V8 compiles to single instructions. */
export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Copies `bytes` from `start` to `end` into `target` at `at`. */
export function copyInto(
  target: Uint8Array,
  at: number,
  bytes: Uint8Array,
  start: number,
  end: number,
): void {
  const length = end - start;
  if (length === bytes.length) target.set(bytes, at);
  else if (length < SHORT_COPY) {
    for (let i = 0; i < length; i++) target[at + i] = bytes[start + i] as number;
  } else target.set(new Uint8Array(bytes.buffer, bytes.byteOffset + start, length), at);
}

/**
 * Returns a copy that is the whole of its `ArrayBuffer`, as all bytes that the user gets must be. A
 * view of the chunk that was read, or of Node's pool, would expose other messages, keep them in
 * memory, and empty them when it is transferred to a worker.
 */
export function ownCopy(bytes: Uint8Array, start: number, end: number): Buffer {
  const size = end - start;
  const copy = size <= CHEAP_TO_ZERO ? Buffer.alloc(size) : Buffer.allocUnsafeSlow(size);
  copyInto(copy, 0, bytes, start, end);
  return copy;
}
