import { Buffer } from 'node:buffer';
import { clearTimer, now, setTimer, type Timer } from '../../base/timers.js';
import type { Address, LinkError, Peer, Transport, TransportEvents } from '../transport.js';
import { openSocket } from '../socket.js';
import { openWebSocket } from '../websocket.js';
import { Reason } from './notifier.js';
import { RING_CAPACITY } from './ring.js';
import { Flag, type SharedLink } from './shared-link.js';

/** Milliseconds that a destroyed link gives its socket to take the last bytes. */
const LINGER = 100;

/** The worker's side of a connection: moves bytes between the socket and the rings. */
export class Relay implements TransportEvents {
  private readonly socket: Transport;
  /** Input that the inbound ring has no room for. */
  private readonly overflow: Buffer[] = [];
  /** One write is in flight at a time, so each can use the same memory. */
  private readonly output = Buffer.allocUnsafeSlow(RING_CAPACITY);
  private inFlight = 0;
  private lastSent = now();
  private isSending = false;
  private finished = false;
  private keepAliveTimer: Timer | undefined;
  private lingerTimer: Timer | undefined;

  constructor(
    address: Address,
    private readonly link: SharedLink,
    private readonly onFinished: () => void,
  ) {
    this.socket = (address.webSocketUrl === null ? openSocket : openWebSocket)(address, this);
    this.listen();
  }

  reached(peer: Peer): void {
    this.link.peer.set(peer);
  }

  opened(): void {
    this.announce(Flag.opened);
    this.pump();
  }

  received(chunk: Buffer): void {
    if (this.link.has(Flag.destroyed)) return;
    const { inbound, callerNotifier } = this.link;
    if (this.overflow.length > 0 || chunk.length > inbound.room)
      this.overflow.push(Buffer.from(chunk));
    else {
      inbound.put(chunk);
      callerNotifier.notify(Reason.bytes);
    }
    this.pump();
  }

  written(byteCount: number): void {
    this.inFlight -= byteCount;
    if (!this.isSending) this.pump();
  }

  closed(error: LinkError): void {
    this.link.recordError(error);
    this.announce(Flag.ended);
    this.pump();
  }

  /** Sends `bytes` whenever nothing was sent for `interval` milliseconds; 0 turns that off. */
  keepAlive(bytes: Buffer, interval: number): void {
    clearTimer(this.keepAliveTimer);
    if (interval <= 0) return;
    const check = (): void => {
      const due = this.lastSent + interval - now();
      if (due <= 0 && this.canSend) this.send(bytes);
      this.keepAliveTimer = setTimer(check, due > 0 ? Math.ceil(due) : interval);
    };
    check();
  }

  /** Records why the link has ended, unless it had ended already. It wakes nobody. */
  markFailed(error: LinkError): void {
    if (this.link.has(Flag.ended)) return;
    this.link.recordError(error);
    this.link.raise(Flag.ended);
  }

  /** Ends the link at once, and lets go of the socket and the shared memory. */
  finish(): void {
    this.finished = true;
    this.announce(Flag.ended | Flag.closed);
    clearTimer(this.keepAliveTimer);
    clearTimer(this.lingerTimer);
    this.socket.destroy();
    this.link.workerNotifier.release();
    this.link.raise(Flag.released);
    this.onFinished();
  }

  private get canSend(): boolean {
    return this.inFlight === 0 && this.link.has(Flag.opened) && !this.link.has(Flag.ended);
  }

  private readonly pump = (): void => {
    if (this.finished) return;
    // Read first, so that all that the caller wrote before `destroy` is seen below.
    const destroyed = this.link.has(Flag.destroyed);
    this.moveOutput();
    if (destroyed) {
      this.linger();
      return;
    }
    this.moveInput();
    if (this.link.has(Flag.ended) && this.overflow.length === 0) this.finish();
    else this.listen();
  };

  private readonly hasWork = (): boolean =>
    (this.canSend && this.link.outbound.size > 0) ||
    (this.overflow.length > 0 && this.link.inbound.room > 0) ||
    this.link.has(Flag.destroyed);

  private listen(): void {
    const reasons =
      Reason.state |
      (this.canSend ? Reason.bytes : 0) |
      (this.overflow.length > 0 ? Reason.room : 0);
    this.link.workerNotifier.listen(reasons, this.hasWork, this.pump);
  }

  /** Takes all that the ring holds, so a keepalive that follows never splits a chunk. */
  private moveOutput(): void {
    const { outbound, callerNotifier } = this.link;
    const size = this.canSend ? outbound.claim() : 0;
    if (size === 0) return;
    this.send(outbound.peek(this.output.subarray(0, size)));
    // Freed only now: an empty ring tells the caller that the socket has been offered everything.
    outbound.drop(size);
    callerNotifier.notify(Reason.room);
  }

  private send(bytes: Buffer): void {
    this.inFlight += bytes.length;
    this.lastSent = now();
    this.isSending = true;
    this.socket.write([bytes]);
    this.isSending = false;
  }

  private moveInput(): void {
    const { inbound, callerNotifier } = this.link;
    for (let chunk = this.overflow[0]; chunk !== undefined; chunk = this.overflow[0]) {
      const { room } = inbound;
      if (room === 0) break;
      if (chunk.length <= room) {
        inbound.put(chunk);
        this.overflow.shift();
      } else {
        inbound.put(chunk.subarray(0, room));
        this.overflow[0] = chunk.subarray(room);
      }
      callerNotifier.notify(Reason.bytes);
    }
    this.socket.throttle(this.overflow.length > 0);
  }

  private linger(): void {
    if (this.inFlight === 0 || this.link.has(Flag.ended)) {
      this.finish();
      return;
    }
    this.lingerTimer ??= setTimer(() => {
      this.finish();
    }, LINGER);
  }

  private announce(flags: number): void {
    this.link.raise(flags);
    this.link.callerNotifier.notify(Reason.state);
  }
}
