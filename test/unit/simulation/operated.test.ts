// Consumers on a model broker that has a policy, a channel limit or no majority.
import { expect, test, vi } from 'vitest';
import { chooseOperatedScenario } from './workers/scenario.js';
import { simulate } from './workers/simulate.js';

vi.mock('../../../src/base/timers.js', () => import('./workers/timers.js'));

const count = Number(process.env['OPERATED_SEEDS'] ?? 10);

test.for([
  ['expires', 'queue expired'],
  ['no spare channel', 'connection refused'],
  ['one spare channel', 'dead-lettered'],
  ['no majority', 'connection refused'],
] as const)(
  '%s: failures cost no message and no connection',
  { timeout: 60_000 + 5000 * count },
  async ([operator, expected]) => {
    const happened = new Set<string>();
    for (let seed = 1; seed <= count; seed++) {
      const names = await simulate(seed, undefined, (rng) =>
        chooseOperatedScenario(rng, operator),
      ).catch((cause: unknown) => {
        throw new Error(`Failed with seed ${seed}`, { cause });
      });
      for (const name of names) happened.add(name);
    }
    expect(happened).toContain(expected);
  },
);
