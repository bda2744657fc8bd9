// Finds an installed RabbitMQ, and the Erlang tools that belong to it.
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';

const PACKAGED = '/usr/lib/rabbitmq/bin';
const UNPACKED = `.cache/rabbitmq${PACKAGED}`;
// The rabbitmq-server in these folders is a wrapper that needs root and runs the system's service.
const WRAPPER_FOLDERS = ['/usr/sbin', '/sbin'];

/** Returns a PATH that has a local RabbitMQ and the Erlang tools, or `null` without them. */
export function findLocalServer(): string | null {
  const path = (process.env['PATH'] ?? '').split(delimiter).filter(Boolean);
  const candidates = [
    ...path,
    // Homebrew installs it in sbin, and many a PATH has only Homebrew's bin.
    ...path.map((folder) => resolve(folder, '../sbin')),
    PACKAGED,
    ...projectsAround(process.cwd()).map((project) => join(project, UNPACKED)),
  ].filter((folder) => !WRAPPER_FOLDERS.includes(folder));
  const server = findTool('rabbitmq-server', candidates);
  if (server === undefined) return null;

  const folders = [...homebrewErlang(server), dirname(server), ...path];
  const erl = findTool('erl', folders);
  if (erl === undefined) return null;
  // Erlang's installer links erl into a bin folder, but leaves erl_call beside the link's target.
  folders.push(dirname(realpathSync(erl)));
  const isComplete = ['epmd', 'erl_call'].every((tool) => findTool(tool, folders));
  return isComplete ? folders.join(delimiter) : null;
}

function findTool(name: string, folders: readonly string[]): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find((file) => existsSync(file));
}

/** Homebrew keeps RabbitMQ's Erlang off the PATH. Its rabbitmq-server script names the folder. */
function homebrewErlang(server: string): string[] {
  const folder = /^PATH="(\/[^"$:]+):\$\{?PATH\b/m.exec(readFileSync(server, 'utf8'))?.[1];
  return folder === undefined ? [] : [folder];
}

/** Returns the folders with a package.json, from `folder` upwards. */
function projectsAround(folder: string): string[] {
  const above = dirname(folder) === folder ? [] : projectsAround(dirname(folder));
  return existsSync(join(folder, 'package.json')) ? [folder, ...above] : above;
}
