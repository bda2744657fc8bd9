/** The query of a connection URL. No message shows a value, which may hold a passphrase. */
import { plainObject } from '../base/checks.js';
import { ownProperties, snakeCase } from '../base/keywords.js';
import { DEFAULT_KEEPIDLE, type ConnectionKeywords } from './connection-keywords.js';
import { ConnectionParameters } from './connection-parameters.js';
import { ExternalCredentials } from './credentials.js';
import { parseLiteral } from './python-literal.js';
import { sslOptionsOf } from './python-tls.js';
import type { SSLOptions } from './ssl-options.js';

type Reader = (value: string, name: string) => unknown;
type Values = Record<string, unknown>;

/** A `connection_timeout` below this was surely meant as seconds, as some PHP clients take it. */
const SHORTEST_CONNECTION_TIMEOUT = 100;

/** Decodes once, as UTF-8. As in pika, a `%` that two hex digits do not follow stands for itself. */
export function percentDecode(encoded: string, part: string): string {
  try {
    return encoded.replace(/(?:%[\da-f]{2})+/gi, decodeURIComponent);
  } catch {
    throw new RangeError(
      `The URL's ${part} is not percent-encoded UTF-8. Write a literal % as %25.`,
    );
  }
}

function numeric(pattern: RegExp, kind: string): (value: string, name: string) => number {
  return (value, name) => {
    if (!pattern.test(value.trim())) throw new RangeError(`The URL's '${name}' must be ${kind}`);
    return Number(value);
  };
}

const whole = numeric(/^([+-]?\d+|0x[\da-f]+)$/i, 'a whole number');
const real = numeric(/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i, 'a number of seconds');
const verbatim: Reader = (value) => value;

/** Reads an upper limit. In AMQP, 0 means none, which comes to the highest that we support. */
function limit(highest: number): Reader {
  return (value, name) => Math.min(whole(value, name) || highest, highest);
}

/** Reads milliseconds, and returns seconds, or `null` for no limit. */
function connectionTimeout(value: string, name: string): number | null {
  const milliseconds = /^infinity$/i.test(value.trim()) ? 0 : whole(value, name);
  if (milliseconds === 0) return null;
  if (milliseconds >= SHORTEST_CONNECTION_TIMEOUT) return milliseconds / 1000;
  throw new RangeError(
    `The URL's '${name}' is in milliseconds, and must be at least ${SHORTEST_CONNECTION_TIMEOUT}. ` +
      "For seconds, use 'socket_timeout'.",
  );
}

function onOrOff(value: string, name: string): boolean {
  if (/^(true|1|yes|on)$/i.test(value.trim())) return true;
  if (/^(false|0|no|off)$/i.test(value.trim())) return false;
  throw new RangeError(`The URL's '${name}' must be true or false`);
}

function verify(value: string, name: string): boolean {
  if (/^(verify_peer|true|1)$/i.test(value.trim())) return true;
  if (/^(verify_none|false|0)$/i.test(value.trim())) return false;
  throw new RangeError(`The URL's '${name}' must be verify_peer or verify_none`);
}

function pikaSslOptions(value: string, name: string): SSLOptions | null {
  const literal = parseLiteral(value, name);
  return literal === null ? null : sslOptionsOf(ownProperties(plainObject(literal, name)), true);
}

/** The keys that RabbitMQ's own URLs have for TLS. */
const TLS_READERS = new Map<string, Reader>([
  ['cacertfile', verbatim],
  ['certfile', verbatim],
  ['fail_if_no_peer_cert', onOrOff], // Only a server can act on it, but URLs often have it.
  ['keyfile', verbatim],
  ['password', verbatim],
  ['server_name_indication', verbatim],
  ['verify', verify],
]);

const READERS = new Map<string, Reader>([
  ['blocked_connection_timeout', real],
  ['channel_max', limit(ConnectionParameters.DEFAULT_CHANNEL_MAX)],
  ['client_properties', parseLiteral],
  ['connection_attempts', whole],
  ['connection_name', verbatim],
  ['frame_max', limit(ConnectionParameters.DEFAULT_FRAME_MAX)],
  ['heartbeat', whole],
  ['io_thread', onOrOff],
  ['locale', verbatim],
  ['max_buffered_bytes', whole],
  ['recovery', (value, name) => (value.includes('{') ? parseLiteral : onOrOff)(value, name)],
  ['retry_delay', real],
  ['socket_timeout', real],
  ['ssl_options', pikaSslOptions],
  ['stack_timeout', real],
  ['tcp_options', parseLiteral],
  ['virtual_host', verbatim],
  // The rest are no parameters, and are translated by parseQuery.
  ['auth_mechanism', (value) => [value.trim().toUpperCase()]],
  ['connection_timeout', connectionTimeout],
  ['keep_alive', onOrOff],
  ['keep_alive_delay', whole],
  ['no_delay', onOrOff], // It is always on: the client joins small writes itself.
  ['ssl', onOrOff],
  ...TLS_READERS,
]);

/** Other clients' names for the same keys: pika 0.x's, then aio-pika's. */
const ALIASES = new Map([
  ['heartbeat_interval', 'heartbeat'],
  ['auth', 'auth_mechanism'],
  ['cafile', 'cacertfile'],
  ['name', 'connection_name'],
  ['keepalive', 'keep_alive'],
]);

/** If one of these were ignored for being empty, the password could go out in the clear. */
const TLS_SWITCHES = new Set(['ssl', 'ssl_options']);

/**
 * Returns the parameters that a query sets, not yet checked for range, and whether the default port
 * is that of TLS. `secureScheme` says whether the URL's scheme turns TLS on.
 */
export function parseQuery(
  query: string,
  secureScheme: boolean,
): { secure: boolean; settings: ConnectionKeywords } {
  const { auth_mechanism, connection_timeout, keep_alive, keep_alive_delay, ssl, ...values } =
    readValues(query);
  delete values['no_delay'];
  if (secureScheme && ssl === false) throw contradiction("'ssl' turns it off");
  const secure = secureScheme || ssl === true;
  const entries = Object.entries(values);
  const settings = ownProperties(
    Object.fromEntries(entries.filter(([key]) => !TLS_READERS.has(key))),
  );
  const tls = ownProperties(Object.fromEntries(entries.filter(([key]) => TLS_READERS.has(key))));

  settings['ssl_options'] = tlsOf(
    secure,
    settings['ssl_options'] as SSLOptions | null | undefined,
    tls,
  );
  if (auth_mechanism !== undefined && usesCertificate(auth_mechanism as string[])) {
    settings['credentials'] = new ExternalCredentials();
  }
  if (connection_timeout !== undefined) {
    if ('socket_timeout' in settings) {
      throw new RangeError("The URL gives both 'connection_timeout' and 'socket_timeout'");
    }
    const seconds = connection_timeout as number | null;
    settings['socket_timeout'] = seconds;
    // The limit for the whole attempt must not cut a longer TCP connect short.
    settings['stack_timeout'] ??=
      seconds && Math.max(seconds, ConnectionParameters.DEFAULT_STACK_TIMEOUT);
  }
  if (keep_alive === true) {
    if ('tcp_options' in settings) {
      throw new RangeError("The URL gives both 'keep_alive' and 'tcp_options'");
    }
    // The delay is in milliseconds, and 0 means the usual one.
    const seconds = Math.ceil(((keep_alive_delay ?? 0) as number) / 1000);
    settings['tcp_options'] = { TCP_KEEPIDLE: seconds || DEFAULT_KEEPIDLE };
  }
  return { secure, settings };
}

/** Reads each key of the query under its own name. As in pika, a known `key=` is ignored. */
function readValues(query: string): Values {
  const values = ownProperties<Values>({});
  for (const pair of query.split('&')) {
    const [encodedKey = '', ...rest] = pair.replaceAll('+', ' ').split('=');
    const encoded = rest.join('=');
    const key = percentDecode(encodedKey, 'query').trim();
    if (key === '' && encoded === '') continue;
    const name = ALIASES.get(snakeCase(key)) ?? snakeCase(key);
    const reader = READERS.get(name);
    if (reader === undefined) {
      // Where a password holds a raw ?, the rest of it ends up in the query.
      const shown = query.includes('@') ? '' : ` '${key}'`;
      throw new RangeError(
        `The URL has an unknown query key${shown}. Accepted: ${[...READERS.keys()].join(', ')}.`,
      );
    }
    if (rest.length === 0 || (encoded === '' && TLS_SWITCHES.has(name))) {
      throw new RangeError(`The URL's '${name}' has no value. Give it one, or leave it out.`);
    }
    if (encoded === '') continue;
    const value = reader(percentDecode(encoded, 'query'), name);
    if (!(name in values)) values[name] = value;
    else if (name === 'auth_mechanism') values[name] = [values[name], value].flat();
    else throw new RangeError(`The URL gives '${name}' twice`);
  }
  return values;
}

/** Returns the TLS options, from pika's `ssl_options` or from RabbitMQ's keys. */
function tlsOf(
  secure: boolean,
  pikaOptions: SSLOptions | null | undefined,
  keys: Values,
): SSLOptions | null {
  const [key] = Object.keys(keys);
  if (pikaOptions !== undefined) {
    if (key !== undefined) throw new RangeError(`The URL gives both 'ssl_options' and '${key}'`);
    if (secure && pikaOptions === null) throw contradiction("'ssl_options' is None");
    return pikaOptions;
  }
  if (!secure) {
    if (key === undefined) return null;
    // RabbitMQ's client would ignore the key, and send the password in the clear.
    throw new RangeError(`The URL has the TLS option '${key}', so it must start with amqps://`);
  }
  const { cacertfile, certfile, keyfile, password, server_name_indication: name } = keys;
  // With `disable`, RabbitMQ's client also stops checking the name. Only `verify` may do that here.
  const server_hostname = name === 'disable' ? undefined : name;
  const given = { ca_certs: cacertfile, certfile, keyfile, password, server_hostname };
  return sslOptionsOf(ownProperties(given), keys['verify'] !== false);
}

function contradiction(detail: string): RangeError {
  return new RangeError(`The URL turns TLS on, but its ${detail}`);
}

/** Takes the first mechanism that we have. PLAIN stands in for AMQPLAIN, which sends the same. */
function usesCertificate(mechanisms: readonly string[]): boolean {
  const first = mechanisms.find((name) => ['PLAIN', 'AMQPLAIN', 'EXTERNAL'].includes(name));
  if (first !== undefined) return first === 'EXTERNAL';
  throw new RangeError("The URL's 'auth_mechanism' must be plain, amqplain or external");
}
