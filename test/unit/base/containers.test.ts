import { expect, test } from 'vitest';
import { InFlightMap } from '../../../src/base/in-flight-map.js';
import { LinkedSet, type Linked } from '../../../src/base/linked-set.js';

interface Item extends Linked<Item> {
  id: number;
}

test('a LinkedSet keeps its order while members leave from any place, also in a loop over it', () => {
  const items = [0, 1, 2, 3, 4].map((id): Item => ({ id, earlier: null, later: null }));
  const set = new LinkedSet<Item>();
  for (const item of items) set.add(item);
  for (const item of set) if (item.id % 2 === 0) set.delete(item);
  expect([...set].map(({ id }) => id)).toEqual([1, 3]);
  expect(items.map((item) => set.has(item))).toEqual([false, true, false, true, false]);
  expect([set.first?.id, set.last?.id, set.size]).toEqual([1, 3, 2]);
  expect(items.map((item) => set.delete(item))).toEqual([false, true, false, true, false]);
  expect([set.first, set.last, set.size]).toEqual([null, null, 0]);
});

test('an InFlightMap keeps its entries and their order through its copies', () => {
  const map = new InFlightMap<number, string>();
  for (let key = 0; key < 2000; key++) {
    map.set(key, `value ${key}`);
    if (key > 2) map.delete(key - 2);
  }
  expect([...map.entries()].map(([key]) => key)).toEqual([0, 1998, 1999]);
  expect([map.get(0), map.get(1), map.size]).toEqual(['value 0', undefined, 3]);
});
