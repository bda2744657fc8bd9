import { clearTimer, setTimer } from './timers.js';

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Runs `aborted` when `signal` aborts, and returns a function that stops watching. Any number of
 * calls share one listener, because a listener each would trigger Node's leak warning.
 */
export function onAbort(signal: AbortSignal, aborted: () => void): () => void {
  const all = watchers.get(signal) ?? new Set();
  if (all.size === 0) {
    watchers.set(signal, all);
    signal.addEventListener('abort', tellWatchers);
  }
  all.add(aborted);
  return () => {
    if (all.delete(aborted) && all.size === 0) signal.removeEventListener('abort', tellWatchers);
  };
}

function tellWatchers(event: Event): void {
  for (const aborted of [...(watchers.get(event.target as AbortSignal) ?? [])]) aborted();
}

/**
 * Calls `giveUp` when `signal` aborts, with its reason, or after `seconds`, with what `timedOut`
 * returns. Returns a function that stops watching both.
 */
export function watchLimits(
  seconds: number,
  signal: AbortSignal | null,
  timedOut: () => Error,
  giveUp: (reason: unknown) => void,
): () => void {
  const timer = setTimer(() => giveUp(timedOut()), seconds * 1000);
  const unwatch = signal && onAbort(signal, () => giveUp(signal.reason));
  return () => {
    clearTimer(timer);
    unwatch?.();
  };
}

/** Resolves after `milliseconds`, or as soon as one of the signals has aborted. */
export function wait(milliseconds: number, ...signals: AbortSignal[]): Promise<void> {
  if (signals.some(({ aborted }) => aborted)) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimer(timer);
      for (const stopWatching of watches) stopWatching();
      resolve();
    };
    const timer = setTimer(end, milliseconds);
    const watches = signals.map((signal) => onAbort(signal, end));
  });
}
