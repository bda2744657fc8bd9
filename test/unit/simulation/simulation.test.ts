// The session over a model broker, under seeded workloads and faults.
// SIMULATION_SEED=7 runs one seed and prints every step; SIMULATION_SEEDS=50000 runs more of them.
import { expect, test } from 'vitest';
import { simulate } from './simulate.js';

const { SIMULATION_SEED, SIMULATION_SEEDS = '1000' } = process.env;
const count = Number(SIMULATION_SEEDS);

test('every guarantee holds under faults at any byte', { timeout: 0 }, () => {
  if (SIMULATION_SEED) {
    simulate(Number(SIMULATION_SEED), (line) => process.stdout.write(`${line}\n`));
    return;
  }
  const happened = new Set<string>();
  for (let seed = 1; seed <= count; seed++) {
    try {
      for (const name of simulate(seed)) happened.add(name);
    } catch (cause) {
      throw new Error(`Failed with SIMULATION_SEED=${seed}`, { cause });
    }
  }
  expect([...happened]).toEqual(
    expect.arrayContaining([
      ...['lost', 'recovered', 'channel_lost', 'closed', 'withdrawn', 'gave up'],
      ...['PublishNotSent', 'PublishOutcomeUnknown', 'NackError', 'UnroutableError'],
      ...['TransactionAborted', 'ChannelClosedByBroker'],
    ]),
  );
});

test('an auto-delete exchange that a bind in flight has kept alive outlives a restart', () => {
  expect(() => simulate(1852)).not.toThrow();
});

test('a seed always gives the same run', () => {
  const [first, second]: [string[], string[]] = [[], []];
  simulate(1, (line) => first.push(line));
  simulate(1, (line) => second.push(line));
  expect(first.length).toBeGreaterThan(100);
  expect(second).toEqual(first);
});
