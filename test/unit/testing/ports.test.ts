import { expect, test, vi } from 'vitest';

const drawn = vi.hoisted(() => [] as number[]);
vi.mock('node:crypto', async (original) => {
  const { randomInt } = await original<typeof import('node:crypto')>();
  return { randomInt: (min: number, max: number) => drawn.shift() ?? randomInt(min, max) };
});

/** A copy of the module shares no memory with the others, as in another process. */
async function freshCopy() {
  vi.resetModules();
  return import('../../../src/testing/ports.js');
}

test('a port that nobody listens on yet is not handed out a second time', async () => {
  const port = await (await freshCopy()).freePort();
  drawn.push(port);
  expect(await (await freshCopy()).freePort()).not.toBe(port);
  expect(drawn).toEqual([]);
});
