import type { Buffer } from 'node:buffer';
import { rejectionAtCallSite } from '../base/call-site.js';
import { callable } from '../base/checks.js';
import { Conditions } from '../base/conditions.js';
import { inCleanContext } from '../base/context.js';
import type { Bound } from '../base/keywords.js';
import { clearTimer, endOfTick, nextTurn, setTimer, type Timer } from '../base/timers.js';
import type { Waiter } from '../base/waiter.js';
import { publishOutcome, type Adapter, type Call } from '../client/adapter.js';
import type { Binder, Checks, Limits, WaitingSignature } from '../client/calls.js';
import { ConnectionDriver, type DriverOptions } from '../client/driver.js';
import type { CredentialsProvider } from '../parameters/credentials.js';
import type { ConnectionCore } from '../protocol/connection-core.js';
import type { Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import {
  READ_SIZE,
  type Address,
  type Transport,
  type TransportEvents,
} from '../transport/transport.js';
import { Deadlines, DEFAULT_TIMEOUT, PromisedCall } from './deadlines.js';
import { ErrorRoute } from './error-route.js';
import { Pumping } from './pumping.js';
import { lastPublish, ReadCoalescing } from './read-coalescing.js';
import { Work } from './work.js';

/** Milliseconds for which the library's loops run before they let the event loop have a turn. */
const TURN_LENGTH = 5;

/** Milliseconds between readings of the clock, below which publishes are in a tight loop. */
const TIGHT_LOOP = 0.05;

/** Confirmed publishes go out before the end of their tick once they are this old, and this large. */
const EARLY_WRITE = { milliseconds: 0.1, bytes: 4096 };

export const DONE = Promise.resolve();

/** Waits with promises, runs user code from the event loop, and gathers output into few writes. */
export class AsyncAdapter extends ConnectionDriver implements Adapter<'promise'> {
  readonly defaultTimeout = DEFAULT_TIMEOUT;
  readonly closeTimeout = null;
  /** How many consumers have nothing to do. Their next message may be behind another's backlog. */
  idleConsumers = 0;
  readonly work = new Work();
  /** Checked at the end of each tick in which something has happened on the connection. */
  readonly afterTick = new Conditions();
  readonly pumping: Pumping = new Pumping(this.work, {
    failed: (error) => this.errors.callbackFailed(error),
    warn: (code, message) => this.warn(code, message),
  });
  readonly errors: ErrorRoute = new ErrorRoute(this.session, this.pumping);
  private readonly deadlines = new Deadlines(this.session, () => this.send());
  private readonly coalescing = new ReadCoalescing(this.session);
  private flushIsPlanned = false;
  private acksArePlanned = false;
  /** When the first confirmed publish since the last write was made. */
  private unwrittenSince = Infinity;
  /** The clock as a publish last read it, and how many more publishes may use that reading. */
  private publishTime = -Infinity;
  private publishTimeUses = 0;
  private timer: Timer | undefined = undefined;
  private timerAt = Infinity;
  private turnEnds = -Infinity;
  private turnIsTimed = false;

  constructor(options: DriverOptions) {
    super(options, { recovers: true, pingsAfterStall: true });
  }

  confirms({ confirm }: Limits & { confirm?: boolean }): boolean {
    return confirm === true;
  }

  binderOf<C extends Checks>(signature: WaitingSignature<C>): Binder<Bound<C> & Limits> {
    return signature.promise;
  }

  begin<T>(name: string, { signal }: Limits): Call<T> {
    signal?.throwIfAborted();
    return new PromisedCall<T>(this.session, name);
  }

  wait<T>(call: Call<T>, { timeout, signal = null }: Limits): Promise<T> {
    return this.follow(call as PromisedCall<T>, timeout, signal);
  }

  /** Makes a call whose arguments are checked already. What `start` throws is thrown. */
  call<T>(name: string, limits: Limits, start: (call: Call<T>) => void): Promise<T> {
    const call = this.begin<T>(name, limits);
    start(call);
    return this.wait(call, limits);
  }

  publish(
    channel: SessionChannel,
    publication: Publication,
    timeout: number | null,
    signal: AbortSignal | null,
  ): Promise<void> {
    const now = this.nowForPublish();
    signal?.throwIfAborted();
    channel.assertUsable();
    if (now > this.timerAt) this.session.checkForStall(now);
    const isSent = channel.publisher.tryUnconfirmed(publication);
    this.send();
    if (isSent && !this.turnIsOver(now)) return DONE;
    return this.waitForPublish(channel, isSent ? null : publication, timeout, signal, now);
  }

  refuse(error: unknown): Promise<never> {
    return rejectionAtCallSite(error);
  }

  send(): void {
    if (this.flushIsPlanned) return;
    this.flushIsPlanned = true;
    endOfTick(this.endTick);
  }

  /**
   * Handlers that end in separate callbacks of one turn share a write, and mostly a frame. Measured:
   * with 50 handlers at a time, a message of 1 KB takes 24 µs, not 30.
   */
  sendAck(): void {
    if (this.flushIsPlanned || this.acksArePlanned) return;
    this.acksArePlanned = true;
    nextTurn(this.writeAcks);
  }

  checkCallback(callback: unknown, name: string): void {
    callable(callback, name);
  }

  /** What `callback` throws goes to a pumping call, or else is an unhandled rejection. */
  dispatch(callback: () => unknown): void {
    void this.pumping.run(callback);
  }

  runListener(listener: () => unknown): void {
    void runSoon(listener);
  }

  warn(code: string, message: string): void {
    this.runListener(() => this.platform.warn(code, message));
  }

  /**
   * Whether a loop has run for so long that it should wait for {@link nextTurn}. Promises that are
   * ready at once would otherwise keep acks, heartbeats and signals waiting to the very end.
   */
  turnIsOver(now = this.now()): boolean {
    if (now <= this.turnEnds) return false;
    if (this.turnIsTimed) return true;
    this.turnIsTimed = true;
    this.turnEnds = now + TURN_LENGTH;
    nextTurn(this.endTurn);
    return false;
  }

  nextTurn(): Promise<void> {
    return new Promise((resolve) => nextTurn(resolve));
  }

  /** Decides anew whether to slow reading, after a backlog has shrunk or a consumer has run dry. */
  repace(): void {
    this.pace(this.deadlines.waiting > 0 || this.idleConsumers > 0);
  }

  protected openTransport(address: Address, events: TransportEvents): Transport {
    return this.platform.transportFor(this.place)(address, events);
  }

  protected ask(provider: CredentialsProvider, waiter: Waiter<unknown>): void {
    void runSoon(provider)
      .then(
        (answer) => waiter.resolve(answer),
        (error: unknown) => waiter.reject(error as Error),
      )
      .finally(() => this.send());
  }

  protected afterEvent(): void {
    // At once, so that no timer is left when `close()` resolves.
    if (this.session.isClosed) this.setTimer();
    this.send();
  }

  protected override receive(core: ConnectionCore, chunk: Buffer, now: number): void {
    const pause = this.coalescing.pauseAfter(chunk.length, now);
    if (pause > 0) this.transport?.pauseReading?.(pause);
    // After a full read, Node reads again in the same turn. One write at its end answers them all.
    if (chunk.length >= READ_SIZE && !this.flushIsPlanned) {
      this.flushIsPlanned = true;
      nextTurn(this.endTick);
    }
    if (this.flushIsPlanned) {
      super.receive(core, chunk, now);
      return;
    }
    // Ending the tick here saves a callback for each read. The flag stops `send` from planning one.
    this.flushIsPlanned = true;
    core.receive(chunk, now);
    this.endTick();
  }

  /**
   * Lets the broker work on some publishes while the program makes the next. Otherwise each side
   * idles while the other works. Measured: 50 loops publish 26,000 messages of 1 KB a second, not
   * 22,000, for 5% more CPU.
   */
  private writeEarly(now: number): void {
    this.unwrittenSince = Math.min(this.unwrittenSince, now);
    if (now - this.unwrittenSince < EARLY_WRITE.milliseconds) return;
    if ((this.session.core?.outbox.buffered ?? 0) < EARLY_WRITE.bytes) return;
    this.flush();
    this.unwrittenSince = now;
  }

  /** In a tight loop, eight publishes share a reading. Measured: a small one takes 0.35 µs, not 0.41. */
  private nowForPublish(): number {
    if (this.flushIsPlanned && this.publishTimeUses-- > 0) return this.publishTime;
    const now = this.now();
    this.publishTimeUses = now - this.publishTime < TIGHT_LOOP ? 7 : 0;
    return (this.publishTime = lastPublish.at = now);
  }

  /**
   * Publishes `unsent` and waits for its outcome, or with `null` just waits for the next turn. Both
   * are here, or the first full socket would make V8 discard the compiled {@link publish}.
   */
  private waitForPublish(
    channel: SessionChannel,
    unsent: Publication | null,
    timeout: number | null,
    signal: AbortSignal | null,
    now: number,
  ): Promise<void> {
    if (unsent === null) return this.nextTurn();
    const call = new PromisedCall<undefined>(this.session, 'basic_publish', publishOutcome);
    channel.publisher.publish(unsent, call);
    this.writeEarly(now);
    return this.follow(call, timeout, signal);
  }

  private follow<T>(
    call: PromisedCall<T>,
    timeout: number | null,
    signal: AbortSignal | null,
  ): Promise<T> {
    call.limit(this.deadlines, timeout, signal);
    this.send();
    return call.promise;
  }

  private readonly writeAcks = (): void => {
    this.acksArePlanned = false;
    this.send();
  };

  private readonly endTurn = (): void => {
    this.turnIsTimed = false;
  };

  private readonly endTick = (): void => {
    this.flush();
    this.flushIsPlanned = false;
    this.unwrittenSince = Infinity;
    this.deadlines.startClocks();
    this.repace();
    this.setTimer();
    this.afterTick.check();
  };

  /** A timer that is set too early is left to fire: that is cheaper than moving it for each call. */
  private setTimer(): void {
    const at = Math.min(this.session.deadline, this.deadlines.next);
    if (at >= this.timerAt && !this.session.isClosed) return;
    clearTimer(this.timer);
    this.timerAt = at;
    if (at !== Infinity) this.timer = setTimer(this.timerFired, at - this.now());
  }

  /** After a stall, the answer may be waiting in the socket, so reading comes before giving up. */
  private readonly timerFired = (): void => {
    nextTurn(() => {
      const now = this.now();
      clearTimer(this.timer);
      this.timerAt = Infinity;
      this.tick(now);
      this.deadlines.expire(now);
      this.send();
    });
  };
}

/** Runs user code once the library's current work is done, in an async context of its own. */
export function runSoon(userCode: () => unknown): Promise<unknown> {
  return DONE.then(() => inCleanContext(userCode));
}
