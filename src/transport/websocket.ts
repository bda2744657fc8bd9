import { Buffer } from 'node:buffer';
import { clearTimer, endOfTick, setTimer, type Timer } from '../base/timers.js';
import {
  connectTimedOut,
  explained,
  type Address,
  type OpenTransport,
  type Transport,
  type TransportEvents,
} from './transport.js';

/** The part of the standard WebSocket that is used here. */
interface StandardWebSocket {
  binaryType: string;
  readonly bufferedAmount: number;
  onopen: (() => void) | null;
  onmessage: ((event: { data: ArrayBuffer | string }) => void) | null;
  onerror: ((event: { message?: string }) => void) | null;
  onclose: ((event: { code: number; reason: string }) => void) | null;
  send(data: Uint8Array): void;
  close(): void;
}

/** Milliseconds between checks of `bufferedAmount`. A WebSocket has no event for sent bytes. */
const PROGRESS_INTERVAL = 4;

/** Opens `address.webSocketUrl` with the runtime's global `WebSocket`. */
export const openWebSocket: OpenTransport = (address, events) =>
  new WebSocketTransport(address, events);

function connect(url: string | null): StandardWebSocket {
  const { WebSocket } = globalThis as { WebSocket?: unknown };
  if (url === null) {
    throw new Error('Only a WebSocket can be opened here: connect to a ws:// or wss:// URL');
  }
  if (WebSocket === undefined) {
    throw new Error(
      'This runtime has no global WebSocket: use an amqp:// or amqps:// URL, or Node 22 or later',
    );
  }
  // No subprotocol is offered: websockify and LavinMQ both serve that, while each knows a
  // different name, and a browser hangs up on a server that picks none of those offered.
  return new (WebSocket as new (url: string) => StandardWebSocket)(url);
}

class WebSocketTransport implements Transport {
  private socket: StandardWebSocket | undefined;
  private unreported = 0;
  private ended = false;
  private connectTimer: Timer | undefined;
  private progressTimer: Timer | undefined;

  constructor(
    address: Address,
    private readonly events: TransportEvents,
  ) {
    try {
      this.socket = connect(address.webSocketUrl);
      this.listen(this.socket, address);
    } catch (error) {
      endOfTick(() => {
        this.fail(error);
      });
    }
  }

  write(chunks: readonly Buffer[]): void {
    if (this.socket === undefined) return;
    for (const chunk of chunks) {
      this.socket.send(chunk);
      this.unreported += chunk.length;
    }
    this.watchProgress();
  }

  throttle(): void {
    // A WebSocket cannot slow its reading. Only the consumers' prefetch bounds what arrives.
  }

  destroy(): void {
    const { socket } = this;
    this.ended = true;
    this.socket = undefined;
    clearTimer(this.connectTimer);
    clearTimer(this.progressTimer);
    if (socket === undefined) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }

  private listen(socket: StandardWebSocket, { host, port, connectTimeout }: Address): void {
    if (connectTimeout !== null) {
      this.connectTimer = setTimer(() => {
        this.fail(connectTimedOut(host, port, connectTimeout));
      }, connectTimeout);
    }
    socket.binaryType = 'arraybuffer';
    socket.onopen = (): void => {
      clearTimer(this.connectTimer);
      this.events.opened();
    };
    socket.onmessage = ({ data }): void => {
      // A hidden browser tab slows timers down, but not messages.
      this.reportProgress();
      if (typeof data === 'string') this.fail(new Error('The WebSocket peer sent text, not bytes'));
      else if (!this.ended) this.events.received(Buffer.from(data));
    };
    socket.onerror = ({ message }): void => {
      this.fail(
        new Error(`The WebSocket to ${host}:${port} failed${message ? `: ${message}` : ''}`),
      );
    };
    socket.onclose = ({ code, reason }): void => {
      this.fail(new Error(`The peer closed the WebSocket (${`${code} ${reason}`.trim()})`));
    };
  }

  private watchProgress(): void {
    if (this.unreported === 0 || this.ended) return;
    this.progressTimer ??= setTimer(() => {
      this.progressTimer = undefined;
      this.reportProgress();
      this.watchProgress();
    }, PROGRESS_INTERVAL);
  }

  private reportProgress(): void {
    const byteCount = this.unreported - (this.socket?.bufferedAmount ?? Infinity);
    if (byteCount <= 0) return;
    this.unreported -= byteCount;
    this.events.written(byteCount);
  }

  private fail(error: unknown): void {
    if (this.ended) return;
    this.destroy();
    this.events.closed(explained(error));
  }
}
