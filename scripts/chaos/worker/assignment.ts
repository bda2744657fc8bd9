// What a worker process was asked to do, and its line to the coordinator.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type * as Pika from '../../../src/index.js';
import type { Assignment, Order, Report } from '../reports.js';

export const job = JSON.parse(process.argv[2]!) as Assignment;
export const pika = createRequire(import.meta.url)(job.library) as typeof Pika;

/** Seconds between two looks at the order, and of a consumer's rest. */
export const REST_SECONDS = 0.01;

export const order = (): Order => readFileSync(job.orderFile, 'utf8') as Order;

/** Node writes to a pipe synchronously, so the line is heard even if the process is killed next. */
export function report(what: Report): void {
  process.stdout.write(`${JSON.stringify(what)}\n`);
}

let obeyed: Order | null = null;

/** Returns each order of this kind once, and otherwise `null`. */
export function takeOrder(kind: 'channel error' | 'pause'): Order | null {
  const current = order();
  if (current === obeyed || !current.startsWith(kind)) return null;
  return (obeyed = current);
}

export const MISSING_QUEUE = { queue: 'missing', passive: true };

/** Takes the error of declaring {@link MISSING_QUEUE}. */
export function reportChannelError(error: unknown): void {
  if (!(error instanceof pika.exceptions.ChannelClosedByBroker)) throw error;
  report({ type: 'obeyed' });
}
