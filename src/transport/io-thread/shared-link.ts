import { Buffer } from 'node:buffer';
import { linkError, type Address, type LinkError, type Peer } from '../transport.js';
import { Notifier } from './notifier.js';
import { Ring } from './ring.js';

/** What has happened to a link. Flags combine as bits, and are never cleared. */
export const Flag = {
  opened: 1,
  /** The socket is gone and the error is recorded, but input may still be on its way to the ring. */
  ended: 2,
  /** The worker will add nothing more. */
  closed: 4,
  /** The caller has destroyed the link. */
  destroyed: 8,
  /** The worker will not touch the memory again. */
  released: 16,
} as const;

/** The messages to the worker: one or two for each connection. */
export type Request =
  | { type: 'open'; id: number; address: Address; memory: SharedArrayBuffer }
  | { type: 'keepAlive'; id: number; bytes: Uint8Array; interval: number };

/** Milliseconds between two increments of the worker's liveness counter. */
export const LIVENESS_INTERVAL = 1000;

/** The value of the liveness counter once the worker has crashed. */
export const CRASHED = -1;

// Byte offsets in the shared memory. The flags come first.
const CALLER_NOTIFIER = 64;
const WORKER_NOTIFIER = 128;
const PEER = 192;
const ERROR = 448;
const RINGS = 8192;
const MAX_MESSAGE_LENGTH = 1200;

/**
 * Ended links, whose memory new ones reuse. The worker's garbage collector does not count shared
 * memory, so it would keep hundreds of them.
 */
const pool: SharedLink[] = [];
const MAX_POOL_SIZE = 4;

/** One connection's shared memory, as either thread sees it. */
export class SharedLink {
  readonly callerNotifier: Notifier;
  readonly workerNotifier: Notifier;
  readonly inbound: Ring;
  readonly outbound: Ring;
  readonly peer: SharedValue<Peer>;
  private readonly error: SharedValue<Pick<LinkError, 'message' | 'code'>>;
  private readonly flags: Int32Array;

  constructor(readonly memory = new SharedArrayBuffer(RINGS + 2 * Ring.BYTE_LENGTH)) {
    this.flags = new Int32Array(memory, 0, 1);
    this.callerNotifier = new Notifier(memory, CALLER_NOTIFIER);
    this.workerNotifier = new Notifier(memory, WORKER_NOTIFIER);
    this.peer = new SharedValue(memory, PEER, ERROR);
    this.error = new SharedValue(memory, ERROR, RINGS);
    this.inbound = new Ring(memory, RINGS);
    this.outbound = new Ring(memory, RINGS + Ring.BYTE_LENGTH);
  }

  /** Returns a link for a new connection. */
  static take(): SharedLink {
    const index = pool.findIndex((link) => link.has(Flag.released));
    if (index === -1) return new SharedLink();
    const [{ memory, inbound, outbound }] = pool.splice(index, 1) as [SharedLink];
    new Uint8Array(memory, 0, RINGS).fill(0);
    for (const ring of [inbound, outbound]) ring.drop(ring.claim());
    return new SharedLink(memory);
  }

  /** Offers the memory for reuse. The caller must not touch it again. */
  recycle(): void {
    if (pool.push(this) > MAX_POOL_SIZE) pool.shift();
  }

  has(flag: number): boolean {
    return (Atomics.load(this.flags, 0) & flag) !== 0;
  }

  raise(flag: number): void {
    Atomics.or(this.flags, 0, flag);
  }

  recordError({ message, code }: LinkError): void {
    this.error.set({ message: message.slice(0, MAX_MESSAGE_LENGTH), code });
  }

  recordedError(): LinkError {
    const { message, code } = this.error.get() as LinkError;
    return linkError(message, code);
  }
}

/** A JSON value that the worker sets once. A blocked caller could not receive it as a message. */
class SharedValue<T> {
  private readonly length: Int32Array;
  private readonly text: Uint8Array;

  constructor(memory: SharedArrayBuffer, start: number, end: number) {
    this.length = new Int32Array(memory, start, 1);
    this.text = new Uint8Array(memory, start + 4, end - start - 4);
  }

  set(value: T): void {
    const text = Buffer.from(JSON.stringify(value));
    this.text.set(text, 0);
    Atomics.store(this.length, 0, text.length);
  }

  get(): T | null {
    const text = Buffer.from(this.text.subarray(0, Atomics.load(this.length, 0)));
    return text.length === 0 ? null : (JSON.parse(text.toString()) as T);
  }
}
