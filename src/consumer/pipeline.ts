/** Takes a `Consumer`'s messages from their delivery through their checks and the handler. */
import { Buffer } from 'node:buffer';
import type { AsyncChannel } from '../async/async-connection.js';
import type { Receiver } from '../async/forwarding-sink.js';
import { Runner, type Handler, type Policy } from '../async/runner.js';
import { isThenable, wrongType } from '../base/checks.js';
import { inCleanContext } from '../base/context.js';
import { DoNotRetry } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import { now } from '../base/timers.js';
import { ignore } from '../base/waiter.js';
import { tracing } from '../client/tracing.js';
import type { Delivery } from '../session/consumer.js';
import { Attempt, Entry, type EntryHost } from './attempt.js';
import { Failure, Failures, type Context } from './failures.js';
import { retryDelay } from './keywords.js';
import { checkBody, KeyMessage, Message, type Received } from './message.js';
import { Scheduler } from './scheduler.js';
import { redeliveries, restore } from './stored-format.js';

/** How many redeliveries past `max_redeliveries` a message may get on account of those ahead of it. */
const SPARE_REDELIVERIES = 5;
/** In how many rounds before `max_redeliveries` the messages behind a suspect are moved aside. */
const RESCUE_ROUNDS = 4;
/** Milliseconds for which a suspect waits for those messages, which a cluster delivers one by one. */
const RESCUE_WAIT = 100;
/** Milliseconds after a loss during which a message's redeliveries may be due to such losses. */
const AFTER_LOSS = 10_000;

export class Pipeline implements Receiver, Policy<Entry[]>, Handler<Attempt> {
  readonly sinks: Receiver['sinks'] = new Set();
  lastDeliveryAt: number | null = null;
  private readonly runner: Runner<Entry[]>;
  private readonly scheduler: Scheduler<Entry>;
  private readonly failures: Failures;
  private readonly entryHost: EntryHost;
  /** How many attempts and copies are under way. */
  private active = 0;
  /** From how many redeliveries on a message is suspected of killing the process, and runs alone. */
  private readonly suspectFrom: number;
  /** From how many redeliveries on a message is moved aside when a suspect ahead of it runs. */
  private readonly rescueFrom: number;
  private lostAt = -Infinity;
  /** The suspect that is running, or about to. */
  private suspect: Attempt | null = null;
  /** The deliveries that were held behind a suspect which has been parked. */
  private spared: { readonly channel: AsyncChannel; readonly through: number } | null = null;

  constructor(
    private readonly context: Context,
    /** Is called during a pause whenever no work is under way. */
    private readonly idleInPause: () => void,
  ) {
    const { concurrency, batch, order_by, max_redeliveries } = context.options;
    this.runner = new Runner(context.connection.runnerHost, this, concurrency, true);
    this.scheduler = new Scheduler({ batch, hasKeys: order_by !== null }, this.runner.pump);
    this.failures = new Failures(context);
    this.entryHost = {
      get streamSignal(): AbortSignal | null {
        return context.isStream ? context.signal : null;
      },
      takenBack: () => this.lost(),
    };
    this.suspectFrom = Math.min(Math.ceil(max_redeliveries / 4), 3);
    // If it can, this leaves a round in which the suspects ahead of the culprit get through.
    const rescueFrom = Math.max(this.suspectFrom + 1, max_redeliveries - RESCUE_ROUNDS);
    this.rescueFrom = Math.min(rescueFrom, max_redeliveries - 1);
  }

  get isBusy(): boolean {
    return this.active > 0 || this.scheduler.hasWork;
  }

  get hasWaiting(): boolean {
    return this.scheduler.hasWork;
  }

  get isStopping(): boolean {
    return this.context.state === 'stopping';
  }

  receive(channel: AsyncChannel, delivery: Delivery): void {
    const { options } = this.context;
    const arrivedAt = (this.lastDeliveryAt = now());
    const failures = restore(options.queue, delivery);
    const entry = new Entry(this.entryHost, channel, delivery, arrivedAt, failures);
    if (redeliveries(delivery) >= this.suspectFrom) this.admitSuspect(entry);
    else if (options.decode ?? options.schema ?? options.order_by)
      inCleanContext(this.check, entry);
    else this.admit(entry);
    if (this.context.state === 'running') this.runner.pumpInTurn();
    else this.update();
  }

  take(): Entry[] | undefined {
    const entries = this.scheduler.take(this.runner.running === 0);
    // The last batch of a stop may turn out to be empty.
    if (entries === undefined && this.isStopping) this.noteIfIdle();
    return entries;
  }

  start(entries: Entry[]): void {
    const attempt = new Attempt(entries);
    this.active++;
    if (attempt.first.mode === 'alone') void inCleanContext(() => this.runAlone(attempt));
    else this.run(attempt);
  }

  /** Starts no more handlers. A message that waits in place for its retry joins the waiting ones. */
  pause(): void {
    if (this.context.state !== 'running') return;
    this.context.state = 'paused';
    this.scheduler.setPaused(true);
    this.failures.endWaits();
    this.update();
  }

  /** Ends a pause. Handlers start only after `subscribe`, which may replace the channel. */
  async resume(subscribe: () => Promise<void>): Promise<void> {
    const { context } = this;
    if (context.state === 'paused') context.state = 'running';
    try {
      await subscribe();
    } catch (error) {
      this.pause();
      throw error;
    }
    if (context.state !== 'running') return;
    // A pause that closed the channel has returned the messages that were waiting.
    if (!context.isStream) this.scheduler.remove(({ channel }) => !channel.is_open);
    this.scheduler.setPaused(false);
    this.update();
  }

  /** Starts nothing but a part batch. What is left unsettled goes back when the channel closes. */
  stop(): void {
    this.context.state = 'stopping';
    this.scheduler.finish();
    this.failures.endWaits();
    this.update();
  }

  /** Returns the messages that have not started to their queue. */
  giveBackWaiting(): void {
    for (const entry of this.scheduler.remove(() => true)) entry.giveBack();
  }

  /** The broker has taken its deliveries back. Unless it is a stream, it will deliver them again. */
  lost(): void {
    this.lostAt = now();
    if (!this.context.isStream) this.giveBackWaiting();
    this.update();
  }

  /** Follows every change. */
  private update(): void {
    this.runner.pump();
    this.noteIfIdle();
  }

  private noteIfIdle(): void {
    if (this.isBusy) return;
    for (const sink of this.sinks) {
      sink.finished(0);
      if (sink.consumer.state.kind === 'ended') this.sinks.delete(sink);
    }
    if (this.context.state === 'paused') this.idleInPause();
  }

  private admit(entry: Entry): void {
    if (entry.failures > 0 && this.context.options.batch !== null) entry.mode = 'single';
    // By going first, a retry does not cut the batch that is being collected in two.
    if (entry.mode === 'single' && !this.context.inPlace) this.scheduler.addFirst([entry]);
    else this.scheduler.add(entry);
  }

  /** Gets a message's data and key. While a schema takes its time, the message keeps its place. */
  private readonly check = (entry: Entry): void => {
    let checked;
    try {
      checked = checkBody(this.context.options, entry);
      if (!isThenable(checked)) this.accept(entry, checked);
    } catch (error) {
      return this.refuse(entry, error);
    }
    if (!isThenable(checked)) return this.admit(entry);
    entry.mode = 'unchecked';
    this.scheduler.add(entry);
    void checked
      .then((answer) => {
        this.accept(entry, answer);
        entry.mode = entry.failures > 0 ? 'single' : 'shared';
      })
      .catch((error: unknown) => {
        if (this.scheduler.remove((one) => one === entry).length > 0) this.refuse(entry, error);
      })
      .then(() => this.update());
  };

  private accept(entry: Entry, checked: Received['checked']): void {
    entry.checked = checked;
    const key = this.context.options.order_by?.(new KeyMessage(entry));
    if (key instanceof Uint8Array) entry.key = Buffer.from(key).toString('latin1');
    else if (Object(key) !== key) entry.key = key;
    // No two objects are the same key, so their messages would silently lose their order.
    else throw wrongType("order_by's result", 'a string, a number or bytes', key);
  }

  /** Deals with a message that has failed before it could reach the handler. */
  private refuse(entry: Entry, error: unknown): void {
    const { options, inPlace } = this.context;
    const failure = new Failure(entry, error);
    try {
      tracing.tracer?.attempt(options.queue, [entry.delivery], () => {
        throw error;
      });
    } catch {
      // It was thrown only for the span to record it.
    }
    // A schema that throws may pass next time, but in place the message has no key to wait under.
    const isFinal = isA(error, DoNotRetry) || inPlace;
    this.follow(isFinal ? this.failures.park(failure) : this.failures.retryOrPark(failure));
  }

  /**
   * Every message that is held when the process dies counts a redelivery, so those behind the
   * culprit would reach the limit with it. They are moved aside in time. Where order forbids that,
   * they are spared the limit, and each gets a run.
   */
  private admitSuspect(entry: Entry): void {
    const { options, inPlace, prefetch } = this.context;
    const { channel, tag } = entry;
    const count = redeliveries(entry.delivery);
    const isSpared = this.spared?.channel === channel && tag <= this.spared.through;
    if (count < options.max_redeliveries + (isSpared ? SPARE_REDELIVERIES : 0)) {
      entry.mode = 'alone';
      if (this.suspect !== null && this.isAtRisk(entry)) this.moveAside(entry);
      else this.scheduler.add(entry);
      return;
    }
    if (inPlace && !isSpared) this.spared = { channel, through: tag + prefetch - 1 };
    const reason = `The message was redelivered ${count} times, so it may be killing its consumers`;
    // A flapping connection raises the count too, and that costs the message only one attempt.
    const mayBeInnocent = now() - this.lostAt < AFTER_LOSS;
    this.refuse(entry, mayBeInnocent ? new Error(reason) : new DoNotRetry(reason));
  }

  private isAtRisk({ delivery }: Entry): boolean {
    return !this.context.inPlace && redeliveries(delivery) >= this.rescueFrom;
  }

  /** Sends a message through a holding queue, from which it comes back with no redeliveries. */
  private moveAside(entry: Entry): void {
    const reason = new Error('It was held behind a message that may kill the process');
    const delay = retryDelay(this.context.options.retry, 1);
    this.follow(this.failures.hold(new Failure(entry, reason), delay));
  }

  /** Secures all other work, in case this message kills the process, and only then runs it. */
  private async runAlone(attempt: Attempt): Promise<void> {
    const { context, failures, scheduler } = this;
    const entry = attempt.first;
    const { channel, signal } = entry;
    this.suspect = attempt;
    for (const other of scheduler.remove((one) => this.isAtRisk(one))) this.moveAside(other);
    // After a round trip, the broker has the acks so far.
    const roundTrip = (): Promise<unknown> =>
      channel.basic_qos({ prefetch_count: context.prefetch, signal }).catch(ignore);
    await roundTrip();
    if (this.isAtRisk(entry)) await failures.wait(RESCUE_WAIT, signal);
    if (failures.copies.size > 0) await Promise.all(failures.copies).then(roundTrip);
    if (this.giveUpTurn(attempt)) return;
    try {
      // The check may be what kills, so it too has waited until now.
      entry.checked ??= await checkBody(context.options, entry);
    } catch (error) {
      this.refuse(entry, error);
      return this.finish(attempt);
    }
    this.runner.continueWith(() => this.giveUpTurn(attempt) || this.run(attempt));
  }

  /** Ends a suspect's attempt if it is no longer wanted after a wait. Returns whether it did. */
  private giveUpTurn(attempt: Attempt): boolean {
    if (attempt.first.signal.aborted) attempt.first.giveBack();
    else if (this.context.state !== 'running') this.scheduler.addFirst(attempt.entries);
    else return false;
    this.finish(attempt);
    return true;
  }

  private run(attempt: Attempt): void {
    this.context.counts.running++;
    this.runner.call(this, attempt);
  }

  readonly handle = (attempt: Attempt): unknown =>
    tracing.tracer === null ? this.call(attempt) : this.callTraced(attempt);

  private call(attempt: Attempt): unknown {
    const { handler, batch, handler_timeout } = this.context.options;
    const result = handler(batch ? attempt.messages() : new Message(attempt.first, attempt));
    const isLimited = handler_timeout !== null && isThenable(result);
    return isLimited ? attempt.limit(result, handler_timeout) : result;
  }

  /** This is apart from `handle`, so that an untraced handler allocates no scope for the closure. */
  private callTraced(attempt: Attempt): unknown {
    const { queue } = this.context.options;
    const deliveries = attempt.entries.map(({ delivery }) => delivery);
    return tracing.tracer?.attempt(queue, deliveries, () => this.call(attempt));
  }

  succeeded(attempt: Attempt): void {
    const { counts } = this.context;
    counts.running--;
    for (const entry of attempt.entries) {
      if (entry.ack()) counts.acked++;
    }
    this.finish(attempt);
  }

  failed(attempt: Attempt, error: unknown): void {
    void this.handleFailure(attempt, error);
  }

  private async handleFailure(attempt: Attempt, error: unknown): Promise<void> {
    const { context, failures, scheduler } = this;
    const { entries, first } = attempt;
    const { signal } = first;
    const failure = new Failure(first, error);
    // Where order matters and no key holds the later messages back, the slot does.
    const hasKey = context.options.order_by !== null && first.mode !== 'alone';
    const keepsSlot = entries.length > 1 || (context.inPlace && !hasKey);
    const handlerEnded = Promise.resolve(attempt.lateEnd).then(() => {
      context.counts.running--;
      this.runner.handlerEnded(true);
      if (keepsSlot) return;
      this.runner.release();
      this.update();
    });
    let runsAgain = entries.length > 1;
    if (signal.aborted) {
      runsAgain = true;
      // Those that were taken back with it must not run ahead of its redelivery.
      for (const entry of scheduler.remove((one) => one.signal.aborted)) entry.giveBack();
      failures.report(failure, 'requeued');
    } else if (!runsAgain) runsAgain = await failures.retryOrPark(failure);
    else failures.report(failure, context.state === 'stopping' ? 'requeued' : 'split');
    await handlerEnded;

    if (runsAgain && signal.aborted) for (const entry of entries) entry.giveBack();
    else if (runsAgain) {
      for (const entry of entries) if (entry.mode === 'shared') entry.mode = 'single';
      scheduler.addFirst(entries);
    }
    // A part batch must not run ahead of a message that is left for the next consumer.
    if (context.state === 'stopping' && (context.inPlace || runsAgain)) scheduler.stop();
    this.finish(attempt, keepsSlot);
  }

  private finish(attempt: Attempt, hasSlot = true): void {
    attempt.end();
    if (this.suspect === attempt) this.suspect = null;
    if (hasSlot) this.runner.release();
    this.scheduler.releaseKeys(attempt.entries);
    this.active--;
    this.update();
  }

  /** Counts work that holds no slot, so that a drain waits for it. */
  private follow(work: Promise<unknown>): void {
    this.active++;
    void work.finally(() => {
      this.active--;
      this.update();
    });
  }
}
