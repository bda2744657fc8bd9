/** Says what failed, for a parked message and the log. */
import { DoNotRetry } from '../base/exceptions.js';
import { isA, safely } from '../base/safely.js';
import { errorText, LONGEST_ERROR } from '../service/error-text.js';
import { BadBody } from '../service/schema.js';

/** An error can be its own cause. */
const MOST_ERRORS = 5;
const CAUSED_BY = '; caused by ';

interface Fields {
  name?: unknown;
  code?: unknown;
  cause?: unknown;
  errors?: unknown[];
}

/** Returns the name, code and message of an error and of its causes, cut to fit in a header. */
export function failureText(error: unknown): string {
  const chain = new Set([error]);
  for (const one of chain) {
    const cause = safely(() => causeOf(one), null);
    if (cause !== null && chain.size < MOST_ERRORS) chain.add(cause);
  }
  // Each gets a share, so that a long message does not crowd out its causes.
  const share = (LONGEST_ERROR + CAUSED_BY.length) / chain.size - CAUSED_BY.length;
  const describe = (one: unknown): string => safely(() => labelOf(one), '') + errorText(one);
  return [...chain].map((one) => errorText(describe(one), share)).join(CAUSED_BY);
}

function causeOf(error: unknown): unknown {
  // What a decoder has thrown may quote the body.
  if (isA(error, BadBody)) return null;
  const { cause, errors } = Object(error) as Fields;
  return cause ?? (error instanceof AggregateError ? errors?.[0] : null) ?? null;
}

/** As in `TypeError [ERR_INVALID_URL]: `, without what tells nothing or is in the message. */
function labelOf(error: unknown): string {
  const { name, code } = Object(error) as Fields;
  const hasName = typeof name === 'string' && name !== 'Error' && !isA(error, DoNotRetry);
  const isCode = typeof code === 'string' || typeof code === 'number';
  const hasCode = isCode && !errorText(error).split(/\W+/).includes(`${code}`);
  const label = [hasName && name, hasCode && `[${code}]`].filter(Boolean).join(' ');
  return label && `${label}: `;
}
