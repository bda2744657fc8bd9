/** Declares and binds a service's queue, and waits for what other services declare. */
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { onAbort, wait } from '../base/abort.js';
import { doubled } from '../base/back-off.js';
import { AMQPConnectionError, ChannelClosedByBroker } from '../base/exceptions.js';
import { ignore } from '../base/waiter.js';
import type { WaitKeywords } from '../client/calls.js';
import { PRECONDITION_FAILED } from '../codec/spec.js';
import { hasCode, isGone, isMissing, isProvoked, isTemporary } from '../protocol/refusals.js';
import { isForbidden, onScratchChannel } from './channels.js';
import { typeOf, type Binding, type QueueOptions } from './queue-keywords.js';
import { runAwaiting } from './steps.js';

/** Milliseconds before another try: at first, and at most. */
const FIRST_DELAY = 100;
const LAST_DELAY = 5000;
/** Seconds for each step of removing the queue of a start that has failed. */
const REMOVAL = { timeout: 10 };

type Limits = () => WaitKeywords;

export class Declarer {
  /** Whether the queue was missing when this service came to declare it. */
  private hasMadeQueue = false;
  private hasDeclared = false;
  /** Set from a loss until the bindings are back. The next loss aborts it. */
  private rebinding: AbortController | null = null;

  constructor(
    private readonly connection: AsyncConnection,
    private readonly options: QueueOptions,
  ) {}

  get isBound(): boolean {
    return this.hasDeclared && this.rebinding === null;
  }

  /** If so, a queue of our making would lack the owner's type, arguments and bindings. */
  private get usesOwnersQueue(): boolean {
    return this.options.declare === null && this.hasDeclared && !this.hasMadeQueue;
  }

  /** Only a classic queue can be deleted if empty: a quorum queue closes the connection, and a stream ignores the condition. */
  private get isRemovable(): boolean {
    const { declare } = this.options;
    return !declare || (typeOf(declare) ?? 'classic') === 'classic';
  }

  /** The queue comes as late as it can, so that most failures find none to remove. */
  async declare(limits: Limits): Promise<void> {
    const { queue, declare, bindings } = this.options;
    await this.findExchanges(limits);
    try {
      await this.lookFor(
        (channel) => channel.queue_declare({ queue, passive: true, ...limits() }),
        limits,
      );
      if (declare) await this.declareQueue(limits);
    } catch (error) {
      if (declare === false || this.usesOwnersQueue || !isGone(error)) throw error;
      if (!this.isRemovable) await this.checkMayConsume(limits);
      for (const binding of bindings) await this.checkMayBind(binding, limits);
      this.hasMadeQueue = true;
      await this.declareQueue(limits);
    }
    await this.bind(limits);
    this.hasDeclared = true;
  }

  private async bind(limits: Limits): Promise<void> {
    const { bindings } = this.options;
    if (bindings.length === 0) return;
    await this.ask(async (channel) => {
      for (const binding of bindings) await this.bindOne(channel, binding, limits);
    }, limits);
  }

  lost(): void {
    this.rebinding?.abort();
    if (this.hasDeclared && this.options.bindings.length > 0)
      this.rebinding = new AbortController();
  }

  /**
   * Recovery has met `error`. If that says that the owner's queue did not outlast an outage, this
   * declares one in its place, and says so. Looking sooner would take a channel for each service.
   */
  async replaceQueue(error: unknown, signal: AbortSignal): Promise<void> {
    const { queue } = this.options;
    if (!this.usesOwnersQueue || !isGone(error) || !error.reply_text.includes(`queue '${queue}'`))
      return;
    await this.ask(
      async (channel) => {
        await channel.queue_declare({ queue, durable: true, signal });
        if (this.hasMadeQueue) return;
        this.hasMadeQueue = true;
        channel.internals.warn(
          'PIKA_QUEUE_REPLACED',
          `Queue '${queue}' was gone after a reconnect, so it has been declared durable, without its ` +
            "owner's arguments and bindings. Pass 'declare' to describe it, or declare: false to wait for it.",
        );
      },
      () => ({ signal }),
    );
  }

  /** Rejects if a binding cannot come back. It gives up when `closing` aborts. */
  async recovered(closing: AbortSignal): Promise<void> {
    const { rebinding } = this;
    if (rebinding === null || closing.aborted) return;
    // Recovery does not wait for a binding whose exchange is missing, nor say when it is back.
    const { signal } = rebinding;
    const stopWatching = onAbort(closing, () => rebinding.abort());
    try {
      await this.keepTrying(() => this.bind(() => ({ timeout: Infinity, signal })), signal);
      if (!signal.aborted) this.rebinding = null;
    } finally {
      stopWatching();
    }
  }

  /** Deletes the queue if this service made it, and it has no message and no consumer. */
  async removeQueue(): Promise<void> {
    const { queue, declare } = this.options;
    // In an outage, the delete could come late enough to hit the queue of a later start.
    if (!this.hasMadeQueue || !this.isRemovable || this.connection.state !== 'open') return;
    const declaration = declare || { durable: true, arguments: null };
    const table = { ...declaration.arguments, 'x-queue-type': 'classic' };
    await this.ask(
      async (channel) => {
        // The broker refuses this if the virtual host's default has made it another type.
        await channel.queue_declare({ ...declaration, queue, arguments: table, ...REMOVAL });
        await channel.queue_delete({ queue, if_empty: true, if_unused: true, ...REMOVAL });
      },
      () => REMOVAL,
    );
  }

  /** Runs `attempt` until it works, fails in a way that cannot heal, or `signal` aborts. */
  async keepTrying(attempt: () => Promise<void>, signal: AbortSignal): Promise<void> {
    const { connection } = this;
    for (let round = 0; !signal.aborted; round++) {
      try {
        return await attempt();
      } catch (error) {
        if (signal.aborted) return;
        if (!connection.is_open || !mayHeal(error)) throw error;
        connection.reportRetry(error, round === 0);
      }
      await wait(doubled(FIRST_DELAY, LAST_DELAY, round), signal);
    }
  }

  /** Another service's exchanges come first, so that a start that lacks one declares nothing. */
  private async findExchanges(limits: Limits): Promise<void> {
    const { bindings } = this.options;
    const own = new Map<string, string>();
    for (const { exchange, exchange_type } of bindings) {
      if (exchange_type !== null) own.set(exchange, exchange_type);
    }
    for (const exchange of new Set(bindings.map((binding) => binding.exchange))) {
      if (own.has(exchange)) continue;
      await this.lookFor(
        (channel) => channel.exchange_declare({ exchange, passive: true, ...limits() }),
        limits,
      );
    }
    for (const [exchange, exchange_type] of own) {
      await this.ask(
        (channel) =>
          channel.exchange_declare({ exchange, exchange_type, durable: true, ...limits() }),
        limits,
      );
    }
  }

  private declareQueue(limits: Limits): Promise<void> {
    const { queue, declare } = this.options;
    return this.ask(
      (channel) => channel.queue_declare({ durable: true, ...declare, queue, ...limits() }),
      limits,
    );
  }

  /** The broker checks the permission first. The bad priority keeps a queue that has just come from delivering. */
  private async checkMayConsume(limits: Limits): Promise<void> {
    const keywords = { arguments: { 'x-priority': 'none' }, ...limits() };
    await this.ask(
      (channel) => channel.basic_consume(this.options.queue, ignore, keywords),
      limits,
    ).catch((error: unknown) => {
      if (!isMissing(error) && !hasCode(error, PRECONDITION_FAILED)) throw error;
    });
  }

  /** The broker checks a binding's permissions before it looks for the queue. */
  private async checkMayBind(binding: Binding, limits: Limits): Promise<void> {
    await this.ask((channel) => this.bindOne(channel, binding, limits), limits).catch(
      (error: unknown) => {
        if (!isMissing(error)) throw error;
      },
    );
  }

  private bindOne(channel: AsyncChannel, binding: Binding, limits: Limits): Promise<unknown> {
    const { exchange, routing_key, arguments: table } = binding;
    const { queue } = this.options;
    return channel.queue_bind({ queue, exchange, routing_key, arguments: table, ...limits() });
  }

  /** A user who may not look at a queue or an exchange may still be allowed to use it. */
  private async lookFor(look: (channel: AsyncChannel) => unknown, limits: Limits): Promise<void> {
    await this.ask(look, limits).catch((error: unknown) => {
      if (!isForbidden(error)) throw error;
    });
  }

  private ask(use: (channel: AsyncChannel) => unknown, limits: Limits): Promise<void> {
    return runAwaiting(
      onScratchChannel(this.connection, limits, (channel) => use(channel as AsyncChannel)),
    );
  }
}

/** Whether another service, or the broker by itself, may yet remove the cause of `error`. */
function mayHeal(error: unknown): error is Error {
  if (error instanceof ChannelClosedByBroker) return isMissing(error) || isTemporary(error);
  return error instanceof AMQPConnectionError && !isProvoked(error);
}
