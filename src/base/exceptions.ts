/**
 * pika's exception tree, with this library's own errors joined to it.
 * Test for one with `error instanceof pika.exceptions.ChannelClosedByBroker`.
 * @module exceptions
 */
import { recognizeAlsoAs } from './copies.js';
import { defineHidden } from './inspect.js';
import { isA } from './safely.js';

// Each class spells out its name, because a minifier renames classes.

/** The base of every error that comes from the broker, the network or the protocol. */
export class AMQPError extends Error {
  override name = 'AMQPError';
}

/** The connection could not be made or is gone. Thrown as itself for DNS, TCP and TLS failures. */
export class AMQPConnectionError extends AMQPError {
  override name = 'AMQPConnectionError';
  /** The host that was tried, when known. */
  host: string | null = null;
  /** The port that was tried, when known. */
  port: number | null = null;
}

/** The connection was closed by this side while it was still opening. */
export class ConnectionOpenAborted extends AMQPConnectionError {
  override name = 'ConnectionOpenAborted';
}

/** The socket ended, or carried bytes that are not AMQP. `cause` has the underlying error. */
export class StreamLostError extends AMQPConnectionError {
  override name = 'StreamLostError';
}

/** What answered is not an AMQP 0-9-1 listener: an HTTP or TLS port, for instance. */
export class IncompatibleProtocolError extends AMQPConnectionError {
  override name = 'IncompatibleProtocolError';
}

/** The broker does not offer the login mechanism of the credentials. */
export class AuthenticationError extends AMQPConnectionError {
  override name = 'AuthenticationError';
}

/** The broker refused the login, or hung up after receiving it. */
export class ProbableAuthenticationError extends AMQPConnectionError {
  override name = 'ProbableAuthenticationError';
  /** The broker's reply code, or `null` if it only hung up. */
  reply_code: number | null = null;
  /** The broker's reason, or `null` if it only hung up. */
  reply_text: string | null = null;
}

/** The broker refused the virtual host: it is missing, forbidden, down or at its limit. */
export class ProbableAccessDeniedError extends AMQPConnectionError {
  override name = 'ProbableAccessDeniedError';
  /** The broker's reply code, or `null` if it only hung up. */
  reply_code: number | null = null;
  /** The broker's reason, or `null` if it only hung up. */
  reply_text: string | null = null;
}

/** Every channel number that the connection negotiated is in use. */
export class NoFreeChannels extends AMQPConnectionError {
  override name = 'NoFreeChannels';
}

/** The call needs an open connection. `cause` says why it closed, unless the program closed it. */
export class ConnectionWrongStateError extends AMQPConnectionError {
  override name = 'ConnectionWrongStateError';
}

/** A broker alarm blocked the connection for longer than `blocked_connection_timeout`. */
export class ConnectionBlockedTimeout extends AMQPConnectionError {
  override name = 'ConnectionBlockedTimeout';
}

/** Nothing came from the broker for two heartbeat timeouts. */
export class AMQPHeartbeatTimeout extends AMQPConnectionError {
  override name = 'AMQPHeartbeatTimeout';
}

/** The handshake did not finish within `stack_timeout`. */
export class AMQPConnectorStackTimeout extends AMQPConnectionError {
  override name = 'AMQPConnectorStackTimeout';
}

/** One side closed the connection and gave a reason. */
export class ConnectionClosed extends AMQPConnectionError {
  override name = 'ConnectionClosed';

  constructor(
    /** The AMQP reply code, such as 320 for a forced close. */
    readonly reply_code: number,
    /** The reason, as it was sent. */
    readonly reply_text: string,
    message = `(${reply_code}) ${reply_text}`,
  ) {
    super(message);
  }
}

/** The broker closed the connection: it is shutting down, or it refused a call outright. */
export class ConnectionClosedByBroker extends ConnectionClosed {
  override name = 'ConnectionClosedByBroker';
}

/** The program closed the connection while this call was waiting. */
export class ConnectionClosedByClient extends ConnectionClosed {
  override name = 'ConnectionClosedByClient';
}

/** The base of errors that concern one channel and leave the connection open. */
export class AMQPChannelError extends AMQPError {
  override name = 'AMQPChannelError';
}

/** The call needs an open channel. `cause` says why it closed, unless the program closed it. */
export class ChannelWrongStateError extends AMQPChannelError {
  override name = 'ChannelWrongStateError';
}

/** The channel already has a consumer with this tag. */
export class DuplicateConsumerTag extends AMQPChannelError {
  override name = 'DuplicateConsumerTag';
}

/** The broker cancelled a consumer, most often because its queue was deleted. */
export class ConsumerCancelled extends AMQPChannelError {
  override name = 'ConsumerCancelled';
}

/** The delivery was settled already, or never needed settling. Nothing was sent. */
export class UnknownDeliveryTag extends AMQPChannelError {
  override name = 'UnknownDeliveryTag';
}

/** One side closed the channel and gave a reason. */
export class ChannelClosed extends AMQPChannelError {
  override name = 'ChannelClosed';

  constructor(
    /** The AMQP reply code, such as 404 for a missing queue or exchange. */
    readonly reply_code: number,
    /** The reason, as it was sent. */
    readonly reply_text: string,
    message = `(${reply_code}) ${reply_text}`,
  ) {
    super(message);
  }
}

/** The broker refused something on the channel, and closed it. */
export class ChannelClosedByBroker extends ChannelClosed {
  override name = 'ChannelClosedByBroker';
}

/** The program closed the channel while this call was waiting. */
export class ChannelClosedByClient extends ChannelClosed {
  override name = 'ChannelClosedByClient';
}

/**
 * What the next two errors need of a `ReturnedMessage`. That class lies in a layer above, so its
 * module declares their `messages` property.
 * @inline
 */
interface Returned {
  /** Where the message was sent. */
  readonly method: Readonly<Record<'exchange' | 'routing_key', string>>;
  /** Its properties. */
  readonly properties: object;
  /** Its body. */
  readonly body: Uint8Array;
}

/** A `mandatory` message reached no queue. The channel stays open. */
export class UnroutableError extends AMQPChannelError {
  override name = 'UnroutableError';

  constructor(messages: readonly Returned[]) {
    const route = messages[0]?.method;
    super(
      route === undefined
        ? 'No queue took the message'
        : `No queue took the message sent to exchange '${route.exchange}' with routing key '${route.routing_key}'`,
    );
    defineHidden(this, 'messages', messages);
  }
}

/** The broker refused a message, for instance for a full queue. The channel stays open. */
export class NackError extends AMQPChannelError {
  override name = 'NackError';

  constructor(
    messages: readonly Returned[],
    message = 'The broker refused the message (basic.nack): a queue is full or unavailable',
  ) {
    super(message);
    defineHidden(this, 'messages', messages);
  }
}

/** pika fails a publish with the connection's own error, so that is what a reconnect loop tests for. */
function shareConnectionError(outcome: Error): void {
  const { cause } = outcome;
  if (!isA(cause, AMQPConnectionError)) return;
  recognizeAlsoAs(
    'AMQPConnectionError',
    Object.assign(outcome, { host: cause.host, port: cause.port }),
  );
}

/**
 * The message never left this process, so sending it again makes no duplicate. See `cause`.
 * If that is an `AMQPConnectionError`, so is this.
 */
export class PublishNotSent extends AMQPError {
  override name = 'PublishNotSent';

  constructor(message?: string, options?: { cause?: unknown }) {
    super(message, options);
    shareConnectionError(this);
  }
}

/**
 * The message was sent but not confirmed: the broker may or may not have it. See `cause`.
 * If that is an `AMQPConnectionError`, so is this.
 */
export class PublishOutcomeUnknown extends AMQPError {
  override name = 'PublishOutcomeUnknown';

  constructor(message?: string, options?: { cause?: unknown }) {
    super(message, options);
    shareConnectionError(this);
  }
}

/**
 * Some publishes of a `confirm_batch()` failed. All the others were confirmed.
 * If the first failure is an `AMQPConnectionError`, so is this.
 */
export class PublishBatchError extends AMQPError {
  override name = 'PublishBatchError';

  constructor(
    /** Each failed publish, by its position in the batch, counted from 0. */
    readonly failures: {
      /** The position of the publish. */
      index: number;
      /** Its outcome. */
      error: Error;
    }[],
    message: string,
  ) {
    super(message, { cause: failures[0]?.error });
    shareConnectionError(this);
  }
}

/** The channel was lost during a transaction, and none of the transaction took effect. */
export class TransactionAborted extends AMQPChannelError {
  override name = 'TransactionAborted';
}

/** A call gave up waiting for the broker. The broker may still carry it out. */
export class CallTimeout extends AMQPError {
  override name = 'CallTimeout';
}

/** No reply to an RPC call came in time. */
export class RpcTimeout extends CallTimeout {
  override name = 'RpcTimeout';
}

/** The RPC server's handler threw. `message` is the handler's message. */
export class RpcRemoteError extends AMQPError {
  override name = 'RpcRemoteError';
  /** The `code` of what the handler threw, if that is a string or a number. */
  declare code?: string | number;
}

/** An RPC reply came, but its body is not JSON, or fails the call's `schema`. */
export class RpcInvalidReply extends AMQPError {
  override name = 'RpcInvalidReply';
}

/** The base of errors in the bytes of the protocol, in either direction. */
export class ProtocolSyntaxError extends AMQPError {
  override name = 'ProtocolSyntaxError';
}

/** A well-formed frame came where the protocol allows none. */
export class UnexpectedFrameError extends ProtocolSyntaxError {
  override name = 'UnexpectedFrameError';
}

/** The peer speaks another version of AMQP. */
export class ProtocolVersionMismatch extends ProtocolSyntaxError {
  override name = 'ProtocolVersionMismatch';
}

/** A body is longer than its header said, or than the limit on bodies. */
export class BodyTooLongError extends ProtocolSyntaxError {
  override name = 'BodyTooLongError';
}

/** A frame is malformed, or larger than allowed. */
export class InvalidFrameError extends ProtocolSyntaxError {
  override name = 'InvalidFrameError';
}

/** A received table has a value with an unknown type tag. */
export class InvalidFieldTypeException extends ProtocolSyntaxError {
  override name = 'InvalidFieldTypeException';
}

/** A table value cannot be encoded exactly. The message names its key. */
export class UnsupportedAMQPFieldException extends ProtocolSyntaxError {
  override name = 'UnsupportedAMQPFieldException';
}

/** The channel number is in use, or outside what the connection negotiated. */
export class InvalidChannelNumber extends AMQPError {
  override name = 'InvalidChannelNumber';
}

/** The broker lacks the extension that the call needs. */
export class MethodNotImplemented extends AMQPError {
  override name = 'MethodNotImplemented';
}

/** A name, key or property is longer than 255 bytes of UTF-8. */
export class ShortStringTooLong extends AMQPError {
  override name = 'ShortStringTooLong';
}

/** pika's base for misuse of a channel. Here for ported `catch` clauses; never thrown. */
export class ChannelError extends Error {
  override name = 'ChannelError';
}

/** Here for ported `catch` clauses; never thrown, because `basic_get` calls take turns. */
export class DuplicateGetOkCallback extends ChannelError {
  override name = 'DuplicateGetOkCallback';
}

/** A callback made a call that could only finish once the callback has returned. */
export class ReentrancyError extends Error {
  override name = 'ReentrancyError';
}

/** Thrown by a `Consumer`'s handler to park its message at once. `message` is stored as the reason. */
export class DoNotRetry extends Error {
  override name = 'DoNotRetry';
}

/** Thrown by a `Consumer`'s handler: a failed attempt, after which the message waits at least `seconds`. */
export class RetryAfter extends Error {
  override name = 'RetryAfter';

  /** A time that is not positive, or not a number, means the usual wait. */
  constructor(
    readonly seconds: number,
    options?: ErrorOptions,
  ) {
    super(`Asked for a retry after ${String(seconds)} s`, options);
  }
}
