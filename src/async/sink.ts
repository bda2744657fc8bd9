import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import type { Basic } from '../codec/spec.js';
import type { SessionChannel } from '../session/channel.js';
import { SessionConsumer, type ConsumerSink, type Delivery } from '../session/consumer.js';
import type { AsyncAdapter } from './async-adapter.js';
import { DRAIN_TIMEOUT } from './drain.js';
import { Runner, type Policy } from './runner.js';
import type { Member } from './work.js';

/** The default prefetch where a message that is held cannot be charged a delivery for it. */
const LARGE_PREFETCH = 100;
/** Milliseconds for which a consumer may sit idle with a full window before it warns. */
const FULL_WINDOW_TIME = 5000;
const UNSETTLED =
  'Either the program has forgotten to ack, or it acks in batches and needs a prefetch of at least ' +
  'the batch size.';

/** What a consumer of the promise API is set up with. */
export interface SinkPlan {
  readonly adapter: AsyncAdapter;
  readonly channel: SessionChannel;
  readonly request: Basic.Consume;
  readonly prefetch: number | null;
  readonly autoAck: boolean;
  readonly concurrency: number;
  readonly stopsOnDrain: boolean;
}

/** A consumer's side in the promise API. It is the policy of a runner: the backlog, in order. */
export abstract class Sink implements ConsumerSink, Member, Policy<Delivery> {
  readonly channel: SessionChannel;
  readonly isLoop: boolean;
  readonly consumer: SessionConsumer;
  readonly stopsOnDrain: boolean;
  protected readonly adapter: AsyncAdapter;
  protected readonly runner: Runner<Delivery>;
  protected readonly concurrency: number;
  protected readonly autoAck: boolean;
  private hasFailed = false;
  private isIdle = false;
  /** The watch for a full window. `stale` means that a message was handed over since it began. */
  private windowWatch: 'off' | 'on' | 'stale' | 'has warned' = 'off';
  private windowTimer: Timer | undefined = undefined;

  constructor(plan: SinkPlan, kind: 'callback' | 'loop' | 'forwarding') {
    this.adapter = plan.adapter;
    this.channel = plan.channel;
    this.isLoop = kind === 'loop';
    this.runner = new Runner(
      plan.adapter,
      this,
      plan.concurrency,
      kind === 'callback' && plan.stopsOnDrain,
    );
    this.concurrency = plan.concurrency;
    this.autoAck = plan.autoAck;
    this.stopsOnDrain = plan.stopsOnDrain;
    this.consumer = new SessionConsumer(
      plan.request,
      plan.prefetch,
      this,
      plan.adapter.session.memory,
    );
  }

  get isBusy(): boolean {
    return this.runner.running > 0;
  }

  get hasWaiting(): boolean {
    return this.consumer.hasNext;
  }

  get isStopping(): boolean {
    return !this.consumer.isWanted;
  }

  abstract start(delivery: Delivery): void;

  /** The consumer is gone. The error is `null` if the program asked for that. */
  protected abstract finish(error: Error | null): void;

  /**
   * A quorum queue counts every return of a message towards its delivery limit, handled or not. So
   * by default a consumer holds no message that it is not working on.
   */
  defaultPrefetch(): number {
    if (!this.autoAck && !this.consumer.kind.isStream) return this.concurrency;
    return Math.max(LARGE_PREFETCH, 2 * this.concurrency);
  }

  subscribed(): void {
    this.adapter.work.add(this);
    this.setIdle(true);
    if (this.isLoop) return;
    this.adapter.errors.forget(this.channel);
    // No callback runs before `basic_consume` has given the user its tag.
    this.runner.pumpNextTurn();
  }

  wake(): void {
    if (this.isIdle) this.setIdle(false);
    this.runner.pumpSoon();
  }

  ended(error: Error | null): void {
    this.setIdle(false);
    clearTimer(this.windowTimer);
    this.finish(error);
    this.adapter.work.changed(this);
  }

  /** Cancels the consumer, unless it is stopping already. */
  protected stop(): void {
    if (this.consumer.isWanted) this.channel.consumers.cancel(this.consumer, () => undefined);
    this.adapter.send();
  }

  take(): Delivery | undefined {
    const { channel, consumer } = this;
    const delivery = channel.consumers.take(consumer);
    if (delivery === undefined) {
      if (consumer.isWanted) this.ranDry();
      return undefined;
    }
    if (this.windowWatch === 'on') this.windowWatch = 'stale';
    if (this.autoAck && !consumer.consume.no_ack) {
      channel.deliveries.autoAck(delivery[0].delivery_tag);
      this.adapter.send();
    }
    return delivery;
  }

  /** User code is done with a message, or with 0 with whichever it had. */
  finished(tag: number): void {
    const { adapter, consumer } = this;
    this.channel.consumers.finished(consumer, tag);
    if (consumer.prefetch === 0) adapter.repace();
    if (consumer.isWanted) return;
    adapter.send();
    adapter.work.changed(this);
  }

  /** Frees a message's slot. */
  protected release(tag: number): void {
    this.runner.release();
    this.finished(tag);
  }

  /**
   * Reports the first failure, once the consumer has ended and its handlers have had time to finish.
   * What follows a failure is mostly a close or an exit, which would drop their acks.
   */
  protected reportFailure(error: unknown): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    const { adapter, channel, consumer } = this;
    const report = (): void => {
      clearTimer(timer);
      stopWatching();
      adapter.errors.consumerFailed(channel, error);
    };
    const isOver = (): boolean =>
      consumer.state.kind === 'ended' && (!this.isBusy || channel.core === null);
    const timer = setTimer(report, DRAIN_TIMEOUT * 1000);
    const stopWatching = adapter.work.changes.watch(isOver, report);
  }

  /** Warns, once, if the broker will send nothing more until the program settles something. */
  protected warnOfFullWindow(cause = UNSETTLED): void {
    const { consumer } = this;
    if (this.windowWatch === 'has warned' || !this.channel.consumers.isWindowFull(consumer)) return;
    this.windowWatch = 'has warned';
    this.adapter.warn(
      'PIKA_PREFETCH_FULL',
      `The consumer of queue '${consumer.consume.queue}' is idle with as many unacked messages as ` +
        `its prefetch allows (${consumer.prefetch}), so it gets no more. ${cause}`,
    );
  }

  private ranDry(): void {
    this.setIdle(true);
    if (this.windowWatch === 'off' && !this.isBusy) this.watchWindow();
  }

  /** One timer serves any number of messages: it starts again if one came meanwhile. */
  private watchWindow(): void {
    this.windowWatch = 'on';
    const check = (): void => {
      const watch = this.windowWatch;
      if (watch === 'has warned') return;
      this.windowWatch = 'off';
      if (this.isBusy) return;
      if (watch === 'stale') this.watchWindow();
      else this.warnOfFullWindow();
    };
    this.windowTimer = setTimer(check, FULL_WINDOW_TIME, false);
  }

  private setIdle(idle: boolean): void {
    if (idle === this.isIdle) return;
    this.isIdle = idle;
    this.adapter.idleConsumers += idle ? 1 : -1;
  }
}
