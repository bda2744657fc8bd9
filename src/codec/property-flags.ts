/** The bit that announces each property in a content header, in wire order. */
import { isFromObjectPrototype } from '../base/keywords.js';

export const CONTENT_TYPE = 0x8000;
export const CONTENT_ENCODING = 0x4000;
export const HEADERS = 0x2000;
export const DELIVERY_MODE = 0x1000;
export const PRIORITY = 0x0800;
export const CORRELATION_ID = 0x0400;
export const REPLY_TO = 0x0200;
export const EXPIRATION = 0x0100;
export const MESSAGE_ID = 0x0080;
export const TIMESTAMP = 0x0040;
export const TYPE = 0x0020;
export const USER_ID = 0x0010;
export const APP_ID = 0x0008;
export const CLUSTER_ID = 0x0004;
/** Bits that announce nothing. They are ignored, and passed on with received properties. */
export const UNUSED = 0x0003;
export const ALL = 0xfffc;
/** Not a bit on the wire: it marks a key that names no property. */
export const UNKNOWN = 0x10000;

/**
 * Returns the bits of the properties that a plain object names. Only those may be read from it,
 * because a library may have added `headers` or `type` to `Object.prototype`.
 */
export function namedIn(keywords: object): number {
  let named = 0;
  for (const key in keywords) {
    const isOwn = Object.prototype.hasOwnProperty.call(keywords, key);
    if (isOwn || !isFromObjectPrototype(keywords, key)) named |= flagOf(key);
  }
  return named;
}

/** A switch with the most used first, because this runs for every publish. */
export function flagOf(name: string): number {
  switch (name) {
    case 'content_type':
      return CONTENT_TYPE;
    case 'delivery_mode':
      return DELIVERY_MODE;
    case 'headers':
      return HEADERS;
    case 'correlation_id':
      return CORRELATION_ID;
    case 'reply_to':
      return REPLY_TO;
    case 'message_id':
      return MESSAGE_ID;
    case 'timestamp':
      return TIMESTAMP;
    case 'type':
      return TYPE;
    case 'app_id':
      return APP_ID;
    case 'content_encoding':
      return CONTENT_ENCODING;
    case 'priority':
      return PRIORITY;
    case 'expiration':
      return EXPIRATION;
    case 'user_id':
      return USER_ID;
    case 'cluster_id':
      return CLUSTER_ID;
    default:
      return UNKNOWN;
  }
}
