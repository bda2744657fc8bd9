import { onAbort } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { Fifo } from '../base/fifo.js';
import { inspectAsString } from '../base/inspect.js';
import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import type { Failure } from '../base/waiter.js';
import type { Inactivity } from '../client/channel-keywords.js';
import { tracing } from '../client/tracing.js';
import type { Delivery } from '../session/consumer.js';
import { Sink, type SinkPlan } from './sink.js';

type Step = IteratorResult<Delivery | Inactivity, undefined>;
type Answer = (step: Step | Promise<never>) => void;

const END: Step = Object.freeze({ done: true, value: undefined });

/** What `consume()` was called with, besides the subscription. */
export interface LoopLimits {
  readonly inactivity_timeout: number | null;
  readonly timeout: number | null;
  readonly signal?: AbortSignal | null;
}

/** A consumer as an async iterator. An async generator would take three turns for each message. */
export class LoopSink extends Sink implements AsyncIterableIterator<Delivery | Inactivity> {
  /** The delivery tag of the message that the loop's body is working on. */
  private inHand: number | null = null;
  private subscription: Promise<void> | null = null;
  private isSubscribed = false;
  private failure: Failure | null = null;
  /** The `next()` calls that wait, which are answered in order. */
  private readonly calls = new Fifo<Answer>();
  private inactivityTimer: Timer | undefined = undefined;
  private endSpan: (() => void) | null = null;
  private stopWatching: (() => void) | null = null;

  constructor(
    plan: SinkPlan,
    private readonly limits: LoopLimits,
  ) {
    super(plan, 'loop');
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
    const step = new Promise<Step>(this.addCall);
    if (this.isSubscribed) this.runner.pump();
    else {
      (this.subscription ??= this.subscribe()).then(this.runner.pump, (error: unknown) =>
        this.calls.shift()?.(rejectionAtCallSite(error)),
      );
    }
    return step;
  }

  /** The loop was left: the consumer is cancelled, and its backlog requeued. */
  async return(): Promise<Step> {
    const { channel, consumer, inHand } = this;
    this.endBody();
    if (!consumer.isWanted) return END;
    if (inHand !== null && channel.consumers.cancelOnceSettled(consumer, inHand)) return END;
    await this.adapter.call('consume', { timeout: this.limits.timeout, signal: null }, (call) =>
      channel.consumers.cancel(consumer, () => call.resolve(undefined)),
    );
    return END;
  }

  override get hasWaiting(): boolean {
    return this.calls.length > 0 && this.consumer.hasNext;
  }

  override take(): Delivery | undefined {
    if (this.calls.length === 0 || !this.isSubscribed) return undefined;
    const delivery = super.take();
    if (delivery !== undefined) return delivery;
    // It does not wait for the broker to confirm the cancel. A silent broker may be why it ends.
    if (this.isStopping) while (this.calls.length > 0) this.answer(this.end());
    else this.watchInactivity();
    return undefined;
  }

  start(delivery: Delivery): void {
    this.inHand = delivery[0].delivery_tag;
    const { queue } = this.consumer.consume;
    this.endSpan = tracing.tracer?.iterate(this.adapter.place, queue, delivery) ?? null;
    this.answer({ done: false, value: delivery });
    // As with a generator, a call that was made early ends the body before it.
    if (this.calls.length > 0) this.endBody();
  }

  protected finish(error: Error | null): void {
    this.failure ??= error && { error };
    this.stopWatching?.();
    this.runner.pumpSoon();
  }

  private readonly addCall = (answer: Answer): void => this.calls.push(answer);

  private answer(step: Step | Promise<never>): void {
    clearTimer(this.inactivityTimer);
    this.inactivityTimer = undefined;
    this.calls.shift()?.(step);
  }

  /** The loop's body is over when the loop comes back. */
  private endBody(): void {
    const { inHand } = this;
    if (inHand === null) return;
    this.endSpan?.();
    this.inHand = this.endSpan = null;
    this.release(inHand);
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
    this.runner.pumpSoon();
  }

  private end(): Step | Promise<never> {
    const { failure } = this;
    this.failure = null;
    if (failure === null) return END;
    return rejectionAtCallSite(this.adapter.session.deferred.report(failure.error));
  }

  private watchInactivity(): void {
    const seconds = this.limits.inactivity_timeout;
    if (seconds === null) return;
    this.inactivityTimer ??= setTimer(() => {
      this.inactivityTimer = undefined;
      if (!this.hasWaiting && !this.isStopping) {
        this.warnOfFullWindow();
        this.answer({ done: false, value: [null, null, null] });
      }
      this.runner.pump();
    }, seconds * 1000);
  }
}
