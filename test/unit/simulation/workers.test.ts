// Workers on the public promise API over a model broker, with poison messages and seeded faults.
// WORKERS_SEED=7 runs one seed and prints every step; WORKERS_SEEDS=5000 runs more of them.
import { expect, test, vi } from 'vitest';
import { FAULTS, simulate } from './workers/simulate.js';

vi.mock('../../../src/base/timers.js', () => import('./workers/timers.js'));

const { WORKERS_SEED, WORKERS_SEEDS = '150' } = process.env;
const count = Number(WORKERS_SEEDS);

test(
  'every confirmed message is handled or dead-lettered for its own failures, and every consumer lives',
  { timeout: 0 },
  async () => {
    if (WORKERS_SEED) {
      await simulate(Number(WORKERS_SEED), (line) => process.stdout.write(`${line}\n`));
      return;
    }
    const happened = new Set<string>();
    for (let seed = 1; seed <= count; seed++) {
      try {
        for (const name of await simulate(seed)) happened.add(name);
      } catch (cause) {
        throw new Error(`Failed with WORKERS_SEED=${seed}`, { cause });
      }
    }
    const outcomes = ['ack timeout', 'dead-lettered', 'drained', 'threw', 'killed by a message'];
    const habits = ['pause', 'overlapping next()'];
    expect([...happened]).toEqual(expect.arrayContaining([...FAULTS, ...outcomes, ...habits]));
  },
);

test('a seed always gives the same run', async () => {
  const [first, second]: [string[], string[]] = [[], []];
  // Consumer tags are random by design.
  const plain = (line: string) => line.replace(/pika-ts\.\d+/g, 'tag');
  await simulate(1, (line) => first.push(plain(line)));
  await simulate(1, (line) => second.push(plain(line)));
  expect(first.length).toBeGreaterThan(100);
  expect(second).toEqual(first);
});
