// Finds the Python programs in the folders here, and the ports of each.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const HERE = fileURLToPath(new URL('.', import.meta.url));

/**
 * The programs in blocking/ are written once, for `connect()`. Taking every `await` out must leave
 * the `BlockingConnection` port, apart from the lines that end in `// connect() only`.
 */
function withoutAwait(source: string) {
  return source
    .replace(/^.*\/\/ connect\(\) only\n/gm, '')
    .replace(/\/\* connect\(\) only \*\/ \{.*?\}/g, '')
    .replaceAll('await pika.connect(', 'new pika.BlockingConnection(')
    .replaceAll('pika.Async', 'pika.adapters.blocking_connection.Blocking')
    .replace(/\b(await|async) /g, '');
}

const PORTS_BY_FOLDER: Record<string, (source: string) => Record<string, string>> = {
  blocking: (source) => ({ BlockingConnection: withoutAwait(source), 'connect()': source }),
  recipes: (source) => ({ 'connect()': source }),
  select: (source) => ({ SelectConnection: source }),
};

export const PROGRAMS = Object.entries(PORTS_BY_FOLDER).flatMap(([folder, portsOf]) =>
  readdirSync(join(HERE, folder))
    .filter((file) => file.endsWith('.py'))
    .map((file) => {
      const python = join(HERE, folder, file);
      const ports = portsOf(readFileSync(python.replace(/py$/, 'ts'), 'utf8'));
      return { name: `${folder}/${file}`, python, ports };
    }),
);
