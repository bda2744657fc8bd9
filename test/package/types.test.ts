import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test, type TestContext } from 'vitest';
import { runCommand } from '../support/child.js';
import { PROGRAMS, ROOT, RUNTIMES } from './support/places.js';
import { emptyFolder, project } from './support/project.js';

async function compile(
  context: TestContext,
  typescript: string,
  cwd: string,
  extensions: string[],
  options: object,
) {
  const files = extensions.map((extension) => `typed.${extension}`);
  for (const file of files) cpSync(join(PROGRAMS, 'typed.ts'), join(cwd, file));
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    esModuleInterop: true,
    target: 'es2022',
    types: [],
    noEmit: true,
    skipDefaultLibCheck: true,
    ...options,
  };
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions, files }));
  const args = [join(typescript, 'bin/tsc')];
  const { code, stdout } = await runCommand(process.execPath, { args, cwd, context }).exited;
  context.expect({ code, stdout }).toEqual({ code: 0, stdout: '' });
}

const NODE_NEXT = { module: 'nodenext' };
const BUNDLER = { module: 'esnext', moduleResolution: 'bundler' };

test.concurrent.for([
  ['NodeNext', ['mts', 'cts'], NODE_NEXT],
  ['bundler', ['ts'], BUNDLER],
  ['node10', ['ts'], { module: 'commonjs', moduleResolution: 'node' }],
] as const)(
  'the types compile on an early TypeScript 5 with %s resolution',
  async ([, extensions, options], context) => {
    const cwd = emptyFolder(context);
    const modules = join(cwd, 'node_modules');
    cpSync(join(project, 'node_modules/pika-ts'), join(modules, 'pika-ts'), { recursive: true });
    // Node's types of that compiler's time.
    for (const name of ['@types/node', 'undici-types']) {
      cpSync(join(RUNTIMES, name), join(modules, name), { recursive: true });
    }
    await compile(context, join(RUNTIMES, 'typescript'), cwd, [...extensions], options);
  },
);

test.concurrent('the types compile in a project that installed nothing else', async (context) => {
  const cwd = join(project, 'typed');
  mkdirSync(cwd, { recursive: true });
  await compile(context, join(ROOT, 'node_modules/typescript'), cwd, ['mts'], NODE_NEXT);
});

test.concurrent.for([
  ['NodeNext', ['mts', 'cts'], NODE_NEXT],
  ['bundler', ['ts'], BUNDLER],
] as const)(
  'the types compile on TypeScript 7 with %s resolution',
  async ([name, extensions, options], context) => {
    const cwd = join(project, `typed-7-${name}`);
    mkdirSync(cwd, { recursive: true });
    await compile(context, join(RUNTIMES, 'typescript-7'), cwd, [...extensions], options);
  },
);
