/** Checks and writes a message's properties. */
import { badArgument } from '../base/call-site.js';
import { integer, wrongType } from '../base/checks.js';
import { isPlainObject, unknownNameMessage } from '../base/keywords.js';
import {
  BasicProperties,
  PROPERTY_NAMES,
  sourceOf,
  type PropertiesInput,
} from './basic-properties.js';
import { epochSeconds, isDate, ownValue, TypedField, type FieldTable } from './field-value.js';
import { PERSISTENT_DELIVERY_MODE } from './generated/constants.js';
import { put64, UINT64_MAX } from './integers.js';
import * as flags from './property-flags.js';
import { writeShortString } from './strings.js';
import { writeTable } from './table-encoder.js';
import { encodeTable } from './table.js';
import { writeOctet, type Writer } from './writer.js';

const DIGITS = /^\d+$/;
const checkOctet = integer(0, 255);

/** Writes the flags, then the properties that are present. */
export function writeProperties(
  w: Writer,
  p: PropertiesInput | null | undefined,
  persistentByDefault = false,
): void {
  w.ensure(2);
  const start = w.offset;
  w.offset = start + 2;
  try {
    const present = isSet(p)
      ? writePresent(w, p, persistentByDefault)
      : defaultMode(w, persistentByDefault);
    w.view.setUint16(start, present);
  } catch (error) {
    throw badArgument(error);
  }
}

function isSet<T>(value: T): value is NonNullable<T> {
  return value !== null && value !== undefined;
}

/** Writes the `delivery_mode` of a message that gives none, if it gets one, and returns its flag. */
function defaultMode(w: Writer, persistent: boolean): number {
  if (!persistent) return 0;
  writeOctet(w, PERSISTENT_DELIVERY_MODE);
  return flags.DELIVERY_MODE;
}

function writePresent(w: Writer, p: PropertiesInput, persistentByDefault: boolean): number {
  const isInstance = p instanceof BasicProperties;
  const named = isInstance ? flags.ALL : checkKeywords(p);
  const source = isInstance ? sourceOf(p) : undefined;
  let present = source === undefined ? 0 : source.unusedFlags;

  if (named & flags.CONTENT_TYPE && isSet(p.content_type)) {
    present |= text(w, p.content_type, 'content_type', flags.CONTENT_TYPE);
  }
  if (named & flags.CONTENT_ENCODING && isSet(p.content_encoding)) {
    present |= text(w, p.content_encoding, 'content_encoding', flags.CONTENT_ENCODING);
  }
  if (named & flags.HEADERS && isSet(p.headers)) {
    present |= flags.HEADERS;
    const headers = p.headers;
    writeTable(w, headers, 'headers', source?.headersOrigin);
    if (headers['CC'] !== undefined) checkRoutingHeader(p, headers, 'CC');
    if (headers['BCC'] !== undefined) checkRoutingHeader(p, headers, 'BCC');
  }
  if (named & flags.DELIVERY_MODE && isSet(p.delivery_mode)) {
    present |= flags.DELIVERY_MODE;
    writeOctet(w, checkOctet(p.delivery_mode, 'delivery_mode'));
  } else present |= defaultMode(w, persistentByDefault);
  if (named & flags.PRIORITY && isSet(p.priority)) {
    present |= flags.PRIORITY;
    writeOctet(w, checkOctet(p.priority, 'priority'));
  }
  if (named & flags.CORRELATION_ID && isSet(p.correlation_id)) {
    present |= text(w, p.correlation_id, 'correlation_id', flags.CORRELATION_ID);
  }
  if (named & flags.REPLY_TO && isSet(p.reply_to)) {
    present |= text(w, p.reply_to, 'reply_to', flags.REPLY_TO);
  }
  if (named & flags.EXPIRATION && isSet(p.expiration)) {
    checkExpiration(p, p.expiration);
    present |= text(w, p.expiration, 'expiration', flags.EXPIRATION);
  }
  if (named & flags.MESSAGE_ID && isSet(p.message_id)) {
    present |= text(w, p.message_id, 'message_id', flags.MESSAGE_ID);
  }
  if (named & flags.TIMESTAMP && isSet(p.timestamp)) {
    present |= flags.TIMESTAMP;
    writeTimestamp(w, p.timestamp);
  }
  if (named & flags.TYPE && isSet(p.type)) {
    present |= text(w, p.type, 'type', flags.TYPE);
  }
  if (named & flags.USER_ID && isSet(p.user_id)) {
    present |= text(w, p.user_id, 'user_id', flags.USER_ID);
  }
  if (named & flags.APP_ID && isSet(p.app_id)) {
    present |= text(w, p.app_id, 'app_id', flags.APP_ID);
  }
  if (named & flags.CLUSTER_ID && isSet(p.cluster_id)) {
    present |= text(w, p.cluster_id, 'cluster_id', flags.CLUSTER_ID);
  }
  return present;
}

/** Writes a short-string property, and returns its flag. */
function text(w: Writer, value: unknown, name: string, flag: number): number {
  writeShortString(w, value, name);
  return flag;
}

/** Checks a plain object's keys, and returns the bits of the properties that it names. */
function checkKeywords(p: unknown): number {
  if (!isPlainObject(p)) throw wrongType('properties', 'a BasicProperties or a plain object', p);
  const named = flags.namedIn(p);
  if (!(named & flags.UNKNOWN)) return named;
  const unknown = Object.keys(p).find((key) => flags.flagOf(key) === flags.UNKNOWN) ?? '';
  throw new TypeError(unknownNameMessage("'properties'", unknown, PROPERTY_NAMES));
}

// The broker closes the channel for the next two faults. A value that it delivered is let through.

function checkExpiration(p: PropertiesInput, expiration: unknown): void {
  const expected = "a string of milliseconds, such as '60000'";
  if (typeof expiration !== 'string') throw wrongType('expiration', expected, expiration);
  if (DIGITS.test(expiration) || sourceOf(p)?.expiration === expiration) return;
  throw new RangeError(`'expiration' must be ${expected}, not '${expiration.slice(0, 40)}'`);
}

function checkRoutingHeader(p: PropertiesInput, headers: FieldTable, key: string): void {
  const value = ownValue(headers, key);
  if (value === undefined) return;
  if (Array.isArray(value) || (value instanceof TypedField && value.type === 'array')) return;
  const received = ownValue(sourceOf(p)?.headers, key);
  if (encodeTable({ value: received }).equals(encodeTable({ value }))) return;
  throw wrongType(`headers.${key}`, 'an array of routing keys', value);
}

function writeTimestamp(w: Writer, value: unknown): void {
  const seconds = isDate(value) ? epochSeconds(value) : value;
  w.ensure(8);
  if (typeof seconds === 'number' && Number.isSafeInteger(seconds) && seconds >= 0) {
    put64(w.view, w.offset, seconds);
  } else if (typeof seconds === 'bigint' && seconds >= 0n && seconds <= UINT64_MAX) {
    w.view.setBigUint64(w.offset, seconds);
  } else if (typeof seconds === 'number' || typeof seconds === 'bigint') {
    throw new RangeError(
      `'timestamp' must be whole seconds since 1970 or a valid Date since then, not ${seconds}`,
    );
  } else {
    throw wrongType('timestamp', 'whole seconds since 1970, or a Date', value);
  }
  w.offset += 8;
}
