exports.timers = {
  fake: () => jest.useFakeTimers(),
  advance: (milliseconds) => jest.advanceTimersByTime(milliseconds),
  restore: () => jest.useRealTimers(),
};
