import { AMQPError, ChannelClosedByBroker, NoFreeChannels } from '../../base/exceptions.js';
import { ignore } from '../../base/waiter.js';
import { Queue } from '../../codec/spec.js';
import { isDoubtful } from '../../protocol/queue-counts.js';
import type { Script } from '../scratch-channel.js';
import { Retries, type RecoveryHost, type RecoveryPolicy } from './retry.js';

/**
 * After a silent loss the broker keeps the old connection's consumer, and the messages that it
 * holds, until it misses the heartbeats. A new consumer would get later messages first. So one that
 * needs its queue's order waits until the old one is gone.
 */
export class OldConsumers {
  /** By queue: what waits for its old consumer to go. */
  private readonly waiters = new Map<string, (() => void)[]>();

  constructor(
    private readonly host: RecoveryHost,
    private readonly policy: RecoveryPolicy,
  ) {}

  /** A consumer of `queue` was cut off, and the broker may not know. */
  add(queue: string): void {
    this.waiters.set(queue, []);
  }

  has(queue: string): boolean {
    return this.waiters.has(queue);
  }

  /** If `queue` may still have its old consumer, runs `again` when it is gone, and returns `true`. */
  postpone(queue: string, again: () => void): boolean {
    return this.waiters.get(queue)?.push(again) !== undefined;
  }

  /** Returns the first checks on a new connection. */
  checks(): Script[] {
    return [...this.waiters.keys()].map((queue) => {
      this.add(queue);
      return this.check(queue, new Retries(this.host, this.policy));
    });
  }

  private *check(queue: string, retries: Retries): Script {
    const { host } = this;
    const count = retries.mayHaveOldConnection ? yield* countOrZero(host, queue) : 0;
    if (count === null) return;
    // With more than one, the broker keeps the order itself, or nobody does.
    if (count === 1) {
      const error = new AMQPError(
        `Queue '${queue}' has a consumer, which may be that of the lost connection. To keep the ` +
          'order, the new one waits until the broker has dropped it.',
      );
      retries.schedule(error, () => host.run(() => this.check(queue, retries), ignore));
      return;
    }
    const waiters = this.waiters.get(queue) ?? [];
    this.waiters.delete(queue);
    for (const again of waiters) again();
    host.after(0, () => host.advanceChannels());
  }
}

/** Returns `null` if the connection is lost. A refusal is left for the subscription to meet. */
function* countOrZero(host: RecoveryHost, queue: string): Script<number | null> {
  try {
    for (let tries = 1; ; tries++) {
      const askedAt = host.now();
      const { consumer_count } = (yield new Queue.Declare(0, queue, true)) as Queue.DeclareOk;
      if (!isDoubtful(consumer_count, host.now() - askedAt, tries)) return consumer_count;
    }
  } catch (error) {
    return error instanceof ChannelClosedByBroker || error instanceof NoFreeChannels ? 0 : null;
  }
}
