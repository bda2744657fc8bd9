/** The requests that fetch messages, as both APIs make them. */
import { Basic } from '../codec/spec.js';
import type { FieldTable } from '../codec/table.js';
import type { Reply } from '../protocol/channel-core.js';
import type { SessionChannel } from '../session/channel.js';
import type { Adapter, Call } from './adapter.js';
import type { Api, Limits } from './calls.js';
import type { GetResult } from './channel-keywords.js';

/** The checked arguments that every kind of consumer has. */
export interface ConsumeOptions {
  readonly queue: string;
  readonly auto_ack: boolean;
  readonly exclusive: boolean;
  readonly consumer_tag: string | null;
  readonly arguments: FieldTable | null;
  readonly prefetch: number | null;
}

export function consumeRequest(
  channel: SessionChannel,
  values: ConsumeOptions,
  noAck: boolean,
): Basic.Consume {
  // The tag need only be unique on this channel.
  const random = Array.from({ length: 32 }, () => Math.floor(Math.random() * 16).toString(16));
  const tag = values.consumer_tag || `ctag${channel.number}.${random.join('')}`;
  const { queue, exclusive } = values;
  return new Basic.Consume(0, queue, tag, false, noAck, exclusive, false, values.arguments);
}

export function get(
  adapter: Adapter<Api>,
  channel: SessionChannel,
  { queue, auto_ack, timeout }: Limits & { queue: string; auto_ack: boolean },
  call: Call<unknown>,
): void {
  // A timeout or a reconnect could drop the reply, and with it a no-ack message. Such a call
  // therefore asks for manual acks, and acks when it returns the message.
  const { defaultTimeout, session } = adapter;
  const mayGiveUp = (timeout ?? defaultTimeout) < Infinity || session.recovers;
  const noAck = auto_ack && !mayGiveUp;
  const handOver = (reply: Reply): GetResult => {
    if (!Array.isArray(reply)) return [null, null, null];
    session.replyAddresses.add(reply[1].reply_to);
    if (auto_ack && !noAck) channel.deliveries.autoAck(reply[0].delivery_tag);
    return reply;
  };
  channel.request(new Basic.Get(0, queue, noAck), call.returning(handOver));
}
