import { expect, test } from 'vitest';
import { Ring, RING_CAPACITY } from '../../../src/transport/io-thread/ring.js';
import { unevenChunks } from './recorder.js';

test.each([0, 2 ** 31 - 1000, 2 ** 32 - 1000])(
  'keeps bytes in order after %i have passed',
  (start) => {
    const memory = new SharedArrayBuffer(Ring.BYTE_LENGTH);
    new Int32Array(memory, 0, 32).fill(start);
    const ring = new Ring(memory, 0);
    for (const chunk of unevenChunks(3 * RING_CAPACITY)) {
      ring.put(chunk);
      expect([ring.size, ring.room]).toEqual([chunk.length, RING_CAPACITY - chunk.length]);
      expect(ring.peek(Buffer.alloc(chunk.length)).equals(chunk)).toBe(true);
      ring.drop(chunk.length);
    }
  },
);

test('a draft can be retracted until it is claimed or followed', () => {
  const ring = new Ring(new SharedArrayBuffer(Ring.BYTE_LENGTH), 0);
  const draft = (text: string) => {
    ring.retract(1);
    ring.put(Buffer.from(text), true);
  };
  ring.put(Buffer.from('-'));
  draft('a');
  draft('b');
  expect(ring.claim()).toBe(2);
  draft('c');
  ring.put(Buffer.from('-'));
  draft('d');
  draft('e');
  expect(`${ring.peek(Buffer.alloc(ring.claim()))}`).toBe('-bc-e');
});
