/** Reads a body as JSON, in the encoding that its message declares. Nothing is guessed from the bytes. */
import type { Buffer } from 'node:buffer';
import { DoNotRetry } from '../base/exceptions.js';
import type { BasicProperties } from '../codec/properties.js';
import { strictText } from '../codec/utf8.js';
import { inflate } from './inflate.js';
import { parseJson } from './json.js';

/** How a body is encoded. */
interface Encoding {
  readonly compression: Parameters<typeof inflate>[0] | null;
  /** The standard name of its character set. */
  readonly charset: string;
}

const UTF8 = 'utf-8';
const LATIN1 = 'latin1';
const PLAIN: Encoding = { compression: null, charset: UTF8 };
const BYTE_ORDER_MARK = 0xfeff;

/** Throws `DoNotRetry` for a body that cannot be read. The error names the cause, and never quotes the body. */
export function readBody(properties: BasicProperties, body: Buffer): unknown {
  const { compression, charset } = encodingOf(properties);
  const bytes = compression === null || body.length === 0 ? body : inflate(compression, body);
  if (bytes.length === 0) throw new DoNotRetry('The body is empty');
  const text = charset === UTF8 ? strictText(bytes, 0, bytes.length) : decodeText(charset, bytes);
  if (text === null) throw new DoNotRetry(`The body is not ${charset.toUpperCase()}`);
  return parseJson(text.charCodeAt(0) === BYTE_ORDER_MARK ? text.slice(1) : text);
}

/** Celery puts a character set in `content_encoding`. Spring adds it to the compression: `gzip, UTF-8` or `gzip:UTF-8`. */
function encodingOf({ content_type, content_encoding }: BasicProperties): Encoding {
  let { compression, charset } = PLAIN;
  const names = content_encoding
    ?.toLowerCase()
    .replace('x-gzip', 'gzip')
    .split(/[,:\s]+/);
  for (const name of names ?? []) {
    if (name === 'gzip' || name === 'deflate' || name === 'br') {
      if (compression !== null) throw new DoNotRetry('The body is compressed more than once');
      compression = name;
    } else if (name !== '' && name !== 'identity' && name !== 'binary') charset = charsetOf(name);
  }
  const parameter = /;\s*charset\s*=\s*["']?([^"';\s]+)/i.exec(content_type ?? '')?.[1];
  return {
    compression,
    charset: parameter === undefined ? charset : charsetOf(parameter.toLowerCase()),
  };
}

function charsetOf(name: string): string {
  // `TextDecoder` would take ASCII and Latin-1 for Windows-1252, and UTF-16 for its little-endian form.
  if (name === UTF8 || name === 'ascii' || name === 'us-ascii') return UTF8;
  // Python spells them `utf_8`, `utf-8-sig`, `utf-16-le` and `latin-1` too.
  const label = name
    .replace(/^utf[-_]?(8|16)(?:[-_]?(le|be)|[-_]sig)?$/, 'utf-$1$2')
    .replace(/^latin[-_]/, 'latin');
  if (label === LATIN1 || /^iso[-_]?8859[-_]1$/.test(label)) return LATIN1;
  if (label === 'utf-16') return label;
  try {
    return new TextDecoder(label).encoding;
  } catch {
    throw new DoNotRetry(`The body has the unknown encoding ${JSON.stringify(name)}`);
  }
}

/** Returns `null` for bytes that the character set does not have. */
function decodeText(charset: string, bytes: Buffer): string | null {
  if (charset === LATIN1) return bytes.toString(LATIN1);
  // UTF-16 begins with a mark that gives its byte order.
  const isBigEndian = charset === 'utf-16' && bytes[0] === 0xfe && bytes[1] === 0xff;
  const decoder = new TextDecoder(isBigEndian ? 'utf-16be' : charset, { fatal: true });
  try {
    // Without `stream`, some versions of Node read Windows-1252 as Latin-1, and lose the euro sign.
    return decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch {
    return null;
  }
}
