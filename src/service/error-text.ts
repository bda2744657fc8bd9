import { Buffer } from 'node:buffer';
import { safely } from '../base/safely.js';

/** In characters. At three bytes each, it still fits the smallest frame. */
export const LONGEST_ERROR = 1000;

/** Returns an error's message, cut to fit in a header. It never includes the stack. */
export function errorText(error: unknown, longest = LONGEST_ERROR): string {
  const fields = Object(error) as { message?: unknown; code?: unknown };
  // Node's error for a refused connection to `localhost` has a code and an empty message.
  const read = (): unknown => (fields.message === '' ? fields.code : (fields.message ?? error));
  const message = safely(read, '');
  const text = typeof message === 'string' || typeof message === 'number' ? `${message}` : '';
  // A round trip through UTF-8 mends a surrogate pair that the cut has split.
  return Buffer.from(text.slice(0, longest)).toString() || 'The handler failed';
}
