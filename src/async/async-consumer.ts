import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import type { Basic } from '../codec/spec.js';
import type { SessionChannel } from '../session/channel.js';
import { SessionConsumer, type ConsumerSink, type Delivery } from '../session/consumer.js';
import type { AsyncAdapter } from './async-adapter.js';
import type { ConsumerGroup, Member } from './consumer-group.js';

/** The default prefetch where a message that is held cannot be charged a delivery for it. */
const LARGE_PREFETCH = 100;
/** Milliseconds for which a consumer may sit idle with a full window before it warns. */
const FULL_WINDOW_TIME = 5000;
const UNSETTLED =
  'Either the program has forgotten to ack, or it acks in batches and needs a prefetch of at least ' +
  'the batch size.';

/** What a consumer of the promise API is set up with. */
export interface ConsumerPlan {
  readonly adapter: AsyncAdapter;
  readonly channel: SessionChannel;
  readonly group: ConsumerGroup;
  readonly request: Basic.Consume;
  readonly prefetch: number | null;
  readonly autoAck: boolean;
  readonly concurrency: number;
  readonly stopsOnDrain: boolean;
}

/** What callbacks and `for await` loops share: taking messages, and counting the running ones. */
export abstract class AsyncConsumer implements ConsumerSink, Member {
  abstract readonly hasCallback: boolean;
  readonly consumer: SessionConsumer;
  readonly stopsOnDrain: boolean;
  protected readonly adapter: AsyncAdapter;
  protected readonly channel: SessionChannel;
  protected readonly group: ConsumerGroup;
  protected readonly concurrency: number;
  protected readonly autoAck: boolean;
  /** How many messages user code is working on. */
  protected running = 0;
  private isIdle = false;
  /** The watch for a full window. `stale` means that a message was handed over since it began. */
  private windowWatch: 'off' | 'on' | 'stale' | 'has warned' = 'off';
  private windowTimer: Timer | undefined = undefined;

  constructor(plan: ConsumerPlan) {
    this.adapter = plan.adapter;
    this.channel = plan.channel;
    this.group = plan.group;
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
    return this.running > 0;
  }

  /** There may be something to hand over, or the consumer may have stopped. */
  protected abstract resume(): void;

  /** The consumer is gone. The error is `null` if the program asked for that. */
  protected abstract finish(error: Error | null): void;

  /**
   * A quorum queue counts every return of a message towards its delivery limit, handled or not. So
   * by default a consumer holds no message that it is not working on.
   */
  defaultPrefetch(): number {
    if (!this.autoAck && this.consumer.queueType !== 'stream') return this.concurrency;
    return Math.max(LARGE_PREFETCH, 2 * this.concurrency);
  }

  subscribed(): void {
    this.group.add(this);
    this.setIdle(true);
  }

  wake(): void {
    if (this.isIdle) this.setIdle(false);
    this.resume();
  }

  ended(error: Error | null): void {
    this.setIdle(false);
    clearTimer(this.windowTimer);
    this.finish(error);
    if (this.running === 0) this.group.idle(this);
  }

  /** Cancels the consumer, unless it is stopping already. */
  protected stop(): void {
    if (this.consumer.isWanted) this.channel.consumers.cancel(this.consumer, () => undefined);
    this.adapter.send();
  }

  /** Returns the next message, which now counts as running. */
  protected take(): Delivery | undefined {
    const { channel, consumer } = this;
    const delivery = channel.consumers.take(consumer);
    if (delivery === undefined) {
      if (consumer.isWanted) this.ranDry();
      return undefined;
    }
    this.running++;
    if (this.windowWatch === 'on') this.windowWatch = 'stale';
    if (this.autoAck && !consumer.consume.no_ack) {
      channel.deliveries.autoAck(delivery[0].delivery_tag);
      this.adapter.send();
    }
    return delivery;
  }

  /** User code is done with a message. */
  protected release(tag: number): void {
    const { consumer } = this;
    this.running--;
    this.channel.consumers.finished(consumer, tag);
    if (consumer.prefetch === 0) this.adapter.repace();
    if (this.running > 0 || consumer.isWanted) return;
    this.adapter.send();
    this.group.idle(this);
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
    if (this.windowWatch === 'off' && this.running === 0) this.watchWindow();
  }

  /** One timer serves any number of messages: it starts again if one came meanwhile. */
  private watchWindow(): void {
    this.windowWatch = 'on';
    const check = (): void => {
      const watch = this.windowWatch;
      if (watch === 'has warned') return;
      this.windowWatch = 'off';
      if (this.running > 0) return;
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
