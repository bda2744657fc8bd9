import { ADDRCONFIG, lookup, type LookupAddress } from 'node:dns';
import { isIP, type Socket } from 'node:net';
import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import {
  connectTimedOut,
  explained,
  linkError,
  type Address,
  type LinkError,
  type Peer,
} from './transport.js';

/** Milliseconds that one address has to itself before the next is tried as well (RFC 8305). */
const ATTEMPT_DELAY = 250;

/** What a {@link Connector} needs from its owner. It ends with one `connected` or one `failed`. */
export interface ConnectorHost {
  /** Starts to connect to one IP address. */
  createSocket(ip: string): Socket;
  /** `isSecure` is true where a runtime reports a TLS socket only after its handshake. */
  connected(socket: Socket, peer: Peer, isSecure: boolean): void;
  failed(error: unknown): void;
}

/**
 * Finds the first of a host's IP addresses that accepts a TCP connection.
 *
 * Node's `autoSelectFamily` gives an address up when it starts on the next, so a slow address loses
 * to a dead one. Here the attempts overlap, and each has the whole `connectTimeout`.
 */
export class Connector {
  private candidates: string[] = [];
  private started = 0;
  /** The attempts in progress, each with its timeout. */
  private readonly attempts = new Map<Socket, Timer>();
  private readonly failures = new Map<string, LinkError>();
  /** The lookup's timeout, and later the delay before the next attempt. */
  private timer: Timer | undefined;
  private isOver = false;

  constructor(
    private readonly address: Address,
    private readonly host: ConnectorHost,
  ) {}

  start(): void {
    const { host, tls } = this.address;
    if (isIP(host) !== 0 || mustConnectByName()) {
      this.tryAll([host]);
      return;
    }
    this.timer = this.timeLimit(host, (error) => this.fail(error));
    // As in net.connect: no IPv6 addresses for a machine that has none itself.
    const hints = process.platform === 'win32' ? 0 : ADDRCONFIG;
    const family = (tls?.['family'] as number | undefined) ?? 0;
    lookup(host, { all: true, family, hints }, (error, found) => {
      if (error) this.fail(error);
      else this.tryAll(alternateFamilies(found));
    });
  }

  /** Ends every attempt in progress. Nothing is reported after it. */
  stop(): void {
    this.isOver = true;
    clearTimer(this.timer);
    for (const socket of this.attempts.keys()) if (this.forget(socket)) socket.destroy();
  }

  private tryAll(ips: string[]): void {
    if (this.isOver) return;
    const wanted = ips.filter((ip) => !this.isAvoided(ip));
    // The name may have lost the addresses that were still untried.
    this.candidates = wanted.length > 0 ? wanted : ips;
    this.tryNext();
  }

  private tryNext(): void {
    clearTimer(this.timer);
    const ip = this.candidates[this.started];
    if (ip === undefined) {
      if (this.attempts.size === 0) this.fail(combined([...this.failures.values()]));
      return;
    }
    this.started++;
    this.timer = setTimer(() => this.tryNext(), ATTEMPT_DELAY);
    try {
      this.watch(this.host.createSocket(ip), ip);
    } catch (error) {
      // Options that no address would accept, such as a malformed key.
      this.fail(error);
    }
  }

  private watch(socket: Socket, ip: string): void {
    const failed = (error: unknown): void => {
      if (!this.forget(socket)) return;
      socket.destroy();
      this.failures.set(ip, explained(error));
      this.tryNext();
    };
    const connected = (isSecure: boolean): void => {
      if (!this.forget(socket)) return;
      this.stop();
      const others = this.candidates.filter(
        (other) => other !== ip && !this.failures.has(other) && !this.isAvoided(other),
      );
      this.host.connected(socket, { address: ip, others: others.length }, isSecure);
    };
    const name = this.candidates.length === 1 ? this.address.host : ip;
    this.attempts.set(socket, this.timeLimit(name, failed));
    socket.on('error', failed);
    socket.once('connect', () => connected(false));
    socket.once('secureConnect', () => connected(true));
  }

  /** Returns whether the attempt was still in progress. */
  private forget(socket: Socket): boolean {
    clearTimer(this.attempts.get(socket));
    return this.attempts.delete(socket);
  }

  private timeLimit(name: string, timedOut: (error: LinkError) => void): Timer {
    const limit = this.address.connectTimeout ?? Infinity;
    return setTimer(() => timedOut(connectTimedOut(name, this.address.port, limit)), limit);
  }

  private isAvoided(ip: string): boolean {
    return this.address.avoid?.includes(ip) ?? false;
  }

  private fail(error: unknown): void {
    if (this.isOver) return;
    this.stop();
    this.host.failed(error);
  }
}

interface DenoRuntime {
  permissions: { querySync(permission: { name: string }): { state: string } };
}

/** Deno's `--allow-net=NAME` covers only the addresses that `net.connect` resolves by itself. */
function mustConnectByName(): boolean {
  const { Deno } = globalThis as { Deno?: DenoRuntime };
  return Deno !== undefined && Deno.permissions.querySync({ name: 'net' }).state !== 'granted';
}

/** Keeps the resolver's order within each family, so that one broken family delays the other once. */
function alternateFamilies(found: readonly LookupAddress[]): string[] {
  const first = found.filter(({ family }) => family === found[0]?.family);
  const second = found.filter((entry) => !first.includes(entry));
  const pairs = found.flatMap((_entry, index) => [first[index], second[index]]);
  return [...new Set(pairs.flatMap((entry) => entry?.address ?? []))];
}

/** Returns one error that names what each address failed with. */
function combined(errors: readonly LinkError[]): LinkError {
  const [first] = errors;
  if (first === undefined) return linkError('The host name has no address', 'ENOTFOUND');
  if (errors.length === 1) return first;
  const message = errors.map((error) => error.message).join('; ');
  return linkError(message, first.code, new AggregateError(errors));
}
