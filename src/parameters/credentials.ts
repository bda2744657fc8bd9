import { Buffer } from 'node:buffer';
import { flag, nullable, optional, positiveSeconds, text, wrongType } from '../base/checks.js';
import { Signature } from '../base/keywords.js';

/** What credentials see of the broker's `Connection.Start`. */
export interface OfferedMechanisms {
  /** The SASL mechanisms that the broker offers, separated by spaces. */
  mechanisms: string | Buffer;
}

/**
 * A way to log in. Implement it for a SASL mechanism of your own. A connection uses an instance of
 * your own class as it is, because its private state cannot be copied.
 */
export interface Credentials {
  /** The mechanism's name, such as `PLAIN`. */
  readonly TYPE: string;
  /** The user's name, where the mechanism has one. */
  readonly username?: string | null;
  /** The password or token, where the mechanism has one. */
  readonly password?: string | null;
  /** Seconds for which the password, a token, stays valid. */
  readonly expires_in?: number | null;
  /**
   * Returns the mechanism and its response, or `[null, null]` if the broker does not offer it,
   * which fails the attempt with an `AuthenticationError`.
   */
  response_for(start: OfferedMechanisms): [string, Uint8Array] | [null, null];
  /** Called once the response has been sent, so that secrets can be forgotten. */
  erase_credentials(): void;
}

/** Asked for credentials on each attempt to connect. Only `connect()` can wait for a promise. */
export type CredentialsProvider = () => Credentials | Promise<Credentials>;

/** The keywords of {@link PlainCredentials}. */
export interface PlainCredentialsKeywords {
  /** The user's name. */
  username: string;
  /** The password or token. */
  password: string;
  /** Whether a connection forgets its copy of both once it has logged in. Default `false`. */
  erase_on_connect?: boolean;
  /** Seconds for which the password, a token, stays valid. Default `null`: it does not expire. */
  expires_in?: number | null;
}

const PLAIN = new Signature(
  'PlainCredentials',
  {
    username: text,
    password: text,
    erase_on_connect: optional(flag, false),
    expires_in: nullable(positiveSeconds),
  },
  'expires_in',
);

function isOffered(mechanism: string, start: OfferedMechanisms): boolean {
  return start.mechanisms.toString().split(/\s+/).includes(mechanism);
}

/** A user name and password. The password never shows in `console.log` or in JSON. */
export class PlainCredentials implements Credentials {
  /** The SASL mechanism. */
  static readonly TYPE = 'PLAIN';
  /** The user's name; `null` once erased. */
  username: string | null;
  /** Whether a connection forgets its copy of the name and password once it has logged in. */
  erase_on_connect: boolean;
  /** Seconds for which the password, a token, stays valid; `null` if it does not expire. */
  expires_in: number | null;
  #password: string | null;

  /** Throws a `TypeError` unless the name and the password are strings. */
  constructor(keywords: PlainCredentialsKeywords);
  constructor(username: string, password: string | Omit<PlainCredentialsKeywords, 'username'>);
  constructor(
    username: string,
    password: string,
    erase_on_connect: boolean | Omit<PlainCredentialsKeywords, 'username' | 'password'> | undefined,
    keywords?: Pick<PlainCredentialsKeywords, 'expires_in'>,
  );
  constructor(...args: unknown[]) {
    const bound = PLAIN.bind(args);
    this.username = bound.username;
    this.#password = bound.password;
    this.erase_on_connect = bound.erase_on_connect;
    this.expires_in = bound.expires_in;
  }

  /** The SASL mechanism. */
  get TYPE(): string {
    return PlainCredentials.TYPE;
  }

  /** The password or token; `null` once erased. */
  get password(): string | null {
    return this.#password;
  }

  set password(value: string | null) {
    this.#password = value === null ? null : text(value, 'password');
  }

  /** Returns the PLAIN response, or `[null, null]` if the broker does not offer PLAIN. */
  response_for(start: OfferedMechanisms): [string, Buffer] | [null, null] {
    if (!isOffered(this.TYPE, start)) return [null, null];
    return [this.TYPE, Buffer.from(`\0${this.username ?? ''}\0${this.password ?? ''}`)];
  }

  /** Forgets the name and the password, if `erase_on_connect` is set. */
  erase_credentials(): void {
    if (this.erase_on_connect) this.username = this.#password = null;
  }

  /** Python's `==`: the same name, password and `erase_on_connect`. */
  equals(other: unknown): boolean {
    return (
      other instanceof PlainCredentials &&
      other.username === this.username &&
      other.password === this.password &&
      other.erase_on_connect === this.erase_on_connect
    );
  }
}

/** Logs in as the owner of the TLS client certificate. The broker must enable `EXTERNAL`. */
export class ExternalCredentials implements Credentials {
  /** The SASL mechanism. */
  static readonly TYPE = 'EXTERNAL';
  /** Has no effect: there is nothing to erase. */
  erase_on_connect = false;

  /** The SASL mechanism. */
  get TYPE(): string {
    return ExternalCredentials.TYPE;
  }

  /** Returns an empty response, or `[null, null]` if the broker does not offer EXTERNAL. */
  response_for(start: OfferedMechanisms): [string, Buffer] | [null, null] {
    return isOffered(this.TYPE, start) ? [this.TYPE, Buffer.alloc(0)] : [null, null];
  }

  /** Does nothing. */
  erase_credentials(): void {
    // The secret is the TLS key, which these credentials never hold.
  }

  /** Python's `==`. */
  equals(other: unknown): boolean {
    return other instanceof ExternalCredentials && other.erase_on_connect === this.erase_on_connect;
  }
}

/**
 * The built-in kinds of credentials. A ported program may add its own class, as pika demands, but
 * need not: any object with the methods of {@link Credentials} is accepted.
 */
export const VALID_TYPES: (new (...args: never[]) => Credentials)[] = [
  PlainCredentials,
  ExternalCredentials,
];

/** Checks credentials, such as a provider's answer, and returns a copy that is safe to erase. */
export function ownCredentials(value: unknown, name: string): Credentials {
  const given = Object(value) as Partial<Credentials>;
  if (typeof given.response_for !== 'function' || typeof given.erase_credentials !== 'function') {
    throw wrongType(name, 'credentials, such as new PlainCredentials(username, password)', value);
  }
  const prototype: unknown = Object.getPrototypeOf(given);
  if (prototype === PlainCredentials.prototype) {
    return Object.assign(new PlainCredentials('', ''), given, { password: given.password });
  }
  if (prototype === ExternalCredentials.prototype) {
    return Object.assign(new ExternalCredentials(), given);
  }
  return given as Credentials;
}
