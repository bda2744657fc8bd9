// A Consumer's counts: messages that kill or outlast the ack timeout, on classic and ordered queues,
// with pauses, restarts and seeded faults. COUNTS_SEED=7 prints one run; COUNTS_SEEDS=500 runs more.
import { expect, test, vi } from 'vitest';
import { chooseCountingScenario, type Scenario } from './workers/scenario.js';
import { simulate } from './workers/simulate.js';

vi.mock('../../../src/base/timers.js', () => import('./workers/timers.js'));

const { COUNTS_SEED, COUNTS_SEEDS = '60' } = process.env;
const count = Number(COUNTS_SEEDS);

test(
  'a message that keeps coming back is parked, no other is, and each key keeps its order',
  { timeout: 5000 * count },
  async () => {
    if (COUNTS_SEED) {
      const print = (line: string) => process.stdout.write(`${line}\n`);
      await simulate(Number(COUNTS_SEED), print, chooseCountingScenario);
      return;
    }
    const [happened, failures] = [new Set<string>(), [] as string[]];
    for (let seed = 1; seed <= count; seed++) {
      await simulate(seed, undefined, chooseCountingScenario).then(
        (names) => names.forEach((name) => happened.add(name)),
        (error: Error) => failures.push(`COUNTS_SEED=${seed}: ${error.message}`),
      );
    }
    expect(failures).toEqual([]);
    const wanted = ['ack timeout', 'killed by a message', 'pause', 'restart', 'silence'];
    expect([...happened]).toEqual(expect.arrayContaining(wanted));
  },
);

test(
  "two killers on a classic queue do not clear each other's counts",
  { timeout: 0 },
  async () => {
    const behaviours = Array.from({ length: 12 }, (_, at) =>
      at === 2 || at === 5 ? 'kills' : 'succeeds',
    );
    const counting = { keys: null, pauses: 0, restarts: 0 };
    const fixed: Partial<Scenario> = {
      queue: 'classic',
      queueArguments: {},
      workerCount: 2,
      prefetch: 15,
      behaviours,
      counting,
    };
    for (let seed = 1; seed <= 10; seed++) {
      await simulate(seed, undefined, (rng) => ({ ...chooseCountingScenario(rng), ...fixed }));
    }
  },
);
