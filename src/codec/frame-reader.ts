import { Buffer } from 'node:buffer';
import { InvalidFrameError } from '../base/exceptions.js';
import { ownCopy } from './bytes.js';
import { FrameDecoder } from './decoder.js';
import { PROTOCOL_HEADER } from './encode.js';
import { Body, Header, Heartbeat, Method, ProtocolHeader, type Frame } from './frame.js';

/**
 * Turns either direction of a connection into frame objects. The frames, and any error after them,
 * are the same however the bytes are chunked.
 *
 * ```ts
 * const reader = new FrameReader();
 * socket.on('data', (chunk) => {
 *   for (const frame of reader.push(chunk)) console.log(frame);
 * });
 * ```
 */
export class FrameReader {
  private frames: Frame[] = [];
  /** The first bytes, until it is clear whether they are a protocol header. */
  private opening: Buffer | null = Buffer.alloc(0);
  private failure: Error | null = null;

  private readonly decoder = new FrameDecoder({
    method: (channel, method) => this.frames.push(new Method(channel, method)),
    header: (channel, size, properties) => this.frames.push(new Header(channel, size, properties)),
    body: (channel, bytes, start, end) =>
      this.frames.push(new Body(channel, ownCopy(bytes, start, end))),
    heartbeat: () => this.frames.push(new Heartbeat()),
  });

  /**
   * Returns the frames that `chunk` completes. The chunk is copied, so the caller may reuse it.
   * If the stream is malformed, iterating yields the frames before the fault and then throws a
   * `ProtocolSyntaxError`, as does iterating over the result of any later call.
   */
  push(chunk: Uint8Array): Iterable<Frame> {
    try {
      if (this.failure === null) this.decoder.push(this.afterOpening(Buffer.from(chunk)));
    } catch (error) {
      this.failure = error as Error;
    }
    const { frames, failure } = this;
    this.frames = [];
    return failure === null ? frames : thenThrow(frames, failure);
  }

  /** Takes a protocol header off the start of the stream, and returns the bytes that are frames. */
  private afterOpening(chunk: Buffer): Buffer {
    if (this.opening === null) return chunk;
    const bytes = Buffer.concat([this.opening, chunk]);
    // No frame's type is the letter A.
    if (bytes.length > 0 && bytes[0] !== PROTOCOL_HEADER[0]) {
      this.opening = null;
      return bytes;
    }
    if (bytes.length < PROTOCOL_HEADER.length) {
      this.opening = bytes;
      return Buffer.alloc(0);
    }
    if (bytes.toString('latin1', 0, 4) !== 'AMQP') {
      throw new InvalidFrameError('The stream starts with neither a frame nor a protocol header');
    }
    this.opening = null;
    this.frames.push(new ProtocolHeader(bytes[5], bytes[6], bytes[7]));
    return bytes.subarray(PROTOCOL_HEADER.length);
  }
}

function* thenThrow(frames: Frame[], failure: Error): Generator<Frame> {
  yield* frames;
  throw failure;
}
