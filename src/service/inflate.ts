import type { Buffer } from 'node:buffer';
import { brotliDecompressSync, gunzipSync, inflateSync } from 'node:zlib';
import { DoNotRetry } from '../base/exceptions.js';

/** A kilobyte can inflate to a gigabyte, so inflation stops at this many MiB. */
const LARGEST = 64;

/** Throws `DoNotRetry` for a body that is damaged, or that inflates past the limit. */
export function inflate(compression: 'gzip' | 'deflate' | 'br', body: Buffer): Buffer {
  const run = { gzip: gunzipSync, deflate: inflateSync, br: brotliDecompressSync }[compression];
  try {
    return run(body, { maxOutputLength: LARGEST * 2 ** 20 });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new DoNotRetry(
      code === 'ERR_BUFFER_TOO_LARGE'
        ? `The body inflates to more than ${LARGEST} MiB`
        : `The body is not valid ${compression}: ${message}`,
    );
  }
}
