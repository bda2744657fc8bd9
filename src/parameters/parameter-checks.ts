/** The rule for each connection parameter. No message shows a string, which may hold a password. */
import {
  flag,
  integer,
  nullable,
  plainObject,
  positiveSeconds,
  seconds,
  text,
  wrongType,
} from '../base/checks.js';
import { isFromObjectPrototype, ownProperties, type Check } from '../base/keywords.js';
import {
  recoverySetting,
  type ConnectionSettings,
  type HeartbeatChooser,
  type TcpOptions,
} from './connection-keywords.js';
import { ownCredentials, type CredentialsProvider } from './credentials.js';
import { deepCopy } from '../codec/field-value.js';
import { SSLOptions } from './ssl-options.js';

const IPV6 = /^[\da-f.]*:[\da-f.]*:[\da-f:.]*(%[\w.-]+)?$/i;

/** The error for an address that is not there, which must never be taken to mean localhost. */
export function missingAddress(subject: string, state: 'undefined' | 'empty'): TypeError {
  return new TypeError(
    `${subject} is ${state}. Is an environment variable not set? ` +
      'To connect to localhost, name it or leave the address out.',
  );
}

function host(value: unknown, name: string): string {
  const clean = text(value, name)
    .trim()
    .replace(/^\[(.*)\]$/, '$1');
  if (clean === '') throw missingAddress(`'${name}'`, 'empty');
  // A template literal writes an unset variable like this.
  if (clean === 'undefined') throw missingAddress(`'${name}'`, 'undefined');
  if (/[/@]/.test(clean)) {
    throw new RangeError(
      `'${name}' must be a name or an address. For a URL, use new URLParameters(url).`,
    );
  }
  if (clean.includes(',')) {
    throw new RangeError(
      `'${name}' must be one host. For several, connect with a list of parameters.`,
    );
  }
  if (clean.includes(':') && !IPV6.test(clean)) {
    throw new RangeError(`'${name}' must not include a port. Give that as 'port'.`);
  }
  if (/[$<{]/.test(clean)) {
    throw new RangeError(`'${name}' holds a placeholder that was never filled in`);
  }
  if (/\p{C}/u.test(clean)) throw new RangeError(`'${name}' holds an invisible character`);
  if (/[\s"'?#[\]\\]/.test(clean)) {
    throw new RangeError(`'${name}' must be a name or an address, with no spaces or quotes`);
  }
  return clean;
}

function port(value: unknown, name: string): number {
  if (typeof value === 'string' && !/^\s*\d+\s*$/.test(value)) {
    throw new RangeError(`'${name}' must be a number, or a string of digits`);
  }
  return integer(1, 65535)(typeof value === 'string' ? Number(value) : value, name);
}

function sslOptions(value: unknown, name: string): SSLOptions {
  if (!(value instanceof SSLOptions)) {
    throw wrongType(name, 'an SSLOptions, such as new SSLOptions({ ca })', value);
  }
  return new SSLOptions(value.context, value.server_hostname);
}

function tcpOptions(value: unknown, name: string): TcpOptions {
  const options = { ...plainObject(value, name) };
  const idle = ownProperties(options)['TCP_KEEPIDLE'];
  if (idle !== undefined) integer(1, 32767)(idle, `${name}.TCP_KEEPIDLE`);
  return options;
}

function isCredentialsClass(value: object): boolean {
  return 'TYPE' in value && !isFromObjectPrototype(value, 'TYPE');
}

function webSocketPath(value: unknown, name: string): string {
  const path = text(value, name).trim();
  return path.startsWith('/') ? path : `/${path}`;
}

/** In positional order. Each check returns a copy that shares nothing changeable with its input. */
export const PARAMETER_CHECKS: {
  [Name in keyof ConnectionSettings]: Check<ConnectionSettings[Name]>;
} = {
  host,
  port,
  virtual_host: text,
  credentials: (value, name) =>
    // A credentials class that was not instantiated is a function too, but no provider.
    typeof value === 'function' && !isCredentialsClass(value)
      ? (value as CredentialsProvider)
      : ownCredentials(value, name),
  channel_max: integer(1, 65535),
  frame_max: integer(4096, 131072),
  heartbeat: nullable((value, name) =>
    typeof value === 'function' ? (value as HeartbeatChooser) : integer(0, 65535)(value, name),
  ),
  ssl_options: nullable(sslOptions),
  connection_attempts: (value, name) =>
    value === Infinity ? value : integer(1, Number.MAX_SAFE_INTEGER)(value, name),
  retry_delay: seconds,
  socket_timeout: nullable(positiveSeconds),
  stack_timeout: nullable(positiveSeconds),
  locale: text,
  blocked_connection_timeout: nullable(seconds),
  client_properties: nullable((value, name) => deepCopy(plainObject(value, name))),
  tcp_options: nullable(tcpOptions),
  connection_name: nullable(text),
  io_thread: flag,
  max_buffered_bytes: integer(1, Number.MAX_SAFE_INTEGER),
  recovery: nullable(recoverySetting),
  websocket_path: nullable(webSocketPath),
};
