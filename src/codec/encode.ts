/**
 * Appends whole frames to a `Writer`. A function that throws leaves the writer's offset as it was.
 * A `frameMax` of 0 means no limit, as it does in `connection.tune`.
 */
import { Buffer } from 'node:buffer';
import { BodyTooLongError, InvalidFrameError } from '../base/exceptions.js';
import { BasicProperties, type PropertiesInput } from './basic-properties.js';
import { copyInto } from './bytes.js';
import {
  FRAME_BODY,
  FRAME_END,
  FRAME_END_SIZE,
  FRAME_HEADER,
  FRAME_HEADER_SIZE,
  FRAME_HEARTBEAT,
  FRAME_METHOD,
  PROTOCOL_VERSION,
} from './generated/constants.js';
import { Basic } from './generated/methods.js';
import { put64 } from './integers.js';
import { MAX_BODY_SIZE } from './limits.js';
import { checkLongLong, writeMethod } from './method-codec.js';
import type { AMQPMethod } from './method.js';
import { writeProperties } from './properties-encoder.js';
import { writeShortString } from './strings.js';
import type { Writer } from './writer.js';

/** The bytes of a frame that are not payload. */
export const FRAME_OVERHEAD = FRAME_HEADER_SIZE + FRAME_END_SIZE;

/** A whole heartbeat frame. */
export const HEARTBEAT_FRAME: Buffer = Buffer.from([FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END]);

/** What a client sends first. */
export const PROTOCOL_HEADER: Buffer = Buffer.from([
  ...Buffer.from('AMQP'),
  0,
  ...PROTOCOL_VERSION,
]);

const PUBLISH_INDEX = Basic.Publish.INDEX;
const ACK_INDEX = Basic.Ack.INDEX;
/** From this many characters on, Buffer's native encoder is faster than a loop. */
const NATIVE_TEXT_LENGTH = 32;

/**
 * Makes a frame of the payload that lies between `start` + 7 and `end`: its type, channel and size go
 * before that, and one byte after, for which there must be room. Returns the frame's size.
 */
function frame(w: Writer, type: number, channel: number, start: number, end: number): number {
  const { view } = w;
  view.setUint8(start, type);
  view.setUint16(start + 1, channel);
  view.setUint32(start + 3, end - start - FRAME_HEADER_SIZE);
  view.setUint8(end, FRAME_END);
  w.offset = end + FRAME_END_SIZE;
  return w.offset - start;
}

function frameTooLarge(what: string, size: number, frameMax: number): InvalidFrameError {
  return new InvalidFrameError(
    `${what} needs a frame of ${size} bytes, but frame_max is ${frameMax}. ` +
      'Only a message body can span frames',
  );
}

/** Appends any method. */
export function writeMethodFrame(
  w: Writer,
  channel: number,
  method: AMQPMethod,
  frameMax: number,
): void {
  const start = w.offset;
  try {
    w.ensure(FRAME_HEADER_SIZE);
    w.offset += FRAME_HEADER_SIZE;
    writeMethod(w, method);
    w.ensure(FRAME_END_SIZE);
    const size = frame(w, FRAME_METHOD, channel, start, w.offset);
    if (size > frameMax && frameMax !== 0) throw frameTooLarge(method.NAME, size, frameMax);
  } catch (error) {
    w.offset = start;
    throw error;
  }
}

/** Appends `Basic.Publish` and the content header. The body frames must come next. */
export function writePublishFrames(
  w: Writer,
  channel: number,
  exchange: string,
  routingKey: string,
  mandatory: boolean,
  properties: PropertiesInput | null,
  bodySize: number,
  frameMax: number,
  persistentByDefault = false,
): void {
  const start = w.offset;
  try {
    const payload = start + FRAME_HEADER_SIZE;
    w.ensure(FRAME_HEADER_SIZE + 6);
    w.view.setUint32(payload, PUBLISH_INDEX);
    w.view.setUint16(payload + 4, 0);
    w.offset = payload + 6;
    writeShortString(w, exchange, 'exchange');
    writeShortString(w, routingKey, 'routing_key');
    w.ensure(1 + FRAME_END_SIZE);
    w.view.setUint8(w.offset, mandatory ? 1 : 0);
    const size = frame(w, FRAME_METHOD, channel, start, w.offset + 1);
    if (size > frameMax && frameMax !== 0) throw frameTooLarge(Basic.Publish.NAME, size, frameMax);
    writeHeaderFrame(w, channel, bodySize, properties, frameMax, persistentByDefault);
  } catch (error) {
    w.offset = start;
    throw error;
  }
}

/** Appends a content header. */
export function writeHeaderFrame(
  w: Writer,
  channel: number,
  bodySize: number,
  properties: PropertiesInput | null,
  frameMax: number,
  persistentByDefault = false,
): void {
  if (bodySize > MAX_BODY_SIZE) throw bodyTooLong(bodySize);
  const start = w.offset;
  try {
    const payload = start + FRAME_HEADER_SIZE;
    w.ensure(FRAME_OVERHEAD + 14);
    const { view } = w;
    // The class, a weight that is always 0, the body's size in 64 bits, and the property flags.
    view.setUint32(payload, BasicProperties.INDEX << 16);
    view.setUint32(payload + 4, 0);
    view.setUint32(payload + 8, bodySize);
    view.setUint16(payload + 12, 0);
    let end = payload + 14;
    if (properties !== null || persistentByDefault) {
      w.offset = payload + 12;
      writeProperties(w, properties, persistentByDefault);
      w.ensure(FRAME_END_SIZE);
      end = w.offset;
    }
    const size = frame(w, FRAME_HEADER, channel, start, end);
    if (size > frameMax && frameMax !== 0) {
      throw frameTooLarge("A message's content header (properties and headers)", size, frameMax);
    }
  } catch (error) {
    w.offset = start;
    throw error;
  }
}

export function bodyTooLong(size: number | bigint): BodyTooLongError {
  return new BodyTooLongError(`A body of ${size} bytes is over the limit of ${MAX_BODY_SIZE}`);
}

/** Appends one body frame with a copy of `body` from `start` to `end`. */
export function writeBodyFrame(
  w: Writer,
  channel: number,
  body: Uint8Array,
  start: number,
  end: number,
): void {
  const payload = w.offset + FRAME_HEADER_SIZE;
  w.ensure(FRAME_OVERHEAD + end - start);
  copyInto(w.buffer, payload, body, start, end);
  frame(w, FRAME_BODY, channel, w.offset, payload + end - start);
}

/** Appends one body frame with `text` as UTF-8, which must be `byteLength` bytes long. */
export function writeTextBodyFrame(
  w: Writer,
  channel: number,
  text: string,
  byteLength: number,
): void {
  const payload = w.offset + FRAME_HEADER_SIZE;
  w.ensure(FRAME_OVERHEAD + byteLength);
  const { buffer } = w;
  if (byteLength !== text.length) buffer.write(text, payload, byteLength);
  else if (byteLength >= NATIVE_TEXT_LENGTH) buffer.write(text, payload, byteLength, 'latin1');
  else for (let i = 0; i < byteLength; i++) buffer[payload + i] = text.charCodeAt(i);
  frame(w, FRAME_BODY, channel, w.offset, payload + byteLength);
}

/** Appends `Basic.Ack`. */
export function writeAckFrame(w: Writer, channel: number, tag: number, multiple: boolean): void {
  checkLongLong(tag, 'delivery_tag');
  const payload = w.offset + FRAME_HEADER_SIZE;
  w.ensure(FRAME_OVERHEAD + 13);
  const { view } = w;
  view.setUint32(payload, ACK_INDEX);
  put64(view, payload + 4, tag);
  view.setUint8(payload + 12, multiple ? 1 : 0);
  frame(w, FRAME_METHOD, channel, w.offset, payload + 13);
}
