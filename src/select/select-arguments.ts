/** The arguments of the callback adapter: those of the blocking API, followed by a callback. */
import { callable, nullable } from '../base/checks.js';
import { Signature, type Bound, type Check } from '../base/keywords.js';
import type { Checks, WaitingSignature } from '../client/calls.js';
import type { Method } from '../codec/frame.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import type { IOLoop } from './io-loop.js';

/** Takes a method from the broker, in its frame. */
export type FrameCallback<M extends AMQPMethod> = (frame: Method<M>) => unknown;

/** The keyword for the function that takes a request's reply. */
export interface ReplyKeyword<M extends AMQPMethod> {
  /** Runs when the broker has carried the call out. If it refuses, the channel closes instead. */
  callback?: FrameCallback<M> | null;
}

/**
 * Python's call: the first few of `Order` by position, then the others as keywords. A plain object
 * cannot be the last positional argument, where it would be taken for the keywords.
 */
export type SelectArguments<All, Order extends unknown[], Given extends unknown[] = []> =
  | [...Given, All]
  | (Given extends [] ? (Partial<All> extends All ? [] : never) : never)
  | (Order extends [infer Next extends keyof All, ...infer Rest]
      ? | (Partial<Omit<All, Next>> extends Omit<All, Next>
            ? [...Given, Extract<All[Next], Positional>]
            : never)
        | SelectArguments<Omit<All, Next>, Rest, [...Given, All[Next]]>
      : never);

/** The values that are never taken for keywords. */
export type Positional =
  | string
  | number
  | boolean
  | null
  | URL
  | Uint8Array
  | readonly unknown[]
  | BasicProperties
  | ConnectionParameters
  | IOLoop
  | ((...args: never[]) => unknown);

export const optionalCallback = nullable(callable);

/** A call's checked keywords for the promise API, and its callback. */
export interface Request<Values> {
  readonly values: Values & { timeout: number };
  readonly callback: ((reply: never) => unknown) | null;
}

const unchecked: Check<unknown> = (value) => value;

/**
 * Returns the function that binds a call of `signature` with a `callback` after its last
 * parameter. It throws for a bad argument at once, as pika does, where a promise would reject.
 */
export function withCallback<C extends Checks>({
  blocking,
}: WaitingSignature<C>): (args: readonly unknown[]) => Request<Bound<C>> {
  const names = blocking.names.slice(0, blocking.positional);
  const signature = new Signature(blocking.call, {
    ...Object.fromEntries(names.map((name) => [name, unchecked])),
    callback: optionalCallback,
  });
  return (args) => {
    const { callback, ...given } = signature.bind(args);
    // pika's callback adapters wait for a reply without limit.
    return { values: { ...blocking.bind([given]), timeout: Infinity }, callback };
  };
}
