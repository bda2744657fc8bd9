import { Buffer } from 'node:buffer';

/** Bytes that a ring holds: a power of two, and more than the largest chunk. */
export const RING_CAPACITY = 1024 * 1024;

// Each counter has a cache line to itself, because different threads write them.
const HEADER_SIZE = 128;
const PUT = 0;
const TAKEN = 16;
const RETRACTABLE = 1;

/**
 * A byte queue in shared memory, for one thread that puts and one that takes.
 * Its two counters grow by two for each byte, and wrap at 32 bits. That leaves the lowest bit of the
 * put counter to mark the last chunk as retractable, so one atomic step either retracts or claims it.
 */
export class Ring {
  static readonly BYTE_LENGTH = HEADER_SIZE + RING_CAPACITY;

  private readonly counters: Int32Array;
  private readonly bytes: Uint8Array;

  constructor(memory: SharedArrayBuffer, offset: number) {
    this.counters = new Int32Array(memory, offset, HEADER_SIZE / 4);
    this.bytes = new Uint8Array(memory, offset + HEADER_SIZE, RING_CAPACITY);
  }

  get size(): number {
    return (Atomics.load(this.counters, PUT) - Atomics.load(this.counters, TAKEN)) >> 1;
  }

  get room(): number {
    return RING_CAPACITY - this.size;
  }

  /** Appends a chunk that fits. The other thread sees all of it or none. */
  put(chunk: Uint8Array, isRetractable = false): void {
    const put = Atomics.load(this.counters, PUT) & ~RETRACTABLE;
    const start = (put >> 1) & (RING_CAPACITY - 1);
    const untilEnd = RING_CAPACITY - start;
    if (chunk.length <= untilEnd) {
      this.bytes.set(chunk, start);
    } else {
      this.bytes.set(chunk.subarray(0, untilEnd), start);
      this.bytes.set(chunk.subarray(untilEnd), 0);
    }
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

  /** Copies the oldest bytes, at most `size` of them, out of shared memory. */
  peek(byteCount: number, copy: Buffer = Buffer.allocUnsafe(byteCount)): Buffer {
    const start = (Atomics.load(this.counters, TAKEN) >> 1) & (RING_CAPACITY - 1);
    const first = Math.min(byteCount, RING_CAPACITY - start);
    copy.set(this.bytes.subarray(start, start + first), 0);
    if (first < byteCount) copy.set(this.bytes.subarray(0, byteCount - first), first);
    return copy;
  }

  /** Frees the oldest bytes. */
  drop(byteCount: number): void {
    Atomics.add(this.counters, TAKEN, 2 * byteCount);
  }
}
