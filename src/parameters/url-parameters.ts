/** Takes a connection URL apart. No message shows any of it, as any part may be a stray password. */
import { optional, plainObject, wrongType } from '../base/checks.js';
import { isPlainObject, ownProperties } from '../base/keywords.js';
import type { ConnectionKeywords } from './connection-keywords.js';
import { ConnectionParameters, defaultPort, givenKeywords } from './connection-parameters.js';
import { PlainCredentials } from './credentials.js';
import { missingAddress } from './parameter-checks.js';
import { parseQuery, percentDecode } from './url-query.js';

// Node's URL class is no use here: it refuses valid AMQP URLs, and its errors show the password.
const PARTS = /^(amqps?|wss?|pyamqp|librabbitmq|rabbitmqs?):\/\/([^/?]*)([^?]*)(?:\?(.*))?$/is;
const HOST_AND_PORT = /^(\[[^\]]*\]|[^:]*)(?::(\d*))?$/;
const ENCODING_ADVICE =
  'In a user name, password or virtual host, write # as %23, / as %2F, ? as %3F and @ as %40.';

/**
 * Connection parameters from a URL: `amqp://user:password@host:5672/vhost?heartbeat=30`.
 *
 * - `amqps://` turns on verified TLS, and makes the default port 5671.
 * - Percent-encode `#`, `/`, `?` and `%` in the user name and the password, and `@` too in the
 *   virtual host. No path, `/`, `//` and `/%2F` all mean the virtual host `/`.
 * - The query sets any parameter other than the host, the port and the credentials.
 *   `client_properties`, `tcp_options`, `ssl_options` and `recovery` take a Python literal or JSON.
 * - `ssl_options` has pika's keys: `ca_certs`, `ca_path`, `ca_data`, `certfile`, `keyfile`,
 *   `password`, `ciphers` and `server_hostname`.
 * - The query also takes the keys of RabbitMQ's own URLs, such as `cacertfile` and `verify`, and
 *   amqplib's, such as `frameMax` and `keepAlive`.
 * - With `ws://` and `wss://` the path is the WebSocket's HTTP path, and the virtual host goes in
 *   the query: `wss://user:password@host/ws?virtual_host=shop`. Neither the credentials nor the
 *   query are part of the HTTP request.
 */
export class URLParameters extends ConnectionParameters {
  /**
   * Keywords override what the URL says. An undefined or empty URL is a `TypeError`. A malformed
   * one is a `RangeError`, which never shows the password.
   */
  constructor(url: string | URL, keywords?: ConnectionKeywords);
  constructor(keywords: ConnectionKeywords & { url: string | URL });
  constructor(first: unknown, keywords?: ConnectionKeywords) {
    const { url, ...overrides } = ownProperties<Record<string, unknown>>(
      isPlainObject(first)
        ? first
        : { ...optional(plainObject, {})(keywords, 'keywords'), url: first },
    );
    const given = givenKeywords([overrides]);
    super({ ...parseUrl(url, given), ...given });
    if (new.target === URLParameters) Object.preventExtensions(this);
  }
}

/** True also for a `URL` from another realm. */
export function isURL(value: unknown): value is URL {
  return Object.prototype.toString.call(value) === '[object URL]';
}

/** Returns the parameters that a URL sets. `overrides` may supply a host that it lacks. */
function parseUrl(url: unknown, overrides: ConnectionKeywords): ConnectionKeywords {
  if (typeof url !== 'string' && !isURL(url)) throw wrongType('url', 'a string or a URL', url);
  const source = url.toString().trim();
  if (source === '') throw missingAddress('The URL to connect to', 'empty');
  // A template literal writes an unset variable like this.
  if (source === 'undefined') throw missingAddress('The URL to connect to', 'undefined');
  const [, scheme, authority = '', path = '', query = ''] = PARTS.exec(source) ?? [];
  if (/^["']/.test(source)) throw new RangeError('The URL has quotes around it. Leave them out.');
  if (/^[$%<{]/.test(source)) {
    throw new RangeError('The URL is a placeholder that was never filled in');
  }
  if (scheme === undefined) {
    throw new RangeError(
      'The URL must start with amqp://, amqps://, ws:// or wss://, as in amqp://user:password@host:5672/vhost',
    );
  }
  if (/[\s,;][a-z]+:\/\//i.test(authority + path)) throw severalHosts();
  if (source.includes('#')) throw new RangeError(`The URL holds a raw #. ${ENCODING_ADVICE}`);
  if (path.includes('@') || /(^|&)[^=&]*@/.test(query)) {
    throw new RangeError(`The URL holds a raw @ after the host. ${ENCODING_ADVICE}`);
  }

  const overWebSocket = /^w/i.test(scheme);
  const at = authority.lastIndexOf('@');
  const keywords = ownProperties<ConnectionKeywords>({
    ...(overWebSocket ? { websocket_path: path } : virtualHostOf(path)),
    ...hostAndPortOf(authority.slice(at + 1)),
  });
  // As in pika, a bare amqp:// is localhost. Beside a login or a port, the host has gone missing.
  const needsHost = authority !== '' || overrides.credentials !== undefined;
  if (needsHost && (keywords.host ?? overrides.host) === undefined) {
    throw missingAddress("The URL's host", 'empty');
  }
  if (at >= 0) keywords.credentials = credentialsOf(authority.slice(0, at));

  const { secure, settings } = parseQuery(query, /^(amqps|wss|rabbitmqs)$/i.test(scheme));
  if ('virtual_host' in keywords && 'virtual_host' in settings) {
    throw new RangeError('The URL gives the virtual host twice: in its path and in its query');
  }
  return { port: defaultPort(overWebSocket, secure), ...keywords, ...settings };
}

function severalHosts(): RangeError {
  return new RangeError('The URL must name one host. For several, connect with a list of URLs.');
}

function hostAndPortOf(source: string): ConnectionKeywords {
  const [, host, port = ''] = HOST_AND_PORT.exec(source) ?? [];
  if (source.includes(',')) throw severalHosts();
  if (/[$<{]/.test(source)) {
    throw new RangeError("The URL's host or port is a placeholder that was never filled in");
  }
  if (source.endsWith(':undefined')) {
    throw new RangeError("The URL's port is undefined. Is an environment variable not set?");
  }
  if (host === undefined || (port !== '' && (Number(port) < 1 || Number(port) > 65535))) {
    throw new RangeError(
      `The URL's port must be a number from 1 to 65535, and an IPv6 address needs brackets. ${ENCODING_ADVICE}`,
    );
  }
  return {
    ...(host === '' ? {} : { host: percentDecode(host, 'host').toLowerCase() }),
    ...(port === '' ? {} : { port: Number(port) }),
  };
}

function credentialsOf(userInfo: string): PlainCredentials {
  const [username = '', ...password] = userInfo.split(':');
  return new PlainCredentials(
    percentDecode(username, 'user name'),
    password.length === 0
      ? ConnectionParameters.DEFAULT_PASSWORD
      : percentDecode(password.join(':'), 'password'),
  );
}

function virtualHostOf(path: string): ConnectionKeywords {
  // Slashes at the end mean nothing: pika ignores them, and Celery writes // for the default.
  const [, name = '', ...further] = path.split('/');
  if (further.some((segment) => segment !== '')) {
    throw new RangeError(
      "The URL's path must be one virtual host, with no further slash. Write a slash in its name as %2F.",
    );
  }
  return name === '' ? {} : { virtual_host: percentDecode(name, 'virtual host') };
}
