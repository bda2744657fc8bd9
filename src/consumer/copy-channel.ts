/**
 * The channel on which copies are made. It is on a second, short-lived connection, because the broker
 * closes a whole connection over one channel too many, or over a declaration without a majority, and
 * stops reading its acks once it publishes under an alarm.
 */
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { ChannelClosedByBroker } from '../base/exceptions.js';
import { clearTimer, now, setTimer, type Timer } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import { internalListener } from '../client/events.js';
import { discard } from '../service/channels.js';

/** Milliseconds for which the second connection stays open with nothing to do. */
const IDLE_TIME = 2000;
/** Milliseconds before a way that the broker has refused is tried again. */
const REFUSAL_PAUSE = 30_000;
/** Seconds that the second connection gets for closing. Under an alarm there is no answer. */
const CLOSE_TIMEOUT = 1;

export type Use<T> = (channel: AsyncChannel) => Promise<T>;

const shared = new WeakMap<AsyncConnection, CopyChannel>();

/**
 * All consumers of a connection share one. Where the broker allows no further connection or channel,
 * each call runs on `own`, the channel of its consumer.
 */
export class CopyChannel {
  private second: AsyncConnection | null = null;
  private channel: AsyncChannel | null = null;
  /** Calls start in turn. This resolves when the next one may. */
  private turn: Promise<unknown> = Promise.resolve();
  private readonly running = new Set<Promise<unknown>>();
  private calls = 0;
  private idleTimer: Timer | undefined = undefined;
  private secondRefusedAt = -Infinity;
  private readonly confirming = new WeakSet<AsyncChannel>();
  private readonly ownRefusals = new WeakMap<AsyncChannel, { error: Error; at: number }>();

  private constructor(private readonly first: AsyncConnection) {
    // Whatever has ended the first connection may have left the second one dead and silent.
    const disconnect = internalListener(() => {
      this.secondRefusedAt = -Infinity;
      this.disconnect();
    });
    first.on('lost', disconnect);
    first.on('closed', disconnect);
  }

  static of(connection: AsyncConnection): CopyChannel {
    const one = shared.get(connection) ?? new CopyChannel(connection);
    shared.set(connection, one);
    return one;
  }

  /** Runs a publish, side by side with others. */
  together<T>(own: AsyncChannel, use: Use<T>): Promise<T> {
    const opened = this.turn.then(() => this.open());
    const done = opened.then((channel) => {
      this.running.add(done);
      return this.run(channel, own, use);
    });
    this.turn = opened.catch(ignore);
    return this.count(done);
  }

  /** Runs a request whose refusal closes the channel, so that it leaves no publish in doubt. */
  alone<T>(own: AsyncChannel, use: Use<T>): Promise<T> {
    const done = this.turn.then(async () => {
      await Promise.allSettled(this.running);
      return this.run(await this.open(), own, use);
    });
    this.turn = done.catch(ignore);
    return this.count(done);
  }

  private count<T>(call: Promise<T>): Promise<T> {
    this.calls++;
    clearTimer(this.idleTimer);
    return call.finally(() => {
      this.running.delete(call);
      if (--this.calls > 0 || this.second === null) return;
      this.idleTimer = setTimer(() => this.disconnect(), IDLE_TIME);
    });
  }

  private async run<T>(channel: AsyncChannel | null, own: AsyncChannel, use: Use<T>): Promise<T> {
    if (channel !== null) return use(channel);
    // A refusal here returns the consumer's messages, which would fail and be refused again at once.
    const refusal = this.ownRefusals.get(own);
    if (refusal !== undefined && now() < refusal.at + REFUSAL_PAUSE) throw refusal.error;
    try {
      if (!this.confirming.has(own)) await own.confirm_delivery({ timeout: Infinity });
      this.confirming.add(own);
      return await use(own);
    } catch (error) {
      if (error instanceof ChannelClosedByBroker) this.ownRefusals.set(own, { error, at: now() });
      throw error;
    }
  }

  /** Returns `null` if the broker gives no channel on a second connection. */
  private async open(): Promise<AsyncChannel | null> {
    const { first } = this;
    if (this.channel?.is_open) return this.channel;
    if (first.is_closed || now() < this.secondRefusedAt + REFUSAL_PAUSE) return null;
    try {
      if (this.channel !== null) discard(this.channel);
      if (!this.second?.is_open) {
        this.second = await first.connectAgain();
        // The calls that a loss concerns report it.
        this.second.on('closed', ignore);
      }
      const channel = (this.channel = await this.second.channel());
      // A copy that is lost at exit has an original that is still unacked.
      channel.internals.skipExitCheck();
      if (!first.is_closed) return channel;
    } catch {
      // During an outage the failure says nothing about limits.
      if (first.state === 'open') this.secondRefusedAt = now();
    }
    this.disconnect();
    return null;
  }

  private disconnect(): void {
    clearTimer(this.idleTimer);
    this.second?.close({ timeout: CLOSE_TIMEOUT }).catch(ignore);
    this.second = this.channel = null;
  }
}
