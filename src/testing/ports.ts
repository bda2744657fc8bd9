import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// These lie below the ports that systems give to outgoing connections, so no such connection can
// take a port while its listener is down.
const FIRST_PORT = 10_000;
const LAST_PORT = 32_767;

const handedOut = new Set<number>();

/** Finds a loopback port that is free now and that this process has not been given lately. */
export async function freePort(): Promise<number> {
  if (handedOut.size > 1000) handedOut.clear();
  for (;;) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canListen(port)) return port;
  }
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer();
    server.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code === 'EADDRINUSE') resolve(false);
      else reject(error);
    });
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}
