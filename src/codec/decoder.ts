/** Cuts a stream of chunks into frames. */
import { Buffer } from 'node:buffer';
import { InvalidFrameError } from '../base/exceptions.js';
import { BasicProperties } from './basic-properties.js';
import { copyInto } from './bytes.js';
import { bodyTooLong, FRAME_OVERHEAD } from './encode.js';
import {
  FRAME_BODY,
  FRAME_END,
  FRAME_HEADER,
  FRAME_HEADER_SIZE,
  FRAME_HEARTBEAT,
  FRAME_METHOD,
} from './generated/constants.js';
import { getUint16, getUint32 } from './integers.js';
import { MAX_BODY_SIZE, MAX_FRAME_SIZE } from './limits.js';
import { readMethod } from './method-codec.js';
import type { AMQPMethod } from './method.js';
import { readProperties } from './properties.js';
import { Reader } from './reader.js';

/** Receives frames. A frame is passed on only when it is complete and well-formed. */
export interface FrameHandler {
  /** A method frame. */
  method(channel: number, method: AMQPMethod): void;
  /** A content header. */
  header(channel: number, bodySize: number, properties: BasicProperties): void;
  /** A body frame's payload, in memory that is valid only during the call. */
  body(channel: number, chunk: Buffer, start: number, end: number): void;
  /** A heartbeat. */
  heartbeat(): void;
}

const EMPTY = Buffer.alloc(0);

/** A larger buffer for unfinished frames is let go after its frame. */
const USUAL_FRAME_MAX = 131072;

/** Decodes a byte stream, however it is chunked. It keeps no view of a chunk. */
export class FrameDecoder {
  private readonly reader = new Reader(EMPTY, 0, 0);
  private stopped = false;
  private decoding = false;
  /** Copies of the chunks that a handler pushed, which must wait for the rest of the current one. */
  private readonly waiting: Buffer[] = [];
  /** The start of the frame that the last chunk left unfinished. */
  private partial = Buffer.allocUnsafeSlow(1024);
  private partialLength = 0;

  constructor(private readonly handler: FrameHandler) {}

  /**
   * Hands the handler every frame that `chunk` completes. After any throw, the handler's included,
   * the decoder is stopped.
   * @throws ProtocolSyntaxError if the stream is malformed, or past one of the limits.
   */
  push(chunk: Buffer): void {
    if (this.stopped) return;
    if (this.decoding) {
      this.waiting.push(Buffer.from(chunk));
      return;
    }
    this.decoding = true;
    try {
      for (let next: Buffer | undefined = chunk; next !== undefined; next = this.waiting.shift()) {
        this.decode(next);
      }
    } catch (error) {
      this.stop();
      throw error;
    } finally {
      this.decoding = false;
      this.reader.bytes = EMPTY;
    }
  }

  /** Ignores the rest of the stream. A handler may call it. */
  stop(): void {
    this.stopped = true;
    this.waiting.length = 0;
  }

  private decode(chunk: Buffer): void {
    const length = chunk.length;
    let at = this.partialLength === 0 ? 0 : this.gather(chunk, 0);
    while (at < length && !this.stopped) {
      const start = at + FRAME_HEADER_SIZE;
      const end = start > length ? length : start + payloadSize(chunk, at);
      if (end >= length) {
        this.gather(chunk, at);
        return;
      }
      checkFrameEnd(chunk, end);
      this.dispatch(chunk[at] as number, getUint16(chunk, at + 1), chunk, start, end);
      at = end + 1;
    }
  }

  /** Adds to a frame that spans chunks, and returns the offset of the first byte not used. */
  private gather(chunk: Buffer, from: number): number {
    let at = this.fill(chunk, from, FRAME_HEADER_SIZE);
    if (this.partialLength < FRAME_HEADER_SIZE) return at;
    const end = FRAME_HEADER_SIZE + payloadSize(this.partial, 0);
    at = this.fill(chunk, at, end + 1);
    if (this.partialLength <= end) return at;

    const frame = this.partial;
    this.partialLength = 0;
    if (frame.length > USUAL_FRAME_MAX) this.partial = Buffer.allocUnsafeSlow(1024);
    checkFrameEnd(frame, end);
    this.dispatch(frame[0] as number, getUint16(frame, 1), frame, FRAME_HEADER_SIZE, end);
    return at;
  }

  /** Copies from `chunk` until the unfinished frame has `length` bytes. Returns the offset after them. */
  private fill(chunk: Buffer, from: number, length: number): number {
    const count = Math.min(length - this.partialLength, chunk.length - from);
    if (count <= 0) return from;
    if (length > this.partial.length) {
      const larger = Buffer.allocUnsafeSlow(
        Math.max(length, Math.min(2 * length, USUAL_FRAME_MAX)),
      );
      copyInto(larger, 0, this.partial, 0, this.partialLength);
      this.partial = larger;
    }
    copyInto(this.partial, this.partialLength, chunk, from, from + count);
    this.partialLength += count;
    return from + count;
  }

  private dispatch(type: number, channel: number, bytes: Buffer, start: number, end: number): void {
    const { handler, reader: r } = this;
    if (type === FRAME_BODY) {
      handler.body(channel, bytes, start, end);
      return;
    }
    r.bytes = bytes;
    r.offset = start;
    r.end = end;
    if (type === FRAME_METHOD) {
      const method = readMethod(r);
      r.expectEnd('the fields of a method');
      handler.method(channel, method);
    } else if (type === FRAME_HEADER) {
      const bodySize = readBodySize(r);
      const properties = readProperties(r);
      r.expectEnd("a message's properties");
      handler.header(channel, bodySize, properties);
    } else {
      if (channel !== 0) throw new InvalidFrameError(`A heartbeat came on channel ${channel}`);
      r.expectEnd('a heartbeat');
      handler.heartbeat();
    }
  }
}

/** Checks a frame's first seven bytes, so that garbage fails without waiting for its "payload". */
function payloadSize(bytes: Buffer, at: number): number {
  const type = bytes[at] as number;
  if ((type < FRAME_METHOD || type > FRAME_BODY) && type !== FRAME_HEARTBEAT) {
    throw new InvalidFrameError(`A frame has the unknown type ${type}`);
  }
  const size = getUint32(bytes, at + 3);
  if (size > MAX_FRAME_SIZE - FRAME_OVERHEAD) {
    throw new InvalidFrameError(
      `A frame of ${size + FRAME_OVERHEAD} bytes is over the limit of ${MAX_FRAME_SIZE}`,
    );
  }
  return size;
}

function checkFrameEnd(bytes: Buffer, at: number): void {
  if (bytes[at] === FRAME_END) return;
  throw new InvalidFrameError(`A frame ends with ${bytes[at] as number}, not with ${FRAME_END}`);
}

function readBodySize(r: Reader): number {
  const classId = r.uint32() >>> 16;
  if (classId !== BasicProperties.INDEX) {
    throw new InvalidFrameError(`A content header is of class ${classId}, which has no content`);
  }
  const size = r.uint64();
  if (typeof size !== 'number' || size > MAX_BODY_SIZE) throw bodyTooLong(size);
  return size;
}
