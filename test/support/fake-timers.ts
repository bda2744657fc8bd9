/** Stands in for `src/base/timers.ts`, which ignores fake time, in tests that advance it. */
export const setTimer = (run: () => void, milliseconds: number, ref = true) => {
  const timer = milliseconds < 2 ** 31 ? setTimeout(run, milliseconds) : undefined;
  return ref ? timer : timer?.unref();
};

export const clearTimer = (timer: NodeJS.Timeout | undefined) => clearTimeout(timer);

export const endOfTick = (run: () => void) => queueMicrotask(run);

export const nextTurn = (run: () => void) => void setImmediate(run);

export const now = () => performance.now();
