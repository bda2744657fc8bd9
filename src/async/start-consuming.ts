import { watchLimits } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { CallTimeout } from '../base/exceptions.js';
import { nextTurn } from '../base/timers.js';
import type { Limits } from '../client/calls.js';
import type { SessionChannel } from '../session/channel.js';
import type { AsyncAdapter } from './async-adapter.js';
import type { Drains } from './drain.js';
import type { ConsumingCall } from './error-route.js';
import type { Member, Work } from './work.js';

/** Waits until a channel's callback consumers have ended, or the error route fails the call. */
export function startConsuming(
  { work, errors }: AsyncAdapter,
  drains: Drains,
  channel: SessionChannel,
  { timeout, signal = null }: Limits,
): Promise<void> {
  const unheard = errors.takeUnheard(channel);
  if (unheard !== null) return unheard;
  signal?.throwIfAborted();
  channel.assertUsable();
  const isDone = (): boolean => !hasCallbacks(work, channel);
  if (isDone()) return Promise.resolve();
  return new Promise((resolve) => {
    const call: ConsumingCall = {
      channel,
      settle(failure) {
        errors.consumingCalls.delete(call);
        stopWatchingLimits();
        stopWatching();
        resolve(failure === null ? undefined : rejectionAtCallSite(failure.error));
      },
    };
    // What follows `start_consuming()` is mostly a close, which would cut a drain or a timer short.
    const finishLater = (): void =>
      void drains.over.then(() => nextTurn(() => work.afterHold(finish)));
    const finish = (): void => {
      if (isDone()) call.settle(null);
      else if (errors.consumingCalls.has(call))
        stopWatching = work.changes.watch(isDone, finishLater);
    };
    let stopWatching = work.changes.watch(isDone, finishLater);
    const timedOut = (): Error => new CallTimeout(`start_consuming() gave up after ${timeout} s`);
    const stopWatchingLimits = watchLimits(timeout ?? Infinity, signal, timedOut, (error) =>
      call.settle({ error }),
    );
    errors.consumingCalls.add(call);
  });
}

/** Whether a callback consumer is still to start or end, or has a callback that can still ack. */
function hasCallbacks(work: Work, channel: SessionChannel): boolean {
  if (channel.consumers.all.some(({ sink }) => !(sink as Partial<Member>).isLoop)) return true;
  return !channel.isClosed && work.membersOf(channel).some(({ isLoop }) => !isLoop);
}
