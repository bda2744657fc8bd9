import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { describe, test } from 'vitest';
import { freshVhost, tls } from '../support/broker.js';
import { ROOT, runCommand, runFile } from '../support/child.js';
import { NODES } from './support/places.js';
import { emptyFolder, expectRoundTrip, project } from './support/project.js';

describe.concurrent.for(Object.entries(NODES))('on the %s Node', ([, node]) => {
  test('import, default import and require yield the same classes', async (context) => {
    const env = { AMQP_URL: (await freshVhost(context)).url };
    const output = await runCommand(node, {
      args: ['mixed.mjs'],
      cwd: project,
      env,
      context,
    }).succeeded();
    context
      .expect(JSON.parse(output))
      .toEqual({ named: true, byDefault: true, codec: true, error: true, properties: true });
  });

  test('importing starts nothing, and loads no other package', async (context) => {
    const output = await runCommand(node, {
      args: ['import-only.cjs'],
      cwd: project,
      context,
    }).succeeded();
    context
      .expect(JSON.parse(output))
      .toEqual({ started: [], added: ['Symbol(pika-ts)'], packages: ['pika-ts'] });
  });

  test('an amqps:// connect adds no global but the symbol that copies share', async (context) => {
    const env = { AMQPS_URL: (await freshVhost(context)).tls_url, CA: tls.ca };
    const args = ['tls-globals.cjs'];
    const output = await runCommand(node, { args, cwd: project, env, context }).succeeded();
    context.expect(JSON.parse(output)).toEqual(['Symbol(pika-ts)']);
  });

  test('with source maps on, a stack names the source file and line', async (context) => {
    const args = [
      '--enable-source-maps',
      '--eval',
      "new (require('pika-ts').URLParameters)('ftp://x')",
    ];
    const { stderr } = await runCommand(node, { args, cwd: project, context }).exited;
    const [, file, line] = stderr.match(/^ +at .*pika-ts\/(src\/[\w/-]+\.ts):(\d+)/m)!;
    const source = readFileSync(join(ROOT, file!), 'utf8').split('\n');
    context.expect(source[Number(line) - 1]).toContain('new ');
  });
});

test.concurrent('the optional peers are not installed with it', ({ expect }) => {
  const installed = readdirSync(join(project, 'node_modules'));
  expect(installed).not.toContain('testcontainers');
  expect(installed).not.toContain('@opentelemetry');
});

test.concurrent('with its peer, pika-ts/otel traces however each is loaded', async (context) => {
  const cwd = emptyFolder(context);
  const copy = (from: string, path: string) =>
    cpSync(join(from, path), join(cwd, path), { recursive: true });
  copy(project, 'node_modules/pika-ts');
  copy(project, 'traced.mjs');
  copy(ROOT, 'node_modules/@opentelemetry/api');
  const env = { AMQP_URL: (await freshVhost(context)).url };
  const output = await runFile('traced.mjs', { cwd, env, context }).succeeded();
  context.expect(JSON.parse(output)).toEqual({ traced: 'yes' });
});

test.concurrent.for([
  ['esm', 'bundle.mjs'],
  ['cjs', 'bundle.cjs'],
] as const)('both APIs work from one minified %s file', async ([format, file], context) => {
  const folder = emptyFolder(context);
  const { warnings, metafile } = await build({
    absWorkingDir: project,
    entryPoints: ['round-trip.mjs'],
    outfile: join(folder, file),
    bundle: true,
    minify: true,
    platform: 'node',
    format,
    metafile: true,
  });
  context.expect(warnings).toEqual([]);
  context.expect(Object.keys(metafile.inputs).join()).not.toMatch(/otel|testing/);
  await expectRoundTrip(context, folder, process.execPath, file);
});
