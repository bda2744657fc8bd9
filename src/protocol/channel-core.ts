import type { Buffer } from 'node:buffer';
import { ChannelClosedByClient, UnexpectedFrameError } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { NOBODY, type Waiter } from '../base/waiter.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import { ReturnedMessage } from '../codec/returned-message.js';
import { Basic, Channel, Confirm, Tx } from '../codec/spec.js';
import { AckLedger } from './ack-ledger.js';
import { ConfirmTracker } from './confirms.js';
import { ContentAssembler, type ContentListener, type ContentMethod } from './content.js';
import type { Outbox } from './outbox.js';
import { MAX_IN_FLIGHT, Snapshot, type Publication } from './publication.js';
import { channelRefusal, refusedIndex } from './refusals.js';

/** The answer to a request: a method, or for `basic.get` perhaps a whole message. */
export type Reply = AMQPMethod | [Basic.GetOk, BasicProperties, Buffer];

/** Who closed a channel. `publish` means the broker, when it refused a publish. */
export type ClosedBy = 'client' | 'broker' | 'publish' | 'connection';

/** What a channel reports. */
export interface ChannelListener {
  delivered(method: Basic.Deliver, properties: BasicProperties, body: Buffer): void;
  returned(message: ReturnedMessage): void;
  cancelled(method: Basic.Cancel): void;
  /** A request was answered, or confirms have come that calls may be waiting for. */
  progressed(): void;
  /** Comes once, before any waiter is rejected. `refused` is the request that the broker names. */
  closed(error: Error, by: ClosedBy, refused: AMQPMethod | null): void;
}

/** How many messages have been through each step. */
export class Counters {
  published = 0;
  confirmed = 0;
  delivered = 0;
  acked = 0;
}

/** What a channel needs of its connection. */
export interface ChannelHost {
  readonly outbox: Outbox;
  readonly unflushedAcks: AckLedger[];
  readonly counters: Counters;
  readonly where: string;
  /** The channel's number is free again. */
  release(channel: number): void;
  /** The broker has closed a channel, which may go on sending for a moment. */
  expectLateFrames(channel: number, consumerTags: Iterable<string>, awaitsAnswers: boolean): void;
}

/** One channel, from `channel.open` to its close. It never reopens. */
export class ChannelCore implements ContentListener {
  readonly acks: AckLedger;
  readonly content = new ContentAssembler(this);
  /**
   * How many publishes without confirms have had no reply from the broker after them. A reply to a
   * later request shows that the broker has read them, and has not refused them.
   */
  unanswered = 0;
  private state: 'opening' | 'open' | 'closing' | 'closed' = 'opening';
  /** How many of the unanswered publishes went out before the request that is on the wire. */
  private publishesBeforeRequest = 0;
  /** How many commits and pings await their answer. No publish may follow either. */
  private barriers = 0;
  /** The consumers that the broker has, and the tags that must not be used for another. */
  private readonly consumerTags = new Set<string>();
  private readonly cancelledTags = new Set<string>();
  /** Only the first is on the wire: replies carry nothing that says which request they answer. */
  private readonly requests = new Fifo<{ method: AMQPMethod; waiter: Waiter<Reply> }>();
  private confirms: ConfirmTracker | null = null;
  private closeSent = false;

  constructor(
    readonly number: number,
    tagOffset: number,
    private readonly host: ChannelHost,
    private readonly listener: ChannelListener,
    /** The consumer tags of earlier channels with this number. */
    private readonly oldTags?: ReadonlySet<string>,
  ) {
    this.acks = new AckLedger(number, tagOffset, host.outbox, host.unflushedAcks);
  }

  get outbox(): Outbox {
    return this.host.outbox;
  }

  get isOpening(): boolean {
    return this.state === 'opening';
  }

  get isClosed(): boolean {
    return this.state === 'closed';
  }

  /** How many requests have no answer yet. */
  get openRequests(): number {
    return this.requests.length;
  }

  /** The request that is on the wire. */
  get pendingRequest(): AMQPMethod | null {
    return this.requests.at(0)?.method ?? null;
  }

  /** Whether a publish may go out now. It may follow one request, but never pass one. */
  get takesPublish(): boolean {
    return this.requests.length <= 1 && this.barriers === 0 && this.unconfirmed < MAX_IN_FLIGHT;
  }

  /** How many publishes await their confirm. */
  get unconfirmed(): number {
    return this.confirms?.size ?? 0;
  }

  request(method: AMQPMethod, waiter: Waiter<Reply>): void {
    this.requests.push({ method, waiter });
    if (this.requests.length === 1) this.sendRequest();
  }

  /** Asks something harmless, and takes no publish until the answer shows that the link is alive. */
  ping(): void {
    this.barriers++;
    this.request(new Channel.Flow(true), { ...NOBODY, resolve: () => this.barriers-- });
  }

  /**
   * Returns `wanted`, or a variant of it if an earlier consumer's frames could be mistaken for the
   * new one's. On RabbitMQ 4.3, a late ack under a reused tag can settle a different message.
   */
  unusedConsumerTag(wanted: string): string {
    let tag = wanted;
    for (let n = 2; this.isTaken(tag); n++) tag = `${[...wanted].slice(0, 60).join('')}.${n}`;
    return tag;
  }

  /** Whether a publish must wait for earlier confirms, because its return would look like theirs. */
  holdsBack(publication: Publication): boolean {
    return this.confirms?.holdsBack(publication) === true;
  }

  /** With a waiter, the publish is confirmed; the first such one puts the channel in that mode. */
  publish(publication: Publication, waiter: Waiter<undefined> | null): void {
    const copy = waiter !== null && publication.mandatory ? Snapshot.of(publication) : null;
    this.acks.flush();
    if (waiter !== null && this.confirms === null) this.send(new Confirm.Select(true));
    this.host.outbox.publish(this.number, publication);
    this.host.counters.published++;
    if (this.confirms === null) this.unanswered++;
    else this.confirms.add(waiter ?? NOBODY, publication, copy);
  }

  receive(method: AMQPMethod): void {
    if (this.content.midway) throw new UnexpectedFrameError(`${method.NAME} came inside a message`);
    if (method instanceof Basic.Deliver) this.content.begin(method);
    else if (method instanceof Basic.Ack) this.confirmed(method, true);
    else if (method instanceof Basic.Nack) this.confirmed(method, false);
    else if (method instanceof Basic.GetOk || method instanceof Basic.Return) {
      this.content.begin(method);
    } else if (method instanceof Channel.Close) this.closedByBroker(method);
    else if (method instanceof Channel.CloseOk && this.closeSent) this.closeAnswered(method);
    else if (this.state === 'closing' || this.state === 'closed') return;
    else if (method instanceof Basic.Cancel) {
      this.cancelledTags.add(method.consumer_tag);
      this.listener.cancelled(method);
    } else if (method instanceof Channel.Flow) this.send(new Channel.FlowOk(method.active));
    else this.answer(method, method);
  }

  assembled(method: ContentMethod, properties: BasicProperties, body: Buffer): void {
    if (this.state !== 'open') return;
    if (method instanceof Basic.Deliver) {
      this.host.counters.delivered++;
      method.delivery_tag = this.acks.number(method.delivery_tag);
      this.listener.delivered(method, properties, body);
    } else if (method instanceof Basic.GetOk) {
      this.host.counters.delivered++;
      method.delivery_tag = this.acks.number(method.delivery_tag);
      const request = this.pendingRequest;
      if (request instanceof Basic.Get && !request.no_ack) this.acks.expect(method.delivery_tag);
      this.answer(method, [method, properties, body]);
    } else {
      const message = new ReturnedMessage(method, properties, body);
      // What comes back before select-ok was published before confirm mode.
      const selecting = this.unanswered > 0 && this.pendingRequest instanceof Confirm.Select;
      if (!selecting) this.confirms?.returned(message);
      this.listener.returned(message);
    }
  }

  /** The one way in which a channel ends: every waiter gets its outcome here. */
  teardown(error: Error, by: ClosedBy, refused: AMQPMethod | null = null): void {
    if (this.state === 'closed') return;
    this.state = 'closed';
    const requests = this.requests.takeAll();
    this.listener.closed(error, by, refused);
    this.acks.revoke();
    this.confirms?.fail(error, by === 'publish');
    for (const { waiter } of requests) waiter.reject(error);
  }

  private isTaken(tag: string): boolean {
    return this.consumerTags.has(tag) || this.cancelledTags.has(tag) || !!this.oldTags?.has(tag);
  }

  private sendRequest(): void {
    for (let next = this.requests.at(0); next !== undefined; next = this.requests.at(0)) {
      try {
        this.send(next.method);
        this.publishesBeforeRequest = this.unanswered;
        return;
      } catch (error) {
        // A recovered connection can have a smaller frame_max than the call was checked against.
        this.requests.shift();
        const queued = this.requests.length;
        next.waiter.reject(error as Error);
        if (queued === 0) return;
      }
    }
  }

  /** Writes a method, and applies what sending it means. */
  private send(method: AMQPMethod): void {
    // Acks follow a cancel. Ahead of it they would make room for messages that nobody will handle.
    if (!(method instanceof Basic.Cancel)) this.acks.flush();
    this.host.outbox.method(this.number, method);
    if (method instanceof Basic.Consume) this.consumerTags.add(method.consumer_tag);
    else if (method instanceof Confirm.Select) this.confirms ??= new ConfirmTracker();
    else if (method instanceof Tx.Select) this.acks.begin();
    else if (method instanceof Tx.Commit) {
      // RabbitMQ closes the connection over any method that comes while it is committing.
      this.barriers++;
      this.acks.begin();
      this.acks.pause();
    } else if (method instanceof Tx.Rollback) this.acks.rollBack();
    else if (method instanceof Basic.Recover) this.acks.revoke();
    else if (method instanceof Channel.Close) {
      this.acks.revoke();
      this.state = 'closing';
      this.closeSent = true;
    }
  }

  private answer(method: AMQPMethod, reply: Reply): void {
    const request = this.requests.at(0);
    const answers = method instanceof Basic.GetEmpty ? 'Basic.GetOk' : method.NAME;
    if (request === undefined || answers !== `${request.method.NAME}Ok`) {
      throw new UnexpectedFrameError(`${method.NAME} came unasked on channel ${this.number}`);
    }
    this.unanswered -= this.publishesBeforeRequest;
    if (method instanceof Channel.OpenOk) this.state = 'open';
    else if (method instanceof Basic.CancelOk) this.consumerTags.delete(method.consumer_tag);
    else if (method instanceof Basic.RecoverOk) this.acks.resume();
    else if (method instanceof Tx.CommitOk) {
      this.barriers--;
      this.acks.unpause();
    }
    this.requests.shift();
    this.sendRequest();
    request.waiter.resolve(reply);
    this.listener.progressed();
  }

  private confirmed({ delivery_tag, multiple }: Basic.Ack | Basic.Nack, accepted: boolean): void {
    if (this.confirms === null || this.state === 'closed') return;
    const wasHolding = this.confirms.size >= MAX_IN_FLIGHT || this.confirms.hasGroups;
    this.host.counters.confirmed += this.confirms.confirm(Number(delivery_tag), multiple, accepted);
    if (wasHolding || this.confirms.size === 0) this.listener.progressed();
  }

  private closedByBroker(close: Channel.Close): void {
    if (this.state === 'closed') return;
    this.host.outbox.method(this.number, new Channel.CloseOk());
    // When two closes cross, the broker still answers ours: the number is taken until then.
    if (!this.closeSent) this.host.release(this.number);
    const error = channelRefusal(close, this.number, this.host.where);
    const index = refusedIndex(close);
    const request = this.pendingRequest;
    const refused = request?.INDEX === index ? request : null;
    const by = index === Basic.Publish.INDEX ? 'publish' : 'broker';
    if (refused instanceof Basic.Consume) this.consumerTags.delete(refused.consumer_tag);
    const awaitsAnswers = request !== refused || this.unconfirmed > (by === 'publish' ? 1 : 0);
    this.host.expectLateFrames(this.number, this.consumerTags, awaitsAnswers);
    this.teardown(error, by, refused);
  }

  private closeAnswered(reply: Channel.CloseOk): void {
    this.host.release(this.number);
    const request = this.requests.shift();
    if (request === undefined) return;
    this.unanswered = 0;
    const { reply_code, reply_text } = request.method as Channel.Close;
    this.teardown(new ChannelClosedByClient(reply_code, reply_text), 'client');
    request.waiter.resolve(reply);
  }
}
