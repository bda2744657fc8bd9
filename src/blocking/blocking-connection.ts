import { CallTimeout, ConnectionOpenAborted } from '../base/exceptions.js';
import { isPlainObject, ownProperties, Signature } from '../base/keywords.js';
import type { QueuedTimer } from '../base/timer-queue.js';
import {
  ConnectionWithTimers,
  PROCESS_DATA_EVENTS_CHECKS,
  SLEEP_CHECKS,
} from '../client/connection-timers.js';
import { nodePlatform } from '../client/node-platform.js';
import {
  addressArgument,
  resolveTarget,
  type ConnectionKeywords,
  type ConnectionTarget,
} from '../parameters/resolve.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionEvent } from '../session/session.js';
import { BlockingChannel } from './blocking-channel.js';
import { BlockingAdapter } from './blocking-adapter.js';
import { watchNow } from './signals.js';
import { keepOutputFlowing, runCallback } from './user-code.js';

const PROCESS_DATA_EVENTS = new Signature('process_data_events', PROCESS_DATA_EVENTS_CHECKS);
const SLEEP = new Signature('sleep', SLEEP_CHECKS);

/**
 * pika's `BlockingConnection`. Its calls block the thread until they are done, so nothing else on
 * that thread runs meanwhile: no timers, no promises, no servers. A worker thread keeps the
 * heartbeats going. A connection that the program leaves open is flushed and closed at exit.
 */
export class BlockingConnection
  extends ConnectionWithTimers<'blocking', BlockingChannel>
  implements Disposable
{
  readonly #adapter: BlockingAdapter;
  readonly #unwatchExit: (() => void) | undefined;

  /**
   * Connects. `parameters` is a URL, parameters, or a list of either to try in order; `keywords`
   * override them. Throws `AMQPConnectionError` if no broker answers, `ProbableAuthenticationError`
   * for a refused login, and `ProbableAccessDeniedError` for a refused virtual host.
   */
  constructor(parameters?: ConnectionTarget, keywords?: ConnectionKeywords);
  constructor(keywords: { parameters?: ConnectionTarget } & ConnectionKeywords);
  constructor(...args: unknown[]) {
    super();
    const [first, second] = [addressArgument(args), args[1] as ConnectionKeywords | undefined];
    const { parameters, ...keywords } = isPlainObject(first)
      ? ownProperties(first)
      : { parameters: first };
    const hosts = resolveTarget(parameters, { ...keywords, ...second, io_thread: true });
    const notify = (event: SessionEvent): void => this.#notify(event);
    const adapter = new BlockingAdapter({
      hosts,
      platform: nodePlatform,
      connection: this,
      notify,
    });
    const { session } = adapter;
    this.#adapter = adapter;
    keepOutputFlowing();
    try {
      for (const { credentials } of hosts) {
        if (typeof credentials === 'function') adapter.checkCallback(credentials, 'credentials');
      }
      const call = adapter.begin<undefined>('connect');
      session.connect(call);
      adapter.wait(call, { timeout: null });
    } catch (error) {
      session.abort(new ConnectionOpenAborted('Connecting was interrupted'));
      adapter.refuse(error);
    }
    watchNow();
    this.#unwatchExit = nodePlatform.watchExit({
      run: () => this.#closeAtExit(),
      isOver: () => adapter.hasNothingToReport,
    });
  }

  /** @internal */
  protected get adapter(): BlockingAdapter {
    return this.#adapter;
  }

  /**
   * Runs the callbacks that are due, waiting up to `time_limit` seconds for there to be one. The
   * default, 0, does not wait; `null` waits until a callback has run. Inside a callback it runs
   * none, and takes the whole time. Throws what a callback throws, the error of a connection or a
   * consumer that has been lost, and `KeyboardInterrupt` on Ctrl+C.
   */
  process_data_events(time_limit?: number | null): void;
  process_data_events(keywords: { time_limit?: number | null }): void;
  process_data_events(...args: unknown[]): void {
    const { time_limit } = PROCESS_DATA_EVENTS.bind(args);
    if (time_limit === null)
      this.adapter.dispatcher.assertOutsideCallback('process_data_events(null)');
    this.#pump((ranCallback) => ranCallback, time_limit ?? Infinity);
  }

  /** Runs callbacks for `duration` seconds. It throws as {@link process_data_events} does. */
  sleep(duration: number): void;
  sleep(keywords: { duration: number }): void;
  sleep(...args: unknown[]): void {
    this.#pump(() => false, SLEEP.bind(args).duration);
  }

  /** Closes the connection at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal */
  protected wrap(channel: SessionChannel): BlockingChannel {
    return new BlockingChannel(this, this.adapter, channel);
  }

  /** @internal */
  protected addTimer(at: number, callback: () => unknown): QueuedTimer {
    return this.adapter.dispatcher.timers.add(at, () => runCallback(callback));
  }

  /** @internal */
  protected cancelTimer(timer: QueuedTimer): void {
    this.adapter.dispatcher.timers.cancel(timer);
  }

  #notify(event: SessionEvent): void {
    this.announce(event);
    if (event.type !== 'closed') return;
    this.adapter.dispatcher.clear();
    if (this.adapter.hasNothingToReport) this.#unwatchExit?.();
  }

  /** Returns what has gone wrong, if the close fails or does not account for every publish. */
  #closeAtExit(): string | null {
    const { session } = this.adapter;
    const { unconfirmed, unanswered } = session.countUnsettledPublishes(true);
    const confirmedIfAll = session.counters.confirmed + unconfirmed;
    const mayHaveLost = unanswered > 0 || session.deferred.lossOfPublishes !== undefined;
    const lost = 'published messages may have been lost at exit.';
    try {
      this.close();
    } catch (error) {
      if (mayHaveLost || unconfirmed > 0) return `${lost} ${String(error)}`;
      if (error instanceof CallTimeout)
        return `a connection could not be closed at exit. ${String(error)}`;
    }
    return session.counters.confirmed < confirmedIfAll ? `${lost} Not all were confirmed.` : null;
  }

  #pump(isOver: (ranCallback: boolean) => boolean, duration: number): void {
    const { adapter } = this;
    try {
      adapter.session.assertOpen();
      adapter.dispatcher.pump(isOver, adapter.now() + duration * 1000);
    } catch (error) {
      adapter.refuse(error);
    }
  }
}
