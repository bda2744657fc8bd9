import { Buffer } from 'node:buffer';
import { expect, test } from 'vitest';
import { viewOf } from '../../../src/codec/bytes.js';
import { TextMemo } from '../../../src/codec/text-memo.js';

test('a text that differs from a cached one in any one byte is told apart, wherever it lies', () => {
  const memo = new TextMemo();
  const read = (before: string, text: string) => {
    const bytes = Buffer.from(before + text);
    return memo.text({ bytes, view: viewOf(bytes) }, before.length, bytes.length);
  };
  const wrong = [];
  for (let length = 1; length <= 64; length++) {
    const plain = 'a'.repeat(length);
    for (let at = 0; at < length; at++) {
      const changed = `${plain.slice(0, at)}b${plain.slice(at + 1)}`;
      for (const before of ['', 'a', 'aaaa', 'xyz']) {
        for (const text of [plain, plain, changed, changed]) {
          if (read(before, text) !== text) wrong.push(text);
        }
      }
    }
  }
  expect(wrong).toEqual([]);
});
