import { ConsumerCancelled } from '../base/exceptions.js';
import type { Basic } from '../codec/spec.js';
import type { SessionChannel } from '../session/channel.js';
import { SessionConsumer, type ConsumerSink, type Delivery } from '../session/consumer.js';
import type { BlockingAdapter } from './blocking-adapter.js';
import type { PendingEvent } from './dispatcher.js';
import { runCallback } from './user-code.js';

/** What the two kinds of blocking consumer share. */
abstract class BlockingSink implements ConsumerSink {
  readonly consumer: SessionConsumer;
  /** The error that it has ended with. */
  failure: Error | null = null;

  constructor(
    protected readonly adapter: BlockingAdapter,
    protected readonly channel: SessionChannel,
    request: Basic.Consume,
    prefetch: number | null,
  ) {
    this.consumer = new SessionConsumer(request, prefetch, this, adapter.session.memory);
  }

  abstract subscribed(): void;
  abstract wake(): void;
  abstract ended(error: Error | null): void;

  /** As in pika, there is no limit. */
  defaultPrefetch(): number {
    return 0;
  }

  /** pika takes the broker's cancel as a quiet end. With recovery, no consumer ends quietly. */
  protected isQuiet(error: Error): boolean {
    return error instanceof ConsumerCancelled && this.adapter.recovery === null;
  }
}

/** The user's code. */
export interface Callbacks {
  message(delivery: Delivery): unknown;
  /** If `error` is the broker's cancel, runs the cancel callbacks. Returns whether there are any. */
  cancelled(error: Error): boolean;
}

/** A consumer from `basic_consume`. Each delivery is one event, which keeps them in wire order. */
export class CallbackSink extends BlockingSink implements PendingEvent {
  constructor(
    adapter: BlockingAdapter,
    channel: SessionChannel,
    request: Basic.Consume,
    prefetch: number | null,
    private readonly callbacks: Callbacks,
    /** The channel's callback consumers that `start_consuming()` waits for. */
    private readonly running: Set<CallbackSink>,
  ) {
    super(adapter, channel, request, prefetch);
  }

  subscribed(): void {
    this.running.add(this);
    this.adapter.dispatcher.callbackConsumers++;
  }

  wake(): void {
    this.adapter.dispatcher.add(this);
  }

  run(): boolean {
    const delivery = this.channel.consumers.take(this.consumer);
    if (delivery === undefined) return false;
    runCallback(() => this.callbacks.message(delivery));
    return true;
  }

  /** The next pumping call throws the error, unless some call has by then. */
  ended(error: Error | null): void {
    const { dispatcher, session } = this.adapter;
    if (!this.running.has(this)) return;
    dispatcher.callbackConsumers--;
    if (error instanceof ConsumerCancelled) {
      dispatcher.add({ run: () => this.reportCancel(error) });
      return;
    }
    this.running.delete(this);
    if (error === null) return;
    this.failure = error;
    session.deferred.defer(error, this.channel);
    const run = (): boolean => {
      if (session.deferred.isPending(error)) throw error;
      return false;
    };
    dispatcher.add({ run });
  }

  private reportCancel(error: Error): boolean {
    this.running.delete(this);
    if (this.channel.closedByUser) return false;
    if (this.callbacks.cancelled(error) || this.isQuiet(error)) return true;
    throw error;
  }
}

/** The consumer behind `consume()`. It outlives a `break`, and a later loop takes it up again. */
export class LoopSink extends BlockingSink {
  subscribed(): void {
    // The loop looks at the consumer itself.
  }

  wake(): void {
    // The loop looks at the consumer itself.
  }

  ended(error: Error | null): void {
    if (error !== null && !this.isQuiet(error)) this.failure = error;
  }

  /** Waits for a message. Returns `null` when `seconds` have passed, and `undefined` at the end. */
  next(seconds: number): Delivery | null | undefined {
    const { adapter, consumer } = this;
    const isOver = (): boolean => consumer.hasNext || !consumer.isEstablished;
    if (!isOver()) adapter.dispatcher.pump(isOver, adapter.now() + seconds * 1000, true);
    if (!isOver()) return null;
    const delivery = this.channel.consumers.take(consumer);
    if (delivery !== undefined) return delivery;
    adapter.flush();
    const { failure } = this;
    this.failure = null;
    if (failure !== null) throw failure;
    return undefined;
  }
}
