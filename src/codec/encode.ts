/**
 * Appends whole frames to a `Writer`. A function that throws leaves the writer's offset as it was.
 * A `frameMax` of 0 means no limit, as it does in `connection.tune`.
 */
import { Buffer } from 'node:buffer';
import { BodyTooLongError, InvalidFrameError } from '../base/exceptions.js';
import { BasicProperties, type PropertiesInput } from './basic-properties.js';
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
import { put16, put32, put64 } from './integers.js';
import { MAX_BODY_SIZE } from './limits.js';
import { checkLongLong, writeMethod } from './method-codec.js';
import type { AMQPMethod } from './method.js';
import { writeProperties } from './properties-encoder.js';
import { writeShortString } from './strings.js';
import { writeBytes, writeOctet, type Writer } from './writer.js';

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

/** Starts a frame and makes room for `room` bytes of payload. Returns the payload's offset. */
function beginFrame(w: Writer, type: number, channel: number, room: number): number {
  w.ensure(FRAME_OVERHEAD + room);
  const { buffer, offset } = w;
  buffer[offset] = type;
  put16(buffer, offset + 1, channel);
  return (w.offset = offset + FRAME_HEADER_SIZE);
}

/** Ends the frame whose payload starts at `payload`, and returns the whole frame's size. */
function endFrame(w: Writer, payload: number): number {
  const size = w.offset - payload;
  put32(w.buffer, payload - 4, size);
  writeOctet(w, FRAME_END);
  return size + FRAME_OVERHEAD;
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
    const payload = beginFrame(w, FRAME_METHOD, channel, 0);
    writeMethod(w, method);
    const size = endFrame(w, payload);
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
): void {
  const start = w.offset;
  try {
    const payload = beginFrame(w, FRAME_METHOD, channel, 6);
    put32(w.buffer, payload, PUBLISH_INDEX);
    put16(w.buffer, payload + 4, 0);
    w.offset = payload + 6;
    writeShortString(w, exchange, 'exchange');
    writeShortString(w, routingKey, 'routing_key');
    writeOctet(w, mandatory ? 1 : 0);
    const size = endFrame(w, payload);
    if (size > frameMax && frameMax !== 0) throw frameTooLarge(Basic.Publish.NAME, size, frameMax);
    writeHeaderFrame(w, channel, bodySize, properties, frameMax);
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
): void {
  if (bodySize > MAX_BODY_SIZE) throw bodyTooLong(bodySize);
  const start = w.offset;
  try {
    const payload = beginFrame(w, FRAME_HEADER, channel, 12);
    // The class, a weight that is always 0, and the body's size in 64 bits.
    put32(w.buffer, payload, BasicProperties.INDEX << 16);
    put32(w.buffer, payload + 4, 0);
    put32(w.buffer, payload + 8, bodySize);
    w.offset = payload + 12;
    writeProperties(w, properties);
    const size = endFrame(w, payload);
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
  const payload = beginFrame(w, FRAME_BODY, channel, end - start);
  writeBytes(w, body, start, end);
  endFrame(w, payload);
}

/** Appends one body frame with `text` as UTF-8, which must be `byteLength` bytes long. */
export function writeTextBodyFrame(
  w: Writer,
  channel: number,
  text: string,
  byteLength: number,
): void {
  const payload = beginFrame(w, FRAME_BODY, channel, byteLength);
  const { buffer } = w;
  if (byteLength !== text.length) buffer.write(text, payload, byteLength);
  else if (byteLength >= NATIVE_TEXT_LENGTH) buffer.write(text, payload, byteLength, 'latin1');
  else for (let i = 0; i < byteLength; i++) buffer[payload + i] = text.charCodeAt(i);
  w.offset = payload + byteLength;
  endFrame(w, payload);
}

/** Appends `Basic.Ack`. */
export function writeAckFrame(w: Writer, channel: number, tag: number, multiple: boolean): void {
  checkLongLong(tag, 'delivery_tag');
  const payload = beginFrame(w, FRAME_METHOD, channel, 13);
  const { buffer } = w;
  put32(buffer, payload, ACK_INDEX);
  put64(buffer, payload + 4, tag);
  buffer[payload + 12] = multiple ? 1 : 0;
  w.offset = payload + 13;
  endFrame(w, payload);
}
