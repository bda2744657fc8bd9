import { AsyncConnection } from '../async/async-connection.js';
import { integer, nullable, wrongType } from '../base/checks.js';
import {
  ConnectionClosedByClient,
  ConnectionOpenAborted,
  ConnectionWrongStateError,
  InvalidChannelNumber,
  NoFreeChannels,
  StreamLostError,
} from '../base/exceptions.js';
import { inspectAsString } from '../base/inspect.js';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { Signature } from '../base/keywords.js';
import { nextTurn } from '../base/timers.js';
import type { FlowCallback } from '../client/base-connection.js';
import type { CallbackArgument } from '../client/calls.js';
import type { CloseKeywords } from '../client/channel-keywords.js';
import { nodePlatform } from '../client/node-platform.js';
import * as signatures from '../client/signatures.js';
import { Method } from '../codec/frame.js';
import { Connection } from '../codec/spec.js';
import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import { addressArgument, resolveTarget, type ConnectionTarget } from '../parameters/resolve.js';
import { ChannelBridge, isClose, type BridgeHost } from './channel-bridge.js';
import { invoke, IOLoop } from './io-loop.js';
import { RecentPublishes } from './recent-publishes.js';
import {
  optionalCallback,
  withCallback,
  type ReplyKeyword,
  type SelectArguments,
} from './select-arguments.js';
import { BaseSelectChannel } from './select-channel.js';

/** Takes the end of a connection, or of the attempt to open it. */
export type ConnectionEndCallback = (connection: SelectConnection, reason: Error) => unknown;

/** The keywords of `new SelectConnection()`. */
export interface SelectConnectionKeywords {
  /** A URL, parameters, or a list of either to try in order. By default, localhost. */
  parameters?: ConnectionTarget;
  /** Runs once the connection is open. */
  on_open_callback?: ((connection: SelectConnection) => unknown) | null;
  /** Runs if it could not be opened. Without one, `ioloop.start()` rejects with the error. */
  on_open_error_callback?: ConnectionEndCallback | null;
  /** Runs when an open connection ends. Without one, `ioloop.start()` rejects if it was lost. */
  on_close_callback?: ConnectionEndCallback | null;
  /** A loop to share with other connections. By default, it has its own. */
  custom_ioloop?: IOLoop | null;
}

const CONSTRUCTOR = new Signature('SelectConnection', {
  parameters: (value: unknown) => resolveTarget(value, { recovery: false }),
  on_open_callback: optionalCallback,
  on_open_error_callback: optionalCallback,
  on_close_callback: optionalCallback,
  custom_ioloop: nullable((value, name): IOLoop => {
    if (value instanceof IOLoop) return value;
    throw wrongType(name, 'a pika.adapters.IOLoop', value);
  }),
});
const CHANNEL = new Signature('channel', {
  channel_number: nullable(integer(0, 65535)),
  on_open_callback: optionalCallback,
});
const UPDATE_SECRET = withCallback(signatures.UPDATE_SECRET);

/** The state that callbacks see. It trails the promise API's by the callbacks that have yet to run. */
type State =
  | { readonly name: 'opening' | 'closed' }
  | { readonly name: 'open'; readonly connection: AsyncConnection }
  | { readonly name: 'closing'; readonly reason: Error };

type Event = 'open' | 'open_error' | 'close' | 'blocked' | 'unblocked';

/** pika's `pika.channel.Channel`, from {@link SelectConnection.channel}. No call of it waits. */
export class SelectChannel extends BaseSelectChannel {
  /** The connection that it belongs to. */
  readonly connection: SelectConnection;

  /** @internal */
  constructor(
    connection: SelectConnection,
    bridge: ChannelBridge,
    opened: ((channel: never) => unknown) | null,
  ) {
    super(bridge, opened);
    this.connection = connection;
  }
}

/**
 * pika's `SelectConnection`, for porting programs in its callback style. Callbacks run during
 * `await connection.ioloop.start()`. As in pika there is no recovery, and no confirm or prefetch
 * that the program did not ask for. New code is simpler with `connect()`.
 */
export class SelectConnection {
  /** The loop that runs the callbacks. */
  readonly ioloop: IOLoop;
  #params: ConnectionParameters;
  #state: State = { name: 'opening' };
  #connection: AsyncConnection | null = null;
  #recentPublishes: RecentPublishes | null = null;
  readonly #connecting = new AbortController();
  readonly #channels = new Map<number, { channel: SelectChannel; bridge: ChannelBridge }>();
  readonly #callbacks: Record<Event, Set<(...args: never[]) => unknown>> = {
    open: new Set(),
    open_error: new Set(),
    close: new Set(),
    blocked: new Set(),
    unblocked: new Set(),
  };
  readonly #host: BridgeHost;

  static {
    inspectAsString(this.prototype);
  }

  /** Starts to connect, and returns at once. */
  constructor(
    ...args: SelectArguments<
      SelectConnectionKeywords,
      [
        'parameters',
        'on_open_callback',
        'on_open_error_callback',
        'on_close_callback',
        'custom_ioloop',
      ]
    >
  ) {
    addressArgument(args);
    const values = CONSTRUCTOR.bind(args);
    this.ioloop = values.custom_ioloop ?? new IOLoop();
    this.#params = values.parameters[0] as ConnectionParameters;
    this.#host = {
      ioloop: this.ioloop,
      run: (callback) => this.#run(callback),
      published: () => this.#recentPublishes?.add(),
      release: (number) => this.#channels.delete(number),
    };
    for (const event of ['open', 'open_error', 'close'] as const) {
      const callback = values[`on_${event}_callback`];
      if (callback !== null) this.#callbacks[event].add(callback);
    }
    const limits = { timeout: Infinity, signal: this.#connecting.signal };
    AsyncConnection.open(nodePlatform, values.parameters, limits).then(
      (connection) => this.#opened(connection),
      (error: Error) => this.#run(() => this.#end('open_error', error)),
    );
  }

  /** A copy of the parameters. For a list, those of the host that answered, and until then the first. */
  get params(): ConnectionParameters {
    return this.#params;
  }

  /** Whether it is open. */
  get is_open(): boolean {
    return this.#state.name === 'open';
  }

  /** Whether a close is under way. */
  get is_closing(): boolean {
    return this.#state.name === 'closing';
  }

  /** Whether it has ended, or could not be opened. */
  get is_closed(): boolean {
    return this.#state.name === 'closed';
  }

  /** Whether the broker has `basic.nack`. */
  get basic_nack(): boolean {
    return this.#connection?.basic_nack ?? false;
  }

  /** Whether the broker tells consumers when it cancels them. */
  get consumer_cancel_notify(): boolean {
    return this.#connection?.consumer_cancel_notify ?? false;
  }

  /** Whether the broker can bind exchanges to exchanges. */
  get exchange_exchange_bindings(): boolean {
    return this.#connection?.exchange_exchange_bindings ?? false;
  }

  /** Whether the broker has publisher confirms. */
  get publisher_confirms(): boolean {
    return this.#connection?.publisher_confirms ?? false;
  }

  /** Adds a callback for when the connection is open. */
  add_on_open_callback(callback: CallbackArgument<(connection: this) => unknown>): void {
    this.#add('open', callback);
  }

  /** Adds a callback for when it could not be opened. */
  add_on_open_error_callback(callback: CallbackArgument<ConnectionEndCallback>): void {
    this.#add('open_error', callback);
  }

  /** Adds a callback for its end. After {@link close}, the reason is `ConnectionClosedByClient`. */
  add_on_close_callback(callback: CallbackArgument<ConnectionEndCallback>): void {
    this.#add('close', callback);
  }

  /** Adds a callback for when a broker alarm blocks the connection. */
  add_on_connection_blocked_callback(
    callback: CallbackArgument<FlowCallback<this, Connection.Blocked>>,
  ): void {
    this.#add('blocked', callback);
  }

  /** Adds a callback for when the alarm is over. */
  add_on_connection_unblocked_callback(
    callback: CallbackArgument<FlowCallback<this, Connection.Unblocked>>,
  ): void {
    this.#add('unblocked', callback);
  }

  /**
   * Starts to open a channel, and returns it. It takes calls from `on_open_callback` on. Throws
   * `ConnectionWrongStateError` unless the connection is open.
   */
  channel(
    ...args: SelectArguments<
      {
        channel_number?: number | null;
        on_open_callback?: ((channel: SelectChannel) => unknown) | null;
      },
      ['channel_number', 'on_open_callback']
    >
  ): SelectChannel {
    const { channel_number, on_open_callback } = CHANNEL.bind(args);
    const connection = this.#whileOpen();
    let number = channel_number || 1;
    while (!channel_number && this.#channels.has(number)) number++;
    if (this.#channels.has(number)) throw new InvalidChannelNumber(`Channel ${number} is in use`);
    if (!channel_number && number > this.params.channel_max) {
      throw new NoFreeChannels(`All ${this.params.channel_max} channels are in use`);
    }
    const opening = connection.channel(number, { confirm: false, timeout: Infinity });
    const bridge = new ChannelBridge(this.#host, number, opening);
    const channel = new SelectChannel(this, bridge, on_open_callback);
    this.#channels.set(number, { channel, bridge });
    return channel;
  }

  /** Sends the broker a new token in place of one that will expire. */
  update_secret(
    ...args: SelectArguments<
      { new_secret: string; reason: string } & ReplyKeyword<Connection.UpdateSecretOk>,
      ['new_secret', 'reason', 'callback']
    >
  ): void {
    const { values, callback } = UPDATE_SECRET(args);
    const reply = new Method(0, new Connection.UpdateSecretOk());
    this.#whileOpen()
      .update_secret(values)
      .then(
        () => this.#run(() => callback && invoke(callback, reply)),
        (error: Error) => isClose(error) || this.#run(() => Promise.reject(error)),
      );
  }

  /**
   * Closes the channels and then the connection, or gives up opening it. Throws
   * `ConnectionWrongStateError` if it is closing or closed.
   */
  close(...args: SelectArguments<CloseKeywords, ['reply_code', 'reply_text']>): void {
    const { reply_code, reply_text } = signatures.CONNECTION_CLOSE.blocking.bind(args);
    if (this.#state.name === 'opening') {
      const reason = new ConnectionOpenAborted('close() was called before the connection opened');
      this.#state = { name: 'closing', reason };
      this.#connecting.abort(reason);
      return;
    }
    const connection = this.#whileOpen();
    for (const { channel } of this.#channels.values()) {
      if (!channel.is_closing) channel.close(reply_code, reply_text);
    }
    this.#state = { name: 'closing', reason: new ConnectionClosedByClient(reply_code, reply_text) };
    closeQuietly(connection, { reply_code, reply_text });
  }

  /** Returns its state and where it leads, never the password. `console.log` shows the same. */
  toString(): string {
    const { host, port, virtual_host } = this.params;
    return `<SelectConnection ${this.#state.name} host=${host} port=${port} virtual_host=${virtual_host}>`;
  }

  #whileOpen(): AsyncConnection {
    if (this.#state.name === 'open') return this.#state.connection;
    throw new ConnectionWrongStateError(`The connection is ${this.#state.name}`);
  }

  #add(event: Event, callback: unknown): void {
    this.#callbacks[event].add(signatures.ADD_CALLBACK.bind([callback]).callback);
  }

  #emit(event: Event, ...args: unknown[]): void {
    for (const callback of this.#callbacks[event]) {
      this.#run(() => invoke(callback, this, ...args));
    }
  }

  #run(callback: () => unknown): void {
    this.ioloop.post(callback, (error) => this.#callbackFailed(error));
  }

  #opened(connection: AsyncConnection): void {
    let ending: 'open_error' | 'close' = 'open_error';
    // A turn later, after the callbacks of replies that arrived before the close.
    const closed = (error: Error | null): void =>
      nextTurn(() => this.#run(() => this.#end(ending, error)));
    this.#connection = connection;
    this.#params = connection.place;
    this.#recentPublishes = new RecentPublishes(connection);
    connection.on('closed', closed);
    connection.on('channel_lost', ({ channel_number }, error) => {
      this.#channels.get(channel_number)?.bridge.closedByBroker(error);
    });
    connection.add_on_connection_blocked_callback((_, frame) => this.#emit('blocked', frame));
    connection.add_on_connection_unblocked_callback((_, frame) => this.#emit('unblocked', frame));
    // The broker's close can arrive together with the end of the handshake.
    if (connection.is_closed) connection.close().catch(closed);
    // `close()` can come between the handshake and the callback that says so.
    const { signal } = this.#connecting;
    if (signal.aborted) closeQuietly(connection);
    signal.addEventListener('abort', () => closeQuietly(connection));
    this.#run(() => {
      if (this.#state.name !== 'opening') return;
      this.#state = { name: 'open', connection };
      ending = 'close';
      this.#emit('open');
    });
  }

  #end(event: 'open_error' | 'close', error: Error | null): void {
    const state = this.#state;
    const reason = error ?? (state as { reason: Error }).reason;
    this.#state = { name: 'closed' };
    for (const { bridge } of [...this.#channels.values()]) bridge.end(reason);
    this.#emit(event, reason);
    if (this.#callbacks[event].size === 0 && !(reason instanceof ConnectionClosedByClient)) {
      this.#run(() => Promise.reject(reason));
    }
  }

  /** As in pika, an error from a callback ends the connection with a `StreamLostError`. */
  #callbackFailed(error: unknown): void {
    const state = this.#state;
    if (state.name === 'closed' || error instanceof KeyboardInterrupt) throw error;
    if (state.name === 'closing' && state.reason instanceof StreamLostError) return;
    const message = `The connection was closed because a callback failed: ${String(error)}`;
    const reason = new StreamLostError(message, { cause: error });
    process.emitWarning(message, { detail: (error as Partial<Error> | null)?.stack });
    this.#state = { name: 'closing', reason };
    for (const { bridge } of this.#channels.values()) bridge.state = { name: 'closing' };
    closeQuietly(this.#connection as AsyncConnection);
  }
}

/** The events `closed` and `channel_lost` report whatever makes a close fail. */
function closeQuietly(connection: AsyncConnection, keywords?: CloseKeywords): void {
  connection.close(keywords).catch(() => {});
}
