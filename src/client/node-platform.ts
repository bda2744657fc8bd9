import { writeSync } from 'node:fs';
import { debuglog } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { addressOf } from '../parameters/resolve.js';
import { assertCloneable } from '../transport/tls-options.js';
import { openThreadTransport } from '../transport/io-thread/watched-transport.js';
import { openSocket } from '../transport/socket.js';
import { openWebSocket } from '../transport/websocket.js';
import { watchExit } from './exit-hook.js';
import type { Platform } from './platform.js';

/** False on Bun and Deno, which lack async hooks and `breakOnSigint`, among other things. */
export const IS_NODE = !('bun' in process.versions) && !('deno' in process.versions);

/** Node, and the runtimes that stand in for it. */
export const nodePlatform: Platform = {
  describe() {
    const { bun, deno, node } = process.versions;
    return bun ? `Bun ${bun}` : deno ? `Deno ${deno}` : `Node.js ${node}`;
  },

  transportFor(parameters) {
    const address = addressOf(parameters);
    if (!parameters.io_thread) return address.webSocketUrl === null ? openSocket : openWebSocket;
    if (address.webSocketUrl !== null) {
      throw new RangeError('ws:// and wss:// need connect() without io_thread; or use amqp://');
    }
    assertCloneable(address);
    return openThreadTransport;
  },

  frameLog() {
    const log = debuglog('pika');
    return log.enabled ? (line): void => log('%s', line) : null;
  },

  warn(code, message) {
    // `process.emitWarning` needs the event loop, and so does a worker thread's `process.stderr`.
    if (isMainThread && IS_NODE) {
      process.emit('warning', Object.assign(new Error(message), { name: 'Warning', code }));
    } else {
      writeSync(2, `[${code}] Warning: ${message}\n`);
    }
  },

  watchExit,
};
