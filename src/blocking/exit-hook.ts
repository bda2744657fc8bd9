import { writeSync } from 'node:fs';
import { CallTimeout } from '../base/exceptions.js';

/** A connection that the program may leave open. */
export interface Closable {
  close(): void;
  /** Whether only a clean close shows that its messages arrived. */
  hasUnconfirmedPublishes(): boolean;
  /** Whether it was lost, and the program has been told. */
  isKnownLost(): boolean;
}

const unclosed = new Set<Closable>();
let afterClosing: (() => void) | undefined;
let isInstalled = false;
let hasBegun = false;
let isOvertaken = false;

/** Closes a connection when the program ends without having done so. Gives the undo. */
export function closeAtExit(connection: Closable): () => void {
  install();
  for (const other of unclosed) if (other.isKnownLost()) unclosed.delete(other);
  unclosed.add(connection);
  return () => void unclosed.delete(connection);
}

/** Has `run` called at exit, once the connections are closed. */
export function afterExitHook(run: () => void): void {
  install();
  afterClosing = run;
}

/** Whether the connections are being closed at exit. */
export function isExiting(): boolean {
  return hasBegun;
}

function install(): void {
  if (!isInstalled) process.on('exit', closeAll).on('newListener', noteListener);
  isInstalled = true;
}

/** Moves behind the program's own 'exit' listeners, which may still want to publish. */
export function keepExitHookLast(): void {
  if (!isOvertaken) return;
  isOvertaken = false;
  process.off('exit', closeAll).on('exit', closeAll);
}

/** Node tells of a listener before it adds it, so moving has to wait for the next call or tick. */
function noteListener(event: string | symbol, listener: unknown): void {
  if (event !== 'exit' || listener === closeAll) return;
  isOvertaken = true;
  process.nextTick(keepExitHookLast);
}

function closeAll(): void {
  hasBegun = true;
  for (const connection of unclosed) {
    try {
      connection.close();
    } catch (error) {
      if (connection.hasUnconfirmedPublishes())
        fail('published messages may have been lost', error);
      else if (error instanceof CallTimeout) fail('a connection could not be closed', error);
    }
  }
  afterClosing?.();
}

function fail(what: string, error: unknown): void {
  process.exitCode ||= 1;
  try {
    writeSync(2, `pika-ts: ${what} at exit. ${String(error)}\n`);
  } catch {
    // Nobody reads stderr, and the other connections have yet to be flushed.
  }
}
