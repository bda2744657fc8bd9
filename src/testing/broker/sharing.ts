// Lets other processes administer a broker. Its owner listens on loopback, and a handle names that
// port and a secret. Each call is one connection, with a JSON request and a JSON reply. It is plain
// TCP because test suites often mock HTTP.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { clearTimer, setTimer } from '../../base/timers.js';
import { LOOPBACK } from '../ports.js';
import type { Admin } from './admin.js';

/** What is known of a broker once it has booted. None of it changes on a restart. */
export interface BrokerDetails {
  host: string;
  port: number;
  tlsPort: number | null;
  password: string;
  version: string;
  runtime: 'container' | 'local';
}

/** A broker as its users hold it, in the process that owns it or in another. */
export interface BrokerAccess {
  details: BrokerDetails;
  admin: Admin;
  handle: string;
}

type Request = [secret: string, operation: string, ...args: unknown[]];
type Reply = { result?: unknown; error?: string };

const HANDLE = /^pika-ts:(\d{1,5}):([\da-f-]{36})$/;
const ATTACH_SECONDS = 30;
const GONE = 'The broker of this handle is gone: it was stopped, or its process has ended.';

/** Serves `admin` to other processes until the broker is removed. It keeps no process alive. */
export async function share(details: BrokerDetails, admin: Admin): Promise<BrokerAccess> {
  const secret = randomUUID();
  const operations = new Map<string, (...args: never[]) => unknown>(Object.entries(admin));
  operations.set('describe', () => details);

  async function answer(socket: Socket): Promise<unknown> {
    const [given, operation, ...args] = JSON.parse(await readToEnd(socket)) as Request;
    if (given !== secret) throw new Error(GONE);
    const run = operations.get(operation);
    if (!run) throw new Error('The broker was started by another version of pika-ts.');
    return run(...(args as never[]));
  }

  const server = createServer({ allowHalfOpen: true }, (socket) => {
    const send = (reply: Reply): unknown => socket.end(JSON.stringify(reply));
    answer(socket.unref()).then(
      (result) => send({ result }),
      (error: Error) => send({ error: error.message }),
    );
  });
  // Without `exclusive`, the workers of a cluster would share one port.
  await once(server.listen({ port: 0, host: LOOPBACK, exclusive: true }), 'listening');
  server.unref();

  const remove = (): Promise<void> => {
    server.close();
    return admin.remove();
  };
  const handle = `pika-ts:${(server.address() as AddressInfo).port}:${secret}`;
  return { details, admin: { ...admin, remove }, handle };
}

/** Reaches the broker that another process shares under `handle`. */
export async function attach(handle: string | undefined): Promise<BrokerAccess> {
  const [, port, secret] = (typeof handle === 'string' && HANDLE.exec(handle.trim())) || [];
  if (!handle || port === undefined || secret === undefined) {
    const problem = handle ? 'was given something else' : 'was given nothing';
    throw new TypeError(
      `attachRabbitMQ() takes the 'handle' of a broker from startRabbitMQ(), and ${problem}. ` +
        "Check that the runner's global setup ran, and put the handle in the environment.",
    );
  }

  const call = async <Result>(seconds: number, name: string, args: unknown[]): Promise<Result> =>
    (await request(Number(port), [secret, name, ...args], seconds)) as Result;
  const remote =
    <Result>(operation: keyof Admin) =>
    (...args: unknown[]): Promise<Result> =>
      call(Infinity, operation, args);

  const admin: Admin = {
    start: remote('start'),
    halt: remote('halt'),
    ctl: remote('ctl'),
    addVirtualHost: remote('addVirtualHost'),
    deleteVirtualHost: remote('deleteVirtualHost'),
    addUser: remote('addUser'),
    closeConnections: remote('closeConnections'),
    readBacklog: remote('readBacklog'),
    setMemoryAlarm: remote('setMemoryAlarm'),
    // Other workers still use the broker, so only its owner removes it.
    remove: () => Promise.resolve(),
  };
  return { details: await call(ATTACH_SECONDS, 'describe', []), admin, handle };
}

async function request(port: number, message: Request, seconds: number): Promise<unknown> {
  const socket = connect(port, LOOPBACK).end(JSON.stringify(message));
  let failure = GONE;
  const timer = setTimer(() => {
    failure =
      `The process that started the broker did not answer in ${seconds} s. ` +
      'It must not block its event loop, as spawnSync() does.';
    socket.destroy();
  }, seconds * 1000);

  let reply: Reply;
  try {
    reply = JSON.parse(await readToEnd(socket)) as Reply;
  } catch (cause) {
    throw new Error(failure, { cause });
  } finally {
    clearTimer(timer);
  }
  if (typeof reply.error === 'string') throw new Error(reply.error);
  return reply.result;
}

/** Unlike `for await`, this leaves the socket open for the reply. */
function readToEnd(socket: Socket): Promise<string> {
  let text = '';
  return new Promise((resolve, reject) => {
    socket
      .setEncoding('utf8')
      .on('data', (chunk: string) => (text += chunk))
      .on('end', () => resolve(text))
      .on('error', reject)
      .on('close', () => reject(new Error('The connection was closed')));
  });
}
