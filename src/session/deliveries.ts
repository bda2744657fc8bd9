import type { AckLedger, Settlement } from '../protocol/ack-ledger.js';
import type { ChannelCore, Counters } from '../protocol/channel-core.js';
import type { SessionConsumer, Delivery } from './consumer.js';
import { noCaller, type SendingChannel } from './send-queue.js';
import type { Transaction } from './transaction.js';

/** Milliseconds after which an ack has been taken, if the broker has not closed the channel. */
const ACK_TAKEN_AFTER = 1000;

/** What settling needs of the session. */
export interface DeliveriesHost {
  readonly counters: Counters;
  now(): number;
}

/** What is known about an unacked delivery. Most deliveries never need one. */
class DeliveryRecord {
  /** Whether its consumer is stopping, which keeps the user's settlement off the wire. */
  isHeld = false;
  /** The user's settlement, while it is held. */
  settlement: { readonly how: Settlement; readonly requeue: boolean } | null = null;
  /** How to give it back once its consumer is gone. Any sooner, it would come straight back. */
  giveBack: Settlement | null = null;
  /** Who wants to hear when it is taken back, or `null` if it has been. */
  watchers: (() => void)[] | null = [];
}

/** Acks, nacks and rejects the deliveries of one channel, for the user and for the library. */
export class Deliveries {
  /** The channel's consumers, and those that have ended while their user code still runs. */
  readonly consumers = new Set<SessionConsumer>();
  /** By tag. A record ends when a settlement is sent, or with the channel's instance. */
  private readonly records = new Map<number, DeliveryRecord>();
  /** Called when the user makes a settlement that is held. */
  onHeld: (() => void) | null = null;
  /** The time after which we assume that the broker has processed an ack on this instance. */
  private progressAt = Infinity;

  constructor(
    private readonly host: DeliveriesHost,
    private readonly channel: SendingChannel,
    private readonly transaction: Transaction,
  ) {}

  /** Whether the program can still settle a delivery. */
  isOpen(tag: number): boolean {
    return this.channel.core?.acks.isOpen(tag) ?? false;
  }

  /** The user's settlement. Returns `false`, and sends nothing, if the delivery was taken back. */
  settle(tag: number, settlement: Settlement, multiple: boolean, requeue: boolean): boolean {
    const { core } = this.channel;
    const isPlainAck =
      settlement === 'ack' && !multiple && !this.transaction.isOn && !this.isHeld(tag);
    if (isPlainAck && core?.acks.settle(tag, 'ack', false)) {
      this.settled(core, tag, 'ack', false);
      return true;
    }
    const tags = core?.acks.covered(tag, multiple ? this.unseen(tag) : null);
    if (!core || !tags) {
      for (const consumer of this.consumers) consumer.settledTooLate(tag);
      this.transaction.missed();
      return false;
    }
    if (this.transaction.isOn) this.settleInTransaction(core, tags, settlement, requeue);
    else for (const one of tags) this.settleUnlessHeld(core, one, settlement, requeue);
    return true;
  }

  /** Acks a delivery for `auto_ack`. The user has no say in that, so a rollback does not undo it. */
  autoAck(tag: number): void {
    const { core } = this.channel;
    if (core === null) return;
    core.acks.giveBack(tag, 'ack');
    this.settled(core, tag, 'ack', false);
  }

  /** Returns a consumer's delivery to its queue, unless it has been settled or taken back. */
  giveBack(consumer: SessionConsumer, tag: number, how: Settlement): void {
    // A stream keeps its messages anyway, and up to RabbitMQ 3.12 a nack closes the connection.
    // If the queue may be one, the message stays unacked, and goes back when the channel closes.
    const { isStream, mayRequeue } = consumer.kind;
    if (isStream || mayRequeue) this.channel.core?.acks.giveBack(tag, isStream ? 'ack' : how);
    this.takeBack(tag);
  }

  /** Has a delivery given back by {@link giveBackAll}. */
  giveBackLater(tag: number, how: Settlement): void {
    if (this.isOpen(tag)) this.recordOf(tag).giveBack = how;
  }

  /** Whether a delivery waits to be given back. */
  isGoingBack(tag: number): boolean {
    return !!this.records.get(tag)?.giveBack;
  }

  /** Gives back, oldest first, a consumer's backlog and what it has left for later. */
  giveBackAll(consumer: SessionConsumer, unacked: readonly number[]): void {
    const backlogStart = consumer.takeBacklog()[0]?.[0].delivery_tag ?? Infinity;
    for (const tag of unacked) {
      const how = tag >= backlogStart ? 'nack' : this.records.get(tag)?.giveBack;
      if (how) this.giveBack(consumer, tag, how);
    }
  }

  /** Whether a settlement is still to come, and can be held. In a transaction it would miss its commit. */
  mayHold(tag: number): boolean {
    return !this.transaction.isOn && this.isOpen(tag);
  }

  /** Keeps the user's settlements of `tags` off the wire, so that the broker sends no more. */
  hold(tags: readonly number[]): void {
    for (const tag of tags) if (this.mayHold(tag)) this.recordOf(tag).isHeld = true;
  }

  /** Whether a delivery is unsettled, or its held settlement will requeue it. */
  mayGoBack(tag: number): boolean {
    return this.isOpen(tag) || this.records.get(tag)?.settlement?.requeue === true;
  }

  /** Ends the hold on `tags`, and sends the settlements that have been made. */
  release(tags: readonly number[]): void {
    const { core } = this.channel;
    for (const tag of tags) {
      const record = this.records.get(tag);
      if (record === undefined) continue;
      const { settlement } = record;
      record.isHeld = false;
      if (settlement && core?.acks.release(tag)) {
        this.send(core, tag, settlement.how, settlement.requeue);
      }
    }
  }

  /** Sends the held settlements ahead of a close. The close itself requeues, and in order. */
  releaseForClose(): void {
    this.release([...this.records.keys()].filter((tag) => !this.mayGoBack(tag)));
  }

  /** Calls `takenBack` if the delivery is taken back before it is settled. Returns `false` if it has been. */
  watch(tag: number, takenBack: () => void): boolean {
    return this.isOpen(tag) && this.recordOf(tag).watchers?.push(takenBack) !== undefined;
  }

  /** Whether a delivery that the program has not settled is no longer its to finish. */
  isTakenBack(tag: number): boolean {
    return !this.isOpen(tag) || this.records.get(tag)?.watchers === null;
  }

  /** Tells the watchers of a delivery that finishing it is of no use. */
  takeBack(tag: number): void {
    const record = this.isOpen(tag) ? this.recordOf(tag) : this.records.get(tag);
    if (record === undefined) return;
    for (const takenBack of record.watchers ?? []) takenBack();
    record.watchers = null;
    if (!this.isOpen(tag) && record.settlement === null) this.records.delete(tag);
  }

  /** The broker is taking back every delivery. Returns the consumers that had unacked ones. */
  revoke(acks: AckLedger): SessionConsumer[] {
    for (const tag of this.records.keys()) this.takeBack(tag);
    this.records.clear();
    return [...this.consumers].filter((consumer) => consumer.revoke(acks));
  }

  /** Notes that a delivery was acked or dropped, or needed no ack. */
  madeProgress(core: ChannelCore): void {
    if (this.progressAt !== Infinity) return;
    // The broker throws away an ack that follows a publish which it refuses.
    const isInDoubt = core.unconfirmed > 0 || core.unanswered > 0;
    this.progressAt = isInDoubt ? this.host.now() + ACK_TAKEN_AFTER : 0;
  }

  /** Returns whether the broker has taken an ack since the last call, or may have dropped one. */
  takeProgress(): 'acked' | 'in doubt' | 'none' {
    const { progressAt } = this;
    this.progressAt = Infinity;
    if (progressAt === Infinity) return 'none';
    return this.host.now() >= progressAt ? 'acked' : 'in doubt';
  }

  private recordOf(tag: number): DeliveryRecord {
    let record = this.records.get(tag);
    if (record === undefined) this.records.set(tag, (record = new DeliveryRecord()));
    return record;
  }

  private isHeld(tag: number): boolean {
    return this.records.size > 0 && this.records.get(tag)?.isHeld === true;
  }

  private settleUnlessHeld(
    core: ChannelCore,
    tag: number,
    how: Settlement,
    requeue: boolean,
  ): void {
    if (this.isHeld(tag)) {
      core.acks.reserve(tag);
      const record = this.recordOf(tag);
      record.settlement = { how, requeue };
      record.watchers = [];
      this.onHeld?.();
    } else this.send(core, tag, how, requeue);
  }

  /** A settlement waits for earlier calls, or it could pass a commit and join the wrong transaction. */
  private settleInTransaction(
    core: ChannelCore,
    tags: number[],
    how: Settlement,
    requeue: boolean,
  ): void {
    const { transaction, channel } = this;
    const number = transaction.current;
    const run = (): void => {
      for (const tag of tags) {
        if (core.acks.release(tag) && this.send(core, tag, how, requeue)) transaction.grew(number);
        else transaction.missed(number);
      }
    };
    for (const tag of tags) core.acks.reserve(tag);
    if (channel.sendQueue.isEmpty) run();
    else channel.submit({ caller: noCaller(), size: 0, survivesTimeout: true, run });
  }

  private send(core: ChannelCore, tag: number, how: Settlement, requeue: boolean): boolean {
    const onWire = how !== 'ack' && this.isFromStream(tag) ? 'ack' : how;
    if (!core.acks.settle(tag, onWire, requeue)) return false;
    this.settled(core, tag, how, requeue);
    return true;
  }

  private settled(core: ChannelCore, tag: number, how: Settlement, requeue: boolean): void {
    const isTakenBack = this.records.size > 0 && this.records.get(tag)?.watchers === null;
    if (how === 'ack' && !isTakenBack) this.host.counters.acked++;
    if (!requeue) this.madeProgress(core);
    if (this.records.size > 0) this.records.delete(tag);
  }

  private isFromStream(tag: number): boolean {
    for (const consumer of this.consumers) {
      if (consumer.kind.isStream && consumer.wasSent(tag)) return true;
    }
    return false;
  }

  /** Returns the tags up to `through`, or all for 0, that the user has not been handed. */
  private unseen(through: number): Set<number> {
    const tags = new Set<number>();
    for (const { backlog, consume } of this.consumers) {
      if (consume.no_ack) continue;
      for (let index = 0; index < backlog.length; index++) {
        const tag = (backlog.at(index) as Delivery)[0].delivery_tag;
        if (through !== 0 && tag > through) break;
        tags.add(tag);
      }
    }
    return tags;
  }
}
