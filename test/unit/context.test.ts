import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, test } from 'vitest';

const storage = new AsyncLocalStorage();
// The hardest case: the library is first loaded while a store is set.
const { inCleanContext } = await storage.run('importer', () => import('../../src/base/context.js'));

test("runs with neither the caller's store nor the importer's, after an await too", async () => {
  const stores = storage.run('caller', () =>
    inCleanContext(async (argument) => [argument, storage.getStore(), await later()], 'given'),
  );
  expect(await stores).toEqual(['given', undefined, undefined]);
});

test('enterWith lasts for the call that made it, and reaches no other', async () => {
  await storage.run('caller', async () => {
    const own = inCleanContext(() => {
      storage.enterWith('inner');
      return later();
    });
    expect(inCleanContext(() => storage.getStore())).toBeUndefined();
    expect([storage.getStore(), await own]).toEqual(['caller', 'inner']);
  });
});

async function later() {
  await new Promise(setImmediate);
  return storage.getStore();
}
