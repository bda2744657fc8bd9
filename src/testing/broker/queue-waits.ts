// Waits for a queue to reach a state. AMQP has no event for that, so these ask again and again.
import { integer, nullable, optional, seconds, text } from '../../base/checks.js';
import { Signature } from '../../base/keywords.js';
import { now, setTimer } from '../../base/timers.js';
import { askCounts } from '../../consumer/ask-counts.js';
import { defaultDeadQueue, holdingPrefix } from '../../consumer/stored-format.js';
import { connect, exceptions, type AsyncChannel, type BasicProperties } from '../../index.js';
import type { spec } from '../../index.js';
import type { Admin } from './admin.js';
import type { Backlog } from './backlog.js';

/** The keywords of the calls that wait for a queue. */
export interface QueueWaitKeywords {
  /**
   * Seconds to wait. The default is 4, so that the error comes before Jest or vitest gives up on
   * the test after 5.
   */
  timeout?: number;
}

/** The keywords of {@link Endpoint.wait_for_idle}. */
export interface IdleWaitKeywords extends QueueWaitKeywords {
  /** Where the `Consumer` parks messages. By default, the queue's name and `.dead`. */
  dead_letter_queue?: string;
}

/** A message that {@link Endpoint.take_messages} took from a queue. */
export interface TakenMessage {
  /** Has the exchange, the routing key and `redelivered`. */
  method: spec.Basic.GetOk;
  /** The properties, with the headers. */
  properties: BasicProperties;
  /** The body. */
  body: Buffer;
}

type Counts = Record<'message' | 'consumer', number>;

const NOT_FOUND = 404;
const MISSING = 'It does not exist.';
const POLL_MILLISECONDS = 25;

function queueName(value: unknown, name: string): string {
  if (value === '') throw new RangeError(`'${name}' must be the name of a queue, not ''`);
  return text(value, name);
}

const count = integer(0, 2 ** 32 - 1);
const timeout = optional(seconds, 4);
const WAITS = {
  message: new Signature('wait_for_messages', { queue: queueName, count, timeout }, 'timeout'),
  consumer: new Signature('wait_for_consumers', { queue: queueName, count, timeout }, 'timeout'),
};
const TAKE = new Signature(
  'take_messages',
  { queue: queueName, count: nullable(count), timeout },
  'timeout',
);

const IDLE = new Signature(
  'wait_for_idle',
  { queue: queueName, timeout, dead_letter_queue: nullable(queueName) },
  'timeout',
);

/** Resolves with the number of parked messages, once a queue and its holding queues are empty. */
export async function waitForIdle(admin: Admin, vhost: string, args: unknown[]): Promise<number> {
  const { queue, timeout, dead_letter_queue } = IDLE.bind(args);
  const deadQueue = dead_letter_queue ?? defaultDeadQueue(queue);
  const queues = { queue, holdingPrefix: holdingPrefix(queue), deadQueue };
  return repeat<number>(queue, timeout, 'to be idle', async () => {
    const backlog = await admin.readBacklog(vhost, queues);
    if (backlog.kind === 'stream') {
      throw new RangeError(
        `The queue '${queue}' is a stream, which keeps its messages after they are acked`,
      );
    }
    const isIdle = backlog.kind === 'counted' && backlog.queued + backlog.held === 0;
    return isIdle ? { result: backlog.parked } : { found: describeBacklog(backlog) };
  });
}

function describeBacklog(backlog: Backlog): string {
  if (backlog.kind === 'missing') return MISSING;
  if (backlog.kind !== 'counted') return 'Messages were still moving between its queues.';
  const { queued, held } = backlog;
  return `It has ${plural(queued, 'message')}, ready or unacked, and ${held} waiting for a retry.`;
}

/** Resolves when a queue has exactly so many ready messages, or consumers. */
export async function waitForCount(url: string, of: keyof Counts, args: unknown[]): Promise<void> {
  const { queue, count, timeout } = WAITS[of].bind(args);
  await poll(url, queue, timeout, `to have ${plural(count, of)}`, (counts) => counts[of] === count);
}

/** Takes so many messages once they are there, or all that are there now. */
export async function takeMessages(url: string, args: unknown[]): Promise<TakenMessage[]> {
  const { queue, count, timeout } = TAKE.bind(args);
  const goal = count === null ? 'to exist' : `to have ${plural(count, 'message')} to take`;
  let taken: TakenMessage[] = [];
  await poll(url, queue, timeout, goal, async (counts, channel) => {
    // Taking nothing until all are there leaves the queue untouched by a timeout.
    if (count !== null && counts.message < count) return false;
    let wanted = count ?? 1;
    for (taken = []; taken.length < wanted;) {
      const [method, properties, body] = await channel.basic_get(queue);
      if (method === null) break;
      // A busy quorum queue can answer a declare with a count of 0, but a get tells the truth.
      if (count === null && taken.length === 0) wanted += method.message_count;
      taken.push({ method, properties, body });
    }
    // A consumer or an expiry may have been quicker. Closing the channel then returns the rest.
    if (count !== null && taken.length < count) return false;
    for (const { method } of taken) channel.basic_ack(method.delivery_tag);
    return true;
  });
  return taken;
}

async function poll(
  url: string,
  queue: string,
  timeout: number,
  goal: string,
  isDone: (counts: Counts, channel: AsyncChannel) => boolean | Promise<boolean>,
): Promise<void> {
  const connection = await connect(url, { recovery: false });
  try {
    await repeat(queue, timeout, goal, async () => {
      // Each try has its own channel, because asking for a missing queue closes it.
      const channel = await connection.channel({ confirm: false });
      const counts = await countsOf(channel, queue);
      if (counts === null) return { found: MISSING };
      const done = await isDone(counts, channel);
      await channel.close();
      const found = `It has ${plural(counts.message, 'ready message')} and ${plural(counts.consumer, 'consumer')}.`;
      return done ? { result: undefined } : { found };
    });
  } finally {
    if (connection.is_open) await connection.close();
  }
}

/** Looks until there is a result. The last look begins after the timeout, and says what it found. */
async function repeat<T>(
  queue: string,
  timeout: number,
  goal: string,
  look: () => Promise<{ result: T } | { found: string }>,
): Promise<T> {
  const deadline = now() + timeout * 1000;
  for (;;) {
    const isLastTry = now() >= deadline;
    const outcome = await look();
    if ('result' in outcome) return outcome.result;
    if (isLastTry) {
      throw new exceptions.CallTimeout(
        `Waited ${timeout} s for the queue '${queue}' ${goal}. ${outcome.found}`,
      );
    }
    await new Promise<void>((resolve) => setTimer(resolve, POLL_MILLISECONDS));
  }
}

/** Returns `null` if the queue does not exist. */
async function countsOf(channel: AsyncChannel, queue: string): Promise<Counts | null> {
  try {
    const { message_count, consumer_count } = await askCounts(channel, queue);
    return { message: message_count, consumer: consumer_count };
  } catch (error) {
    const isRefusal = error instanceof exceptions.ChannelClosedByBroker;
    if (isRefusal && error.reply_code === NOT_FOUND) return null;
    throw error;
  }
}

function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
