import type { AMQPMethod } from '../../codec/method.js';
import { Queue } from '../../codec/spec.js';
import type { Publication } from '../../protocol/publication.js';
import { isLocked } from '../../protocol/refusals.js';
import type { Script } from '../scratch-channel.js';
import { Replay } from './replay.js';
import { Resubscriber, type LostConsumer } from './resubscribe.js';
import type { RecoveryHost, RecoveryPolicy } from './retry.js';
import { isOfQueue, queueOf, Topology } from './topology.js';

/**
 * The session's way into recovery. Until something is lost it only keeps records. Afterwards it
 * also says which calls must wait, because they name a queue that is not back yet.
 */
export class Recovery {
  readonly topology: Topology;
  readonly resubscriber: Resubscriber;
  private readonly replay: Replay;

  constructor(
    host: RecoveryHost,
    readonly policy: RecoveryPolicy,
  ) {
    this.topology = new Topology(() => host.now());
    this.replay = new Replay(host, policy, this.topology);
    this.resubscriber = new Resubscriber(host, policy, this.topology, this.replay);
  }

  /** The refusal of a queue that is still locked, if calls may be waiting for one. */
  get lock(): Error | null {
    return [...this.replay.pending.values()].find(({ error }) => isLocked(error))?.error ?? null;
  }

  /** What a new connection does before it opens the user's channels. */
  *restore(consumers: LostConsumer[]): Script {
    yield* this.replay.all();
    for (const lost of consumers) yield* this.resubscriber.restore(lost);
  }

  /** Whether a request must wait for its queue. This starts bringing back a dormant one. */
  holdsRequest(method: AMQPMethod): boolean {
    const queue = queueOf(method);
    const needsQueue = !(method instanceof Queue.Declare || method instanceof Queue.Delete);
    return queue !== undefined && this.holds(queue, needsQueue);
  }

  /** The same for a message, which names a queue as its destination or its `reply_to`. */
  holdsPublish(publication: Publication, channel: object): boolean {
    const { replay, topology } = this;
    if (replay.pending.size === 0 && replay.dormant.size === 0) return false;
    const { exchange, routingKey, properties } = publication;
    if (properties?.reply_to && this.holds(properties.reply_to, true)) return true;
    if (exchange === '') return this.holds(routingKey, true);
    return topology.bindingsFrom(exchange).some((binding) => {
      if (!isOfQueue(binding)) return false;
      const isByKey = routingKey !== '' && routingKey === binding.routing_key;
      const isOwn = topology.queues.get(binding.queue)?.channel.deref() === channel;
      return replay.isDormant(binding.queue)
        ? isByKey && this.holds(binding.queue, true)
        : isOwn && this.holds(binding.queue, false);
    });
  }

  private holds(queue: string, needsQueue: boolean): boolean {
    const { replay } = this;
    const record = replay.dormant.get(queue);
    if (needsQueue && record !== undefined && replay.isDormant(queue)) replay.revive(record);
    const pending = replay.pending.get(queue);
    // A queue whose node is down can stay so for long, and the broker refuses calls for it itself.
    return pending !== undefined && (pending.error === null || isLocked(pending.error));
  }
}
