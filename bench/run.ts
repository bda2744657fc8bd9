// The benchmark's command line. The options are described in README.md, under "Method".
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { startSharedBroker, type BrokerDescription } from '../test/support/shared-broker.js';
import type { Sample, Work } from './job.js';
import { compileWorker, ROOT } from './programs.js';
import { loadResults, printResults, saveResult, writePages } from './report.js';
import type { Result } from './results.js';
import { startRunner } from './runner.js';
import { SCENARIOS, type Entrant, type Scenario } from './scenarios.js';

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: '.*' },
    clients: { type: 'string' },
    runs: { type: 'string', default: '5' },
    scale: { type: 'string', default: '1' },
    node: { type: 'string', default: process.execPath },
    'node-flags': { type: 'string' },
    library: { type: 'string' },
    label: { type: 'string', default: 'in the other build' },
    broker: { type: 'string' },
    results: { type: 'string', default: join(ROOT, '.cache/bench-results.json') },
    saved: { type: 'boolean', default: false },
    write: { type: 'boolean', default: false },
  },
});

const [runs, scale] = [Number(flags.runs), Number(flags.scale)];
if (!Number.isInteger(runs) || runs < 1) throw new RangeError('--runs takes a whole number');
if (!(scale > 0 && scale < Infinity)) throw new RangeError('--scale takes a factor, such as 0.1');
const isFullRun = runs >= 3 && scale === 1 && !flags.clients && !flags['node-flags'];
if (flags.write && !isFullRun) {
  throw new RangeError(
    '--write needs three runs or more, and no --clients, --scale or --node-flags',
  );
}

const only = new RegExp(`^(?:${flags.only})$`);
const scenarios = SCENARIOS.filter(({ id, group }) => only.test(id) || only.test(group));
if (scenarios.length === 0) {
  const names = new Set(SCENARIOS.flatMap(({ id, group }) => [group, id]));
  throw new RangeError(`--only matches none of: ${[...names].join(' ')}`);
}

const build = await compileWorker(ROOT, 'own');
const otherBuild = flags.library ? await compileWorker(resolve(flags.library), 'other') : null;

function entrantsOf({ entrants }: Scenario): Entrant[] {
  const chosen = entrants.filter(({ client }) => new RegExp(flags.clients ?? '').test(client));
  if (!otherBuild) return chosen;
  const { client } = entrants.find(({ role }) => role === 'ours')!;
  return [...chosen, { label: `${client} ${flags.label}`, client, role: 'other build' }];
}

function workOf(scenario: Scenario, { change }: Entrant): Work {
  const work = { ...scenario.work, ...change };
  return { ...work, count: Math.ceil(work.count * scale) };
}

async function measure(broker: BrokerDescription) {
  const node = execFileSync(flags.node, ['-p', 'process.versions.node']).toString().trim();
  const setting =
    `${runs === 1 ? 'One run' : `Medians of ${runs} runs`}${scale === 1 ? '' : ` at scale ${scale}`}. ` +
    `Node ${node}, RabbitMQ ${broker.version}${broker.runtime === 'container' ? ' in a container' : ''}, ` +
    `${cpus().length} ${process.arch} cores (${cpus()[0]?.model}) shared by client and broker, ` +
    `${Math.round(totalmem() / 2 ** 30)} GiB.`;
  const nodeFlags = flags['node-flags']?.split(' ').filter(Boolean) ?? [];
  await using runner = await startRunner(broker, [flags.node, ...nodeFlags]);

  /** The entrants take turns, and each run starts with another, so that drift favours none. */
  async function contest(scenario: Scenario): Promise<Result> {
    const entrants = entrantsOf(scenario).map((one) => ({ ...one, samples: [] as Sample[] }));
    const roundTrips = scenario.work.link === 'delayed' ? await runner.roundTrips() : undefined;
    for (let run = 0; run < runs * (scenario.moreRuns ?? 1); run++) {
      for (let turn = 0; turn < entrants.length; turn++) {
        const entrant = entrants[(run + turn) % entrants.length]!;
        const itsBuild = entrant.role === 'other build' ? otherBuild! : build;
        const work = workOf(scenario, entrant);
        entrant.samples.push(await runner.sample(itsBuild, entrant.client, work));
        process.stderr.write('.');
      }
    }
    const versions = { node, broker: broker.version, build: build.id };
    return { id: scenario.id, setting, ...versions, entrants, roundTrips };
  }

  const results: Result[] = [];
  for (const scenario of scenarios) {
    process.stderr.write(scenario.id.padEnd(26));
    if (scenario.work.quorum && parseInt(broker.version) < 4) {
      console.error('skipped: it needs RabbitMQ 4');
      continue;
    }
    const began = performance.now();
    try {
      const result = await contest(scenario);
      results.push(result);
      if (flags.write) saveResult(flags.results, result);
      console.error(` ${Math.round((performance.now() - began) / 1000)} s`);
    } catch (error) {
      // One row's failure should not cost the rest of a long run.
      console.error(' FAILED:', error);
      process.exitCode = 1;
    }
  }
  return results;
}

if (flags.saved) {
  const results = loadResults(flags.results);
  await printResults(results.filter(({ id }) => scenarios.some((one) => one.id === id)));
} else if (flags.broker) {
  await printResults(await measure(JSON.parse(readFileSync(flags.broker, 'utf8'))));
} else {
  const { description, stop } = await startSharedBroker();
  await printResults(await measure(description).finally(stop));
}

if (flags.saved || flags.write) {
  const results = loadResults(flags.results);
  if (results.length === 0) throw new Error(`${flags.results} holds no results`);
  const stale = results.filter((result) => result.build !== build.id);
  if (stale.length > 0) {
    const rows = stale.map(({ id, node }) => `${id} (Node ${node})`).join(', ');
    console.log(`Measured on another build than the one now in dist/: ${rows}.`);
  }
  if (flags.write) writePages(results);
}
