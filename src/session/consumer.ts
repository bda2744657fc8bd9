import type { Buffer } from 'node:buffer';
import { Fifo } from '../base/fifo.js';
import { checkTransition, type After, type Transitions } from '../base/state-machine.js';
import type { BasicProperties } from '../codec/properties.js';
import type { Basic } from '../codec/spec.js';
import type { AckLedger } from '../protocol/ack-ledger.js';
import type { ChannelCore } from '../protocol/channel-core.js';
import { QueueKind } from './queue-types.js';
import { StreamPosition } from './stream-position.js';

/** A message as a consumer gets it. */
export type Delivery = [method: Basic.Deliver, properties: BasicProperties, body: Buffer];

/** Keeps its own account of the messages that it has been handed. As for a sink, it runs no user code. */
export interface Holder {
  /** Whether no message may pass another, although the broker does not see to that. */
  readonly needsOrder: boolean;
  /** These go back to their queue without having been handed over. */
  dropped(deliveries: readonly Delivery[]): void;
  /** The channel's instance is gone, and the broker has all of its deliveries back. */
  channelLost(error: Error): void;
  /** The broker has cancelled the consumer. The holder finds out which deliveries it took back. */
  cancelledByBroker(): void;
}

/** The API's side of a consumer. Its methods are called synchronously, and so run no user code. */
export interface ConsumerSink {
  /** Whether user code is working on a message. Only the promise API keeps count of that. */
  readonly isBusy?: boolean;
  readonly holder?: Holder;
  /** Returns the prefetch to use if the program has chosen none. */
  defaultPrefetch(): number;
  /** The broker has accepted the consumer for the first time. */
  subscribed(): void;
  /** There may be a message to take, or the consumer may have stopped. */
  wake(): void;
  /** The consumer is gone. The error is `null` if the program asked for that. */
  ended(error: Error | null): void;
}

/** One `basic.consume` that the broker has been sent. */
export interface Subscription {
  readonly core: ChannelCore;
  /** The consumer's tag on the wire, which can differ from the one that the user holds. */
  readonly tag: string;
}

export type ConsumerState =
  /** The user's call waits in the send queue. */
  | { readonly kind: 'queued' }
  /** The user's call waits for `consume-ok`. */
  | { readonly kind: 'subscribing'; readonly subscription: Subscription }
  | { readonly kind: 'active'; readonly subscription: Subscription }
  /** The broker has lost it. It subscribes again as soon as its channel is open. */
  | { readonly kind: 'unsubscribed' }
  /** Its queue cannot be consumed now. Recovery keeps checking. */
  | { readonly kind: 'waiting' }
  /** It cannot go on. It hands over its backlog, and then ends with the error. */
  | { readonly kind: 'failing'; readonly error: Error }
  /** It hands nothing over and its acks are held back, because it is about to be stopped. */
  | {
      readonly kind: 'stopping';
      readonly subscription: Subscription | null;
      /** Set if it cancels itself once its user code has ended and `tag`, if any, is settled. */
      readonly cancelAfter: { readonly tag: number | null } | null;
    }
  /** It waits for the broker to confirm that it is gone. */
  | { readonly kind: 'cancelling'; readonly waiters: ((unhandled: Delivery[]) => void)[] }
  | { readonly kind: 'ended' };

const ESTABLISHED = ['active', 'unsubscribed', 'waiting'] as const;
const NEW = ['queued', 'subscribing'] as const;

export const CONSUMER_TRANSITIONS = {
  subscribe: { from: ['queued'], to: 'subscribing' },
  accepted: { from: ['subscribing'], to: 'active' },
  'repeat call': { from: ['subscribing'], to: 'queued' },
  'channel lost': { from: ['active'], to: 'unsubscribed' },
  'queue unavailable': { from: ['active', 'unsubscribed'], to: 'waiting' },
  'queue available': { from: ['waiting'], to: 'unsubscribed' },
  resubscribe: { from: ['unsubscribed'], to: 'active' },
  fail: { from: ESTABLISHED, to: 'failing' },
  stop: { from: [...ESTABLISHED, 'failing'], to: 'stopping' },
  cancel: { from: ['subscribing', 'active', 'stopping'], to: 'cancelling' },
  end: { from: [...NEW, ...ESTABLISHED, 'failing', 'stopping', 'cancelling'], to: 'ended' },
} as const satisfies Transitions<ConsumerState>;

type Event = keyof typeof CONSUMER_TRANSITIONS;

/** About what a delivery takes in memory besides its body. */
const DELIVERY_OVERHEAD = 600;

/** One consumer, across every instance of its channel, with the messages that it holds. */
export class SessionConsumer {
  /** Deliveries that have not been handed to the user. */
  readonly backlog = new Fifo<Delivery>();
  readonly kind = new QueueKind();
  readonly position: StreamPosition;
  hasHadMessage = false;
  /** How many closes of the channel in a row have requeued its messages. */
  strikes = 0;
  /** Deliveries that the broker took back while user code was running. */
  private readonly takenBack = new Map<number, 'taken back' | 'settled too late'>();
  /** The tags of its deliveries. Settled ones are weeded out in bulk, so an ack costs nothing. */
  private tags: number[] = [];
  private weedAt = 64;
  private current: ConsumerState = { kind: 'queued' };

  constructor(
    public consume: Basic.Consume,
    /** `null` until it subscribes, unless the program has chosen one for this consumer. */
    public prefetch: number | null,
    readonly sink: ConsumerSink,
    private readonly memory: { backlogBytes: number },
  ) {
    this.position = new StreamPosition(consume);
  }

  get state(): ConsumerState {
    return this.current;
  }

  get tag(): string {
    return this.consume.consumer_tag;
  }

  get subscription(): Subscription | null {
    const state = this.current;
    const hasOne =
      state.kind === 'subscribing' || state.kind === 'active' || state.kind === 'stopping';
    return hasOne ? state.subscription : null;
  }

  /** Whether the user still wants its messages. */
  get isWanted(): boolean {
    const { kind } = this.current;
    return kind !== 'stopping' && kind !== 'cancelling' && kind !== 'ended';
  }

  /** Whether the broker has accepted it once, and it is meant to go on. */
  get isEstablished(): boolean {
    return (ESTABLISHED as readonly string[]).includes(this.current.kind);
  }

  /** Whether {@link take} has a message. */
  get hasNext(): boolean {
    return this.backlog.length > 0 && this.isWanted && !this.kind.isAsking;
  }

  /** The only way in which the state changes. */
  move<E extends Event>(
    event: E,
    next: After<ConsumerState, typeof CONSUMER_TRANSITIONS, E>,
  ): void {
    checkTransition(CONSUMER_TRANSITIONS, this.current, event);
    this.current = next;
  }

  push(delivery: Delivery, acks: AckLedger): void {
    if (!this.hasHadMessage) this.position.receivedFirst(delivery[1]);
    this.hasHadMessage = true;
    this.backlog.push(delivery);
    this.count(delivery, 1);
    if (this.consume.no_ack) return;
    if (this.tags.length >= this.weedAt) this.weedAt = 2 * this.unackedTags(acks).length + 64;
    this.tags.push(delivery[0].delivery_tag);
  }

  /** Returns the next delivery to hand to the user. */
  take(): Delivery | undefined {
    if (!this.hasNext) return undefined;
    const delivery = this.backlog.shift() as Delivery;
    this.count(delivery, -1);
    if (this.kind.isStream) this.position.handedOver(delivery[1]);
    return delivery;
  }

  takeBacklog(): Delivery[] {
    const deliveries = this.backlog.takeAll();
    for (const delivery of deliveries) this.count(delivery, -1);
    this.sink.holder?.dropped(deliveries);
    return deliveries;
  }

  /** Returns the tags that the broker counts against its prefetch, the backlog's included. */
  unackedTags(acks: AckLedger): readonly number[] {
    return (this.tags = this.tags.filter((tag) => acks.isUnacked(tag)));
  }

  /** Whether a delivery went to this consumer. It may have forgotten one that has been settled. */
  wasSent(tag: number): boolean {
    return this.tags.includes(tag);
  }

  /** The broker is taking back what is unacked. Returns whether this consumer had any. */
  revoke(acks: AckLedger): boolean {
    if (this.consume.no_ack) return false;
    const unacked = this.unackedTags(acks);
    const backlogStart = this.takeBacklog()[0]?.[0].delivery_tag ?? Infinity;
    for (const tag of this.sink.isBusy ? unacked : []) {
      if (tag < backlogStart) this.takenBack.set(tag, 'taken back');
    }
    this.tags = [];
    return unacked.length > 0;
  }

  /** The user has settled `tag` after the broker took it back, if it was this consumer's. */
  settledTooLate(tag: number): void {
    if (this.takenBack.has(tag)) this.takenBack.set(tag, 'settled too late');
  }

  /** Returns what became of a delivery that the broker took back from running user code. */
  fateOf(tag: number): 'taken back' | 'settled too late' | undefined {
    return this.takenBack.get(tag);
  }

  /** User code is done with a delivery. */
  finished(tag: number): void {
    if (this.takenBack.size === 0) return;
    if (this.sink.isBusy) this.takenBack.delete(tag);
    else this.takenBack.clear();
  }

  private count(delivery: Delivery, sign: number): void {
    if (this.prefetch !== 0) return;
    this.memory.backlogBytes += sign * (delivery[2].length + DELIVERY_OVERHEAD);
  }
}
