/** What `Consumer` and `RpcServer` share: a queue, a channel of their own, and how both start and end. */
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { DEFAULT_TIMEOUT } from '../async/deadlines.js';
import { AMQPError } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import { ignore } from '../base/waiter.js';
import { waiting, type Limits, type WaitKeywords } from '../client/calls.js';
import { internalListener } from '../client/events.js';
import { discard, ensureQueue, isCurable } from './channels.js';
import { countdown } from './countdown.js';
import { runAwaiting } from './steps.js';

/** The service whose consumer a supervisor keeps subscribed. */
export interface Subscriber {
  /** Starts the consumer. It is called again after a pause, and after an error that can heal. */
  consume(channel: AsyncChannel, limits: () => WaitKeywords): Promise<unknown>;
  /** A close or a drain has begun, so no more work should start. */
  stop?(): void;
  /** The broker may have taken deliveries back. */
  lost?(): void;
}

type State =
  /** Before the start, and in a pause. A channel is kept for the acks of running handlers. */
  | { readonly name: 'idle'; readonly channel: AsyncChannel | null }
  | { readonly name: 'consuming'; readonly channel: AsyncChannel }
  | { readonly name: 'closing'; readonly closed: Promise<void> };

const CLOSE = waiting('close', {});

export class Supervisor {
  /** Resolves after a close by the program. Rejects with any other reason for the end. */
  readonly ended: Promise<void>;
  private state: State = { name: 'idle', channel: null };
  private readonly closing = new AbortController();
  private readonly closed = new AbortController();
  private failure: { error: unknown } | null = null;
  private finish!: () => void;
  /** The latest change of state. Changes take turns, so that a pause cannot pass a resume. */
  private latestChange: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: AsyncConnection,
    private readonly queue: string,
    private readonly subscriber: Subscriber,
  ) {
    this.ended = new Promise<void>((resolve) => (this.finish = resolve)).then(() => {
      if (this.failure !== null) throw this.failure.error;
    });
  }

  /** Aborts when the service is over, and work that is still running is of no use. */
  get signal(): AbortSignal {
    return this.closed.signal;
  }

  async start({ timeout, signal }: Limits): Promise<void> {
    const left = countdown(timeout ?? DEFAULT_TIMEOUT);
    this.listen('on');
    try {
      await this.inTurn(() => this.subscribe(() => ({ timeout: left(), signal })));
    } catch (error) {
      // The caller gets no object to wait on, so it hears of the failure here alone.
      this.ended.catch(ignore);
      this.end();
      throw error;
    }
  }

  /** Subscribes, unless it is subscribed or shutting down. It waits through an outage. */
  async resume(): Promise<void> {
    const { signal } = this.closing;
    if (this.connection.isShuttingDown) return;
    try {
      await this.inTurn(() => this.subscribe(() => ({ timeout: Infinity, signal })));
    } catch (error) {
      if (!signal.aborted && !this.isConnectionEnding) throw error;
    }
  }

  /** Cancels the consumer, and keeps its channel. */
  cancel(): Promise<void> {
    return this.unsubscribe(true, (channel) => channel.stop_consuming({ timeout: Infinity }));
  }

  /** Drains and closes the channel, which returns what it holds to the queue in order. */
  release(prepare: () => Promise<void>): Promise<void> {
    const drain = (channel: AsyncChannel): Promise<void> => channel.drain({ timeout: Infinity });
    return this.unsubscribe(false, (channel) => prepare().then(() => drain(channel)));
  }

  /** The public `close()`. */
  async close(args: unknown[]): Promise<void> {
    const limits = CLOSE.promise.bind(args);
    limits.signal?.throwIfAborted();
    await this.shutDown(limits);
  }

  /** Closes, and has {@link ended} reject with `error`. The first error counts. */
  readonly fail = (error: unknown): void => {
    this.failure ??= { error };
    this.end();
  };

  /** If so, a call that fails is no news: the connection's `closed` event says how it all ends. */
  private get isConnectionEnding(): boolean {
    return this.connection.isShuttingDown || !this.connection.is_open;
  }

  private end(): void {
    if (this.state.name === 'closing') return;
    // The program has not asked for this close, so a later `close()` does not report how it went.
    this.state = { name: 'closing', closed: this.shutDown({ timeout: null }).catch(ignore) };
  }

  private inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.latestChange.then(change);
    this.latestChange = done.catch(ignore);
    return done;
  }

  private async subscribe(limits: () => WaitKeywords): Promise<void> {
    const { connection, state } = this;
    if (state.name !== 'idle') return;
    await runAwaiting(ensureQueue(connection, this.queue, limits));
    const kept = state.channel?.is_open ? state.channel : null;
    if (kept === null && state.channel !== null) discard(state.channel);
    const channel = kept ?? (await connection.channel({ confirm: false, ...limits() }));
    // An RPC reply that is lost at exit has no ack either, so its request is handled again.
    channel.internals.skipExitCheck();
    channel.internals.skipPublishDefaults();
    try {
      await this.subscriber.consume(channel, limits);
      this.closing.signal.throwIfAborted();
    } catch (error) {
      if (kept === null) discard(channel);
      throw error;
    }
    this.watch((this.state = { name: 'consuming', channel }));
  }

  private watch(state: State & { name: 'consuming' }): void {
    state.channel.start_consuming().then(
      () => this.state === state && this.end(),
      (error: unknown) => {
        if (this.state !== state) return;
        // `start_consuming()` also rejects with what a timer's callback has thrown.
        if (!isA(error, AMQPError)) return this.fail(error);
        if (!this.connection.is_open) return;
        if (!isCurable(error)) return this.fail(error);
        this.state = { name: 'idle', channel: null };
        discard(state.channel);
        this.resume().catch(this.fail);
      },
    );
  }

  private unsubscribe(
    keep: boolean,
    stop: (channel: AsyncChannel) => Promise<void>,
  ): Promise<void> {
    return this.inTurn(async () => {
      if (this.state.name !== 'consuming') return;
      const { channel } = this.state;
      this.state = { name: 'idle', channel: keep ? channel : null };
      // It fails only with the channel, which ends the consumer just as well.
      await stop(channel).catch(ignore);
    });
  }

  private shutDown(limits: Limits): Promise<void> {
    const { state } = this;
    if (state.name === 'closing') return state.closed;
    const channel = this.connection.is_closed ? null : state.channel;
    const closed = (channel?.drain(limits) ?? Promise.resolve()).finally(() => {
      this.listen('off');
      this.closed.abort();
      this.finish();
    });
    this.state = { name: 'closing', closed };
    this.closing.abort();
    this.subscriber.stop?.();
    return closed;
  }

  private listen(how: 'on' | 'off'): void {
    const { connection } = this;
    connection[how]('recovered', this.restoreQueue);
    connection[how]('closed', this.connectionClosed);
    connection[how]('draining', this.draining);
    connection[how]('lost', this.lost);
    connection[how]('channel_lost', this.channelLost);
  }

  /** Recovery brings back only what this connection declared, and others may have made the queue. */
  private readonly restoreQueue = (): void => {
    const limits = (): WaitKeywords => ({ signal: this.closing.signal });
    // If the queue stays away, the consumer ends with an error of its own.
    runAwaiting(ensureQueue(this.connection, this.queue, limits)).catch(ignore);
  };

  private readonly connectionClosed = internalListener((error: Error | null): void => {
    this.closed.abort(error ?? undefined);
    // If a close is cut short, it is for that call to say whether anything was lost.
    if (error === null || this.connection.isShuttingDown) this.end();
    else this.fail(error);
  });

  private readonly draining = (): void => this.subscriber.stop?.();

  private readonly lost = internalListener((): void => {
    if (this.state.name === 'consuming') this.subscriber.lost?.();
  });

  private readonly channelLost = (channel: AsyncChannel): void => {
    if (this.state.name === 'consuming' && this.state.channel === channel) this.lost();
  };
}
