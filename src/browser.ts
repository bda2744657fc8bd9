/** The promise API and RPC for browsers, over WebSocket. */
import { AsyncConnection, type ConnectKeywords } from './async/async-connection.js';
import type { Platform } from './client/platform.js';
import type { ConnectionTarget } from './parameters/resolve.js';
import { openWebSocket } from './transport/websocket.js';

export * from './common.js';
export { BlockingConnection, sleep } from './blocking/unavailable.js';

/** A page or a web worker. */
const browserPlatform: Platform = {
  describe: () => 'Browser',

  transportFor(parameters) {
    if (parameters.websocket_path === null || parameters.io_thread) {
      throw new RangeError(
        'A browser has no TCP sockets and no I/O thread. Connect with a ws:// or wss:// URL, ' +
          'to a WebSocket relay in front of the broker.',
      );
    }
    return openWebSocket;
  },

  frameLog: () => null,
  warn: (code, message) => console.warn(`[${code}] ${message}`),
  watchExit: () => () => undefined,
};

/** Opens a connection to a `ws://` or `wss://` URL. Otherwise it is Node's `connect()`. */
export function connect(
  parameters: ConnectionTarget | ConnectKeywords,
  keywords?: ConnectKeywords,
): Promise<AsyncConnection>;
export function connect(...args: unknown[]): Promise<AsyncConnection> {
  return AsyncConnection.open(browserPlatform, ...args);
}
