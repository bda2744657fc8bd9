// The architecture page against the source. UPDATE_DIAGRAMS=1 redraws its state diagrams.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CHANNEL_TRANSITIONS } from '../../src/session/channel.js';
import { CONSUMER_TRANSITIONS } from '../../src/session/consumer.js';
import { SESSION_TRANSITIONS } from '../../src/session/session.js';

const PAGE = new URL('../../docs/architecture.md', import.meta.url);
const read = () => readFileSync(PAGE, 'utf8');

type Table = Record<string, { from: readonly string[]; to: string }>;

/** `end` leads from everywhere, so it is drawn once. */
function diagramOf({ end, ...events }: Table, start: string) {
  const arrows = Object.entries(events).flatMap(([event, { from, to }]) =>
    from.map((state) => `  ${state} --> ${to}: ${event}`),
  );
  const lines = ['stateDiagram-v2', `  [*] --> ${start}`, ...arrows];
  return ['```mermaid', ...lines, `  any_state --> ${end!.to}: end`, '```'].join('\n');
}

test.for([
  ['session', SESSION_TRANSITIONS, 'connecting'],
  ['channel', CHANNEL_TRANSITIONS, 'disconnected'],
  ['consumer', CONSUMER_TRANSITIONS, 'queued'],
] as [string, Table, string][])('the diagram of the %s is its table', ([name, table, start]) => {
  const marked = new RegExp(`<!-- ${name} -->[^]*<!-- /${name} -->`);
  const drawn = `<!-- ${name} -->\n\n${diagramOf(table, start)}\n\n<!-- /${name} -->`;
  if (process.env.UPDATE_DIAGRAMS) writeFileSync(PAGE, read().replace(marked, drawn));
  expect(marked.exec(read())?.[0]).toBe(drawn);

  const { end, ...events } = table;
  const states = Object.values(events).flatMap(({ from, to }) => [...from, to]);
  expect(new Set(end!.from)).toEqual(new Set(states));
});

test('every source file that the page names exists', () => {
  const paths = [...read().matchAll(/`([a-z/-]+\.ts)`/g)].map(([, path]) => path!);
  const exists = (path: string) =>
    ['', 'session/'].some((folder) => existsSync(new URL(`../src/${folder}${path}`, PAGE)));
  expect(paths.length).toBeGreaterThan(10);
  expect(paths.filter((path) => !exists(path))).toEqual([]);
});
