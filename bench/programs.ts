// Compiles the programs that the benchmark starts. A TypeScript loader in each of them would add
// its own threads and memory to the figures.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';

export const ROOT = join(import.meta.dirname, '..');
/** Under node_modules, where the compiled programs find this checkout's copies of the peers. */
export const COMPILED = join(ROOT, 'node_modules/.cache/bench');

/** The worker, compiled for one build of pika-ts. */
export interface Build {
  worker: string;
  /** What `require` loads. */
  entry: string;
  /** A hash of the build's code. */
  id: string;
}

async function compile(name: string, folder: string, plugins: Plugin[] = []) {
  const outdir = join(COMPILED, folder);
  await build({
    entryPoints: [join(import.meta.dirname, `${name}.ts`)],
    outdir,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    tsconfigRaw: {},
    plugins,
  });
  return join(outdir, `${name}.mjs`);
}

export const compileProxy = () => compile('delay-proxy', 'proxy');

/** Compiles a worker that imports pika-ts from the dist/ of `checkout`, by its full path. */
export async function compileWorker(checkout: string, folder: string): Promise<Build> {
  const dist = join(checkout, 'dist/node');
  const fileOf = (name: string) =>
    pathToFileURL(join(dist, `${name.split('/')[1] ?? 'index'}.mjs`)).href;
  const hash = createHash('sha256');
  for (const file of readdirSync(dist).sort()) hash.update(readFileSync(join(dist, file)));
  const pinned: Plugin = {
    name: 'pinned-library',
    setup: ({ onResolve }) =>
      onResolve({ filter: /^pika-ts(\/|$)/ }, ({ path }) => ({
        path: fileOf(path),
        external: true,
      })),
  };
  return {
    worker: await compile('worker', folder, [pinned]),
    id: hash.digest('hex').slice(0, 12),
    entry: join(dist, 'index.js'),
  };
}
