import { CallTimeout } from '../../base/exceptions.js';
import type { AMQPMethod } from '../../codec/method.js';
import { Basic, Queue } from '../../codec/spec.js';
import type { Publication } from '../../protocol/publication.js';
import { isLocked } from '../../protocol/refusals.js';
import type { ScratchChannels, Stages } from '../scratch-channel.js';
import { Holdoffs } from './holdoffs.js';
import { OldConsumers } from './old-consumers.js';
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
  readonly holdoffs: Holdoffs;
  readonly oldConsumers: OldConsumers;
  private readonly replay: Replay;

  constructor(
    private readonly host: RecoveryHost,
    readonly policy: RecoveryPolicy,
  ) {
    this.topology = new Topology(() => host.now());
    this.holdoffs = new Holdoffs(host, policy);
    this.replay = new Replay(host, policy, this.topology, this.holdoffs);
    this.oldConsumers = new OldConsumers(host, policy);
    const { topology, replay, holdoffs, oldConsumers } = this;
    this.resubscriber = new Resubscriber(host, policy, topology, replay, holdoffs, oldConsumers);
  }

  /** The refusal of a queue that is still locked, if calls may be waiting for one. */
  get lock(): Error | null {
    return [...this.replay.pending.values()].find(({ error }) => isLocked(error))?.error ?? null;
  }

  /** What a new connection does before it opens the user's channels. */
  restore(scratch: ScratchChannels, consumers: LostConsumer[], done: () => void): void {
    const { replay, resubscriber, oldConsumers } = this;
    function* stages(): Stages {
      replay.isAlone = true;
      yield* replay.all();
      yield oldConsumers.checks();
      yield consumers.map((lost) => resubscriber.restore(lost));
      replay.isAlone = false;
    }
    const stalled = (request: AMQPMethod): void => {
      replay.isAlone = false;
      this.reportStall(request);
    };
    scratch.runStages(stages(), stalled, done);
  }

  /** Tells the program that recovery goes on without the answer to `request`. */
  reportStall(request: AMQPMethod | null): void {
    if (request === null) return;
    const queue = queueOf(request);
    const error = new CallTimeout(
      `The broker has not answered ${request.NAME}${queue ? ` for queue '${queue}'` : ''} yet. ` +
        'A node may be down, or the cluster may lack a majority.',
    );
    this.host.retrying(error, true);
  }

  /** Whether a request must wait for its queue. This starts bringing back a dormant one. */
  holdsRequest(method: AMQPMethod): boolean {
    const queue = queueOf(method);
    if (method instanceof Basic.Consume && this.oldConsumers.has(method.queue)) return true;
    const needsQueue = !(method instanceof Queue.Declare || method instanceof Queue.Delete);
    return queue !== undefined && this.holds(queue, needsQueue);
  }

  /** The same for a message, which names a queue as its destination or its `reply_to`. */
  holdsPublish(publication: Publication, channel: object): boolean {
    const { replay, topology } = this;
    if (replay.pending.size + replay.dormant.size + replay.unbound.size === 0) return false;
    const { exchange, routingKey, properties } = publication;
    if (properties?.reply_to && this.holds(properties.reply_to, true)) return true;
    if (exchange === '') return this.holds(routingKey, true);
    return topology.bindingsFrom(exchange).some((binding) => {
      if (!isOfQueue(binding)) return false;
      if (replay.unbound.has(binding)) return true;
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
    return replay.pending.get(queue)?.holdsCalls === true;
  }
}
