// The consumers. Each reports a message before its ack can leave, if it is one that gets killed.
import { setTimeout as delay } from 'node:timers/promises';
import type * as Pika from '../../../src/index.js';
import { now } from '../reports.js';
import { behaviourOf } from '../workload.js';
import { job, MISSING_QUEUE, order, pika, takeOrder } from './assignment.js';
import { report, reportChannelError, REST_SECONDS } from './assignment.js';

/** A consumer of `events` rests after each so many messages, which keeps the queue filled. */
const STRETCH = Math.ceil((job.rate / 2) * REST_SECONDS);
const PREFETCH = { prefetch_count: 100 };
const JOB_MILLISECONDS = 50;

/** What a handler throws because its message asks for it. */
export class Poisoned extends Error {}

let bodies: string[] = [];
let isDelivering = false;
let losses = 0;
export let hasHadMessage = false;

export function noteLoss(): void {
  isDelivering = false;
  losses++;
  report({ type: 'lost' });
}

export function flush(): void {
  if (bodies.length > 0) report({ type: 'received', bodies });
  bodies = [];
}

/** Returns whether it is time to rest. */
function take(
  channel: Pika.BlockingChannel | Pika.AsyncChannel,
  tag: number,
  body: Buffer,
): boolean {
  const at = now();
  hasHadMessage = true;
  bodies.push(String(body));
  // A delivery of the old connection never counts as resuming. Its ack is refused, or in the
  // blocking API, may be the very call that notices the loss.
  const lossesBefore = losses;
  if (channel.basic_ack(tag) && losses === lossesBefore && !isDelivering) {
    isDelivering = true;
    report({ type: 'delivering', at });
  }
  if (bodies.length < STRETCH) return false;
  flush();
  return true;
}

export function consumeEventsBlocking(channel: Pika.BlockingChannel): void {
  channel.basic_qos(PREFETCH);
  channel.basic_consume(job.queue, (_, method, properties, body) => {
    if (take(channel, method.delivery_tag, body)) pika.sleep(REST_SECONDS);
  });
  const lookUp = (): void => {
    flush();
    try {
      if (takeOrder('channel error')) channel.queue_declare(MISSING_QUEUE);
    } catch (error) {
      reportChannelError(error);
    }
    if (order() === 'stop') channel.stop_consuming();
    else channel.connection.call_later(0.05, lookUp);
  };
  lookUp();
  channel.start_consuming();
}

export async function consumeEvents(channel: Pika.AsyncChannel): Promise<void> {
  await channel.basic_qos(PREFETCH);
  await channel.basic_consume(job.queue, async (_, method, properties, body) => {
    if (take(channel, method.delivery_tag, body)) await delay(REST_SECONDS * 1000);
  });
  await Promise.all([channel.start_consuming(), obey(channel)]);
}

/** A `for await` loop and a callback take turns, from one process to the next. */
export async function consumeJobs(channel: Pika.AsyncChannel): Promise<void> {
  const work = async (method: Pika.spec.Basic.Deliver, body: Buffer): Promise<void> => {
    await handle(String(body), JOB_MILLISECONDS, 1);
    channel.basic_ack(method.delivery_tag);
  };
  const loop = async (): Promise<void> => {
    for await (const [method, , body] of channel.consume(job.queue)) await work(method, body);
  };
  const callBack = async (): Promise<void> => {
    await channel.basic_consume(job.queue, (_, method, properties, body) => work(method, body));
    await channel.start_consuming();
  };
  await Promise.all([job.restarts % 2 === 0 ? loop() : callBack(), obey(channel)]);
}

/** Does what the message asks. */
export async function handle(body: string, milliseconds: number, attempt: number): Promise<void> {
  hasHadMessage = true;
  await delay(milliseconds);
  const behaviour = behaviourOf(body);
  if (
    ['succeeds', 'times out'].includes(behaviour) ||
    (behaviour === 'throws once' && attempt > 1)
  ) {
    report({ type: 'received', bodies: [body] });
    return;
  }
  report({ type: 'failed', body });
  if (behaviour !== 'kills') throw new Poisoned(body);
  report({ type: 'ending', reason: 'poison' });
  process.kill(process.pid, 'SIGKILL');
}

/** Provokes channel errors when told to, and at last drains the connection. */
export async function obey(channel: Pika.AsyncChannel, poll?: () => void): Promise<void> {
  while (order() !== 'stop') {
    flush();
    poll?.();
    if (takeOrder('channel error'))
      await channel.queue_declare(MISSING_QUEUE).catch(reportChannelError);
    // The connection keeps the process alive, so that a worker which lets go of it shows.
    await delay(50, undefined, { ref: false });
  }
  await channel.connection.drain();
}
