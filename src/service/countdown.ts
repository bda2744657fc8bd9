import { now } from '../base/timers.js';

/** Shares one timeout among several steps. Returns a function for the seconds that are left. */
export function countdown(seconds: number): () => number {
  const deadline = now() + seconds * 1000;
  return () => Math.ceil(Math.max(0, deadline - now())) / 1000;
}
