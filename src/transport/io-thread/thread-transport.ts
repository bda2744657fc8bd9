import { Buffer } from 'node:buffer';
import { now } from '../../base/timers.js';
import {
  explained,
  linkError,
  type Address,
  type Peer,
  type Transport,
  type TransportEvents,
} from '../transport.js';
import { withTlsFilesRead } from '../tls-options.js';
import { Reason } from './notifier.js';
import { IoThread } from './io-thread.js';
import { Flag, LIVENESS_INTERVAL, SharedLink } from './shared-link.js';

/** The most input that one `poll` delivers. */
const MAX_DELIVERY = 256 * 1024;

/** The most milliseconds that `destroy` waits for the worker to take the last bytes. */
const HANDOVER_LIMIT = 1000;

let nextId = 0;

/** A link whose socket lives on the I/O thread. Events fire in `poll`, `written` also in writes. */
export class ThreadTransport implements Transport {
  protected readonly link = SharedLink.take();
  protected ended = false;
  private readonly input = Buffer.allocUnsafeSlow(MAX_DELIVERY);
  private readonly id = nextId++;
  private readonly thread: IoThread | undefined;
  /** Chunks that the outbound ring has had no room for. */
  private readonly waiting: Buffer[] = [];
  /** Why the link ended, where the worker cannot say: it is dead, or never got the link. */
  private localFailure: Error | null = null;
  /** The last chunk of {@link writeLatest}, which may still be retracted from the ring. */
  private latestKey = NaN;
  private latestSize = 0;
  /** Copied at the end, because another link then reuses the shared memory. */
  private lastPeer: Peer | null = null;
  private reportedOpen = false;
  private throttled = false;

  constructor(
    address: Address,
    private readonly events: TransportEvents,
  ) {
    try {
      // Read on this thread, because under the permission model the worker may read no file.
      address = withTlsFilesRead(address);
    } catch (thrown) {
      this.localFailure = explained(thrown);
      return;
    }
    try {
      this.thread = IoThread.get();
      this.thread.send({ type: 'open', id: this.id, address, memory: this.link.memory });
    } catch (thrown) {
      const { message, code } = explained(thrown);
      this.localFailure = linkError(`The I/O thread could not start: ${message}`, code, thrown);
    }
  }

  /** Whether bytes have arrived that `poll` has not delivered, throttled or not. */
  get hasInput(): boolean {
    return !this.ended && this.link.inbound.size > 0;
  }

  write(chunks: readonly Buffer[]): void {
    if (this.ended) return;
    let byteCount = 0;
    for (const chunk of chunks) {
      if (this.waiting.length === 0 && this.fits(chunk)) {
        this.link.outbound.put(chunk);
        byteCount += chunk.length;
      } else {
        this.waiting.push(chunk);
      }
    }
    this.handOver(byteCount);
  }

  writeLatest(chunk: Buffer, key: number): void {
    if (this.ended || this.waiting.length > 0 || !this.fits(chunk)) {
      this.write([chunk]);
      return;
    }
    const { outbound } = this.link;
    if (key === this.latestKey) outbound.retract(this.latestSize);
    outbound.put(chunk, true);
    this.latestKey = key;
    this.latestSize = chunk.length;
    this.handOver(chunk.length);
  }

  /**
   * While throttled, input stays with the worker and does not end a `wait`. The exception is a dead
   * link with chunks still to write: its input and `closed` are delivered, or the writer would hang.
   */
  throttle(on: boolean): void {
    this.throttled = on;
  }

  keepAlive(bytes: Buffer, interval: number): void {
    this.thread?.send({ type: 'keepAlive', id: this.id, bytes: Uint8Array.from(bytes), interval });
  }

  peer(): Peer | null {
    return this.ended ? this.lastPeer : this.link.peer.get();
  }

  destroy(): void {
    if (this.ended) return;
    const { link } = this;
    this.lastPeer = link.peer.get();
    this.ended = true;
    this.waiting.length = 0;
    link.raise(Flag.destroyed);
    link.workerNotifier.notify(Reason.state);

    // The process may exit next, and would take the worker and the ring with it.
    const handedOver = (): boolean =>
      link.outbound.size === 0 || !link.has(Flag.opened) || this.isDown;
    const deadline = now() + HANDOVER_LIMIT;
    while (!handedOver() && now() < deadline) {
      const left = deadline - now();
      link.callerNotifier.sleep(Reason.room | Reason.state, handedOver, left);
    }
    link.callerNotifier.release();
    link.recycle();
  }

  /** Delivers pending events, and returns whether there were any. */
  poll(): boolean {
    if (!this.hasWork()) {
      if (!this.ended) this.localFailure ??= this.thread?.checkHealth() ?? null;
      if (this.localFailure === null || !this.hasWork()) return false;
    }
    if (this.openIsDue) {
      this.reportedOpen = true;
      this.events.opened();
    }
    if (this.outputIsDue) this.moveWaiting();
    if (this.inputIsDue) this.deliverInput();
    if (this.closeIsDue) {
      const error = this.link.has(Flag.ended) ? this.link.recordedError() : this.localFailure;
      this.destroy();
      this.events.closed(explained(error));
    }
    return true;
  }

  /**
   * Blocks until `poll` has something to do, for at most `milliseconds`. It also returns once in
   * each liveness interval, so that `poll` notices a dead worker.
   */
  wait(milliseconds: number): void {
    if (milliseconds <= 0) return;
    const limit = Math.min(milliseconds, LIVENESS_INTERVAL);
    this.link.callerNotifier.sleep(this.reasons, this.hasWork, limit);
  }

  /** What the worker should wake this thread for. */
  protected get reasons(): number {
    return (
      Reason.state |
      (this.takesInput ? Reason.bytes : 0) |
      (this.waiting.length > 0 ? Reason.room : 0)
    );
  }

  protected readonly hasWork = (): boolean =>
    this.inputIsDue || this.outputIsDue || this.closeIsDue || this.openIsDue;

  private get isDown(): boolean {
    return this.localFailure !== null || this.link.has(Flag.ended);
  }

  private get takesInput(): boolean {
    return !this.throttled || (this.waiting.length > 0 && this.isDown);
  }

  private get openIsDue(): boolean {
    return !this.reportedOpen && !this.ended && this.link.has(Flag.opened);
  }

  private get outputIsDue(): boolean {
    const next = this.waiting[0];
    return next !== undefined && this.fits(next);
  }

  private get inputIsDue(): boolean {
    return this.reportedOpen && this.takesInput && this.hasInput;
  }

  /** The flag is read before the ring, so input that came just before the end is never skipped. */
  private get closeIsDue(): boolean {
    const closed = this.localFailure !== null || this.link.has(Flag.closed);
    return closed && !this.ended && !this.openIsDue && !this.hasInput;
  }

  /** A dead link takes nothing, so that bytes which cannot leave are not reported as written. */
  private fits(chunk: Buffer): boolean {
    return chunk.length <= this.link.outbound.room && !this.isDown;
  }

  private moveWaiting(): void {
    let byteCount = 0;
    let moved = 0;
    for (const chunk of this.waiting) {
      if (!this.fits(chunk)) break;
      this.link.outbound.put(chunk);
      byteCount += chunk.length;
      moved++;
    }
    this.waiting.splice(0, moved);
    this.handOver(byteCount);
  }

  private handOver(byteCount: number): void {
    if (byteCount === 0) return;
    this.link.workerNotifier.notify(Reason.bytes);
    this.events.written(byteCount);
  }

  private deliverInput(): void {
    const { inbound, workerNotifier } = this.link;
    const size = Math.min(inbound.size, MAX_DELIVERY);
    const chunk = inbound.peek(this.input.subarray(0, size));
    inbound.drop(chunk.length);
    workerNotifier.notify(Reason.room);
    this.events.received(chunk);
  }
}
