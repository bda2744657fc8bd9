import type { Connection } from '../codec/spec.js';
import type { FieldTable } from '../codec/table.js';

/** What one connection to one broker asks for. Times are in milliseconds, but for `heartbeat`. */
export interface Settings {
  readonly host: string;
  readonly port: number;
  readonly virtualHost: string;
  readonly channelMax: number;
  readonly frameMax: number;
  /** Chooses the heartbeat timeout from the broker's offer, both in seconds. */
  readonly heartbeat: (offered: number) => number;
  readonly locale: string;
  readonly clientProperties: FieldTable;
  /** For everything from the DNS look-up to `connection.open-ok`. */
  readonly stackTimeout: number;
  readonly blockedTimeout: number;
}

/** One attempt's credentials. */
export interface Login {
  /** Who logs in, for error messages. */
  readonly username: string | null;
  /** What to add to the error if the login is refused. It shows nothing of the password. */
  readonly hint?: string;
  readonly mechanism: string;
  /** The SASL mechanism and response, or nulls if the broker offers no such mechanism. */
  respond(start: Connection.Start): readonly [string, Uint8Array] | readonly [null, null];
  /** A token that the broker wants renewed, and for how many milliseconds it is good. */
  readonly token: { readonly secret: string; readonly lifetime: number } | null;
}

/** `host:port`, as a user would write it. */
export function placeOf({ host, port }: Pick<Settings, 'host' | 'port'>): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}
