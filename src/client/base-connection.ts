import { inspectAsString } from '../base/inspect.js';
import { Method } from '../codec/frame.js';
import { Connection } from '../codec/spec.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionEvent } from '../session/session.js';
import { callbackOf, perform, type Adapter } from './adapter.js';
import type { Answer, Api, CallbackArgument, Keywords, KeywordsAfter } from './calls.js';
import type { CloseKeywords } from './channel-keywords.js';
import { Listeners, type ConnectionEvents } from './events.js';
import * as signatures from './signatures.js';

/** The keywords of `channel()`. */
export type ChannelKeywords<A extends Api> = Keywords<
  A,
  {
    /** The number to open. By default, the lowest free one. */
    channel_number?: number | null;
  }
> &
  (A extends 'promise'
    ? {
        /** With `false`, a publish waits only for buffer room, and a failure can lose it. */
        confirm?: boolean;
      }
    : unknown);

/** Takes the start or the end of a broker alarm. */
export type FlowCallback<C, M extends Connection.Blocked | Connection.Unblocked> = (
  connection: C,
  frame: Method<M>,
) => unknown;

/** What a connection is doing. Only `'open'` means that a publish goes out at once. */
export type ConnectionState = 'connecting' | 'open' | 'blocked' | 'recovering' | 'closed';

/** What a connection has done since it was made. */
export interface ConnectionStats {
  /** Messages sent. One that `republish` sends again counts again. */
  published: number;
  /** Messages that the broker has confirmed. */
  confirmed: number;
  /** Messages received, by consumers and by `basic_get`. */
  delivered: number;
  /** Messages acked, by the program or for `auto_ack`. */
  acked: number;
  /** How often the connection has come back after a loss. */
  recoveries: number;
  /** Publishes that now wait to be sent or confirmed. */
  in_flight: number;
  /** The latest loss, failed attempt, closed channel or failed step of recovery. */
  last_error: Error | null;
}

const STATES = {
  connecting: 'connecting',
  open: 'open',
  reconnecting: 'recovering',
  restoring: 'recovering',
  closing: 'closed',
  closed: 'closed',
} as const;

/** What the two APIs' connections share. */
export abstract class BaseConnection<A extends Api, Channel> {
  /** @internal */
  protected abstract readonly adapter: Adapter<A>;
  readonly #listeners = new Listeners((listener) => this.adapter.runListener(listener));
  readonly #flowCallbacks: { wanted: string; callback: FlowCallback<unknown, never> }[] = [];
  /** When a warning told of the present outage, if one has. */
  #outageSince: number | null = null;
  readonly #channels = new WeakMap<SessionChannel, Channel>();

  static {
    inspectAsString(this.prototype);
  }

  /** The connection's state, as for a readiness probe. It is `'closed'` as soon as a close begins. */
  get state(): ConnectionState {
    const { state, blockedBy } = this.adapter.session;
    return state.kind === 'open' && blockedBy !== null ? 'blocked' : STATES[state.kind];
  }

  /** True until it is closed for good. With recovery, it stays true during an outage. */
  get is_open(): boolean {
    return this.adapter.session.isOpen;
  }

  /** Whether it is closed for good. While a close is under way, it is neither open nor closed. */
  get is_closed(): boolean {
    return this.adapter.session.isClosed;
  }

  /** Whether the broker has `basic.nack`. */
  get basic_nack_supported(): boolean {
    return this.#offers('basic.nack');
  }

  /** Whether the broker tells consumers when it cancels them. */
  get consumer_cancel_notify_supported(): boolean {
    return this.#offers('consumer_cancel_notify');
  }

  /** Whether the broker can bind exchanges to exchanges. */
  get exchange_exchange_bindings_supported(): boolean {
    return this.#offers('exchange_exchange_bindings');
  }

  /** Whether the broker has publisher confirms. */
  get publisher_confirms_supported(): boolean {
    return this.#offers('publisher_confirms');
  }

  /** The same as {@link basic_nack_supported}. */
  get basic_nack(): boolean {
    return this.basic_nack_supported;
  }

  /** The same as {@link consumer_cancel_notify_supported}. */
  get consumer_cancel_notify(): boolean {
    return this.consumer_cancel_notify_supported;
  }

  /** The same as {@link exchange_exchange_bindings_supported}. */
  get exchange_exchange_bindings(): boolean {
    return this.exchange_exchange_bindings_supported;
  }

  /** The same as {@link publisher_confirms_supported}. */
  get publisher_confirms(): boolean {
    return this.publisher_confirms_supported;
  }

  /**
   * Opens a channel. Fails with `NoFreeChannels` at `channel_max`, `InvalidChannelNumber` for a
   * number in use, and `ConnectionWrongStateError` once the connection is closed.
   */
  channel(channel_number?: number | null | ChannelKeywords<A>): Answer<A, Channel>;
  channel(
    channel_number: number | null,
    keywords: Omit<ChannelKeywords<A>, 'channel_number'> | undefined,
  ): Answer<A, Channel>;
  channel(...args: unknown[]): unknown {
    const { session } = this.adapter;
    return perform(this.adapter, signatures.CHANNEL, args, (values, call) => {
      session.assertOpen();
      const mode = this.adapter.confirms(values) ? 'confirm-on-first-publish' : 'unconfirmed';
      const inner = session.addChannel(values.channel_number, mode);
      const channel = this.wrap(inner);
      this.#channels.set(inner, channel);
      inner.open(call.returning(() => channel));
    });
  }

  /**
   * Gives the broker a new token in place of one that will expire. Later logins use it too. The
   * broker answers a token that it refuses by closing the connection: `ConnectionClosedByBroker`.
   */
  update_secret(keywords: Keywords<A, { new_secret: string; reason: string }>): Answer<A, void>;
  update_secret(
    new_secret: string,
    reason: string | Keywords<A, { reason: string }>,
  ): Answer<A, void>;
  update_secret(
    new_secret: string,
    reason: string,
    keywords: Keywords<A> | undefined,
  ): Answer<A, void>;
  update_secret(...args: unknown[]): unknown {
    const { adapter } = this;
    return perform(adapter, signatures.UPDATE_SECRET, args, ({ new_secret, reason }, call) => {
      adapter.session.assertOpen();
      const keep = call.returning(() => adapter.keepSecret(new_secret));
      adapter.session.updateSecret(new Connection.UpdateSecret(new_secret, reason), keep);
    });
  }

  /**
   * Closes each channel, once its publishes are sent and confirmed, and then the connection. It
   * may be called again. It fails with a broker error that no call has reported yet. If the broker
   * does not answer in time (60 s; 30 s in the blocking API), it drops the socket and fails with
   * `CallTimeout`. During an outage it ends at once.
   */
  close(reply_code?: number | Keywords<A, CloseKeywords>): Answer<A, void>;
  close(
    reply_code: number | undefined,
    reply_text: string | KeywordsAfter<A, CloseKeywords, 'reply_code'> | undefined,
  ): Answer<A, void>;
  close(
    reply_code: number | undefined,
    reply_text: string | undefined,
    keywords: Keywords<A> | undefined,
  ): Answer<A, void>;
  close(...args: unknown[]): unknown {
    const { session, closeTimeout } = this.adapter;
    const close = (): unknown =>
      perform(this.adapter, signatures.CONNECTION_CLOSE, args, (values, call) => {
        Object.assign(values, { timeout: values.timeout ?? closeTimeout });
        const method = new Connection.Close(values.reply_code, values.reply_text, 0, 0);
        session.close(method, () => call.closed(null));
        call.onGiveUp = (reason) => session.abandonClose(reason);
      });
    return (args.length === 0 ? this.beforeClose()?.then(close) : null) ?? close();
  }

  /** Returns counts of what the connection has done, and its last error. */
  stats(): ConnectionStats {
    const { session } = this.adapter;
    return {
      ...session.counters,
      recoveries: session.recoveries,
      in_flight: session.countUnsettledPublishes().unconfirmed,
      last_error: session.lastError,
    };
  }

  /** Adds a listener. In the blocking API, listeners run inside whichever call is waiting. */
  on<Name extends keyof ConnectionEvents<Channel>>(
    event: Name,
    listener: (...args: ConnectionEvents<Channel>[Name]) => unknown,
  ): this {
    this.adapter.checkCallback(listener, 'listener');
    this.#listeners.add(event, listener, false);
    return this;
  }

  /** Adds a listener for the next such event only. */
  once<Name extends keyof ConnectionEvents<Channel>>(
    event: Name,
    listener: (...args: ConnectionEvents<Channel>[Name]) => unknown,
  ): this {
    this.adapter.checkCallback(listener, 'listener');
    this.#listeners.add(event, listener, true);
    return this;
  }

  /** Removes a listener that {@link on} or {@link once} added. */
  off<Name extends keyof ConnectionEvents<Channel>>(
    event: Name,
    listener: (...args: ConnectionEvents<Channel>[Name]) => unknown,
  ): this {
    this.#listeners.remove(event, listener);
    return this;
  }

  /** The same as {@link off}, under the name that Node's `events.once` calls. */
  removeListener<Name extends keyof ConnectionEvents<Channel>>(
    event: Name,
    listener: (...args: ConnectionEvents<Channel>[Name]) => unknown,
  ): this {
    return this.off(event, listener);
  }

  /** Adds a callback for when a broker alarm blocks the connection. */
  add_on_connection_blocked_callback(
    callback: CallbackArgument<FlowCallback<this, Connection.Blocked>>,
  ): void;
  add_on_connection_blocked_callback(...args: unknown[]): void {
    this.#addFlowCallback(Connection.Blocked.NAME, args);
  }

  /** Adds a callback for when the alarm is over. */
  add_on_connection_unblocked_callback(
    callback: CallbackArgument<FlowCallback<this, Connection.Unblocked>>,
  ): void;
  add_on_connection_unblocked_callback(...args: unknown[]): void {
    this.#addFlowCallback(Connection.Unblocked.NAME, args);
  }

  /** Returns its state and address, without the password. `console.log` shows the same. */
  toString(): string {
    const { place, session } = this.adapter;
    const state = session.state.kind === 'closing' ? 'closing' : STATES[session.state.kind];
    return `<${this.constructor.name} ${state} host=${place.host} port=${place.port} virtual_host=${place.virtual_host}>`;
  }

  /**
   * What a `close()` with no arguments waits for first.
   * @internal
   */
  protected beforeClose(): Promise<unknown> | null {
    return null;
  }

  /** @internal */
  protected abstract wrap(channel: SessionChannel): Channel;

  /** @internal */
  protected get listeners(): Listeners {
    return this.#listeners;
  }

  /**
   * Passes a session's event on to the program. An outage or a failed retry becomes a warning if it
   * has no listener.
   * @internal
   */
  protected announce(event: SessionEvent): void {
    const { adapter, listeners } = this;
    const { deferred, recovers } = adapter.session;
    switch (event.type) {
      case 'blocked changed':
        this.#announceBlocked(event.method);
        break;
      case 'lost':
        if (listeners.emit('lost', event.error) || !recovers) break;
        this.#warnOfOutage(event.error, event.unanswered);
        break;
      case 'connect_failed': {
        const delay = event.pause === null ? null : event.pause / 1000;
        const isHeard = listeners.emit(event.type, event.error, delay) || listeners.has('lost');
        if (event.isInBackground && delay !== null && !isHeard) this.#warnOfOutage(event.error, 0);
        break;
      }
      case 'connected':
        this.#tellOutageIsOver();
        break;
      case 'recovered':
        this.#tellOutageIsOver();
        listeners.emit(event.type);
        break;
      case 'recovery_failed':
        if (listeners.emit(event.type, event.error)) deferred.report(event.error);
        break;
      case 'retrying':
        // A locked queue usually belongs to our own lost connection, so it is not reported as a failure.
        if (!event.isLock && listeners.emit('recovery_failed', event.error)) break;
        if (!event.isFirst) break;
        adapter.warn(
          'PIKA_RECOVERY_RETRY',
          `Recovery keeps trying after this: ${event.error.message}`,
        );
        break;
      case 'channel_lost':
        listeners.emit(event.type, this.#channels.get(event.channel), event.error);
        break;
      case 'closed':
        listeners.emit(event.type, event.error);
        if (event.error !== null) listeners.emit('error', event.error);
    }
  }

  #warnOfOutage({ message }: Error, unanswered: number): void {
    if (this.#outageSince !== null) return;
    this.#outageSince = this.adapter.session.now();
    const cost =
      unanswered > 0 ? `Up to ${unanswered} messages sent without confirms may be lost. ` : '';
    this.adapter.warn(
      unanswered > 0 ? 'PIKA_UNCONFIRMED_LOST' : 'PIKA_CONNECTION_LOST',
      `${cost}The connection is down, and keeps trying: ${message}`,
    );
  }

  #tellOutageIsOver(): void {
    const { adapter } = this;
    if (this.#outageSince === null) return;
    const seconds = ((adapter.session.now() - this.#outageSince) / 1000).toFixed(1);
    this.#outageSince = null;
    adapter.warn(
      'PIKA_CONNECTION_BACK',
      `Connected to ${adapter.session.core?.where} after ${seconds} s without a connection`,
    );
  }

  #announceBlocked(method: Connection.Blocked | Connection.Unblocked): void {
    if (method instanceof Connection.Blocked) this.#listeners.emit('blocked', method.reason);
    else this.#listeners.emit('unblocked');
    for (const { wanted, callback } of this.#flowCallbacks) {
      if (wanted !== method.NAME) continue;
      this.adapter.dispatch(() => callback(this, new Method(0, method as never)));
    }
  }

  #addFlowCallback(wanted: string, args: unknown[]): void {
    const callback = callbackOf(this.adapter, args) as FlowCallback<unknown, never>;
    this.#flowCallbacks.push({ wanted, callback });
  }

  #offers(capability: string): boolean {
    return this.adapter.session.tuning.capabilities[capability] === true;
  }
}
