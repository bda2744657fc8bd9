/** Turns the value of the `json` keyword into text. The value is sent exactly, or the call fails. */
import { isError, isThenable, typeName } from '../base/checks.js';
import { isPlainObject } from '../base/keywords.js';

/** A value that is deeper than this may be circular, which `JSON.stringify` finds out. */
const USUAL_DEPTH = 64;

/** Throws a `TypeError` for a value that JSON would drop or turn into something else. */
export function jsonText(value: unknown): string {
  return isUsual(value, USUAL_DEPTH) ? JSON.stringify(value) : checkedText(value);
}

/**
 * Whether `JSON.stringify` is sure to be exact, with no replacer. Measured: a confirmed publish of a
 * small object takes 3.7 µs with this check, and 5.3 µs without.
 */
function isUsual(value: unknown, levels: number): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true;
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object' || levels === 0) return false;
  const { toJSON } = value as { toJSON?: unknown };
  if (toJSON !== undefined) return toJSON === Date.prototype.toJSON && !isInvalidDate(value);
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) if (!isUsual(value[i], levels - 1)) return false;
    return true;
  }
  if (value.constructor !== Object && !isRecord(value)) return false;
  let isEmpty = true;
  for (const key in value) {
    isEmpty = false;
    const item = (value as Record<string, unknown>)[key];
    if (item !== undefined && !isUsual(item, levels - 1)) return false;
  }
  // On Node 20 an iterator's constructor is `Object` too.
  return !isEmpty || isRecord(value);
}

const tagOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

const isInvalidDate = (value: unknown): boolean =>
  Number.isNaN((value as Partial<Date> | null)?.getTime?.());

/** Whether an object's content is in its properties, which are all that JSON takes. */
function isRecord(value: object): boolean {
  if (isThenable(value) || isError(value)) return false;
  if (Symbol.iterator in value || Symbol.asyncIterator in value) return false;
  const isData = (key: string): boolean => typeof Reflect.get(value, key) !== 'function';
  if (Object.keys(value).some(isData)) return true;
  return tagOf(value) === 'Object' && !hasGetters(value);
}

/** Whether an object's class has or inherits getters, as one with private fields does. */
function hasGetters(value: object): boolean {
  if (isPlainObject(value)) return false;
  const prototype = Object.getPrototypeOf(value) as object;
  const members = Object.values(Object.getOwnPropertyDescriptors(prototype));
  return members.some((member) => Object.hasOwn(member, 'get')) || hasGetters(prototype);
}

/** Node 20 has no `JSON.rawJSON`. So a bigint is written as a string with this prefix, and then unquoted. */
let bigints: { readonly prefix: string; readonly quoted: RegExp } | undefined;

function bigintMarks(): NonNullable<typeof bigints> {
  // No text of the user's has the prefix, since it is random and never leaves this file.
  const prefix = `${crypto.getRandomValues(new Uint32Array(4)).join('_')}:`;
  return { prefix, quoted: new RegExp(`"${prefix}(-?\\d+)"`, 'g') };
}

function checkedText(root: unknown): string {
  const { prefix, quoted } = (bigints ??= bigintMarks());
  let isRoot = true;
  // The replacer gets what `toJSON` has returned, so the user's own conversions come first.
  const text = JSON.stringify(root, function (this: object, key: string, given: unknown) {
    const value = typeof given === 'object' && BOXED.has(tagOf(given)) ? given?.valueOf() : given;
    // The `toJSON` of an invalid date returns `null`.
    const isBadDate = value === null && isInvalidDate(Reflect.get(this, key));
    const fault = isBadDate ? 'an invalid Date' : faultOf(value, isRoot ? null : this);
    if (fault !== null) {
      const place = isRoot ? '' : ` under the key '${key.slice(0, 100)}'`;
      throw new TypeError(`'json' has ${fault}${place}, which JSON cannot express${advice(value)}`);
    }
    isRoot = false;
    return typeof value === 'bigint' ? prefix + value : value;
  });
  return text.replace(quoted, '$1');
}

const BOXED = new Set(['Number', 'String', 'Boolean', 'BigInt', 'Symbol']);

/** Names a value that JSON would change, and never shows it. Returns `null` for any other. */
function faultOf(value: unknown, owner: object | null): string | null {
  const isProperty = owner !== null && !Array.isArray(owner);
  switch (typeof value) {
    case 'number':
      return Number.isFinite(value) ? null : String(value);
    case 'undefined':
      // A property that is left out reads as `undefined` again.
      return isProperty ? null : 'undefined';
    case 'function':
      // An instance's methods are no data, even if they are fields.
      return isProperty && !isPlainObject(owner) ? null : 'a function';
    case 'symbol':
      return 'a symbol';
    case 'object':
      if (value === null || Array.isArray(value) || isRecord(value)) return null;
      if (isThenable(value)) return 'a promise';
      return `a value of type ${tagOf(value) === 'Object' ? typeName(value) : tagOf(value)}`;
    default:
      return null;
  }
}

function advice(value: unknown): string {
  if (isThenable(value)) return '. Is an await missing?';
  if (tagOf(value) === 'Map') return '. Use Object.fromEntries(map)';
  return Symbol.iterator in Object(value) ? '. Use Array.from(value)' : '';
}
