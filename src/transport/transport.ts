import type { Buffer } from 'node:buffer';

/** The most bytes that a socket reads at a time. */
export const READ_SIZE = 256 * 1024;

/** Where and how to connect. Plain data, so that it can be cloned to the I/O thread. */
export interface Address {
  readonly host: string;
  readonly port: number;
  /** Options for `tls.connect`, or `null` for plain TCP. */
  readonly tls: Readonly<Record<string, unknown>> | null;
  /** Overrides the name that is sent as SNI and that the certificate must match. */
  readonly serverName: string | null;
  /** Set for `ws://` and `wss://`: the URL to open, without credentials. */
  readonly webSocketUrl: string | null;
  /** Milliseconds allowed for the lookup and for each address's TCP connect, or `null` for no limit. */
  readonly connectTimeout: number | null;
  /** Idle milliseconds before TCP keepalive probes, or `null` for none. */
  readonly keepAliveDelay: number | null;
  /** IP addresses of `host` to leave out, because they have just failed. */
  readonly avoid?: readonly string[];
}

/** Which of a host's IP addresses a link reached. */
export interface Peer {
  readonly address: string;
  /** How many of the host's other addresses are neither avoided nor seen to fail. */
  readonly others: number;
}

/** What a transport reports. No event comes during the call that creates it, or after it has ended. */
export interface TransportEvents {
  /** One of the host's addresses has accepted the TCP connection. */
  reached?(peer: Peer): void;
  /** The link is up, TLS included. */
  opened(): void;
  /** The chunk is valid only during the call: the transport reads into the same memory again. */
  received(chunk: Buffer): void;
  /** That many more bytes have left, in order, so their memory may be reused. May come inside `write`. */
  written(byteCount: number): void;
  /** The link failed or the peer ended it. Comes after every byte that was read. */
  closed(error: Error): void;
}

/** Moves bytes, and knows nothing of what they mean. */
export interface Transport {
  /**
   * Sends chunks in order, once the link has `opened`. Each is whole frames, at most 512 KiB, and
   * stays untouched until it is `written`.
   */
  write(chunks: readonly Buffer[]): void;
  /**
   * Writes one chunk that supersedes the previous one, if that had the same `key`. The previous one
   * is dropped if it has not been sent yet.
   */
  writeLatest?(chunk: Buffer, key: number): void;
  /** Slows reading down. It does not stop, because a broker drops a client that stops reading. */
  throttle(on: boolean): void;
  /** From within `received`: delays the next read by `milliseconds`, so that it gets more. */
  pauseReading?(milliseconds: number): void;
  /**
   * Asks for `bytes` to be sent between chunks whenever nothing was sent for `interval`
   * milliseconds. Only a transport that runs while the caller's thread is busy offers it.
   */
  keepAlive?(bytes: Buffer, interval: number): void;
  /** Returns the address that was reached, or `null` if none was. It still answers after `closed`. */
  peer?(): Peer | null;
  /** Ends the link at once. Bytes already reported as `written` are still offered to the kernel. */
  destroy(): void;
}

export type OpenTransport = (address: Address, events: TransportEvents) => Transport;

/** An error that carries Node's `code`, such as `ECONNREFUSED`. */
export type LinkError = Error & { code?: string };

/** Returns an error with a code that programs can test. */
export function linkError(message: string, code: string | undefined, cause?: unknown): LinkError {
  const error: LinkError = new Error(message, cause === undefined ? undefined : { cause });
  if (code !== undefined) error.code = code;
  return error;
}

/** The fields that Node's errors may have. `library` and `reason` are OpenSSL's. */
type Thrown = Partial<LinkError & AggregateError & { library: string; reason: string }>;

/** Returns whatever was thrown as an error whose message is readable and not empty. */
export function explained(thrown: unknown): LinkError {
  const { message, code, errors, library, reason } = Object(thrown) as Thrown;
  // OpenSSL's own message wraps the reason in addresses, a source path and a newline.
  if (library && reason) return linkError(`TLS error: ${reason}`, code, thrown);
  if (message) return thrown as LinkError;
  // Node's own AggregateErrors have no message.
  const reasons = errors?.map((error) => explained(error).message).join('; ') ?? '';
  return linkError(
    reasons === '' ? (code ?? `Unknown failure: ${String(thrown)}`) : reasons,
    code,
    thrown,
  );
}

/** Returns the error for a link that did not come up in `milliseconds`. */
export function connectTimedOut(host: string, port: number, milliseconds: number): LinkError {
  return linkError(`connect ETIMEDOUT ${host}:${port} after ${milliseconds / 1000} s`, 'ETIMEDOUT');
}
