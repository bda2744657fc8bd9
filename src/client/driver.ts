import type { Buffer } from 'node:buffer';
import { isError } from '../base/checks.js';
import { safely } from '../base/safely.js';
import { now } from '../base/timers.js';
import type { Waiter } from '../base/waiter.js';
import { HEARTBEAT_FRAME } from '../codec/encode.js';
import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import {
  ownCredentials,
  PlainCredentials,
  type CredentialsProvider,
} from '../parameters/credentials.js';
import type { RecoveryOptions } from '../parameters/connection-keywords.js';
import { addressOf, recoveryOf } from '../parameters/resolve.js';
import type { ConnectionCore } from '../protocol/connection-core.js';
import type { Login } from '../protocol/settings.js';
import { Session, type SessionEvent, type SessionHost } from '../session/session.js';
import type { Address, Transport, TransportEvents } from '../transport/transport.js';
import { tapFrames } from './frame-log.js';
import type { Platform } from './platform.js';
import { loginOf, sessionOptions } from './session-options.js';

/** Past this many bytes of deliveries that no prefetch bounds, reading slows to a trickle. */
const BACKLOG_LIMIT = 16 * 1024 * 1024;

/** What a driver is set up with. */
export interface DriverOptions {
  readonly hosts: readonly ConnectionParameters[];
  readonly platform: Platform;
  /** The user's connection object, for a `heartbeat` function. */
  readonly connection: unknown;
  readonly notify: (event: SessionEvent) => void;
}

/** What an API does unless the program says otherwise. */
export interface ApiDefaults {
  readonly recovers: boolean;
  /** Whether it checks the link after the process was frozen. With recovery, it always does. */
  readonly pingsAfterStall: boolean;
}

/** Joins a session to a transport and a clock. Each API's adapter adds how to wait. */
export abstract class ConnectionDriver<T extends Transport = Transport> implements SessionHost {
  readonly session: Session;
  readonly recovery: Required<RecoveryOptions> | null;
  readonly platform: Platform;
  readonly notify: (event: SessionEvent) => void;
  /** The parameters of the latest attempt. */
  place: ConnectionParameters;
  protected transport: T | null = null;
  private readonly hosts: readonly ConnectionParameters[];
  /** Whether a full slab is being written, which can happen in the middle of a message. */
  private isSpilling = false;
  private isThrottled = false;
  private tapOutput: ((chunk: Buffer) => void) | null = null;

  constructor({ hosts, platform, connection, notify }: DriverOptions, defaults: ApiDefaults) {
    this.hosts = hosts;
    this.platform = platform;
    this.notify = notify;
    this.place = hosts.at(-1) as ConnectionParameters;
    // This throws now for parameters that no attempt could use.
    for (const parameters of hosts) platform.transportFor(parameters);
    const deciding = hosts.findLast(({ recovery }) => recovery !== null) ?? this.place;
    const recovery = (this.recovery = recoveryOf(deciding, defaults.recovers));
    const pings = defaults.pingsAfterStall || recovery !== null;
    const options = sessionOptions(hosts, recovery, platform.describe(), connection, pings);
    this.session = new Session(options, this);
  }

  protected abstract openTransport(address: Address, events: TransportEvents): T;

  /** Asks the user's function for credentials. */
  protected abstract ask(provider: CredentialsProvider, waiter: Waiter<unknown>): void;

  /** The transport has reported something, so there may be output or a new deadline. */
  protected abstract afterEvent(): void;

  /** Whether the connection is closed, and the program knows of all that it may have lost. */
  get hasNothingToReport(): boolean {
    return this.session.isClosed && this.session.deferred.lossOfPublishes === undefined;
  }

  now(): number {
    return now();
  }

  random(): number {
    return Math.random();
  }

  fetchLogin(host: number, waiter: Waiter<Login>): void {
    const { credentials } = this.hosts[host] as ConnectionParameters;
    if (typeof credentials !== 'function') {
      waiter.resolve(loginOf(credentials));
      return;
    }
    const reject = (thrown: unknown): void =>
      waiter.reject(
        safely(() => (isError(thrown) ? thrown : new Error(String(thrown))), null) ??
          new Error('The credentials function has failed'),
      );
    const resolve = (answer: unknown): void => {
      let login: Login;
      try {
        login = loginOf(ownCredentials(answer, "the credentials function's result"));
      } catch (error) {
        reject(error);
        return;
      }
      waiter.resolve(login);
    };
    this.ask(credentials, { resolve, reject });
  }

  dial(host: number, avoid: readonly string[], core: ConnectionCore, opened: () => void): void {
    const log = this.platform.frameLog();
    const tapInput = log && tapFrames(`${core.where} <`, log);
    this.tapOutput = log && tapFrames(`${core.where} >`, log);
    this.place = this.hosts[host] as ConnectionParameters;
    this.isThrottled = false;
    core.outbox.onFull = (): void => this.spill(core);
    this.transport = this.openTransport(
      { ...addressOf(this.place), avoid },
      {
        opened: () => {
          opened();
          this.afterEvent();
        },
        received: (chunk) => {
          tapInput?.(chunk);
          this.receive(core, chunk, this.now());
        },
        written: (byteCount) => {
          // In the middle of a message, no other call may be let through.
          if (this.isSpilling) core.outbox.written(byteCount);
          else this.session.written(core, byteCount);
          this.afterEvent();
        },
        closed: (error) => {
          log?.(`${core.where} ${error.message}`);
          core.dropped(error);
          this.afterEvent();
        },
      },
    );
  }

  peer(): { address: string; others: number } | null {
    return this.transport?.peer?.() ?? null;
  }

  connected({ heartbeatInterval }: ConnectionCore): void {
    if (heartbeatInterval < Infinity) {
      this.transport?.keepAlive?.(HEARTBEAT_FRAME, heartbeatInterval);
    }
    // A connection that may have to log in again must keep its credentials.
    if (this.recovery !== null) return;
    for (const { credentials } of this.hosts) {
      if (typeof credentials !== 'function') credentials.erase_credentials();
    }
  }

  hangUp(last: readonly Buffer[]): void {
    if (last.length > 0) this.write(last, 0);
    this.transport?.destroy();
    this.transport = null;
  }

  /** Makes `secret` the password of later logins. */
  keepSecret(secret: string): void {
    for (const { credentials } of this.hosts) {
      if (credentials instanceof PlainCredentials && credentials.password !== null) {
        credentials.password = secret;
      }
    }
  }

  /** Hands all output to the transport. */
  flush(): void {
    // A write that is done at once makes room, which can let more out.
    while (this.transport !== null) {
      const core = this.session.core as ConnectionCore;
      const chunks = core.output();
      if (chunks.length === 0) return;
      this.write(chunks, core.outbox.soleAckChannel);
    }
  }

  /** Hands input to the core. */
  protected receive(core: ConnectionCore, chunk: Buffer, now: number): void {
    core.receive(chunk, now);
    this.afterEvent();
  }

  /** Does what is due. */
  protected tick(now: number): void {
    if (this.isThrottled) this.session.core?.assumeAlive();
    this.session.tick(now);
  }

  /** Slows reading while the backlog is large, unless something is `awaited` from behind it. */
  protected pace(awaited: boolean): void {
    const limit = this.isThrottled ? BACKLOG_LIMIT / 2 : BACKLOG_LIMIT;
    const throttled =
      !awaited && this.session.memory.backlogBytes > limit && this.session.upCore !== null;
    if (throttled === this.isThrottled) return;
    this.isThrottled = throttled;
    this.transport?.throttle(throttled);
  }

  private spill(core: ConnectionCore): void {
    if (core !== this.session.core) return;
    this.isSpilling = true;
    this.write(core.outbox.take(), 0);
    this.isSpilling = false;
  }

  /** An ack that the I/O thread has not taken yet is replaced by the next one, which covers it. */
  private write(chunks: readonly Buffer[], soleAckChannel: number): void {
    const { transport } = this;
    if (this.tapOutput !== null) chunks.forEach(this.tapOutput);
    if (soleAckChannel === 0 || transport?.writeLatest === undefined) transport?.write(chunks);
    else transport.writeLatest(chunks[0] as Buffer, soleAckChannel);
  }
}
