// The ESLint rule that keeps imports under src/ running one way.
import { dirname, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

const SOURCE = fileURLToPath(new URL('../src', import.meta.url));

/** The files directly in src/. */
const ENTRY = 'the main entry';

const CORE = ['session', 'recovery', 'protocol', 'codec', 'base'];
const UNDER_APIS = ['client', 'parameters', 'transport', ...CORE];
const PUBLIC_APIS = ['blocking', 'async', 'client', 'base'];
const HELPERS = ['rpc', 'consumer', 'select'];
const LIBRARY = [...HELPERS, 'blocking', 'async', ...UNDER_APIS];

/** What the helpers may take from the codec: the values that the public APIs take and give. */
const MESSAGE_VALUES = [
  'BasicProperties',
  'PRECONDITION_FAILED',
  'ReturnedMessage',
  'snapshotProperties',
];

/** What each layer may import besides itself. */
const ALLOWED = {
  testing: [ENTRY],
  otel: [ENTRY, ...LIBRARY],
  [ENTRY]: LIBRARY,
  rpc: ['consumer', ...PUBLIC_APIS],
  consumer: PUBLIC_APIS,
  select: PUBLIC_APIS,
  blocking: UNDER_APIS,
  async: UNDER_APIS,
  client: ['parameters', 'transport', ...CORE],
  parameters: ['transport', ...CORE],
  transport: ['base'],
  session: ['protocol', 'codec', 'base'],
  recovery: ['protocol', 'codec', 'base'],
  protocol: ['codec', 'base'],
  codec: ['base'],
  base: [],
};

const WITHOUT_IO = ['session', 'recovery', 'protocol', 'codec'];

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
  if (target !== 'codec') return false;
  if (parts.join('/') === 'base/exceptions.ts') return values.length === 0;
  return HELPERS.includes(parts[0]) && values.every((name) => MESSAGE_VALUES.includes(name));
}

export default {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const parts = partsOf(context.filename);
    const layer = layerOf(parts);

    function check(node) {
      const specifier = node.source?.value;
      if (typeof specifier !== 'string') return;
      const refuse = (what) => context.report({ node, message: `${layer} may not import ${what}` });
      if (!specifier.startsWith('.')) {
        const forbidden = WITHOUT_IO.includes(layer) && specifier !== 'node:buffer';
        if (forbidden || /^pika-ts(\/|$)/.test(specifier)) refuse(specifier);
        return;
      }
      const target = layerOf(partsOf(resolve(dirname(context.filename), specifier)));
      if (target === layer || ALLOWED[layer]?.includes(target)) return;
      if (!isException(parts, target, valueNames(node))) refuse(target);
    }

    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
      TSImportType: check,
    };
  },
};
