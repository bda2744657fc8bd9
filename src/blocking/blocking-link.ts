import { atCallSite } from '../base/call-site.js';
import { inCleanContext } from '../base/context.js';
import { Fifo } from '../base/fifo.js';
import type { Waiter } from '../base/waiter.js';
import { CLOSE_CONNECTION, type Call } from '../client/call.js';
import { Performer } from '../client/performer.js';
import type { CredentialsProvider } from '../parameters/credentials.js';
import type { SessionChannel } from '../recovery/session-channel.js';
import { ThreadTransport } from '../transport/io-thread/thread-transport.js';
import type { Address, TransportEvents } from '../transport/transport.js';
import { BlockingCall } from './blocking-call.js';
import { Dispatcher } from './dispatcher.js';
import { isExiting, keepExitHookLast } from './exit-hook.js';
import { noteCall, throwIfInterrupted } from './signals.js';
import { checkSynchronous, pause, refusePromise, runCallback, WAIT_SLICE } from './user-code.js';

/** Seconds for which `close()` waits for the broker, also at exit. */
const CLOSE_TIMEOUT = 30;

/** The calls that finish before they throw `KeyboardInterrupt`. */
const CLOSES = [CLOSE_CONNECTION, 'close'];

/** Waits by blocking the thread, while the I/O thread keeps the socket and the heartbeats going. */
export class BlockingLink extends Performer<'blocking', ThreadTransport> {
  readonly api = 'blocking';
  readonly dispatcher = new Dispatcher(this);
  /** Whether anything has been published that no confirm answers for. */
  publishedUnconfirmed = false;
  private readonly news = new Fifo<() => unknown>();
  private isTelling = false;

  wait<T>(
    name: string,
    timeout: number | null,
    _signal: null,
    start: (caller: Call<T>) => void,
  ): T {
    const call = new BlockingCall<T>(this.session, name);
    const isClose = CLOSES.includes(name);
    this.catchUp();
    if (!isClose) throwIfInterrupted();
    start(call);
    this.await(
      call,
      () => call.done,
      timeout ?? (name === CLOSE_CONNECTION ? CLOSE_TIMEOUT : Infinity),
      isClose,
    );
    const result = call.result();
    if (isClose && !isExiting()) throwIfInterrupted();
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
        const isDown = session.isRecovering;
        const patience = isDown && recovery !== null ? recovery.outage_timeout : Infinity;
        const until = isDown ? Math.min(deadline, this.now() + patience * 1000) : deadline;
        const hasChanged = (): boolean => isOver() || session.isRecovering !== isDown;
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
    this.passOnNews();
  }

  /**
   * Does I/O until `isOver` or `deadline`, and gives whether it was the former. Unless the wait
   * `needsInput`, a large backlog slows reading. Ctrl+C ends the wait, except that of a close
   * which the broker is not blocking.
   */
  block(isOver: () => boolean, deadline: number, needsInput: boolean, isClose = false): boolean {
    for (;;) {
      noteCall(this.step(needsInput));
      this.passOnNews();
      if (isOver()) return true;
      const now = this.now();
      if (now >= deadline) return false;
      if (!isClose || (this.session.core?.blockedBy ?? null) !== null) throwIfInterrupted();
      const wakeAt = Math.min(deadline, this.session.deadline, now + WAIT_SLICE);
      this.flush();
      if (this.transport === null) pause(wakeAt - now);
      else this.transport.wait(wakeAt - now);
    }
  }

  refuse(error: unknown): never {
    throw atCallSite(error);
  }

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
    // The broker's word that it has blocked us may be behind a backlog.
    const needsInput = this.place.blocked_connection_timeout !== null;
    return this.block(isOver, this.now() + seconds * 1000, needsInput);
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

  tell(run: () => unknown): void {
    this.news.push(run);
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

  protected stirred(): void {
    // Every event comes from inside `step`, which goes on to write and to look at the clock.
  }

  /** Does the I/O that needs no waiting, and gives the time. */
  private step(needsInput: boolean): number {
    this.pace(needsInput);
    this.transport?.poll();
    const now = this.now();
    if (now >= this.session.deadline) this.tick(now);
    this.flush();
    return now;
  }

  private passOnNews(): void {
    if (this.news.length === 0 || this.isTelling) return;
    this.isTelling = true;
    try {
      while (this.news.length > 0)
        this.dispatcher.runAsCallback(this.news.shift() as () => unknown);
    } finally {
      this.isTelling = false;
    }
  }
}
