/** TLS options under Python's names, as a URL's `ssl_options` and pika 0.x's parameters have them. */
import { flag, nullable, text } from '../base/checks.js';
import { isPlainObject, ownProperties, unknownNameMessage } from '../base/keywords.js';
import type { CertificateRequirement } from './connection-keywords.js';
import { SSLOptions } from './ssl-options.js';

type Values = Record<string, unknown>;

const OLD_KEYS = [
  ...['ca_certs', 'cafile', 'capath', 'cadata', 'certfile', 'keyfile', 'key_password', 'ciphers'],
  ...['server_hostname', 'cert_reqs', 'verify_mode', 'ssl_version', 'server_side'],
  ...['do_handshake_on_connect', 'suppress_ragged_eofs'],
];

/** In the order of their values in Python. */
const REQUIREMENTS: CertificateRequirement[] = ['CERT_NONE', 'CERT_OPTIONAL', 'CERT_REQUIRED'];

/** Turns the keys of pika's `ssl_options` into Node's. As in pika's URLs, others are ignored. */
export function sslOptionsOf(given: Values, verifies: boolean): SSLOptions {
  const read = (...keys: string[]): string | undefined =>
    keys.map((key) => nullable(text)(given[key], `ssl_options.${key}`)).find(Boolean) ?? undefined;
  const cert = read('certfile');
  const files = withoutGaps({
    ca: read('ca_certs', 'cafile'),
    caDirectory: read('ca_path', 'capath'),
    cert,
    key: read('keyfile') ?? cert,
  });
  const context = withoutGaps({
    files: Object.keys(files).length === 0 ? undefined : files,
    ca: read('ca_data', 'cadata'),
    passphrase: read('password', 'key_password'),
    ciphers: read('ciphers'),
    rejectUnauthorized: verifies ? undefined : false,
  });
  return new SSLOptions(context, read('server_hostname'));
}

function withoutGaps<T extends object>(options: T): Partial<T> {
  return Object.fromEntries(
    Object.entries(options).filter(([, value]) => value !== undefined),
  ) as Partial<T>;
}

/** Returns the arguments of `ConnectionParameters` with pika 0.x's `ssl` folded into `ssl_options`. */
export function withoutSslFlag(args: readonly unknown[]): readonly unknown[] {
  const last = args.at(-1);
  if (!isPlainObject(last) || !Object.hasOwn(last, 'ssl')) return args;
  const { ssl, ...keywords } = last;
  if (ssl !== undefined) {
    const options = ownProperties(keywords)['ssl_options'] ?? {};
    if (!flag(ssl, 'ssl')) keywords['ssl_options'] = null;
    else if (isPlainObject(options)) keywords['ssl_options'] = fromOldKeys(ownProperties(options));
  }
  return [...args.slice(0, -1), keywords];
}

/** Python verified nothing by default. Here only an explicit `CERT_NONE` turns verification off. */
function fromOldKeys(given: Values): SSLOptions {
  const unknown = Object.keys(given).find((key) => !OLD_KEYS.includes(key));
  if (unknown !== undefined) {
    const advice = " Node's TLS options go in as new SSLOptions({ ca, cert, key }).";
    throw new TypeError(unknownNameMessage('ssl_options', unknown, OLD_KEYS) + advice);
  }
  const mode = given['cert_reqs'] ?? given['verify_mode'] ?? 'CERT_REQUIRED';
  const requirement = REQUIREMENTS.find((name, value) => mode === name || mode === value);
  if (requirement === undefined) {
    throw new RangeError(`'cert_reqs' or 'verify_mode' must be one of ${REQUIREMENTS.join(', ')}`);
  }
  return sslOptionsOf(given, requirement !== 'CERT_NONE');
}
