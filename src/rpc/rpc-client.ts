import { Buffer } from 'node:buffer';
import { AsyncConnection, type AsyncChannel } from '../async/async-connection.js';
import { onAbort } from '../base/abort.js';
import { rejectionAtCallSite } from '../base/call-site.js';
import { isThenable, wrongType } from '../base/checks.js';
import { UnroutableError } from '../base/exceptions.js';
import { InFlightMap } from '../base/in-flight-map.js';
import { clearTimer, now, setTimer, type Timer } from '../base/timers.js';
import { waiting, type WaitKeywords } from '../client/calls.js';
import type { Body } from '../client/channel-keywords.js';
import { internalListener } from '../client/events.js';
import { tracing } from '../client/tracing.js';
import { snapshotProperties, type BasicProperties } from '../codec/properties.js';
import { ReturnedMessage } from '../codec/returned-message.js';
import { DIRECT_REPLY_TO } from '../protocol/publication.js';
import { discard } from '../service/channels.js';
import type { SchemaOutput } from '../service/schema.js';
import { LARGE_BODY } from './replies.js';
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

const CLOSE = waiting('close', {});
/** A client that has this many channels closes the idle ones before it opens another. */
const MANY_CHANNELS = 16;

/**
 * Makes RPC calls, any number at a time, over a connection of the promise API. It opens a channel
 * at the first call to an exchange, and again after a loss.
 */
export class RpcClient implements AsyncDisposable {
  readonly #connection: AsyncConnection;
  readonly #options: Required<RpcClientKeywords>;
  readonly #nextId = idSource();
  /** By {@link channelKey}. */
  readonly #channels = new Map<string, ReplyChannel>();
  #isClosed = false;

  /** Throws a `TypeError` for a bad keyword. It talks to the broker only when called. */
  constructor(connection: AsyncConnection, keywords: RpcClientKeywords = {}) {
    if (!(connection instanceof AsyncConnection)) {
      throw wrongType(
        'connection',
        'the result of await connect() (or use BlockingRpcClient)',
        connection,
      );
    }
    this.#connection = connection;
    this.#options = CLIENT.bind([keywords]);
  }

  /**
   * Sends a request and waits for its reply. Fails with `RpcTimeout`, `UnroutableError` at once if
   * no queue takes the request, `RpcRemoteError` if the handler threw, `RpcInvalidReply` if the reply
   * fails `schema`, the signal's reason, or the error of a connection that was lost meanwhile. It
   * never sends a request twice.
   */
  call<Data = unknown>(
    routing_key: string,
    body: Body,
    keywords?: RpcCallKeywords<Data> & WaitKeywords,
  ): Promise<RpcReply<SchemaOutput<Data>>>;
  call<Data = unknown>(
    routing_key: string,
    keywords: RpcContent & RpcCallKeywords<Data> & WaitKeywords,
  ): Promise<RpcReply<SchemaOutput<Data>>>;
  call<Data = unknown>(
    keywords: { routing_key: string } & RpcContent & RpcCallKeywords<Data> & WaitKeywords,
  ): Promise<RpcReply<SchemaOutput<Data>>>;
  call(...args: unknown[]): Promise<RpcReply> {
    try {
      const request = requestOf('promise', args, this.#options.timeout);
      request.signal?.throwIfAborted();
      if (this.#isClosed) throw clientClosed();
      if (tracing.tracer === null) return this.#call(request);
      return tracing.tracer.call(request.exchange, request.routing_key, () => this.#call(request));
    } catch (error) {
      return rejectionAtCallSite(error);
    }
  }

  /** Fails the calls in flight with `ChannelWrongStateError`, and closes the client's channels. */
  close(keywords?: WaitKeywords): Promise<void>;
  async close(...args: unknown[]): Promise<void> {
    const { timeout, signal } = CLOSE.promise.bind(args);
    this.#isClosed = true;
    const channels = [...this.#channels.values()];
    await Promise.all(channels.map((channel) => channel.close({ timeout, signal })));
  }

  /** Closes the client at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #call(request: Request): Promise<RpcReply> {
    const key = channelKey(request);
    return (this.#channels.get(key) ?? this.#open(key)).call(this.#nextId(), request);
  }

  #open(key: string): ReplyChannel {
    if (this.#channels.size >= MANY_CHANNELS) {
      for (const channel of this.#channels.values()) channel.endIfIdle();
    }
    const exclusive = this.#options.reply_queue === 'exclusive';
    const channel = new ReplyChannel(this.#connection, exclusive, () => this.#channels.delete(key));
    this.#channels.set(key, channel);
    return channel;
  }
}

/**
 * The broker refuses a request for its exchange, its `user_id` or its size, by closing the channel.
 * That fails every call on the channel, so calls share one only if they are alike in all three.
 */
function channelKey({ exchange, body, properties }: Request): string {
  const size = typeof body === 'string' ? Buffer.byteLength(body) : body.length;
  if (size < LARGE_BODY && !properties?.user_id) return exchange;
  const sizeClass = size < LARGE_BODY ? 0 : Math.ceil(Math.log2(size));
  return JSON.stringify([exchange, properties?.user_id, sizeClass]);
}

/** One call, from its request to its outcome. */
interface Call {
  readonly id: string;
  readonly request: Request;
  readonly deadline: number;
  readonly resolve: (outcome: RpcReply | Promise<never>) => void;
  readonly stopWatchingSignal: (() => void) | null;
  hasReply: boolean;
}

type State =
  | { readonly name: 'opening'; readonly cancel: AbortController }
  | { readonly name: 'open'; readonly channel: AsyncChannel; readonly replyTo: string }
  | { readonly name: 'ended' };

/**
 * A channel with a reply consumer, and the calls that use it. A reply cannot reach a reopened
 * channel, so any loss ends this object, and the client makes another.
 */
class ReplyChannel {
  private state: State;
  /** By correlation id. A reply that finds no call here is late, doubled or not ours. */
  private readonly calls = new InFlightMap<string, Call>();
  /** One timer serves all calls. It is set for the earliest deadline, and left to fire. */
  private timer: Timer | undefined = undefined;
  private timerAt = Infinity;

  constructor(
    private readonly connection: AsyncConnection,
    exclusive: boolean,
    private readonly ended: () => void,
  ) {
    const cancel = new AbortController();
    this.state = { name: 'opening', cancel };
    this.open(exclusive, cancel.signal).catch(this.end);
  }

  call(id: string, given: Request): Promise<RpcReply> {
    const { state } = this;
    const { timeout, signal } = given;
    const request = state.name === 'open' ? given : snapshot(given);
    const deadline = now() + timeout * 1000;
    return new Promise((resolve) => {
      const stopWatchingSignal = signal && onAbort(signal, () => this.fail(id, signal.reason));
      const call = { id, request, deadline, resolve, stopWatchingSignal, hasReply: false };
      this.calls.set(id, call);
      this.wakeAt(deadline);
      if (state.name === 'open') this.send(state, call, timeout);
    });
  }

  async close(limits: WaitKeywords): Promise<void> {
    const { state } = this;
    this.end(clientClosed());
    if (state.name === 'open') await state.channel.close(limits);
  }

  endIfIdle(): void {
    if (this.calls.size === 0) this.end(clientClosed());
  }

  private async open(exclusive: boolean, signal: AbortSignal): Promise<void> {
    // Each call keeps its own time.
    const limits = { timeout: Infinity, signal };
    const channel = await this.connection.channel({ confirm: false, ...limits });
    // A request that is lost at exit has a caller who never gets its reply.
    channel.internals.skipExitCheck();
    channel.internals.skipPublishDefaults();
    let replyTo: string = DIRECT_REPLY_TO;
    try {
      if (exclusive) {
        replyTo = (await channel.queue_declare({ ...REPLY_QUEUE, ...limits })).method.queue;
      }
      await channel.basic_consume(
        replyTo,
        (_, _method, properties, body) => this.receive(properties, body),
        { auto_ack: true, stop_on_drain: false, ...limits },
      );
      signal.throwIfAborted();
    } catch (error) {
      discard(channel);
      throw error;
    }
    channel.add_on_return_callback((_, method, properties, body) => {
      const error = new UnroutableError([new ReturnedMessage(method, properties, body)]);
      this.fail(properties.correlation_id ?? '', error);
    });
    const state = (this.state = { name: 'open', channel, replyTo });
    this.connection.on('lost', internalListener(this.end)).on('channel_lost', this.channelLost);
    channel.start_consuming().then(() => this.end(connectionClosed()), this.end);
    for (const call of this.calls.values()) {
      this.send(state, call, Math.max(call.deadline - now(), 0) / 1000);
    }
  }

  private send({ channel, replyTo }: State & { name: 'open' }, call: Call, seconds: number): void {
    const { id, request } = call;
    const { signal } = request;
    const publish = publishOf(request, id, replyTo, seconds);
    channel
      .basic_publish(signal === null ? publish : { ...publish, signal })
      .catch((error: unknown) => this.fail(id, error));
  }

  /** While an async schema takes its time, the call stays, so that its timeout and signal still apply. */
  private receive(properties: BasicProperties, body: Buffer): void {
    const id = properties.correlation_id ?? '';
    const call = this.calls.get(id);
    if (call === undefined || call.hasReply) return;
    call.hasReply = true;
    const resolve = (reply: RpcReply): void => this.take(id)?.resolve(reply);
    try {
      const reply = readReply(properties, body, call.request.schema);
      if (isThenable(reply)) reply.then(resolve, (error: unknown) => this.fail(id, error));
      else resolve(reply);
    } catch (error) {
      this.fail(id, error);
    }
  }

  /** Removes a call that is about to get its outcome. Returns nothing if it has one already. */
  private take(id: string): Call | undefined {
    const call = this.calls.get(id);
    this.calls.delete(id);
    call?.stopWatchingSignal?.();
    return call;
  }

  private fail(id: string, error: unknown): void {
    const call = this.take(id);
    call?.resolve(rejectionAtCallSite(callError(error, call.request)));
  }

  private wakeAt(deadline: number): void {
    if (deadline >= this.timerAt) return;
    clearTimer(this.timer);
    this.timerAt = deadline;
    this.timer = setTimer(this.expire, deadline - now());
  }

  private readonly expire = (): void => {
    const time = now();
    const due: Call[] = [];
    let next = Infinity;
    for (const call of this.calls.values()) {
      if (call.deadline <= time) due.push(call);
      else next = Math.min(next, call.deadline);
    }
    // A timer that is late finds several, and they still end in the order of their deadlines.
    due.sort((a, b) => a.deadline - b.deadline);
    for (const { id, request } of due) this.fail(id, noReply(request));
    this.timerAt = Infinity;
    this.wakeAt(next);
  };

  private readonly channelLost = (channel: AsyncChannel, error: Error): void => {
    if (this.state.name === 'open' && this.state.channel === channel) this.end(error);
  };

  /** Fails the calls, and lets go of the channel. */
  private readonly end = (error: unknown): void => {
    const { state } = this;
    if (state.name === 'ended') return;
    this.state = { name: 'ended' };
    this.ended();
    clearTimer(this.timer);
    for (const { id } of this.calls.values()) this.fail(id, error);
    if (state.name === 'opening') state.cancel.abort(error);
    else {
      this.connection.off('lost', this.end).off('channel_lost', this.channelLost);
      discard(state.channel);
    }
  };
}

/** Copies a request that has to wait, since its caller may change the body or properties meanwhile. */
function snapshot(request: Request): Request {
  const { body, properties } = request;
  return {
    ...request,
    body: typeof body === 'string' ? body : Buffer.from(body),
    properties: properties && snapshotProperties(properties).properties,
  };
}
