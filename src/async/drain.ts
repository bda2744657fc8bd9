/**
 * Shutting a channel or a connection down without losing work. A drain:
 *
 * 1. stops all consumers but those of replies, and holds acks back so that the broker sends no more;
 * 2. waits until none of them is busy: with a handler, a loop's body, a part batch, or the move of a
 *    failed message to a holding or dead queue;
 * 3. waits until every call has its outcome, or in an outage only until every publish has;
 * 4. closes, which sends the acks.
 *
 * It repeats 1 to 3 while they bring new work. At its timeout it closes anyway, and rejects.
 * It does not wait for a timer's callback, for the code after a loop, or for a retry's delay.
 */
import { ignore } from '../base/waiter.js';
import { waiting, type Limits } from '../client/calls.js';
import type { SessionChannel } from '../session/channel.js';
import type { AsyncAdapter } from './async-adapter.js';
import type { Member } from './work.js';

const DRAIN = waiting('drain', {});
/** Seconds for which running user code is waited for, unless the program says otherwise. */
export const DRAIN_TIMEOUT = 30;
/** Seconds that a drain which has run out of time still gives the broker to close. */
const LAST_CHANCE = 1;

/** What is being drained. */
export interface Drainable {
  /** `null` for the whole connection. */
  readonly channel: SessionChannel | null;
  began?(): void;
  close(limits: Limits): Promise<void>;
}

/** The drains of one connection and of its channels. */
export class Drains {
  /** For each drain under way: a promise of its end, and the consumers that it has stopped. */
  private readonly running = new Map<Promise<void>, Set<Member>>();

  constructor(private readonly adapter: AsyncAdapter) {}

  /** Resolves when the drains that have begun are over, however they end. */
  get over(): Promise<unknown> {
    return Promise.all(this.running.keys());
  }

  /**
   * The code after a loop is mostly a close, which must not cut short the drain that ended the loop.
   * A loop whose body is running has not ended yet, and that body may itself await a close.
   */
  get holdsClose(): boolean {
    return this.hasStopped(({ isLoop, isBusy }) => isLoop && !isBusy);
  }

  isWaitingFor(channel: SessionChannel): boolean {
    return this.hasStopped((member) => member.channel === channel && member.isBusy);
  }

  async drain(target: Drainable, args: readonly unknown[]): Promise<void> {
    const { adapter } = this;
    const { timeout, signal = null } = DRAIN.promise.bind(args);
    signal?.throwIfAborted();
    const limits = { timeout: timeout ?? DRAIN_TIMEOUT, signal };
    const deadline = adapter.now() + limits.timeout * 1000;
    let end = ignore;
    const over = new Promise<void>((resolve) => (end = resolve));
    const stopped = new Set<Member>();
    this.running.set(over, stopped);
    target.began?.();
    try {
      await adapter
        .call<undefined>('drain', limits, (call) => {
          void this.finishWork(target.channel, stopped).then(() => call.resolve(undefined));
        })
        .catch(async (error: unknown) => {
          await target.close({ timeout: LAST_CHANCE }).catch(ignore);
          throw error;
        });
      const left = (deadline - adapter.now()) / 1000;
      await target.close({ timeout: Math.max(left, LAST_CHANCE), signal });
    } finally {
      this.running.delete(over);
      end();
    }
  }

  /** Goes round until nothing is left, since running user code may start consumers and make calls. */
  private async finishWork(channel: SessionChannel | null, stopped: Set<Member>): Promise<void> {
    const { work } = this.adapter;
    for (let isFlushed = false; ;) {
      const members = work.membersOf(channel).filter(({ stopsOnDrain }) => stopsOnDrain);
      for (const member of members) {
        stopped.add(member);
        member.channel.consumers.beginStop(member.consumer);
      }
      const isIdle = (): boolean => !members.some(({ isBusy }) => isBusy);
      if (isFlushed && isIdle()) return;
      isFlushed = isIdle();
      await (isFlushed ? this.finishCalls(channel) : work.changes.until(isIdle));
    }
  }

  private async finishCalls(channel: SessionChannel | null): Promise<void> {
    const { adapter } = this;
    const { session } = adapter;
    // The code after a loop that has just ended may have acks to send.
    await adapter.nextTurn();
    const channels = channel === null ? [...session.channels] : [channel];
    let unflushed = channels.length;
    for (const one of channels) one.flush(() => unflushed--);
    adapter.send();
    const hasPublishes = (): boolean => channels.some(({ unconfirmed }) => unconfirmed > 0);
    await adapter.afterTick.until(() => unflushed === 0 || (session.isDown && !hasPublishes()));
  }

  private hasStopped(matches: (member: Member) => boolean): boolean {
    return [...this.running.values()].some((stopped) => [...stopped].some(matches));
  }
}
