import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ESLint } from 'eslint';
import ts from 'typescript-eslint';
import { expect, onTestFinished, test } from 'vitest';
import { cycles } from '../../scripts/layer-rule.mjs';

// The project's own configuration, less the rules that need the file to exist.
const eslint = new ESLint({
  overrideConfig: [ts.configs.disableTypeChecked, { rules: { 'pika/cycles': 'off' } }],
});

async function violations(file: string, code: string) {
  const [result] = await eslint.lintText(code, { filePath: `src/${file}` });
  expect(result.fatalErrorCount).toBe(0);
  return result.messages.filter(({ ruleId }) => /^(pika\/|no-restricted-)/.test(ruleId!));
}

test.each([
  ['codec/a.ts', "import { a } from '../protocol/a.js';"],
  ['codec/deep/a.ts', "export * from '../../protocol/a.js';"],
  ['blocking/a.ts', "import type { A } from '../async/a.js';"],
  ['async/a.ts', "export const a = import('../blocking/a.js');"],
  ['client/a.ts', "export type A = import('../async/a.js').A;"],
  ['client/a.ts', "import { a } from '../index.js';"],
  ['client/a.ts', "import { a } from 'pika-ts';"],
  ['index.ts', "export { a } from './testing/index.js';"],
  ['index.ts', "export { a } from './otel/index.js';"],
  ['testing/a.ts', "import { a } from '../client/a.js';"],
  ['rpc/a.ts', "import { a } from '../protocol/a.js';"],
  ['rpc/a.ts', "import { BasicProperties, encode } from '../codec/a.js';"],
  ['transport/a.ts', "import { a } from '../codec/a.js';"],
  ['base/exceptions.ts', "import type { A } from '../codec/a.js';"],
  ['base/a.ts', "import type { A } from '../codec/a.js';"],
  ['protocol/a.ts', "import { connect } from 'node:net';"],
  ['protocol/a.ts', 'setTimeout(() => {}, 1);'],
  ['protocol/a.ts', 'Date.now();'],
  ['session/a.ts', 'performance.now();'],
  ['session/a.ts', 'Promise.resolve();'],
  ['session/a.ts', 'export async function a() {}'],
])('%s may not hold: %s', async (file, code) => {
  expect(await violations(file, code)).toHaveLength(1);
});

test.each([
  ['protocol/a.ts', "import { Buffer } from 'node:buffer'; import { a } from '../codec/a.js';"],
  ['transport/io-thread/a.ts', "import { a } from '../a.js'; import { b } from '../../base/b.js';"],
  ['rpc/a.ts', "import { BasicProperties, type Table } from '../codec/a.js';"],
  ['testing/a.ts', "import { a } from '../index.js';"],
  ['async/a.ts', 'export async function a() { setTimeout(() => {}, 1); }'],
])('%s may hold: %s', async (file, code) => {
  expect(await violations(file, code)).toEqual([]);
});

test.each([
  ["import { a } from './a.js';", 3],
  ["import type { A } from './a.js';", 3],
  ["export * as a from './a.js';", 3],
  ["export type { A } from './a.js';", 3],
  ["export type A = import('./a.js').A;", 3],
  ["export const a = import('./a.js');", 3],
  ["import './missing.js'; // import './a.js';", 0],
])('with a importing b, and b importing c, `%s` in c gives %i cycle errors', async (c, count) => {
  const cwd = mkdtempSync(join(tmpdir(), 'pika-cycles-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const files = { 'a.ts': "import './b.js';", 'b.ts': "import './c.js';", 'c.ts': c };
  for (const [name, code] of Object.entries(files)) writeFileSync(join(cwd, name), code);
  const overrideConfig = {
    files: ['*.ts'],
    languageOptions: { parser: ts.parser },
    plugins: { pika: { rules: { cycles } } },
    rules: { 'pika/cycles': 'error' as const },
  };
  const results = await new ESLint({ cwd, overrideConfigFile: true, overrideConfig }).lintFiles(
    '.',
  );
  const messages = results.flatMap((result) => result.messages.map(({ message }) => message));
  expect(messages).toEqual(Array(count).fill(expect.stringMatching(/^Import cycle: /)));
});
