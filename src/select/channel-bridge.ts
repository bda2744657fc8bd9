import type { AsyncChannel } from '../async/async-connection.js';
import {
  AMQPConnectionError,
  CallTimeout,
  ChannelClosed,
  ChannelWrongStateError,
  NackError,
  UnroutableError,
} from '../base/exceptions.js';
import { nextTurn } from '../base/timers.js';
import { Method } from '../codec/frame.js';
import type { AMQPMethod } from '../codec/method.js';
import { Basic } from '../codec/spec.js';
import { invoke, type IOLoop } from './io-loop.js';

/** What a channel needs of its connection. */
export interface BridgeHost {
  readonly ioloop: IOLoop;
  /** Runs user code in the ioloop. What it throws closes the connection. */
  run(callback: () => unknown): void;
  /** The channel has made a publish. */
  published(): void;
  /** The channel's number is free again. */
  release(number: number): void;
}

/** The state that callbacks see. It trails the promise API's by the callbacks that have yet to run. */
type State =
  | { readonly name: 'opening' | 'closing' | 'closed' }
  | { readonly name: 'open'; readonly channel: AsyncChannel };

interface Listener {
  readonly name: string;
  readonly callback: (frame: never) => unknown;
  readonly once: boolean;
}

/** Turns the promises of one `AsyncChannel` into callbacks in the ioloop. */
export class ChannelBridge {
  state: State = { name: 'opening' };
  readonly closeCallbacks: ((reason: Error) => unknown)[] = [];
  private listeners: Listener[] = [];
  /** The number of the latest publish since `confirm_delivery`, or `null` before that call. */
  private lastPublish: number | null = null;
  private confirms: Promise<unknown> = Promise.resolve();

  constructor(
    readonly host: BridgeHost,
    readonly number: number,
    readonly opening: Promise<AsyncChannel>,
  ) {}

  /** The channel of the promise API. Throws unless it is open. */
  get channel(): AsyncChannel {
    if (this.state.name === 'open') return this.state.channel;
    throw this.wrongState();
  }

  wrongState(): Error {
    return new ChannelWrongStateError(`Channel ${this.number} is ${this.state.name}`);
  }

  listen(name: string, callback: Listener['callback'], once: boolean): void {
    const isKnown = this.listeners.some((one) => one.name === name && one.callback === callback);
    if (!isKnown) this.listeners.push({ name, callback, once });
  }

  /** Hands a method from the broker to its listeners, and then to `callback`. */
  announce(method: AMQPMethod, callback: Listener['callback'] | null = null): void {
    const frame = new Method(this.number, method);
    const heard = this.listeners.filter(({ name }) => name === method.NAME);
    this.listeners = this.listeners.filter((one) => !one.once || !heard.includes(one));
    for (const listener of heard) this.host.run(() => invoke(listener.callback, frame));
    if (callback !== null) this.host.run(() => invoke(callback, frame));
  }

  /** Passes a call's result to `succeeded`. If it fails for a close, the close callbacks say so. */
  follow<T>(call: Promise<T>, succeeded?: (result: T) => void): void {
    call.then(succeeded, (error: unknown) => this.failed(error));
  }

  startCountingPublishes(): void {
    this.lastPublish ??= 0;
  }

  /** Announces an ack or a nack for each publish, in the order of publishing. */
  followPublish(publish: Promise<void>): void {
    this.host.published();
    if (this.lastPublish === null) return this.follow(publish);
    const tag = ++this.lastPublish;
    const confirm = publish.then(
      () => new Basic.Ack(tag, false),
      (error: unknown) => {
        if (error instanceof UnroutableError) return new Basic.Ack(tag, false);
        if (error instanceof NackError) return new Basic.Nack(tag, false, false);
        return this.failed(error);
      },
    );
    this.confirms = this.confirms
      .then(() => confirm)
      .then((method) => method && this.announce(method));
  }

  /** A refusal that no callback takes becomes a warning, since the program may wait for ever. */
  closedByBroker(reason: Error): void {
    this.host.run(() => {
      if (this.closeCallbacks.length === 0) process.emitWarning(reason);
    });
    this.endSoon(reason);
  }

  /** Ends the channel a turn later, after the callbacks of replies that arrived before the close. */
  endSoon(reason: Error): void {
    nextTurn(() => this.host.run(() => this.end(reason)));
  }

  end(reason: Error): void {
    if (this.state.name === 'closed') return;
    this.state = { name: 'closed' };
    this.host.release(this.number);
    for (const callback of this.closeCallbacks) this.host.run(() => callback(reason));
  }

  /** An error that pika would have raised from the call counts as thrown by a callback. */
  private failed(error: unknown): void {
    if (isClose(error)) return;
    this.host.run(() => {
      throw error;
    });
  }
}

/** Whether a call failed for a close. Only the connection's `close()` can time out. */
export function isClose(error: unknown): boolean {
  return [ChannelClosed, AMQPConnectionError, CallTimeout].some(
    (kind) => error instanceof kind || (error as Error).cause instanceof kind,
  );
}
