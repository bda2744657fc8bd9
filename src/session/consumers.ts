import {
  ConnectionClosedByBroker,
  ConsumerCancelled,
  DuplicateConsumerTag,
} from '../base/exceptions.js';
import { NOBODY, type Caller, type Waiter } from '../base/waiter.js';
import { amend } from '../codec/method.js';
import { Basic } from '../codec/spec.js';
import type { Settlement } from '../protocol/ack-ledger.js';
import type { ChannelCore, Reply } from '../protocol/channel-core.js';
import { isTemporary } from '../protocol/refusals.js';
import type { SessionConsumer, Delivery, Subscription } from './consumer.js';
import type { Deliveries } from './deliveries.js';
import type { QueueTypes } from './queue-types.js';
import type { Recovery } from './recovery/recovery.js';
import type { LostConsumer } from './recovery/resubscribe.js';
import type { Requests } from './requests.js';
import type { ScriptRunner } from './scratch-channel.js';

/** After this many closes in a row that return its messages, with no ack between, a consumer ends. */
const MAX_STRIKES = 3;

/** What consumers need of the session. */
export interface ConsumersHost extends ScriptRunner {
  readonly recovery: Recovery | null;
  readonly queueTypes: QueueTypes;
  now(): number;
}

/** What consumers need of their channel. */
export interface ConsumingChannel {
  readonly core: ChannelCore | null;
  /** Subscribes the consumers that the broker lacks, and sends what can be sent. */
  advance(): void;
  /** Closes the instance and opens another. Returns `false` if that cannot be done unnoticed. */
  restart(done: () => void): boolean;
}

/** The consumers of one channel: subscribing, stopping, and what happens when the broker does. */
export class Consumers {
  /** By the tag that the user holds. */
  private readonly byTag = new Map<string, SessionConsumer>();
  /** By the tag on the wire, for the current instance of the channel. */
  private readonly onWire = new Map<string, SessionConsumer>();
  /** Whether a consumer may be in the state `unsubscribed`, which spares a search. */
  private someAreUnsubscribed = false;

  constructor(
    private readonly host: ConsumersHost,
    private readonly channel: ConsumingChannel,
    private readonly requests: Requests,
    private readonly deliveries: Deliveries,
  ) {
    deliveries.onHeld = (): void => this.all.forEach((consumer) => this.cancelIfDue(consumer));
  }

  get all(): SessionConsumer[] {
    return [...this.byTag.values()];
  }

  withTag(tag: string): SessionConsumer | undefined {
    return this.byTag.get(tag);
  }

  /** Whether any consumer needs the channel to be open. */
  get needChannel(): boolean {
    return this.all.some((consumer) => consumer.isEstablished);
  }

  // Subscribing

  add(consumer: SessionConsumer, caller: Caller<undefined>): void {
    for (const other of this.byTag.values()) this.cancelIfDue(other, true);
    if (this.byTag.has(consumer.tag)) {
      throw new DuplicateConsumerTag(`This channel already has a consumer '${consumer.tag}'`);
    }
    this.byTag.set(consumer.tag, consumer);
    this.deliveries.consumers.add(consumer);
    const { requests, host } = this;
    const named = (): Basic.Consume => requests.withQueueName(consumer.consume);
    const seeksEnd = this.streamEndFinder(consumer);
    requests.submit({
      caller,
      mustWait: (core) => !!host.recovery?.holdsRequest(named()) || seeksEnd(named(), core),
      send: (core, waiter) => {
        if (consumer.state.kind !== 'queued') {
          caller.resolve(undefined);
          return;
        }
        consumer.consume = named();
        consumer.kind.subscribing(consumer.consume, host.queueTypes);
        const subscription = this.subscribe(core, consumer, waiter);
        consumer.move('subscribe', { kind: 'subscribing', subscription });
      },
      answered: () => {
        const { state } = consumer;
        if (state.kind === 'subscribing') {
          consumer.move('accepted', { kind: 'active', subscription: state.subscription });
          consumer.sink.subscribed();
        }
        if (caller.done) this.cancel(consumer, () => undefined);
        caller.resolve(undefined);
      },
      dropped: () => void this.end(consumer, null),
    });
  }

  /** Subscribes the consumers that the broker has lost. */
  resubscribe(core: ChannelCore): void {
    if (!this.someAreUnsubscribed) return;
    this.someAreUnsubscribed = false;
    for (const consumer of this.all) {
      if (consumer.state.kind !== 'unsubscribed') continue;
      const subscription = this.subscribe(core, consumer, {
        resolve: () => this.host.recovery?.resubscriber.succeeded(consumer),
        // A refusal closes the channel, and is handled there. This is for a frame that is too large.
        reject: (error) => void (core.isClosed || this.end(consumer, error)),
      });
      if (consumer.isWanted) consumer.move('resubscribe', { kind: 'active', subscription });
    }
  }

  private subscribe(
    core: ChannelCore,
    consumer: SessionConsumer,
    waiter: Waiter<Reply>,
  ): Subscription {
    const { consume, position } = consumer;
    const { prefetch } = this.requests;
    const topology = this.host.recovery?.topology;
    if (consume.no_ack) consumer.prefetch = 0;
    else {
      consumer.prefetch ??= prefetch.chosen ?? consumer.sink.defaultPrefetch();
      prefetch.apply(core, consumer.prefetch);
    }
    const now = this.host.now();
    const tag = core.unusedConsumerTag(consumer.tag);
    const resumed = consumer.kind.isStream ? position.resume(consume, now) : consume;
    const request = amend(topology?.translate(resumed) ?? resumed, { consumer_tag: tag });
    this.onWire.set(tag, consumer);
    core.request(request, {
      resolve: (reply) => {
        position.subscribed(now);
        if (consumer.state.kind !== 'ended') topology?.consumerAdded(consume.queue, consumer);
        waiter.resolve(reply);
      },
      reject: (error) => waiter.reject(error),
    });
    return { core, tag };
  }

  /** Returns a test that holds a subscription back until the end of its stream has been found. */
  private streamEndFinder(
    consumer: SessionConsumer,
  ): (consume: Basic.Consume, core: ChannelCore) => boolean {
    const { host } = this;
    let seekingOn: ChannelCore | null = null;
    let isFound = host.recovery === null || !consumer.position.startsAtEnd;
    return (consume, core) => {
      if (isFound || !host.queueTypes.readsStream(consume)) return false;
      if (seekingOn === core) return true;
      seekingOn = core;
      host.run(
        (seen) => consumer.position.findEnd(consume.queue, seen),
        () => {
          isFound = true;
          this.channel.advance();
        },
      );
      return true;
    };
  }

  // Receiving

  delivered(core: ChannelCore, delivery: Delivery): void {
    const method = delivery[0];
    const tag = method.delivery_tag;
    const consumer = this.onWire.get(method.consumer_tag);
    if (consumer?.consume.no_ack) this.deliveries.madeProgress(core);
    else core.acks.expect(tag);
    if (consumer === undefined) {
      core.acks.giveBack(tag, 'nack');
      return;
    }
    method.consumer_tag = consumer.tag;
    consumer.push(delivery, core.acks);
    if (consumer.kind.received(consumer.consume, delivery[1], this.host.queueTypes)) {
      this.wakeAfterAsking(consumer);
    }
    consumer.sink.wake();
  }

  private wakeAfterAsking({ kind, backlog, sink }: SessionConsumer): void {
    kind.afterAsking(() => {
      for (let left = backlog.length; left > 0; left--) sink.wake();
    });
  }

  /** Returns the next message for the user. A failing consumer ends once it has no more. */
  take(consumer: SessionConsumer): Delivery | undefined {
    const delivery = consumer.take();
    if (delivery !== undefined) return delivery;
    const { state } = consumer;
    if (state.kind === 'failing' && consumer.backlog.length === 0) this.end(consumer, state.error);
    return undefined;
  }

  /** User code is done with a message. */
  finished(consumer: SessionConsumer, tag: number): void {
    consumer.finished(tag);
    const { state } = consumer;
    if (state.kind === 'active' || consumer.sink.isBusy) return;
    if (state.kind === 'ended') this.deliveries.consumers.delete(consumer);
    else this.cancelIfDue(consumer);
  }

  /** Whether the broker will send a consumer nothing more until it settles something. */
  isWindowFull(consumer: SessionConsumer): boolean {
    const { prefetch, state } = consumer;
    if (state.kind !== 'active' || !prefetch) return false;
    return consumer.unackedTags(state.subscription.core.acks).length >= prefetch;
  }

  // Stopping

  /** Stops handing messages over, and holds acks back so that the broker sends no more. */
  beginStop(consumer: SessionConsumer, cancelAfter: { tag: number | null } | null = null): void {
    if (!consumer.isEstablished && consumer.state.kind !== 'failing') return;
    consumer.move('stop', { kind: 'stopping', subscription: consumer.subscription, cancelAfter });
    this.deliveries.hold(this.unacked(consumer));
    consumer.sink.wake();
  }

  /** Gives a message back to its queue: now, or after the cancel if the consumer is stopping. */
  giveBack(consumer: SessionConsumer, tag: number, how: Settlement): void {
    const { kind } = consumer.state;
    if (kind === 'stopping' || kind === 'cancelling') this.deliveries.giveBackLater(tag, how);
    else this.deliveries.giveBack(consumer, tag, how);
  }

  /**
   * Ends a consumer and requeues its backlog. `done` gets the backlog instead if it needed no ack.
   *
   * A single active consumer's successor starts at the cancel. So that one is cancelled only when
   * its user code has finished. Where it can be, its channel is restarted instead, which
   * returns its messages ahead of the rest.
   */
  cancel(consumer: SessionConsumer, done: (unhandled: Delivery[]) => void): void {
    const { state, subscription } = consumer;
    if (state.kind === 'cancelling') {
      state.waiters.push(done);
      return;
    }
    if (subscription === null || subscription.core !== this.channel.core) {
      consumer.kind.afterAsking(() => done(this.end(consumer, null)));
      return;
    }
    if (consumer.kind.isSingleActive && consumer.sink.isBusy) {
      this.beginStop(consumer, { tag: null });
      done([]);
      return;
    }
    const waiters = [done];
    const gone = (): void =>
      consumer.kind.afterAsking(() => {
        const unhandled = this.end(consumer, null);
        for (const waiter of waiters) waiter(unhandled);
      });
    const restarts =
      consumer.kind.isSingleActive && this.shouldRestart(consumer, subscription.core);
    consumer.move('cancel', { kind: 'cancelling', waiters });
    consumer.sink.wake();
    if (restarts && this.channel.restart(gone)) return;
    subscription.core.request(new Basic.Cancel(subscription.tag, false), {
      resolve: gone,
      reject: gone,
    });
  }

  /**
   * Cancels the channel's only consumer, and then nacks all that is unsettled, oldest first. The
   * caller must know that no other consumer would take over between the two and break an order.
   *
   * A quorum queue itself returns what was on its way at the cancel, and that would pass the nacked
   * messages. So those are fetched first, until the channel holds `window` messages.
   */
  cancelAndReturn(window: number, done: () => void): void {
    const [consumer] = this.all;
    if (consumer === undefined) this.channel.core?.acks.nackAll();
    const subscription = consumer?.subscription;
    if (!subscription || subscription.core !== this.channel.core) return done();
    const { core, tag } = subscription;
    const waiters: ((unhandled: Delivery[]) => void)[] = [done];
    const fetched: number[] = [];
    const gone = (): void => {
      consumer.takeBacklog();
      this.deliveries.releaseForClose();
      if (core === this.channel.core) {
        core.acks.nackAll((fetched[0] ?? Infinity) - 1);
        // One nack keeps the order only among the messages of one consumer, or of one get.
        for (const one of fetched) core.acks.giveBack(one, 'nack');
      }
      this.end(consumer, null);
      for (const waiter of waiters) waiter([]);
    };
    const fetchNext = (reply: Reply): void => {
      const got = Array.isArray(reply) ? reply[0] : null;
      if (got !== null) fetched.push(got.delivery_tag);
      const mayBeMore = got?.redelivered ?? reply instanceof Basic.CancelOk;
      if (!mayBeMore || core.acks.openCount >= window) return gone();
      core.request(new Basic.Get(0, consumer.consume.queue), { resolve: fetchNext, reject: gone });
    };
    consumer.move('cancel', { kind: 'cancelling', waiters });
    core.request(new Basic.Cancel(tag, false), { resolve: fetchNext, reject: gone });
  }

  /**
   * Cancels a single active consumer once the user has settled `tag`, or else the successor would
   * pass that message. Starting another consumer on the channel, or closing it, ends the wait.
   * Returns `false`, and does nothing, if there is no reason to wait.
   */
  cancelOnceSettled(consumer: SessionConsumer, tag: number): boolean {
    const waits = consumer.kind.isSingleActive && this.deliveries.mayHold(tag);
    if (waits) this.beginStop(consumer, { tag });
    return waits;
  }

  private cancelIfDue(consumer: SessionConsumer, evenIfUnsettled = false): void {
    const { state, sink } = consumer;
    if (state.kind !== 'stopping' || state.cancelAfter === null || sink.isBusy) return;
    const { tag } = state.cancelAfter;
    if (evenIfUnsettled || tag === null || !this.deliveries.isOpen(tag)) {
      this.cancel(consumer, () => undefined);
    }
  }

  /**
   * The channel is about to close. That ends its consumers and returns their messages in one step,
   * so no successor can get newer messages first. A consumer is cancelled beforehand only if it
   * holds nothing and the broker would otherwise send it more.
   */
  stopForClose(): void {
    for (const consumer of this.all) {
      this.beginStop(consumer);
      const holdsMessages = this.unacked(consumer).some((tag) => this.deliveries.mayGoBack(tag));
      const needsCancel =
        consumer.consume.no_ack || (!holdsMessages && this.hasAcksToSend(consumer));
      if (needsCancel || consumer.state.kind !== 'stopping') this.cancel(consumer, () => undefined);
    }
  }

  endAll(error: Error | null): void {
    for (const consumer of this.all) {
      this.end(consumer, error);
      consumer.kind.abandon();
    }
  }

  /** Whether a restart of the channel can stand in for a consumer's cancel, and is better. */
  private shouldRestart(consumer: SessionConsumer, core: ChannelCore): boolean {
    const unacked = this.unacked(consumer);
    const held = unacked.filter((tag) => !core.acks.isOpen(tag));
    const returning =
      consumer.backlog.length + unacked.filter((tag) => this.deliveries.isGoingBack(tag)).length;
    const harmsNothing = this.byTag.size === 1 && core.acks.openCount === returning + held.length;
    if (!harmsNothing || consumer.consume.no_ack) return false;
    return unacked.some((tag) => this.deliveries.mayGoBack(tag)) || !this.hasAcksToSend(consumer);
  }

  /** Whether acks of a consumer are held or unwritten, so that they can follow its cancel. */
  private hasAcksToSend(consumer: SessionConsumer): boolean {
    const isHeld = (tag: number): boolean => !this.deliveries.mayGoBack(tag);
    return !!this.channel.core?.acks.hasUnsentAcks || this.unacked(consumer).some(isHeld);
  }

  private unacked(consumer: SessionConsumer): readonly number[] {
    const { core } = this.channel;
    return core === null ? [] : consumer.unackedTags(core.acks);
  }

  /** Ends a consumer that the broker no longer has. Returns the backlog if it needed no ack. */
  private end(consumer: SessionConsumer, error: Error | null): Delivery[] {
    const { state, isEstablished } = consumer;
    if (state.kind === 'ended') return [];
    consumer.move('end', { kind: 'ended' });
    // A consumer that was refused for its tag is not the one that has the tag.
    if (this.byTag.get(consumer.tag) === consumer) this.byTag.delete(consumer.tag);
    this.forgetOnWire(consumer);
    if (!consumer.sink.isBusy) this.deliveries.consumers.delete(consumer);
    if (state.kind !== 'queued') this.host.queueTypes.autoDelete.delete(consumer.consume.queue);
    this.host.recovery?.topology.consumerRemoved(consumer.consume.queue, consumer);
    const unhandled = this.returnBacklog(consumer);
    this.deliveries.release(this.unacked(consumer));
    consumer.sink.ended(isEstablished || state.kind === 'failing' ? error : null);
    return unhandled;
  }

  private forgetOnWire(consumer: SessionConsumer): void {
    if (this.onWire.get(consumer.tag) === consumer) this.onWire.delete(consumer.tag);
    else for (const [tag, other] of this.onWire) if (other === consumer) this.onWire.delete(tag);
  }

  /** Gives back, oldest first, what a consumer will not handle. What needed no ack is returned. */
  private returnBacklog(consumer: SessionConsumer): Delivery[] {
    if (consumer.consume.no_ack) return consumer.takeBacklog();
    this.deliveries.giveBackAll(consumer, this.unacked(consumer));
    return [];
  }

  // Losing a subscription

  cancelledByBroker(core: ChannelCore, { consumer_tag }: Basic.Cancel): void {
    const consumer = this.onWire.get(consumer_tag);
    if (consumer?.state.kind !== 'active') return;
    this.unsubscribe(consumer, { core, tag: consumer_tag });
    const { holder } = consumer.sink;
    if (holder !== undefined) holder.cancelledByBroker();
    else for (const tag of this.unacked(consumer)) this.deliveries.takeBack(tag);
    consumer.move('queue unavailable', { kind: 'waiting' });
    const { recovery } = this.host;
    if (recovery === null) this.fail(consumer, cancelledError(consumer));
    else recovery.resubscriber.cancelled(this.lost(consumer));
  }

  /** The connection is gone. Unless the broker said so, it may keep the consumers for a while. */
  connectionLost(error: Error): void {
    if (error instanceof ConnectionClosedByBroker) return;
    for (const consumer of this.all) {
      const { consume, kind, sink, state } = consumer;
      const wasOnWire = !['queued', 'waiting', 'unsubscribed'].includes(state.kind);
      if (wasOnWire && sink.holder?.needsOrder && !kind.keepsOrder) {
        this.host.recovery?.oldConsumers.add(consume.queue, this.unacked(consumer).length > 0);
      }
    }
  }

  /** The channel's instance is gone. */
  channelLost(error: Error): void {
    for (const { sink } of this.deliveries.consumers) sink.holder?.channelLost(error);
    this.onWire.clear();
    this.someAreUnsubscribed = true;
    for (const consumer of this.byTag.values()) {
      const { kind } = consumer.state;
      if (kind === 'active') consumer.move('channel lost', { kind: 'unsubscribed' });
      else if (kind === 'subscribing') consumer.move('repeat call', { kind: 'queued' });
      else this.cancelIfDue(consumer);
      consumer.kind.channelLost();
    }
  }

  /** Returns the consumers to bring back on a new connection. They wait until recovery says so. */
  awaitRecovery(): LostConsumer[] {
    const established = this.all.filter((consumer) => consumer.isEstablished);
    for (const consumer of established) {
      if (consumer.state.kind !== 'waiting')
        consumer.move('queue unavailable', { kind: 'waiting' });
    }
    return established.map((consumer) => this.lost(consumer));
  }

  /** Returns the established consumer that `consume` tried to subscribe again. */
  resubscribedBy(consume: Basic.Consume): SessionConsumer | undefined {
    const consumer = this.onWire.get(consume.consumer_tag);
    return consumer?.isEstablished ? consumer : undefined;
  }

  /** The broker has refused to take a consumer back. */
  refused(consumer: SessionConsumer, error: Error): void {
    consumer.move('queue unavailable', { kind: 'waiting' });
    this.host.recovery?.resubscriber.refused(this.lost(consumer), error);
  }

  /**
   * The broker has closed the channel, which requeued the messages of `holders`. Each close counts
   * towards those messages' delivery limit, so a consumer gets only a few in a row. Returns the
   * highest count among the consumers.
   */
  countStrikes(error: Error, holders: SessionConsumer[], publishWasRefused: boolean): number {
    const progress = this.deliveries.takeProgress();
    const mayHaveLostAck = progress === 'in doubt' && publishWasRefused;
    if (progress !== 'none' && !mayHaveLostAck) this.clearStrikes();
    let most = 0;
    for (const consumer of isTemporary(error) ? [] : this.all) {
      if (holders.includes(consumer) || (mayHaveLostAck && consumer.hasHadMessage)) {
        if (++consumer.strikes >= MAX_STRIKES) this.fail(consumer, error);
      }
      most = Math.max(most, consumer.strikes);
    }
    return most;
  }

  clearStrikes(): void {
    for (const consumer of this.all) consumer.strikes = 0;
  }

  /** Has a consumer end with `error`, once it has handed over its backlog. */
  fail(consumer: SessionConsumer, error: Error): void {
    if (!consumer.isEstablished) return;
    const { subscription } = consumer;
    if (subscription !== null) this.unsubscribe(consumer, subscription);
    consumer.move('fail', { kind: 'failing', error });
    if (consumer.backlog.length === 0) this.end(consumer, error);
    else consumer.sink.wake();
  }

  /** Cancels without waiting. RabbitMQ 4.3 needs that even for a consumer that it has cancelled. */
  private unsubscribe(consumer: SessionConsumer, { core, tag }: Subscription): void {
    const forget = (): void => void (this.onWire.get(tag) === consumer && this.onWire.delete(tag));
    core.request(new Basic.Cancel(tag, false), { ...NOBODY, resolve: forget });
  }

  private lost(consumer: SessionConsumer): LostConsumer {
    return {
      consumer,
      fail: (error) => this.fail(consumer, error),
      cancelled: (cause) => this.fail(consumer, cancelledError(consumer, cause)),
      resubscribe: () =>
        consumer.kind.afterAsking(() => {
          if (consumer.state.kind !== 'waiting') return;
          if (!consumer.consume.no_ack) this.returnBacklog(consumer);
          consumer.move('queue available', { kind: 'unsubscribed' });
          this.someAreUnsubscribed = true;
          this.channel.advance();
        }),
    };
  }
}

function cancelledError({ tag, consume }: SessionConsumer, cause?: Error): ConsumerCancelled {
  return new ConsumerCancelled(
    `The broker cancelled consumer '${tag}' of queue '${consume.queue}': ` +
      (cause?.message ?? 'the queue was deleted or went down, or an ack took too long'),
    cause && { cause },
  );
}
