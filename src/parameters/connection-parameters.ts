import { defineProperty, inspectAsString } from '../base/inspect.js';
import { isPlainObject, ownProperties, Signature } from '../base/keywords.js';
import type {
  LaterConnectionArguments,
  ConnectionKeywords,
  ConnectionSettings,
  ParameterKeywords,
} from './connection-keywords.js';
import { PlainCredentials } from './credentials.js';
import { missingAddress, PARAMETER_CHECKS } from './parameter-checks.js';
import { withoutSslFlag } from './python-tls.js';

type Name = keyof ConnectionSettings;

const NAMES = Object.keys(PARAMETER_CHECKS) as Name[];
const SIGNATURE = new Signature('ConnectionParameters', PARAMETER_CHECKS, 'connection_name');

/** Returns the parameters that a call's arguments set, under their current names, and unchecked. */
export function givenKeywords(args: readonly unknown[]): ConnectionKeywords {
  const values = SIGNATURE.arrange(args);
  const entries = NAMES.map((name, slot) => [name, values[slot]] as const);
  return ownProperties(Object.fromEntries(entries.filter(([, value]) => value !== undefined)));
}

/** Whether the arguments have a place for the host, by position or as a keyword. */
function mentionsHost(args: readonly unknown[]): boolean {
  const [first] = args;
  return isPlainObject(first) ? Object.hasOwn(first, 'host') : args.length > 0;
}

/** Returns every parameter's value, as keywords. */
export function keywordsOf(parameters: ConnectionParameters): ConnectionKeywords {
  return Object.fromEntries(NAMES.map((name) => [name, parameters[name]]));
}

// The class defines these properties in loops. As in Python, an instance has the class's constants.
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging
export interface ConnectionParameters
  extends ConnectionSettings, Omit<typeof ConnectionParameters, 'prototype'> {}

/**
 * Where and how to connect. Each parameter is also a property that checks what it is set to: a
 * wrong type is a `TypeError`, and a value out of range a `RangeError`. A connection works on its
 * own copy. The password never shows in `console.log`, in a string or in JSON.
 *
 * @example
 * new ConnectionParameters('broker', 5672, '/', new PlainCredentials('app', password), { heartbeat: 30 });
 */
// eslint-disable-next-line @typescript-eslint/no-unsafe-declaration-merging
export class ConnectionParameters {
  /** The default `host`. */
  static readonly DEFAULT_HOST = 'localhost';
  /** The default `port` without TLS. */
  static readonly DEFAULT_PORT = 5672;
  /** The default `port` with TLS. */
  static readonly DEFAULT_SSL_PORT = 5671;
  /** The default `virtual_host`. */
  static readonly DEFAULT_VIRTUAL_HOST = '/';
  /** The default user. */
  static readonly DEFAULT_USERNAME = 'guest';
  /** The default user's password. */
  static readonly DEFAULT_PASSWORD = 'guest';
  /** The default `credentials`. */
  static readonly DEFAULT_CREDENTIALS: PlainCredentials = new PlainCredentials(
    this.DEFAULT_USERNAME,
    this.DEFAULT_PASSWORD,
  );
  /** The default `channel_max`. */
  static readonly DEFAULT_CHANNEL_MAX = 65535;
  /** The default `frame_max`. */
  static readonly DEFAULT_FRAME_MAX = 131072;
  /** The default `heartbeat`. */
  static readonly DEFAULT_HEARTBEAT_TIMEOUT = null;
  /** TLS is off by default. */
  static readonly DEFAULT_SSL = false;
  /** The default `ssl_options`. */
  static readonly DEFAULT_SSL_OPTIONS = null;
  /** The default `connection_attempts`. */
  static readonly DEFAULT_CONNECTION_ATTEMPTS = 1;
  /** The default `retry_delay`. */
  static readonly DEFAULT_RETRY_DELAY = 2;
  /** The default `socket_timeout`. */
  static readonly DEFAULT_SOCKET_TIMEOUT = 10;
  /** The default `stack_timeout`. */
  static readonly DEFAULT_STACK_TIMEOUT = 15;
  /** The default `locale`. */
  static readonly DEFAULT_LOCALE = 'en_US';
  /** The default `blocked_connection_timeout`. */
  static readonly DEFAULT_BLOCKED_CONNECTION_TIMEOUT = null;
  /** The default `client_properties`. */
  static readonly DEFAULT_CLIENT_PROPERTIES = null;
  /** The default `tcp_options`. */
  static readonly DEFAULT_TCP_OPTIONS = null;
  /** The default `max_buffered_bytes`. */
  static readonly DEFAULT_MAX_BUFFERED_BYTES: number = 256 * 1024 * 1024;

  readonly #values: Partial<Record<Name, unknown>> = {};

  static {
    for (const name of NAMES) {
      defineProperty(this.prototype, name, {
        get(this: ConnectionParameters): unknown {
          return this.#values[name];
        },
        set(this: ConnectionParameters, value: unknown): void {
          this.#values[name] = PARAMETER_CHECKS[name](value, name);
        },
      });
    }
    for (const [name, value] of Object.entries<unknown>({ ...this })) {
      defineProperty(this.prototype, name, { value, writable: true });
    }
    inspectAsString(this.prototype);
  }

  /**
   * Takes any of the parameters as keywords. An unknown keyword is a `TypeError`, and so is a
   * `host` that is empty or explicitly `undefined`.
   */
  constructor(host?: string | ParameterKeywords);
  /** Takes pika's parameters in pika's order, as many as you like, and then the rest as keywords. */
  constructor(
    host: string | undefined,
    port: number | string | undefined | Omit<ParameterKeywords, 'host'>,
  );
  constructor(
    host: string | undefined,
    port: number | string | undefined,
    virtual_host: string | undefined | Omit<ParameterKeywords, 'host' | 'port'>,
  );
  constructor(
    host: string | undefined,
    port: number | string | undefined,
    virtual_host: string | undefined,
    credentials:
      ConnectionKeywords['credentials'] | Omit<ParameterKeywords, 'host' | 'port' | 'virtual_host'>,
  );
  constructor(
    host: string | undefined,
    port: number | string | undefined,
    virtual_host: string | undefined,
    credentials: ConnectionKeywords['credentials'],
    channel_max:
      | ConnectionKeywords['channel_max']
      | Omit<ParameterKeywords, 'host' | 'port' | 'virtual_host' | 'credentials'>,
    ...rest: LaterConnectionArguments
  );
  constructor(...args: unknown[]) {
    const given = givenKeywords(withoutSslFlag(args));
    if (given.host === undefined && mentionsHost(args)) throw missingAddress("'host'", 'undefined');
    const port = defaultPort(typeof given.websocket_path === 'string', Boolean(given.ssl_options));
    Object.assign(this, defaults(), { port }, given);
    // As in pika, a misspelt property cannot be set, except on a subclass.
    if (new.target === ConnectionParameters) Object.preventExtensions(this);
  }

  /** Python's `==`, which looks at the host and the port only. */
  equals(other: unknown): boolean {
    return (
      other instanceof ConnectionParameters && other.host === this.host && other.port === this.port
    );
  }

  /** The host, the port, the virtual host, and whether TLS is on. */
  toString(): string {
    const ssl = String(this.ssl_options !== null);
    return `<${this.constructor.name} host=${this.host} port=${this.port} virtual_host=${this.virtual_host} ssl=${ssl}>`;
  }

  /** Every parameter, with only the mechanism and the user's name of the credentials. */
  toJSON(): Record<string, unknown> {
    const { credentials } = this;
    return {
      ...keywordsOf(this),
      credentials:
        typeof credentials === 'function'
          ? undefined
          : { TYPE: credentials.TYPE, username: credentials.username },
    };
  }
}

/** Returns the port to use where none is given. */
export function defaultPort(overWebSocket: boolean, secure: boolean): number {
  if (overWebSocket) return secure ? 443 : 80;
  return secure ? ConnectionParameters.DEFAULT_SSL_PORT : ConnectionParameters.DEFAULT_PORT;
}

function defaults(): Omit<ConnectionSettings, 'port'> {
  return {
    host: ConnectionParameters.DEFAULT_HOST,
    virtual_host: ConnectionParameters.DEFAULT_VIRTUAL_HOST,
    credentials: ConnectionParameters.DEFAULT_CREDENTIALS,
    channel_max: ConnectionParameters.DEFAULT_CHANNEL_MAX,
    frame_max: ConnectionParameters.DEFAULT_FRAME_MAX,
    heartbeat: ConnectionParameters.DEFAULT_HEARTBEAT_TIMEOUT,
    ssl_options: ConnectionParameters.DEFAULT_SSL_OPTIONS,
    connection_attempts: ConnectionParameters.DEFAULT_CONNECTION_ATTEMPTS,
    retry_delay: ConnectionParameters.DEFAULT_RETRY_DELAY,
    socket_timeout: ConnectionParameters.DEFAULT_SOCKET_TIMEOUT,
    stack_timeout: ConnectionParameters.DEFAULT_STACK_TIMEOUT,
    locale: ConnectionParameters.DEFAULT_LOCALE,
    blocked_connection_timeout: ConnectionParameters.DEFAULT_BLOCKED_CONNECTION_TIMEOUT,
    client_properties: ConnectionParameters.DEFAULT_CLIENT_PROPERTIES,
    tcp_options: ConnectionParameters.DEFAULT_TCP_OPTIONS,
    connection_name: null,
    io_thread: false,
    max_buffered_bytes: ConnectionParameters.DEFAULT_MAX_BUFFERED_BYTES,
    recovery: null,
    websocket_path: null,
  };
}
