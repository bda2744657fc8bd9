// What the installed package holds, and what the build refuses to make.
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import ts from 'typescript';
import { expect, test, type TestContext } from 'vitest';
import { runFile, runScript } from '../support/child.js';
import { ROOT } from './support/places.js';
import { emptyFolder, project } from './support/project.js';

const installed = join(project, 'node_modules/pika-ts');
const files = readdirSync(installed, { recursive: true, encoding: 'utf8' });
const read = (file: string) => readFileSync(join(installed, file), 'utf8');

test('its source maps name files of the repository, by relative paths', () => {
  const maps = files.filter((file) => file.endsWith('.map'));
  expect(maps).toContain(join('dist/node/library.js.map'));
  for (const map of maps) {
    for (const source of JSON.parse(read(map)).sources) {
      expect(source).toMatch(/^\.\.\/\.\.\/(src|node_modules)\//);
      expect(existsSync(join(ROOT, 'dist/node', source)), source).toBe(true);
    }
  }
});

test('it has only the declarations that its entry points reach', () => {
  const entries = [...read('package.json').matchAll(/"types": "(.+)"/g)];
  const program = ts.createProgram(
    entries.map(([, path]) => join(installed, path!)),
    { module: ts.ModuleKind.NodeNext, noLib: true, types: [] },
  );
  const reached = program.getSourceFiles().map(({ fileName }) => relative(installed, fileName));
  const declarations = files.filter((file) => /\.d\.m?ts$/.test(file));
  expect(declarations).toContain(join('dist/types/index.d.ts'));
  expect(declarations.filter((file) => !reached.includes(file))).toEqual([]);
});

test('it has the manual, and each link in it leads somewhere', async (context) => {
  expect(files).toContain(join('docs/first-queue.md'));
  expect(files).not.toContain(join('docs/api'));
  const check = runFile('scripts/docs/check-links.mjs', { args: [installed], context });
  expect(await check.succeeded()).toContain('broken: 0');
});

/** Builds a copy of the checkout in which one file is edited. */
async function buildWith(context: TestContext, file: string, edit: (text: string) => string) {
  const cwd = emptyFolder(context);
  for (const path of ['src', 'scripts', 'package.json', 'tsconfig.json']) {
    cpSync(join(ROOT, path), join(cwd, path), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  writeFileSync(join(cwd, file), edit(readFileSync(join(cwd, file), 'utf8')));
  const exit = await runFile('scripts/build.mjs', { args: ['--no-types'], cwd, context }).exited;
  return { cwd, ...exit };
}

test("the build takes the compiler's helpers from tslib, and they add no globals", async (context) => {
  const probe = `export function probe(resource: Disposable): void {
    using held = resource;
  }`;
  const { cwd, code, stderr } = await buildWith(context, 'src/index.ts', (text) => text + probe);
  expect(code, stderr).toBe(0);
  const built = readdirSync(join(cwd, 'dist/esm')).map((file) =>
    readFileSync(join(cwd, 'dist/esm', file), 'utf8'),
  );
  expect(built.some((code) => code.includes('function __disposeResources'))).toBe(true);
  const program = `import { probe } from 'pika-ts';
    probe({ [Symbol.dispose]: () => console.log('disposed', typeof __extends) });`;
  expect(await runScript(program, { cwd, context }).succeeded()).toBe('disposed undefined\n');
});

test("the build fails if a patch no longer matches the bundler's output", async (context) => {
  const { code, stderr } = await buildWith(context, 'scripts/build.mjs', (text) =>
    text.replace('keepNames: true,', 'keepNames: true, minify: true,'),
  );
  expect(stderr).toContain("The bundler's output no longer has");
  expect(code).toBe(1);
});
