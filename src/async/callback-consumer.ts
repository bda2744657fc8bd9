import { isThenable } from '../base/checks.js';
import { inCleanContext } from '../base/context.js';
import {
  AMQPConnectionError,
  AMQPError,
  ChannelClosedByBroker,
  ChannelClosedByClient,
  ChannelWrongStateError,
  PublishOutcomeUnknown,
} from '../base/exceptions.js';
import { clearTimer, nextTurn, setTimer, type Timer } from '../base/timers.js';
import type { Failure } from '../base/waiter.js';
import { isRecoverable } from '../protocol/refusals.js';
import type { Delivery } from '../session/consumer.js';
import { DONE, runSoon } from './async-adapter.js';
import { AsyncConsumer, type ConsumerPlan } from './async-consumer.js';
import { DRAIN_TIMEOUT } from './drain.js';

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

/** Runs a consumer's callbacks, `concurrency` at a time, and decides what follows when one throws. */
export class CallbackConsumer extends AsyncConsumer {
  readonly hasCallback = true;
  /** Starts true, so that no callback runs before `basic_consume` has given the user its tag. */
  private pumpIsPlanned = true;
  /** The first failure, and until it has been reported, the timer that limits how long it waits. */
  private failure: (Failure & { timer: Timer | null }) | null = null;
  /** What is to be done with failed messages when their delay is over. */
  private readonly delayed = new Map<() => void, Timer>();
  private retryDelay = FIRST_RETRY_DELAY;

  constructor(
    plan: ConsumerPlan,
    private readonly callbacks: Callbacks,
  ) {
    super(plan);
  }

  /** Where the broker keeps an order, no message may pass one that has failed. */
  override defaultPrefetch(): number {
    const { queueType, isSingleActive } = this.consumer;
    const requeues = this.callbacks.error !== null && !this.autoAck && queueType !== 'stream';
    return super.defaultPrefetch() + (requeues && !isSingleActive ? HEADROOM : 0);
  }

  override subscribed(): void {
    super.subscribed();
    nextTurn(this.pump);
  }

  channelEnded(): void {
    this.reportFailure();
  }

  protected resume(): void {
    if (this.pumpIsPlanned) return;
    this.pumpIsPlanned = true;
    void DONE.then(this.pump);
  }

  protected finish(error: Error | null): void {
    this.endDelays();
    if (error !== null && !this.callbacks.cancelled(error)) this.noteFailure(error);
    this.reportFailureWhenIdle();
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

  private readonly pump = (): void => {
    this.pumpIsPlanned = true;
    if (this.delayed.size > 0 && !this.consumer.isWanted) this.endDelays();
    while (this.running < this.concurrency) {
      if (this.stopsOnDrain && this.adapter.pumping.isHolding) {
        this.adapter.pumping.afterHold(this.pump);
        return;
      }
      if (this.consumer.backlog.length > 0 && this.adapter.turnIsOver()) {
        nextTurn(this.pump);
        return;
      }
      const delivery = this.take();
      if (delivery === undefined) break;
      this.handle(delivery);
    }
    this.pumpIsPlanned = false;
  };

  private handle(delivery: Delivery): void {
    let result: unknown;
    if (this.stopsOnDrain) this.adapter.pumping.callbackBegan();
    try {
      result = inCleanContext(this.callbacks.message, delivery);
    } catch (error) {
      this.threw(error, delivery);
      return;
    }
    if (isThenable(result)) this.follow(result, delivery);
    else this.succeeded(delivery);
  }

  /** This is apart from `handle`, so that a plain callback allocates no scope for these closures. */
  private follow(result: PromiseLike<unknown>, delivery: Delivery): void {
    result.then(
      () => this.succeeded(delivery),
      (error: unknown) => this.threw(error, delivery),
    );
  }

  private succeeded(delivery: Delivery): void {
    this.callbackEnded();
    this.adapter.pumping.callbackSucceeded();
    if (delivery[0].redelivered) this.retryDelay = FIRST_RETRY_DELAY;
    this.next(delivery);
  }

  /** A consumer of replies is left out, since a timer's callback may be waiting for it. */
  private callbackEnded(): void {
    if (this.stopsOnDrain) this.adapter.pumping.callbackEnded();
  }

  /** Frees the message's slot. */
  private next(delivery: Delivery): void {
    this.release(delivery[0].delivery_tag);
    if (this.failure !== null) this.reportFailureWhenIdle();
    if (!this.pumpIsPlanned) this.pump();
  }

  // When a callback throws

  private threw(error: unknown, delivery: Delivery): void {
    const hook = this.callbacks.error;
    if (hook === null) {
      this.callbackEnded();
      this.threwWithoutHook(error, delivery);
      return;
    }
    runSoon(() => hook(error, delivery))
      .finally(() => this.callbackEnded())
      .then(
        () => this.hookReturned(error, delivery),
        (hookError: unknown) => this.fail(hookError, delivery),
      );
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
      const { message } = error as Error;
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
    this.adapter.pumping.callbackSucceeded();
    const { consumer, channel } = this;
    const tag = delivery[0].delivery_tag;
    const mayBeStream = consumer.queueType === 'stream' || consumer.queueType === 'undecided';
    if (this.isStillOurs(tag) && (mayBeStream || isRecoverable(error))) {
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
    return consumer.queueType === 'stream' && consumer.fateOf(tag) === 'taken back';
  }

  /** Runs the callback again after a delay. That keeps the order, and costs the message no delivery. */
  private retryInPlace(error: unknown, delivery: Delivery): void {
    const [method] = delivery;
    this.afterDelay(delivery, () => {
      if (this.consumer.isWanted && (this.autoAck || this.isStillOurs(method.delivery_tag))) {
        method.redelivered = true;
        this.handle(delivery);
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
    if (redelivered) this.retryDelay = Math.min(this.retryDelay * 2, LAST_RETRY_DELAY);
    const run = (): void => void (this.delayed.delete(action) && action());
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
    this.noteFailure(error);
    this.stop();
    this.giveBack(delivery[0].delivery_tag, 'reject');
    this.next(delivery);
  }

  /** Of callbacks that fail together, the first gives the error. */
  private noteFailure(error: unknown): void {
    this.failure ??= { error, timer: setTimer(() => this.reportFailure(), DRAIN_TIMEOUT * 1000) };
  }

  /** What follows a failure is mostly a close or an exit, which would drop running callbacks' acks. */
  private reportFailureWhenIdle(): void {
    const canStillAck = this.running > 0 && this.channel.core !== null;
    if (this.consumer.state.kind === 'ended' && !canStillAck) this.reportFailure();
  }

  private reportFailure(): void {
    const { failure } = this;
    if (!failure?.timer) return;
    clearTimer(failure.timer);
    failure.timer = null;
    this.group.failed(failure);
  }
}

/** Whether a publish failed because the broker closed its channel over some other call. */
function isBystander(error: unknown): boolean {
  return error instanceof PublishOutcomeUnknown && error.cause instanceof ChannelClosedByBroker;
}

/** Whether a call failed because the program had closed its channel or connection. */
function isDueToClose(error: unknown): boolean {
  const kinds = [ChannelWrongStateError, ChannelClosedByClient, AMQPConnectionError];
  if (!(error instanceof AMQPError)) return false;
  return kinds.some((kind) => error instanceof kind || error.cause instanceof kind);
}
