import { AsyncConnection, type AsyncChannel } from '../async/async-connection.js';
import type { Receive } from '../async/forwarding-sink.js';
import { wrongType } from '../base/checks.js';
import { ChannelWrongStateError } from '../base/exceptions.js';
import { now } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import type { WaitKeywords } from '../client/calls.js';
import type { SchemaOutput } from '../service/schema.js';
import { Supervisor } from '../service/supervisor.js';
import type { Context } from './failures.js';
import {
  MAX_PREFETCH,
  parkedOptions,
  requeueOptions,
  startOptions,
  type BatchOption,
  type ConsumerStartKeywords,
  type HandlerArgument,
  type Options,
  type ParkedKeywords,
  type RequeueDeadKeywords,
} from './keywords.js';
import { parkedMessages, requeueDead, type ParkedMessage } from './parked.js';
import { Pipeline } from './pipeline.js';

/** What {@link Consumer.state} can be. */
export type ConsumerState = 'starting' | 'running' | 'paused' | 'recovering' | 'closed';

/** What {@link Consumer.stats} returns. The counts are since the start. */
export interface ConsumerStats {
  /** Handlers that are running now. */
  running: number;
  /** When the oldest of them began, or `null` if there is none. */
  running_since: Date | null;
  /** Messages whose handler has returned. */
  acked: number;
  /** Failures after which a message waited for another attempt. */
  retried: number;
  /** Messages that were moved to the dead queue. */
  parked: number;
  /** When the latest message came, or `null` if none has. */
  last_delivery: Date | null;
}

/** The default of `basic_consume` for a stream, whose messages cost nothing to hold. */
const STREAM_PREFETCH = 100;
const STREAM_OFFSET = 'x-stream-offset';

/**
 * Handles a queue's messages and drops none. A message whose handler returns is acked. One whose
 * handler throws is retried after a wait, and at last parked in a dead queue with the reason. A policy
 * that matches that queue can still delete it.
 *
 * @example
 * ```ts
 * const consumer = await pika.Consumer.start(connection, 'orders', async (message) => {
 *   await ship(message.data, { signal: message.signal });
 * }, { schema: Order, concurrency: 8 });
 * ```
 */
export class Consumer implements AsyncDisposable {
  readonly #connection: AsyncConnection;
  readonly #options: Options;
  readonly #supervisor: Supervisor;
  readonly #context: Context;
  readonly #pipeline: Pipeline;
  /** The channel of the latest subscription. */
  #channel: AsyncChannel | null = null;
  /** Whether `context.isStream` is certain. Asking logs an error at the broker, so it is put off. */
  #isKindKnown = false;
  readonly #stopping = new AbortController();
  #asking: Promise<void> | null = null;
  /** The offset of a stream's latest message. */
  #offset: number | null = null;
  /** Where a stream began that only its first message showed to be one. */
  #firstOffset: number | null = null;
  #lastDelivery: { readonly at: number; readonly time: number } | null = null;
  /** The latest step of a pause. */
  #pausing: Promise<void> | undefined;

  private constructor(connection: AsyncConnection, options: Options) {
    if ((options as Partial<Options> | undefined)?.retriesInPlace === undefined) {
      throw new TypeError('Use await Consumer.start(connection, queue, handler), without new');
    }
    this.#connection = connection;
    this.#options = options;
    this.#supervisor = new Supervisor(connection, options, {
      consume: (channel, limits) => this.#consume(channel, limits),
      stop: () => {
        this.#stopping.abort();
        this.#pipeline.stop();
      },
      lost: () => this.#pipeline.lost(),
      // A stream's consumer must subscribe, to know where to resume.
      isPaused: () => this.#context.state === 'paused' && !this.#context.isStream,
    });
    this.#context = this.#makeContext();
    this.#pipeline = new Pipeline(this.#context, () => this.#unsubscribe());
  }

  /**
   * Starts handling `queue`, which by default it declares durable if it is missing. Fails with a
   * `TypeError` for an unknown or contradictory keyword, a `RangeError` for a name that is too long
   * for the queues named after it, and `ChannelClosedByBroker` if the broker refuses.
   *
   * With `batch`, the handler gets an array. After a failure, each message is tried in an array of one.
   */
  static start<Decoded = unknown, Data = Decoded, Batch = undefined>(
    connection: AsyncConnection,
    queue: string,
    handler: (message: SchemaOutput<HandlerArgument<Data, Batch>>) => unknown,
    keywords?: ConsumerStartKeywords<Data, Decoded> & BatchOption<Batch>,
  ): Promise<Consumer>;
  static async start(connection: AsyncConnection, ...args: unknown[]): Promise<Consumer> {
    checkConnection(connection);
    const options = startOptions(args);
    const consumer = new Consumer(connection, options);
    await consumer.#supervisor.start(options);
    return consumer;
  }

  /**
   * Moves the messages of `queue` that are parked now back to it, with fresh attempts, and returns
   * how many. Fails with a `TypeError` for a stream. `timeout` concerns each step.
   */
  static requeue_dead(
    connection: AsyncConnection,
    queue: string,
    keywords?: RequeueDeadKeywords,
  ): Promise<number>;
  static async requeue_dead(connection: AsyncConnection, ...args: unknown[]): Promise<number> {
    checkConnection(connection);
    return requeueDead(connection, requeueOptions(args));
  }

  /**
   * Yields, once each, the messages of `queue` that are parked when the loop begins. Those that it
   * neither requeues nor discards stay, in order. The loop throws a `RangeError` when it has passed
   * over `limit` of them and more are left, and an `AMQPError` after a lost connection.
   */
  static parked(
    connection: AsyncConnection,
    queue: string,
    keywords?: ParkedKeywords,
  ): AsyncIterableIterator<ParkedMessage>;
  static parked(
    connection: AsyncConnection,
    ...args: unknown[]
  ): AsyncIterableIterator<ParkedMessage> {
    checkConnection(connection);
    return parkedMessages(connection, parkedOptions(args));
  }

  /** It is `'running'` only while its queue is bound and consumed, and `'closed'` once a close or a drain has begun. */
  get state(): ConsumerState {
    const { status } = this.#supervisor;
    return status !== 'closed' && this.#context.state === 'paused' ? 'paused' : status;
  }

  /**
   * Takes no new messages until {@link resume}, through recoveries too. It does not wait for running
   * handlers. It cancels the consumer, which would delete an auto-delete queue, so for a queue that
   * this connection has declared so it fails with `ChannelWrongStateError`.
   */
  async pause(): Promise<void> {
    const { queue, declare } = this.#options;
    if ((declare && declare.auto_delete) || this.#channel?.internals.isAutoDelete(queue)) {
      throw new ChannelWrongStateError(`A pause would delete queue '${queue}': it is auto-delete`);
    }
    this.#pipeline.pause();
    if (!this.#context.inPlace) this.#unsubscribe();
    await (this.#channel?.internals.isDown ? this.#pausing : (this.#asking ?? this.#pausing));
  }

  /** Takes messages again. It waits through an outage. If the broker refuses, it fails and stays paused. */
  resume(): Promise<void> {
    return this.#pipeline.resume(() => this.#supervisor.resume());
  }

  /** Returns what it has done so far. */
  stats(): ConsumerStats {
    const at = this.#pipeline.lastDeliveryAt;
    if (at !== null && at !== this.#lastDelivery?.at) {
      this.#lastDelivery = { at, time: Math.round(Date.now() - (now() - at)) };
    }
    const last_delivery = this.#lastDelivery && new Date(this.#lastDelivery.time);
    const { count: running, since: running_since } = this.#pipeline.running;
    return { running, running_since, ...this.#context.counts, last_delivery };
  }

  /**
   * Resolves when the consumer or its connection has been closed or drained; it handles messages
   * with or without this call. Rejects if it can go on no more, as when its queue is deleted. If
   * nobody is waiting here, that is an unhandled rejection.
   */
  serve_forever(): Promise<void> {
    return this.#supervisor.ended;
  }

  /**
   * Takes no more messages, finishes the running handlers and a part batch, and closes its channels.
   * After `timeout` seconds (30 by default) it closes anyway, which requeues their messages, and
   * fails with `CallTimeout`. A handler must not await it, or it waits for itself.
   */
  close(keywords?: WaitKeywords): Promise<void>;
  close(...args: unknown[]): Promise<void> {
    return this.#supervisor.close(args);
  }

  /** Closes the consumer at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #consume(channel: AsyncChannel, limits: () => WaitKeywords): Promise<void> {
    const { queue, exclusive, arguments: table } = this.#options;
    const isFirst = this.#channel === null;
    this.#channel = channel;
    if (isFirst) {
      this.#isKindKnown = channel.internals.readsStream({ queue, arguments: table });
      this.#context.isStream = this.#isKindKnown;
      this.#context.isTemporary = channel.internals.isTemporary(queue);
    } else if (this.#offset !== null) await this.#askKind(limits());
    this.#context.prefetch = prefetchOf(this.#options, this.#context.isStream);
    const pipeline = this.#pipeline;
    if (this.#connection.isShuttingDown) pipeline.stop();
    const { isStream, prefetch } = this.#context;
    if (exclusive && !isStream && pipeline.handover.type === null) {
      if ((await pipeline.handover.findType(channel)) === 'quorum') {
        channel.internals.warn(
          'PIKA_EXCLUSIVE_IGNORED',
          `Queue '${queue}' is a quorum queue, which ignores 'exclusive': other consumers share its ` +
            "messages. Declare it with 'x-single-active-consumer' to have one consumer at a time.",
        );
      }
    }
    // After a pause, a stream sends its latest message again.
    const resumesAt = this.#offset;
    const position = resumesAt ?? this.#firstOffset ?? table?.[STREAM_OFFSET] ?? 'next';
    let isReplaced = false;
    const receive: Receive = (delivery, kind) => {
      if (isReplaced) return;
      if (!this.#isKindKnown) {
        this.#context.isStream = !kind.mayRequeue;
        this.#isKindKnown = kind.isStream || kind.mayRequeue;
      }
      const offset = this.#context.isStream ? (delivery[1].headers?.[STREAM_OFFSET] ?? null) : null;
      if (offset !== null && this.#offset === null && kind.isStream) {
        isReplaced = prefetch < prefetchOf(this.#options, true);
        if (isReplaced) return this.#subscribeAnew(offset);
      }
      this.#offset = offset;
      if (offset !== null && offset === resumesAt) channel.basic_ack(delivery[0].delivery_tag);
      else pipeline.receive(channel, delivery);
    };
    await channel.forward(pipeline, receive, {
      queue,
      prefetch,
      exclusive,
      consumer_tag: `pika-ts.${crypto.getRandomValues(new BigUint64Array(1)).join()}`,
      arguments: isStream ? { ...table, [STREAM_OFFSET]: position } : table,
      ...limits(),
    });
  }

  /** A live consumer's prefetch cannot change, so a stream gets its own by a second subscription. */
  #subscribeAnew(offset: number): void {
    const supervisor = this.#supervisor;
    this.#firstOffset = offset;
    supervisor
      .release(() => Promise.resolve())
      .then(() => supervisor.resume())
      .catch(supervisor.fail);
  }

  async #askKind(limits: WaitKeywords): Promise<void> {
    if (this.#isKindKnown || this.#channel === null) return;
    this.#context.isStream = await this.#channel.is_stream(this.#options.queue, limits);
    this.#isKindKnown = true;
  }

  #makeContext(): Context {
    const options = this.#options;
    return {
      connection: this.#connection,
      options,
      isStream: false,
      isTemporary: false,
      get inPlace(): boolean {
        return options.retriesInPlace || this.isTemporary || this.isStream;
      },
      prefetch: prefetchOf(options, false),
      counts: { acked: 0, retried: 0, parked: 0 },
      signal: this.#supervisor.signal,
      fail: this.#supervisor.fail,
      state: 'running',
    };
  }

  /** Lets go of the queue for a pause, once it is known whether that is a stream. */
  #unsubscribe(): void {
    if (this.#channel === null) return;
    const context = this.#context;
    if (!this.#isKindKnown) {
      // A stream would skip what comes during the pause. With no answer, the next message tells.
      this.#asking ??= this.#askKind({ timeout: Infinity, signal: this.#stopping.signal })
        .then(() => (context.state === 'paused' ? this.#letGo() : undefined), ignore)
        .finally(() => (this.#asking = null));
    } else void this.#letGo();
  }

  /**
   * Where order matters, this is called once no handler is running, and closes the channel: an
   * earlier cancel would hand the queue on too soon.
   */
  #letGo(): Promise<void> | undefined {
    const context = this.#context;
    if (!context.inPlace) {
      this.#pausing = this.#supervisor.cancel().then(() => {
        if (context.state === 'paused') this.#pipeline.giveBackWaiting();
      });
    } else if (context.isStream ? this.#offset !== null : !this.#pipeline.keepsInPause) {
      // A stream's consumer stays until its first message, which says where to resume.
      this.#pausing = this.#supervisor.release(this.#pipeline.letGo);
    }
    return this.#pausing;
  }
}

function prefetchOf({ prefetch, concurrency, batch }: Options, isStream: boolean): number {
  const capacity = concurrency * (batch?.size ?? 1);
  const byDefault = Math.min(Math.max(capacity, isStream ? STREAM_PREFETCH : 1), MAX_PREFETCH);
  return (prefetch ?? byDefault) || MAX_PREFETCH;
}

function checkConnection(connection: unknown): void {
  if (!(connection instanceof AsyncConnection)) {
    throw wrongType('connection', 'the result of await connect()', connection);
  }
}
