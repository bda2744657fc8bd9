/** What `Consumer` and `RpcServer` share: a queue, a channel of their own, and how both start and end. */
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { DEFAULT_TIMEOUT } from '../async/deadlines.js';
import { wait, watchLimits } from '../base/abort.js';
import { AMQPError, CallTimeout, ChannelClosedByBroker } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import { ignore } from '../base/waiter.js';
import { waiting, type Limits, type WaitKeywords } from '../client/calls.js';
import { internalListener } from '../client/events.js';
import { discard, isCurable } from './channels.js';
import { countdown } from './countdown.js';
import { Declarer } from './declarer.js';
import type { QueueOptions } from './queue-keywords.js';
import { ResubscribePauses } from './resubscribe-pauses.js';

/** The service whose consumer a supervisor keeps subscribed. */
export interface Subscriber {
  /** Starts the consumer. It is called again after a pause, and after an error that can heal. */
  consume(channel: AsyncChannel, limits: () => WaitKeywords): Promise<unknown>;
  /** A close or a drain has begun, so no more work should start. */
  stop?(): void;
  /** The broker may have taken deliveries back. */
  lost?(): void;
  /** Whether the program has paused it, so that a wait should end without subscribing. */
  isPaused?(): boolean;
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
  private readonly declarer: Declarer;
  private readonly pauses = new ResubscribePauses();
  private hasStarted = false;
  /** Set while it tries again and again to subscribe. */
  private trying: Promise<void> | null = null;
  /** The latest change of state. Changes take turns, so that a pause cannot pass a resume. */
  private latestChange: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: AsyncConnection,
    private readonly options: QueueOptions,
    private readonly subscriber: Subscriber,
  ) {
    this.declarer = new Declarer(connection, options);
    this.ended = new Promise<void>((resolve) => (this.finish = resolve)).then(() => {
      if (this.failure !== null) throw this.failure.error;
    });
  }

  /** Aborts when the service is over, and work that is still running is of no use. */
  get signal(): AbortSignal {
    return this.closed.signal;
  }

  /** It is `running` only when the queue is bound and the broker delivers. A pause is the service's to know. */
  get status(): 'starting' | 'running' | 'recovering' | 'closed' {
    const { state } = this;
    if (state.name === 'closing' || this.isConnectionEnding) return 'closed';
    if (!this.hasStarted) return 'starting';
    const isConsuming = state.name === 'consuming' && state.channel.internals.isConsuming;
    return isConsuming && this.declarer.isBound ? 'running' : 'recovering';
  }

  async start({ timeout, signal }: Limits): Promise<void> {
    if (this.options.background && !this.isConnectionEnding) {
      return this.startInBackground({ timeout, signal });
    }
    const left = countdown(timeout ?? DEFAULT_TIMEOUT);
    this.listen('on');
    try {
      await this.inTurn(() => this.subscribe(() => ({ timeout: left(), signal })));
      this.hasStarted = true;
    } catch (error) {
      // The caller gets no object to wait on, so it hears of the failure here alone.
      this.ended.catch(ignore);
      this.end();
      await this.undoStart(error);
      throw error;
    }
  }

  private startInBackground({ timeout, signal = null }: Limits): void {
    signal?.throwIfAborted();
    this.listen('on');
    const { queue } = this.options;
    const stopWatching = watchLimits(
      timeout ?? Infinity,
      signal,
      () => new CallTimeout(`The service of queue '${queue}' did not start within ${timeout} s`),
      (reason) => void this.giveUp(reason),
    );
    void this.keepSubscribing().finally(stopWatching);
  }

  /** Subscribes as soon as the broker, and what other services declare, are there. */
  private keepSubscribing(pause = 0): Promise<void> {
    const { signal } = this.closing;
    const isWanted = (): boolean => !this.subscriber.isPaused?.();
    const attempt = async (): Promise<void> => {
      if (this.connection.isShuttingDown) return;
      await this.inTurn(() => this.subscribe(() => ({ timeout: Infinity, signal }), isWanted));
      this.hasStarted = true;
    };
    const keepTrying = (): Promise<void> => this.declarer.keepTrying(attempt, signal);
    return (this.trying = (pause > 0 ? wait(pause, signal).then(keepTrying) : keepTrying())
      .catch(this.giveUp)
      .finally(() => (this.trying = null)));
  }

  private readonly giveUp = async (error: unknown): Promise<void> => {
    if (this.state.name === 'closing' || this.isConnectionEnding) return;
    if (!this.hasStarted) await this.undoStart(error);
    this.fail(error);
  };

  /** After a timeout or an abort, the caller does not wait for this. */
  private async undoStart(error: unknown): Promise<void> {
    const removed = this.declarer.removeQueue().catch(ignore);
    if (isA(error, ChannelClosedByBroker)) await removed;
  }

  /** Subscribes, unless it is subscribed or shutting down. It waits through an outage. */
  async resume(): Promise<void> {
    const { signal } = this.closing;
    if (this.trying !== null) await this.trying;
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

  private async subscribe(limits: () => WaitKeywords, isWanted = () => true): Promise<void> {
    const { connection, state } = this;
    if (state.name !== 'idle') return;
    await this.declarer.declare(limits);
    if (!isWanted()) return;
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
        void this.keepSubscribing(this.pauses.next());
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
    connection[how]('recovered', this.recovered);
    connection[how]('recovery_failed', this.recoveryFailed);
    connection[how]('closed', this.connectionClosed);
    connection[how]('draining', this.draining);
    connection[how]('lost', this.connectionLost);
    connection[how]('channel_lost', this.channelLost);
  }

  private readonly recovered = (): void => {
    this.declarer.recovered(this.closing.signal).catch(this.giveUp);
  };

  private readonly recoveryFailed = internalListener((error: Error): void => {
    // If the queue stays away, recovery goes on reporting that.
    this.declarer.replaceQueue(error, this.closing.signal).catch(ignore);
  });

  private readonly connectionClosed = internalListener((error: Error | null): void => {
    this.closed.abort(error ?? undefined);
    // If a close is cut short, it is for that call to say whether anything was lost.
    if (error === null || this.connection.isShuttingDown) this.end();
    else this.fail(error);
  });

  private readonly draining = (): void => {
    if (this.trying === null) this.subscriber.stop?.();
    else this.end();
  };

  private readonly connectionLost = internalListener((): void => {
    this.declarer.lost();
    this.lost();
  });

  private lost(): void {
    if (this.state.name === 'consuming') this.subscriber.lost?.();
  }

  private readonly channelLost = (channel: AsyncChannel): void => {
    if (this.state.name === 'consuming' && this.state.channel === channel) this.lost();
  };
}
