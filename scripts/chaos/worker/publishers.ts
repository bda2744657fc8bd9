// The publishers. They catch only the outcome of a publish.
import { setTimeout as delay } from 'node:timers/promises';
import { inspect } from 'node:util';
import type * as Pika from '../../../src/index.js';
import type { Outcome } from '../reports.js';
import { bodyOf, isClassic } from '../workload.js';
import { job, order, pika, report, REST_SECONDS } from './assignment.js';

/** Publishes in flight at a time. */
const BATCH = job.queue === 'events' ? Math.ceil(job.rate / 50) : 5;

let attempted = 0;

function nextNumbers(count: number): number[] {
  const numbers = Array.from({ length: count }, () => attempted++);
  report({ type: 'attempted', count: attempted });
  return numbers;
}

const message = (number: number): Pika.PublishKeywords => ({
  exchange: '',
  routing_key: job.queue,
  body: bodyOf(job.name, number),
  properties: { delivery_mode: pika.DeliveryMode.Persistent },
});

function outcomeOf(error: unknown): Outcome {
  const { exceptions } = pika;
  if (error instanceof exceptions.PublishNotSent) {
    return error.cause instanceof exceptions.CallTimeout ? 'timed out' : 'not sent';
  }
  if (error instanceof exceptions.PublishOutcomeUnknown) {
    return error.cause instanceof exceptions.CallTimeout ? 'timed out' : 'unknown';
  }
  if (error instanceof exceptions.NackError) return 'nacked';
  if (error instanceof exceptions.UnroutableError) return 'unroutable';
  report({ type: 'error', text: inspect(error) });
  return 'other error';
}

/** `errors` has the failures, by position in `numbers`. */
function settle(numbers: number[], errors: Map<number, unknown>): void {
  const outcomes = numbers.map((_, at) =>
    errors.has(at) ? outcomeOf(errors.get(at)) : 'confirmed',
  );
  for (const outcome of new Set(outcomes)) {
    report({
      type: 'settled',
      outcome,
      numbers: numbers.filter((_, at) => outcomes[at] === outcome),
    });
  }
}

export function publishBlocking(channel: Pika.BlockingChannel): void {
  for (let turn = 0, current; (current = order()) !== 'stop'; turn++) {
    if (current === 'wait') {
      channel.connection.sleep(REST_SECONDS);
      continue;
    }
    // A publish that waits by itself, and a batch, take different paths through the library.
    const numbers = nextNumbers(turn % 2 === 0 ? 1 : BATCH);
    const publish = (): void => numbers.forEach((number) => channel.basic_publish(message(number)));
    const errors = new Map<number, unknown>();
    try {
      if (numbers.length === 1) publish();
      else channel.confirm_batch(publish);
    } catch (error) {
      if (numbers.length === 1) errors.set(0, error);
      else if (!(error instanceof pika.exceptions.PublishBatchError)) throw error;
      // A batch that was cut short has numbers that it never tried.
      else if (/stopped at/.test(error.message)) throw error;
      else for (const failure of error.failures) errors.set(failure.index, failure.error);
    }
    settle(numbers, errors);
  }
}

export async function publishPromises(channel: Pika.AsyncChannel): Promise<void> {
  for (let current; (current = order()) !== 'stop';) {
    if (current === 'wait') {
      await delay(REST_SECONDS * 1000);
      continue;
    }
    const numbers = nextNumbers(BATCH);
    const errors = new Map<number, unknown>();
    await Promise.all(
      numbers.map((number, at) =>
        channel.basic_publish(message(number)).catch((error) => errors.set(at, error)),
      ),
    );
    settle(numbers, errors);
    // A classic queue whose node is down nacks at once, which would make this a busy loop.
    if (errors.size > 0 && isClassic(job.queue)) await delay(250);
  }
}
