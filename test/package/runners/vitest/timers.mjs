import { vi } from 'vitest';

export const timers = {
  fake: () => vi.useFakeTimers(),
  advance: (milliseconds) => vi.advanceTimersByTime(milliseconds),
  restore: () => vi.useRealTimers(),
};
