// From samples to figures, ratios and verdicts.
import type { Sample } from './job.js';
import type { RoundTrips } from './runner.js';
import { SCENARIOS, type Bars, type Entrant, type Scenario } from './scenarios.js';
import { median, spread } from './statistics.js';

/** How many milliseconds longer than `connect()` a `BlockingConnection` may take to open. */
const MAX_EXTRA_OPEN_MS = 75;

/** One row as it was measured. The results file holds a list of these. */
export interface Result {
  id: string;
  /** The runs, versions and machine, as a table's caption states them. */
  setting: string;
  node: string;
  broker: string;
  /** The hash of the build of pika-ts. */
  build: string;
  entrants: (Entrant & { samples: Sample[] })[];
  roundTrips?: RoundTrips;
}

export interface Figure {
  median: number;
  spread: number;
}

export interface Figures extends Entrant {
  /** Microseconds a message. */
  cpu: Figure;
  user: Figure;
  system: Figure;
  /** Messages a second. */
  rate: Figure;
  /** Mebibytes. */
  memory: Figure;
  /** Milliseconds. */
  p50?: Figure;
  p99?: Figure;
  /** Seconds for the whole work. */
  time: Figure;
  cpuTime: Figure;
}

export interface Comparison extends Result {
  scenario: Scenario;
  all: Figures[];
  /** Absent if `--clients` left it out. */
  ours: Figures | undefined;
  peers: Figures[];
  variant: Figures | undefined;
}

function figuresOf({ samples, ...entrant }: Result['entrants'][number]): Figures {
  const figure = (pick: (sample: Sample) => number) => {
    const values = samples.map(pick);
    return { median: median(values), spread: spread(values) };
  };
  const perMessage = (pick: (sample: Sample) => number) =>
    figure((sample) => (pick(sample) * 1e6) / sample.count);
  const cpuSeconds = (sample: Sample) => sample.userSeconds + sample.systemSeconds;
  return {
    ...entrant,
    cpu: perMessage(cpuSeconds),
    user: perMessage(({ userSeconds }) => userSeconds),
    system: perMessage(({ systemSeconds }) => systemSeconds),
    rate: figure(({ count, seconds }) => count / seconds),
    memory: figure(({ peakBytes }) => peakBytes / 2 ** 20),
    time: figure(({ seconds }) => seconds),
    cpuTime: figure(cpuSeconds),
    ...(samples[0]?.p50 !== undefined && {
      p50: figure(({ p50 }) => p50!),
      p99: figure(({ p99 }) => p99!),
    }),
  };
}

/** Returns the figures of each result, in the order of the scenarios. */
export function compare(results: Result[]): Comparison[] {
  return SCENARIOS.flatMap((scenario) =>
    results
      .filter(({ id }) => id === scenario.id)
      .map((result) => {
        const all = result.entrants.map(figuresOf);
        const inRole = (wanted: Entrant['role']) => all.filter(({ role }) => role === wanted);
        const [[ours], [variant]] = [inRole('ours'), inRole('variant')];
        return { ...result, scenario, all, ours, variant, peers: inRole('peer') };
      }),
  );
}

export function ratio(
  one: Figures,
  other: Figures,
  name: keyof Bars | 'memory' | 'time' | 'cpuTime',
) {
  return one[name]!.median / other[name]!.median;
}

/** Returns how many times better `ours` is than the peer that is best at this figure. */
export function advantage(ours: Figures, peers: Figures[], name: keyof Bars | 'memory') {
  const over = (peer: Figures) => ({
    times: name === 'rate' ? ratio(ours, peer, name) : ratio(peer, ours, name),
    peer,
  });
  return peers.map(over).sort((a, b) => a.times - b.times)[0]!;
}

/** Returns the bars that a row misses, in words. */
export function misses({ scenario: { bars, group }, ours, peers, variant }: Comparison) {
  if (!ours) return [];
  return [
    ...(bars && peers.length > 0 ? missesAgainstPeers(bars, ours, peers) : []),
    ...(variant ? missesAgainstVariant(group, ours, variant) : []),
  ];
}

/** Rounding up could print a ratio that misses its bar as the bar itself. */
export const roundedDown = (times: number) => (Math.floor(times * 100) / 100).toFixed(2);

function missesAgainstPeers(bars: Bars, ours: Figures, peers: Figures[]) {
  const missed = Object.entries(bars).flatMap(([name, bar]) => {
    const { times } = advantage(ours, peers, name as keyof Bars);
    return times >= bar ? [] : [`${name} ${roundedDown(times)}× (bar ${bar}×)`];
  });
  const { times, peer } = advantage(ours, peers, 'rate');
  if (bars.rate === undefined && times < 1 - ours.rate.spread - peer.rate.spread) {
    missed.push(`rate ${times.toFixed(2)}×, below the noise`);
  }
  return missed;
}

function missesAgainstVariant(group: string, ours: Figures, variant: Figures) {
  if (group === 'growth') {
    const worst = Math.max(ratio(variant, ours, 'time'), ratio(variant, ours, 'memory'));
    return worst > 10 ? ['ten times the size costs more than ten times'] : [];
  }
  if (group === 'opening') {
    const extra = (variant.time.median - ours.time.median) * 1000;
    return extra >= MAX_EXTRA_OPEN_MS ? [`blocking takes ${Math.round(extra)} ms more`] : [];
  }
  return [];
}
