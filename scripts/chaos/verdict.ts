import { OUTCOMES } from './reports.js';
import type { Totals } from './tally.js';

const RESUME_BAR_MS = 250;

export interface Findings {
  totals: Totals;
  /** Workers that did not end when told to: a `close()` or a wait that hangs. */
  stuckWorkers: number;
  errors: readonly string[];
  /** Milliseconds from a reset to a consumer's next delivery, for every reset and consumer. */
  resumeTimes: readonly number[];
  /** The waits that ran out, and whatever else broke the run itself. */
  stall: string | null;
}

/** By nearest rank, so always a value that was measured. NaN if there is none. */
export function percentile(values: readonly number[], percent: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.ceil((sorted.length * percent) / 100) - 1] ?? NaN;
}

/**
 * Returns each way in which the run failed. The time to resume is not judged if the faults
 * `overlap`, since it then mostly measures a cluster that is a node short.
 */
export function misses(findings: Findings, overlap = false): string[] {
  const { totals, stuckWorkers, errors, resumeTimes, stall } = findings;
  const counts = {
    'confirmed messages lost': totals.lost,
    'messages dead-lettered for no failure of their own': totals.wronglyDeadLettered,
    'messages stuck in a queue': totals.stuck,
    'messages handled out of order': totals.outOfOrder,
    'calls left hanging': totals.hanging + stuckWorkers,
    'uncaught errors': errors.length,
    'messages that arrived though reported as not sent': totals.arrivedUnsent,
    'deliveries that nobody published': totals.foreign,
    'publishes that failed with no stated outcome': totals.outcomes['other error'],
  };
  const found = Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([what, count]) => `${count} ${what}`);
  if (!overlap && !(percentile(resumeTimes, 50) < RESUME_BAR_MS)) {
    found.push(`the median time to resume is not under ${RESUME_BAR_MS} ms`);
  }
  return stall === null ? found : [stall, ...found];
}

/** A table with a column for each of these totals. */
export function table(columns: Record<string, Totals>): string {
  const rows: [string, (totals: Totals) => number][] = [
    ['attempted', (totals) => totals.attempted],
    ...OUTCOMES.map((name): (typeof rows)[number] => [
      `  ${name}`,
      (totals) => totals.outcomes[name],
    ]),
    ['handled', (totals) => totals.received],
    ['duplicated', (totals) => totals.duplicated],
    ['dead: poison', (totals) => totals.deadLettered],
    ['dead: not poison', (totals) => totals.wronglyDeadLettered],
    ['confirmed but lost', (totals) => totals.lost],
    ['stuck in a queue', (totals) => totals.stuck],
    ['out of order', (totals) => totals.outOfOrder],
    ['not sent but arrived', (totals) => totals.arrivedUnsent],
    ['publishes hanging', (totals) => totals.hanging],
  ];
  const line = (label: string, cells: string[]): string =>
    label.padEnd(20) + cells.map((cell) => cell.padStart(20)).join('');
  const all = Object.values(columns);
  return [
    line('', Object.keys(columns)),
    ...rows.map(([label, pick]) =>
      line(
        label,
        all.map((totals) => pick(totals).toLocaleString('en')),
      ),
    ),
  ].join('\n');
}
