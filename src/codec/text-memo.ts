import type { Buffer } from 'node:buffer';
import { strictText } from './utf8.js';

const SLOTS = 256;
const MAX_LENGTH = 60;
/** A slot holds a length, and then the bytes in words of four. */
const SLOT_WORDS = 1 + MAX_LENGTH / 4;

/** Bytes, and a view of the same memory. */
interface Source {
  readonly bytes: Buffer;
  readonly view: DataView;
}

/**
 * Caches recently decoded strings, because the same tags, routing keys and header keys come with
 * every message. A new string replaces the one in its slot.
 */
export class TextMemo {
  private readonly known = new Int32Array(SLOTS * SLOT_WORDS);
  private readonly texts = new Array<string>(SLOTS).fill('');

  /** Returns the text of a range, or `null` if it is not UTF-8. */
  text({ bytes, view }: Source, start: number, end: number): string | null {
    const length = end - start;
    if (length === 0) return '';
    if (length > MAX_LENGTH || end < 4) return strictText(bytes, start, end);

    // The last word overlaps the one before it. A text shorter than a word masks out what precedes it.
    const last = view.getInt32(end - 4) & (-1 >>> (32 - 8 * Math.min(length, 4)));
    const sample =
      last + ((bytes[start] as number) << 4) + (bytes[start + (length >> 1)] as number);
    const slot = Math.imul(sample + Math.imul(length, 0x01000193), 0x9e3779b1) >>> 24;
    const { known } = this;
    let word = slot * SLOT_WORDS;
    let at = start;
    if (known[word++] === length && known[word++] === last) {
      while (at < end - 4 && known[word++] === view.getInt32(at)) at += 4;
      if (at >= end - 4) return this.texts[slot] as string;
    }

    const text = strictText(bytes, start, end);
    if (text === null) return null;
    word = slot * SLOT_WORDS;
    known[word++] = length;
    known[word++] = last;
    for (at = start; at < end - 4; at += 4) known[word++] = view.getInt32(at);
    return (this.texts[slot] = text);
  }
}
