import { AsyncConnection, type ConnectKeywords } from './async/async-connection.js';
import { nodePlatform } from './client/node-platform.js';
import type { ConnectionTarget } from './parameters/resolve.js';

/**
 * Opens a connection of the promise API. `parameters` is a URL, parameters, or a list of either to
 * try in order; `keywords` override them. Fails with `AMQPConnectionError` if no broker answers,
 * `ProbableAuthenticationError` for a refused login, and `ProbableAccessDeniedError` for a refused
 * virtual host. Once open, the connection recovers from any loss, unless `recovery` is `false`.
 */
export function connect(
  parameters?: ConnectionTarget | ConnectKeywords,
  keywords?: ConnectKeywords,
): Promise<AsyncConnection>;
export function connect(...args: unknown[]): Promise<AsyncConnection> {
  return AsyncConnection.open(nodePlatform, ...args);
}
