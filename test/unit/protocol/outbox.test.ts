import { expect, test } from 'vitest';
import { frame, FrameReader } from '../../../src/codec/index.js';
import { Outbox } from '../../../src/protocol/outbox.js';
import { pick, seededRng } from '../../support/fuzz/index.js';
import { publication } from '../../support/scripted-core.js';

test('slabs are used again, but never before the transport has written them', () => {
  const rng = seededRng(1);
  const outbox = new Outbox();
  const inFlight: { chunk: Buffer; copy: Buffer }[] = [];
  const slabs = new Set<ArrayBufferLike>();
  let total = 0;
  for (let step = 0; step < 1500; step++) {
    const properties = rng(20) === 0 ? { headers: { large: 'h'.repeat(100_000) } } : null;
    const body = Buffer.alloc(pick([0, 100, 30_000, 300_000], rng), step);
    outbox.publish(1, publication(body, { properties }));
    if (rng(200) === 0) outbox.trim();
    for (const chunk of rng(2) === 0 ? outbox.take() : []) {
      inFlight.push({ chunk, copy: Buffer.from(chunk) });
      slabs.add(chunk.buffer);
      total += chunk.length;
    }
    for (const { chunk, copy } of inFlight.splice(0, rng(4))) {
      expect(chunk.equals(copy)).toBe(true);
      outbox.written(chunk.length);
    }
  }
  expect([...slabs].reduce((sum, slab) => sum + slab.byteLength, 0)).toBeLessThan(total / 2);
});

test('every chunk holds whole frames, and buffered counts down to zero', () => {
  const outbox = new Outbox();
  for (let n = 0; n < 5; n++) outbox.publish(1, publication('x'.repeat(200_000)));
  const chunks = outbox.take();
  const frames = chunks.flatMap((chunk) => [...new FrameReader().push(chunk)]);
  expect(frames.filter((one) => one instanceof frame.Body)).toHaveLength(10);
  expect(outbox.buffered).toBe(Buffer.concat(chunks).length);
  for (const chunk of chunks) outbox.written(chunk.length);
  expect(outbox.buffered).toBe(0);
});

test.each([
  ['at once', 0, 1],
  ['one spill late', 1, 3],
])('a full slab that is written %s goes round again unharmed', (_when, lag, mostSlabs) => {
  const rng = seededRng(2);
  const [plain, spilling] = [new Outbox(), new Outbox()];
  const inFlight: (readonly Buffer[])[] = [];
  const wire: Buffer[] = [];
  const slabs = new Set<ArrayBufferLike>();
  const spill = (behind: number) => {
    inFlight.push(spilling.take());
    for (const chunk of inFlight.splice(0, inFlight.length - behind).flat()) {
      slabs.add(chunk.buffer);
      wire.push(Buffer.from(chunk));
      spilling.written(chunk.length);
    }
  };
  spilling.onFull = () => spill(lag);
  for (let step = 1; step <= 100; step++) {
    const size = pick([0, 100, 100_000, 700_000], rng);
    const message = publication(rng(2) === 0 ? Buffer.alloc(size, step) : `${step}`.padEnd(size));
    for (const outbox of [plain, spilling]) {
      outbox.publish(1, message);
      outbox.ack(1, step, true);
    }
  }
  spill(0);
  expect(Buffer.concat(wire).equals(Buffer.concat(plain.take()))).toBe(true);
  expect(slabs.size).toBeLessThanOrEqual(mostSlabs);
  expect(spilling.buffered).toBe(0);
});

test('only a multiple ack that leaves alone may stand in for an earlier one', () => {
  const outbox = new Outbox();
  const soleAckChannel = (...acks: [channel: number, multiple: boolean][]) => {
    for (const [channel, multiple] of acks) outbox.ack(channel, 1, multiple);
    for (const chunk of outbox.take()) outbox.written(chunk.length);
    return outbox.soleAckChannel;
  };
  expect(soleAckChannel([3, true])).toBe(3);
  expect(soleAckChannel([3, false])).toBe(0);
  expect(soleAckChannel([3, true], [4, true])).toBe(0);
  expect(soleAckChannel([3, false], [3, true])).toBe(0);
  expect(soleAckChannel([4, true])).toBe(4);
});
