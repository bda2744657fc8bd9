/** Errors are made where bytes are read, far from the call that they answer. These move them there. */
import { AMQPError } from './exceptions.js';
import { isA } from './safely.js';

const badArguments = new WeakSet<object>();

/**
 * Marks the error of a check as ours, and not a callback's. A check may lie deeper than the ten
 * frames that a stack keeps, so the call that fails with it gives it a new stack.
 */
export function badArgument(error: unknown): unknown {
  // Any other error is from a getter of the program's, and is left as it is.
  const isOurKind = [TypeError, RangeError, AMQPError].some((kind) => isA<Error>(error, kind));
  if (isOurKind && Object.isExtensible(error)) badArguments.add(error as Error);
  return error;
}

/** Replaces a marked error's stack by the current one, up to `top`. Returns whether it was marked. */
function retrace(error: unknown, top: (error: never) => unknown): boolean {
  if (!badArguments.delete(error as object)) return false;
  (Error as Partial<ErrorConstructor>).captureStackTrace?.(error as object, top);
  return true;
}

/** One of our errors with the current stack. A copy, since many calls may share one failure. */
export function atCallSite<E>(error: E): E {
  if (retrace(error, atCallSite)) return error;
  if (!isA(error, AMQPError)) return error;
  const copy = new Error(error.message);
  Object.setPrototypeOf(copy, Object.getPrototypeOf(error) as object);
  // Copies descriptors, so that what the error hides from loggers stays hidden and readable.
  for (const key of Reflect.ownKeys(error)) {
    if (key === 'stack') continue;
    const descriptor = Object.getOwnPropertyDescriptor(error, key);
    Object.defineProperty(copy, key, Object.setPrototypeOf(descriptor, null) as PropertyDescriptor);
  }
  (Error as Partial<ErrorConstructor>).captureStackTrace?.(copy, atCallSite);
  return copy as E;
}

/**
 * A promise that rejects with the stack of whoever awaits it. V8 builds that stack on demand from
 * the chain of promises, so a call that succeeds pays nothing for it.
 */
export async function rejectionAtCallSite(error: unknown): Promise<never> {
  if (retrace(error, rejectionAtCallSite)) throw error;
  // The chain is complete once a promise that was resolved with this one has subscribed to it.
  await Promise.resolve();
  await Promise.resolve();
  throw atCallSite(error);
}
