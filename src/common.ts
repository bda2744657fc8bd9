/** The public names that are the same in Node and in a browser. */
export { AsyncChannel, AsyncConnection, type ConnectKeywords } from './async/async-connection.js';
export * as exceptions from './base/exceptions.js';
export { KeyboardInterrupt } from './base/keyboard-interrupt.js';
export type { BaseChannel, DeclaringChannel, PublishingChannel } from './client/base-channel.js';
export type {
  BaseConnection,
  ChannelKeywords,
  ConnectionState,
  ConnectionStats,
  FlowCallback,
} from './client/base-connection.js';
export type {
  Answer,
  Api,
  CallbackArgument,
  Keywords,
  KeywordsAfter,
  OneSpelling,
  Spellings,
  TimeoutKeyword,
  WaitKeywords,
  Without,
} from './client/calls.js';
export type * from './client/channel-keywords.js';
export type { AddTimeout, ConnectionWithTimers, TimerId } from './client/connection-timers.js';
export type { ConnectionEvents } from './client/events.js';
export { Decimal } from './codec/decimal.js';
export { DeliveryMode, ExchangeType } from './codec/enums.js';
export { field } from './codec/field.js';
export * as frame from './codec/frame.js';
export {
  BasicProperties,
  type PropertiesInput,
  type PropertiesKeywords,
} from './codec/properties.js';
export { ReturnedMessage } from './codec/returned-message.js';
export * as spec from './codec/spec.js';
export { TypedField, type FieldTable, type FieldValue } from './codec/table.js';
export type * from './codec/table-types.js';
export * from './common-values.js';
export { Consumer, type ConsumerState, type ConsumerStats } from './consumer/consumer.js';
export type {
  BatchKeywords,
  BatchOption,
  ConsumerStartKeywords,
  ParkedKeywords,
  FailureOutcome,
  HandlerArgument,
  RequeueDeadKeywords,
  RetryKeywords,
} from './consumer/keywords.js';
export type { ConsumerMessage } from './consumer/message.js';
export type { ParkedMessage } from './consumer/parked.js';
export type { BindingKeywords, DeclareKeywords, QueueKeywords } from './service/queue-keywords.js';
export type { SchemaOutput, SchemaResult, StandardSchema } from './service/schema.js';
export type {
  CertificateRequirement,
  ConnectionKeywords,
  ConnectionSettings,
  HeartbeatChooser,
  LaterConnectionArguments,
  OldSSLOptions,
  ParameterKeywords,
  TcpOptions,
} from './parameters/connection-keywords.js';
export { ConnectionParameters } from './parameters/connection-parameters.js';
export {
  ExternalCredentials,
  PlainCredentials,
  type Credentials,
  type CredentialsProvider,
  type OfferedMechanisms,
  type PlainCredentialsKeywords,
} from './parameters/credentials.js';
export type { RecoveryOptions } from './parameters/connection-keywords.js';
export type { ConnectionTarget } from './parameters/resolve.js';
export { SSLOptions, type SSLOptionsKeywords, type TlsContext } from './parameters/ssl-options.js';
export { URLParameters } from './parameters/url-parameters.js';
export type { TlsFiles } from './transport/tls-options.js';
export type { Delivery } from './session/consumer.js';
export type { RpcCallKeywords, RpcClientKeywords, RpcContent } from './rpc/requests.js';
export { RpcClient } from './rpc/rpc-client.js';
export {
  RpcServer,
  type RpcHandler,
  type RpcRequest,
  type RpcServerKeywords,
} from './rpc/rpc-server.js';
export type { BlockingRpcRequest, BlockingRpcServerKeywords, RpcResult } from './rpc/replies.js';
export type { RpcReply } from './rpc/reply-reader.js';
