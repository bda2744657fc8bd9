import { doubled } from '../base/back-off.js';
import {
  AMQPConnectionError,
  AMQPError,
  ChannelClosedByBroker,
  ChannelClosedByClient,
  ChannelWrongStateError,
  PublishOutcomeUnknown,
} from '../base/exceptions.js';
import { isA, safely } from '../base/safely.js';
import { clearTimer, setTimer, type Timer } from '../base/timers.js';
import { isRecoverable } from '../protocol/refusals.js';
import type { Delivery } from '../session/consumer.js';
import { DONE, runSoon } from './async-adapter.js';
import type { Handler } from './runner.js';
import { Sink, type SinkPlan } from './sink.js';

/** Milliseconds before a failed message is tried again: at first, and at most. */
const FIRST_RETRY_DELAY = 100;
const LAST_RETRY_DELAY = 10_000;
/** With `on_error`, how many failed messages may wait out their delay without holding others up. */
const HEADROOM = 10;

/** The user's code. */
export interface Callbacks {
  readonly message: (delivery: Delivery) => unknown;
  readonly error: ((error: unknown, delivery: Delivery) => unknown) | null;
  /** If `error` is the broker's cancel, tells the cancel callbacks. Returns whether there are any. */
  cancelled(error: Error): boolean;
}

/** The consumer of `basic_consume`. Most of it is about what follows when a callback throws. */
export class CallbackSink extends Sink implements Handler<Delivery> {
  readonly handle: Callbacks['message'];
  /** What is to be done with failed messages when their delay is over. */
  private readonly delayed = new Map<() => void, Timer>();
  /** How many redelivered messages have failed since one has succeeded. */
  private failedRetries = 0;

  constructor(
    plan: SinkPlan,
    private readonly callbacks: Callbacks,
  ) {
    super(plan, 'callback');
    this.handle = callbacks.message;
  }

  /** Where the broker keeps an order, no message may pass one that has failed. */
  override defaultPrefetch(): number {
    const requeues = this.callbacks.error !== null && !this.autoAck;
    return super.defaultPrefetch() + (requeues && !this.consumer.kind.keepsOrder ? HEADROOM : 0);
  }

  override wake(): void {
    super.wake();
    if (this.delayed.size > 0 && this.isStopping) void DONE.then(() => this.endDelays());
  }

  start(delivery: Delivery): void {
    this.runner.call(this, delivery);
  }

  succeeded(delivery: Delivery): void {
    if (delivery[0].redelivered) this.failedRetries = 0;
    this.next(delivery);
  }

  failed(delivery: Delivery, error: unknown): void {
    const hook = this.callbacks.error;
    if (hook === null) {
      this.runner.handlerEnded(false);
      this.threwWithoutHook(error, delivery);
      return;
    }
    runSoon(() => hook(error, delivery)).then(
      () => {
        this.runner.handlerEnded(true);
        this.hookReturned(error, delivery);
      },
      (hookError: unknown) => {
        this.runner.handlerEnded(false);
        this.fail(hookError, delivery);
      },
    );
  }

  protected finish(error: Error | null): void {
    this.endDelays();
    if (error !== null && !this.callbacks.cancelled(error)) this.reportFailure(error);
  }

  /** Failed messages that wait out their delay fill the window too, for another reason. */
  protected override warnOfFullWindow(): void {
    if (this.delayed.size === 0) super.warnOfFullWindow();
    else if (this.delayed.size === this.consumer.prefetch) {
      super.warnOfFullWindow(
        'All of them keep failing, and wait to be requeued. Reject such messages in on_error, ' +
          'raise the prefetch, or use pika.Consumer, which parks them.',
      );
    }
  }

  private get retryDelay(): number {
    return doubled(FIRST_RETRY_DELAY, LAST_RETRY_DELAY, this.failedRetries);
  }

  private next(delivery: Delivery): void {
    this.release(delivery[0].delivery_tag);
    this.runner.pump();
  }

  /** The consumer stops, unless the fault was not the message's or the callback's. */
  private threwWithoutHook(error: unknown, delivery: Delivery): void {
    const { consumer, channel } = this;
    const tag = delivery[0].delivery_tag;
    const wasTakenBack = consumer.fateOf(tag) !== undefined;
    const isOpen = channel.deliveries.isOpen(tag);
    const isPassing =
      isRecoverable(error) || (wasTakenBack && isBystander(error) && this.adapter.session.recovers);
    if (channel.closedByUser && (wasTakenBack || isOpen) && isDueToClose(error))
      this.next(delivery);
    else if (!isPassing) this.fail(error, delivery);
    else if (this.autoAck || this.isStillOurs(tag)) {
      const message = safely(() => String((error as Error).message), 'it has failed');
      const { queue } = consumer.consume;
      this.adapter.warn(
        'PIKA_CALLBACK_RETRY',
        `A callback of queue '${queue}' will run again: ${message}`,
      );
      this.retryInPlace(error, delivery);
    } else if (wasTakenBack) this.next(delivery);
    // The callback has acked the message, so its work is lost unless the program hears of this.
    else this.fail(error, delivery);
  }

  private hookReturned(error: unknown, delivery: Delivery): void {
    const { consumer, channel } = this;
    const tag = delivery[0].delivery_tag;
    if (this.isStillOurs(tag) && (!consumer.kind.mayRequeue || isRecoverable(error))) {
      this.retryInPlace(error, delivery);
      return;
    }
    if (channel.deliveries.isOpen(tag))
      this.afterDelay(delivery, () => this.giveBack(tag, 'reject'));
    this.next(delivery);
    if (this.retryDelay === LAST_RETRY_DELAY && this.delayed.size > 0) this.warnOfFullWindow();
  }

  /** Whether a message is unsettled and will not come again by itself, as a stream's never does. */
  private isStillOurs(tag: number): boolean {
    const { consumer } = this;
    if (this.channel.deliveries.isOpen(tag)) return true;
    return consumer.kind.isStream && consumer.fateOf(tag) === 'taken back';
  }

  /** Runs the callback again after a delay. That keeps the order, and costs the message no delivery. */
  private retryInPlace(error: unknown, delivery: Delivery): void {
    const [method] = delivery;
    this.afterDelay(delivery, () => {
      if (this.consumer.isWanted && (this.autoAck || this.isStillOurs(method.delivery_tag))) {
        method.redelivered = true;
        this.start(delivery);
      } else if (this.autoAck) this.fail(error, delivery);
      else {
        this.giveBack(method.delivery_tag, 'nack');
        this.next(delivery);
      }
    });
  }

  /** Runs `action` after a delay that grows while retries fail, or at once if the consumer stops. */
  private afterDelay([{ redelivered }]: Delivery, action: () => void): void {
    if (!this.consumer.isWanted) {
      action();
      return;
    }
    if (redelivered) this.failedRetries++;
    const run = (): void => this.runner.continueWith(() => this.delayed.delete(action) && action());
    this.delayed.set(action, setTimer(run, redelivered ? this.retryDelay : FIRST_RETRY_DELAY));
  }

  private endDelays(): void {
    for (const [action, timer] of this.delayed) {
      clearTimer(timer);
      this.delayed.delete(action);
      action();
    }
  }

  /** A reject is for a message's own failure. It counts towards a delivery limit, where a nack may not. */
  private giveBack(tag: number, how: 'nack' | 'reject'): void {
    this.channel.consumers.giveBack(this.consumer, tag, how);
    this.adapter.send();
  }

  /** Stops the consumer. */
  private fail(error: unknown, delivery: Delivery): void {
    this.reportFailure(error);
    this.stop();
    this.giveBack(delivery[0].delivery_tag, 'reject');
    this.next(delivery);
  }
}

/** Whether a publish failed because the broker closed its channel over some other call. */
function isBystander(error: unknown): boolean {
  return isA(error, PublishOutcomeUnknown) && isA(error.cause, ChannelClosedByBroker);
}

/** Whether a call failed because the program had closed its channel or connection. */
function isDueToClose(error: unknown): boolean {
  const kinds = [ChannelWrongStateError, ChannelClosedByClient, AMQPConnectionError];
  if (!isA(error, AMQPError)) return false;
  return kinds.some((kind) => error instanceof kind || isA(error.cause, kind));
}
