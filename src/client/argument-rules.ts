/**
 * What RabbitMQ accepts in the well-known arguments of a consumer and a binding. It checks them only
 * once the queue exists, which is too late for a service: a failed start cannot remove every queue.
 */
import { isDate } from '../codec/field-value.js';
import type { FieldTable } from '../codec/table.js';
import { STREAM_OFFSET, valueOf } from '../session/stream-position.js';

const isInteger = (value: unknown): boolean => Number.isInteger(value) || typeof value === 'bigint';
const matches = (pattern: RegExp, value: unknown): boolean =>
  typeof value === 'string' && pattern.test(value);

/** What an argument must be, in words and as a test. */
type Rules = Record<string, readonly [string, (value: unknown) => boolean]>;

export const CONSUME_RULES: Rules = {
  'x-priority': ['an integer', isInteger],
  'x-consumer-timeout': ['an integer', isInteger],
  [STREAM_OFFSET]: [
    "'first', 'last', 'next', an integer, a Date or an age such as '7D'",
    (value) =>
      isInteger(value) || isDate(value) || matches(/^(first|last|next|\d+[YMDhms])$/, value),
  ],
};
export const BINDING_RULES: Rules = {
  'x-match': [
    "'all', 'any', 'all-with-x' or 'any-with-x'",
    (value) => matches(/^(all|any)(-with-x)?$/, value),
  ],
};

export function checkArguments(given: FieldTable | null, rules: Rules): void {
  for (const [key, [wanted, isValid]] of Object.entries(rules)) {
    const value = valueOf(given, key);
    if (value !== undefined && !isValid(value)) throw new TypeError(`'${key}' must be ${wanted}`);
  }
}
