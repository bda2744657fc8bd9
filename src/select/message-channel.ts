import type { Buffer } from 'node:buffer';
import type { AsyncChannel } from '../async/async-connection.js';
import { callable, text } from '../base/checks.js';
import { DuplicateConsumerTag, DuplicateGetOkCallback } from '../base/exceptions.js';
import { Signature } from '../base/keywords.js';
import type {
  AckKeywords,
  GetKeywords,
  MessageCallback,
  NackKeywords,
  PublishKeywords,
  QosKeywords,
  SubscriptionKeywords,
} from '../client/channel-keywords.js';
import * as signatures from '../client/signatures.js';
import type { BasicProperties } from '../codec/properties.js';
import { Basic, Confirm } from '../codec/spec.js';
import { invoke } from './io-loop.js';
import { SelectRequestChannel } from './request-channel.js';
import {
  optionalCallback,
  withCallback,
  type FrameCallback,
  type ReplyKeyword,
  type SelectArguments,
} from './select-arguments.js';

/** The keywords of a `SelectChannel`'s `basic_consume`. */
export interface SelectConsumeKeywords<Channel>
  extends
    Pick<SubscriptionKeywords, 'queue' | 'auto_ack' | 'exclusive' | 'consumer_tag' | 'arguments'>,
    ReplyKeyword<Basic.ConsumeOk> {
  /** Takes each message. */
  on_message_callback: MessageCallback<Channel>;
}

/** The keywords of a `SelectChannel`'s `basic_get`. */
export interface SelectGetKeywords<Channel> extends Pick<GetKeywords, 'queue' | 'auto_ack'> {
  /** Takes the message, if there is one. */
  callback: (
    channel: Channel,
    method: Basic.GetOk,
    properties: BasicProperties,
    body: Buffer,
  ) => unknown;
}

const BASIC_QOS = withCallback(signatures.BASIC_QOS);
const BASIC_CONSUME = withCallback(signatures.BASIC_CONSUME);
const BASIC_CANCEL = withCallback(signatures.BASIC_CANCEL);
const BASIC_GET = new Signature('basic_get', {
  queue: text,
  callback: callable,
  auto_ack: signatures.no,
});
const CONFIRM_DELIVERY = new Signature('confirm_delivery', {
  ack_nack_callback: callable,
  callback: optionalCallback,
});

/** The methods of a `SelectChannel` that publish, consume and acknowledge. */
export abstract class SelectMessageChannel extends SelectRequestChannel {
  readonly #consumerTags = new Set<string>();
  /** The tags of unacked deliveries that are waiting in the ioloop. */
  readonly #undispatched = new Set<number>();
  #hasQos = false;
  #isGetting = false;
  #isWatching = false;

  /** The tags of the channel's consumers. */
  get consumer_tags(): string[] {
    return this.bridge.state.name === 'open' ? [...this.#consumerTags] : [];
  }

  /** Sends a message. It is confirmed only after {@link confirm_delivery}. */
  basic_publish(
    ...args: SelectArguments<
      PublishKeywords,
      ['exchange', 'routing_key', 'body', 'properties', 'mandatory']
    >
  ): void {
    const { exchange, routingKey, body, properties, mandatory } = signatures.publicationOf(
      signatures.BASIC_PUBLISH.blocking.arrange(args),
    );
    const keywords = { properties, mandatory: mandatory ?? false, timeout: Infinity };
    const { bridge } = this;
    bridge.channel.internals.skipPublishDefaults();
    bridge.followPublish(bridge.channel.basic_publish(exchange, routingKey, body, keywords));
  }

  /**
   * Turns publisher confirms on. Later publishes are numbered from 1, and `ack_nack_callback` gets
   * a `Basic.Ack` or `Basic.Nack` for each, in that order and never with `multiple` set.
   */
  confirm_delivery(
    ...args: SelectArguments<
      { ack_nack_callback: FrameCallback<Basic.Ack | Basic.Nack> } & ReplyKeyword<Confirm.SelectOk>,
      ['ack_nack_callback', 'callback']
    >
  ): void {
    const { ack_nack_callback, callback } = CONFIRM_DELIVERY.bind(args);
    const { bridge } = this;
    bridge.follow(bridge.channel.confirm_delivery({ timeout: Infinity }), () =>
      bridge.announce(new Confirm.SelectOk(), callback),
    );
    bridge.listen(Basic.Ack.NAME, ack_nack_callback, false);
    bridge.listen(Basic.Nack.NAME, ack_nack_callback, false);
    bridge.startCountingPublishes();
  }

  /** Limits the unacked messages of each later consumer. Without it there is no limit. */
  basic_qos(
    ...args: Exclude<
      SelectArguments<
        QosKeywords & ReplyKeyword<Basic.QosOk>,
        ['prefetch_size', 'prefetch_count', 'global_qos', 'callback']
      >,
      [number]
    >
  ): void {
    const { values, callback } = BASIC_QOS(args);
    const { bridge } = this;
    const { prefetch_size, prefetch_count, global_qos, timeout } = values;
    bridge.follow(
      bridge.channel.basic_qos(prefetch_size, prefetch_count, global_qos, { timeout }),
      () => bridge.announce(new Basic.QosOk(), callback),
    );
    this.#hasQos = true;
  }

  /** Starts a consumer, and returns its tag at once. */
  basic_consume(
    ...args: SelectArguments<
      SelectConsumeKeywords<this>,
      [
        'queue',
        'on_message_callback',
        'auto_ack',
        'exclusive',
        'consumer_tag',
        'arguments',
        'callback',
      ]
    >
  ): string;
  basic_consume(...args: unknown[]): string {
    const { values, callback } = BASIC_CONSUME(args);
    const { bridge } = this;
    const { channel } = bridge;
    const tag =
      values.consumer_tag || `ctag${bridge.number}.${crypto.randomUUID().replaceAll('-', '')}`;
    if (this.#consumerTags.has(tag)) {
      throw new DuplicateConsumerTag(`This channel already has a consumer '${tag}'`);
    }
    this.#consumerTags.add(tag);
    const subscribing = channel.basic_consume({
      ...values,
      consumer_tag: tag,
      prefetch: this.#hasQos ? null : 0,
      on_message_callback: (_, ...message) =>
        this.#deliver(values.on_message_callback, values.auto_ack, message),
    });
    bridge.follow(subscribing, () => {
      this.#ignoreConsumerErrors(channel);
      bridge.announce(new Basic.ConsumeOk(tag), callback);
    });
    return tag;
  }

  /**
   * Ends a consumer, and requeues the messages that its callback has not seen. As in pika, an
   * unknown tag is ignored and `callback` does not run.
   */
  basic_cancel(
    ...args: SelectArguments<
      { consumer_tag: string } & ReplyKeyword<Basic.CancelOk>,
      ['consumer_tag', 'callback']
    >
  ): void {
    const { values, callback } = BASIC_CANCEL(args);
    const { bridge } = this;
    const { channel } = bridge;
    if (!this.#consumerTags.delete(values.consumer_tag)) return;
    bridge.follow(channel.basic_cancel(values), () => {
      // The promise API also counts a closed channel as a cancel, for which no reply came.
      if (channel.is_open || bridge.state.name === 'closing') {
        bridge.announce(new Basic.CancelOk(values.consumer_tag), callback);
      }
    });
  }

  /**
   * Fetches one message for `callback`. To hear of an empty queue, call `add_callback` with
   * `spec.Basic.GetEmpty`. Throws `DuplicateGetOkCallback` while an earlier call has no reply.
   */
  basic_get(
    ...args: SelectArguments<SelectGetKeywords<this>, ['queue', 'callback', 'auto_ack']>
  ): void;
  basic_get(...args: unknown[]): void {
    const { queue, callback, auto_ack } = BASIC_GET.bind(args);
    const { bridge } = this;
    const { channel } = bridge;
    if (this.#isGetting) throw new DuplicateGetOkCallback('The last basic_get has no reply yet');
    this.#isGetting = true;
    bridge.follow(channel.basic_get({ queue, auto_ack, timeout: Infinity }), (message) => {
      bridge.host.run(() => {
        this.#isGetting = false;
        if (message[0] === null) return bridge.announce(new Basic.GetEmpty());
        return invoke(callback, this, ...message);
      });
    });
  }

  /** Tells the broker that a message is done with. Throws `UnknownDeliveryTag` for a second ack. */
  basic_ack(...args: SelectArguments<AckKeywords, ['delivery_tag', 'multiple']>): void {
    const values = signatures.BASIC_ACK.bind(args);
    this.#requeueUnseen(values);
    this.bridge.channel.basic_ack(values);
  }

  /** Returns a message to its queue or, with `requeue: false`, drops or dead-letters it. */
  basic_nack(
    ...args: SelectArguments<NackKeywords, ['delivery_tag', 'multiple', 'requeue']>
  ): void {
    const values = signatures.BASIC_NACK.bind(args);
    this.#requeueUnseen(values);
    this.bridge.channel.basic_nack(values);
  }

  /** {@link basic_nack} for one message. */
  basic_reject(
    ...args: SelectArguments<Omit<NackKeywords, 'multiple'>, ['delivery_tag', 'requeue']>
  ): void {
    this.bridge.channel.basic_reject(signatures.BASIC_REJECT.bind(args));
  }

  /**
   * The broker has cancelled a consumer. Its tag goes after the messages that came before.
   * @internal
   */
  protected cancelledByBroker(method: Basic.Cancel): void {
    this.bridge.host.run(() => {
      this.#consumerTags.delete(method.consumer_tag);
      this.bridge.announce(method);
    });
  }

  /** The promise that this may return holds the consumer's next message back in the promise API. */
  #deliver(
    callback: (...args: never[]) => unknown,
    isAcked: boolean,
    message: [Basic.Deliver, BasicProperties, Buffer],
  ): Promise<void> | undefined {
    const { bridge } = this;
    const [{ delivery_tag, consumer_tag }] = message;
    if (!isAcked) this.#undispatched.add(delivery_tag);
    bridge.host.run(() => {
      const wasRequeued = !isAcked && !this.#undispatched.delete(delivery_tag);
      if (wasRequeued || bridge.state.name !== 'open') return;
      if (this.#consumerTags.has(consumer_tag)) return invoke(callback, this, ...message);
      return isAcked || bridge.channel.basic_nack(delivery_tag);
    });
    return bridge.host.ioloop.caughtUp();
  }

  /** `multiple` would also cover a message that waits in the ioloop, so that one goes back first. */
  #requeueUnseen({ delivery_tag, multiple }: Required<AckKeywords>): void {
    if (!multiple) return;
    for (const tag of this.#undispatched) {
      if (delivery_tag !== 0 && tag > delivery_tag) continue;
      this.bridge.channel.basic_nack(tag);
      this.#undispatched.delete(tag);
    }
  }

  /** A consumer fails only with its channel, and the close callbacks report that. */
  #ignoreConsumerErrors(channel: AsyncChannel): void {
    if (this.#isWatching) return;
    this.#isWatching = true;
    const ended = (): boolean => (this.#isWatching = false);
    channel.start_consuming().then(ended, ended);
  }
}
