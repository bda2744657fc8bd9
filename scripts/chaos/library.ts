import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The statement in the build that fails the publishes which a loss left unconfirmed. */
const FAILS_UNCONFIRMED = /waiter\??\.reject\(returned \? [^;]*outcome\);/g;

/**
 * Copies the build into `folder` for the workers, and returns its entry. The sabotaged copy calls a
 * publish confirmed when its connection is lost, so that the checker has something to find.
 */
export function copyLibrary(build: string, folder: string, sabotage: boolean): string {
  cpSync(build, folder, { recursive: true });
  if (sabotage) {
    const file = join(folder, 'library.js');
    const code = readFileSync(file, 'utf8');
    if (code.match(FAILS_UNCONFIRMED)?.length !== 1) {
      throw new Error(`The sabotage needs exactly one match of ${FAILS_UNCONFIRMED} in the build`);
    }
    writeFileSync(file, code.replace(FAILS_UNCONFIRMED, 'waiter?.resolve(undefined);'));
  }
  return join(folder, 'index.js');
}
