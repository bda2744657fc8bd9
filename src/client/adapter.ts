/** A call that waits for the broker, and what each API must supply so that it can be made. */
import { CallTimeout } from '../base/exceptions.js';
import type { Bound } from '../base/keywords.js';
import type { Caller } from '../base/waiter.js';
import { notSent, outcomeUnknown } from '../protocol/publication.js';
import { markRecoverable } from '../protocol/refusals.js';
import type { SessionChannel } from '../session/channel.js';
import type { Session } from '../session/session.js';
import type { Answer, Api, Binder, Checks, Limits, WaitingSignature } from './calls.js';
import type { ConnectionDriver } from './driver.js';
import { ADD_CALLBACK } from './signatures.js';

/** All that the two APIs decide for themselves: how to wait, and when to run user code. */
export interface Adapter<A extends Api> extends Pick<
  ConnectionDriver,
  'session' | 'place' | 'keepSecret'
> {
  /** Seconds that a call waits unless it says otherwise. */
  readonly defaultTimeout: number;
  /** The same for the connection's `close()`, if that has a default of its own. */
  readonly closeTimeout: number | null;
  /** Whether a channel that is opened with these keywords has its publishes confirmed. */
  confirms(keywords: Limits & { confirm?: boolean }): boolean;
  /** Returns this API's version of a signature. */
  binderOf<C extends Checks>(signature: WaitingSignature<C>): Binder<Bound<C> & Limits>;
  /** Returns a new call, or throws if none may begin. */
  begin<T>(name: string, limits: Limits, closes?: boolean): Call<T>;
  /** Waits for the outcome of a call that has been set going. */
  wait<T>(call: Call<T>, limits: Limits, closes?: boolean): Answer<A, T>;
  /** Fails a call with an error that came before it began to wait. */
  refuse(error: unknown): Answer<A, never>;
  /** Sends the output of a call that waits for no answer. */
  send(): void;
  /** The same for an ack while other deliveries are unacked, so that their acks may join it. */
  sendAck(): void;
  /** Throws unless this API can call `callback`. */
  checkCallback(callback: unknown, name: string): void;
  /**
   * Runs one of pika's kinds of callback, at the next moment at which this API may. As in pika, the
   * blocking API drops it if the program closes `channel` first.
   */
  dispatch(callback: () => unknown, channel?: SessionChannel): void;
  /** Runs an event's listener as soon as the library's own work allows. */
  runListener(listener: () => unknown): void;
  warn(code: string, message: string): void;
}

/** Binds `args`, lets `start` set the call going, and waits. A given `channel` must be usable. */
export function perform<A extends Api, C extends Checks, T>(
  adapter: Adapter<A>,
  signature: WaitingSignature<C>,
  args: readonly unknown[],
  start: (values: Bound<C> & Limits, call: Call<T>) => void,
  channel?: SessionChannel,
): Answer<A, T> {
  try {
    const binder = adapter.binderOf(signature);
    const values = binder.bind(args);
    const call = adapter.begin<T>(binder.call, values, signature.closes);
    channel?.assertUsable();
    start(values, call);
    return adapter.wait(call, values, signature.closes);
  } catch (error) {
    return adapter.refuse(error);
  }
}

/** Returns the callback of an `add_…_callback` call. */
export function callbackOf(adapter: Adapter<Api>, args: readonly unknown[]): unknown {
  const { callback } = ADD_CALLBACK.bind(args);
  adapter.checkCallback(callback, 'callback');
  return callback;
}

/** Clears up after a call that gives up, and returns the error to fail it with. */
export type OnGiveUp = (reason: unknown, wasSent: boolean) => unknown;

/** A publish that gives up still says whether it was sent. */
export const publishOutcome: OnGiveUp = (reason, wasSent) =>
  wasSent ? outcomeUnknown(reason) : notSent(reason);

/** A user's call that waits for the broker. Each API adds what happens with its outcome. */
export abstract class Call<T> implements Caller<T> {
  done = false;
  withdraw: (() => void) | null = null;

  constructor(
    protected readonly session: Session,
    readonly name: string,
    public onGiveUp: OnGiveUp | null = null,
  ) {}

  protected abstract succeed(value: T): void;
  protected abstract fail(error: unknown): void;

  resolve(value: T): void {
    if (this.done) return;
    this.done = true;
    this.succeed(value);
  }

  reject(error: unknown): void {
    if (this.done) return;
    this.done = true;
    this.fail(this.session.deferred.report(error));
  }

  /** Answers the `close()` of a channel, or with `null` that of the connection. */
  closed(this: Call<unknown>, channel: SessionChannel | null): void {
    const error = this.done ? undefined : this.session.deferred.takeForClose(channel);
    if (error === undefined) this.resolve(undefined);
    else this.reject(error);
  }

  /** Stops waiting. The call is withdrawn if nothing of it has been sent. */
  giveUp(reason: unknown): void {
    if (this.done) return;
    const { withdraw, onGiveUp } = this;
    // Set first, so that clearing up does not answer the call.
    this.done = true;
    withdraw?.();
    this.fail(
      this.session.deferred.report(onGiveUp ? onGiveUp(reason, withdraw === null) : reason),
    );
  }

  /** Returns the error for a timeout, with what is known about why the broker has not answered. */
  timedOut(seconds: number): CallTimeout {
    const { core, isDown, lastError, blockedBy, recovery } = this.session;
    const gaveUp = `${this.name}() gave up after ${seconds} s`;
    const lock = this.withdraw === null ? null : recovery?.lock;
    const because = (why: string, cause: Error | null): CallTimeout =>
      markRecoverable(new CallTimeout(`${gaveUp}: ${why}`, cause ? { cause } : {}));
    if (isDown && lastError)
      return because(`the connection is down (${lastError.message})`, lastError);
    if (blockedBy !== null)
      return because(`${core?.where} has blocked the connection (${blockedBy})`, null);
    if (lock) return because(`a queue is still locked (${lock.message})`, lock);
    return new CallTimeout(core === null ? gaveUp : `${gaveUp} of waiting for ${core.where}`);
  }

  /** Returns the same call, as the caller for an answer that `convert` turns into its result. */
  returning<From>(convert: (value: From) => T): Caller<From> {
    return new ConvertingCaller(this, convert);
  }
}

class ConvertingCaller<From, To> implements Caller<From> {
  constructor(
    private readonly call: Caller<To>,
    private readonly convert: (value: From) => To,
  ) {}

  get done(): boolean {
    return this.call.done;
  }

  get withdraw(): (() => void) | null {
    return this.call.withdraw;
  }

  set withdraw(value: (() => void) | null) {
    this.call.withdraw = value;
  }

  resolve(value: From): void {
    if (!this.done) this.call.resolve(this.convert(value));
  }

  reject(error: Error): void {
    this.call.reject(error);
  }
}
