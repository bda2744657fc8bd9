/**
 * Refuses the ack of work that is not done. A `start_consuming()` with no timeout never lets the
 * event loop run, so a promise that one of its callbacks leaves pending stays so.
 */
import v8 from 'node:v8';
import { IS_NODE } from '../client/node-platform.js';
import { tracing } from '../client/tracing.js';
import type { Deliveries } from '../session/deliveries.js';
import { interruptHandler } from './signals.js';

/** One run of a callback. */
interface Run {
  /** How many of the promises that it has started are pending. */
  pending: number;
}

/** What the running `start_consuming()` does about its callbacks' pending promises. */
export type PromisePolicy = 'refuse acks' | 'warn' | 'allow';

let policy: PromisePolicy = 'warn';
let current: Run | null = null;
/** By channel and delivery tag, the callbacks that returned with a pending promise and no ack. */
const unfinished = new Map<Deliveries, Map<number, Run>>();

/** Whether the program has said that it will await what its callbacks start. */
export function arePromisesAllowed(): boolean {
  return policy === 'allow';
}

/** Runs `consume`, whose callbacks fall under `wanted`. */
export function withPromisePolicy(wanted: PromisePolicy, consume: () => void): void {
  const outer = policy;
  const stop = wanted === 'refuse acks' && outer !== wanted && IS_NODE ? countPromises() : null;
  policy = wanted;
  try {
    consume();
  } finally {
    policy = outer;
    stop?.();
  }
}

/** Returns the function that stops counting. */
function countPromises(): () => void {
  const starters = new WeakMap<object, Run>();
  const stop = v8.promiseHooks.createHook({
    init(promise) {
      if (current === null || tracing.isEndingSpan) return;
      starters.set(promise, current);
      current.pending++;
    },
    settled(promise) {
      const run = starters.get(promise);
      if (run !== undefined && starters.delete(promise)) run.pending--;
    },
  }) as () => void;
  return () => {
    stop();
    unfinished.clear();
  };
}

/** Runs a callback, and counts its promises apart from those of any callback that it runs in. */
export function countingPromises<T>(callback: () => T): T {
  const outer = current;
  current = policy === 'refuse acks' ? { pending: 0 } : null;
  try {
    return callback();
  } finally {
    current = outer;
  }
}

/** Notes that the running callback has returned from a delivery, perhaps leaving its ack to another. */
export function noteHandled(deliveries: Deliveries, tag: number): void {
  if (!current?.pending || !deliveries.isOpen(tag)) return;
  const runs = unfinished.get(deliveries) ?? new Map<number, Run>();
  unfinished.set(deliveries, runs.set(tag, current));
}

/** Throws if the running callback is not done, or that of a delivery which the ack covers. */
export function checkAck(deliveries: Deliveries, tag: number, multiple: boolean): void {
  if (current === null) return;
  if (current.pending > 0) interruptHandler(ackRefused());
  const runs = unfinished.get(deliveries);
  if (runs === undefined) return;
  for (const one of multiple ? runs.keys() : [tag]) {
    if (!runs.get(one)?.pending || !deliveries.isOpen(one)) runs.delete(one);
    else if (one <= tag || tag === 0) interruptHandler(ackRefused());
  }
}

function ackRefused(): TypeError {
  return new TypeError(
    'The message was not acked: a callback started a promise that is still pending, and ' +
      'start_consuming() never lets the event loop run, so its work is not done. Make that work ' +
      'synchronous, or use the promise API: await pika.connect(). If the program awaits its ' +
      'promises after stop_consuming(), call start_consuming({ allow_pending_promises: true }).',
  );
}
