/**
 * Takes the one outcome of something that was asked for. The layers without I/O call it
 * synchronously, so it never runs user code: each API decides when that happens.
 */
export interface Waiter<T> {
  resolve(value: T): void;
  reject(error: Error): void;
}

/** A waiter that stands for a user's call, which may give up before it has its outcome. */
export interface Caller<T> extends Waiter<T> {
  /** True once the call has its outcome or has given up. Later outcomes are ignored. */
  readonly done: boolean;
  /** Set for as long as nothing of the call has been sent. Calling it takes the call back. */
  withdraw: (() => void) | null;
}

/** A callback for what nobody needs to hear of. */
export const ignore = (): void => undefined;

/** The waiter for a request whose success changes nothing, and whose failure closes its channel. */
export const NOBODY: Waiter<unknown> = { resolve: ignore, reject: ignore };

/** Returns a function that runs `then` on its `count`-th call. Runs `then` now if `count` is 0. */
export function countDown(count: number, then: () => void): () => void {
  if (count === 0) then();
  return () => {
    if (--count === 0) then();
  };
}

/** What user code threw. The wrapper is needed because JavaScript can throw `null` too. */
export interface Failure {
  readonly error: unknown;
}
