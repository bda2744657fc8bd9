/** Reads the broker's refusals: what to tell the user, and whether trying again can help. */
import {
  AMQPError,
  AuthenticationError,
  ChannelClosedByBroker,
  ConnectionClosedByBroker,
  ProbableAccessDeniedError,
  ProbableAuthenticationError,
} from '../base/exceptions.js';
import { safely } from '../base/safely.js';
import * as spec from '../codec/spec.js';

const ACK_TIMEOUT = /delivery acknowledgement on channel \d+ timed out/;

const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [
    /transient_nonexcl_queues/,
    'This broker refuses queues that are neither durable nor exclusive. Declare the queue with ' +
      'durable: true or exclusive: true, or put ' +
      '"deprecated_features.permit.transient_nonexcl_queues = true" in rabbitmq.conf on every node.',
  ],
  [
    /inequivalent arg/,
    'It exists already, with other settings. Declare it as it is, use passive: true to take it ' +
      'as it is, or delete it first.',
  ],
  [/NOT_FOUND - no (queue|exchange) /, 'Declare it first, or check the name and the virtual host.'],
  [ACK_TIMEOUT, "Ack sooner, lower the prefetch, or raise the broker's consumer_timeout."],
  [/larger than (configured )?max size/, "Send less, or raise the broker's max_message_size."],
  [
    /prefetch_size!=0/,
    "basic_qos's first parameter is a size in bytes, which RabbitMQ lacks. For a number of " +
      'messages, write basic_qos({ prefetch_count }).',
  ],
  [/NOT_IMPLEMENTED - requeue=false/, 'Write basic_recover({ requeue: true }).'],
];

function describe(what: string, close: spec.Channel.Close | spec.Connection.Close): string {
  const remedy = REMEDIES.find(([pattern]) => pattern.test(close.reply_text))?.[1];
  const refusal = `The broker closed ${what}: (${close.reply_code}) ${close.reply_text}`;
  return remedy === undefined ? refusal : `${refusal}. ${remedy}`;
}

export function channelRefusal(
  close: spec.Channel.Close,
  channel: number,
  where: string,
): ChannelClosedByBroker {
  const message = describe(`channel ${channel} at ${where}`, close);
  return new ChannelClosedByBroker(close.reply_code, close.reply_text, message);
}

export function connectionRefusal(
  close: spec.Connection.Close,
  where: string,
): ConnectionClosedByBroker {
  const message = describe(`the connection to ${where}`, close);
  return new ConnectionClosedByBroker(close.reply_code, close.reply_text, message);
}

/** The `INDEX` of the method that a close names as what the broker refused. */
export function refusedIndex(close: spec.Channel.Close): number {
  return (close.class_id << 16) | close.method_id;
}

// A refusal counts as temporary only if it matches a text that is known to be. The patterns are
// anchored, so that the name of a queue, a user or a virtual host cannot make them match.

/** The broker's texts for a queue or a channel that it cannot serve at the moment. */
const TEMPORARY = [
  /^NOT_FOUND - home node '/,
  /^NOT_FOUND - failed to perform operation on /,
  /^NOT_FOUND - queue '.*' (process is stopped by supervisor|has crashed and failed to restart)$/s,
  /^PRECONDITION_FAILED - .*' does not have a running replica on the local node$/s,
  // An expired token, or an authentication back end that is out of reach.
  /^ACCESS_REFUSED - .*', backend \w+ returned an error: /s,
];
const CONNECTION_LIMIT = /connection limit \(\d+\) is reached$/;
const CHANNEL_LIMIT = /^NOT_ALLOWED - number of channels opened /;
const SECRET_REFUSED = /^NOT_ALLOWED - New secret was refused/;
const DEPRECATED_FEATURE = /^INTERNAL_ERROR - .*Feature `\w+` is deprecated/s;

/** The broker cannot serve the request now, but will without any change on our side. */
export function isTemporary(error: unknown): boolean {
  return error instanceof ChannelClosedByBroker && TEMPORARY.some((t) => t.test(error.reply_text));
}

/** A 404: what was named is gone, unless the error {@link isTemporary}. */
export function isMissing(error: unknown): error is ChannelClosedByBroker {
  return hasCode(error, spec.NOT_FOUND);
}

/** A 404 that will not pass by itself. */
export function isGone(error: unknown): error is ChannelClosedByBroker {
  return isMissing(error) && !isTemporary(error);
}

/** Whether the broker closed a channel with this reply code. */
export function hasCode(error: unknown, code: number): error is ChannelClosedByBroker {
  return error instanceof ChannelClosedByBroker && error.reply_code === code;
}

/** The broker closed a channel because an ack was overdue. */
export function isAckTimeout(error: unknown): boolean {
  return hasCode(error, spec.PRECONDITION_FAILED) && ACK_TIMEOUT.test(error.reply_text);
}

/** Another connection holds the queue: perhaps our old one, which the broker thinks is alive. */
export function isLocked(error: unknown): boolean {
  if (hasCode(error, spec.RESOURCE_LOCKED)) return true;
  return hasCode(error, spec.ACCESS_REFUSED) && / in exclusive use$/.test(error.reply_text);
}

/** The broker said no to the login or the virtual host, for a reason other than being full. */
export function isLoginRefusal(error: Error): boolean {
  if (error instanceof ProbableAuthenticationError) return error.reply_code === spec.ACCESS_REFUSED;
  if (error instanceof ProbableAccessDeniedError) {
    return error.reply_code === spec.NOT_ALLOWED && !CONNECTION_LIMIT.test(error.reply_text ?? '');
  }
  return error instanceof AuthenticationError;
}

/** The broker closed the connection because it, its user or its node has too many channels. */
export function isChannelLimit(error: Error): boolean {
  return error instanceof ConnectionClosedByBroker && CHANNEL_LIMIT.test(error.reply_text);
}

/** The broker closed the connection because it could not, or would not, do what we asked. */
export function isFailedRequest(error: Error): error is ConnectionClosedByBroker {
  if (!(error instanceof ConnectionClosedByBroker)) return false;
  if (isChannelLimit(error) || SECRET_REFUSED.test(error.reply_text)) return false;
  return error.reply_code !== spec.CONNECTION_FORCED;
}

/** The broker closed the connection over something that we sent, which must not be sent again. */
export function isProvoked(error: Error): boolean {
  if (!isFailedRequest(error)) return false;
  const { reply_code, reply_text } = error;
  // Any other internal error is a crash on the broker's side, or a cluster without a majority.
  if (reply_code === spec.INTERNAL_ERROR) return DEPRECATED_FEATURE.test(reply_text);
  // The broker lacks something for now, such as the coordinator of its streams.
  return reply_code !== spec.RESOURCE_ERROR;
}

const RECOVERABLE = Symbol('recoverable');

/** Marks an error as due to a state that the library is waiting out, such as an outage. */
export function markRecoverable<E extends Error>(error: E): E {
  // Any other is the program's own, from its credentials function, and is left as it is.
  if (!(error instanceof AMQPError)) return error;
  return Object.defineProperty(error, RECOVERABLE, { value: true });
}

/** Whether `error`, or one of its causes, has been marked with {@link markRecoverable}. */
export function isRecoverable(error: unknown): boolean {
  return safely(() => {
    // The depth is limited because a user's error can be its own cause.
    for (let depth = 0; depth < 8 && typeof error === 'object' && error !== null; depth++) {
      if (RECOVERABLE in error) return true;
      error = (error as Error).cause;
    }
    return false;
  }, false);
}
