import { expect, test } from 'vitest';
import { Scheduler, type Schedulable } from '../../src/consumer/scheduler.js';
import { seededRng } from '../support/fuzz/index.js';

const message = (key: unknown): Schedulable => ({
  mode: 'shared',
  key,
  arrivedAt: -Infinity,
  place: 0,
  heapIndex: 0,
});

test.each([1, 3])('a group is the oldest messages whose keys are free, %i at most', (size) => {
  const rng = seededRng(size);
  const batch = size === 1 ? null : { size, wait: 0 };
  const scheduler = new Scheduler({ batch, hasKeys: true }, () => {});
  const running: Schedulable[][] = [];
  let waiting: Schedulable[] = [];
  for (let step = 0; step < 3000; step++) {
    const action = rng(5);
    if (action === 0) {
      waiting.push(message(rng(5)));
      scheduler.add(waiting.at(-1)!);
    } else if (action < 3) {
      const taken = new Set(running.flat().map(({ key }) => key));
      const expected = waiting.filter(({ key }) => !taken.has(key)).slice(0, size);
      const group = scheduler.take(running.length === 0) ?? [];
      expect(group.map(({ place }) => place)).toEqual(expected.map(({ place }) => place));
      waiting = waiting.filter((one) => !group.includes(one));
      if (group.length > 0) running.push(group);
    } else if (running.length > 0 && rng(2) === 0) {
      const [group] = running.splice(rng(running.length), 1) as [Schedulable[]];
      if (rng(3) === 0) {
        scheduler.addFirst(group);
        waiting.unshift(...group);
      }
      scheduler.releaseKeys(group);
    }
  }
  expect(scheduler.remove(() => true)).toEqual(waiting);
});

test('a long backlog of one key is not searched again for each message', () => {
  const scheduler = new Scheduler({ batch: null, hasKeys: true }, () => {});
  const count = 5000;
  let looks = 0;
  for (let index = 0; index < count; index++) {
    scheduler.add(Object.defineProperty(message(0), 'key', { get: () => (looks++, 'hot') }));
  }
  while (scheduler.hasWork) {
    const group = scheduler.take(true)!;
    expect(scheduler.take(false)).toBeUndefined();
    scheduler.releaseKeys(group);
  }
  expect(looks).toBeLessThan(10 * count);
});
