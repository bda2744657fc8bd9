import { flag, positiveSeconds, seconds, wrongType } from '../base/checks.js';
import { isPlainObject, unknownNameMessage, type Check } from '../base/keywords.js';
import type { Credentials, CredentialsProvider } from './credentials.js';
import type { SSLOptions } from './ssl-options.js';

/** Chooses the heartbeat timeout, in seconds, from the one that the broker proposes. */
export type HeartbeatChooser = (connection: unknown, broker_value: number) => number;

/**
 * pika's socket options. Any of the three keepalive keys turns TCP keepalive on, but Node can set
 * only `TCP_KEEPIDLE`. The values of the other keys have no effect.
 */
export interface TcpOptions {
  /** Idle seconds before the first keepalive probe. Default 7200, as on Linux. */
  TCP_KEEPIDLE?: number;
  /** Only turns keepalive on. */
  TCP_KEEPINTVL?: number;
  /** Only turns keepalive on. */
  TCP_KEEPCNT?: number;
  /** Has no effect. Heartbeats detect a dead link. */
  TCP_USER_TIMEOUT?: number;
}

/** Every connection parameter, with its default. Times are in seconds. */
export interface ConnectionSettings {
  /** A name or an IP address. Default `localhost`, but an explicit `undefined` is a `TypeError`. */
  host: string;
  /** Default 5672, or 5671 when the constructor is given `ssl_options`. */
  port: number;
  /** Default `/`. */
  virtual_host: string;
  /** How to log in, or a function that is asked on each attempt. Default `guest`, `guest`. */
  credentials: Credentials | CredentialsProvider;
  /** The most channels, from 1 to 65535 (the default). The broker may lower it. */
  channel_max: number;
  /** Bytes in a frame, from 4096 to 131072 (the default). On RabbitMQ 4.1+, less than 8192 is raised to that. */
  frame_max: number;
  /** The heartbeat timeout. 0 turns heartbeats off; `null`, the default, takes the broker's. */
  heartbeat: number | HeartbeatChooser | null;
  /** Turns TLS on. Default `null`. */
  ssl_options: SSLOptions | null;
  /** How often each host is tried when first connecting. Default 1. */
  connection_attempts: number;
  /** The pause between those attempts. Default 2. */
  retry_delay: number;
  /** The limit for the TCP connect, or `null` for none. Default 10. */
  socket_timeout: number | null;
  /** The limit for TCP, TLS and the AMQP handshake together, or `null` for none. Default 15. */
  stack_timeout: number | null;
  /** Default `en_US`. */
  locale: string;
  /** How long the broker may block publishing before the connection is dropped. Default `null`. */
  blocked_connection_timeout: number | null;
  /** Merged into the properties that describe this client to the broker. Default `null`. */
  client_properties: Record<string, unknown> | null;
  /** TCP keepalive. Default `null`. */
  tcp_options: TcpOptions | null;
  /** The name that the broker's management UI shows. Default `null`. */
  connection_name: string | null;
  /** Whether `connect()` keeps heartbeats going on a thread while your code is busy. Default `false`. */
  io_thread: boolean;
  /** The most bytes of publishes that may wait to be sent. Default 256 MiB. */
  max_buffered_bytes: number;
  /** Whether a lost connection is recovered. `null`, the default, means only with `connect()`. */
  recovery: boolean | RecoveryOptions | null;
  /** The HTTP path of a WebSocket to connect through, such as `/ws`. Default `null`: TCP. */
  websocket_path: string | null;
}

/** The keywords of `ConnectionParameters`: any of its parameters. */
export interface ConnectionKeywords extends Partial<Omit<ConnectionSettings, 'port'>> {
  /** A number, or its digits. Default 5672, or 5671 with `ssl_options`. */
  port?: number | string;
  /** pika 0.x's name for `heartbeat`. */
  heartbeat_interval?: ConnectionSettings['heartbeat'];
}

/** Python's `ssl.CERT_NONE` and its kin, by name or by value. */
export type CertificateRequirement = 'CERT_NONE' | 'CERT_OPTIONAL' | 'CERT_REQUIRED' | 0 | 1 | 2;

/** pika 0.x's `ssl_options`: the keywords of Python's `ssl.wrap_socket`, or of 0.x's `SSLOptions`. */
export interface OldSSLOptions {
  /** A PEM file of the authorities to trust. */
  ca_certs?: string | null;
  /** The same as `ca_certs`. */
  cafile?: string | null;
  /** A directory of such files. */
  capath?: string | null;
  /** The authorities as PEM text. */
  cadata?: string | null;
  /** A PEM file with the client's certificate. */
  certfile?: string | null;
  /** A PEM file with its key. Default: `certfile`. */
  keyfile?: string | null;
  /** The key's passphrase. */
  key_password?: string | null;
  /** OpenSSL's list of ciphers. */
  ciphers?: string | null;
  /** The name that the certificate must match. Default: the host. */
  server_hostname?: string | null;
  /** Unlike in Python, the broker's certificate is verified unless this is `'CERT_NONE'`. */
  cert_reqs?: CertificateRequirement;
  /** The same as `cert_reqs`. */
  verify_mode?: CertificateRequirement;
  /** Has no effect: Node negotiates TLS 1.2 or later. */
  ssl_version?: string | number;
  /** Has no effect. */
  server_side?: false;
  /** Has no effect. */
  do_handshake_on_connect?: boolean;
  /** Has no effect. */
  suppress_ragged_eofs?: boolean;
}

/** The keywords of `new ConnectionParameters()`, which also takes pika 0.x's for TLS. */
export interface ParameterKeywords extends Omit<ConnectionKeywords, 'ssl_options'> {
  /** pika 0.x's switch for TLS. With `false`, `ssl_options` is ignored. */
  ssl?: boolean;
  /** Turns TLS on. A plain object is pika 0.x's form, and needs `ssl` beside it. */
  ssl_options?: SSLOptions | OldSSLOptions | null;
}

type Positional<Names extends readonly (keyof ConnectionKeywords)[]> = {
  [Slot in keyof Names]: ConnectionKeywords[Names[Slot]];
};

/** Each prefix of `Names` by position, followed by the remaining parameters as keywords. */
type PrefixThenKeywords<Names extends readonly (keyof ConnectionKeywords)[]> =
  | [
      ...positional: Positional<Names>,
      keywords?: Omit<
        ParameterKeywords,
        'host' | 'port' | 'virtual_host' | 'credentials' | 'channel_max' | Names[number]
      >,
    ]
  | (Names extends readonly [...infer Shorter extends (keyof ConnectionKeywords)[], unknown]
      ? PrefixThenKeywords<Shorter>
      : never);

/** The arguments of `ConnectionParameters` after `channel_max`: any by position, then keywords. */
export type LaterConnectionArguments = PrefixThenKeywords<
  [
    frame_max: 'frame_max',
    heartbeat: 'heartbeat',
    ssl_options: 'ssl_options',
    connection_attempts: 'connection_attempts',
    retry_delay: 'retry_delay',
    socket_timeout: 'socket_timeout',
    stack_timeout: 'stack_timeout',
    locale: 'locale',
    blocked_connection_timeout: 'blocked_connection_timeout',
    client_properties: 'client_properties',
    tcp_options: 'tcp_options',
  ]
>;

/** How a lost connection is recovered. */
export interface RecoveryOptions {
  /** Whether to send again what was unconfirmed at the loss, which may duplicate it. Default `false`. */
  republish?: boolean;
  /** Seconds of the first pause between attempts to reconnect. Default 0.05. */
  initial_delay?: number;
  /** Seconds that the pause between attempts grows to. Default 5. */
  max_delay?: number;
  /** Seconds that a blocking call waits for a recovery. Default 60. */
  outage_timeout?: number;
  /**
   * Seconds that a recovery waits for one request while the broker answers others. Default 1.5.
   * Above 10, it is also how long a `Consumer` waits for a holding queue.
   */
  stall_timeout?: number;
}

/** What applies where {@link RecoveryOptions} says nothing. */
export const DEFAULT_RECOVERY: Readonly<Required<RecoveryOptions>> = {
  republish: false,
  initial_delay: 0.05,
  max_delay: 5,
  outage_timeout: 60,
  stall_timeout: 1.5,
};

const CHECKS = new Map<string, Check<unknown>>([
  ['republish', flag],
  ['initial_delay', positiveSeconds],
  ['max_delay', positiveSeconds],
  ['outage_timeout', seconds],
  ['stall_timeout', positiveSeconds],
]);

/** Checks the `recovery` parameter, and returns a copy. */
export function recoverySetting(value: unknown, name: string): boolean | RecoveryOptions {
  if (typeof value === 'boolean') return value;
  if (!isPlainObject(value)) throw wrongType(name, 'a boolean or recovery options', value);
  const options: Record<string, unknown> = {};
  for (const [option, given] of Object.entries(value)) {
    const check = CHECKS.get(option);
    if (check === undefined)
      throw new TypeError(unknownNameMessage(name, option, [...CHECKS.keys()]));
    if (given !== undefined) options[option] = check(given, `${name}.${option}`);
  }
  return options;
}

/** Idle seconds before TCP keepalive probes, if they are on and no time is given. */
export const DEFAULT_KEEPIDLE = 7200;
