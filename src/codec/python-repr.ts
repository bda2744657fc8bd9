/** Prints methods, frames and properties as pika does, so that a ported program's output is the same. */
import { isPlainObject } from '../base/keywords.js';
import { Decimal } from './decimal.js';
import { isBytes, isDate, TypedField } from './field-value.js';

const ESCAPES = new Map([
  ['\\', '\\\\'],
  ['\n', '\\n'],
  ['\r', '\\r'],
  ['\t', '\\t'],
]);
const UNPRINTABLE_IN_TEXT = /[\\\p{C}]|(?! )\p{Z}/gu;
const UNPRINTABLE_IN_BYTES = /\\|[^ -~]/g;

/** Returns `<NAME(['a=1', 'b=text'])>`, with the fields sorted and without those that are `null`. */
export function describe(name: string, fields: object): string {
  const items = Object.entries(fields)
    .filter(([, value]) => value !== null && value !== undefined)
    .map(([key, value]) => `${key}=${typeof value === 'string' ? value : repr(value, [])}`);
  return items.length === 0 ? `<${name}>` : `<${name}(${repr(items.sort(), [])})>`;
}

/** Python's `repr`. `parents` are the containers around `value`, which may contain itself. */
function repr(value: unknown, parents: readonly unknown[]): string {
  if (value === null || value === undefined) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'number') return numberRepr(value);
  if (typeof value === 'string') return quoted(value, UNPRINTABLE_IN_TEXT);
  if (isBytes(value)) {
    const text = Array.from(value, (byte) => String.fromCharCode(byte)).join('');
    return `b${quoted(text, UNPRINTABLE_IN_BYTES)}`;
  }
  if (isDate(value)) return dateRepr(value);
  if (value instanceof Decimal) return `Decimal('${value.toString()}')`;
  if (value instanceof TypedField) return repr(value.value, parents);

  const isCycle = parents.includes(value);
  const inner = (item: unknown): string => repr(item, [...parents, value]);
  if (Array.isArray(value)) return `[${isCycle ? '...' : value.map(inner).join(', ')}]`;
  if (!isPlainObject(value)) return (value as { toString(): string }).toString();
  if (isCycle) return '{...}';
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${inner(key)}: ${inner(item)}`).join(', ')}}`;
}

function numberRepr(value: number): string {
  if (!Number.isFinite(value)) return String(value).replace('Infinity', 'inf').toLowerCase();
  const size = Math.abs(value);
  if (size === 0 || (size >= 1e-4 && size < 1e16)) return String(value);
  return value.toExponential().replace(/(?<=e[+-])\d$/, '0$&');
}

function dateRepr(date: Date): string {
  const parts = [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()];
  parts.push(date.getUTCHours(), date.getUTCMinutes());
  if (date.getUTCSeconds() !== 0) parts.push(date.getUTCSeconds());
  return `datetime.datetime(${parts.join(', ')})`;
}

function quoted(text: string, unprintable: RegExp): string {
  const escaped = text.replace(unprintable, (character) => {
    const code = character.codePointAt(0) as number;
    const [letter, digits] = code < 0x100 ? ['x', 2] : code < 0x10000 ? ['u', 4] : ['U', 8];
    return ESCAPES.get(character) ?? `\\${letter}${code.toString(16).padStart(digits, '0')}`;
  });
  if (text.includes("'") && !text.includes('"')) return `"${escaped}"`;
  return `'${escaped.replaceAll("'", "\\'")}'`;
}
