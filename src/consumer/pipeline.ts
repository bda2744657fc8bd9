/** Takes a `Consumer`'s messages from their delivery through their checks and the handler. */
import { Buffer } from 'node:buffer';
import type { AsyncChannel } from '../async/async-connection.js';
import type { Receiver } from '../async/forwarding-sink.js';
import { Runner, type Handler, type Policy } from '../async/runner.js';
import { wait } from '../base/abort.js';
import { isThenable, wrongType } from '../base/checks.js';
import { inCleanContext } from '../base/context.js';
import { DoNotRetry, RetryAfter } from '../base/exceptions.js';
import { isA } from '../base/safely.js';
import { now, setTimer } from '../base/timers.js';
import { tracing } from '../client/tracing.js';
import type { Delivery } from '../session/consumer.js';
import { Attempt, Entry, type EntryHost } from './attempt.js';
import { FailedAttempt, Failures, type Context } from './failures.js';
import { Handover } from './handover.js';
import { checkBody, KeyMessage, Message, type Received } from './message.js';
import { Thresholds } from './redeliveries.js';
import { RunningHandlers } from './running-handlers.js';
import { Scheduler } from './scheduler.js';
import { parkingOf, restore } from './stored-format.js';
import { Suspects, type Parts } from './suspects.js';
import { TakeBacks } from './take-backs.js';
import { Unsettled } from './unsettled.js';

/** Milliseconds for which a stop goes on with messages that cannot afford another return. */
const LAST_RUNS = 5000;
/** A quorum queue holds acks back when it is sent more than this many at once, and a close drops them. */
const MANY_ACKS = 16;
/** Milliseconds that it is given to take those acks. */
const ACK_WAIT = 250;

export class Pipeline implements Receiver, Parts, Policy<Entry[]>, Handler<Attempt> {
  readonly sinks: Receiver['sinks'] = new Set();
  readonly holder = new TakeBacks(this);
  readonly handover: Handover;
  readonly running = new RunningHandlers();
  lastDeliveryAt: number | null = null;
  private readonly runner: Runner<Entry[]>;
  readonly scheduler: Scheduler<Entry>;
  readonly failures: Failures;
  private readonly suspects: Suspects;
  private readonly entryHost: EntryHost;
  /** How many attempts and copies are under way. */
  private active = 0;
  readonly unsettled: Unsettled;
  readonly thresholds: Thresholds;
  /** How many steps are under way during which no handler may start. */
  private holds = 0;
  /** The channel of the latest delivery. */
  private channel: AsyncChannel | null = null;
  private lastAckAt = -Infinity;
  /** In a stop: until when handlers may start, and whether the rest has been given back. */
  private ending: { readonly startsUntil: number; hasLetGo: boolean } | null = null;
  private hasWarned = false;

  constructor(
    readonly context: Context,
    /** Is called during a pause whenever no work is under way. */
    private readonly idleInPause: () => void,
  ) {
    const { concurrency, batch, order_by, max_redeliveries } = context.options;
    this.runner = new Runner(context.connection.runnerHost, this, concurrency, true);
    this.scheduler = new Scheduler({ batch, hasKeys: order_by !== null }, this.runner.pump);
    this.failures = new Failures(context);
    this.unsettled = new Unsettled(context);
    this.entryHost = {
      unsettled: this.unsettled,
      get streamSignal(): AbortSignal | null {
        return context.isStream ? context.signal : null;
      },
      takenBack: () => this.lost(),
    };
    this.thresholds = new Thresholds(max_redeliveries);
    this.handover = new Handover(context);
    this.suspects = new Suspects(this);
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
    this.channel = channel;
    const attempts = restore(options.queue, delivery);
    // A parked message starts afresh, also if an operator has moved it back with its headers.
    const failures = attempts > 0 && parkingOf(options.queue, delivery[1]).parked_at ? 0 : attempts;
    const entry = new Entry(this.entryHost, channel, delivery, arrivedAt, failures);
    // In a stop it only waits to be given back.
    if (this.ending !== null) return;
    this.suspects.examine(entry);
    if (this.context.state === 'running') this.runner.pumpInTurn();
    else this.update();
  }

  take(): Entry[] | undefined {
    if (this.holds > 0) return undefined;
    const entries = this.scheduler.take(this.runner.running === 0);
    if (entries === undefined && this.active > 0 && this.runner.running === 0) this.warnIfFull();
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
    if (this.ending !== null) return;
    const { context, scheduler, thresholds } = this;
    // Each restart charges the messages that wait in order, and no copy can clear their count.
    const isAtLimit = ({ past }: Entry): boolean =>
      (past?.charged ?? 0) >= Math.max(thresholds.max - 1, 1);
    const goesOn = context.inPlace && context.state === 'running' && this.unsettled.some(isAtLimit);
    this.ending = { startsUntil: goesOn ? now() + LAST_RUNS : -Infinity, hasLetGo: false };
    context.state = 'stopping';
    if (goesOn) {
      const last = Math.max(...[...this.unsettled.entries].filter(isAtLimit).map(({ tag }) => tag));
      scheduler.remove(({ tag }) => tag > last);
      setTimer(() => (scheduler.stop(), this.update()), LAST_RUNS, false);
    } else scheduler.finish();
    this.failures.endWaits();
    this.update();
  }

  /** Whether a pause should keep its messages, because giving them back would make them suspects. */
  get keepsInPause(): boolean {
    const { channel, unsettled, handover, thresholds } = this;
    if (channel === null || handover.mayNack(channel)) return false;
    const most = Math.max(thresholds.suspect - 1, 1);
    return unsettled.some(({ past }) => (past?.charged ?? 0) >= most);
  }

  /** Prepares for the close of the channel, once nothing is running. */
  readonly letGo = async (): Promise<void> => {
    const { context, unsettled, handover } = this;
    await this.suspects.rescueWaiting();
    const { channel } = this;
    if (channel === null) return;
    if (channel.internals.heldSingleAcks > MANY_ACKS) {
      channel.internals.releaseAcks();
      this.lastAckAt = now();
    }
    const mayHoldAcks = context.prefetch > MANY_ACKS && handover.type !== 'classic';
    const left = mayHoldAcks && !context.isStream ? this.lastAckAt + ACK_WAIT - now() : 0;
    if (left > 0) await wait(left, context.signal);
    // In a stop the acks are held back. In a pause the latest may still bring another message.
    const expectsMore = context.state !== 'stopping' && now() < this.lastAckAt + ACK_WAIT;
    if (!expectsMore && channel.internals.unsettledCount === 0) return;
    await handover.nackAll(channel, () => {
      this.scheduler.remove(() => true);
      for (const entry of unsettled.entries) unsettled.returned(entry);
    });
  };

  /** Returns the waiting messages for a pause, but none that the broker might delete for it. */
  giveBackWaiting(): void {
    const { max } = this.thresholds;
    const mayGo = ({ past }: Entry): boolean => (past?.charged ?? 0) < max;
    for (const entry of this.scheduler.remove(mayGo)) entry.giveBack();
  }

  /** The broker has taken its deliveries back. Unless it is a stream, it will deliver them again. */
  lost(): void {
    const waiting = this.context.isStream ? [] : this.scheduler.remove(() => true);
    for (const entry of waiting) entry.giveBack();
    this.update();
  }

  /** Follows every change. */
  private update(): void {
    this.runner.pump();
    this.noteIfIdle();
  }

  private noteIfIdle(): void {
    if (this.isBusy) return;
    if (this.ending?.hasLetGo === false) {
      this.ending.hasLetGo = true;
      return this.follow(this.letGo());
    }
    for (const sink of this.sinks) {
      sink.finished(0);
      if (sink.consumer.state.kind === 'ended') this.sinks.delete(sink);
    }
    if (this.context.state === 'paused') this.idleInPause();
  }

  /** Warns, once, if nothing can run because the whole window waits for retries. */
  private warnIfFull(): void {
    const { options, prefetch, state } = this.context;
    const { oldest, entries } = this.unsettled;
    if (this.hasWarned || options.order_by === null || entries.size < prefetch) return;
    if (state !== 'running' || this.failures.copies.size > 0 || !oldest?.failures) return;
    this.hasWarned = true;
    oldest.channel.internals.warn(
      'PIKA_PREFETCH_FULL',
      `Messages that wait for a retry, or behind one of their key, fill the prefetch (${prefetch}) ` +
        `of the consumer of queue '${options.queue}', so other keys wait too. Raise 'prefetch'.`,
    );
  }

  enter(entry: Entry): void {
    const { decode, schema, order_by } = this.context.options;
    if (decode ?? schema ?? order_by) inCleanContext(this.check, entry);
    else this.admit(entry);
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
  refuse(entry: Entry, error: unknown): void {
    const { options, inPlace } = this.context;
    const failure = new FailedAttempt(entry, error);
    try {
      tracing.tracer?.attempt(options.queue, [entry.delivery], () => {
        throw error;
      });
    } catch {
      // It was thrown only for the span to record it.
    }
    // A schema that throws may pass next time, but in place the message has no key to wait under.
    const isFinal = isA(error, DoNotRetry) || inPlace;
    const retry = async (): Promise<void> => {
      if (await this.failures.retryOrPark(failure)) this.check(entry);
    };
    this.follow(isFinal ? this.failures.park(failure) : retry());
  }

  /** Runs a suspect, once its crash would cost no other message anything. */
  private async runAlone(attempt: Attempt): Promise<void> {
    const { context, suspects } = this;
    const entry = attempt.first;
    const isGuilty = await suspects.prepare(entry);
    if (this.giveUpTurn(attempt)) return;
    if (isGuilty) {
      suspects.refuse(entry);
      return this.finish(attempt);
    }
    try {
      // The check may be what kills or times out, so it too has waited until now, and counts as a run.
      entry.startedAt = now();
      entry.checked ??= await checkBody(context.options, entry);
    } catch (error) {
      this.refuse(entry, error);
      return this.finish(attempt);
    } finally {
      entry.startedAt = null;
    }
    this.runner.continueWith(() => this.giveUpTurn(attempt) || this.run(attempt));
  }

  /** Ends a suspect's attempt if it is no longer wanted after a wait. Returns whether it did. */
  private giveUpTurn(attempt: Attempt): boolean {
    const mayStart = this.context.state === 'running' || now() < (this.ending?.startsUntil ?? 0);
    if (attempt.first.signal.aborted) attempt.first.giveBack();
    else if (!mayStart) this.scheduler.addFirst(attempt.entries);
    else return false;
    this.finish(attempt);
    return true;
  }

  private run(attempt: Attempt): void {
    const startedAt = now();
    for (const entry of attempt.entries) entry.startedAt = startedAt;
    this.running.add(attempt);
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
    const { counts, state } = this.context;
    this.running.delete(attempt);
    this.lastAckAt = now();
    if (state === 'paused' && this.active === 1) this.handover.makeRoom(attempt.first);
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
    const failure = new FailedAttempt(first, error);
    for (const entry of entries) entry.startedAt = null;
    // Where order matters and no key holds the later messages back, the slot does.
    const hasKey = context.options.order_by !== null && first.mode !== 'alone';
    const keepsSlot = entries.length > 1 || (context.inPlace && !hasKey);
    const handlerEnded = Promise.resolve(attempt.lateEnd).then(() => {
      this.running.delete(attempt);
      this.runner.handlerEnded(true);
      if (keepsSlot) return;
      this.runner.release();
      this.update();
    });
    let again = entries;
    if (signal.aborted) {
      // Those that were taken back with it must not run ahead of its redelivery.
      for (const entry of scheduler.remove((one) => one.signal.aborted)) entry.giveBack();
      if (!first.isOverdue) failures.report(failure, 'requeued');
    } else if (entries.length === 1 || isA(error, RetryAfter)) {
      const retries = entries.map((entry) => failures.retryOrPark(new FailedAttempt(entry, error)));
      const hasWaited = await Promise.all(retries);
      again = entries.filter((_, index) => hasWaited[index]);
    } else failures.report(failure, context.state === 'stopping' ? 'requeued' : 'split');
    await handlerEnded;

    const runsAgain = again.length > 0;
    if (signal.aborted) for (const entry of again) entry.giveBack();
    else if (runsAgain) {
      for (const entry of again) if (entry.mode === 'shared') entry.mode = 'single';
      scheduler.addFirst(again);
    }
    // A part batch must not run ahead of a message that is left for the next consumer.
    if (context.state === 'stopping' && (context.inPlace || runsAgain)) scheduler.stop();
    this.finish(attempt, keepsSlot);
  }

  private finish(attempt: Attempt, hasSlot = true): void {
    attempt.end();
    this.suspects.finished(attempt.first);
    if (hasSlot) this.runner.release();
    this.scheduler.releaseKeys(attempt.entries);
    this.active--;
    this.update();
  }

  /** Starts no handler until `step` is over. A handler might kill the process in the middle of it. */
  holdFor(step: Promise<void>): void {
    this.holds++;
    this.follow(step.finally(() => this.holds--));
  }

  /** Counts work that holds no slot, so that a drain waits for it. */
  follow(work: Promise<unknown>): void {
    this.active++;
    void work.finally(() => {
      this.lastAckAt = now();
      this.active--;
      this.update();
    });
  }
}
