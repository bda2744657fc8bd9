import { mock } from 'node:test';

export const timers = {
  fake: () => mock.timers.enable(),
  advance: (milliseconds) => mock.timers.tick(milliseconds),
  restore: () => mock.timers.reset(),
};
