import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
/** A user's programs, which are copied into the project that has the package installed. */
export const PROGRAMS = join(ROOT, 'test/package/programs');
export const RUNTIMES = join(ROOT, 'test/package/runtimes/node_modules');
/** The first release that `engines` allows, and the latest. */
export const NODES = {
  oldest: join(RUNTIMES, 'node-oldest/bin/node'),
  newest: join(RUNTIMES, 'node-newest/bin/node'),
};

export const INSTALL = ['install', '--prefer-offline', '--no-audit', '--no-fund'];
