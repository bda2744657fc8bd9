// The results as Markdown, for the terminal and for the two pages.
import { advantage, misses, ratio, roundedDown, type Comparison, type Figure } from './results.js';
import type { Bars } from './scenarios.js';

function table(head: string[], rows: string[][]) {
  if (rows.length === 0) return '';
  return [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

export const paragraphs = (...parts: string[]) => parts.filter(Boolean).join('\n\n');

export function digits(value: number) {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

function cell(figure: Figure | undefined) {
  return figure ? `${digits(figure.median)} ±${Math.round(figure.spread * 100)}%` : '';
}

/** Returns the rows of each setting, the longest list first. */
export function groupBySetting(comparisons: Comparison[]) {
  return [...new Set(comparisons.map(({ setting }) => setting))]
    .map((setting) => comparisons.filter((one) => one.setting === setting))
    .sort((a, b) => b.length - a.length);
}

/** Draws the rows of each setting under a caption that states it. */
export function bySetting(comparisons: Comparison[], draw: (rows: Comparison[]) => string) {
  const tables = groupBySetting(comparisons).map((rows) => {
    const drawn = draw(rows);
    return drawn && paragraphs(rows[0]!.setting, drawn);
  });
  return paragraphs(...tables);
}

/** Draws each row's figures beside those of the peer that is best at each. */
export function headlineTable(comparisons: Comparison[]) {
  const rows = comparisons.map(({ scenario, ours, peers }) => {
    const beside = (name: 'cpu' | 'rate' | 'memory') =>
      [ours!, advantage(ours!, peers, name).peer]
        .map((one) => digits(one[name].median))
        .join(' / ');
    const lessCpu = `${roundedDown(advantage(ours!, peers, 'cpu').times)}×`;
    return [scenario.title, lessCpu, beside('cpu'), beside('rate'), beside('memory')];
  });
  const head = ['work', 'less CPU', 'CPU µs: pika-ts / peer', 'messages a second', 'peak MiB'];
  return table(head, rows);
}

export function summaryTable(comparisons: Comparison[]) {
  const rows = comparisons.flatMap((comparison) => {
    const { scenario, ours, peers } = comparison;
    if (!ours || peers.length === 0) return [];
    const ratios = (['cpu', 'rate', 'p50', 'p99', 'memory'] as const).map((name) => {
      if (ours[name] === undefined) return '';
      const bar = name === 'memory' ? undefined : scenario.bars?.[name];
      return `${roundedDown(advantage(ours, peers, name).times)}×${bar ? ` (${bar}×)` : ''}`;
    });
    const verdict = scenario.bars ? misses(comparison).join('; ') || 'none' : 'has no bar';
    return [[scenario.title, ...ratios, verdict]];
  });
  return paragraphs(
    table(
      ['work', 'less CPU', 'the rate', 'lower p50', 'lower p99', 'less memory', 'bars missed'],
      rows,
    ),
    comparisons.flatMap(notes).join('\n'),
  );
}

/** Returns what a row has measured besides its ratios to the peers, as list items. */
function notes({ scenario, all, ours, roundTrips }: Comparison) {
  const sentences: string[] = [];
  if (roundTrips) {
    sentences.push(
      `a request's round trip took ${digits(roundTrips.delayed)} ms through the proxy, and ` +
        `${digits(roundTrips.direct)} ms without it`,
    );
  }
  for (const other of all.filter(({ role }) => role === 'variant' || role === 'other build')) {
    if (!ours) continue;
    const times = (name: keyof Bars | 'memory') => `${ratio(ours, other, name).toFixed(2)}×`;
    sentences.push(
      `${times('cpu')} the CPU, ${times('rate')} the rate and ${times('memory')} the ` +
        `memory of "${other.label}"`,
    );
  }
  return sentences.map((sentence) => `- **${scenario.title}**: ${sentence}.`);
}

export function detailTable(comparisons: Comparison[]) {
  const cpuHead = ['CPU µs a message', 'user', 'system'];
  return table(
    ['work', 'client', ...cpuHead, 'messages a second', 'p50 ms', 'p99 ms', 'peak MiB'],
    comparisons.flatMap(({ scenario, all }) =>
      all.map(({ label, cpu, user, system, rate, p50, p99, memory }, index) => [
        index === 0 ? scenario.title : '',
        label,
        cell(cpu),
        digits(user.median),
        digits(system.median),
        ...[rate, p50, p99].map(cell),
        digits(memory.median),
      ]),
    ),
  );
}

/** Draws the growth rows, and the time that a connection takes to open. */
export function growthTable(comparisons: Comparison[]) {
  const rows: string[][] = [];
  let opening = '';
  for (const { scenario, ours, variant } of comparisons) {
    if (!ours || !variant) continue;
    if (scenario.group === 'growth') {
      const names = ['time', 'cpuTime', 'memory'] as const;
      const ratios = names.map((name) => `${ratio(variant, ours, name).toFixed(1)}×`);
      rows.push([scenario.title, ...ratios]);
    } else {
      const [promise, blocking] = [ours, variant].map(({ time }) => digits(time.median * 1000));
      opening =
        `A process's first connection opens in ${promise} ms with \`connect()\`, and in ` +
        `${blocking} ms as a \`BlockingConnection\`.`;
    }
  }
  return paragraphs(table(['ten times the', 'time', 'CPU', 'peak memory'], rows), opening);
}
