import { AMQPError, ChannelClosedByBroker, NoFreeChannels } from '../../base/exceptions.js';
import { ignore } from '../../base/waiter.js';
import { Queue } from '../../codec/spec.js';
import { isDoubtful } from '../../protocol/queue-counts.js';
import { askType } from '../queue-types.js';
import type { Script } from '../scratch-channel.js';
import { Retries, type RecoveryHost, type RecoveryPolicy } from './retry.js';

/** Milliseconds. A quorum queue of RabbitMQ 4.3 keeps the messages of a dead node's consumer for 60 s. */
const DEAD_NODE_WAIT = 70_000;

const MAY_BE_THERE = 'has a consumer, which may be that of the lost connection';
const MAY_BE_HIDDEN = 'shows none of the messages of the lost connection, so it may have no leader';

interface OldConsumer {
  readonly heldMessages: boolean;
  /** What waits for it to go. */
  waiters: (() => void)[];
  isOnQuorumQueue?: boolean;
}

/**
 * After a silent loss the broker keeps the old connection's consumer, and the messages that it
 * holds, until it misses the heartbeats. A quorum queue also keeps them after a node's death. A new
 * consumer would get later messages first. So one that needs its queue's order waits until the old
 * one is gone.
 */
export class OldConsumers {
  private readonly byQueue = new Map<string, OldConsumer>();

  constructor(
    private readonly host: RecoveryHost,
    private readonly policy: RecoveryPolicy,
  ) {}

  /** A consumer of `queue` was cut off, and the broker may not know. */
  add(queue: string, heldMessages: boolean): void {
    heldMessages ||= this.byQueue.get(queue)?.heldMessages === true;
    this.byQueue.set(queue, { heldMessages, waiters: [] });
  }

  has(queue: string): boolean {
    return this.byQueue.has(queue);
  }

  /** If `queue` may still have its old consumer, runs `again` when it is gone, and returns `true`. */
  postpone(queue: string, again: () => void): boolean {
    return this.byQueue.get(queue)?.waiters.push(again) !== undefined;
  }

  /** Returns the first checks on a new connection. */
  checks(): Script[] {
    return [...this.byQueue].map(([queue, old]) => {
      old.waiters = [];
      return this.check(queue, old, new Retries(this.host, this.policy));
    });
  }

  private *check(queue: string, old: OldConsumer, retries: Retries): Script {
    const { host } = this;
    let reason: string | null = null;
    try {
      reason = yield* reasonToWait(host, queue, old, retries);
    } catch (error) {
      // A refusal is left for the subscription to meet. Anything else is a lost connection.
      if (!(error instanceof ChannelClosedByBroker || error instanceof NoFreeChannels)) return;
    }
    if (reason !== null) {
      const error = new AMQPError(
        `Queue '${queue}' ${reason}. To keep the order, the new consumer waits until the broker ` +
          'has dropped the old one.',
      );
      retries.schedule(error, () => host.run(() => this.check(queue, old, retries), ignore));
      return;
    }
    this.byQueue.delete(queue);
    for (const again of old.waiters) again();
    host.after(0, () => host.advanceChannels());
  }
}

function* reasonToWait(
  host: RecoveryHost,
  queue: string,
  old: OldConsumer,
  retries: Retries,
): Script<string | null> {
  const { mayHaveOldConnection, elapsed } = retries;
  if (!mayHaveOldConnection && elapsed >= DEAD_NODE_WAIT) return null;
  const { consumer_count, message_count } = yield* count(host, queue);
  // With more than one, the broker keeps the order itself, or nobody does.
  const isThere = consumer_count === 1;
  if (isThere && mayHaveOldConnection) return MAY_BE_THERE;
  // A quorum queue with no leader answers at once, with zeros. If they are true, no message is held up.
  const isHidden = old.heldMessages && consumer_count === 0 && message_count === 0;
  if (!isThere && !isHidden) return null;
  old.isOnQuorumQueue ??= (yield* askType(queue)) === 'quorum';
  if (!old.isOnQuorumQueue) return null;
  return isThere ? MAY_BE_THERE : MAY_BE_HIDDEN;
}

function* count(host: RecoveryHost, queue: string): Script<Queue.DeclareOk> {
  for (let tries = 1; ; tries++) {
    const askedAt = host.now();
    const counts = (yield new Queue.Declare(0, queue, true)) as Queue.DeclareOk;
    if (!isDoubtful(counts.consumer_count, host.now() - askedAt, tries)) return counts;
  }
}
