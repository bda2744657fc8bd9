import type { Buffer } from 'node:buffer';
import type { AsyncChannel } from '../async/async-channel.js';
import { AsyncConnection } from '../async/async-connection.js';
import { DEFAULT_TIMEOUT } from '../async/deadlines.js';
import { watchLimits } from '../base/abort.js';
import { integer, optional, wrongType } from '../base/checks.js';
import {
  CallTimeout,
  ChannelClosedByClient,
  ChannelWrongStateError,
  ConnectionClosedByClient,
  ConnectionWrongStateError,
} from '../base/exceptions.js';
import { waiting, type Limits, type WaitKeywords } from '../client/calls.js';
import type { BasicProperties } from '../codec/properties.js';
import {
  countdown,
  discard,
  ensureQueue,
  isCurable,
  runAwaiting,
  type Steps,
} from '../consumer/steps.js';
import {
  answer,
  SERVICE_CHECKS,
  type BlockingRpcServerKeywords,
  type RpcResult,
  type Service,
} from './replies.js';

/** Answers one request. What it throws reaches the caller as `RpcRemoteError`. */
export type RpcHandler = (
  body: Buffer,
  properties: BasicProperties,
) => RpcResult | Promise<RpcResult>;

/** The keywords of {@link RpcServer.start}. `timeout` and `signal` concern the start alone. */
export interface RpcServerKeywords extends BlockingRpcServerKeywords, WaitKeywords {
  /** How many requests are handled at a time, and the server's prefetch. Default 1. */
  concurrency?: number;
}

interface Options extends Service {
  readonly concurrency: number;
}

const SERVER = waiting(
  'RpcServer.start',
  { ...SERVICE_CHECKS, concurrency: optional(integer(1, 32767), 1) },
  'on_error',
);
const CLOSE = waiting('close', {});
const CLOSE_TIMEOUT = 30;
/** Seconds that the broker has at least to close the channel. */
const LAST_CHANCE = 1;

const ignore = (): void => undefined;

/** Answers the requests in a queue, over a connection of the promise API. It replies, then acks. */
export class RpcServer implements AsyncDisposable {
  readonly #connection: AsyncConnection;
  readonly #options: Options;
  #channel!: AsyncChannel;
  #serving!: Promise<void>;
  #running = 0;
  #whenIdle: (() => void) | null = null;
  #closing: Promise<void> | null = null;
  readonly #closer = new AbortController();

  private constructor(connection: AsyncConnection, options: Options) {
    if ((options as Partial<Options> | undefined)?.concurrency === undefined) {
      throw new TypeError('Use await RpcServer.start(connection, queue, handler), without new');
    }
    this.#connection = connection;
    this.#options = options;
  }

  /**
   * Starts serving `queue`, which it declares durable if it does not exist. Fails with
   * `ChannelClosedByBroker` if the broker refuses that, or the consumer.
   */
  static start(
    connection: AsyncConnection,
    queue: string,
    handler: RpcHandler,
    keywords?: RpcServerKeywords,
  ): Promise<RpcServer>;
  static async start(connection: AsyncConnection, ...args: unknown[]): Promise<RpcServer> {
    if (!(connection instanceof AsyncConnection)) {
      throw wrongType(
        'connection',
        'what await connect() gives (or use BlockingRpcServer)',
        connection,
      );
    }
    const values = SERVER.promise.bind(args);
    const server = new RpcServer(connection, {
      ...values,
      replyTimeout: Infinity,
    } as unknown as Options);
    await server.#subscribe(values);
    server.#serving = server.#serve();
    return server;
  }

  /**
   * Resolves when the server or its connection has been closed or drained; it serves with or
   * without this call.
   * Rejects if it can serve no more, as when its queue is deleted. If nobody is waiting
   * here, that is an unhandled rejection.
   */
  serve_forever(): Promise<void> {
    return this.#serving;
  }

  /**
   * Takes no more requests, finishes those that are running, and closes its channel. After
   * `timeout` seconds (30 by default) it closes anyway, which requeues them, and fails with
   * `CallTimeout`. A handler must not await it, or it waits for itself.
   */
  close(keywords?: WaitKeywords): Promise<void>;
  async close(...args: unknown[]): Promise<void> {
    const limits = CLOSE.promise.bind(args);
    limits.signal?.throwIfAborted();
    await (this.#closing ??= this.#close(limits));
  }

  /** Closes the server at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #subscribe({ timeout, signal }: Limits): Promise<void> {
    const { queue, concurrency } = this.#options;
    const left = countdown(timeout ?? DEFAULT_TIMEOUT);
    const limits = (): WaitKeywords => ({ timeout: left(), signal });
    await runAwaiting(ensureQueue(this.#connection, queue, limits));
    const channel = await this.#connection.channel({ confirm: false, ...limits() });
    try {
      await channel.basic_qos({ prefetch_count: concurrency, ...limits() });
      await channel.basic_consume(
        queue,
        (_, method, properties, body) =>
          this.#run(answer(this.#options, channel, method, properties, body)),
        { concurrency, ...limits() },
      );
    } catch (error) {
      discard(channel);
      throw error;
    }
    this.#channel = channel;
  }

  async #run(call: Steps<void>): Promise<void> {
    this.#running++;
    try {
      await runAwaiting(call);
    } finally {
      if (--this.#running === 0) this.#whenIdle?.();
    }
  }

  async #serve(): Promise<void> {
    try {
      while (!(await this.#consumeToEnd())) {
        discard(this.#channel);
        await this.#subscribe({ timeout: Infinity, signal: this.#closer.signal });
        if (this.#closing !== null) discard(this.#channel);
      }
    } catch (error) {
      if (!this.#isOwnClose(error)) throw error;
    } finally {
      // How a close went is for its caller to hear.
      this.#closing ??= this.#close({ timeout: null }).catch(ignore);
      await this.#closing.catch(ignore);
    }
  }

  /** Gives `false` if it should subscribe anew. */
  async #consumeToEnd(): Promise<boolean> {
    try {
      if (this.#closing === null) await this.#channel.start_consuming();
      return true;
    } catch (error) {
      if (isCurable(error)) return false;
      throw error;
    }
  }

  /** Whether subscribing anew was only cut short by the program. */
  #isOwnClose(error: unknown): boolean {
    const { signal } = this.#closer;
    if (signal.aborted && error === signal.reason) return true;
    if (error instanceof ConnectionWrongStateError || error instanceof ChannelWrongStateError) {
      return error.cause === undefined;
    }
    return error instanceof ConnectionClosedByClient || error instanceof ChannelClosedByClient;
  }

  async #close({ timeout, signal = null }: Limits): Promise<void> {
    const seconds = timeout ?? CLOSE_TIMEOUT;
    const left = countdown(seconds);
    const channel = this.#channel;
    this.#closer.abort();
    try {
      await Promise.all([
        this.#idle(seconds, signal),
        channel.stop_consuming({ timeout: seconds, signal }),
      ]);
    } catch (error) {
      discard(channel);
      throw error;
    }
    await channel.close({ timeout: Math.max(left(), LAST_CHANCE), signal });
  }

  async #idle(seconds: number, signal: AbortSignal | null): Promise<void> {
    if (this.#running === 0 || !this.#connection.is_open) return;
    const timedOut = (): Error =>
      new CallTimeout(`close() gave up after ${seconds} s, with ${this.#running} calls running`);
    let stopWatching = (): void => undefined;
    await new Promise<void>((resolve, reject) => {
      this.#whenIdle = resolve;
      stopWatching = watchLimits(seconds, signal, timedOut, reject);
    }).finally(() => stopWatching());
  }
}
