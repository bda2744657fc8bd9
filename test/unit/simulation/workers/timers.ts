// Stands in for src/base/timers.ts, and puts the library on the simulation's clock.
import { clock } from './clock.js';

export const now = () => clock.now;

export const setTimer = (run: () => void, milliseconds: number) =>
  milliseconds < 2 ** 31 ? clock.after(milliseconds, run) : { cancel() {} };

export const clearTimer = (timer?: { cancel(): void }) => timer?.cancel();

export const nextTurn = (run: () => void) => void clock.after(0, run);

export const endOfTick = (run: () => void) => process.nextTick(run);
