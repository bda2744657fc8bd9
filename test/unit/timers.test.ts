import { syncBuiltinESMExports } from 'node:module';
import { mock } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, test, vi } from 'vitest';

const FAKES = {
  nothing() {},
  vitest: () => vi.useFakeTimers(),
  'node:test': () => mock.timers.enable(),
};

afterEach(() => {
  mock.timers.reset();
  vi.useRealTimers();
  syncBuiltinESMExports();
});

function load() {
  vi.resetModules();
  return import('../../src/base/timers.js');
}

describe.each(Object.entries(FAKES))('with the fakes of %s', (_name, fake) => {
  test.each(['before', 'after'])('installed %s the import, timers are real', async (when) => {
    if (when === 'before') fake();
    const { now, setTimer, clearTimer, nextTurn, endOfTick } = await load();
    if (when === 'after') fake();

    const fired: string[] = [];
    const began = now();
    clearTimer(setTimer(() => fired.push('cleared'), 1));
    setTimer(() => fired.push('never'), Infinity);
    setTimer(() => fired.push('too far off'), 2 ** 31);
    const distant = setTimer(() => fired.push('distant'), 600_000);
    if (vi.isFakeTimers()) vi.advanceTimersByTime(3_600_000);
    nextTurn(() => fired.push('turn'));
    endOfTick(() => fired.push('tick'));
    await new Promise<void>((resolve) => setTimer(() => nextTurn(resolve), 5));
    clearTimer(distant);

    expect(fired).toEqual(['tick', 'turn']);
    expect(now() - began).toBeGreaterThan(0);
    expect(now() - began).toBeLessThan(3_600_000);
  });
});

test('endOfTick runs when process.nextTick was faked before the import', async () => {
  const real = process.nextTick;
  // It passes calls on, because the import needs them.
  const spy = Object.assign(vi.spyOn(process, 'nextTick'), { clock: {} });
  const { endOfTick } = await load();
  process.nextTick = real;
  const run = vi.fn();
  endOfTick(run);
  await sleep(0);
  expect(run).toHaveBeenCalledOnce();
  expect(spy).not.toHaveBeenCalledWith(run);
});
