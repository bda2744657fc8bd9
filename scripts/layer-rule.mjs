// The ESLint rules that keep imports under src/ running one way: between layers, and between files.
import { readFileSync, statSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const SOURCE = fileURLToPath(new URL('../src', import.meta.url));

/** The files directly in src/. */
const ENTRY = 'the main entry';

const CORE = ['session', 'protocol', 'codec', 'base'];
const UNDER_APIS = ['client', 'parameters', 'transport', ...CORE];
const PUBLIC_APIS = ['blocking', 'async', 'client', 'base'];
const HELPERS = ['rpc', 'consumer', 'service'];
const LIBRARY = [...HELPERS, 'select', 'blocking', 'async', ...UNDER_APIS];

/** The plain values and functions, by layer, that the helpers may take from below the public APIs. */
const FOR_HELPERS = {
  codec: [
    'ACCESS_REFUSED',
    'BasicProperties',
    'copyProperties',
    'ownCopy',
    'PRECONDITION_FAILED',
    'ReturnedMessage',
    'snapshotProperties',
    'strictText',
  ],
  protocol: [
    'DIRECT_REPLY_TO',
    'hasCode',
    'isAckTimeout',
    'isDoubtful',
    'isLocked',
    'isGone',
    'isMissing',
    'isProvoked',
    'isRecoverable',
    'isTemporary',
  ],
  session: [],
};

/** What each layer may import besides itself. */
const ALLOWED = {
  testing: [ENTRY, 'consumer', 'base'],
  otel: [ENTRY, ...LIBRARY],
  [ENTRY]: LIBRARY,
  rpc: ['service', ...PUBLIC_APIS],
  consumer: ['service', ...PUBLIC_APIS],
  service: PUBLIC_APIS,
  select: ['async', 'client', 'parameters', 'codec', 'base'],
  blocking: UNDER_APIS,
  async: UNDER_APIS,
  client: ['parameters', 'transport', ...CORE],
  parameters: ['transport', ...CORE],
  transport: ['base'],
  session: ['protocol', 'codec', 'base'],
  protocol: ['codec', 'base'],
  codec: ['base'],
  base: [],
};

const WITHOUT_IO = ['session', 'protocol', 'codec'];

const partsOf = (file) => relative(SOURCE, file).split(sep);
const layerOf = (parts) => (parts.length === 1 ? ENTRY : parts[0]);

/** The names that an import needs at run time. */
function valueNames(node) {
  if (node.type === 'TSImportType' || (node.importKind ?? node.exportKind) === 'type') return [];
  if (!node.specifiers?.length) return ['*'];
  return node.specifiers
    .filter((specifier) => (specifier.importKind ?? specifier.exportKind) !== 'type')
    .map((specifier) => specifier.imported?.name ?? '*');
}

function isException(parts, target, values) {
  const names = HELPERS.includes(parts[0]) ? FOR_HELPERS[target] : undefined;
  return names !== undefined && values.every((name) => names.includes(name));
}

/** Returns the listeners that call `check(node, specifier)` for every kind of import. */
function onImports(check) {
  const visit = (node) => {
    if (typeof node.source?.value === 'string') check(node, node.source.value);
  };
  return {
    ImportDeclaration: visit,
    ImportExpression: visit,
    ExportAllDeclaration: visit,
    ExportNamedDeclaration: visit,
    TSImportType: visit,
  };
}

export const layers = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const parts = partsOf(context.filename);
    const layer = layerOf(parts);

    return onImports((node, specifier) => {
      const refuse = (what) => context.report({ node, message: `${layer} may not import ${what}` });
      if (!specifier.startsWith('.')) {
        const forbidden = WITHOUT_IO.includes(layer) && specifier !== 'node:buffer';
        if (forbidden || /^pika-ts(\/|$)/.test(specifier)) refuse(specifier);
        return;
      }
      const target = layerOf(partsOf(resolve(dirname(context.filename), specifier)));
      if (target === layer || ALLOWED[layer]?.includes(target)) return;
      if (!isException(parts, target, valueNames(node))) refuse(target);
    });
  },
};

const fileOf = (importer, specifier) =>
  resolve(dirname(importer), specifier.replace(/\.js$/, '.ts'));

function specifiersIn(node, found = []) {
  const isDynamic = node.expression?.kind === ts.SyntaxKind.ImportKeyword;
  const specifier = isDynamic
    ? node.arguments[0]
    : (node.moduleSpecifier ?? node.argument?.literal);
  if (specifier && ts.isStringLiteral(specifier)) found.push(specifier.text);
  ts.forEachChild(node, (child) => void specifiersIn(child, found));
  return found;
}

/** Each file's imports and when it was last changed, because an editor keeps the linter running. */
const importCache = new Map();

function importsOf(file) {
  const changed = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  if (changed === undefined) return [];
  if (importCache.get(file)?.changed !== changed) {
    const source = ts.createSourceFile(file, readFileSync(file, 'utf8'), ts.ScriptTarget.Latest);
    const relatives = specifiersIn(source).filter((specifier) => specifier.startsWith('.'));
    const imports = relatives.map((specifier) => fileOf(file, specifier));
    importCache.set(file, { changed, imports });
  }
  return importCache.get(file).imports;
}

/** Returns the shortest chain of imports that leads from one file to another, if any does. */
function importChain(from, to) {
  const chains = new Map([[from, [from]]]);
  for (const [file, chain] of chains) {
    if (file === to) return chain;
    for (const next of importsOf(file)) if (!chains.has(next)) chains.set(next, [...chain, next]);
  }
}

export const cycles = {
  meta: { type: 'problem', schema: [] },
  create: (context) =>
    onImports((node, specifier) => {
      if (!specifier.startsWith('.')) return;
      const chain = importChain(fileOf(context.filename, specifier), context.filename);
      if (chain === undefined) return;
      const names = [context.filename, ...chain].map((file) => partsOf(file).join('/'));
      context.report({ node, message: `Import cycle: ${names.join(' -> ')}` });
    }),
};
