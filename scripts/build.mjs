// Builds dist/. With --no-types it leaves the declarations as they are.
//
//   dist/node     CommonJS, which `require` and `import` both load, so each class exists once.
//                 It has source maps
//   dist/esm      ES modules, for bundlers
//   dist/browser  ES modules on the `buffer` package, with each x.browser.ts in place of x.ts
//   dist/types    the declarations that the entries reach
//
// The library is scope-hoisted into four files. Entries only name their exports.
//
// package.json runs this as `postprepare` and `prepack`. That builds a checkout, a git dependency and
// a tarball, as `prepare` would, but npm warns about `prepare` when the tarball is installed.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { rolldown } from 'rolldown';
import './embed-worker.mjs';
import { keysFor, sharedCommonJs, sharedModule } from './one-copy.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const manifest = JSON.parse(fs.readFileSync(join(root, 'package.json'), 'utf8'));
const require = createRequire(import.meta.url);
const COMMONJS = '{ "type": "commonjs" }\n';

const SHARED_ENTRIES = { codec: 'codec/index', otel: 'otel/index' };
const NODE_ENTRIES = { index: 'index', ...SHARED_ENTRIES, testing: 'testing/index' };
const BROWSER_ENTRIES = { index: 'browser', ...SHARED_ENTRIES };

const under = (folders) => new RegExp(`[\\\\/]src[\\\\/](${folders})[\\\\/]`);
const LIBRARY = under('protocol|session|transport|parameters|client|async');
const HELPERS = under('service|consumer|rpc');
/** A process keeps the memory that parsing its largest file took: 2 MiB more if these were one. */
const PARTS = [
  { name: 'frames', test: under('base|codec') },
  { name: 'library', test: (id) => LIBRARY.test(id) || /(connect|common-values)\.ts$/.test(id) },
  { name: 'helpers', test: (id) => HELPERS.test(id) && !/blocking-[\w-]+\.ts$/.test(id) },
  { name: 'adapters', test: (id) => !under('otel|testing').test(id) },
];
/**
 * Many programs use nothing of these parts, so `require` loads each when one of its names is first
 * read. Measured: it takes 23 ms, not 30. An `import` reads every name.
 */
const LATE_PARTS = ['helpers', 'adapters'];
const isPart = (name) => PARTS.some((part) => part.name === name);

/** Few messages need these, so dist/node loads each at its first use. */
const ON_DEMAND = ['lossless-json', 'node:zlib'];

const sourceOf = (entry) => join(root, 'src', `${entry}.ts`);

/** Stands in for each {@link ON_DEMAND} module with functions that load it when they are called. */
const loadOnDemand = {
  name: 'load-on-demand',
  resolveId: (id, importer, { kind }) =>
    ON_DEMAND.includes(id) && kind === 'import-statement' ? `\0late:${id}` : null,
  load(standIn) {
    const id = ON_DEMAND.find((one) => standIn === `\0late:${one}`);
    if (id === undefined) return null;
    return Object.keys(require(id))
      .filter((name) => /^[a-z]/.test(name) && typeof require(id)[name] === 'function')
      .map((name) => `export const ${name} = (...args) => require('${id}').${name}(...args);`)
      .join('\n');
  },
};

/**
 * The compiler's helpers come from tslib, as `importHelpers` asks, but rolldown would bring its own.
 * So TypeScript compiles each file that needs one, which at ES2022 is a file with `using`.
 */
const helpersFromTslib = {
  name: 'helpers-from-tslib',
  transform: {
    filter: { id: /(?<!\.generated)\.ts$/, code: /^\s*(await )?using \w+ =/m },
    handler(source, fileName) {
      const { config } = require('typescript').readConfigFile(join(root, 'tsconfig.json'), (file) =>
        fs.readFileSync(file, 'utf8'),
      );
      const output = { module: 'ESNext', moduleResolution: 'Bundler', sourceMap: true };
      const { outputText, sourceMapText } = require('typescript').transpileModule(source, {
        fileName,
        compilerOptions: { ...config.compilerOptions, ...output },
      });
      return { code: outputText, map: sourceMapText };
    },
  },
  buildEnd() {
    const helper = [...this.getModuleIds()].find((id) => id.includes('@oxc-project'));
    if (helper) this.error(`${helper} is one of rolldown's helpers, and not tslib's`);
  },
};

/**
 * Replaces a pattern in the bundler's output, and fails the build if it matches nothing. A patch
 * must move no line of ours, or the source maps would be wrong.
 */
function patch(chunks, pattern, replacement) {
  if (chunks.every(({ code }) => code.search(pattern) < 0)) {
    throw new Error(`The bundler's output no longer has ${pattern}`);
  }
  for (const chunk of chunks) chunk.code = chunk.code.replaceAll(pattern, replacement);
}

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
      helpersFromTslib,
      format === 'cjs' && loadOnDemand,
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
    sourcemap: format === 'cjs',
    sourcemapExcludeSources: true,
    // node_modules may be a link to anywhere on this machine.
    sourcemapPathTransform: (path) => path.replace(/^.*(?=node_modules)/, '../../'),
    dir: join(root, 'dist/node'),
    chunkFileNames: '[name].js',
    codeSplitting: { groups: PARTS },
  });
  await build.close();
  const chunks = output
    .filter(({ type }) => type === 'chunk')
    .map(({ name, fileName, isEntry, exports, code, map }) => ({
      name,
      fileName,
      isEntry,
      exports,
      code,
      map,
    }));
  // Rolldown's namespace helper would export what other libraries add to Object.prototype.
  patch(chunks, /\(var name in all\)/g, '(var name of Object.keys(all))');
  // One character beyond ASCII doubles the memory of a file's source, and slows its loading.
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  for (const chunk of chunks) chunk.code = chunk.code.replace(/[^\0-\x7f]/g, escape);
  return chunks;
}

function moduleFiles(chunks, keyOf) {
  return chunks.map(({ name, fileName, code }) => {
    if (isPart(name)) return [fileName, sharedModule(keyOf(name), code)];
    // `import pika from 'pika-ts'` gives the named exports, as it does in Node.
    const byDefault = "import * as pika from './index.js';\nexport default pika;\n";
    return [fileName, fileName === 'index.js' ? `${code}\n${byDefault}` : code];
  });
}

/** Rolldown exports through getters, which slow calls between files. No export changes after loading. */
const EXPORTED_GETTER =
  /^Object\.defineProperty\(exports, "([\w$]+)", \{\s+enumerable: true,\s+get: function\(\) \{\s+return ([\w$.]+);\s+\}\s+\}\);/gm;

/**
 * A late name becomes a plain property when it is first read, or set, as by a mock. Jest's automock
 * reads getters only under `__esModule`, and with that mark a default import needs `default`.
 */
const EXPORT_LATE = `
function exportLate(name, load) {
  const open = { enumerable: true, configurable: true };
  const set = (value) => {
    Reflect.defineProperty(exports, name, { ...open, writable: true, value });
    return value;
  };
  Object.defineProperty(exports, name, { ...open, get: () => set(load()), set });
}
Object.defineProperties(exports, { __esModule: { value: true }, default: { value: exports } });
`;

/** Has the main entry load each of {@link LATE_PARTS} at its first use. */
function loadPartsLate(entry) {
  for (const part of LATE_PARTS) {
    patch([entry], RegExp(`^const require_${part} = .*`, 'gm'), '');
    patch(
      [entry],
      RegExp(`^exports\\.(\\w+) = require_${part}(\\.[\\w$]+);`, 'gm'),
      `exportLate("$1", () => require("./${part}.js")$2);`,
    );
  }
  entry.code += EXPORT_LATE;
}

function commonJsFiles(chunks, keyOf) {
  patch(chunks, EXPORTED_GETTER, 'exports.$1 = $2;');
  loadPartsLate(chunks.find(({ name }) => name === 'index'));
  const wrappers = chunks
    .filter((chunk) => chunk.isEntry)
    .map(({ name, exports }) => [
      `${name}.mjs`,
      `import entry from './${name}.js';\n` +
        `export const { ${exports.join(', ')} } = entry;\n` +
        (name === 'index' ? 'export default entry;\n' : ''),
    ]);
  const files = chunks.flatMap(({ name, fileName, code, map }) => [
    [fileName, isPart(name) ? sharedCommonJs(keyOf(name), code) : code],
    ...(map ? [[`${fileName}.map`, map.toString()]] : []),
  ]);
  return [...files, ...wrappers, ['package.json', COMMONJS]];
}

function exportsOfParts(chunks) {
  return PARTS.map((part) => chunks.find(({ name }) => name === part.name).exports.toSorted());
}

function filesUnder(folder) {
  const paths = fs.readdirSync(folder, { recursive: true });
  return paths
    .filter((path) => fs.statSync(join(folder, path)).isFile())
    .map((path) => path.replaceAll('\\', '/'));
}

/** Reads the entries' declarations from a folder, and those that they import. */
function reachedDeclarations(folder, entries) {
  const roots = entries.map((entry) => join(folder, `${entry}.d.ts`));
  const program = require('typescript').createProgram(roots, { noLib: true, types: [] });
  const reached = filesUnder(folder).filter((path) => program.getSourceFile(join(folder, path)));
  return new Map(reached.map((path) => [path, fs.readFileSync(join(folder, path), 'utf8')]));
}

function declarationFiles() {
  const folder = fs.mkdtempSync(join(tmpdir(), 'pika-ts-types-'));
  try {
    const tsc = require.resolve('typescript/bin/tsc');
    const flags = '--noEmit false --declaration --emitDeclarationOnly --rootDir src'.split(' ');
    const { status } = spawnSync(process.execPath, [tsc, ...flags, '--outDir', folder], {
      cwd: root,
      stdio: 'inherit',
    });
    if (status !== 0) throw new Error('src/ has type errors; --no-types builds in spite of them');
    const entries = [...new Set([NODE_ENTRIES, BROWSER_ENTRIES].flatMap(Object.values))];
    const files = reachedDeclarations(folder, entries);
    for (const entry of entries) {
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

const commonJs = await bundle(NODE_ENTRIES, 'node', 'cjs');
const modules = await bundle(NODE_ENTRIES, 'node', 'esm');
const browser = await bundle(BROWSER_ENTRIES, 'browser', 'esm');
// A program may bundle one copy and require another, so each format must take the other's files.
const nodeKeys = keysFor(manifest.version, commonJs);
assert.deepEqual(exportsOfParts(modules), exportsOfParts(commonJs));
install('node', commonJsFiles(commonJs, nodeKeys));
install('esm', moduleFiles(modules, nodeKeys));
install('browser', moduleFiles(browser, keysFor(manifest.version, browser)));
if (!process.argv.includes('--no-types')) install('types', declarationFiles());
