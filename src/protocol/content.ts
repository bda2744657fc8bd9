import { Buffer } from 'node:buffer';
import { BodyTooLongError, UnexpectedFrameError } from '../base/exceptions.js';
import { copyInto, ownCopy } from '../codec/bytes.js';
import type { BasicProperties } from '../codec/properties.js';
import type { Basic } from '../codec/spec.js';

export type ContentMethod = Basic.Deliver | Basic.GetOk | Basic.Return;

export interface ContentListener {
  assembled(method: ContentMethod, properties: BasicProperties, body: Buffer): void;
}

/** Joins a method, its header and its body frames into a message, whose body shares no memory. */
export class ContentAssembler {
  private method: ContentMethod | null = null;
  private properties: BasicProperties | null = null;
  private size = 0;
  private missing = 0;
  /** A body that spans frames. The system provides its pages only as they are filled. */
  private whole: Buffer | null = null;

  constructor(private readonly listener: ContentListener) {}

  /** Whether only a header or a body frame may come next. */
  get midway(): boolean {
    return this.method !== null;
  }

  begin(method: ContentMethod): void {
    this.method = method;
  }

  header(bodySize: number, properties: BasicProperties): void {
    if (this.method === null || this.properties !== null) {
      throw new UnexpectedFrameError('A content header came without its method');
    }
    this.properties = properties;
    this.size = this.missing = bodySize;
    if (bodySize === 0) this.finish(Buffer.alloc(0));
  }

  body(chunk: Buffer, start: number, end: number): void {
    if (this.properties === null) throw new UnexpectedFrameError('A body came without its header');
    const length = end - start;
    if (length > this.missing) {
      throw new BodyTooLongError(`A body is longer than the ${this.size} bytes of its header`);
    }
    if (length === this.size) {
      this.finish(ownCopy(chunk, start, end));
      return;
    }
    const body = (this.whole ??= Buffer.allocUnsafeSlow(this.size));
    copyInto(body, this.size - this.missing, chunk, start, end);
    this.missing -= length;
    if (this.missing > 0) return;
    this.whole = null;
    this.finish(body);
  }

  private finish(body: Buffer): void {
    const { method, properties } = this;
    this.method = this.properties = null;
    this.listener.assembled(method as ContentMethod, properties as BasicProperties, body);
  }
}
