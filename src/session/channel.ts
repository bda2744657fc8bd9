import type { Buffer } from 'node:buffer';
import {
  ChannelClosedByClient,
  ChannelWrongStateError,
  ConnectionClosedByClient,
} from '../base/exceptions.js';
import { checkTransition, type After, type Transitions } from '../base/state-machine.js';
import { NOBODY, type Caller } from '../base/waiter.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import type { ReturnedMessage } from '../codec/returned-message.js';
import { Basic, Channel, Confirm, REPLY_SUCCESS, Tx } from '../codec/spec.js';
import type { ChannelCore, ChannelListener, ClosedBy, Reply } from '../protocol/channel-core.js';
import type { ConnectionCore } from '../protocol/connection-core.js';
import { isChannelLimit, isProvoked, isTemporary, markRecoverable } from '../protocol/refusals.js';
import type { ChannelNumbers } from './channel-numbers.js';
import type { SessionConsumer } from './consumer.js';
import { Consumers, type ConsumersHost } from './consumers.js';
import type { DeferredErrors } from './deferred-errors.js';
import { Deliveries, type DeliveriesHost } from './deliveries.js';
import { WRITE_LIMIT } from './memory.js';
import { Publisher, type PublisherHost, type PublishMode } from './publisher.js';
import { Requests, type Prefetch } from './requests.js';
import { noCaller, SendQueue, type Operation } from './send-queue.js';
import { Transaction } from './transaction.js';

export type ChannelState =
  /** It has a number, but no instance on the broker: it is new, or the connection is down. */
  | { readonly kind: 'disconnected' }
  /** The broker is setting an instance up. During a recovery, `restored` waits for that. */
  | { readonly kind: 'opening'; readonly core: ChannelCore; readonly restored: (() => void) | null }
  | { readonly kind: 'open'; readonly core: ChannelCore }
  /** We are closing the instance to return messages in order, and will open another. */
  | { readonly kind: 'restarting'; readonly core: ChannelCore }
  /** The broker closed it. It has no number, and reopens for its next call or its consumers. */
  | { readonly kind: 'refused' }
  /**
   * As `refused`, but a timer has to run first. `unrelatedError` is set if the request on the wire
   * did not cause the close, and so may be sent again.
   */
  | { readonly kind: 'backing_off'; readonly unrelatedError: Error | null }
  /** The user's `channel.close` is on the wire. */
  | { readonly kind: 'closing'; readonly core: ChannelCore }
  | { readonly kind: 'closed'; readonly error: Error };

const WITH_INSTANCE = ['opening', 'open', 'restarting'] as const;
const WITHOUT_INSTANCE = ['disconnected', 'refused', 'backing_off'] as const;

export const CHANNEL_TRANSITIONS = {
  open: { from: ['disconnected', 'refused'], to: 'opening' },
  ready: { from: ['opening'], to: 'open' },
  restart: { from: ['open'], to: 'restarting' },
  restarted: { from: ['restarting'], to: 'disconnected' },
  'connection lost': { from: WITH_INSTANCE, to: 'disconnected' },
  'closed by broker': { from: WITH_INSTANCE, to: 'backing_off' },
  'no free number': { from: ['disconnected', 'refused'], to: 'backing_off' },
  'back-off over': { from: ['backing_off'], to: 'refused' },
  'connection lost in back-off': { from: ['backing_off'], to: 'refused' },
  close: { from: ['open'], to: 'closing' },
  end: { from: [...WITH_INSTANCE, ...WITHOUT_INSTANCE, 'closing'], to: 'closed' },
} as const satisfies Transitions<ChannelState>;

type Event = keyof typeof CHANNEL_TRANSITIONS;

/** What a channel needs of its session. */
export interface SessionChannelHost extends ConsumersHost, DeliveriesHost, PublisherHost {
  /** The connection, while the user's calls may go out on it. */
  readonly upCore: ConnectionCore | null;
  /** Whether the session takes calls. */
  readonly isOpen: boolean;
  /** Whether a loss would be recovered from. */
  readonly recovers: boolean;
  /** What ended the session, unless the user did. */
  readonly endedBy: Error | null;
  readonly lastLoss: Error | null;
  readonly numbers: ChannelNumbers;
  readonly deferred: DeferredErrors;
  /** The channels that the session looks after. */
  readonly channels: Set<SessionChannel>;
  /** Throws if a method cannot be encoded. */
  check(method: AMQPMethod): void;
  /** Runs `run` after a back-off, unless the connection is lost first. */
  afterBackOff(round: number | null, run: () => void): void;
  channelLost(channel: SessionChannel, error: Error): void;
  retrying(error: Error, isFirst: boolean): void;
}

/**
 * A channel as the user holds it. With recovery it outlives its instances on the broker.
 * This class has the states. Its parts do the work: `publisher`, `consumers` and `deliveries`.
 */
export class SessionChannel implements ChannelListener {
  readonly publisher: Publisher;
  readonly consumers: Consumers;
  readonly deliveries: Deliveries;
  readonly sendQueue: SendQueue;
  readonly returnListeners: ((message: ReturnedMessage) => void)[] = [];
  /** Called once the channel is closed for good. */
  onEnd: (() => void) | null = null;
  /** False if whoever publishes here learns of a lost message in another way, as RPC does. */
  reportsLostPublishes = true;
  /** True if a helper has opened it to ask something, so that its close is no news. */
  expectsRefusal = false;
  private readonly requests: Requests;
  private readonly transaction = new Transaction();
  private state: ChannelState = { kind: 'disconnected' };
  /** The user's close. It is the channel's last call, and is sent when the others are done. */
  private closeCall: { readonly method: Channel.Close; readonly waiters: (() => void)[] } | null =
    null;
  /** The mode that the broker was asked for, which each new instance asks for again. */
  private selected: Confirm.Select | Tx.Select | null = null;
  /** The last delivery tag of the previous instance, or `null` if none has been open. */
  private lastTag: number | null = null;
  private numberRounds = 0;

  constructor(
    private readonly host: SessionChannelHost,
    public number: number,
    mode: PublishMode,
  ) {
    this.sendQueue = new SendQueue(host.memory, () => this.advance());
    this.deliveries = new Deliveries(host, this, this.transaction);
    this.requests = new Requests(host, this, (core) => this.deliveries.revoke(core.acks));
    this.publisher = new Publisher(host, this, this.transaction, mode);
    this.consumers = new Consumers(host, this, this.requests, this.deliveries);
  }

  /** The current instance on the broker. */
  get core(): ChannelCore | null {
    return (this.state as { core?: ChannelCore }).core ?? null;
  }

  get isOpen(): boolean {
    return this.isUsable && this.hasNumber;
  }

  /** Whether it takes calls, if need be by reopening. */
  get isUsable(): boolean {
    return this.closeCall === null && this.state.kind !== 'closed' && this.host.isOpen;
  }

  get isClosed(): boolean {
    return this.state.kind === 'closed';
  }

  get closedByUser(): boolean {
    const { state } = this;
    if (this.closeCall !== null) return true;
    return state.kind === 'closed' && state.error instanceof ConnectionClosedByClient;
  }

  /** How many publishes wait to be sent or confirmed. */
  get unconfirmed(): number {
    return this.sendQueue.publishCount + (this.core?.unconfirmed ?? 0);
  }

  /** How many publishes without confirms have had no reply from the broker after them. */
  get unanswered(): number {
    return this.core?.unanswered ?? 0;
  }

  get prefetch(): Prefetch {
    return this.requests.prefetch;
  }

  /** The request that awaits its answer while the broker is setting an instance up. */
  get setUpRequest(): AMQPMethod | null {
    return this.state.kind === 'opening' ? this.state.core.pendingRequest : null;
  }

  private get hasNumber(): boolean {
    return this.state.kind !== 'refused' && this.state.kind !== 'backing_off';
  }

  // The user's calls

  /** Throws a deferred error, or the reason why no call can be made. */
  assertUsable(): void {
    const { state, host } = this;
    host.deferred.throwForCall(this);
    if (this.isUsable) return;
    const cause = this.closedByUser ? null : state.kind === 'closed' ? state.error : host.endedBy;
    throw new ChannelWrongStateError(
      `Channel ${this.number} is closed${cause ? `. ${cause.message}` : ''}`,
      cause ? { cause } : {},
    );
  }

  /** Answers once the channel is open. If the caller has given up by then, it is closed again. */
  open(caller: Caller<undefined>): void {
    const unwanted = (): void => this.close(closeWith('Not wanted'), () => undefined);
    const run = (): void => (caller.done ? unwanted() : caller.resolve(undefined));
    this.submit({ caller, size: 0, survivesTimeout: true, run });
  }

  request(method: AMQPMethod, caller: Caller<Reply>): void {
    this.host.check(method);
    this.requests.ask(method, caller);
  }

  consume(consumer: SessionConsumer, caller: Caller<undefined>): void {
    this.host.check(consumer.consume);
    this.consumers.add(consumer, caller);
  }

  /** Enters confirm or transaction mode. Publishes made from now on count on it. */
  select(method: Confirm.Select | Tx.Select, caller: Caller<Reply>): void {
    const mode = method instanceof Tx.Select ? 'transaction' : 'confirm';
    if (this.publisher.mode === (mode === 'confirm' ? 'transaction' : 'confirm')) {
      throw new ChannelWrongStateError(
        'A channel has confirms or transactions, never both. Call tx_select() on a new channel, ' +
          'before its first publish.',
      );
    }
    this.publisher.mode = mode;
    this.transaction.isOn = mode === 'transaction';
    this.requests.submit({
      caller,
      survivesTimeout: true,
      send: (core, waiter) => core.request((this.selected = method), waiter),
      answered: (reply) => caller.resolve(reply),
    });
  }

  commit(caller: Caller<Reply>): void {
    const number = this.transaction.end();
    this.submit({ caller, size: 0, run: (core) => this.transaction.commit(number, core, caller) });
  }

  /** It is carried out even if its caller gives up, or the next commit would include its work. */
  rollBack(caller: Caller<Reply>): void {
    const number = this.transaction.end();
    this.requests.submit({
      caller,
      survivesTimeout: true,
      send: (core, waiter) => this.transaction.rollBack(number, core, waiter),
      answered: (reply) => caller.resolve(reply),
    });
  }

  /** Calls `done` once every call so far has its outcome, if need be after a recovery. */
  flush(done: () => void): void {
    const { core } = this;
    const isIdle = core === null || (core.unconfirmed === 0 && core.openRequests === 0);
    if (this.state.kind === 'closed' || (this.sendQueue.isEmpty && isIdle)) done();
    else this.submit({ caller: noCaller(done), size: 0, mustWait: isAwaitingConfirms, run: done });
  }

  /** Closes once every call so far has been sent and confirmed. In an outage, it ends at once. */
  close(method: Channel.Close, done: () => void): void {
    if (this.state.kind === 'closed') done();
    else if (this.closeCall !== null) this.closeCall.waiters.push(done);
    else {
      this.host.check(method);
      this.closeCall = { method, waiters: [done] };
      this.consumers.stopForClose();
      if (this.host.upCore === null) this.sendQueue.fail(closedByClient(method));
      this.advance();
    }
  }

  // Sending

  submit(operation: Operation): void {
    if (!this.hasNumber) this.host.channels.add(this);
    this.sendQueue.add(operation);
    this.advance();
  }

  coreForPublish(limit: number): ChannelCore | null {
    const { state, host } = this;
    if (state.kind !== 'open' || host.upCore === null || !state.core.takesPublish) return null;
    return host.memory.hasRoom(state.core.outbox, limit) ? state.core : null;
  }

  mayRepeat(error: unknown): boolean {
    return this.isUsable && this.host.lastLoss === error && !isProvoked(error as Error);
  }

  wasBystanderTo(error: Error): boolean {
    return this.state.kind === 'backing_off' && this.state.unrelatedError === error;
  }

  /** Takes the next steps that the state allows. It is called whenever one may be possible. */
  advance(): void {
    const { state, closeCall, sendQueue } = this;
    switch (state.kind) {
      case 'disconnected':
      case 'refused':
      case 'backing_off': {
        const connection = state.kind === 'backing_off' ? null : this.host.upCore;
        if (closeCall !== null && sendQueue.isEmpty) this.end(closedByClient(closeCall.method));
        else if (connection !== null) this.openIfNeeded(connection, null);
        return;
      }
      case 'opening':
        if (state.core.openRequests > 0) return;
        this.move('ready', { kind: 'open', core: state.core });
        this.lastTag ??= 0;
        this.advance();
        state.restored?.();
        return;
      case 'open':
        if (this.host.upCore !== null) this.consumers.resubscribe(state.core);
        if (this.sendQueued(state.core)) this.sendClose(state.core);
        return;
      case 'restarting':
      case 'closing':
      case 'closed':
        return;
    }
  }

  /** Sends the queued calls in order, for as long as it may. Returns whether none is left. */
  private sendQueued(core: ChannelCore): boolean {
    const { sendQueue, host } = this;
    for (let next = sendQueue.first(); next !== undefined; next = sendQueue.first()) {
      if (this.state.kind !== 'open' || host.upCore === null) return false;
      const mayGo = next.size > 0 ? this.coreForPublish(WRITE_LIMIT) : core.openRequests === 0;
      if (!mayGo || next.mustWait?.(core)) return false;
      sendQueue.shift();
      try {
        next.run(core);
      } catch (error) {
        next.dropped?.();
        next.caller.reject(error as Error);
      }
    }
    return this.state.kind === 'open';
  }

  private sendClose(core: ChannelCore): void {
    if (this.closeCall === null || core.openRequests > 0 || core.unconfirmed > 0) return;
    this.move('close', { kind: 'closing', core });
    this.closeInstance(core, this.closeCall.method);
  }

  /** Held acks go out in the same write as the close, so the broker has no time to send more. */
  private closeInstance(core: ChannelCore, method: Channel.Close): void {
    this.deliveries.releaseForClose();
    this.deliveries.revoke(core.acks);
    core.request(method, NOBODY);
  }

  restart(done: () => void): boolean {
    const { state } = this;
    const isQuiet = state.kind === 'open' && state.core.openRequests === 0;
    if (!isQuiet || this.transaction.isOn || this.closeCall !== null) return false;
    const run = (core: ChannelCore): void => {
      if (core !== state.core) done();
      else {
        this.move('restart', { kind: 'restarting', core });
        this.closeInstance(core, closeWith('Returning messages in order'));
        this.submit({ caller: noCaller(done), size: 0, run: done });
      }
    };
    this.submit({ caller: noCaller(done), size: 0, mustWait: isAwaitingConfirms, run });
    return true;
  }

  /** Holds publishes back until the broker has shown that it still has the connection. */
  ping(): boolean {
    if (this.state.kind === 'open') this.state.core.ping();
    return this.state.kind === 'open';
  }

  // Opening

  /** Opens it on a new connection. Returns whether `restored` will be called when that is over. */
  restore(connection: ConnectionCore, restored: () => void): boolean {
    const { kind } = this.state;
    if (kind === 'disconnected' || kind === 'refused') this.openIfNeeded(connection, restored);
    return this.state.kind === 'opening';
  }

  private openIfNeeded(connection: ConnectionCore, restored: (() => void) | null): void {
    const { numbers, channels } = this.host;
    if (!this.hasNumber && this.sendQueue.isEmpty && !this.consumers.needChannel) {
      // Forgotten so that it can be collected. Its next call registers it again.
      if (this.consumers.all.length === 0) channels.delete(this);
      return;
    }
    try {
      this.number = this.hasNumber ? numbers.renew(this.number) : numbers.claim(null);
    } catch (error) {
      this.foundNoNumber(error as Error);
      return;
    }
    this.numberRounds = 0;
    const core = connection.openChannel(this.number, this.lastTag ?? 0, this);
    this.move('open', { kind: 'opening', core, restored });
    this.prefetch.restore(core);
    if (this.publisher.mode === 'confirm') this.selected ??= new Confirm.Select(false);
    if (this.selected !== null) core.request(this.selected, NOBODY);
    this.consumers.resubscribe(core);
  }

  /** Calls fail, since a blocking one would wait without limit. Consumers wait for a number. */
  private foundNoNumber(error: Error): void {
    this.move('no free number', { kind: 'backing_off', unrelatedError: null });
    if (this.consumers.needChannel) this.host.retrying(error, this.numberRounds === 0);
    this.sendQueue.fail(error);
    this.backOff(this.numberRounds++);
  }

  /** Even with no pause it reopens on a later turn, so that pending calls are rejected first. */
  private backOff(round: number): void {
    const { state } = this;
    this.host.afterBackOff(this.consumers.needChannel ? round : null, () => {
      if (this.state !== state) return;
      this.move('back-off over', { kind: 'refused' });
      this.advance();
    });
  }

  // What the broker sends

  delivered(method: Basic.Deliver, properties: BasicProperties, body: Buffer): void {
    const { core } = this;
    this.host.replyAddresses.add(properties.reply_to);
    if (core !== null) this.consumers.delivered(core, [method, properties, body]);
  }

  returned(message: ReturnedMessage): void {
    for (const listener of this.returnListeners) listener(message);
  }

  cancelled(method: Basic.Cancel): void {
    const { core } = this;
    if (core !== null) this.consumers.cancelledByBroker(core, method);
  }

  progressed(): void {
    this.advance();
  }

  // Ending

  /** The instance has closed. If the connection has, {@link connectionLost} came first. */
  closed(error: Error, by: ClosedBy, refused: AMQPMethod | null): void {
    const { state, core, host, consumers } = this;
    if (core === null || by === 'connection') return;
    if (by === 'client') {
      if (state.kind !== 'restarting') this.end(error);
      else {
        this.move('restarted', { kind: 'disconnected' });
        this.forgetInstance(core, error);
        this.advance();
      }
      return;
    }

    const goesOn = host.recovers && this.closeCall === null;
    const consumer = refused instanceof Basic.Consume ? consumers.resubscribedBy(refused) : null;
    if (goesOn && isTemporary(error)) markRecoverable(error);
    // A later call gets the error only if publishes may have been lost, or the channel ends.
    if (by === 'publish' || core.unanswered > 0 || !goesOn) this.defer(error);
    if (state.kind !== 'opening' && !this.expectsRefusal) host.channelLost(this, error);
    // If the broker refuses to set an instance up, it would refuse the next one too.
    if (!goesOn || (state.kind === 'opening' && refused !== null && !consumer)) {
      this.end(error);
      return;
    }
    // A refused publish without confirms has no call of its own, so the waiting request reports it.
    const unrelatedError = refused === null && core.unanswered === 0 ? error : null;
    this.move('closed by broker', { kind: 'backing_off', unrelatedError });
    host.numbers.release(this.number);
    const holders = this.forgetInstance(core, error);
    if (consumer) consumers.refused(consumer, error);
    this.backOff(consumer ? 0 : consumers.countStrikes(error, holders, by === 'publish'));
    if (state.kind === 'opening') state.restored?.();
  }

  connectionLost(error: Error, wasRestoring: boolean): void {
    const { state, core, consumers } = this;
    consumers.connectionLost(error);
    if (this.closeCall !== null && this.unanswered > 0 && !isOwnClose(error)) this.defer(error);
    const wasRefusedAtLimit = this.lastTag === null && core !== null && isChannelLimit(error);
    if (!this.host.recovers || this.closeCall !== null || wasRefusedAtLimit) {
      this.end(error);
      return;
    }
    const request = core?.pendingRequest;
    const consumer = request instanceof Basic.Consume ? consumers.resubscribedBy(request) : null;
    if (state.kind === 'backing_off') this.move('connection lost in back-off', { kind: 'refused' });
    else if (core !== null) {
      this.move('connection lost', { kind: 'disconnected' });
      this.forgetInstance(core, error);
      if (this.deliveries.takeProgress() === 'acked') consumers.clearStrikes();
    }
    // Channels are restored one at a time, so this one has made the broker close the connection.
    const hasProvoked = wasRestoring && state.kind === 'opening' && isProvoked(error);
    const holdoffs = this.host.recovery?.holdoffs;
    if (!consumer) {
      if (hasProvoked) this.end(error);
    } else if (hasProvoked || holdoffs?.provokedAgain(consumer, error))
      consumers.fail(consumer, error);
    else holdoffs?.connectionEnded(consumer, error);
  }

  /** It is over for good: every queued call and every consumer hears of it. */
  private end(error: Error): void {
    const { state, core, host } = this;
    if (state.kind === 'closed') return;
    if (this.hasNumber) host.numbers.release(this.number);
    this.move('end', { kind: 'closed', error });
    host.channels.delete(this);
    if (core !== null) this.forgetInstance(core, error);
    this.sendQueue.fail(error);
    this.consumers.endAll(this.closedByUser ? null : error);
    this.onEnd?.();
    for (const done of this.closeCall?.waiters ?? []) done();
    if (state.kind === 'opening') state.restored?.();
  }

  /** Returns the consumers whose unacked messages went back with the instance. */
  private forgetInstance(core: ChannelCore, error: Error): SessionConsumer[] {
    if (!core.isOpening) this.lastTag = core.acks.last;
    this.transaction.interrupted(error);
    const holders = this.deliveries.revoke(core.acks);
    this.consumers.channelLost(error);
    return holders;
  }

  private defer(error: Error): void {
    this.host.deferred.defer(error, this, this.reportsLostPublishes && this.unanswered > 0);
  }

  /** The only way in which the state changes. */
  private move<E extends Event>(
    event: E,
    next: After<ChannelState, typeof CHANNEL_TRANSITIONS, E>,
  ): void {
    checkTransition(CHANNEL_TRANSITIONS, this.state, event);
    this.state = next;
  }
}

function isAwaitingConfirms(core: ChannelCore): boolean {
  return core.unconfirmed > 0;
}

function isOwnClose(error: Error): boolean {
  return error instanceof ConnectionClosedByClient;
}

function closeWith(reason: string): Channel.Close {
  return new Channel.Close(REPLY_SUCCESS, reason, 0, 0);
}

function closedByClient(close: Channel.Close): Error {
  return new ChannelClosedByClient(close.reply_code, close.reply_text);
}
