import { Buffer } from 'node:buffer';
import type { ConnectionOptions, SecureContext } from 'node:tls';
import { nullable, text, wrongType } from '../base/checks.js';
import { isPlainObject, ownProperties, Signature } from '../base/keywords.js';
import { cleanPem, PEM_LABELS, type PemOption } from '../transport/pem.js';
import type { TlsFiles } from '../transport/tls-options.js';
import { deepCopy, isBytes } from '../codec/field-value.js';

/**
 * Node's TLS options, such as `{ ca, cert, key }`, or a `SecureContext`. `files` names PEM files to
 * read on each attempt. A `BlockingConnection` takes neither a `SecureContext` nor a function.
 */
export type TlsContext = (ConnectionOptions & { files?: TlsFiles }) | SecureContext;

/** The keywords of {@link SSLOptions}. */
export interface SSLOptionsKeywords {
  /** Node's TLS options, or a `SecureContext`. */
  context?: TlsContext;
  /** The name to send as SNI, and that the certificate must match. Default: the host. */
  server_hostname?: string | null;
}

function tlsContext(value: unknown, name: string): TlsContext {
  if (value === undefined) return {};
  if (!isPlainObject(value)) {
    if (typeof value === 'object' && value !== null && Object.hasOwn(value, 'context'))
      return value;
    throw wrongType(
      name,
      "Node's TLS options, such as { ca, cert, key }, or a SecureContext",
      value,
    );
  }
  const options = ownProperties(value);
  // Node's own error for a passphrase that is a number shows the number.
  nullable(text)(options['passphrase'], 'passphrase');
  const copy = deepCopy(value);
  for (const option of Object.keys(PEM_LABELS) as PemOption[]) {
    if (options[option]) copy[option] = withCleanPem(copy[option], option);
  }
  return copy;
}

/** Node takes text, bytes, a key as `{ pem, passphrase }`, or a list of those. */
function withCleanPem(value: unknown, option: PemOption): unknown {
  if (Array.isArray(value)) return value.map((item) => withCleanPem(item, option));
  if (isPlainObject(value)) return { ...value, pem: withCleanPem(value['pem'], option) };
  if (value === '' || (typeof value !== 'string' && !isBytes(value))) return value;
  const pem = cleanPem(value, option, `The TLS option '${option}'`);
  return typeof value === 'string' ? pem : Buffer.from(pem);
}

function serverName(value: unknown, name: string): string | null {
  const trimmed = nullable(text)(value, name)?.trim() ?? '';
  return trimmed === '' ? null : trimmed;
}

const SIGNATURE = new Signature('SSLOptions', { context: tlsContext, server_hostname: serverName });

/** TLS options are a plain object too, so a lone one is the keywords only if it has `context`. */
function withContextFirst(args: readonly unknown[]): readonly unknown[] {
  const [first] = args;
  if (args.length !== 1 || !isPlainObject(first) || Object.hasOwn(first, 'context')) return args;
  const { server_hostname, ...context } = ownProperties(first);
  return [{ context, server_hostname }];
}

/**
 * Turns TLS on. The broker's certificate is verified, against Node's trusted authorities unless
 * `ca` is given. Keys and passphrases never show in `console.log` or in JSON.
 */
export class SSLOptions {
  /** The name to send as SNI, and that the certificate must match; `null` for the host. */
  server_hostname: string | null;
  #context: TlsContext;

  /** Throws a `TypeError` for a context that is neither TLS options nor a `SecureContext`. */
  constructor(context?: TlsContext, server_hostname?: string | null);
  constructor(context: TlsContext, keywords: Omit<SSLOptionsKeywords, 'context'>);
  constructor(keywords: SSLOptionsKeywords);
  constructor(...args: unknown[]) {
    const bound = SIGNATURE.bind(withContextFirst(args));
    this.#context = bound.context;
    this.server_hostname = bound.server_hostname;
  }

  /** Node's TLS options, or a `SecureContext`. */
  get context(): TlsContext {
    return this.#context;
  }

  set context(value: TlsContext) {
    this.#context = tlsContext(value, 'context');
  }
}
