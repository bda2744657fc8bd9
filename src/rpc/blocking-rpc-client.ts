import { atCallSite } from '../base/call-site.js';
import { wrongType } from '../base/checks.js';
import { CallTimeout, PublishNotSent } from '../base/exceptions.js';
import { BlockingConnection, type BlockingChannel } from '../blocking/blocking-connection.js';
import type { Body, Inactivity } from '../client/channel-keywords.js';
import { internalListener } from '../client/events.js';
import { tracing } from '../client/tracing.js';
import { DIRECT_REPLY_TO } from '../protocol/publication.js';
import { discard } from '../service/channels.js';
import { countdown } from '../service/countdown.js';
import type { SchemaOutput } from '../service/schema.js';
import type { Delivery } from '../session/consumer.js';
import { blockingSchema } from './blocking-schema.js';
import { readReply, type RpcReply } from './reply-reader.js';
import {
  callError,
  CLIENT,
  clientClosed,
  connectionClosed,
  idSource,
  noReply,
  publishOf,
  REPLY_QUEUE,
  requestOf,
  type Request,
  type RpcCallKeywords,
  type RpcClientKeywords,
  type RpcContent,
} from './requests.js';

/** Makes RPC calls, one at a time, over a `BlockingConnection`. A callback may use it too. */
export class BlockingRpcClient implements Disposable {
  readonly #connection: BlockingConnection;
  readonly #options: Required<RpcClientKeywords>;
  readonly #nextId = idSource();
  /** One, and another if a callback calls meanwhile, so that no call takes another's reply. */
  readonly #channels = new Set<ReplyChannel>();
  #isClosed = false;

  /** Throws a `TypeError` for a bad keyword. It talks to the broker only when called. */
  constructor(connection: BlockingConnection, keywords: RpcClientKeywords = {}) {
    if (!(connection instanceof BlockingConnection)) {
      throw wrongType('connection', 'a BlockingConnection (or use RpcClient)', connection);
    }
    this.#connection = connection;
    this.#options = CLIENT.bind([keywords]);
  }

  /**
   * Sends a request and blocks until its reply comes, running the connection's other callbacks
   * meanwhile. Throws `RpcTimeout`, `UnroutableError` at once if no queue takes the request,
   * `RpcRemoteError` if the handler threw, `RpcInvalidReply` if the reply fails `schema`, or the
   * error of a connection that was lost meanwhile.
   */
  call<Data = unknown>(
    routing_key: string,
    body: Body,
    keywords?: RpcCallKeywords<Data>,
  ): RpcReply<SchemaOutput<Data>>;
  call<Data = unknown>(
    routing_key: string,
    keywords: RpcContent & RpcCallKeywords<Data>,
  ): RpcReply<SchemaOutput<Data>>;
  call<Data = unknown>(
    keywords: { routing_key: string } & RpcContent & RpcCallKeywords<Data>,
  ): RpcReply<SchemaOutput<Data>>;
  call(...args: unknown[]): RpcReply {
    const request = requestOf('blocking', args, this.#options.timeout);
    const run = (): RpcReply => {
      try {
        return this.#call(request);
      } catch (error) {
        throw atCallSite(error);
      }
    };
    return tracing.tracer?.call(request.exchange, request.routing_key, run) ?? run();
  }

  /** Closes the client's channel. */
  close(): void {
    this.#isClosed = true;
    for (const replies of this.#channels) replies.end(clientClosed());
    this.#channels.clear();
  }

  /** Closes the client at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  #call(request: Request): RpcReply {
    const left = countdown(request.timeout);
    const id = this.#nextId();
    let replies: ReplyChannel;
    try {
      replies = this.#send(request, id, left);
    } catch (error) {
      // A timeout that comes early is not this call's: opening a channel runs other callbacks.
      throw error instanceof CallTimeout && left() > 0 ? error : callError(error, request);
    }
    try {
      const reply = replies.receive(id, left);
      if (reply === null) throw noReply(request);
      return readReply(reply[1], reply[2], blockingSchema(request.schema)) as RpcReply;
    } finally {
      replies.isBusy = false;
    }
  }

  /** Returns the channel on which the request went out. */
  #send(request: Request, id: string, left: () => number): ReplyChannel {
    for (;;) {
      const replies = this.#freeChannel(left);
      replies.isBusy = true;
      try {
        replies.channel.basic_publish(publishOf(request, id, replies.replyTo, left()));
        return replies;
      } catch (error) {
        replies.isBusy = false;
        // A loss between two calls is noticed only now. The request is unsent, so it can go again.
        if (!(error instanceof PublishNotSent) || replies.loss === null) throw error;
      }
    }
  }

  #freeChannel(left: () => number): ReplyChannel {
    for (;;) {
      if (this.#isClosed) {
        this.close();
        throw clientClosed();
      }
      for (const replies of this.#channels) {
        if (replies.isBusy) continue;
        if (replies.loss === null && replies.channel.is_open) return replies;
        replies.end(connectionClosed());
        this.#channels.delete(replies);
      }
      const exclusive = this.#options.reply_queue === 'exclusive';
      this.#channels.add(new ReplyChannel(this.#connection, exclusive, left));
    }
  }
}

/** A channel with a reply consumer, for one call at a time. Any loss ends it. */
class ReplyChannel {
  readonly channel: BlockingChannel;
  readonly replyTo: string;
  isBusy = false;
  /** Why it has ended. */
  loss: Error | null = null;

  constructor(connection: BlockingConnection, exclusive: boolean, left: () => number) {
    const channel = (this.channel = connection.channel({ timeout: left() }));
    try {
      // Return callbacks do not run inside a callback, but a confirmed publish throws anywhere.
      channel.confirm_delivery({ timeout: left() });
      this.replyTo = exclusive
        ? channel.queue_declare({ ...REPLY_QUEUE, timeout: left() }).method.queue
        : DIRECT_REPLY_TO;
      // This starts the consumer, which direct reply-to needs before a request.
      this.next(0, left());
      connection.on('lost', internalListener(this.end));
    } catch (error) {
      discard(channel);
      throw error;
    }
  }

  /** Waits for the reply to `id`, and drops any other. Returns `null` if time runs out. */
  receive(id: string, left: () => number): Delivery | null {
    while (this.loss === null) {
      const delivery = this.next(left(), null);
      if (delivery === undefined) break;
      if (delivery[0] === null) return null;
      if (delivery[1].correlation_id === id) return delivery;
    }
    throw (this.loss ??= connectionClosed());
  }

  /** Closes the channel, which ends the wait for a reply. */
  readonly end = (error: Error): void => {
    this.loss ??= error;
    this.channel.connection.off('lost', this.end);
    discard(this.channel);
  };

  /** Uses `consume()` because, unlike a callback, it is also served inside another callback. */
  private next(seconds: number, timeout: number | null): Delivery | Inactivity | undefined {
    const keywords = { auto_ack: true, inactivity_timeout: seconds, timeout };
    const [delivery] = this.channel.consume(this.replyTo, keywords);
    return delivery;
  }
}
