import type { Buffer } from 'node:buffer';
import {
  CallTimeout,
  ConnectionClosedByClient,
  ConnectionWrongStateError,
} from '../base/exceptions.js';
import { checkTransition, type After, type Transitions } from '../base/state-machine.js';
import { TimerQueue } from '../base/timer-queue.js';
import { countDown, type Waiter } from '../base/waiter.js';
import { writeMethodFrame } from '../codec/encode.js';
import type { AMQPMethod } from '../codec/method.js';
import { Channel, Connection } from '../codec/spec.js';
import { Writer } from '../codec/writer.js';
import { Counters } from '../protocol/channel-core.js';
import { ConnectionCore, type ConnectionListener } from '../protocol/connection-core.js';
import type { Tuning } from '../protocol/handshake.js';
import { isChannelLimit, isLocked, isProvoked, markRecoverable } from '../protocol/refusals.js';
import type { Settings } from '../protocol/settings.js';
import { ChannelNumbers } from './channel-numbers.js';
import { SessionChannel, type SessionChannelHost } from './channel.js';
import { DeferredErrors } from './deferred-errors.js';
import { Dialer, type DialHost, type DialPlan } from './dialer.js';
import { Memory } from './memory.js';
import { ReplyAddresses } from './publish-defaults.js';
import type { PublishMode } from './publisher.js';
import { QueueTypes } from './queue-types.js';
import { Recovery } from './recovery/recovery.js';
import { backOff, type RecoveryHost } from './recovery/retry.js';
import { ScratchChannels, type Script, type Seen } from './scratch-channel.js';

/** A connection that has logged in. */
interface Connected {
  readonly core: ConnectionCore;
  readonly scratch: ScratchChannels;
}

export type SessionState =
  /** The first connection is being made. With no waiter, that happens in the background. */
  | { readonly kind: 'connecting'; readonly waiter: Waiter<undefined> | null }
  | ({ readonly kind: 'open' } & Connected)
  /** The connection was lost. The dialer is pausing, or making an attempt. */
  | { readonly kind: 'reconnecting' }
  /** Topology, channels and consumers are being set up on a new connection. Calls still wait. */
  | ({ readonly kind: 'restoring' } & Connected)
  /** The user has called `close()`. The channels close first, and then the connection. */
  | ({ readonly kind: 'closing'; readonly waiters: (() => void)[] } & Connected)
  /** The error is `null` if the user closed it. */
  /** `byUser` holds if the program had begun to close it, even if `error` cut that short. */
  | { readonly kind: 'closed'; readonly error: Error | null; readonly byUser: boolean };

export const SESSION_TRANSITIONS = {
  connected: { from: ['connecting'], to: 'open' },
  lost: { from: ['open', 'restoring'], to: 'reconnecting' },
  reconnected: { from: ['reconnecting'], to: 'restoring' },
  restored: { from: ['restoring'], to: 'open' },
  close: { from: ['open'], to: 'closing' },
  end: { from: ['connecting', 'open', 'reconnecting', 'restoring', 'closing'], to: 'closed' },
} as const satisfies Transitions<SessionState>;

type Event = keyof typeof SESSION_TRANSITIONS;

/** What a session tells the layers above. */
export type SessionEvent =
  | { type: 'blocked changed'; method: Connection.Blocked | Connection.Unblocked }
  /** `unanswered` counts the publishes without confirms that may have gone with the connection. */
  | { type: 'lost'; error: Error; unanswered: number }
  | { type: 'connect_failed'; error: Error; pause: number | null; isInBackground: boolean }
  /** A first connection that was made in the background is up. */
  | { type: 'connected' }
  | { type: 'recovered' }
  /** Recovery has given up on something. */
  | { type: 'recovery_failed'; error: Error }
  /** A try of recovery's has failed, and another will follow. */
  | { type: 'retrying'; error: Error; isFirst: boolean; isLock: boolean }
  | { type: 'channel_lost'; channel: SessionChannel; error: Error }
  | { type: 'closed'; error: Error | null };

/** The world outside a session: its clock, its random numbers and its link. */
export interface SessionHost extends DialHost {
  /** The handshake on the link is done. */
  connected(core: ConnectionCore): void;
  /** Writes `last`, and ends the link if there is one. */
  hangUp(last: readonly Buffer[]): void;
  notify(event: SessionEvent): void;
}

export interface SessionOptions {
  readonly hosts: readonly Settings[];
  readonly dialPlan: DialPlan;
  readonly recovers: boolean;
  /** Whether publishes wait for a sign of life after this thread has been stalled. */
  readonly pingsAfterStall: boolean;
  readonly maxQueuedBytes: number;
}

/** Milliseconds without a scratch channel, after one has cost the connection at a channel limit. */
const SCRATCH_BAN = 60_000;

/**
 * A connection as the user holds it. It outlives the cores that it runs on, one after another.
 * With recovery off there is only ever one. Like the core, it has no I/O and no clock.
 */
export class Session implements ConnectionListener, SessionChannelHost, RecoveryHost {
  /** What the latest connection agreed on, or before the first, what it will ask for. */
  tuning: Pick<Tuning, 'channelMax' | 'frameMax' | 'heartbeat' | 'capabilities' | 'release'>;
  /** Why the latest connection or attempt ended. */
  lastLoss: Error | null = null;
  /** The latest error that the broker or the network has caused. */
  lastError: Error | null = null;
  recoveries = 0;
  readonly recovery: Recovery | null;
  readonly memory: Memory;
  readonly numbers: ChannelNumbers;
  readonly channels = new Set<SessionChannel>();
  readonly counters = new Counters();
  readonly deferred = new DeferredErrors();
  readonly queueTypes: QueueTypes = new QueueTypes(this);
  readonly replyAddresses = new ReplyAddresses();
  private current: SessionState = { kind: 'connecting', waiter: null };
  /** Cleared whenever a connection or an attempt ends. */
  private readonly timers = new TimerQueue();
  private readonly dialer: Dialer;
  private scratchBannedUntil = 0;

  constructor(
    private readonly options: SessionOptions,
    private readonly host: SessionHost,
  ) {
    const { hosts, dialPlan } = options;
    const { channelMax, frameMax } = hosts[0] as Settings;
    this.tuning = { channelMax, frameMax, heartbeat: 0, capabilities: {}, release: 0 };
    this.memory = new Memory(options.maxQueuedBytes);
    this.recovery = options.recovers ? new Recovery(this, dialPlan.policy) : null;
    this.dialer = new Dialer(
      dialPlan,
      host,
      (index) => new ConnectionCore(hosts[index] as Settings, this, host.now(), this.counters),
      (delay, run) => this.after(delay, run),
    );
    this.numbers = new ChannelNumbers({
      channelMax: () => this.tuning.channelMax,
      isOpen: (number) => this.core?.hasChannel(number) ?? false,
      expectsLateFrames: (number) => this.core?.expectsLateFrames(number, this.now()) ?? false,
    });
  }

  get state(): SessionState {
    return this.current;
  }

  /** The current connection or attempt. */
  get core(): ConnectionCore | null {
    return this.dialer.core;
  }

  get upCore(): ConnectionCore | null {
    const state = this.current;
    return state.kind === 'open' || state.kind === 'closing' ? state.core : null;
  }

  /** Whether it takes calls. It does through an outage too. */
  get isOpen(): boolean {
    return this.current.kind !== 'closing' && this.current.kind !== 'closed';
  }

  get isClosed(): boolean {
    return this.current.kind === 'closed';
  }

  /** Whether calls wait because there is no connection that they may use. */
  get isDown(): boolean {
    return this.isOpen && this.current.kind !== 'open';
  }

  /** Why the broker has stopped reading, or `null` while it reads. */
  get blockedBy(): string | null {
    return this.core?.blockedBy ?? null;
  }

  get recovers(): boolean {
    return this.recovery !== null && this.isOpen;
  }

  /** Milliseconds that the broker may take over one request, while it answers others. */
  get stallTimeout(): number {
    return this.options.dialPlan.policy.stallTimeout;
  }

  get endedBy(): Error | null {
    return this.current.kind === 'closed' ? this.current.error : null;
  }

  /** Counts the publishes that would be lost, or might be, if the connection ended now. */
  countUnsettledPublishes(reportedOnly = false): { unconfirmed: number; unanswered: number } {
    const counts = { unconfirmed: 0, unanswered: 0 };
    for (const { unconfirmed, unanswered, reportsLostPublishes } of this.channels) {
      if (reportedOnly && !reportsLostPublishes) continue;
      counts.unconfirmed += unconfirmed;
      counts.unanswered += unanswered;
    }
    return counts;
  }

  // Time and output

  /** When {@link tick} next has something to do. */
  get deadline(): number {
    return Math.min(this.timers.deadline, this.core?.deadline ?? Infinity);
  }

  tick(now: number): void {
    this.checkForStall(now);
    this.core?.tick(now);
    this.timers.run(now);
  }

  /** The broker drops a client that was frozen. A publish into such a link has no clear outcome. */
  checkForStall(now: number): void {
    const state = this.current;
    if (state.kind !== 'open' || !this.options.pingsAfterStall) return;
    if (!state.core.noticeStall(now)) return;
    const pinged = [...this.channels].filter((channel) => channel.ping());
    if (pinged.length === 0) state.core.assumeAlive();
  }

  /** The link has taken that many more bytes of `core`'s output. */
  written(core: ConnectionCore, byteCount: number): void {
    core.outbox.written(byteCount);
    if (core === this.core && this.memory.written(core.outbox)) this.advanceChannels();
  }

  // The user's calls

  /** With no waiter it connects in the background, and tries for as long as recovery would. */
  connect(waiter: Waiter<undefined> | null): void {
    this.current = { kind: 'connecting', waiter };
    this.dialer.attempt();
  }

  /** Throws a deferred error, or the reason why no call can be made. */
  assertOpen(): void {
    this.deferred.throwForCall(null);
    if (this.isOpen) return;
    const cause = this.endedBy;
    throw new ConnectionWrongStateError(
      `The connection is closed${cause ? `. ${cause.message}` : ''}`,
      cause ? { cause } : {},
    );
  }

  addChannel(number: number | null, mode: PublishMode): SessionChannel {
    const channel = new SessionChannel(this, this.numbers.claim(number), mode);
    this.channels.add(channel);
    return channel;
  }

  updateSecret(method: Connection.UpdateSecret, waiter: Waiter<undefined>): void {
    // During an outage there is nothing to update: the next login is what counts.
    if (this.core?.isLoggedIn) this.core.updateSecret(method, waiter);
    else waiter.resolve(undefined);
  }

  /** Closes the channels first, so that the broker's refusal of their last calls comes out. */
  close(method: Connection.Close, done: () => void): void {
    const state = this.current;
    const { reply_code, reply_text } = method;
    if (state.kind === 'closing') state.waiters.push(done);
    else if (state.kind !== 'open') {
      this.abort(new ConnectionClosedByClient(reply_code, reply_text));
      done();
    } else {
      this.check(method);
      const { core, scratch } = state;
      this.move('close', { kind: 'closing', core, scratch, waiters: [done] });
      const channelClosed = countDown(this.channels.size, () => {
        if (this.isClosed) return;
        core.close(method);
        // The broker answers only once every channel has ended, and a stalled one takes a minute.
        const closed = new ConnectionClosedByClient(reply_code, reply_text);
        if (scratch.isBusy) this.after(this.stallTimeout, () => this.abort(closed));
      });
      for (const channel of [...this.channels]) {
        channel.close(new Channel.Close(reply_code, reply_text, 0, 0), channelClosed);
      }
    }
  }

  /** Gives up on a close. Returns `reason`; to a timeout it adds what may have been lost. */
  abandonClose(reason: unknown): unknown {
    const { unconfirmed, unanswered } = this.countUnsettledPublishes();
    let cost = 'The socket was dropped.';
    if (unconfirmed > 0) cost += ` Publishes left unconfirmed: ${unconfirmed}.`;
    if (unanswered > 0) cost += ' Messages sent without confirms may be lost.';
    const timeout = reason instanceof CallTimeout && new CallTimeout(`${reason.message}. ${cost}`);
    this.abort(timeout || new ConnectionClosedByClient(0, cost));
    return timeout || reason;
  }

  /** Ends the session now, whatever it is doing. */
  abort(error: Error): void {
    if (this.isClosed) return;
    const { core } = this;
    this.hangUp();
    this.end(error);
    core?.teardown(error);
  }

  // What the core reports

  opened(tuning: Tuning): void {
    const { current: state, core } = this;
    if (core === null) return;
    this.tuning = tuning;
    this.host.connected(core);
    this.dialer.loggedIn(core);
    const metChannelLimit = this.lastLoss !== null && isChannelLimit(this.lastLoss);
    const scratch = new ScratchChannels(core, {
      stallTimeout: this.stallTimeout,
      // Half of the free numbers stay free for the user.
      limit: () => (metChannelLimit ? 1 : (tuning.channelMax - this.channels.size) / 2),
      spareNumber: () => (this.now() < this.scratchBannedUntil ? null : this.numbers.spare()),
      after: (delay, run) => this.after(delay, run),
    });
    if (state.kind === 'connecting') {
      this.move('connected', { kind: 'open', core, scratch });
      this.letCallsOut();
      if (state.waiter === null) this.host.notify({ type: 'connected' });
      else state.waiter.resolve(undefined);
      return;
    }
    this.move('reconnected', { kind: 'restoring', core, scratch });
    const consumers = [...this.channels].flatMap((channel) => channel.consumers.awaitRecovery());
    const restoreChannels = (): void => this.restoreChannels([...this.channels].values());
    this.recovery?.restore(scratch, consumers, restoreChannels);
  }

  blockedChanged(method: Connection.Blocked | Connection.Unblocked): void {
    this.host.notify({ type: 'blocked changed', method });
  }

  /** A connection or an attempt has ended. */
  closed(loss: Error): void {
    const { current: state, dialer, blockedBy } = this;
    if (state.kind === 'closed') return;
    let error = loss;
    let pause: number | null = null;
    if (state.kind === 'open') {
      const { unanswered } = this.countUnsettledPublishes(true);
      this.host.notify({ type: 'lost', error, unanswered });
      if (this.recovery !== null) pause = dialer.lost(error);
      // Recovery would hide that the broker refused something, such as a nack, that has no answer.
      if (pause !== null && isProvoked(error)) this.deferred.defer(error, null);
      if (isChannelLimit(error) && state.scratch.isOpening) {
        this.scratchBannedUntil = this.now() + SCRATCH_BAN;
      }
    } else if (state.kind !== 'closing') {
      ({ error, pause } = dialer.failed(loss, state.kind !== 'connecting' || !state.waiter));
      const isInBackground = state.kind === 'connecting' && state.waiter === null;
      this.host.notify({ type: 'connect_failed', error: loss, pause, isInBackground });
    }
    this.hangUp();
    if (pause === null) {
      this.end(error);
      return;
    }

    this.lastError = error;
    this.lastLoss = isProvoked(loss) ? loss : markRecoverable(loss);
    if (state.kind === 'open' || state.kind === 'restoring') {
      this.move('lost', { kind: 'reconnecting' });
      // The next connection starts unblocked, and the broker will not say so.
      if (blockedBy !== null) this.blockedChanged(new Connection.Unblocked());
      for (const channel of [...this.channels]) {
        channel.connectionLost(loss, state.kind === 'restoring');
      }
      this.queueTypes.connectionLost();
      this.memory.connectionLost(loss);
    }
    this.after(pause, () => dialer.attempt());
  }

  private hangUp(): void {
    const { core } = this;
    this.dialer.core = null;
    this.timers.clear();
    if (core !== null) this.host.hangUp(core.output());
  }

  /**
   * One channel at a time, so that it is plain which one the broker objects to. If one stalls, the
   * session goes on without it, and the rest open together.
   */
  private restoreChannels(rest: Iterator<SessionChannel>): void {
    const state = this.current;
    if (state.kind !== 'restoring') return;
    const resume = (): void => void (this.current === state && this.restoreChannels(rest));
    for (let next = rest.next(); !next.done; next = rest.next()) {
      const channel = next.value;
      if (!channel.restore(state.core, resume)) continue;
      state.scratch.stalls.watch(
        () => (this.current === state ? channel.setUpRequest : null),
        () => {
          this.recovery?.reportStall(channel.setUpRequest);
          this.restoreChannels([].values());
        },
      );
      return;
    }
    this.move('restored', { ...state, kind: 'open' });
    this.recoveries++;
    this.host.notify({ type: 'recovered' });
    this.letCallsOut();
  }

  private letCallsOut(): void {
    this.dialer.succeeded();
    this.advanceChannels();
  }

  private end(error: Error): void {
    const state = this.current;
    const wasAsked = error instanceof ConnectionClosedByClient;
    const { unanswered } = this.countUnsettledPublishes(true);
    const byUser = wasAsked || state.kind === 'closing';
    this.move('end', { kind: 'closed', error: wasAsked ? null : error, byUser });
    this.lastLoss = error;
    if (state.kind === 'connecting' && state.waiter !== null) {
      state.waiter.reject(error);
      return;
    }
    // With recovery on, a loss that cuts a close short matters only if it may have cost messages.
    const isHarmless = state.kind === 'closing' && this.recovery !== null && unanswered === 0;
    if (!wasAsked) this.lastError = error;
    if (!wasAsked && !isHarmless) this.deferred.defer(error, null, unanswered > 0);
    for (const channel of [...this.channels]) channel.connectionLost(error, false);
    this.queueTypes.connectionLost();
    this.memory.connectionLost(error);
    this.host.notify({ type: 'closed', error: this.endedBy });
    if (state.kind === 'closing') for (const done of state.waiters) done();
  }

  /** The only way in which the state changes, once it has begun to connect. */
  private move<E extends Event>(
    event: E,
    next: After<SessionState, typeof SESSION_TRANSITIONS, E>,
  ): void {
    checkTransition(SESSION_TRANSITIONS, this.current, event);
    this.current = next;
  }

  // What channels and recovery ask for

  get heartbeat(): number {
    return this.tuning.heartbeat;
  }

  get isTokenExpired(): boolean {
    return this.dialer.isTokenExpired;
  }

  now(): number {
    return this.host.now();
  }

  random(): number {
    return this.host.random();
  }

  after(delay: number, run: () => void): void {
    this.timers.add(this.now() + delay, run);
  }

  afterBackOff(round: number | null, run: () => void): void {
    this.after(
      round === null ? 0 : backOff(this.options.dialPlan.policy, round, this.random()),
      run,
    );
  }

  run<Result>(script: (seen: Seen) => Script<Result>, done: (result: Result) => void): void {
    const state = this.current;
    const isConnected =
      state.kind === 'open' || state.kind === 'restoring' || state.kind === 'closing';
    if (isConnected) state.scratch.run(script, done);
  }

  currentName(queue: string): string {
    return this.recovery?.topology.currentName(queue) ?? queue;
  }

  check(method: AMQPMethod): void {
    writeMethodFrame(new Writer(), 0, method, this.tuning.frameMax);
  }

  advanceChannels(): void {
    for (const channel of [...this.channels]) channel.advance();
  }

  channelLost(channel: SessionChannel, error: Error): void {
    this.lastError = error;
    this.host.notify({ type: 'channel_lost', channel, error });
  }

  retrying(error: Error, isFirst: boolean): void {
    this.lastError = error;
    this.host.notify({ type: 'retrying', error, isFirst, isLock: isLocked(error) });
  }

  gaveUp(error: Error, queue: string | null): void {
    this.lastError = error;
    this.deferred.defer(error, null);
    this.host.notify({ type: 'recovery_failed', error });
    for (const { consumers } of [...this.channels]) {
      for (const consumer of consumers.all) {
        if (consumer.consume.queue === queue) consumers.fail(consumer, error);
      }
    }
  }
}
