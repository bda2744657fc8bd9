import { expect, test, vi } from 'vitest';
import { ResubscribePauses } from '../../src/service/resubscribe-pauses.js';

const clock = vi.hoisted(() => ({ time: 0 }));
vi.mock('../../src/base/timers.js', () => ({ now: () => clock.time }));

test('the pauses grow while subscriptions end at once, and start over after one that lasts', () => {
  const pauses = new ResubscribePauses();
  const after = (lasted: number) => {
    clock.time += lasted;
    const pause = pauses.next();
    clock.time += pause;
    return pause;
  };
  expect([5, 5, 5, 5, 5, 5, 5, 3000, 5].map(after)).toEqual([
    0, 100, 200, 400, 800, 1000, 1000, 0, 100,
  ]);
});
