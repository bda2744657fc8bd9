/** What the browser build has in place of `context.ts`. Browsers have no async context. */
export function inCleanContext<A, R>(run: (argument?: A) => R, argument?: A): R {
  return run(argument);
}
