/** Warnings for what works in Python and cannot on a blocked Node thread. Each is given once. */
import { createHook } from 'node:async_hooks';
import { now } from '../base/timers.js';
import { IS_NODE, nodePlatform } from '../client/node-platform.js';

/** Milliseconds without a turn of the event loop, after which none is expected soon. */
export const LONG_BLOCK = 1000;

const REMEDY =
  "Use the promise API: replace new BlockingConnection() by await pika.connect(), and put 'await' " +
  'before each call that waits.';

/**
 * The async resources that need the event loop, by type. Others are also made by synchronous code,
 * such as `console.log`, `gzipSync` and `randomBytes`.
 */
const WORK = new Map<string, string>(
  Object.entries({
    'a promise': ['PROMISE', 'Microtask'],
    'a timer': ['Timeout', 'Immediate'],
    'file I/O': ['FSREQCALLBACK', 'FSREQPROMISE'],
    'a child process': ['PROCESSWRAP'],
    'network I/O': [
      'GETADDRINFOREQWRAP',
      'QUERYWRAP',
      'TCPWRAP',
      'PIPECONNECTWRAP',
      'UDPWRAP',
      'HTTPCLIENTREQUEST',
    ],
  }).flatMap(([what, types]) => types.map((type) => [type, what] as const)),
);

interface Work {
  readonly what: string;
  readonly since: number;
  /** Timers have both members, and sockets have the first. */
  readonly resource: { hasRef?(): boolean; _destroyed?: boolean };
}

/** What handlers have started since the thread last ran promise callbacks, by async id. */
const started = new Map<number, Work>();
const warned = new Set<string>();
let stopTracking: (() => void) | null = null;

/** Notes the work that is started while `isInHandler`, until promise callbacks next run. */
export function trackWork(isInHandler: () => boolean): void {
  if (stopTracking !== null || !IS_NODE || warned.has('PIKA_ASYNC_WORK')) return;
  void Promise.resolve().then(() => {
    stopTracking?.();
    stopTracking = null;
  });
  const hook = createHook({
    init(id, type, _trigger, resource) {
      const what = WORK.get(type);
      if (what !== undefined && isInHandler()) started.set(id, { what, since: now(), resource });
    },
    promiseResolve: (id) => void started.delete(id),
  }).enable();
  stopTracking = () => {
    hook.disable();
    started.clear();
  };
}

/** Warns if work that a handler started will have waited for long by `time`. */
export function warnOfStuckWork(time: number): void {
  if (started.size === 0) return;
  for (const [id, { what, since, resource }] of started) {
    if (time - since < LONG_BLOCK) return;
    started.delete(id);
    // Nothing depends on a cleared timer, or on what was unref'd.
    if (resource._destroyed === true || resource.hasRef?.() === false) continue;
    stopTracking?.();
    warn(
      'PIKA_ASYNC_WORK',
      `A callback or consume() loop started ${what}, which cannot finish while this thread is ` +
        'blocked. Messages may be acked although their work is not done.',
    );
  }
}

/** Warns that the program's SIGTERM listener is suspended. */
export function warnOfSigtermListener(): void {
  warn(
    'PIKA_SIGTERM_LISTENER',
    'A SIGTERM listener cannot run while this thread is blocked. SIGTERM will end the process at ' +
      'once, or be ignored if it is PID 1 in a container.',
  );
}

function warn(code: string, problem: string): void {
  if (warned.has(code)) return;
  warned.add(code);
  nodePlatform.warn(code, `${problem} ${REMEDY}`);
}
