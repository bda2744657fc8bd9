/** How a socket is read: into what memory, and how fast. */
import { Buffer } from 'node:buffer';
import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import { READ_SIZE } from './transport.js';

/**
 * Returns a socket's `onread` option, which reads into one buffer again and again. Node's own reading
 * allocates 64 KiB for every read, however small, and passes it through a stream, which is most of
 * what reading costs a busy client. If `received` returns `false`, reading stops until `resume()`.
 */
export function readInPlace(received: (chunk: Buffer) => boolean): {
  buffer: Buffer;
  callback(size: number): boolean;
} {
  const buffer = Buffer.allocUnsafeSlow(READ_SIZE);
  return { buffer, callback: (size) => received(buffer.subarray(0, size)) };
}

/** How many bytes a throttled socket reads in a second. */
export const THROTTLED_BYTES_PER_SECOND = 128 * 1024;

/** How many bytes a socket reads while it stays throttled, before it stops reading. */
export const THROTTLED_BYTES_LIMIT = 256 * 1024 * 1024;

const TICKS_PER_SECOND = 2;
const BYTES_PER_TICK = THROTTLED_BYTES_PER_SECOND / TICKS_PER_SECOND;

interface Pausable {
  pause(): unknown;
  resume(): unknown;
}

/** Keeps a stream reading slowly, from its construction until {@link end}. */
export class ReadThrottle {
  private allowance = 0;
  private total = 0;
  private timer: Timer | undefined;

  constructor(private readonly stream: Pausable) {
    stream.pause();
    this.scheduleTick();
  }

  /** Counts bytes that the stream has delivered. */
  count(byteCount: number): void {
    this.allowance -= byteCount;
    this.total += byteCount;
    if (!this.mayRead) this.stream.pause();
  }

  /** Stops pausing and resuming the stream. */
  end(): void {
    clearTimer(this.timer);
  }

  private scheduleTick(): void {
    this.timer = setTimer(() => {
      this.scheduleTick();
      this.allowance = Math.min(this.allowance + BYTES_PER_TICK, BYTES_PER_TICK);
      if (this.mayRead) this.stream.resume();
    }, 1000 / TICKS_PER_SECOND);
  }

  private get mayRead(): boolean {
    return this.allowance > 0 && this.total < THROTTLED_BYTES_LIMIT;
  }
}
