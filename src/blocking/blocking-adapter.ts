import { atCallSite } from '../base/call-site.js';
import { inCleanContext } from '../base/context.js';
import {
  AMQPConnectionError,
  ChannelClosed,
  PublishNotSent,
  PublishOutcomeUnknown,
} from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import type { Bound } from '../base/keywords.js';
import type { Failure, Waiter } from '../base/waiter.js';
import { Call, type Adapter } from '../client/adapter.js';
import type { Binder, Checks, Limits, WaitingSignature } from '../client/calls.js';
import { ConnectionDriver, type DriverOptions } from '../client/driver.js';
import { isExiting, keepExitHookLast } from '../client/exit-hook.js';
import type { CredentialsProvider } from '../parameters/credentials.js';
import type { SessionChannel } from '../session/channel.js';
import { ThreadTransport } from '../transport/io-thread/thread-transport.js';
import type { Address, TransportEvents } from '../transport/transport.js';
import { Dispatcher } from './dispatcher.js';
import { noteCall, throwIfInterrupted } from './signals.js';
import { checkSynchronous, pause, refusePromise, runCallback, WAIT_SLICE } from './user-code.js';

/** A call whose caller waits on its own thread. */
export class BlockingCall<T> extends Call<T> {
  private value: T | undefined;
  private failure: Failure | null = null;

  /** Returns the outcome of a call that is done, or throws it. */
  result(): T {
    if (this.failure !== null) throw this.failure.error;
    return this.value as T;
  }

  protected succeed(value: T): void {
    this.value = value;
  }

  protected fail(error: unknown): void {
    this.failure = { error: this.session.recovery === null ? asPikaRaises(error) : error };
  }
}

/** pika has no errors of its own for the outcome of a publish: it raises what ended the channel. */
function asPikaRaises(error: unknown): unknown {
  if (!(error instanceof PublishOutcomeUnknown || error instanceof PublishNotSent)) return error;
  const { cause } = error;
  return cause instanceof AMQPConnectionError || cause instanceof ChannelClosed ? cause : error;
}

/** Waits by blocking the thread, while the I/O thread keeps the socket and the heartbeats going. */
export class BlockingAdapter
  extends ConnectionDriver<ThreadTransport>
  implements Adapter<'blocking'>
{
  readonly defaultTimeout = Infinity;
  /** This holds at exit too. */
  readonly closeTimeout = 30;
  readonly dispatcher = new Dispatcher(this);
  private readonly listeners = new Fifo<() => unknown>();
  private isRunningListeners = false;

  constructor(options: DriverOptions) {
    // As with pika, a program sends nothing that it has not asked for.
    super(options, { recovers: false, pingsAfterStall: false });
  }

  /** Without confirms, a recovery would hide that messages were lost. */
  confirms(): boolean {
    return this.session.recovers;
  }

  binderOf<C extends Checks>(signature: WaitingSignature<C>): Binder<Bound<C> & Limits> {
    return signature.blocking;
  }

  /** After Ctrl+C no call begins, except a close, which throws `KeyboardInterrupt` when it is done. */
  begin<T>(name: string, _limits?: Limits, closes = false): BlockingCall<T> {
    this.catchUp();
    if (!closes) throwIfInterrupted();
    return new BlockingCall<T>(this.session, name);
  }

  wait<T>(call: Call<T>, { timeout }: Limits, closes = false): T {
    this.await(call, () => call.done, timeout ?? Infinity, closes);
    const result = (call as BlockingCall<T>).result();
    if (closes && !isExiting()) throwIfInterrupted();
    return result;
  }

  /** Blocks until `isOver`. `call` gives up after `seconds`, or when an outage lasts too long. */
  await(
    call: Pick<Call<unknown>, 'giveUp' | 'timedOut'>,
    isOver: () => boolean,
    seconds: number,
    isClose = false,
  ): void {
    const { session, recovery } = this;
    const deadline = seconds === Infinity ? Infinity : this.now() + seconds * 1000;
    try {
      while (!isOver()) {
        const { isDown } = session;
        const isOutage = isDown && session.state.kind !== 'connecting';
        const patience = isOutage && recovery !== null ? recovery.outage_timeout : Infinity;
        const until = isOutage ? Math.min(deadline, this.now() + patience * 1000) : deadline;
        const hasChanged = (): boolean => isOver() || session.isDown !== isDown;
        if (this.block(hasChanged, until, true, isClose)) continue;
        call.giveUp(call.timedOut(until === deadline ? seconds : patience));
        break;
      }
    } catch (interruption) {
      call.giveUp(interruption);
      throw interruption;
    }
    // What is left is small, or belongs to a call that gave up: neither is worth blocking for.
    this.flush();
    this.runListeners();
  }

  /**
   * Does I/O until `isOver` or `deadline`, and returns whether it was the former. Unless the wait
   * `needsInput`, a large backlog slows reading. Ctrl+C ends the wait, except that of a close
   * which the broker is not blocking.
   */
  block(isOver: () => boolean, deadline: number, needsInput: boolean, isClose = false): boolean {
    for (;;) {
      noteCall(this.step(needsInput));
      this.runListeners();
      if (isOver()) return true;
      const now = this.now();
      if (now >= deadline) return false;
      if (!isClose || this.session.blockedBy !== null) throwIfInterrupted();
      const wakeAt = Math.min(deadline, this.session.deadline, now + WAIT_SLICE);
      this.flush();
      if (this.transport === null) pause(wakeAt - now);
      else this.transport.wait(wakeAt - now);
    }
  }

  refuse(error: unknown): never {
    throw atCallSite(this.session.deferred.report(error));
  }

  /** Does the I/O that needs no waiting, as a call begins. */
  catchUp(): void {
    keepExitHookLast();
    noteCall(this.step(false));
  }

  /** Returns once the I/O thread has every byte, so that nothing waits for a later call. */
  send(seconds = Infinity): boolean {
    this.flush();
    const { core } = this.session;
    if (core === null || core.outbox.buffered === 0) return true;
    const isOver = (): boolean => this.session.core !== core || core.outbox.buffered === 0;
    // The broker's `connection.blocked` may be behind a backlog.
    const needsInput = this.place.blocked_connection_timeout !== null;
    return this.block(isOver, this.now() + seconds * 1000, needsInput);
  }

  sendAck(): void {
    this.send();
  }

  checkCallback(callback: unknown, name: string): void {
    checkSynchronous(callback, name);
  }

  dispatch(run: () => unknown, channel?: SessionChannel): void {
    this.dispatcher.add({
      run() {
        if (channel?.closedByUser) return false;
        runCallback(run);
        return true;
      },
    });
  }

  runListener(listener: () => unknown): void {
    this.listeners.push(listener);
  }

  warn(code: string, message: string): void {
    this.runListener(() => this.platform.warn(code, message));
  }

  protected openTransport(address: Address, events: TransportEvents): ThreadTransport {
    return new ThreadTransport(address, events);
  }

  protected ask(provider: CredentialsProvider, waiter: Waiter<unknown>): void {
    let answer: unknown;
    try {
      answer = refusePromise(inCleanContext(provider));
    } catch (error) {
      waiter.reject(error as Error);
      return;
    }
    waiter.resolve(answer);
  }

  protected afterEvent(): void {
    // Every event comes from inside `step`, which goes on to write and to look at the clock.
  }

  /** Does the I/O that needs no waiting, and returns the time. */
  private step(needsInput: boolean): number {
    this.pace(needsInput);
    this.transport?.poll();
    const now = this.now();
    if (now >= this.session.deadline) this.tick(now);
    this.flush();
    return now;
  }

  private runListeners(): void {
    if (this.listeners.length === 0 || this.isRunningListeners) return;
    this.isRunningListeners = true;
    try {
      while (this.listeners.length > 0)
        this.dispatcher.runAsCallback(this.listeners.shift() as () => unknown);
    } finally {
      this.isRunningListeners = false;
    }
  }
}
