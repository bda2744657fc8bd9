import { callable, nullable, optional, seconds, wrongType } from '../base/checks.js';
import { ConnectionOpenAborted } from '../base/exceptions.js';
import { isPlainObject, Signature } from '../base/keywords.js';
import { withUnboundHint } from '../base/unbound-method.js';
import { BaseConnection } from '../client/base-connection.js';
import { nodePlatform } from '../client/node-platform.js';
import {
  resolveTarget,
  type ConnectionKeywords,
  type ConnectionTarget,
} from '../parameters/resolve.js';
import { Appointment } from '../recovery/agenda.js';
import type { SessionChannel } from '../recovery/session-channel.js';
import { BlockingChannel } from './blocking-channel.js';
import { BlockingLink } from './blocking-link.js';
import { closeAtExit } from './exit-hook.js';
import { watchNow } from './signals.js';
import { keepOutputFlowing, runCallback } from './user-code.js';

declare const timerId: unique symbol;

/** Stands for a timer from `call_later`. */
export interface TimerId {
  /** @hidden */
  readonly [timerId]: true;
}

const PROCESS_DATA_EVENTS = new Signature('process_data_events', {
  time_limit: optional(nullable(seconds), 0),
});
const SLEEP = new Signature('sleep', { duration: seconds });
const CALL_LATER = new Signature('call_later', { delay: seconds, callback: callable });
const REMOVE_TIMEOUT = new Signature('remove_timeout', {
  timeout_id(value: unknown, name: string): Appointment {
    if (!(value instanceof Appointment)) throw wrongType(name, 'what call_later() gave', value);
    return value;
  },
});

/**
 * pika's `BlockingConnection`. Its calls block the thread until they are done, so nothing else on
 * that thread runs meanwhile: no timers, no promises, no servers. A worker thread keeps the
 * heartbeats going. A connection that the program leaves open is flushed and closed at exit.
 */
export class BlockingConnection
  extends BaseConnection<'blocking', BlockingChannel>
  implements Disposable
{
  readonly #link: BlockingLink;

  /**
   * Connects. `parameters` is a URL, parameters, or a list of either to try in order; `keywords`
   * override them. Throws `AMQPConnectionError` if no broker answers, `ProbableAuthenticationError`
   * for a refused login, and `ProbableAccessDeniedError` for a refused virtual host.
   */
  constructor(parameters?: ConnectionTarget, keywords?: ConnectionKeywords);
  constructor(keywords: { parameters?: ConnectionTarget } & ConnectionKeywords);
  constructor(first?: unknown, second?: ConnectionKeywords) {
    super();
    const { parameters, ...keywords } = isPlainObject(first) ? first : { parameters: first };
    const hosts = resolveTarget(parameters, { ...keywords, ...second, io_thread: true });
    const link = new BlockingLink(hosts, nodePlatform, false, this, (event) => {
      this.announce(event);
      if (event.type !== 'closed') return;
      link.dispatcher.clear();
      // A loss that nobody has heard of yet is still reported at exit.
      if (link.publishedUnconfirmed) loss = event.error;
      if (loss === null) forget?.();
    });
    this.#link = link;
    let loss: Error | null = null;
    let forget: (() => void) | undefined = undefined;
    keepOutputFlowing();
    try {
      for (const { credentials } of hosts) {
        if (typeof credentials === 'function') link.checkCallback(credentials, 'credentials');
      }
      link.wait<undefined>('connect', null, null, (caller) => link.session.connect(caller));
    } catch (error) {
      link.session.abort(new ConnectionOpenAborted('Connecting was interrupted'));
      link.refuse(error);
    }
    watchNow();
    forget = closeAtExit({
      close: () => this.close(),
      hasUnconfirmedPublishes: () => link.publishedUnconfirmed,
      isKnownLost: () => loss !== null && !link.session.unreported.has(loss),
    });
  }

  /** @internal */
  protected get link(): BlockingLink {
    return this.#link;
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
      this.link.dispatcher.assertOutsideCallback('process_data_events(null)');
    this.#pump((ranCallback) => ranCallback, time_limit ?? Infinity);
  }

  /** Runs callbacks for `duration` seconds. It throws as {@link process_data_events} does. */
  sleep(duration: number): void;
  sleep(keywords: { duration: number }): void;
  sleep(...args: unknown[]): void {
    this.#pump(() => false, SLEEP.bind(args).duration);
  }

  /** Has `callback` run once, by the first pumping call after `delay` seconds. */
  call_later(delay: number, callback: () => unknown): TimerId;
  call_later(delay: number, keywords: { callback: () => unknown }): TimerId;
  call_later(keywords: { delay: number; callback: () => unknown }): TimerId;
  call_later(...args: unknown[]): unknown {
    const { link } = this;
    const { delay, callback } = CALL_LATER.bind(args);
    link.checkCallback(callback, 'callback');
    return link.dispatcher.timers.plan(link.now() + delay * 1000, () => {
      try {
        runCallback(callback);
      } catch (error) {
        throw withUnboundHint(error, callback);
      }
    });
  }

  /** Takes back a timer from {@link call_later}. Harmless if it has run. */
  remove_timeout(timeout_id: TimerId | { timeout_id: TimerId }): void;
  remove_timeout(...args: unknown[]): void {
    this.link.dispatcher.timers.cancel(REMOVE_TIMEOUT.bind(args).timeout_id);
  }

  /**
   * Has `callback` run by the next pumping call. JavaScript's threads share no objects, so this is
   * `call_later(0, callback)`. Throws `ConnectionWrongStateError` if the connection is closed.
   */
  add_callback_threadsafe(callback: (() => unknown) | { callback: () => unknown }): void;
  add_callback_threadsafe(...args: unknown[]): void {
    const callback = this.link.callbackOf(args) as () => unknown;
    this.link.session.assertOpen();
    this.call_later(0, callback);
  }

  /** Closes the connection at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  /** @internal */
  protected wrap(channel: SessionChannel): BlockingChannel {
    return new BlockingChannel(this, this.link, channel);
  }

  #pump(isOver: (ranCallback: boolean) => boolean, duration: number): void {
    const { link } = this;
    try {
      link.session.assertOpen();
      link.dispatcher.pump(isOver, link.now() + duration * 1000);
    } catch (error) {
      link.refuse(error);
    }
  }
}
