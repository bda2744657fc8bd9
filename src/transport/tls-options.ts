import type { Buffer } from 'node:buffer';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import type { checkServerIdentity, ConnectionOptions } from 'node:tls';
import { ownProperties } from '../base/keywords.js';
import { cleanPem, type PemOption } from './pem.js';
import type { Address } from './transport.js';

/** TLS files by path. Each connection attempt reads them anew, and fails if one cannot be read. */
export interface TlsFiles {
  /** A PEM file of the authorities to trust, in place of Node's own and besides the `ca` option. */
  ca?: string;
  /** A directory whose every file is read like {@link ca}. Its subdirectories are not searched. */
  caDirectory?: string;
  /** A PEM file with the client's certificate and its chain. It replaces the `cert` option. */
  cert?: string;
  /** A PEM file with the private key of the client's certificate. It replaces the `key` option. */
  key?: string;
}

/** Options that would send the connection somewhere other than its address. */
const REDIRECTING = new Set(['host', 'port', 'path', 'socket', 'lookup']);

/** Returns what `tls.connect` needs for `address`, other than the IP address and the port. */
export function tlsOptionsOf(
  address: Address,
  usualCheck: typeof checkServerIdentity,
): ConnectionOptions {
  const given = Object.entries(withTlsFilesRead(address).tls ?? {}).filter(
    ([name, value]) => value !== undefined && !REDIRECTING.has(name),
  );
  const { servername, ...options } = ownProperties(Object.fromEntries(given)) as ConnectionOptions;

  const name = address.serverName ?? servername ?? address.host;
  if (name !== '' && isIP(name) === 0) return { ...options, servername: name.replace(/\.$/, '') };
  // No SNI is sent for an IP address or an empty name, but the certificate must still match.
  const check = options.checkServerIdentity ?? usualCheck;
  return {
    ...options,
    checkServerIdentity: (_ip, certificate) => check(name || address.host, certificate),
  };
}

/** Returns `address` with the contents of its TLS files in place of their names. */
export function withTlsFilesRead(address: Address): Address {
  const tls = ownProperties(address.tls ?? {}) as ConnectionOptions & { files?: TlsFiles };
  if (tls.files === undefined) return address;
  readFilesInto(tls, ownProperties(tls.files));
  delete tls.files;
  return { ...address, tls: { ...tls } };
}

function readFilesInto(options: ConnectionOptions, files: TlsFiles): void {
  // The error for a missing file quotes its name, which here could be a private key.
  if (Object.values(files).some((path) => String(path).includes('-----BEGIN'))) {
    throw new Error(
      'PEM text was given as the name of a TLS file. Text goes in { ca, cert, key }.',
    );
  }
  if (files.ca !== undefined || files.caDirectory !== undefined) {
    options.ca = [
      ...[options.ca ?? []].flat(),
      ...(files.ca === undefined ? [] : [readPem(files.ca, 'ca')]),
      ...(files.caDirectory === undefined ? [] : readDirectory(files.caDirectory)),
    ];
  }
  if (files.cert !== undefined) options.cert = readPem(files.cert, 'cert');
  if (files.key !== undefined) options.key = readPem(files.key, 'key');
}

function readPem(path: string, option: PemOption): string {
  return cleanPem(readFileSync(path), option, `The TLS file '${path}'`);
}

function readDirectory(directory: string): Buffer[] {
  return readdirSync(directory)
    .map((name) => join(directory, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map((path) => readFileSync(path));
}

/** Throws a `TypeError` for a TLS option that cannot be copied to the I/O thread. */
export function assertCloneable(address: Address): void {
  for (const [name, value] of Object.entries(address.tls ?? {})) {
    if (value === undefined || (name !== 'secureContext' && isCloneable(value))) continue;
    throw new TypeError(
      `The TLS option '${name}' cannot be copied to the I/O thread, which takes no SecureContext ` +
        'and no function. Give plain options, as in new SSLOptions({ ca, cert, key }), ' +
        'or use connect() without io_thread.',
    );
  }
}

function isCloneable(value: unknown): boolean {
  try {
    structuredClone(value);
    return true;
  } catch {
    return false;
  }
}
