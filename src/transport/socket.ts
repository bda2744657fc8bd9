import { Buffer } from 'node:buffer';
import { connect as connectTcp, type Socket } from 'node:net';
import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import { Connector } from './connector.js';
import {
  explained,
  type Address,
  type OpenTransport,
  type Peer,
  type Transport,
  type TransportEvents,
} from './transport.js';
import { readInPlace, ReadThrottle } from './socket-reading.js';
import { tlsOptionsOf } from './tls-options.js';

/** Opens a TCP or TLS socket on the calling thread. */
export const openSocket: OpenTransport = (address, events) => new SocketTransport(address, events);

/** Options that Node would otherwise take from `Object.prototype`, if a library has put them there. */
const UNSET = { path: undefined, signal: undefined, timeout: undefined };

/** An empty write calls back when those before it are done. Over TLS, Deno refuses one. */
const NO_BYTES = Buffer.alloc(0);

type WriteCallback = (error?: Error | null) => void;

class SocketTransport implements Transport {
  private connector: Connector | undefined = undefined;
  private socket: Socket | undefined = undefined;
  private reached: Peer | null = null;
  private readThrottle: ReadThrottle | undefined = undefined;
  private readPause: Timer | undefined = undefined;
  /** Writes whose `written` is still to come. A later one must not be reported ahead of them. */
  private lateReports = 0;
  private ended = false;

  constructor(
    private readonly address: Address,
    private readonly events: TransportEvents,
  ) {
    this.connect().catch((error: unknown) => this.fail(error));
  }

  write(chunks: readonly Buffer[]): void {
    const { socket } = this;
    if (socket === undefined || chunks.length === 0) return;
    let byteCount = 0;
    for (const chunk of chunks) byteCount += chunk.length;
    if (this.address.tls !== null) {
      writeTogether(socket, chunks, this.lateReport(byteCount));
      return;
    }
    // Over plain TCP the kernel usually takes it all at once. Reporting that now lets the next write
    // reuse the memory, and spares the tick that a callback costs.
    writeTogether(socket, chunks, undefined);
    if (socket.writableLength === 0 && this.lateReports === 0)
      this.report(byteCount, socket.errored);
    else socket.write(NO_BYTES, this.lateReport(byteCount));
  }

  throttle(on: boolean): void {
    if (this.socket === undefined) return;
    if (on) {
      this.readThrottle ??= new ReadThrottle(this.socket);
    } else if (this.readThrottle !== undefined) {
      this.readThrottle.end();
      this.readThrottle = undefined;
      this.socket.resume();
    }
  }

  pauseReading(milliseconds: number): void {
    this.readPause ??= setTimer(this.endPause, milliseconds);
  }

  peer(): Peer | null {
    return this.reached;
  }

  destroy(): void {
    this.ended = true;
    this.connector?.stop();
    this.readThrottle?.end();
    clearTimer(this.readPause);
    this.socket?.destroy();
    this.socket = undefined;
  }

  /** Returns the callback for a write that is not done at once. */
  private lateReport(byteCount: number): WriteCallback {
    this.lateReports++;
    return (error) => {
      this.lateReports--;
      this.report(byteCount, error);
    };
  }

  private report(byteCount: number, error: Error | null | undefined): void {
    // Node also calls back without an error for a write that a dying socket dropped.
    if (!error && this.socket?.destroyed === false) this.events.written(byteCount);
  }

  /** Returns whether to go on reading. */
  private readonly received = (chunk: Buffer): boolean => {
    this.readThrottle?.count(chunk.length);
    if (!this.ended) this.events.received(chunk);
    return this.readPause === undefined;
  };

  private readonly endPause = (): void => {
    this.readPause = undefined;
    if (this.readThrottle === undefined) this.socket?.resume();
  };

  private async connect(): Promise<void> {
    const { address } = this;
    // Loaded on demand, because it takes over a megabyte. The await also keeps every event out of
    // the constructor.
    const tls = await (address.tls === null ? null : import('node:tls'));
    if (this.ended) return;
    const options = {
      ...UNSET,
      ...(tls && tlsOptionsOf(address, tls.checkServerIdentity)),
      port: address.port,
      onread: readInPlace(this.received),
    };
    this.connector = new Connector(address, {
      createSocket: (host) =>
        tls?.connect({ ...options, host }) ?? connectTcp({ ...options, host }),
      connected: (socket, peer, isSecure) => this.connected(socket, peer, isSecure),
      failed: (error) => this.fail(error),
    });
    this.connector.start();
  }

  private connected(socket: Socket, peer: Peer, isSecure: boolean): void {
    const { tls, keepAliveDelay } = this.address;
    this.socket = socket;
    this.reached = peer;
    socket.setNoDelay(true);
    if (keepAliveDelay !== null) socket.setKeepAlive(true, keepAliveDelay);
    this.listen(socket);
    this.events.reached?.(peer);
    const opened = (): void => {
      if (!this.ended) this.events.opened();
    };
    if (tls === null || isSecure) opened();
    else socket.once('secureConnect', opened);
  }

  private listen(socket: Socket): void {
    // A runtime that ignores `onread` delivers here.
    socket.on('data', this.received);
    socket.on('error', (error) => {
      this.fail(error);
    });
    const peerClosed = (): void => {
      if (!this.ended) this.fail(new Error('The peer closed the connection'));
    };
    socket.on('end', peerClosed);
    socket.on('close', peerClosed);
  }

  private fail(error: unknown): void {
    // Where `onread` is ignored, a paused stream may still hold bytes from before the failure.
    this.socket?.removeAllListeners('data');
    while (this.socket?.readableLength) {
      const chunk = this.socket.read() as Buffer | null;
      if (chunk === null) break;
      this.events.received(chunk);
    }
    if (this.ended) return;
    this.destroy();
    this.events.closed(explained(error));
  }
}

/** Writes the chunks with one system call. */
function writeTogether(
  socket: Socket,
  chunks: readonly Buffer[],
  done: WriteCallback | undefined,
): void {
  const last = chunks.length - 1;
  if (last > 0) socket.cork();
  for (let index = 0; index < last; index++) socket.write(chunks[index] as Buffer);
  socket.write(chunks[last] as Buffer, done);
  if (last > 0) socket.uncork();
}
