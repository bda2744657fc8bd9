import { Buffer } from 'node:buffer';
import { isPlainObject } from '../base/keywords.js';
import { isBytes, isDate } from '../codec/field-value.js';

/** Copies plain objects, arrays, bytes and dates at every depth. Other objects are shared. */
export function deepCopy<T>(value: T): T {
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  if (isBytes(value)) return Buffer.from(value) as T;
  if (isDate(value)) return new Date(value.getTime()) as T;
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, deepCopy(item)])) as T;
}
