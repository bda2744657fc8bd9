import { watchLimits } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { AMQPError, CallTimeout } from '../base/exceptions.js';
import { nextTurn } from '../base/timers.js';
import type { Failure } from '../base/waiter.js';
import type { Limits } from '../client/calls.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionConsumer } from '../session/consumer.js';
import type { DrainState } from './drain-state.js';

/** A consumer that is subscribed, or whose user code is still running. */
export interface Member {
  readonly consumer: SessionConsumer;
  readonly isBusy: boolean;
  readonly hasCallback: boolean;
  readonly stopsOnDrain: boolean;
  /** The channel has closed for good, so running user code can no longer ack. */
  channelEnded?(): void;
}

/** What a group needs of its connection. */
export interface GroupHost {
  /** The groups that have members. */
  readonly groups: Set<ConsumerGroup>;
  readonly drains: DrainState;
  /** Runs `action` once no timer's callback is running or due. */
  afterTimers(action: () => void): void;
  /** Returns whether the program learns of `error` from a `closed` listener or a pumping call. */
  isHeardElsewhere(error: unknown): boolean;
  /** Notes that the program is being given `error`. */
  report(error: unknown): void;
}

/** The consumers of one channel, as `start_consuming()` and `drain()` wait for them. */
export class ConsumerGroup {
  private readonly members = new Set<Member>();
  /** The `start_consuming()` calls that wait. */
  private readonly waiters = new Set<(failure: Failure | null) => void>();
  private readonly idleWaiters: (() => void)[] = [];
  /** A failure that came while nobody waited. It is an unhandled rejection until somebody does. */
  private unheard: Promise<never> | null = null;
  private latest: Failure | null = null;
  private hasBegunDrain = false;

  constructor(
    private readonly host: GroupHost,
    private readonly channel: SessionChannel,
  ) {
    channel.onEnd = (): void => {
      for (const member of this.members) member.channelEnded?.();
      this.changed();
    };
  }

  /** Whether a callback consumer is still to start or end, or has a callback that can still ack. */
  private get hasCallbacks(): boolean {
    const { channel } = this;
    if (channel.consumers.all.some(({ sink }) => (sink as Partial<Member>).hasCallback))
      return true;
    return !channel.isClosed && [...this.members].some(({ hasCallback }) => hasCallback);
  }

  /** Whether a drain is waiting for user code of this channel. */
  get isDraining(): boolean {
    return this.hasBegunDrain && [...this.members].some((one) => one.stopsOnDrain && one.isBusy);
  }

  add(member: Member): void {
    this.members.add(member);
    this.host.groups.add(this);
    if (!member.hasCallback) return;
    // Earlier failures are history once the program starts another consumer.
    this.unheard = null;
    this.latest = null;
  }

  /** A consumer that has been stopped has finished its user code. */
  idle(member: Member): void {
    if (this.hasBegunDrain && !member.hasCallback) this.host.drains.loopEnded();
    if (member.consumer.state.kind === 'ended') this.members.delete(member);
    if (this.members.size === 0) this.host.groups.delete(this);
    this.changed();
  }

  /** `start_consuming()`. */
  wait({ timeout, signal = null }: Limits): Promise<void> {
    const { unheard } = this;
    this.unheard = null;
    if (unheard !== null) return unheard;
    signal?.throwIfAborted();
    this.channel.assertUsable();
    if (!this.hasCallbacks) return Promise.resolve();
    return new Promise((resolve) => {
      const waiter = (failure: Failure | null): void => {
        stopWatching();
        this.waiters.delete(waiter);
        resolve(failure === null ? undefined : rejectionAtCallSite(failure.error));
      };
      const timedOut = (): Error => new CallTimeout(`start_consuming() gave up after ${timeout} s`);
      const stopWatching = watchLimits(timeout ?? Infinity, signal, timedOut, (error) =>
        waiter({ error }),
      );
      this.waiters.add(waiter);
    });
  }

  /** Makes sure that a callback consumer's failure reaches the program. */
  failed(failure: Failure): void {
    const { error } = failure;
    if (this.waiters.size === 0 && this.host.isHeardElsewhere(error)) return;
    this.host.report(error);
    // One close ends all of a channel's consumers, and is reported once.
    if (error instanceof AMQPError && error === this.latest?.error) return;
    this.latest = failure;
    if (this.waiters.size === 0) this.unheard = rejectionAtCallSite(error);
    this.interrupt(failure);
  }

  /** Has the `start_consuming()` calls that wait throw an error. Returns whether there are any. */
  interrupt(failure: Failure): boolean {
    const waiters = [...this.waiters];
    for (const waiter of waiters) waiter(failure);
    return waiters.length > 0;
  }

  /** Stops the consumers that a drain stops. Returns `null` if none of them is running user code. */
  stopForDrain(): Promise<void> | null {
    this.hasBegunDrain = true;
    const stopping = [...this.members].filter(({ stopsOnDrain }) => stopsOnDrain);
    for (const { consumer } of stopping) this.channel.consumers.beginStop(consumer);
    // A loop whose body is running has not ended yet, and that body may itself await a close.
    if (stopping.some((one) => !one.hasCallback && !one.isBusy)) this.host.drains.loopEnded();
    if (!stopping.some(({ isBusy }) => isBusy)) return null;
    return new Promise((resolve) => this.idleWaiters.push(resolve));
  }

  private changed(): void {
    for (const resolve of this.idleWaiters.splice(0)) resolve();
    if (this.waiters.size === 0) return;
    // What follows `start_consuming()` is mostly a close, which would cut a drain short.
    const { host } = this;
    void host.drains.over.then(() => nextTurn(() => host.afterTimers(() => this.resolveIfDone())));
  }

  private resolveIfDone(): void {
    if (!this.hasCallbacks) for (const waiter of [...this.waiters]) waiter(null);
  }
}
