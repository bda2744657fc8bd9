/**
 * An AMQP 0-9-1 (RabbitMQ) client that mirrors Python's pika. Start with {@link BlockingConnection}
 * for scripts and ported code, or with {@link connect} for a service.
 * @module pika-ts
 */
import { AsyncConnection, type ConnectKeywords } from './async/async-connection.js';
import { nodePlatform } from './client/node-platform.js';
import type { ConnectionTarget } from './parameters/resolve.js';

export * from './common.js';
export * as adapters from './adapters.js';
export { BlockingChannel } from './blocking/blocking-connection.js';
export { BlockingConnection } from './blocking/blocking-connection.js';
export { sleep } from './blocking/user-code.js';
export { channel, connection } from './pika-modules.js';
export { BlockingRpcClient } from './rpc/blocking-rpc-client.js';
export { BlockingRpcServer, type BlockingRpcHandler } from './rpc/blocking-rpc-server.js';
export type { IOLoopTimer } from './select/io-loop.js';
export type {
  SelectConsumeKeywords,
  SelectGetKeywords,
  SelectMessageChannel,
} from './select/message-channel.js';
export type { SelectRequestChannel } from './select/request-channel.js';
export type {
  FrameCallback,
  Positional,
  ReplyKeyword,
  SelectArguments,
} from './select/select-arguments.js';
export type { BaseSelectChannel } from './select/select-channel.js';
export {
  SelectChannel,
  SelectConnection,
  type ConnectionEndCallback,
  type SelectConnectionKeywords,
} from './select/select-connection.js';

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
