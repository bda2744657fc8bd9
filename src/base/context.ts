/** The browser build has `context.browser.ts` in place of this file. */
import { AsyncResource } from 'node:async_hooks';

/** The symbols under which Node keeps a resource's stores: up to version 22, and from 24 on. */
const STORE_SYMBOLS = ['kResourceStore', 'context_frame'];

/** A context with no stores. User code never runs directly in it, so it stays that way. */
const root = new AsyncResource('pika-ts');

// The library may be loaded inside `storage.run`, and Node has no call that leaves every storage.
for (const symbol of Object.getOwnPropertySymbols(root)) {
  if (STORE_SYMBOLS.includes(symbol.description ?? '')) Reflect.set(root, symbol, undefined);
}

/** Up to Node 22, `enterWith` writes to the current resource, so each call needs its own. */
function inNewResource<A, R>(run: (argument: A) => R, argument: A): R {
  return new AsyncResource('pika-ts').runInAsyncScope(run, undefined, argument);
}

/**
 * Returns `run(argument)`, called with no `AsyncLocalStorage` store. An `enterWith` inside it
 * reaches neither the caller nor a later call.
 */
export function inCleanContext<R>(run: () => R): R;
export function inCleanContext<A, R>(run: (argument: A) => R, argument: A): R;
export function inCleanContext<A, R>(run: (argument?: A) => R, argument?: A): R {
  return root.runInAsyncScope(inNewResource<A | undefined, R>, undefined, run, argument);
}
