/** Flushes connections when the process exits, and keeps it from losing messages in silence. */
import { writeSync } from 'node:fs';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { endOfTick } from '../base/timers.js';
import type { ExitCheck } from './platform.js';

/** The exit code that shells report for death by SIGINT. */
export const INTERRUPTED = 130;

const checks = new Set<ExitCheck>();
let afterClosing: (() => void) | undefined;
let isInstalled = false;
let hasBegun = false;
/** Whether an 'exit' listener has been added behind ours. */
let isOvertaken = false;
const knownListeners = new WeakSet<object>();
/** Whether the event loop has run empty, as opposed to the program calling `process.exit()`. */
let ranOutOfWork = false;

/** Has `check` run at exit. Returns the function that takes that back. */
export function watchExit(check: ExitCheck): () => void {
  installExitHook();
  for (const other of checks) if (other.isOver()) checks.delete(other);
  checks.add(check);
  return () => void checks.delete(check);
}

/** Has `run` called at exit, once the connections are closed. */
export function afterExitHook(run: () => void): void {
  installExitHook();
  afterClosing = run;
}

/** Whether the connections are being closed at exit. */
export function isExiting(): boolean {
  return hasBegun;
}

/** Needed without a connection too, for the exit code after Ctrl+C. */
export function installExitHook(): void {
  if (isInstalled) return;
  isInstalled = true;
  process.on('exit', closeAll).on('newListener', noteListener);
  process.on('uncaughtExceptionMonitor', noteUncaught);
  process.on('beforeExit', () => {
    ranOutOfWork = true;
    keepExitHookLast();
  });
}

/** Moves behind the program's own 'exit' listeners, which may still want to publish. */
export function keepExitHookLast(): void {
  if (!isOvertaken) return;
  isOvertaken = false;
  process.off('exit', closeAll).on('exit', closeAll);
}

/** Node tells of a listener before it adds it, so moving has to wait for the next call or tick. */
function noteListener(event: string | symbol, listener: object): void {
  if (event !== 'exit' || listener === closeAll) return;
  isOvertaken = true;
  // Another version of the library moves its hook too, and the two would pass each other for ever.
  if (knownListeners.has(listener)) return;
  knownListeners.add(listener);
  endOfTick(keepExitHookLast);
}

/** As in Python, an uncaught `KeyboardInterrupt` has the exit code of Ctrl+C, where Node's is 1. */
function noteUncaught(error: unknown): void {
  if (!(error instanceof KeyboardInterrupt)) return;
  if (process.listenerCount('uncaughtException') > 0) return;
  if (process.hasUncaughtExceptionCaptureCallback()) return;
  // Node sets its own code just before it runs the 'exit' listeners.
  process.prependListener('exit', () => (process.exitCode = INTERRUPTED));
}

function closeAll(): void {
  hasBegun = true;
  for (const check of checks) {
    const problem = check.run(ranOutOfWork);
    if (problem === null) continue;
    process.exitCode ||= 1;
    try {
      writeSync(2, `pika-ts: ${problem}\n`);
    } catch {
      // Nobody reads stderr, and the other connections have yet to be flushed.
    }
  }
  afterClosing?.();
}
