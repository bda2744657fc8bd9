/** Shutting a channel or a connection down without losing work. */
import { waiting, type Limits } from '../client/calls.js';
import type { SessionChannel } from '../session/channel.js';
import type { AsyncAdapter } from './async-adapter.js';
import type { ConsumerGroup } from './consumer-group.js';
import type { DrainState } from './drain-state.js';

const DRAIN = waiting('drain', {});
/** Seconds for which running user code is waited for, unless the program says otherwise. */
export const DRAIN_TIMEOUT = 30;
/** Seconds that a drain which has run out of time still gives the broker to close. */
const LAST_CHANCE = 1;

/** A channel or a connection that is being drained. */
export interface Drainable {
  began(): void;
  groups(): Iterable<ConsumerGroup>;
  channels(): Iterable<SessionChannel>;
  close(limits: Limits): Promise<void>;
}

/**
 * Stops handing messages over, waits for their user code, waits until every call has its outcome, and
 * closes. The close decides whether a consumer is cancelled first, and sends the acks that were held.
 */
export async function drain(
  adapter: AsyncAdapter,
  drains: DrainState,
  target: Drainable,
  args: readonly unknown[],
): Promise<void> {
  const { timeout, signal = null } = DRAIN.promise.bind(args);
  signal?.throwIfAborted();
  const limits = { timeout: timeout ?? DRAIN_TIMEOUT, signal };
  const deadline = adapter.now() + limits.timeout * 1000;
  const finished = drains.begin();
  target.began();
  try {
    await adapter
      .call<undefined>('drain', limits, (call) => {
        void finishWork(adapter, target).then(() => call.resolve(undefined));
      })
      .catch(async (error: unknown) => {
        await target.close({ timeout: LAST_CHANCE }).catch(() => undefined);
        throw error;
      });
    await target.close({
      timeout: Math.max((deadline - adapter.now()) / 1000, LAST_CHANCE),
      signal,
    });
  } finally {
    finished();
  }
}

/** Goes round until nothing is left, since running user code may start consumers and make calls. */
async function finishWork(adapter: AsyncAdapter, target: Drainable): Promise<void> {
  for (let isFlushed = false; ;) {
    const running = [...target.groups()].flatMap((group) => group.stopForDrain() ?? []);
    if (running.length === 0 && isFlushed) return;
    await Promise.all(running);
    isFlushed = running.length === 0;
    if (!isFlushed) continue;
    // The code after a loop that has just ended may have acks to send.
    await adapter.nextTurn();
    const flushed = [...target.channels()].map(
      (one) => new Promise<void>((done) => one.flush(done)),
    );
    adapter.send();
    await Promise.all(flushed);
  }
}
