import { ChannelClosedByBroker, NoFreeChannels } from '../../base/exceptions.js';
import { ACCESS_REFUSED, Basic, Queue } from '../../codec/spec.js';
import { DIRECT_REPLY_TO } from '../../protocol/publication.js';
import { hasCode, isGone, isLocked, isMissing } from '../../protocol/refusals.js';
import type { SessionConsumer } from '../consumer.js';
import { CLOSE, type Script } from '../scratch-channel.js';
import type { Holdoffs } from './holdoffs.js';
import type { OldConsumers } from './old-consumers.js';
import { isServerNamed, type Replay } from './replay.js';
import { Retries, type RecoveryHost, type RecoveryPolicy } from './retry.js';
import type { QueueRecord, Topology } from './topology.js';

/** Milliseconds that another connection has at most, after a loss, to declare its queue again. */
const MISSING_QUEUE_TIMEOUT = 30_000;

/** A consumer in the state `waiting`, and the ways out of that state. */
export interface LostConsumer {
  readonly consumer: SessionConsumer;
  resubscribe(): void;
  fail(error: Error): void;
  /** Fails it with `ConsumerCancelled`. */
  cancelled(cause: Error): void;
}

/** One wait of one consumer, from losing its subscription until it has a new one. */
interface Wait {
  readonly lost: LostConsumer;
  readonly cause: 'connection lost' | 'cancelled' | 'refused';
  readonly retries: Retries;
  lastError: Error | null;
  hasRevivedQueue: boolean;
}

/**
 * Decides when a consumer that the broker has lost subscribes again, or that it never can. It asks
 * on the scratch channel first, because a refusal on the consumer's own channel would close that
 * and return the messages of its other consumers.
 */
export class Resubscriber {
  private readonly waits = new WeakMap<SessionConsumer, Wait>();

  constructor(
    private readonly host: RecoveryHost,
    private readonly policy: RecoveryPolicy,
    private readonly topology: Topology,
    private readonly replay: Replay,
    private readonly holdoffs: Holdoffs,
    private readonly oldConsumers: OldConsumers,
  ) {}

  /** The first try on a new connection, which follows the replay of the topology. */
  *restore(lost: LostConsumer): Script {
    const wait = this.begin(lost, 'connection lost');
    if (this.holdoffs.postpone(lost.consumer, () => this.check(wait))) return;
    const { consume, kind } = lost.consumer;
    if (this.oldConsumers.postpone(consume.queue, () => this.check(wait))) return;
    const record = this.topology.queues.get(consume.queue);
    const isPlain = record !== undefined && !consume.exclusive && !kind.isStream;
    if (this.replay.pending.has(consume.queue)) this.check(wait);
    else if (isPlain || consume.queue === DIRECT_REPLY_TO) this.resubscribe(lost);
    else this.decide(wait, record, yield* this.findObstacle(wait));
  }

  /** The broker has cancelled the consumer: its queue is deleted or down, or an ack timed out. */
  cancelled(lost: LostConsumer): void {
    const wait = this.begin(lost, 'cancelled');
    wait.retries.schedule(null, () => this.check(wait));
  }

  /** The broker has refused the consumer's `basic.consume`. */
  refused(lost: LostConsumer, error: Error): void {
    const wait = this.waits.get(lost.consumer) ?? this.begin(lost, 'refused');
    // Asked once more, since the program may have declared the queue in the meantime.
    if (isGone(error)) wait.retries.schedule(null, () => this.check(wait));
    else this.decide(wait, undefined, error);
  }

  succeeded(consumer: SessionConsumer): void {
    this.waits.delete(consumer);
    this.holdoffs.succeeded(consumer);
  }

  private begin(lost: LostConsumer, cause: Wait['cause']): Wait {
    const retries = new Retries(this.host, this.policy);
    const wait = { lost, cause, retries, lastError: null, hasRevivedQueue: false };
    this.waits.set(lost.consumer, wait);
    return wait;
  }

  private resubscribe(lost: LostConsumer): void {
    this.holdoffs.trying(lost.consumer);
    lost.resubscribe();
  }

  private check(wait: Wait): void {
    const { consumer } = wait.lost;
    this.replay.whenDeclared(consumer.consume.queue, () => {
      if (consumer.state.kind !== 'waiting') return;
      const record = this.topology.queues.get(consumer.consume.queue);
      this.host.run(
        () => this.findObstacle(wait),
        (error) => this.decide(wait, record, error),
      );
    });
  }

  /** Returns the refusal that a `basic.consume` would get, as far as that can be found out. */
  private *findObstacle({ lost: { consumer }, lastError }: Wait): Script<Error | null> {
    const { consume, kind } = consumer;
    const queue = this.topology.currentName(consume.queue);
    // A consumer that has had no message may be on a stream, and would then miss the outage.
    const mayBeStream =
      kind.isUnknown && !consume.no_ack && !this.topology.queues.has(consume.queue);
    const wasRefused = lastError !== null && !isMissing(lastError) && !isLocked(lastError);
    this.holdoffs.trying(consumer);
    try {
      if (kind.isStream || mayBeStream || wasRefused) yield* kind.ask(queue);
      const consumers = yield* countConsumers(queue);
      // A quorum queue ignores `exclusive`, and would give this trial a message out of turn.
      const mayBeLocked = consume.exclusive && !consumer.sink.holder?.needsOrder;
      if (consumers > 0 && (mayBeLocked || isLocked(lastError))) {
        yield new Basic.Qos(0, 1, false);
        yield new Basic.Consume(0, queue, '', false, false, consume.exclusive);
        yield CLOSE;
      }
      return null;
    } catch (error) {
      if (error instanceof ChannelClosedByBroker) return error;
      this.holdoffs.connectionEnded(consumer, error as Error);
      // With no channel to ask on, the consumer just tries. A loss ends the script here.
      if (!(error instanceof NoFreeChannels)) yield CLOSE;
      return null;
    }
  }

  /** `record` is what was on record for the queue when the broker was asked. */
  private decide(wait: Wait, record: QueueRecord | undefined, error: Error | null): void {
    const { lost, cause, retries } = wait;
    const { queue } = lost.consumer.consume;
    if (lost.consumer.state.kind !== 'waiting') return;
    wait.lastError = error;
    if (error === null) this.resubscribe(lost);
    else if (retries.mayHeal(error) || this.awaitsOwner(wait, error)) {
      retries.schedule(error, () => this.check(wait));
    } else if (!isGone(error)) lost.fail(error);
    else if (cause !== 'cancelled' && record?.declare.auto_delete && !wait.hasRevivedQueue) {
      // The queue went with the consumer's last subscription.
      wait.hasRevivedQueue = true;
      this.replay.revive(record);
      this.check(wait);
    } else {
      this.topology.foundMissing(queue, record);
      if (cause === 'cancelled') lost.cancelled(error);
      else lost.fail(error);
    }
  }

  /** Whether the queue is another connection's, which may not have declared it again yet. */
  private awaitsOwner({ lost, cause, retries }: Wait, error: Error): boolean {
    const { queue } = lost.consumer.consume;
    if (cause !== 'connection lost' || !isGone(error)) return false;
    if (this.topology.queues.has(queue) || isServerNamed(queue)) return false;
    return retries.elapsed < Math.min(this.policy.outageTimeout, MISSING_QUEUE_TIMEOUT);
  }
}

/** Returns 0 if the user may not ask. A passive declare can be forbidden where a consume is not. */
function* countConsumers(queue: string): Script<number> {
  try {
    return ((yield new Queue.Declare(0, queue, true)) as Queue.DeclareOk).consumer_count;
  } catch (error) {
    if (hasCode(error, ACCESS_REFUSED)) return 0;
    throw error;
  }
}
