// Keeps results between invocations, prints them, and writes them into README.md and docs/.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { drawChart } from './chart.js';
import { ROOT } from './programs.js';
import { compare, misses, type Comparison, type Result } from './results.js';
import { HEADLINE, OURS, SCENARIOS } from './scenarios.js';
import {
  bySetting,
  detailTable,
  groupBySetting,
  growthTable,
  headlineTable,
  paragraphs,
  summaryTable,
} from './tables.js';

const FULL_PAGE = join(ROOT, 'bench/README.md');
const SHORT_PAGE = join(ROOT, 'docs/performance.md');
const CHART = join(ROOT, 'docs/performance.svg');

export function loadResults(file: string): Result[] {
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : [];
}

/** Saves a row in place of its earlier result on the same major versions of Node and RabbitMQ. */
export function saveResult(file: string, result: Result) {
  const key = ({ id, node, broker }: Result) => `${id} ${parseInt(node)} ${parseInt(broker)}`;
  const others = loadResults(file).filter((one) => key(one) !== key(result));
  const entrants = result.entrants.filter(({ role }) => role !== 'other build');
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify([...others, { ...result, entrants }]));
}

const isGrowth = ({ scenario }: Comparison) => ['growth', 'opening'].includes(scenario.group);

function sectionsOf(comparisons: Comparison[]) {
  const contests = comparisons.filter((one) => !isGrowth(one));
  return {
    summary: bySetting(contests, summaryTable),
    detail: bySetting(contests, detailTable),
    growth: bySetting(comparisons.filter(isGrowth), growthTable),
  };
}

async function tidy(markdown: string) {
  return format(markdown, { ...(await resolveConfig(FULL_PAGE)), parser: 'markdown' });
}

export async function printResults(results: Result[]) {
  const comparisons = compare(results);
  const { summary, growth } = sectionsOf(comparisons);
  const missed = comparisons.flatMap((one) =>
    misses(one).map((miss) => `- ${one.id}, Node ${one.node}: ${miss}`),
  );
  const verdict = missed.length > 0 ? `Bars missed:\n${missed.join('\n')}` : '';
  const detail = bySetting(comparisons, detailTable);
  console.log(`\n${await tidy(paragraphs(detail, summary, growth, verdict))}`);
}

/** Replaces what stands between each section's two markers, and nothing else. */
function fillIn(page: string, sections: Record<string, string>) {
  let text = readFileSync(page, 'utf8');
  for (const [name, section] of Object.entries(sections)) {
    const marked = new RegExp(`(<!-- ${name} -->)[^]*(<!-- /${name} -->)`);
    if (!marked.test(text)) throw new Error(`${page} has lost its '${name}' markers`);
    text = text.replace(marked, (_, start, end) => paragraphs(start, section, end));
  }
  writeFileSync(page, text);
}

/** Rewrites the tables and the chart. The full page names any row that has no result. */
export function writePages(results: Result[]) {
  const comparisons = compare(results);
  const sections = sectionsOf(comparisons);
  const absent = SCENARIOS.filter(({ id }) => !results.some((one) => one.id === id));
  if (absent.length > 0) {
    const note = `Not measured: ${absent.map(({ id }) => `\`${id}\``).join(', ')}.`;
    sections.summary = paragraphs(sections.summary, note);
    console.log(note);
  }
  fillIn(FULL_PAGE, sections);

  const [headline = []] = groupBySetting(comparisons.filter(({ id }) => HEADLINE.includes(id)));
  fillIn(SHORT_PAGE, { headline: bySetting(headline, headlineTable) });
  writeFileSync(CHART, drawChart(headline.filter(({ ours }) => ours?.client === OURS)));
}
