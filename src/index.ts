/**
 * An AMQP 0-9-1 (RabbitMQ) client that mirrors Python's pika. Start with {@link BlockingConnection}
 * for scripts and ported code, or with {@link connect} for a service.
 * @module pika-ts
 */
export * from './common.js';
export * as adapters from './adapters.js';
export { BlockingChannel } from './blocking/blocking-connection.js';
export { BlockingConnection } from './blocking/blocking-connection.js';
export { sleep } from './blocking/user-code.js';
export { connect } from './connect.js';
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
