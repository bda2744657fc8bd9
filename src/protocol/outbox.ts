import { Buffer } from 'node:buffer';
import { Fifo } from '../base/fifo.js';
import {
  FRAME_OVERHEAD,
  writeAckFrame,
  writeBodyFrame,
  writeMethodFrame,
  writePublishFrames,
  writeTextBodyFrame,
} from '../codec/encode.js';
import type { AMQPMethod } from '../codec/method.js';
import { Writer } from '../codec/writer.js';
import { bodySize, isMandatory, type Publication } from './publication.js';

/** Room for a method, a header and the largest body frame. Larger slabs fit the CPU's cache less well. */
const SLAB_SIZE = 132 * 1024;
/** Enough for most method and header frames; the writer grows for the others. */
const USUAL_FRAME_SIZE = 1024;
const MAX_SPARE_SLABS = 160;
const NOTHING: Buffer[] = [];

/**
 * The connection's write buffer. Frames are encoded straight into slabs and leave as chunks of
 * whole frames. A slab is used again only after the transport has reported all of it written.
 */
export class Outbox {
  /** The largest frame that may be sent. Until tuning, the most that any broker reads. */
  frameMax = 131072;
  /**
   * The channel, if all that {@link take} last returned is one `multiple` ack; else 0. Such an
   * ack covers the channel's previous one, and can replace it if that is still unsent.
   */
  soleAckChannel = 0;
  /**
   * Called when a slab is full, also in the middle of a message. If it has the output taken and
   * written there and then, the same slab goes round again while it is still in the CPU's cache.
   */
  onFull: (() => void) | null = null;
  /** The last `multiple` ack that began a batch: its channel, and where in the output it ends. */
  private ackChannel = 0;
  private ackEnd = -1;
  private readonly writer = new Writer(Buffer.allocUnsafeSlow(SLAB_SIZE));
  /** Where the bytes begin that are not in a chunk yet. */
  private start = 0;
  private chunks = NOTHING;
  private cutTotal = 0;
  private writtenTotal = 0;
  private readonly full = new Fifo<{ slab: Buffer; freeAt: number }>();
  private readonly spare: Buffer[] = [];

  /** Bytes that have not been written yet. */
  get buffered(): number {
    return this.cutTotal - this.writtenTotal + this.writer.offset - this.start;
  }

  raw(bytes: Buffer): void {
    this.reserve(bytes.length);
    this.writer.offset += bytes.copy(this.writer.buffer, this.writer.offset);
  }

  method(channel: number, method: AMQPMethod): void {
    this.reserve(USUAL_FRAME_SIZE);
    writeMethodFrame(this.writer, channel, method, this.frameMax);
  }

  ack(channel: number, tag: number, multiple: boolean): void {
    this.reserve(USUAL_FRAME_SIZE);
    const isFirst = this.writer.offset === this.start && this.chunks.length === 0;
    writeAckFrame(this.writer, channel, tag, multiple);
    if (!isFirst || !multiple) return;
    this.ackChannel = channel;
    this.ackEnd = this.cutTotal + this.writer.offset - this.start;
  }

  /** Queues all the frames of a message, or throws and queues none. */
  publish(channel: number, publication: Publication): void {
    const { writer, frameMax } = this;
    const { exchange, routingKey, properties, body } = publication;
    const size = bodySize(body);
    this.reserve(USUAL_FRAME_SIZE);
    writePublishFrames(
      writer,
      channel,
      exchange,
      routingKey,
      isMandatory(publication),
      properties,
      size,
      frameMax,
      publication.persistentByDefault,
    );

    const perFrame = frameMax - FRAME_OVERHEAD;
    if (typeof body === 'string' && size > 0 && size <= perFrame) {
      this.reserve(size + FRAME_OVERHEAD);
      writeTextBodyFrame(writer, channel, body, size);
      return;
    }
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    for (let from = 0; from < size; from += perFrame) {
      const to = Math.min(size, from + perFrame);
      this.reserve(to - from + FRAME_OVERHEAD);
      writeBodyFrame(writer, channel, bytes, from, to);
    }
  }

  /** Hands over everything queued since the last call. */
  take(): readonly Buffer[] {
    this.cut();
    const { chunks } = this;
    if (chunks === NOTHING) return chunks;
    this.soleAckChannel = this.ackEnd === this.cutTotal ? this.ackChannel : 0;
    this.chunks = NOTHING;
    return chunks;
  }

  written(byteCount: number): void {
    this.writtenTotal += byteCount;
    while ((this.full.at(0)?.freeAt ?? Infinity) <= this.writtenTotal) {
      const { slab } = this.full.shift() as { slab: Buffer };
      if (this.spare.length < MAX_SPARE_SLABS) this.spare.push(slab);
    }
    if (this.buffered === 0) this.writer.offset = this.start = 0;
  }

  /** Lets go of the memory that a burst needed. */
  trim(): void {
    this.spare.length = 0;
    if (this.writer.buffer.length !== SLAB_SIZE) this.nextSlab();
  }

  private reserve(size: number): void {
    if (this.writer.offset + size > SLAB_SIZE) this.makeRoom(size);
  }

  /** Apart from `reserve`, or the first slow write would make V8 discard the compiled publish. */
  private makeRoom(size: number): void {
    this.onFull?.();
    if (this.writer.offset + size > SLAB_SIZE) this.nextSlab();
  }

  private nextSlab(): void {
    this.cut();
    const slab = this.writer.buffer;
    if (slab.length === SLAB_SIZE) this.full.push({ slab, freeAt: this.cutTotal });
    this.writer.use(this.spare.pop() ?? Buffer.allocUnsafeSlow(SLAB_SIZE));
    this.writer.offset = this.start = 0;
  }

  private cut(): void {
    const { buffer, offset } = this.writer;
    if (offset === this.start) return;
    const chunk = buffer.subarray(this.start, offset);
    // Most writes are one chunk, and an array that is pushed to takes room for seventeen.
    if (this.chunks === NOTHING) this.chunks = [chunk];
    else this.chunks.push(chunk);
    this.cutTotal += offset - this.start;
    this.start = offset;
  }
}
