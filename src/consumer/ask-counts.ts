import type { AsyncChannel } from '../async/async-connection.js';
import { now } from '../base/timers.js';
import type { Limits } from '../client/calls.js';
import type { Queue } from '../codec/spec.js';
import { isDoubtful } from '../protocol/queue-counts.js';

/** Asks for a queue's counts, and asks again if a busy quorum queue may have answered with zeros. */
export async function askCounts(
  channel: AsyncChannel,
  queue: string,
  limits: Partial<Limits> = {},
): Promise<Queue.DeclareOk> {
  for (let tries = 1; ; tries++) {
    const askedAt = now();
    const { method } = await channel.queue_declare({ queue, passive: true, ...limits });
    const sum = method.message_count + method.consumer_count;
    if (!isDoubtful(sum, now() - askedAt, tries)) return method;
  }
}
