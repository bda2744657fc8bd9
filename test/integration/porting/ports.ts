// Finds the Python programs in the folders here, and the ports of each.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const HERE = fileURLToPath(new URL('.', import.meta.url));

const PORTS_BY_FOLDER: Record<string, (source: string) => Record<string, string>> = {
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
