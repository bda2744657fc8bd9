import { onAbort } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { inspectAsString } from '../base/inspect.js';
import { clearTimer, setTimer } from '../base/timers.js';
import type { Failure } from '../base/waiter.js';
import type { Inactivity } from '../client/channel-keywords.js';
import { tracing } from '../client/tracing.js';
import type { Delivery } from '../session/consumer.js';
import { AsyncConsumer, type ConsumerPlan } from './async-consumer.js';
import { loopBodies } from './deadlines.js';

type Step = IteratorResult<Delivery | Inactivity, undefined>;

const END: Step = Object.freeze({ done: true, value: undefined });

/** What `consume()` was called with, besides the subscription. */
export interface LoopLimits {
  readonly inactivity_timeout: number | null;
  readonly timeout: number | null;
  readonly signal?: AbortSignal | null;
}

/** A consumer as an async iterator. An async generator would take three turns for each message. */
export class LoopConsumer
  extends AsyncConsumer
  implements AsyncIterableIterator<Delivery | Inactivity>
{
  readonly hasCallback = false;
  /** The delivery tag of the message that the loop's body is working on. */
  private inHand: number | null = null;
  private subscription: Promise<void> | null = null;
  private isSubscribed = false;
  private failure: Failure | null = null;
  /** The `next()` calls that wait for a message. */
  private readonly sleepers: (() => void)[] = [];
  private endSpan: (() => void) | null = null;
  private stopWatching: (() => void) | null = null;

  constructor(
    plan: ConsumerPlan,
    private readonly limits: LoopLimits,
  ) {
    super(plan);
  }

  static {
    inspectAsString(this.prototype);
  }

  override toString(): string {
    return `<Consumer of '${this.consumer.consume.queue}'>`;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Step> {
    this.endBody();
    if (this.isSubscribed && this.consumer.hasNext && !this.adapter.turnIsOver()) {
      const step = this.step();
      if (step !== null) return Promise.resolve(step);
    }
    return this.waitForStep();
  }

  /** The loop was left: the consumer is cancelled, and its backlog requeued. */
  async return(): Promise<Step> {
    const { channel, consumer, inHand } = this;
    this.endBody();
    if (!consumer.isWanted) return END;
    const keepsOrder = consumer.isSingleActive && channel.publisher.mode !== 'transaction';
    if (keepsOrder && inHand !== null && channel.deliveries.isOpen(inHand)) {
      channel.consumers.cancelOnceSettled(consumer, inHand);
      return END;
    }
    await this.adapter.call('consume', { timeout: this.limits.timeout, signal: null }, (call) =>
      channel.consumers.cancel(consumer, () => call.resolve(undefined)),
    );
    return END;
  }

  protected resume(): void {
    if (this.sleepers.length > 0) for (const sleeper of this.sleepers.splice(0)) sleeper();
  }

  protected finish(error: Error | null): void {
    this.failure ??= error && { error };
    if (this.inHand !== null) loopBodies.running--;
    this.stopWatching?.();
    this.resume();
  }

  private step(): Step | null {
    const delivery = this.take();
    if (delivery === undefined) return null;
    this.inHand = delivery[0].delivery_tag;
    loopBodies.running++;
    const { queue } = this.consumer.consume;
    this.endSpan = tracing.tracer?.iterate(this.adapter.place, queue, delivery) ?? null;
    return { done: false, value: delivery };
  }

  /** The loop's body is over when the loop comes back. */
  private endBody(): void {
    const { inHand } = this;
    if (inHand === null) return;
    this.endSpan?.();
    this.inHand = this.endSpan = null;
    if (this.consumer.state.kind !== 'ended') loopBodies.running--;
    this.release(inHand);
  }

  private async waitForStep(): Promise<Step> {
    if (!this.isSubscribed)
      await (this.subscription ??= this.subscribe()).catch(rejectionAtCallSite);
    if (this.consumer.hasNext && this.adapter.turnIsOver()) await this.adapter.nextTurn();
    for (;;) {
      const step = this.step();
      if (step !== null) return step;
      // It does not wait for the broker to confirm the cancel. A silent broker may be why it ends.
      if (!this.consumer.isWanted) return this.end();
      if (!(await this.sleep())) continue;
      this.warnOfFullWindow();
      return { done: false, value: [null, null, null] };
    }
  }

  private async subscribe(): Promise<void> {
    const { channel, consumer, adapter } = this;
    const { signal = null } = this.limits;
    if (consumer.isWanted) {
      await adapter.call<undefined>('consume', this.limits, (call) => {
        channel.assertUsable();
        channel.consume(consumer, call);
      });
    }
    this.isSubscribed = true;
    if (signal === null || !consumer.isWanted) return;
    if (signal.aborted) this.abort(signal.reason);
    else this.stopWatching = onAbort(signal, () => this.abort(signal.reason));
  }

  private abort(error: unknown): void {
    this.failure ??= { error };
    this.stop();
    this.resume();
  }

  private end(): Step | Promise<never> {
    const { failure } = this;
    this.failure = null;
    if (failure === null) return END;
    return rejectionAtCallSite(this.adapter.session.deferred.report(failure.error));
  }

  /** Returns `true` if `inactivity_timeout` passed, and `false` if there is news. */
  private sleep(): Promise<boolean> {
    const delay = (this.limits.inactivity_timeout ?? Infinity) * 1000;
    return new Promise((resolve) => {
      const sleeper = (): void => {
        clearTimer(timer);
        resolve(false);
      };
      const giveUp = (): void => {
        this.sleepers.splice(this.sleepers.indexOf(sleeper), 1);
        resolve(true);
      };
      const timer = setTimer(giveUp, delay);
      this.sleepers.push(sleeper);
    });
  }
}
