/** From what a user passes to connect with, to what the layers below need. */
import { LONGEST_TIMER } from '../base/abort.js';
import { wrongType } from '../base/checks.js';
import { isPlainObject } from '../base/keywords.js';
import type { Address } from '../transport/transport.js';
import type { ConnectionKeywords, TcpOptions } from './connection-keywords.js';
import { ConnectionParameters, givenKeywords, keywordsOf } from './connection-parameters.js';
import { DEFAULT_RECOVERY, type RecoveryOptions } from './recovery-options.js';
import type { SSLOptions } from './ssl-options.js';
import { URLParameters } from './url-parameters.js';

export type { ConnectionKeywords, RecoveryOptions };

/** Where to connect: a URL, parameters, keywords, a list to try in order, or `null` for localhost. */
export type ConnectionTarget =
  | string
  | URL
  | ConnectionParameters
  | ConnectionKeywords
  | readonly (string | URL | ConnectionParameters)[]
  | null;

const DEFAULT_KEEPIDLE = 7200;

/**
 * Returns the address among the arguments of `connect()` or `BlockingConnection`, or `null` if there
 * are none. An explicit `undefined` is refused: it is most often an unset environment variable.
 */
export function addressArgument(args: readonly unknown[]): unknown {
  if (args.length === 0) return null;
  if (args[0] !== undefined) return args[0];
  throw new TypeError(
    'The address to connect to is undefined. Is an environment variable not set? ' +
      'To connect to localhost, pass no arguments, or null.',
  );
}

/** A connection's own copies of its parameters, each with `overrides` applied. */
export function resolveTarget(
  target: unknown,
  overrides: Record<string, unknown> = {},
): ConnectionParameters[] {
  const keywords = givenKeywords([overrides]);
  const targets: unknown[] = Array.isArray(target) ? target : [target ?? {}];
  if (targets.length === 0) throw new RangeError('The list of connection parameters is empty');
  return Array.from(targets, (one) => {
    if (typeof one === 'string' || one instanceof URL) return new URLParameters(one, keywords);
    if (one instanceof ConnectionParameters)
      return new ConnectionParameters({ ...keywordsOf(one), ...keywords });
    if (isPlainObject(one))
      return new ConnectionParameters({ ...givenKeywords([one]), ...keywords });
    throw wrongType('parameters', 'a URL, connection parameters, or a list of them', one);
  });
}

/** Where a transport should connect. Throws a `RangeError` for TLS options on a WebSocket. */
export function addressOf(parameters: ConnectionParameters): Address {
  const { host, port, ssl_options, socket_timeout } = parameters;
  const connectTimeout = (socket_timeout ?? Infinity) * 1000;
  return {
    host,
    port,
    tls: ssl_options === null ? null : tlsOf(ssl_options),
    serverName: ssl_options?.server_hostname ?? null,
    webSocketUrl: webSocketUrlOf(parameters),
    connectTimeout: connectTimeout > LONGEST_TIMER ? null : connectTimeout,
    keepAliveDelay: keepAliveDelayOf(parameters.tcp_options ?? {}),
  };
}

/** The full recovery settings, or `null` when recovery is off. */
export function recoveryOf(
  parameters: ConnectionParameters,
  byDefault: boolean,
): Required<RecoveryOptions> | null {
  const setting = parameters.recovery ?? byDefault;
  if (setting === false) return null;
  const given = setting === true ? {} : setting;
  // Where only one delay is given, the other's default yields to it.
  const max_delay =
    given.max_delay ?? Math.max(DEFAULT_RECOVERY.max_delay, given.initial_delay ?? 0);
  const initial_delay = Math.min(given.initial_delay ?? DEFAULT_RECOVERY.initial_delay, max_delay);
  return { ...DEFAULT_RECOVERY, ...given, initial_delay, max_delay };
}

function tlsOf({ context }: SSLOptions): Record<string, unknown> {
  return isPlainObject(context) ? context : { secureContext: context };
}

function webSocketUrlOf({
  host,
  port,
  ssl_options,
  websocket_path,
}: ConnectionParameters): string | null {
  if (websocket_path === null) return null;
  if (
    ssl_options !== null &&
    (Object.keys(tlsOf(ssl_options)).length > 0 || ssl_options.server_hostname !== null)
  ) {
    throw new RangeError(
      "A WebSocket takes no TLS options: it trusts what the runtime trusts. Leave out 'ssl_options', or use amqps://.",
    );
  }
  const scheme = ssl_options === null ? 'ws' : 'wss';
  return `${scheme}://${host.includes(':') ? `[${host}]` : host}:${port}${websocket_path}`;
}

function keepAliveDelayOf({ TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT }: TcpOptions): number | null {
  if ((TCP_KEEPIDLE ?? TCP_KEEPINTVL ?? TCP_KEEPCNT) === undefined) return null;
  return (TCP_KEEPIDLE ?? DEFAULT_KEEPIDLE) * 1000;
}
