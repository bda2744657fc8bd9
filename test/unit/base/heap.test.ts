import { expect, test } from 'vitest';
import { Heap } from '../../../src/base/heap.js';
import { TimerQueue } from '../../../src/base/timer-queue.js';
import { pick, seededRng } from '../../support/fuzz/index.js';

type Item = { value: number; heapIndex: number };

test('a heap agrees with a sorted array', () => {
  const rng = seededRng(1);
  const heap = new Heap<Item>((one, other) => one.value < other.value);
  const [all, kept] = [[] as Item[], new Set<Item>()];
  for (let step = 0; step < 3000; step++) {
    if (rng(5) < 3 || all.length === 0) {
      const item = { value: rng(500), heapIndex: 0 };
      all.push(item);
      kept.add(item);
      heap.add(item);
    } else {
      const item = rng(2) === 0 ? pick(all, rng) : (heap.first ?? all[0]!);
      expect(heap.delete(item)).toBe(kept.delete(item));
    }
    expect(heap.first?.value ?? Infinity).toBe(Math.min(...[...kept].map(({ value }) => value)));
  }
  expect(heap.size).toBe(kept.size);
});

test('100,000 items take a few dozen comparisons each', () => {
  let comparisons = 0;
  const heap = new Heap<Item>((one, other) => (comparisons++, one.value < other.value));
  for (let value = 0; value < 100_000; value++) heap.add({ value, heapIndex: 0 });
  while (heap.size > 0) heap.shift();
  expect(comparisons).toBeLessThan(40 * 100_000);
});

test('timers run by time and then by age, but not if cancelled or added in the same run', () => {
  const timers = new TimerQueue();
  const log: string[] = [];
  timers.add(2, () => log.push('b'));
  timers.add(2, () => log.push('c'));
  const cancelled = timers.add(2, () => log.push('cancelled'));
  timers.add(1, () => {
    log.push('a');
    timers.cancel(cancelled);
    timers.add(2, () => log.push('added'));
  });
  expect([timers.run(0), timers.run(2)]).toEqual([false, true]);
  expect([log, timers.deadline]).toEqual([['a', 'b', 'c'], 2]);
});
