/** Turns what a user passes to connect with into what the layers below need. */
import { wrongType } from '../base/checks.js';
import { isPlainObject, ownProperties } from '../base/keywords.js';
import type { Address } from '../transport/transport.js';
import {
  DEFAULT_KEEPIDLE,
  DEFAULT_RECOVERY,
  type ConnectionKeywords,
  type RecoveryOptions,
  type TcpOptions,
} from './connection-keywords.js';
import { ConnectionParameters, givenKeywords, keywordsOf } from './connection-parameters.js';
import { missingAddress } from './parameter-checks.js';
import type { SSLOptions } from './ssl-options.js';
import { isURL, URLParameters } from './url-parameters.js';

export type { ConnectionKeywords, RecoveryOptions };

/** Where to connect: a URL, parameters, keywords, a list to try in order, or `null` for localhost. */
export type ConnectionTarget =
  | string
  | URL
  | ConnectionParameters
  | ConnectionKeywords
  | readonly (string | URL | ConnectionParameters)[]
  | null;

/**
 * Returns the address among the arguments of `connect()` or `BlockingConnection`, or `null` if there
 * are none. An explicit `undefined` is refused: it is most often an unset environment variable.
 */
export function addressArgument(args: readonly unknown[]): unknown {
  if (args.length === 0) return null;
  const [first] = args;
  if (first === undefined) throw missingAddress('The address to connect to', 'undefined');
  if (isPlainObject(first) && Object.hasOwn(first, 'parameters')) {
    if (first['parameters'] === undefined) throw missingAddress("'parameters'", 'undefined');
  }
  return first;
}

/** Returns a connection's own copies of its parameters, each with `overrides` applied. */
export function resolveTarget(
  target: unknown,
  overrides: Record<string, unknown> = {},
): ConnectionParameters[] {
  const keywords = givenKeywords([overrides]);
  const targets: unknown[] = Array.isArray(target) ? target : [target ?? {}];
  if (targets.length === 0) throw new RangeError('The list of connection parameters is empty');
  return Array.from(targets, (one, index) => {
    if (one === undefined) throw missingAddress(`Address ${index + 1} of the list`, 'undefined');
    if (typeof one === 'string' || isURL(one)) return new URLParameters(one, keywords);
    if (one instanceof ConnectionParameters) {
      return new ConnectionParameters({ ...keywordsOf(one), ...keywords });
    }
    if (!isPlainObject(one)) {
      throw wrongType('parameters', 'a URL, connection parameters, or a list of them', one);
    }
    // A `host` that is undefined in both is passed on, for the constructor to refuse.
    const hasHost = [one, overrides].some((given) => Object.hasOwn(given, 'host'));
    const unset = hasHost ? { host: undefined } : {};
    return new ConnectionParameters({ ...unset, ...givenKeywords([one]), ...keywords });
  });
}

/** Returns where a transport should connect. Throws a `RangeError` for TLS options on a WebSocket. */
export function addressOf(parameters: ConnectionParameters): Address {
  const { host, port, ssl_options, socket_timeout } = parameters;
  return {
    host,
    port,
    tls: ssl_options === null ? null : tlsOf(ssl_options),
    serverName: ssl_options?.server_hostname ?? null,
    webSocketUrl: webSocketUrlOf(parameters),
    connectTimeout: socket_timeout === null ? null : socket_timeout * 1000,
    keepAliveDelay: keepAliveDelayOf(ownProperties(parameters.tcp_options ?? {})),
  };
}

/** Returns the full recovery settings, or `null` when recovery is off. */
export function recoveryOf(
  parameters: ConnectionParameters,
  byDefault: boolean,
): Required<RecoveryOptions> | null {
  const setting = parameters.recovery ?? byDefault;
  if (setting === false) return null;
  const given = ownProperties<RecoveryOptions>(setting === true ? {} : setting);
  // If only one delay is given, the other's default is adjusted so that the first is not the longer.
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
