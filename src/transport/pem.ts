/** Reads PEM as it comes out of a variable or a file. No message shows any of it: it may be a key. */
import { Buffer } from 'node:buffer';

/** The TLS options that take PEM, and how the label of a block that each can use ends. */
export const PEM_LABELS = {
  ca: 'CERTIFICATE',
  cert: 'CERTIFICATE',
  key: 'PRIVATE KEY',
  crl: 'CRL',
};

export type PemOption = keyof typeof PEM_LABELS;

const BEGIN = '-----BEGIN';
const BLOCK = /-----BEGIN ([A-Z\d ]+)-----((?:(?!-----).)*)-----END \1-----/gs;
/** What a key has before its base64, if it is encrypted in OpenSSL's older format. */
const ENCRYPTION = /^Proc-Type:4,ENCRYPTEDDEK-Info:((?:DES[^,]*,.{16})|[^,]*,.{32})/;
/** A line break written as `\n`, and what else quoting, indenting or escaping adds to base64. */
const LAYOUT = /\\+[nrt]|[\s"'\\]/g;
/** Some JSON writers escape `+` or `=` by its number, as in `\u002B`. */
const ASCII_ESCAPE = /\\+u00([0-7][A-Fa-f\d])/g;
const BASE64 = /^[A-Za-z\d+/]+={0,2}$/;

/**
 * Returns the blocks of `source` in the one layout that OpenSSL reads. It throws a `RangeError`
 * about `subject` if none is usable, since Node would ignore such a `ca` and distrust the broker.
 */
export function cleanPem(source: string | Uint8Array, option: PemOption, subject: string): string {
  const text = typeof source === 'string' ? source : Buffer.from(source).toString();
  const refuse = (problem: string): RangeError => new RangeError(`${subject} ${problem}`);
  if (!text.includes(BEGIN)) throw refuse(whyNotPem(text, option));

  const blocks = Array.from(text.matchAll(BLOCK), ([, label = '', body = '']) => ({ label, body }));
  if (blocks.length < text.split(BEGIN).length - 1) {
    throw refuse('has a BEGIN line with no END line. Was a value of several lines cut short?');
  }
  if (!blocks.some(({ label }) => label.endsWith(PEM_LABELS[option]))) {
    throw refuse(`must hold a ${PEM_LABELS[option]}, but its label is ${blocks[0]?.label}`);
  }
  const cleaned = blocks.map(({ label, body }) => {
    const compact = body
      .replace(ASCII_ESCAPE, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)))
      .replace(LAYOUT, '');
    const [header = '', cipher] = ENCRYPTION.exec(compact) ?? [];
    const base64 = compact.slice(header.length);
    if (!BASE64.test(base64) || base64.length % 4 !== 0) {
      throw refuse(`is damaged: its ${label} is not base64`);
    }
    const encryption =
      cipher === undefined ? '' : `Proc-Type: 4,ENCRYPTED\nDEK-Info: ${cipher}\n\n`;
    const lines = base64.replace(/.{1,64}/g, '$&\n');
    return `${BEGIN} ${label}-----\n${encryption}${lines}-----END ${label}-----\n`;
  });
  return cleaned.join('');
}

function whyNotPem(text: string, option: PemOption): string {
  if (text.trim() === '') return 'is empty';
  if (/^\W*LS0tLS1CRUdJT/.test(text)) return 'is PEM that was encoded as base64. Decode it first.';
  if (/^\W*MI[A-Za-z\d+/]{30}/.test(text)) return 'lacks the BEGIN and END lines of PEM';
  if (/^["']?\$\{?\w+\}?["']?$/.test(text)) return 'holds a placeholder that was never filled in';
  if (/[\0\ufffd]/.test(text)) return 'must be PEM text in UTF-8, and not DER, PKCS #12 or UTF-16';
  const asFile = option === 'crl' ? '' : ` A file name goes in as { files: { ${option} } }.`;
  return `must be PEM text.${asFile}`;
}
