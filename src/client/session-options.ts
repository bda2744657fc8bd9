/** From the user's parameters to what the layers without I/O are set up with. */
import { integer } from '../base/checks.js';
import { isPlainObject } from '../base/keywords.js';
import { VERSION } from '../base/version.generated.js';
import { encodeTable, type FieldTable } from '../codec/table.js';
import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import type { Credentials } from '../parameters/credentials.js';
import { DEFAULT_RECOVERY, type RecoveryOptions } from '../parameters/connection-keywords.js';
import type { Login, Settings } from '../protocol/settings.js';
import { typingHint } from '../protocol/typing-hints.js';
import type { SessionOptions } from '../session/session.js';

const CAPABILITIES = {
  authentication_failure_close: true,
  'basic.nack': true,
  'connection.blocked': true,
  consumer_cancel_notify: true,
  exchange_exchange_bindings: true,
  publisher_confirms: true,
};

/** As in pika, what concerns the whole list of hosts is read from the last. */
export function sessionOptions(
  hosts: readonly ConnectionParameters[],
  recovery: Required<RecoveryOptions> | null,
  platform: string,
  connection: unknown,
  pingsAfterStall: boolean,
): SessionOptions {
  const delays = recovery ?? DEFAULT_RECOVERY;
  const last = hosts.at(-1) as ConnectionParameters;
  return {
    hosts: hosts.map((parameters) => settingsOf(parameters, platform, connection)),
    dialPlan: {
      hostCount: hosts.length,
      attempts: last.connection_attempts,
      retryDelay: last.retry_delay * 1000,
      policy: {
        republish: delays.republish,
        initialDelay: delays.initial_delay * 1000,
        maxDelay: delays.max_delay * 1000,
        outageTimeout: delays.outage_timeout * 1000,
        stallTimeout: delays.stall_timeout * 1000,
      },
    },
    recovers: recovery !== null,
    pingsAfterStall,
    maxQueuedBytes: last.max_buffered_bytes,
  };
}

export function loginOf(credentials: Credentials): Login {
  const { username, password, expires_in } = credentials;
  return {
    username: username ?? null,
    // A token needs no user name, so an empty one is no slip.
    hint: typingHint('user name', username || null) + typingHint('password', password),
    mechanism: credentials.TYPE,
    respond: ({ mechanisms }) => credentials.response_for({ mechanisms: String(mechanisms) }),
    token: password && expires_in ? { secret: password, lifetime: expires_in * 1000 } : null,
  };
}

function settingsOf(
  parameters: ConnectionParameters,
  platform: string,
  connection: unknown,
): Settings {
  const { heartbeat, connection_name, client_properties } = parameters;
  const capabilities = client_properties?.['capabilities'];
  const clientProperties = {
    product: 'pika-ts',
    version: VERSION,
    platform,
    connection_name: connection_name ?? undefined,
    ...client_properties,
    // Without its capabilities, a broker would cancel consumers and block publishers in silence.
    capabilities: { ...CAPABILITIES, ...(isPlainObject(capabilities) ? capabilities : {}) },
  } as FieldTable;
  // A value that cannot be sent fails the call, and not each attempt's handshake.
  encodeTable(clientProperties);
  return {
    host: parameters.host,
    port: parameters.port,
    virtualHost: parameters.virtual_host,
    channelMax: parameters.channel_max,
    frameMax: parameters.frame_max,
    heartbeat: (offered) =>
      typeof heartbeat === 'function'
        ? integer(0, 65535)(heartbeat(connection, offered), "the heartbeat function's result")
        : (heartbeat ?? offered),
    locale: parameters.locale,
    clientProperties,
    stackTimeout: (parameters.stack_timeout ?? Infinity) * 1000,
    blockedTimeout: (parameters.blocked_connection_timeout ?? Infinity) * 1000,
  };
}
