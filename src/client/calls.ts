/** The types and signatures that let one declaration of a method serve both APIs. */
import { nullable, seconds, wrongType } from '../base/checks.js';
import { Signature, type Bound, type Check } from '../base/keywords.js';

/** Which of the two APIs a class belongs to. */
export type Api = 'blocking' | 'promise';

/** What a call that waits returns: the value in the blocking API, a promise of it in the other. */
export type Answer<A extends Api, T> = A extends 'promise' ? Promise<T> : T;

/** The keyword that limits a wait. */
export interface TimeoutKeyword {
  /**
   * Seconds to wait for the broker before failing with `CallTimeout`. The default is 60 in the
   * promise API; the blocking API waits as long as pika would.
   */
  timeout?: number | null;
}

/** The keywords of every call that waits in the promise API. */
export interface WaitKeywords extends TimeoutKeyword {
  /** Gives up waiting, with the signal's reason. The broker may still carry the call out. */
  signal?: AbortSignal | null;
}

/** A call's own keywords, and those that limit its wait. */
export type Keywords<A extends Api, Own = unknown> = Own &
  OneSpelling<Own, 'auto_ack', 'no_ack'> &
  OneSpelling<Own, 'exchange_type', 'type'> &
  OneSpelling<Own, 'global_qos', 'all_channels'> &
  (A extends 'promise' ? WaitKeywords : TimeoutKeyword);

/**
 * Allows a keyword under its current name or under pika 0.x's, but not under both. The current name
 * is allowed by the last member, because TypeScript 5.0 explains a mismatch by that one.
 */
export type OneSpelling<Own, Current extends string, Old extends string> = Old extends keyof Own
  ? { [Name in Current]?: undefined } | { [Name in Old]?: undefined }
  : unknown;

/** A keyword's name, and its other spelling if it has one. */
export type Spellings<Name> = Name extends 'auto_ack' | 'no_ack'
  ? 'auto_ack' | 'no_ack'
  : Name extends 'exchange_type'
    ? Name | 'type'
    : Name extends 'global_qos'
      ? Name | 'all_channels'
      : Name & string;

/** The keywords that remain when the parameters `Given` have been passed by position. */
export type KeywordsAfter<A extends Api, Own, Given> = Keywords<A, Without<Own, Spellings<Given>>>;

/** A call's only argument, a callback: by position or as a keyword. */
export type CallbackArgument<Callback> =
  | Callback
  | {
      /** The function to call. */
      callback: Callback;
    };

/** `Omit`, for each member of a union. */
export type Without<T, Name extends PropertyKey> = T extends unknown ? Omit<T, Name> : never;

/** The checked values of the keywords that limit a wait. */
export interface Limits {
  readonly timeout: number | null;
  readonly signal?: AbortSignal | null;
}

export type Checks = Record<string, Check<unknown>>;

export const timeoutCheck = nullable(seconds);
export const signalCheck = nullable((value, name): AbortSignal => {
  if (typeof (value as Partial<AbortSignal>).throwIfAborted !== 'function') {
    throw wrongType(name, 'an AbortSignal', value);
  }
  return value as AbortSignal;
});

/** The parameters of a call that waits, as each API takes them. */
export interface WaitingSignature<C extends Checks> {
  /** Whether the call is a close, which Ctrl+C lets finish. */
  readonly closes: boolean;
  readonly blocking: Binder<Bound<C> & Limits>;
  readonly promise: Binder<Bound<C> & Limits>;
}

/** Binds and checks the arguments of a call. */
export interface Binder<Values> extends Pick<
  Signature<Checks>,
  'call' | 'names' | 'positional' | 'arrange'
> {
  bind(args: readonly unknown[]): Values;
}

/** Returns a call's signatures with `timeout` and `signal` added. Only the promise API takes `promiseOnly`. */
export function waiting<C extends Checks>(
  call: string,
  checks: C,
  firstKeywordOnly = 'timeout',
  promiseOnly: Checks = {},
): WaitingSignature<C> {
  const blocking: Checks = { ...checks, timeout: timeoutCheck };
  const promise: Checks = { ...blocking, signal: signalCheck, ...promiseOnly };
  return {
    closes: false,
    blocking: new Signature(call, blocking, firstKeywordOnly),
    promise: new Signature(call, promise, firstKeywordOnly),
  } as unknown as WaitingSignature<C>;
}
