// Builds dist/. With --no-types it leaves the declarations as they are.
//
//   dist/node     CommonJS, which `require` and `import` both load, so each class exists once
//   dist/esm      ES modules, for bundlers
//   dist/browser  ES modules on the `buffer` package, with each x.browser.ts in place of x.ts
//   dist/types    declarations
//
// The library is scope-hoisted into one file, or three in dist/node. Entries only name its exports.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { rolldown } from 'rolldown';
import './embed-worker.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const manifest = JSON.parse(fs.readFileSync(join(root, 'package.json'), 'utf8'));
const COMMONJS = '{ "type": "commonjs" }\n';

const SHARED_ENTRIES = { codec: 'codec/index', otel: 'otel/index' };
const NODE_ENTRIES = { index: 'index', ...SHARED_ENTRIES, testing: 'testing/index' };
const BROWSER_ENTRIES = { index: 'browser', ...SHARED_ENTRIES };

const under = (folders) => new RegExp(`[\\\\/]src[\\\\/](${folders})[\\\\/]`);
const LIBRARY = { name: 'library', test: (id) => !under('otel|testing').test(id) };
/** A process keeps the memory that parsing its largest file took: 2 MiB more if these were one. */
const NODE_PARTS = [
  { name: 'frames', test: under('base|codec') },
  { name: 'library', test: under('protocol|session|transport|parameters|client|async') },
  { ...LIBRARY, name: 'helpers' },
];

/** Few messages need these, so dist/node loads each at its first use. */
const ON_DEMAND = ['lossless-json', 'node:zlib'];

const sourceOf = (entry) => join(root, 'src', `${entry}.ts`);

/** Bundles the entries, and returns the chunks. */
async function bundle(entries, platform, format) {
  const external = [...Object.keys(manifest.peerDependencies), ...ON_DEMAND];
  const build = await rolldown({
    cwd: root,
    input: Object.fromEntries(Object.entries(entries).map(([name, at]) => [name, sourceOf(at)])),
    platform,
    transform: { target: 'es2022' },
    preserveEntrySignatures: 'strict',
    plugins: [
      {
        name: 'externals',
        resolveId(id, importer) {
          if (id.startsWith('node:') && platform === 'browser') {
            if (id === 'node:buffer') return { id: 'buffer', external: true };
            this.error(`${importer} imports ${id}, which browsers do not have`);
          }
          if (id.startsWith('.') && platform === 'browser') {
            const variant = join(dirname(importer), id.replace(/\.js$/, '.browser.ts'));
            if (fs.existsSync(variant)) return variant;
          }
          return id.startsWith('node:') || external.includes(id) ? { id, external: true } : null;
        },
      },
      {
        // Rolldown's namespace helper would export what other libraries add to Object.prototype.
        name: 'own-keys',
        renderChunk: (code) => code.replace('(var name in all)', '(var name of Object.keys(all))'),
      },
    ],
    onLog: (level, log, report) => report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log),
  });
  const { output } = await build.generate({
    format,
    exports: 'named',
    esModule: false,
    // Jest's module loader has no `import()`.
    dynamicImportInCjs: false,
    keepNames: true,
    minifyInternalExports: false,
    comments: { jsdoc: false },
    chunkFileNames: '[name].js',
    codeSplitting: {
      groups: format === 'cjs' ? NODE_PARTS : [LIBRARY],
    },
  });
  await build.close();
  return output;
}

function moduleFiles(chunks) {
  return chunks.map(({ fileName, code }) => {
    // `import pika from 'pika-ts'` gives the named exports, as it does in Node.
    const byDefault = "import * as pika from './index.js';\nexport default pika;\n";
    return [fileName, fileName === 'index.js' ? `${code}\n${byDefault}` : code];
  });
}

/**
 * Takes the helper for `import()` from tslib, as `importHelpers` asks and rolldown does not. ES2022
 * needs no other. tslib defines its helpers as globals, so it is loaded only when one is called.
 */
function withTslib(code) {
  return code.replaceAll(
    /require_rolldown_runtime\.__toESM\((require\("[^"]+"\))(, 1)?\)/g,
    'require("tslib").__importStar($1)',
  );
}

/** Moves the `require` of each {@link ON_DEMAND} module from the top of a file to where it is used. */
function withLateRequires(code) {
  return ON_DEMAND.reduce((text, id) => {
    const call = `require("${id}")`;
    const name = id.replaceAll(/\W/g, '_');
    return text.replace(`let ${name} = ${call};\n`, '').replaceAll(`${name}.`, `${call}.`);
  }, code);
}

/** Rolldown exports through getters, which slow calls between files. No export changes after loading. */
function withPlainExports(code) {
  return code.replaceAll(
    /^Object\.defineProperty\(exports, "([\w$]+)", \{\s+enumerable: true,\s+get: function\(\) \{\s+return ([\w$.]+);\s+\}\s+\}\);/gm,
    'exports.$1 = $2;',
  );
}

function commonJsFiles(chunks) {
  const wrappers = chunks
    .filter((chunk) => chunk.isEntry)
    .map(({ name, exports }) => [
      `${name}.mjs`,
      `import entry from './${name}.js';\n` +
        `export const { ${exports.join(', ')} } = entry;\n` +
        (name === 'index' ? 'export default entry;\n' : ''),
    ]);
  const files = chunks.map(({ fileName, code }) => [
    fileName,
    withPlainExports(withTslib(withLateRequires(code))),
  ]);
  return [...files, ...wrappers, ['package.json', COMMONJS]];
}

function filesUnder(folder) {
  const paths = fs.readdirSync(folder, { recursive: true });
  return paths
    .filter((path) => fs.statSync(join(folder, path)).isFile())
    .map((path) => path.replaceAll('\\', '/'));
}

function declarationFiles() {
  const folder = fs.mkdtempSync(join(tmpdir(), 'pika-ts-types-'));
  try {
    const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
    const flags = '--noEmit false --declaration --emitDeclarationOnly --rootDir src'.split(' ');
    const { status } = spawnSync(process.execPath, [tsc, ...flags, '--outDir', folder], {
      cwd: root,
      stdio: 'inherit',
    });
    if (status !== 0) throw new Error('src/ has type errors; --no-types builds in spite of them');
    const files = new Map(
      filesUnder(folder).map((path) => [path, fs.readFileSync(join(folder, path), 'utf8')]),
    );
    for (const entry of new Set([NODE_ENTRIES, BROWSER_ENTRIES].flatMap(Object.values))) {
      // A project need not list Node's types for ours to find Buffer.
      files.set(`${entry}.d.ts`, `/// <reference types="node" />\n${files.get(`${entry}.d.ts`)}`);
      const from = `from './${posix.basename(entry)}.js';\n`;
      const isMain = entry === NODE_ENTRIES.index || entry === BROWSER_ENTRIES.index;
      const byDefault = isMain ? `import * as pika ${from}export default pika;\n` : '';
      files.set(`${entry}.d.mts`, `export * ${from}${byDefault}`);
    }
    return [...files, ['package.json', COMMONJS]];
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

/** Replaces a folder's files by renaming, so that a running test never reads half of one. */
function install(name, files) {
  const folder = join(root, 'dist', name);
  fs.mkdirSync(folder, { recursive: true });
  const stale = new Set(filesUnder(folder));
  for (const [path, content] of files) {
    const file = join(folder, path);
    if (stale.delete(path) && fs.readFileSync(file, 'utf8') === content) continue;
    const draft = join(root, 'dist', `.draft-${process.pid}`);
    fs.mkdirSync(dirname(file), { recursive: true });
    fs.writeFileSync(draft, content);
    fs.renameSync(draft, file);
  }
  for (const path of stale) fs.rmSync(join(folder, path), { force: true });
}

install('node', commonJsFiles(await bundle(NODE_ENTRIES, 'node', 'cjs')));
install('esm', moduleFiles(await bundle(NODE_ENTRIES, 'node', 'esm')));
install('browser', moduleFiles(await bundle(BROWSER_ENTRIES, 'browser', 'esm')));
if (!process.argv.includes('--no-types')) install('types', declarationFiles());
