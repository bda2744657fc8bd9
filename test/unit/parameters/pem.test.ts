import { createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext, rootCertificates, type SecureContextOptions } from 'node:tls';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { SSLOptions } from '../../../src/parameters/ssl-options.js';
import { makeCertificates } from '../../support/certificates.js';

const { ca, client } = makeCertificates();
const contextOf = (options: SecureContextOptions) =>
  new SSLOptions(options).context as SecureContextOptions;

const LAYOUTS: Record<string, (pem: string) => string> = {
  'a literal \\n': (pem) => pem.replaceAll('\n', '\\n'),
  'a literal \\r\\n': (pem) => pem.replaceAll('\n', '\\r\\n'),
  quotes: (pem) => `'${pem.trim()}'`,
  'JSON, twice, with escaped slashes': (pem) =>
    JSON.stringify(JSON.stringify(pem).replaceAll('/', '\\/')),
  'JSON with escapes by number': (pem) =>
    JSON.stringify(pem)
      .replaceAll('+', '\\u002B')
      .replaceAll('=', '\\u003d')
      .replaceAll('\\n', '\\u000A'),
  indentation: (pem) => pem.replace(/^/gm, '  \t'),
  'spaces for line breaks': (pem) => pem.replaceAll('\n', ' '),
  'no line breaks': (pem) => pem.replaceAll('\n', ''),
  'a byte order mark and CRLF': (pem) => `\ufeff${pem.replaceAll('\n', '\r\n')}`,
  'blank lines and a title': (pem) => `subject=CN = x\n${pem.replaceAll('\n', '\n\n')}`,
};

test.each(Object.entries(LAYOUTS))('PEM with %s is read as the original', (_name, write) => {
  const bundle = ca + client.cert;
  expect(
    contextOf({
      ca: [write(bundle)],
      cert: Buffer.from(write(client.cert)),
      key: [{ pem: write(client.key) }],
    }),
  ).toEqual({ ca: [bundle], cert: Buffer.from(client.cert), key: [{ pem: client.key }] });

  for (const type of ['sec1', 'pkcs8'] as const) {
    for (const cipher of ['aes-256-cbc', 'des-ede3-cbc']) {
      const encryption = { type, format: 'pem', cipher, passphrase: 'p' } as const;
      const key = createPrivateKey(client.key).export(encryption) as string;
      const context = contextOf({ key: write(key), passphrase: 'p' });
      expect(context.key).toBe(key);
      createSecureContext(context);
    }
  }
});

test("all of Node's own authorities are read unchanged", () => {
  const fingerprints = (pems: readonly string[]) =>
    pems.map((pem) => new X509Certificate(pem).fingerprint);
  const read = contextOf({ ca: [...rootCertificates] }).ca as string[];
  expect(fingerprints(read)).toEqual(fingerprints(rootCertificates));
});

const secret = client.key.split('\n')[1] as string;

test.each([
  ['its first line only', { key: client.key.split('\n')[0] }, 'no END line'],
  ['a second block that is cut short', { ca: ca + ca.slice(0, 99) }, 'no END line'],
  ['a lost character', { key: client.key.replace(secret, secret.slice(0, -1)) }, 'damaged'],
  ['a bare n for each line break', { ca: ca.replace('\n', 'n') }, 'damaged'],
  ['a key for a certificate', { cert: client.key }, 'must hold a CERTIFICATE, but its label is EC'],
  ['a certificate for a key', { key: client.cert }, 'must hold a PRIVATE KEY'],
  ['base64 around it', { key: btoa(client.key) }, 'Decode it first'],
  ['no armour', { ca: ca.replace(/-----.*/g, '') }, 'lacks the BEGIN and END lines'],
  ['a placeholder', { ca: '${CA_PEM}' }, 'placeholder'],
  ['DER', { ca: new X509Certificate(ca).raw }, 'not DER'],
  ['UTF-16', { ca: Buffer.from(ca, 'utf16le') }, 'UTF-16'],
  ['a file name in a list', { ca: [ca, 'ca.pem'] }, '{ files: { ca } }'],
  ['nothing', { ca: Buffer.alloc(0) }, 'is empty'],
])('PEM with %s is refused by its cause, and none of it is shown', (_name, options, cause) => {
  let error: unknown;
  try {
    contextOf(options as SecureContextOptions);
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toBeInstanceOf(RangeError);
  expect(inspect(error)).toContain(`'${Object.keys(options)[0]}'`);
  expect(inspect(error)).toContain(cause);
  expect(inspect(error)).not.toContain(secret.slice(20, 30));
});
