import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import * as pika from 'pika-ts';
import { describeBothApis, takeOne } from '../../support/both-apis.js';
import { failureOf, useStage, vhost } from '../../support/stage.js';
import { tls } from '../../support/broker.js';
import { startListener } from '../../support/odd-listener.js';

const { exceptions, SSLOptions } = pika;
const { ca } = tls;

useStage();
beforeAll(() => vhost.allow_certificate_user());

describeBothApis((api) => {
  test('a certificate from an unknown authority is refused by default', async () => {
    const error = await failureOf(() => api.connect(vhost.tls_url));
    expect(error).toBeInstanceOf(exceptions.AMQPConnectionError);
    expect(error.message).toContain('new SSLOptions({ ca })');
  });

  test('a certificate for another name is refused', async () => {
    const ssl_options = new SSLOptions({ ca }, 'other.test');
    const error = await failureOf(() => api.connect(vhost.tls_url, { ssl_options }));
    expect(error.cause.code).toBe('ERR_TLS_CERT_ALTNAME_INVALID');
    expect(error.message).toContain('server_hostname');
  });

  // A wrong passphrase gives such bytes now and then, in place of a failure to decrypt.
  test('a key whose bytes are no key gets the hint about its passphrase', async () => {
    const key = tls.client.key.replace(/^[^-].*\n/gm, 'AAAA\n');
    const ssl_options = new SSLOptions({ ca, cert: tls.client.cert, key });
    const error = await failureOf(() => api.connect(vhost.tls_url, { ssl_options }));
    expect(error.message).toContain('passphrase is missing or wrong');
  });

  test('large messages sent together arrive whole', async () => {
    const connection = await api.connect(vhost.tls_url, { ssl_options: new SSLOptions({ ca }) });
    const channel = await connection.channel();
    const { queue } = (await channel.queue_declare({ exclusive: true })).method;
    const bodies = Array.from({ length: 20 }, () => randomBytes(200_000));
    await Promise.all(bodies.map((body) => channel.basic_publish('', queue, body)));
    for (const body of bodies) expect((await takeOne(channel, queue)).body.equals(body)).toBe(true);
  });

  test('SNI is sent for a name, never for an address, and can be overridden', async () => {
    const peer = await startListener({ tls: tls.server, relayTo: vhost.port });
    const places = [
      ['localhost', null],
      ['127.0.0.1', null],
      ['127.0.0.1', 'localhost'],
    ] as const;
    for (const [host, name] of places) {
      const ssl_options = new SSLOptions({ ca }, name);
      await (
        await api.connect({ host, port: peer.port, virtual_host: vhost.name, ssl_options })
      ).close();
    }
    await expect.poll(() => peer.serverNames).toEqual(['localhost', false, 'localhost']);
  });

  test("ExternalCredentials log in as the client certificate's owner", async () => {
    const credentials = new pika.ExternalCredentials();
    const ssl_options = new SSLOptions({ ca, ...tls.client });
    const channel = await (
      await api.connect(vhost.tls_url, { ssl_options, credentials })
    ).channel();
    const { queue } = (await channel.queue_declare({ exclusive: true })).method;
    // The broker takes no other user_id than that of the login.
    await channel.basic_publish('', queue, '', { properties: { user_id: tls.user } });
    expect((await takeOne(channel, queue)).properties.user_id).toBe(tls.user);
  });

  test('ExternalCredentials without a certificate are refused', async () => {
    const keywords = {
      ssl_options: new SSLOptions({ ca }),
      credentials: new pika.ExternalCredentials(),
    };
    const error = await failureOf(() => api.connect(vhost.tls_url, keywords));
    expect(error.name).toMatch(/AuthenticationError$/);
  });

  test("a URL names PEM files by pika's keys", async () => {
    const folder = mkdtempSync(join(tmpdir(), 'pika-ts-tls-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const pems = { ca_certs: ca, certfile: tls.client.cert, keyfile: tls.client.key };
    const entries = Object.entries(pems).map(([key, pem]) => {
      writeFileSync(join(folder, key), pem);
      return `'${key}': '${join(folder, key)}'`;
    });
    const url = `${vhost.tls_url}?ssl_options=${encodeURIComponent(`{${entries.join(', ')}}`)}`;
    const connection = await api.connect(url, { credentials: new pika.ExternalCredentials() });
    expect(connection.is_open).toBe(true);
  });

  test('a SecureContext works, or is refused with the remedy where a thread has the socket', async () => {
    const connect = () =>
      api.connect(vhost.tls_url, { ssl_options: new SSLOptions(createSecureContext({ ca })) });
    if (api.blocks)
      expect(String(await failureOf(connect))).toMatch(/^TypeError.*SecureContext.*\bca\b/);
    else expect((await connect()).is_open).toBe(true);
  });
});
