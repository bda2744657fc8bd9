// A host name with two addresses, of which the first accepts TCP and then misbehaves.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { describe, test, type TestContext } from 'vitest';
import { freePort } from '../../../src/testing/ports.js';
import { freshVhost, tls } from '../../support/broker.js';
import { runScript } from '../../support/child.js';

const [BAD, GOOD] = ['127.0.0.2', '127.0.0.1'];

const FAKE_DNS = `require('node:dns').lookup = (host, options, done) =>
  done(null, ['${BAD}', '${GOOD}'].map((address) => ({ address, family: 4 })));`;

/** Connects in each of the three ways, with the fake resolver in this thread and in the I/O thread. */
const PROGRAM = `
import { createRequire } from 'node:module';
const require = createRequire(process.cwd() + '/');
${FAKE_DNS}
const threads = require('node:worker_threads');
threads.Worker = class extends threads.Worker {
  constructor(source, options) { super(${JSON.stringify(FAKE_DNS)} + source, options); }
};
const pika = require('pika-ts');
const parameters = (changes) => {
  const given = Object.assign(new pika.URLParameters(process.env.AMQP_URL), changes);
  if (given.ssl_options) given.ssl_options = new pika.SSLOptions({ ca: process.env.CA });
  return given;
};
const outcome = (open) => open().then(() => 'connected', (error) => error.name);
const outcomes = await Promise.all([{}, { io_thread: true }].map((changes) =>
  outcome(async () => (await pika.connect(parameters(changes))).close())));
outcomes.push(await outcome(async () => new pika.BlockingConnection(parameters()).close()));
console.log(outcomes.join());`;

async function listen(
  context: TestContext,
  host: string,
  port: number,
  serve: (socket: Socket) => void,
) {
  const server = createServer((socket) => serve(socket.on('error', () => {})));
  context.onTestFinished(() => void server.close());
  await once(server.listen(port, host), 'listening');
  return port;
}

function forwardTo(url: string) {
  const { hostname, port } = new URL(url);
  return (socket: Socket) => {
    const broker = connect(Number(port), hostname).on('error', () => socket.destroy());
    socket.on('close', () => broker.destroy());
    socket.pipe(broker).pipe(socket);
  };
}

async function outcomes(context: TestContext, url: string, changes: Partial<URL>) {
  const AMQP_URL = Object.assign(new URL(url), { hostname: 'localhost', ...changes }).href;
  const child = runScript(PROGRAM, { env: { AMQP_URL, CA: tls.ca }, context });
  return (await child.succeeded()).trim().split(',');
}

// macOS has only one loopback address.
describe.skipIf(process.platform === 'darwin').concurrent('a host with two addresses', () => {
  test.for([
    ['hangs up', 'url', (socket: Socket) => socket.destroy(), ''],
    ['is not a broker', 'url', (socket: Socket) => socket.write('HTTP/1.1 400 Bad\r\n\r\n'), ''],
    ['fails in TLS', 'tls_url', (socket: Socket) => socket.write('not TLS at all'), ''],
    ['stalls in TLS', 'tls_url', () => {}, 'stack_timeout=8'],
    ['stalls in the handshake', 'url', () => {}, 'stack_timeout=8'],
  ] as const)('connects when the first %s', async ([, kind, misbehave, search], context) => {
    const url = (await freshVhost(context))[kind];
    const port = await listen(context, GOOD, await freePort(), forwardTo(url));
    let visits = 0;
    await listen(context, BAD, port, (socket) => (visits++, misbehave(socket.resume())));
    const seen = await outcomes(context, url, { port: String(port), search });
    context.expect([seen, visits]).toEqual([Array(3).fill('connected'), 3]);
  });

  test('reports a wrong password, and not that the other address refuses', async (context) => {
    const { url } = await freshVhost(context);
    const port = await listen(context, BAD, await freePort(), forwardTo(url));
    const seen = await outcomes(context, url, { port: String(port), password: 'wrong' });
    context.expect(seen).toEqual(Array(3).fill('ProbableAuthenticationError'));
  });
});
