import { afterEach, expect, test, vi } from 'vitest';
import {
  ReadThrottle,
  THROTTLED_BYTES_PER_SECOND,
  THROTTLED_BYTES_LIMIT,
} from '../../../src/transport/socket-reading.js';

vi.mock('../../../src/base/timers.js', () => import('../../support/fake-timers.js'));

afterEach(() => vi.useRealTimers());

/** How much a stream that always has a chunk ready delivers in that many simulated seconds. */
function delivered(seconds: number, chunkSize: number) {
  vi.useFakeTimers();
  const stream = {
    flowing: true,
    pause: () => (stream.flowing = false),
    resume: () => (stream.flowing = true),
  };
  const throttle = new ReadThrottle(stream);
  let total = 0;
  for (let step = 0; step < seconds * 4; step++) {
    vi.advanceTimersByTime(250);
    for (; stream.flowing; total += chunkSize) throttle.count(chunkSize);
  }
  throttle.end();
  return total;
}

test.each([1024, 65_536, 262_144])('keeps to its rate with chunks of %i bytes', (chunkSize) => {
  expect(delivered(20, chunkSize)).toBe(20 * THROTTLED_BYTES_PER_SECOND);
});

test('stops at its limit', () => {
  expect(delivered(3000, 65_536)).toBe(THROTTLED_BYTES_LIMIT);
});
