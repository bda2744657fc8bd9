import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { fileOf, RUNS, SCENARIOS } from '../../../scripts/demo/scenarios.js';
import { ROOT } from '../../support/child.js';

const files = readdirSync(join(ROOT, 'examples'), { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => `examples/${file.replaceAll('\\', '/')}`);
const recipes = files.filter((file) => file.startsWith('examples/recipes/'));
const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');

test('every example is run by a scenario, belongs to the example suite, or is a recipe', () => {
  const played = RUNS.flatMap(({ scenario, api }) =>
    scenario.steps.map((step) => fileOf(scenario, api, step)),
  );
  const suite = ['examples/testing/receipt-service.ts', 'examples/testing/receipt-service.test.ts'];
  expect(new Set(files)).toEqual(new Set([...played, ...suite, ...recipes]));
});

test('the README lists every pattern', () => {
  const listed = [...read('examples/README.md').matchAll(/^\| \[(.+?)\]/gm)].map(
    ([, name]) => name,
  );
  expect(listed).toEqual(SCENARIOS.map(({ pattern }) => pattern));
});

// `node scripts/docs/copy-recipes.mjs` brings the page up to date.
test('the manual shows each recipe as it is, and no other code', () => {
  const blocks = [...read('docs/recipes.md').matchAll(/^```(.*)\n([^]*?)^```/gm)];
  const shown = blocks.map(([, info, code]) => [info, code]).sort();
  expect(shown).toEqual(recipes.map((file) => [`ts ${file}`, read(file)]).sort());
});

test('a test imports each recipe', () => {
  const tests = ['recipes', 'recipes-in-apps']
    .map((name) => read(`test/integration/examples/${name}.test.ts`))
    .join();
  expect(recipes.filter((file) => !tests.includes(file.replace(/ts$/, 'js')))).toEqual([]);
});

test('no blocking example awaits', () => {
  const blocking = files.filter((file) => file.includes('/blocking/'));
  expect(blocking).not.toEqual([]);
  expect(blocking.filter((file) => /\b(await|async)\b/.test(read(file)))).toEqual([]);
});

test('every example type-checks strictly against the source', () => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const roots = files.map((file) => join(ROOT, file));
  const program = ts.createProgram(roots, {
    ...options,
    strict: true,
    experimentalDecorators: true,
    paths: {
      'pika-ts': [join(ROOT, 'src/index.ts')],
      'pika-ts/testing': [join(ROOT, 'src/testing/index.ts')],
    },
  });
  const diagnostics = roots
    .map((root) => program.getSourceFile(root)!)
    .flatMap((file) => [
      ...program.getSyntacticDiagnostics(file),
      ...program.getSemanticDiagnostics(file),
    ]);
  expect(ts.formatDiagnostics(diagnostics, ts.createCompilerHost(options))).toBe('');
});
