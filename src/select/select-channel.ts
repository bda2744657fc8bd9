import { callable, flag, optional, wrongType } from '../base/checks.js';
import { ChannelClosedByClient } from '../base/exceptions.js';
import { inspectAsString } from '../base/inspect.js';
import { Signature } from '../base/keywords.js';
import type { CallbackArgument } from '../client/calls.js';
import type { CloseKeywords, ReturnCallback } from '../client/channel-keywords.js';
import * as signatures from '../client/signatures.js';
import type { AMQPMethod } from '../codec/method.js';
import { Basic } from '../codec/spec.js';
import type { ChannelBridge } from './channel-bridge.js';
import { invoke } from './io-loop.js';
import { SelectMessageChannel } from './message-channel.js';
import type { FrameCallback, SelectArguments } from './select-arguments.js';

const ADD_CALLBACK = new Signature('add_callback', {
  callback: callable,
  replies(value: unknown, name: string): string[] {
    const names = Array.isArray(value) && value.map((reply?: { NAME?: unknown }) => reply?.NAME);
    if (names && names.every((one) => typeof one === 'string')) return names;
    throw wrongType(name, 'an array of method classes, such as [spec.Basic.GetEmpty]', value);
  },
  one_shot: optional(flag, true),
});

/** All of a `SelectChannel` but its `connection`. This part opens and closes it. */
export abstract class BaseSelectChannel extends SelectMessageChannel {
  readonly #returnCallbacks = new Set<(...args: never[]) => unknown>();

  static {
    inspectAsString(this.prototype);
  }

  /** @internal */
  constructor(bridge: ChannelBridge, opened: ((channel: never) => unknown) | null) {
    super(bridge);
    bridge.follow(bridge.opening, (channel) => {
      channel.add_on_cancel_callback(({ method }) => this.cancelledByBroker(method));
      channel.add_on_return_callback((_, ...message) => {
        for (const callback of this.#returnCallbacks) {
          bridge.host.run(() => invoke(callback, this, ...message));
        }
      });
      bridge.host.run(() => {
        if (bridge.state.name !== 'opening') return;
        bridge.state = { name: 'open', channel };
        return opened && invoke(opened, this);
      });
    });
  }

  /** The channel's number, which is known before it opens. */
  get channel_number(): number {
    return this.bridge.number;
  }

  /** Whether it has yet to open. */
  get is_opening(): boolean {
    return this.bridge.state.name === 'opening';
  }

  /** Whether it takes calls. In any other state they throw `ChannelWrongStateError`. */
  get is_open(): boolean {
    return this.bridge.state.name === 'open';
  }

  /** Whether the program has asked to close it, and the broker has yet to answer. */
  get is_closing(): boolean {
    return this.bridge.state.name === 'closing';
  }

  /** Whether it is closed. */
  get is_closed(): boolean {
    return this.bridge.state.name === 'closed';
  }

  /**
   * Adds a callback for methods from the broker, such as `[spec.Basic.GetEmpty]`. It runs once for
   * each kind, unless `one_shot` is `false`. Messages and closes have callbacks of their own.
   */
  add_callback<M extends abstract new (...fields: never[]) => AMQPMethod>(
    callback: FrameCallback<InstanceType<M>>,
    replies: readonly M[],
    one_shot?: boolean | { one_shot?: boolean },
  ): void;
  add_callback<M extends abstract new (...fields: never[]) => AMQPMethod>(
    callback: FrameCallback<InstanceType<M>>,
    keywords: { replies: readonly M[]; one_shot?: boolean },
  ): void;
  add_callback<M extends abstract new (...fields: never[]) => AMQPMethod>(keywords: {
    callback: FrameCallback<InstanceType<M>>;
    replies: readonly M[];
    one_shot?: boolean;
  }): void;
  add_callback(...args: unknown[]): void {
    const { callback, replies, one_shot } = ADD_CALLBACK.bind(args);
    for (const name of replies) this.bridge.listen(name, callback, one_shot);
  }

  /** Adds a callback for consumers that the broker cancels, as when their queue is deleted. */
  add_on_cancel_callback(callback: CallbackArgument<FrameCallback<Basic.Cancel>>): void {
    const values = signatures.ADD_CALLBACK.bind([callback]);
    this.bridge.listen(Basic.Cancel.NAME, values.callback, false);
  }

  /** Adds a callback for `mandatory` messages that reached no queue. */
  add_on_return_callback(callback: CallbackArgument<ReturnCallback<this>>): void {
    const values = signatures.ADD_CALLBACK.bind([callback]);
    this.#returnCallbacks.add(values.callback);
  }

  /**
   * Adds a callback for the channel's end. The reason is `ChannelClosedByClient`,
   * `ChannelClosedByBroker` for a call that the broker refused, or the connection's error.
   */
  add_on_close_callback(
    callback: CallbackArgument<(channel: this, reason: Error) => unknown>,
  ): void {
    const closed = signatures.ADD_CALLBACK.bind([callback]).callback;
    this.bridge.closeCallbacks.push((reason) => invoke(closed, this, reason));
  }

  /**
   * Cancels the consumers, waits for outstanding confirms, and closes. Throws
   * `ChannelWrongStateError` if the channel is closing or closed.
   */
  close(...args: SelectArguments<CloseKeywords, ['reply_code', 'reply_text']>): void {
    const { reply_code, reply_text } = signatures.CHANNEL_CLOSE.blocking.bind(args);
    const { bridge } = this;
    const { state } = bridge;
    if (state.name === 'closing' || state.name === 'closed') throw bridge.wrongState();
    const reason = new ChannelClosedByClient(reply_code, reply_text);
    const keywords = { reply_code, reply_text, timeout: Infinity };
    bridge.state = { name: 'closing' };
    const closing =
      state.name === 'open'
        ? state.channel.close(keywords)
        : bridge.opening.then((channel) => channel.close(keywords));
    bridge.follow(closing, () => bridge.endSoon(reason));
  }

  /** Returns its number and state. `console.log` shows the same. */
  override toString(): string {
    return `<SelectChannel ${this.bridge.state.name} number=${this.channel_number}>`;
  }
}
