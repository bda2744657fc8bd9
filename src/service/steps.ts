/**
 * Channel work that `Consumer` and RPC write once for both APIs. It is a generator that yields what
 * a call returned and gets that back: as it is in the blocking API, and awaited in the promise API.
 */
import { isThenable } from '../base/checks.js';

export type Steps<Result> = Generator<unknown, Result, unknown>;

/** Stands for `await` in steps whose result is needed: `yield* resultOf(call())`. */
export function* resultOf<T>(answer: T | Promise<T>): Steps<T> {
  return (yield answer) as T;
}

export function runBlocking<Result>(steps: Steps<Result>): Result {
  let step = steps.next();
  while (!step.done) step = steps.next(step.value);
  return step.value;
}

export async function runAwaiting<Result>(steps: Steps<Result>): Promise<Result> {
  let step = steps.next();
  while (!step.done) {
    let { value } = step;
    try {
      if (isThenable(value)) value = await value;
    } catch (error) {
      step = steps.throw(error);
      continue;
    }
    step = steps.next(value);
  }
  return step.value;
}
