import { randomInt } from 'node:crypto';
import { createSocket, type Socket } from 'node:dgram';
import { once, type EventEmitter } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// These lie below the ports that systems give to outgoing connections, so no such connection can
// take a port while its listener is down.
const FIRST_PORT = 10_000;
const LAST_PORT = 32_767;

/** How many of its latest ports a process keeps reserved. */
const MAX_RESERVED = 64;

const reservations: Socket[] = [];

/** Finds a loopback port that is free now, and that no caller in any process has been given lately. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    if ((await reserve(port)) && (await canListen(port))) return port;
  }
}

/** A broker listens only after seconds. Until then, the UDP port of that number stands for its claim. */
async function reserve(port: number): Promise<boolean> {
  const socket = createSocket('udp4').unref();
  const isReserved = await isBound(socket.bind({ port, address: LOOPBACK, exclusive: true }));
  if (!isReserved) socket.close();
  else if (reservations.push(socket) > MAX_RESERVED) reservations.shift()?.close();
  return isReserved;
}

async function canListen(port: number): Promise<boolean> {
  const server = createServer();
  if (!(await isBound(server.listen(port, LOOPBACK)))) return false;
  await once(server.close(), 'close');
  return true;
}

function isBound(socket: EventEmitter): Promise<boolean> {
  return once(socket, 'listening').then(
    () => true,
    (error: NodeJS.ErrnoException) => {
      if (error.code === 'EADDRINUSE') return false;
      throw error;
    },
  );
}
