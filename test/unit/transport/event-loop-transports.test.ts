import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createSecureContext, createServer, type TlsOptions } from 'node:tls';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { assertCloneable } from '../../../src/transport/tls-options.js';
import { openThreadTransport } from '../../../src/transport/io-thread/watched-transport.js';
import { explained, type Address } from '../../../src/transport/transport.js';
import { openSocket } from '../../../src/transport/socket.js';
import { closedPort, listen, serve, serveEcho } from './loopback.js';
import { address, Recorder, unevenChunks } from './recorder.js';

const MiB = 1024 * 1024;
const folder = mkdtempSync(join(tmpdir(), 'pika-tls-'));
const files = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
const request =
  'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext ' +
  'subjectAltName=DNS:localhost,DNS:broker.test,IP:127.0.0.1';
execFileSync('openssl', [...request.split(' '), '-out', files.cert, '-keyout', files.key], {
  stdio: 'pipe',
});
const ca = readFileSync(files.cert);
afterAll(() => {
  rmSync(folder, { recursive: true });
});

/** Answers with the server name that the client sent. */
const serveTls = (options: TlsOptions = {}) =>
  listen(
    createServer({ cert: ca, key: readFileSync(files.key), ...options }, (socket) =>
      socket.end(`SNI ${String((socket as { servername?: unknown }).servername)}`),
    ),
  );

const serveTlsEcho = () =>
  listen(createServer({ cert: ca, key: readFileSync(files.key) }, (socket) => socket.pipe(socket)));

describe.each([
  ['openSocket', openSocket],
  ['openThreadTransport', openThreadTransport],
])('%s', (_name, openTransport) => {
  function open(target: Address) {
    const events = new Recorder();
    const transport = openTransport(target, events);
    onTestFinished(() => {
      transport.destroy();
    });
    expect([events.isOpen, events.error]).toEqual([false, undefined]);
    return { events, transport };
  }

  async function untilClosed(target: Address) {
    const { events } = open(target);
    await expect.poll(() => events.error).toBeDefined();
    return events;
  }

  test('moves many times its buffers both ways, in order', async () => {
    const { events, transport } = open(address(await serveEcho()));
    await expect.poll(() => events.isOpen).toBe(true);
    const chunks = unevenChunks(12 * MiB);
    transport.write(chunks.slice(0, 3));
    transport.write(chunks.slice(3));
    await expect
      .poll(() => [events.receivedBytes, events.writtenBytes])
      .toEqual([12 * MiB, 12 * MiB]);
    expect(Buffer.concat(events.chunks).equals(Buffer.concat(chunks))).toBe(true);
  });

  test.each([
    ['TCP', serveEcho, null],
    ['TLS', serveTlsEcho, { ca }],
  ])('is done with memory that it reports as written, over %s', async (_kind, start, tls) => {
    const { events, transport } = open(address(await start(), { tls }));
    await expect.poll(() => events.isOpen).toBe(true);
    const chunks = unevenChunks(8 * MiB);
    const memory = Buffer.concat(chunks);
    events.written = (byteCount) => {
      memory.fill(0, events.writtenBytes, (events.writtenBytes += byteCount));
    };
    let offset = 0;
    for (const { length } of chunks) transport.write([memory.subarray(offset, (offset += length))]);
    await expect
      .poll(() => [events.receivedBytes, events.writtenBytes])
      .toEqual([8 * MiB, 8 * MiB]);
    expect(Buffer.concat(events.chunks).equals(Buffer.concat(chunks))).toBe(true);
  });

  test('closes only after every byte that the peer sent', async () => {
    const events = await untilClosed(
      address(await serve((socket) => socket.end(Buffer.alloc(5 * MiB)))),
    );
    expect(events.receivedBytes).toBe(5 * MiB);
    expect(events.error?.message).toBe('The peer closed the connection');
  });

  test('reaches localhost when only IPv4 listens', async () => {
    const port = await serve((socket) => socket.end('hello'));
    expect((await untilClosed(address(port, { host: 'localhost' }))).text).toBe('hello');
  });

  test('names the address that it reached while TLS stalls, and after the end', async () => {
    let peer: Socket | undefined;
    const port = await serve((socket) => (peer = socket));
    const { events, transport } = open(address(port, { tls: { ca } }));
    await expect.poll(() => peer && transport.peer!()).toEqual({ address: '127.0.0.1', others: 0 });
    peer!.destroy();
    await expect.poll(() => events.error).toBeDefined();

    const refused = open(address(await closedPort()));
    await expect.poll(() => refused.events.error).toBeDefined();
    expect([transport.peer!()?.address, refused.transport.peer!()]).toEqual(['127.0.0.1', null]);
  });

  test('connects with a timeout beyond the range of timers', async () => {
    const port = await serve((socket) => socket.end('hello'));
    const target = address(port, { host: 'localhost', connectTimeout: 1e12 });
    expect((await untilClosed(target)).text).toBe('hello');
  });

  test('keeps the code of a refusal', async () => {
    const { error, isOpen } = await untilClosed(address(await closedPort()));
    expect([error?.code, isOpen]).toEqual(['ECONNREFUSED', false]);
    expect(error?.message).toContain('127.0.0.1');
  });

  test('holds back `written` while the peer does not read', async () => {
    let peer: Socket | undefined;
    const { events, transport } = open(address(await serve((socket) => (peer = socket))));
    await expect.poll(() => events.isOpen).toBe(true);
    transport.write(Array<Buffer>(128).fill(Buffer.alloc(MiB / 2)));
    await expect.poll(() => peer?.readableLength).toBeGreaterThan(0);
    expect(events.writtenBytes).toBeLessThan(64 * MiB);
    peer?.resume();
    await expect.poll(() => events.writtenBytes).toBe(64 * MiB);
  });

  test('delivers everything once the throttle is off', async () => {
    const port = await serve((socket) =>
      socket.once('data', () => socket.end(Buffer.alloc(32 * MiB))),
    );
    const { events, transport } = open(address(port));
    await expect.poll(() => events.isOpen).toBe(true);
    transport.throttle(true);
    transport.write([Buffer.from('go')]);
    await expect.poll(() => events.writtenBytes).toBe(2);
    expect(events.receivedBytes).toBeLessThan(32 * MiB);
    transport.throttle(false);
    await expect.poll(() => events.receivedBytes).toBe(32 * MiB);
  });

  test('sends what was written before destroy, and then reports nothing', async () => {
    let heard: string | undefined;
    const port = await serve(async (socket) => (heard = (await socket.toArray()).join('')));
    const { events, transport } = open(address(port));
    await expect.poll(() => events.isOpen).toBe(true);
    transport.write([Buffer.from('last '), Buffer.from('words')]);
    transport.destroy();
    await expect.poll(() => heard).toBe('last words');
    expect(events.error).toBeUndefined();
  });

  test.each([
    [{ host: 'localhost' }, 'SNI localhost'],
    [{ host: '127.0.0.1' }, 'SNI false'],
    [{ serverName: 'broker.test' }, 'SNI broker.test'],
    [{ host: 'localhost', serverName: '127.0.0.1' }, 'SNI false'],
    [{ host: 'localhost', tls: { ca, servername: '' } }, 'SNI false'],
    [{ tls: { files: { ca: files.cert } } }, 'SNI false'],
    [{ tls: { files: { caDirectory: folder } } }, 'SNI false'],
  ])('TLS with %j', async (changes, answer) => {
    expect((await untilClosed(address(await serveTls(), { tls: { ca }, ...changes }))).text).toBe(
      answer,
    );
  });

  test.each([
    [{ tls: {} }, 'DEPTH_ZERO_SELF_SIGNED_CERT'],
    [{ serverName: 'other.test' }, 'ERR_TLS_CERT_ALTNAME_INVALID'],
    [{ serverName: '127.0.0.2' }, 'ERR_TLS_CERT_ALTNAME_INVALID'],
    [{ tls: { cert: ca, key: 'not a key' } }, 'ERR_OSSL'],
    [{ tls: { files: { ca: join(folder, 'missing.pem') } } }, 'ENOENT'],
  ])('TLS failure %#', async (changes, code) => {
    const events = await untilClosed(address(await serveTls(), { tls: { ca }, ...changes }));
    expect(events.error?.code).toContain(code);
    expect(events.isOpen).toBe(false);
  });

  test("gives OpenSSL's reason without its trace", async () => {
    const port = await serve((socket) => socket.write('AMQP\0\0\x09\x01'));
    const { error } = await untilClosed(address(port, { tls: { ca } }));
    expect(error?.message).toMatch(/^TLS error: [a-z ]+$/);
    expect(error?.code).toMatch(/^ERR_SSL_/);
  });

  test('presents a client certificate from files', async () => {
    const port = await serveTls({ ca, requestCert: true });
    expect((await untilClosed(address(port, { tls: { ca, files } }))).text).toBe('SNI false');
    expect((await untilClosed(address(port, { tls: { ca } }))).text).toBe('');
  });

  test('keeps a key that was given as a file name out of the error', async () => {
    const tls = { ca, files: { key: readFileSync(files.key, 'utf8') } };
    const { error } = await untilClosed(address(await serveTls(), { tls }));
    expect(error?.message).toMatch(/^PEM text was given as the name of a TLS file\.[^-]*$/);
  });

  test('TLS options cannot redirect it', async () => {
    const tls = { ca, port: await closedPort(), path: join(folder, 'no.sock') };
    expect((await untilClosed(address(await serveTls(), { tls }))).text).toBe('SNI false');
  });
});

test('writeLatest replaces only the chunk just before it, and only under the same key', async () => {
  const events = new Recorder();
  // The worker takes nothing before the handshake, which needs this thread to be free.
  const transport = openThreadTransport(address(await serveTlsEcho(), { tls: { ca } }), events);
  onTestFinished(() => {
    transport.destroy();
  });
  const latest = (text: string, key: number) => transport.writeLatest!(Buffer.from(text), key);
  latest('stale', 1);
  latest('a', 1);
  latest('b', 2);
  transport.write([Buffer.from('-')]);
  latest('c', 2);
  latest('d', 2);
  await expect.poll(() => events.text).toBe('ab-d');
  latest('e', 2);
  await expect.poll(() => events.text).toBe('ab-de');
  expect(events.writtenBytes).toBe('staleab-cde'.length);
});

test.each(['path', 'signal', 'timeout'])('ignores Object.prototype.%s', async (name) => {
  const target = address(await serveEcho());
  const events = new Recorder();
  Object.defineProperty(Object.prototype, name, { value() {}, configurable: true, writable: true });
  const transport = openSocket(target, events);
  onTestFinished(() => transport.destroy());
  // The socket is made in a promise callback. Node's own server would trip over the property later.
  await Promise.resolve();
  Reflect.deleteProperty(Object.prototype, name);
  await expect.poll(() => events.error ?? events.isOpen).toBe(true);
});

test('assertCloneable names the option and the remedy', () => {
  const check = (tls: Address['tls']) => () => {
    assertCloneable(address(1, { tls }));
  };
  expect(check({ ca, files })).not.toThrow();
  expect(check({ secureContext: createSecureContext() })).toThrow(
    /'secureContext'.*\{ ca, cert, key \}/,
  );
  expect(check({ checkServerIdentity: () => undefined })).toThrow(TypeError);
});

test('an AggregateError gets the messages of its parts', () => {
  const both = Object.assign(new AggregateError([new Error('v6'), new Error('v4')]), {
    code: 'EBOTH',
  });
  expect(explained(both)).toMatchObject({ message: 'v6; v4', code: 'EBOTH' });
});

test.each([
  ['TCP', serveEcho, null],
  ['TLS', serveTlsEcho, { ca }],
])('a pause delays the next read, and loses nothing, over %s', async (_kind, start, tls) => {
  const order: string[] = [];
  const events = new (class extends Recorder {
    override received(chunk: Buffer) {
      super.received(chunk);
      order.push(String(chunk));
      if (this.chunks.length > 1) return;
      // Timers fire in the order in which they are due, however busy the machine is.
      setTimeout(() => order.push('still paused'), 50);
      transport.pauseReading!(100);
      transport.write([Buffer.from('second')]);
    }
  })();
  const transport = openSocket(address(await start(), { tls }), events);
  onTestFinished(() => transport.destroy());
  await expect.poll(() => events.isOpen).toBe(true);
  transport.write([Buffer.from('first')]);
  await expect.poll(() => order).toEqual(['first', 'still paused', 'second']);
});
