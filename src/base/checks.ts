/** Argument checks. A wrong type is a `TypeError`; Python's `ValueError` is a `RangeError`. */
import { otherVersionOf } from './copies.js';
import { isPlainObject, type Check } from './keywords.js';
import { VERSION } from './version.generated.js';

/** Names a value's type and never shows the value, which may be a secret. */
export function typeName(value: unknown): string {
  if (value === null) return 'null';
  if (typeof value !== 'object') return typeof value;
  if (isPlainObject(value)) return 'a plain object';
  const { name } = value.constructor;
  const other = otherVersionOf(value);
  if (other === undefined) return name;
  return `${name} of pika-ts ${other} (this copy is ${VERSION}: install one version only, as npm dedupe does)`;
}

export function wrongType(name: string, expected: string, value: unknown): TypeError {
  return new TypeError(
    value === undefined
      ? `'${name}' is required, and must be ${expected}`
      : `'${name}' must be ${expected}, not ${typeName(value)}`,
  );
}

/** Returns `fallback` for an omitted argument. */
export function optional<T, Fallback = T>(
  check: Check<T>,
  fallback: Fallback,
): Check<T | Fallback> {
  return (value, name) => (value === undefined ? fallback : check(value, name));
}

/** Python's `=None`: omitted and `null` are the same. */
export function nullable<T>(check: Check<T>): Check<T | null> {
  return (value, name) => (value === undefined || value === null ? null : check(value, name));
}

export function text(value: unknown, name: string): string {
  if (typeof value !== 'string') throw wrongType(name, 'a string', value);
  return value;
}

export function flag(value: unknown, name: string): boolean {
  if (typeof value !== 'boolean') throw wrongType(name, 'a boolean', value);
  return value;
}

export function integer(min: number, max: number): Check<number> {
  return (value, name) => {
    if (typeof value !== 'number') throw wrongType(name, 'an integer', value);
    if (!Number.isInteger(value)) throw new TypeError(`'${name}' must be an integer, not ${value}`);
    if (value < min || value > max) {
      throw new RangeError(`'${name}' must be from ${min} to ${max}, not ${value}`);
    }
    return value;
  };
}

/** A duration: zero or more, `Infinity` included. */
export function seconds(value: unknown, name: string): number {
  if (typeof value !== 'number') throw wrongType(name, 'a number of seconds', value);
  if (!(value >= 0)) throw new RangeError(`'${name}' must be 0 or more seconds, not ${value}`);
  return value;
}

/** A duration that is more than zero. */
export function positiveSeconds(value: unknown, name: string): number {
  const duration = seconds(value, name);
  if (duration === 0) throw new RangeError(`'${name}' must be more than 0 seconds`);
  return duration;
}

export function plainObject(value: unknown, name: string): Record<string, unknown> {
  if (!isPlainObject(value)) throw wrongType(name, 'a plain object', value);
  return value;
}

export function callable(value: unknown, name: string): (...args: never[]) => unknown {
  if (typeof value !== 'function') throw wrongType(name, 'a function', value);
  return value as (...args: never[]) => unknown;
}

/** True also for an error from another realm, such as Node's own errors seen from a Jest test. */
export function isError(value: unknown): value is Error {
  if (value instanceof Error) return true;
  const tag = Object.prototype.toString.call(value);
  return tag === '[object Error]' || tag === '[object DOMException]';
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
