import { once } from 'node:events';
import { inspect } from 'node:util';
import { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { MAX_BODY_SIZE, MAX_FRAME_SIZE } from 'pika-ts/codec';
import * as pika from 'pika-ts';
import { freePort } from '../../../src/testing/ports.js';
import { describeBothApis } from '../../support/both-apis.js';
import { failureOf, useStage, vhost } from '../../support/stage.js';
import { startListener } from '../../support/odd-listener.js';

const { exceptions } = pika;
const PASSWORD = 'hunter2-secret';

useStage();

const urlAt = (port: number, host = '127.0.0.1') => `amqp://${host}:${port}/${vhost.name}`;
const secretUrlAt = (port: number) => urlAt(port, `guest:${PASSWORD}@127.0.0.1`);

/** The class and method numbers with which a method frame's payload starts. */
const methodId = ({ INDEX }: { INDEX: number }) =>
  String.fromCharCode(0, INDEX >> 16, 0, INDEX & 0xff);

async function startHttpServer() {
  const worker = new Worker(
    `const server = require('node:http').createServer().listen(0, '127.0.0.1', () =>
      require('node:worker_threads').parentPort.postMessage(server.address().port));`,
    { eval: true, execArgv: [] },
  );
  onTestFinished(async () => void (await worker.terminate()));
  return (await once(worker, 'message'))[0] as number;
}

describeBothApis((api) => {
  /** A failure of the given class that shows the caller, and nowhere the password. */
  async function refusal(type: new () => Error, ...args: Parameters<typeof api.connect>) {
    const error = await failureOf(async function usersCode() {
      await api.connect(...args);
    });
    expect(error.constructor, error.message).toBe(type);
    expect(error.stack).toContain('usersCode');
    expect(inspect(error, { depth: 9, showHidden: true }) + JSON.stringify(error)).not.toContain(
      PASSWORD,
    );
    return error;
  }

  test('a broker that is down', async () => {
    const port = await freePort();
    const error = await refusal(exceptions.AMQPConnectionError, secretUrlAt(port));
    expect(error.message).toMatch(
      new RegExp(`127.0.0.1:${port}.*ECONNREFUSED.*Is RabbitMQ running`),
    );
    expect(error).toMatchObject({ host: '127.0.0.1', port, cause: { code: 'ECONNREFUSED' } });
  });

  test('a wrong password', async () => {
    const error = await refusal(exceptions.ProbableAuthenticationError, secretUrlAt(vhost.port));
    expect(error.message).toMatch(
      new RegExp(`as 'guest' at 127.0.0.1:${vhost.port}.*ACCESS_REFUSED`),
    );
    expect(error.reply_code).toBe(403);
  });

  test('a missing virtual host', async () => {
    const error = await refusal(exceptions.ProbableAccessDeniedError, vhost.url, {
      virtual_host: 'missing',
    });
    expect(error.message).toMatch(new RegExp(`virtual host 'missing'.*127.0.0.1:${vhost.port}`));
  });

  test('an HTTP port', async () => {
    const port = await startHttpServer();
    const error = await refusal(exceptions.IncompatibleProtocolError, secretUrlAt(port));
    expect(error.message).toMatch(/HTTP.*5672/);
  });

  test('a TLS port without TLS', async () => {
    const error = await refusal(exceptions.IncompatibleProtocolError, secretUrlAt(vhost.tls_port));
    expect(error.message).toMatch(/TLS port use amqps:/);
  });

  test('a plain port with TLS', async () => {
    const url = secretUrlAt(vhost.port).replace('amqp', 'amqps');
    const error = await refusal(exceptions.AMQPConnectionError, url);
    expect(error.message).toMatch(/does not speak TLS: use amqp:/);
  });

  test.each([
    ['the greeting', 'AMQP', exceptions.IncompatibleProtocolError],
    ['the login', 'PLAIN', exceptions.ProbableAuthenticationError],
    ['the virtual host', methodId(pika.spec.Connection.Open), exceptions.ProbableAccessDeniedError],
  ])('a peer that hangs up after %s', async (_, trigger, type) => {
    const peer = await startListener({ relayTo: vhost.port, trigger });
    await refusal(type, urlAt(peer.port));
  });

  test('a silent peer: each attempt times out, and leaves no socket', async () => {
    const peer = await startListener({});
    const keywords = { stack_timeout: 0.5, connection_attempts: 3, retry_delay: 0 };
    const error = await refusal(
      exceptions.AMQPConnectorStackTimeout,
      secretUrlAt(peer.port),
      keywords,
    );
    expect(error.message).toContain('stack_timeout');
    await expect.poll(() => peer.closed > 0 && peer.closed === peer.accepted).toBe(true);
  });

  test('a list is tried in order, and the first host that works is used', async () => {
    const [broken, good, spare] = await Promise.all([
      startListener({ trigger: 'AMQP' }),
      startListener({ relayTo: vhost.port }),
      startListener({ relayTo: vhost.port }),
    ]);
    const list = [
      urlAt(await freePort()),
      new pika.URLParameters(urlAt(broken.port)),
      secretUrlAt(vhost.port),
      urlAt(good.port),
      urlAt(spare.port),
    ];
    const connection = await api.connect(list);
    await connection.channel();
    await connection.close();
    await expect.poll(() => [broken.accepted, good.accepted, spare.accepted]).toEqual([1, 1, 0]);
  });

  test("the last entry's attempts and delay count for the list, and its error is thrown", async () => {
    const peer = await startListener({ trigger: 'AMQP' });
    const list = [
      `${urlAt(peer.port)}?connection_attempts=9`,
      `${urlAt(await freePort())}?connection_attempts=3&retry_delay=0.05`,
    ];
    const began = performance.now();
    await refusal(exceptions.AMQPConnectionError, list);
    expect(performance.now() - began).toBeGreaterThanOrEqual(100);
    await expect.poll(() => peer.closed).toBe(3);
    await refusal(RangeError, []);
  });

  test('a later attempt may succeed', async () => {
    const peer = await startListener({ relayTo: vhost.port, dropFirst: 2 });
    const connection = await api.connect(urlAt(peer.port), {
      connection_attempts: 3,
      retry_delay: 0,
    });
    expect(connection.is_open).toBe(true);
    await connection.close();
  });

  test('an IPv6 address, and localhost when only IPv4 listens', async () => {
    const peer = await startListener({ host: '::1', relayTo: vhost.port });
    for (const url of [urlAt(peer.port, '[::1]'), urlAt(vhost.port, 'localhost')]) {
      await using connection = await api.connect(url);
      expect((await connection.channel()).is_open).toBe(true);
    }
  });

  test('a login with reserved characters works, encoded in a URL as people type it', async () => {
    const [user, password] = [`${api.name}:${vhost.name}`, 'p#@/?%+ä :'];
    await vhost.add_user(user, password);
    const login = [user, password]
      .map(encodeURIComponent)
      .join(':')
      .replace('%2B', '+')
      .replace('%40', '@');
    const url = ` AMQP://${login}@LocalHost:${vhost.port}/${vhost.name}?heartbeat=0\n`;
    expect((await api.connect(url)).is_open).toBe(true);
    const credentials = new pika.PlainCredentials(user, password, true);
    const parameters = new pika.ConnectionParameters({
      credentials,
      virtual_host: vhost.name,
      host: vhost.host,
      port: `${vhost.port}`,
    });
    for (let time = 0; time < 2; time++) expect((await api.connect(parameters)).is_open).toBe(true);
  });

  const frame = (type: number, payload: string, size = payload.length / 2) =>
    Buffer.from(`0${type}0001${size.toString(16).padStart(8, '0')}${payload}ce`, 'hex');
  const getOk = frame(1, '003c0047' + '00'.repeat(7) + '01' + '00'.repeat(7));
  const header = (bodySize: number) =>
    frame(2, `003c0000${bodySize.toString(16).padStart(16, '0')}0000`);

  test.each([
    ['a frame past the limit', frame(1, '', MAX_FRAME_SIZE + 1), exceptions.InvalidFrameError],
    [
      'a body past the limit',
      Buffer.concat([getOk, header(MAX_BODY_SIZE + 1)]),
      exceptions.BodyTooLongError,
    ],
    ['a frame with no end mark', frame(1, '003c00480000', 5), exceptions.InvalidFrameError],
  ])('%s ends the connection with a typed cause', async (_, answer, cause) => {
    const peer = await startListener({ relayTo: vhost.port, trigger: 'the-queue', answer });
    const channel = await (await api.connect(urlAt(peer.port), { recovery: false })).channel();
    const error = await failureOf(() => channel.basic_get('the-queue'));
    expect(error).toBeInstanceOf(exceptions.StreamLostError);
    expect(error.cause).toBeInstanceOf(cause);
  });
});
