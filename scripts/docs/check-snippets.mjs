// Compiles each ```ts block of README.md and the manual, or of the given pages, as a strict module.
// It also finds each queue that RabbitMQ 4.3 would refuse.
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';

const root = fileURLToPath(new URL('../..', import.meta.url));
const BLOCK = /^[ \t]*```(?:ts|typescript)\b.*\n([^]*?)^[ \t]*```/dgm;

function manualPages() {
  const pages = ['docs', 'docs/reference'].flatMap((folder) =>
    readdirSync(join(root, folder)).map((name) => join(folder, name)),
  );
  return ['README.md', 'scripts/docs/front-page.md', ...pages]
    .filter((page) => page.endsWith('.md'))
    .map((page) => join(root, page));
}

/** A page's blocks, each after as many empty lines as keep its line numbers those of the page. */
function snippetsOf(page) {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(BLOCK)].map((match) => ({
    page,
    code: text.slice(0, match.indices[1][0]).replace(/[^\n]/g, '') + match[1],
  }));
}

const pages = process.argv.length > 2 ? process.argv.slice(2) : manualPages();
const snippets = new Map(
  pages
    .flatMap(snippetsOf)
    .map((snippet, index) => [resolve(root, `snippet-${index}.ts`).replaceAll('\\', '/'), snippet]),
);
if (snippets.size === 0) throw new Error('There is no ```ts block to check');

const { options } = ts.convertCompilerOptionsFromJson(
  {
    strict: true,
    target: 'ES2022',
    lib: ['ES2023', 'ESNext.Disposable'],
    module: 'NodeNext',
    moduleDetection: 'force',
    types: ['node'],
    allowUmdGlobalAccess: true,
    experimentalDecorators: true,
    paths: {
      'pika-ts': [join(root, 'src/index.ts')],
      'pika-ts/*': [join(root, 'src/*/index.ts')],
    },
  },
  root,
);
const host = ts.createCompilerHost(options);
host.getCurrentDirectory = () => root;
host.readFile = (file) => snippets.get(file)?.code ?? ts.sys.readFile(file);
const files = [join(root, 'scripts/docs/ambient.d.ts'), ...snippets.keys()];
const program = ts.createProgram(files, options, host);

/** Returns a problem for each `queue_declare` under a node that makes a non-durable, shared queue. */
function refusedQueues(node) {
  const isRefused =
    ts.isCallExpression(node) &&
    node.expression.getText().endsWith('.queue_declare') &&
    !/\b(durable|exclusive|passive): true/.test(node.getText());
  if (!isRefused) return node.getChildren().flatMap(refusedQueues);
  const messageText = 'RabbitMQ 4.3 refuses a queue that is neither durable nor exclusive';
  return [{ file: node.getSourceFile(), start: node.getStart(), messageText }];
}

const problems = files.flatMap((file) => {
  const source = program.getSourceFile(file);
  return [
    ...program.getSyntacticDiagnostics(source),
    ...program.getSemanticDiagnostics(source),
    ...refusedQueues(source),
  ];
});
for (const { file, start, messageText } of problems) {
  const page = relative(root, snippets.get(file.fileName)?.page ?? file.fileName);
  const { line } = file.getLineAndCharacterOfPosition(start);
  console.error(`${page}:${line + 1}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`);
}
console.log(`Snippets: ${snippets.size}, errors: ${problems.length}`);
process.exitCode = problems.length > 0 ? 1 : 0;
