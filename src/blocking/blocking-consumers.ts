import { ConsumerCancelled } from '../base/exceptions.js';
import { NOBODY } from '../base/waiter.js';
import { tracing } from '../client/tracing.js';
import type { Basic } from '../codec/spec.js';
import { Consumer, type ConsumerSink, type Delivery } from '../recovery/consumer.js';
import type { SessionChannel } from '../recovery/session-channel.js';
import type { BlockingLink } from './blocking-link.js';
import type { PendingEvent } from './dispatcher.js';
import { runCallback } from './user-code.js';

/** The user's code, and the channel's ear for how it goes. */
export interface Callbacks {
  message(delivery: Delivery): unknown;
  /** Runs the cancel callbacks, and gives whether there are any. */
  cancelled(method: Basic.Cancel): boolean;
  failed(error: Error): void;
}

/** pika takes the broker's cancel as a quiet end. With recovery, no consumer ends quietly. */
function isQuietCancel(link: BlockingLink, error: Error): boolean {
  return error instanceof ConsumerCancelled && link.recovery === null;
}

/** A consumer from `basic_consume`. Each delivery is one event, which keeps them in wire order. */
export class CallbackConsumer implements ConsumerSink, PendingEvent {
  readonly consumer: Consumer;

  constructor(
    private readonly link: BlockingLink,
    private readonly channel: SessionChannel,
    request: Basic.Consume,
    private readonly callbacks: Callbacks,
  ) {
    this.consumer = new Consumer(request, 0, this, link.session);
  }

  subscribed(): void {
    this.link.dispatcher.callbackConsumers++;
  }

  delivered(): void {
    this.link.dispatcher.add(this);
  }

  run(): boolean {
    const delivery = this.consumer.take();
    if (delivery === undefined) return false;
    const { tracer } = tracing;
    const { callbacks, consumer, link } = this;
    runCallback(() =>
      tracer === null
        ? callbacks.message(delivery)
        : tracer.process(link.place, consumer.consume.queue, delivery, () =>
            callbacks.message(delivery),
          ),
    );
    return true;
  }

  cancelled(method: Basic.Cancel, error: Error): void {
    const { link, consumer, callbacks } = this;
    const run = (): boolean => {
      if (consumer.state !== 'dropped') return false;
      this.channel.consumers.cancel(consumer, NOBODY);
      const isHeard = error instanceof ConsumerCancelled && callbacks.cancelled(method);
      if (isHeard || isQuietCancel(link, error)) return true;
      link.session.unreported.reported(error);
      throw error;
    };
    link.dispatcher.add({ run });
  }

  /** A pump throws the error, unless another call has by then: the loop would wait for ever. */
  ended(error: Error | null): void {
    const { dispatcher, session } = this.link;
    if (this.consumer.counted) dispatcher.callbackConsumers--;
    if (error === null) return;
    this.callbacks.failed(error);
    session.unreported.add(error, this.channel);
    const run = (): boolean => {
      if (!session.unreported.has(error)) return false;
      session.unreported.reported(error);
      throw error;
    };
    dispatcher.add({ run });
  }
}

/** The consumer behind `consume()`. It outlives a `break`, and a later loop takes it up again. */
export class GeneratorConsumer implements ConsumerSink {
  readonly consumer: Consumer;
  private failure: Error | null = null;

  constructor(
    private readonly link: BlockingLink,
    private readonly channel: SessionChannel,
    request: Basic.Consume,
  ) {
    this.consumer = new Consumer(request, 0, this, link.session);
  }

  delivered(): void {
    // The loop looks at the backlog itself.
  }

  cancelled(_method: Basic.Cancel, error: Error): void {
    if (!isQuietCancel(this.link, error)) this.failure = error;
  }

  ended(error: Error | null): void {
    this.failure ??= error;
  }

  /** Waits for a message. Gives `null` when `seconds` have passed, and `undefined` at the end. */
  next(seconds: number): Delivery | null | undefined {
    const { link, consumer } = this;
    const isOver = (): boolean =>
      consumer.backlog.length > 0 || !consumer.isActive || consumer.state === 'dropped';
    if (!isOver()) link.dispatcher.pump(isOver, link.now() + seconds * 1000, true);
    if (!isOver()) return null;
    const delivery = consumer.take();
    if (delivery !== undefined) return delivery;

    if (consumer.state === 'dropped') this.channel.consumers.cancel(consumer, NOBODY);
    link.flush();
    if (this.failure === null) return undefined;
    link.session.unreported.reported(this.failure);
    throw this.failure;
  }
}
