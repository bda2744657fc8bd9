import { Buffer } from 'node:buffer';

/** Bytes that a ring holds: a power of two, and more than the largest chunk. */
export const RING_CAPACITY = 1024 * 1024;

// Each counter has a cache line to itself, because different threads write them.
const HEADER_SIZE = 128;
const PUT = 0;
const TAKEN = 16;
const RETRACTABLE = 1;

const IS_DENO = Object.hasOwn(globalThis, 'Deno');

/**
 * A byte queue in shared memory, for one thread that puts and one that takes.
 * Its two counters grow by two for each byte, and wrap at 32 bits. That leaves the lowest bit of the
 * put counter to mark the last chunk as retractable, so one atomic step either retracts or claims it.
 */
export class Ring {
  static readonly BYTE_LENGTH = HEADER_SIZE + RING_CAPACITY;

  private readonly counters: Int32Array;
  private readonly bytes: Buffer;

  constructor(memory: SharedArrayBuffer, offset: number) {
    this.counters = new Int32Array(memory, offset, HEADER_SIZE / 4);
    this.bytes = Buffer.from(memory, offset + HEADER_SIZE, RING_CAPACITY);
  }

  get size(): number {
    return (Atomics.load(this.counters, PUT) - Atomics.load(this.counters, TAKEN)) >> 1;
  }

  get room(): number {
    return RING_CAPACITY - this.size;
  }

  /** Appends a chunk that fits. The other thread sees all of it or none. */
  put(chunk: Buffer, isRetractable = false): void {
    const put = Atomics.load(this.counters, PUT) & ~RETRACTABLE;
    const start = (put >> 1) & (RING_CAPACITY - 1);
    const first = copyShared(chunk, this.bytes, start);
    if (first < chunk.length) copyShared(chunk.subarray(first), this.bytes, 0);
    Atomics.store(this.counters, PUT, put + 2 * chunk.length + (isRetractable ? RETRACTABLE : 0));
  }

  /** Takes back the last chunk, of that many bytes, if it is retractable and not yet claimed. */
  retract(byteCount: number): void {
    const put = Atomics.load(this.counters, PUT) & ~RETRACTABLE;
    Atomics.compareExchange(this.counters, PUT, put | RETRACTABLE, put - 2 * byteCount);
  }

  /** Returns the size, for the taking thread. The bytes that it counts can no longer be retracted. */
  claim(): number {
    return (
      (Atomics.and(this.counters, PUT, ~RETRACTABLE) - Atomics.load(this.counters, TAKEN)) >> 1
    );
  }

  /** Fills `copy` with the oldest bytes, of which the ring must have that many, and returns it. */
  peek(copy: Buffer): Buffer {
    const start = (Atomics.load(this.counters, TAKEN) >> 1) & (RING_CAPACITY - 1);
    const first = copyShared(this.bytes.subarray(start), copy, 0);
    if (first < copy.length) copyShared(this.bytes, copy, first);
    return copy;
  }

  /** Frees the oldest bytes. */
  drop(byteCount: number): void {
    Atomics.add(this.counters, TAKEN, 2 * byteCount);
  }
}

/**
 * Copies as much of `source` as fits into `target` at `at`, and returns how much. `set` and `copy` move
 * shared memory a byte at a time unless both sides are aligned alike, which is seven times slower
 * than `fill`. Deno's `fill` is a plain loop, and slower still.
 */
function copyShared(source: Buffer, target: Buffer, at: number): number {
  const count = Math.min(source.length, target.length - at);
  if (IS_DENO) source.copy(target, at);
  else target.fill(source, at, at + count);
  return count;
}
