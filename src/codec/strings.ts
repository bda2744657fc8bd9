/** Writes AMQP's two kinds of string. */
import { wrongType } from '../base/checks.js';
import { ShortStringTooLong, UnsupportedAMQPFieldException } from '../base/exceptions.js';
import { NATIVE_LENGTH, NOT_ENCODABLE, putText } from './utf8.js';
import { writeBytes, type Writer } from './writer.js';

export const MAX_SHORT_STRING = 255;

export const LONE_SURROGATE_REASON = 'it has half of a surrogate pair, which UTF-8 cannot hold';

/** Returns the length in bytes, or `NOT_ENCODABLE`. Writes nothing unless it is from 0 to 255. */
export function tryShortString(w: Writer, text: string): number {
  if (text.length > MAX_SHORT_STRING) return text.length;
  w.ensure(1 + text.length * 3);
  const { buffer, offset } = w;
  const end = putText(buffer, offset + 1, text);
  if (end === NOT_ENCODABLE) return NOT_ENCODABLE;
  const length = end - offset - 1;
  if (length <= MAX_SHORT_STRING) {
    buffer[offset] = length;
    w.offset = end;
  }
  return length;
}

/** Most names are a few ASCII characters, which are their own UTF-8. Returns `false` for any other. */
function tryShortAscii(w: Writer, text: string): boolean {
  const { length } = text;
  const { buffer, offset } = w;
  if (length >= NATIVE_LENGTH || offset + length >= buffer.length) return false;
  let bits = 0;
  for (let i = 0; i < length; i++) bits |= buffer[offset + 1 + i] = text.charCodeAt(i);
  if (bits >= 0x80) return false;
  buffer[offset] = length;
  w.offset = offset + 1 + length;
  return true;
}

export function writeShortString(w: Writer, value: unknown, name: string): void {
  if (typeof value !== 'string') throw wrongType(name, 'a string', value);
  if (tryShortAscii(w, value)) return;
  const length = tryShortString(w, value);
  if (length === NOT_ENCODABLE || length > MAX_SHORT_STRING) {
    throw shortStringError(`'${name}'`, length);
  }
}

/** The error for a result of `tryShortString`. It never shows the text, which may be a secret. */
export function shortStringError(subject: string, length: number): Error {
  return length === NOT_ENCODABLE
    ? new UnsupportedAMQPFieldException(`Cannot encode ${subject}: ${LONE_SURROGATE_REASON}`)
    : new ShortStringTooLong(
        `${subject} must be at most ${MAX_SHORT_STRING} bytes of UTF-8, but has at least ${length}`,
      );
}

/** Writes nothing and returns `false` if the text is not encodable. */
export function tryLongString(w: Writer, value: string | Uint8Array): boolean {
  w.ensure(4 + (typeof value === 'string' ? value.length * 3 : value.length));
  const { buffer, offset } = w;
  if (typeof value === 'string') {
    const end = putText(buffer, offset + 4, value);
    if (end === NOT_ENCODABLE) return false;
    w.offset = end;
  } else {
    w.offset += 4;
    writeBytes(w, value, 0, value.length);
  }
  w.view.setUint32(offset, w.offset - offset - 4);
  return true;
}
