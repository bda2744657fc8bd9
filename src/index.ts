/**
 * An AMQP 0-9-1 (RabbitMQ) client that mirrors Python's pika. Start with {@link BlockingConnection}
 * for scripts and ported code, or with {@link connect} for a service.
 * @module pika-ts
 */
import { AsyncConnection, type ConnectKeywords } from './async/async-connection.js';
import { BlockingChannel } from './blocking/blocking-channel.js';
import { BlockingConnection } from './blocking/blocking-connection.js';
import { nodePlatform } from './client/node-platform.js';
import { ReturnedMessage } from './codec/returned-message.js';
import type { ConnectionTarget } from './parameters/resolve.js';

export * from './common.js';
export { BlockingChannel, BlockingConnection };
export type { TimerId } from './blocking/blocking-connection.js';
export { sleep } from './blocking/user-code.js';
export { BlockingRpcClient } from './rpc/blocking-rpc-client.js';
export { BlockingRpcServer, type BlockingRpcHandler } from './rpc/blocking-rpc-server.js';

/** pika's `pika.adapters` module, as far as it is ported. */
export const adapters = {
  BlockingConnection,
  blocking_connection: { BlockingConnection, BlockingChannel, ReturnedMessage },
};

/**
 * Opens a connection of the promise API. `parameters` is a URL, parameters, or a list of either to
 * try in order; `keywords` override them. Fails with `AMQPConnectionError` if no broker answers,
 * `ProbableAuthenticationError` for a refused login, and `ProbableAccessDeniedError` for a refused
 * virtual host. Once open, the connection recovers from any loss, unless `recovery` is `false`.
 */
export function connect(
  parameters?: ConnectionTarget | ConnectKeywords,
  keywords?: ConnectKeywords,
): Promise<AsyncConnection> {
  return AsyncConnection.open(nodePlatform, parameters, keywords);
}
