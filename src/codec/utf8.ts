/**
 * UTF-8 that loses nothing. A byte that is not part of valid UTF-8 is held in a string as the lone
 * surrogate U+DC00 + byte, as with Python's `surrogateescape`, and is written back as that byte.
 */
import { Buffer } from 'node:buffer';

/** U+FFFD. It is computed, because a literal would double the memory that the bundle's source takes. */
const REPLACEMENT = Buffer.from([0xff]).toString();

const ESCAPE_BASE = 0xdc00;
const LONE_SURROGATE = /\p{Surrogate}/u;
/** From this many characters on, Buffer's native encoder is faster than a loop. */
export const NATIVE_LENGTH = 48;

/** What `putText` returns for a lone surrogate that stands for no byte. */
export const NOT_ENCODABLE = -1;

export function hasLoneSurrogate(text: string): boolean {
  return LONE_SURROGATE.test(text);
}

/** Writes `text` and returns the offset after it. There must be room for three bytes a character. */
export function putText(buffer: Buffer, at: number, text: string): number {
  const length = text.length;
  if (length >= NATIVE_LENGTH) {
    if (hasLoneSurrogate(text)) return putCodePoints(buffer, at, text);
    return at + buffer.write(text, at);
  }
  for (let i = 0; i < length; i++) {
    const code = text.charCodeAt(i);
    if (code >= 0x80) return putCodePoints(buffer, at, text);
    buffer[at + i] = code;
  }
  return at + length;
}

function putCodePoints(buffer: Buffer, start: number, text: string): number {
  let at = start;
  for (let i = 0; i < text.length; i++) {
    const code = text.codePointAt(i) as number;
    if (code < 0x80) {
      buffer[at++] = code;
    } else if (code >= 0xd800 && code <= 0xdfff) {
      if (code < ESCAPE_BASE + 0x80 || code > ESCAPE_BASE + 0xff) return NOT_ENCODABLE;
      buffer[at++] = code - ESCAPE_BASE;
    } else {
      const trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
      buffer[at++] = (0xff80 >> trailing) | (code >> (6 * trailing));
      for (let shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
        buffer[at++] = 0x80 | ((code >> shift) & 0x3f);
      }
      if (trailing === 3) i++;
    }
  }
  return at;
}

/** Returns the text of a range, or `null` if it is not UTF-8. */
export function strictText(bytes: Buffer, start: number, end: number): string | null {
  // Naming the default encoding would cost a lookup.
  const text = bytes.toString(undefined, start, end);
  if (!text.includes(REPLACEMENT)) return text;
  return Buffer.from(text).equals(bytes.subarray(start, end)) ? text : null;
}

/** Returns the text of a range, with each byte that is not UTF-8 escaped. */
export function escapedText(bytes: Buffer, start: number, end: number): string {
  return strictText(bytes, start, end) ?? escapeBadBytes(bytes, start, end);
}

function escapeBadBytes(bytes: Buffer, start: number, end: number): string {
  let text = '';
  for (let at = start; at < end;) {
    const length = sequenceLength(bytes, at, end);
    text +=
      length === 0
        ? String.fromCharCode(ESCAPE_BASE + (bytes[at] as number))
        : bytes.toString(undefined, at, at + length);
    at += Math.max(length, 1);
  }
  return text;
}

/** Returns the length of the valid UTF-8 sequence at `at`, or 0. */
function sequenceLength(bytes: Buffer, at: number, end: number): number {
  const lead = bytes[at] as number;
  if (lead < 0x80) return 1;
  const length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || at + length > end) return 0;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  const second = bytes[at + 1] as number;
  if (second < (lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80)) return 0;
  if (second > (lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf)) return 0;
  for (let i = 2; i < length; i++) if (((bytes[at + i] as number) & 0xc0) !== 0x80) return 0;
  return length;
}
