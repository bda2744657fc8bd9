import { DoNotRetry } from '../base/exceptions.js';

/** What the browser build has in place of `inflate.ts`. A browser can inflate only asynchronously. */
export function inflate(compression: string): never {
  throw new DoNotRetry(
    `The body is ${compression}, which needs node:zlib. In a browser, use decode`,
  );
}
