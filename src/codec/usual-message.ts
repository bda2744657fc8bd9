/**
 * The three frames of the usual message, byte by byte. `encode.ts` can write any message, but through
 * a dozen small functions, and compiling those is a tenth of a new process's first 100,000 publishes.
 */
import type { Buffer } from 'node:buffer';
import { BasicProperties, type PropertiesInput } from './basic-properties.js';
import { FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_METHOD } from './generated/constants.js';
import { Basic } from './generated/methods.js';
import { writeProperties } from './properties-encoder.js';
import { MAX_SHORT_STRING } from './strings.js';
import type { Writer } from './writer.js';

const PUBLISH_INDEX = Basic.Publish.INDEX;
const CONTENT_CLASS = BasicProperties.INDEX;
/** More than the three frames take, apart from the properties and the body. */
const ROOM = 1024;
const UNUSUAL = -1;

/**
 * Appends a message with ASCII names and a body of one frame, if the writer has room for it as it is.
 * Otherwise it returns `false`, or throws for bad properties, and leaves the writer's offset as it was.
 */
export function tryUsualMessage(
  w: Writer,
  channel: number,
  exchange: string,
  routingKey: string,
  mandatory: boolean,
  properties: PropertiesInput | null,
  body: Uint8Array,
  frameMax: number,
): boolean {
  const { buffer, view, offset: method } = w;
  const size = body.length;
  if (size === 0 || size + ROOM > Math.min(frameMax, buffer.length - method)) return false;

  // Every frame is a type, a channel, the size of its payload, the payload, and an end marker.
  // This one holds `basic.publish`: an obsolete ticket, two names and the flags.
  let at = putAscii(buffer, method + 13, exchange);
  if (at !== UNUSUAL) at = putAscii(buffer, at, routingKey);
  if (at === UNUSUAL) return false;
  view.setUint8(method, FRAME_METHOD);
  view.setUint16(method + 1, channel);
  view.setUint32(method + 3, at + 1 - (method + 7));
  view.setUint32(method + 7, PUBLISH_INDEX);
  view.setUint16(method + 11, 0);
  view.setUint8(at, mandatory ? 1 : 0);
  view.setUint8(at + 1, FRAME_END);

  // The content header: a class, a weight of 0, the body's size in 64 bits, and the properties.
  const header = at + 2;
  view.setUint8(header, FRAME_HEADER);
  view.setUint16(header + 1, channel);
  view.setUint32(header + 7, CONTENT_CLASS << 16);
  view.setUint32(header + 11, 0);
  view.setUint32(header + 15, size);
  view.setUint16(header + 19, 0);
  at = properties === null ? header + 21 : putProperties(w, header + 19, properties);
  if (at + 1 - header > frameMax || at + size + 9 > buffer.length || w.buffer !== buffer)
    return false;
  view.setUint32(header + 3, at - (header + 7));
  view.setUint8(at, FRAME_END);

  const content = at + 1;
  view.setUint8(content, FRAME_BODY);
  view.setUint16(content + 1, channel);
  view.setUint32(content + 3, size);
  buffer.set(body, content + 7);
  view.setUint8(content + 7 + size, FRAME_END);
  w.offset = content + size + 8;
  return true;
}

/** Writes a short string and returns the offset after it, or `UNUSUAL` if it is long or not ASCII. */
function putAscii(buffer: Buffer, at: number, text: string): number {
  const { length } = text;
  if (length > MAX_SHORT_STRING) return UNUSUAL;
  let bits = 0;
  buffer[at] = length;
  for (let i = 0; i < length; i++) bits |= buffer[at + 1 + i] = text.charCodeAt(i);
  return bits < 0x80 ? at + 1 + length : UNUSUAL;
}

/** Returns the offset after the properties. */
function putProperties(w: Writer, at: number, properties: PropertiesInput): number {
  const { offset } = w;
  w.offset = at;
  try {
    writeProperties(w, properties);
    return w.offset;
  } finally {
    w.offset = offset;
  }
}
