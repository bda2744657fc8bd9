/** Cuts a stream of chunks into frames. */
import { Buffer } from 'node:buffer';
import { InvalidFrameError } from '../base/exceptions.js';
import { BasicProperties } from './basic-properties.js';
import { copyInto, viewOf } from './bytes.js';
import { bodyTooLong, FRAME_OVERHEAD } from './encode.js';
import {
  FRAME_BODY,
  FRAME_END,
  FRAME_END_SIZE,
  FRAME_HEADER,
  FRAME_HEADER_SIZE,
  FRAME_HEARTBEAT,
  FRAME_METHOD,
} from './generated/constants.js';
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
const EMPTY_VIEW = viewOf(EMPTY);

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

  /**
   * With `splitsBodies`, a body frame that spans chunks is passed on in parts, as if it were several
   * frames, which saves a copy. Its last byte still waits until the frame has proved well-formed.
   */
  constructor(
    private readonly handler: FrameHandler,
    private readonly splitsBodies = false,
  ) {}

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
      this.reader.use(EMPTY, EMPTY_VIEW);
    }
  }

  /** Ignores the rest of the stream. A handler may call it. */
  stop(): void {
    this.stopped = true;
    this.waiting.length = 0;
  }

  private decode(chunk: Buffer): void {
    const from = this.partialLength === 0 ? 0 : this.gather(chunk, 0);
    this.gather(chunk, this.readFrames(chunk, from, chunk.length));
  }

  /** Adds to a frame that spans chunks, and returns the offset of the first byte not used. */
  private gather(chunk: Buffer, from: number): number {
    if (from === chunk.length || this.stopped) return from;
    let at = this.fill(chunk, from, FRAME_HEADER_SIZE);
    if (this.partialLength < FRAME_HEADER_SIZE) return at;
    const type = this.partial[0] as number;
    let size = payloadSize(type, this.partial.readUInt32BE(3));
    const part = Math.min(size - 1, chunk.length - at);
    if (type === FRAME_BODY && this.splitsBodies && part > 0) {
      this.handler.body(this.partial.readUInt16BE(1), chunk, at, (at += part));
      this.partial.writeUInt32BE((size -= part), 3);
    }
    const length = size + FRAME_OVERHEAD;
    at = this.fill(chunk, at, length);
    if (this.partialLength < length) return at;

    const frame = this.partial;
    this.partialLength = 0;
    if (frame.length > USUAL_FRAME_MAX) this.partial = Buffer.allocUnsafeSlow(1024);
    this.readFrames(frame, 0, length);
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

  /** Hands over the whole frames between `from` and `to`, and returns the offset after them. */
  private readFrames(bytes: Buffer, from: number, to: number): number {
    const { handler, reader: r } = this;
    r.use(bytes);
    const { view } = r;
    let at = from;
    while (at + FRAME_HEADER_SIZE <= to && !this.stopped) {
      const type = view.getUint8(at);
      const channel = view.getUint16(at + 1);
      const start = at + FRAME_HEADER_SIZE;
      const end = start + payloadSize(type, view.getUint32(at + 3));
      if (end >= to) break;
      if (view.getUint8(end) !== FRAME_END) throw badFrameEnd(view.getUint8(end));
      r.offset = start;
      r.end = end;
      at = end + FRAME_END_SIZE;

      if (type === FRAME_METHOD) {
        const method = readMethod(r);
        r.expectEnd('the fields of a method');
        handler.method(channel, method);
      } else if (type === FRAME_HEADER) {
        const bodySize = readBodySize(r);
        const properties = readProperties(r);
        r.expectEnd("a message's properties");
        handler.header(channel, bodySize, properties);
      } else if (type === FRAME_BODY) {
        handler.body(channel, bytes, start, end);
      } else {
        if (channel !== 0) throw new InvalidFrameError(`A heartbeat came on channel ${channel}`);
        r.expectEnd('a heartbeat');
        handler.heartbeat();
      }
    }
    return at;
  }
}

/** Checks a frame's first seven bytes, so that garbage fails without waiting for its "payload". */
function payloadSize(type: number, size: number): number {
  if ((type < FRAME_METHOD || type > FRAME_BODY) && type !== FRAME_HEARTBEAT) {
    throw new InvalidFrameError(`A frame has the unknown type ${type}`);
  }
  if (size > MAX_FRAME_SIZE - FRAME_OVERHEAD) {
    throw new InvalidFrameError(
      `A frame of ${size + FRAME_OVERHEAD} bytes is over the limit of ${MAX_FRAME_SIZE}`,
    );
  }
  return size;
}

function badFrameEnd(byte: number): InvalidFrameError {
  return new InvalidFrameError(`A frame ends with ${byte}, not with ${FRAME_END}`);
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
