/** Parses a body's text as JSON, with exact integers. No error quotes the text, which must stay out of logs. */
import { parse as parseWithLibrary } from 'lossless-json';
import { DoNotRetry } from '../base/exceptions.js';

/** Code that walks deeper data, such as a schema or `JSON.stringify`, may overflow the stack. */
const DEEPEST = 256;
/** Python's limit too. The time to convert an integer grows faster than its length. */
const MOST_DIGITS = 4300;
/** In characters. The library takes some 35 bytes of memory for each one in a string. */
const LONGEST_FOR_LIBRARY = 2 ** 24;

/** An integer beyond 2^53 becomes a bigint. Throws `DoNotRetry` for text that has no exact value. */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const position = positionIn(error) ?? faultPosition(text);
    const place = position === undefined ? '' : `: it has a syntax error at position ${position}`;
    throw new DoNotRetry(`The body is not JSON${place}`);
  }
  return hasLargeNumber(value, DEEPEST) ? parseExactly(text) : value;
}

/** Whether `JSON.parse` may have rounded an integer. The same walk refuses data that is too deep. */
function hasLargeNumber(value: unknown, levels: number): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return false;
  if (levels === 0) throw tooDeep();
  let found = false;
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) if (hasLargeNumber(value[i], levels - 1)) found = true;
    return found;
  }
  for (const key in value) {
    if (!Object.prototype.hasOwnProperty.call(value, key)) continue;
    if (hasLargeNumber((value as Record<string, unknown>)[key], levels - 1)) found = true;
  }
  return found;
}

const tooDeep = (): Error =>
  new DoNotRetry(`The body's JSON is nested more than ${DEEPEST} levels deep`);

function parseExactly(text: string): unknown {
  // An engine that has `rawJSON` also gives a reviver the text of each number. Node 20 does not.
  if ('rawJSON' in JSON) {
    return JSON.parse(text, (_, value: unknown, context?: { source: string }) =>
      typeof value === 'number' && context ? exactNumber(context.source) : value,
    );
  }
  if (text.length > LONGEST_FOR_LIBRARY) {
    throw new DoNotRetry('The body has a number beyond 2^53, and over 16 MiB that needs Node 22');
  }
  try {
    return libraryValue(text, exactNumber);
  } catch (error) {
    // The stack has overflowed, in a value that a second use of its key hid from the walk.
    throw error instanceof DoNotRetry ? error : tooDeep();
  }
}

function libraryValue(text: string, parseNumber: (source: string) => unknown): unknown {
  return parseWithLibrary(text, null, { parseNumber, onDuplicateKey: (key) => key.newValue });
}

function exactNumber(source: string): number | bigint {
  const value = Number(source);
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  if (source.length <= MOST_DIGITS && /^-?\d+$/.test(source)) return BigInt(source);
  if (Number.isFinite(value)) return value;
  throw new DoNotRetry("The body's JSON has a number that is too large");
}

/** Reads the end of a parser's message, since the rest may quote the text. */
function positionIn(error: unknown): string | undefined {
  return / at position (\d+)(?: \(line \d+ column \d+\))?$/.exec((error as Error).message)?.[1];
}

/** Engines give no position for some faults, such as an unexpected token. The library does. */
function faultPosition(text: string): string | undefined {
  try {
    if (text.length <= LONGEST_FOR_LIBRARY) libraryValue(text, Number);
    return undefined;
  } catch (error) {
    return positionIn(error);
  }
}
