// The workers that use `pika.Consumer`, and their pauses.
import { setTimeout as delay } from 'node:timers/promises';
import type * as Pika from '../../../src/index.js';
import { ACK_TIMEOUT, behaviourOf, keyOf } from '../workload.js';
import { job, order, pika, report, takeOrder } from './assignment.js';
import { handle, obey } from './consumers.js';

const isOrdered = job.queue === 'payments';
const HANDLER_MILLISECONDS = isOrdered ? 100 : 200;

let isPaused = false;

export async function runConsumer(channel: Pika.AsyncChannel): Promise<void> {
  const consumer = await pika.Consumer.start(channel.connection, job.queue, work, {
    concurrency: 3,
    retry: { attempts: 3, initial_delay: 0.5, max_delay: 1 },
    ...(isOrdered && { order_by: ({ body }) => keyOf(String(body))!, prefetch: 50 }),
    // By default each failure is a line on standard error, which here means a crash.
    on_error: hear,
  });
  let pauses = Promise.resolve();
  const pauseIfTold = (): void => {
    const [times, milliseconds] = takeOrder('pause')?.match(/\d+/g)?.map(Number) ?? [];
    if (times === undefined || milliseconds === undefined) return;
    pauses = pauses.then(() => pause(consumer, times, milliseconds));
  };
  await Promise.all([consumer.serve_forever(), obey(channel, pauseIfTold)]);
  // A pause or a resume that never ends makes the process fail here.
  await pauses;
}

async function work({ body: bytes, attempt, signal }: Pika.ConsumerMessage): Promise<void> {
  const body = String(bytes);
  if (isPaused) report({ type: 'error', text: `${body} was started during a pause` });
  if (job.hasAckTimeout && behaviourOf(body) === 'times out') {
    report({ type: 'failed', body });
    await delay(2 * ACK_TIMEOUT, undefined, { signal }).catch(() => undefined);
    // Its ack is then too late, and must not settle this or any other message.
    if (signal.aborted) return;
  }
  await handle(body, HANDLER_MILLISECONDS, attempt);
}

function hear(error: unknown, _: unknown, outcome: string): void {
  const text = String(error);
  if (outcome === 'lost') report({ type: 'error', text });
  if (outcome === 'requeued' && text.includes('ack timeout')) report({ type: 'ack timeout' });
}

async function pause(consumer: Pika.Consumer, times: number, milliseconds: number): Promise<void> {
  for (let count = 0; count < times && order() !== 'stop'; count++) {
    // The next fault may then strike.
    if (count === times - 1) report({ type: 'obeyed' });
    await consumer.pause();
    isPaused = true;
    report({ type: 'paused' });
    // Long enough for the running handlers to end, which an ordered consumer waits for.
    await delay(HANDLER_MILLISECONDS + milliseconds);
    isPaused = false;
    await consumer.resume();
    await delay(20);
  }
}
