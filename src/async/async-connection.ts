import { rejectionAtCallSite } from '../base/call-site.js';
import { flag, optional, plainObject } from '../base/checks.js';
import { ConnectionOpenAborted } from '../base/exceptions.js';
import { isPlainObject, ownProperties } from '../base/keywords.js';
import { nextTurn } from '../base/timers.js';
import { BaseConnection } from '../client/base-connection.js';
import { signalCheck, timeoutCheck, type WaitKeywords } from '../client/calls.js';
import type { Platform } from '../client/platform.js';
import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import { addressArgument, resolveTarget, type ConnectionKeywords } from '../parameters/resolve.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionEvent } from '../session/session.js';
import { AsyncAdapter, DONE } from './async-adapter.js';
import { AsyncChannel } from './async-channel.js';
import type { GroupHost } from './consumer-group.js';
import { drain } from './drain.js';

/** The keywords of `connect()`: any connection parameter, and those that limit the wait. */
export type ConnectKeywords = ConnectionKeywords &
  WaitKeywords & {
    /**
     * Resolves at once, and connects as recovery does, so that a service can start before its
     * broker. Calls wait for the connection within their timeout. Default `false`.
     */
    background?: boolean;
  };

/** A connection of the promise API, from `connect()`. Unless told otherwise, it recovers by itself. */
export class AsyncConnection
  extends BaseConnection<'promise', AsyncChannel>
  implements AsyncDisposable
{
  readonly #adapter: AsyncAdapter;
  readonly #consumers: GroupHost;
  readonly #unwatchExit: () => void;
  #isInBackground = false;
  /** Whether its end has stopped consumers, and only a `closed` listener has heard of that. */
  #endedConsumersQuietly = false;

  private constructor(hosts: readonly ConnectionParameters[], platform: Platform) {
    if ((platform as Partial<Platform> | undefined)?.transportFor === undefined) {
      throw new TypeError('An AsyncConnection comes from await connect(parameters), without new');
    }
    super();
    const notify = (event: SessionEvent): void => this.#notify(event);
    const adapter = (this.#adapter = new AsyncAdapter({
      hosts,
      platform,
      connection: this,
      notify,
    }));
    const { session } = adapter;
    this.#consumers = {
      groups: new Set(),
      drained: DONE,
      report: (error) => void session.deferred.report(error),
      isHeardElsewhere: (error) => {
        const isHeard = error === session.endedBy && this.listeners.has('closed');
        this.#endedConsumersQuietly ||= isHeard;
        return isHeard;
      },
    };
    this.#unwatchExit = platform.watchExit({
      run: (ranOutOfWork) => this.#checkAtExit(ranOutOfWork),
      isOver: () => adapter.hasNothingToReport,
    });
  }

  /** @internal */
  protected get adapter(): AsyncAdapter {
    return this.#adapter;
  }

  /**
   * `args` are those of `connect()`.
   * @internal
   */
  static async open(platform: Platform, ...args: unknown[]): Promise<AsyncConnection> {
    const target = addressArgument(args);
    const [place, given] = isPlainObject(target) ? [null, target] : [target, {}];
    const keywords = ownProperties({ ...given, ...plainObject(args[1] ?? {}, 'keywords') });
    const { signal, timeout, background, ...overrides } = keywords;
    const hosts = resolveTarget(place, overrides);
    // Retries that the user asked for are not cut short by the default timeout.
    const retries = hosts.length > 1 || hosts.some((host) => host.connection_attempts > 1);
    const limits = {
      timeout: timeoutCheck(timeout, 'timeout') ?? (retries ? Infinity : null),
      signal: signalCheck(signal, 'signal'),
    };
    const isInBackground = optional(flag, false)(background, 'background');
    limits.signal?.throwIfAborted();

    const connection = new AsyncConnection(hosts, platform);
    const { adapter } = connection;
    connection.#isInBackground = isInBackground;
    if (isInBackground) {
      adapter.session.connect(null);
      adapter.send();
      return connection;
    }
    await adapter
      .call<undefined>('connect', limits, (call) => {
        adapter.session.connect(call);
        call.onGiveUp = (reason): unknown => {
          adapter.session.abort(new ConnectionOpenAborted('connect() was given up'));
          return reason;
        };
      })
      .finally(() => adapter.session.isClosed && connection.#unwatchExit());
    return connection;
  }

  /**
   * Shuts down without losing work or changing its order. It starts no new callback or loop body,
   * lets the running ones finish, waits for every call and confirm (through an outage too), sends
   * the acks, and closes. After `timeout` seconds (30 by default) it closes anyway, which requeues
   * what is still unacked, and fails with `CallTimeout`. A callback must not await it, or it would
   * wait for itself.
   */
  drain(keywords?: WaitKeywords): Promise<void>;
  drain(...args: unknown[]): Promise<void> {
    const { session } = this.adapter;
    return drain(
      this.adapter,
      this.#consumers,
      {
        began: () => void (session.isOpen && this.listeners.emit('draining')),
        groups: () => this.#consumers.groups,
        channels: () => session.channels,
        close: (limits) => this.close(limits),
      },
      args,
    );
  }

  /** Closes the connection at the end of an `await using` block, once any drain is over. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#consumers.drained;
    await this.close();
  }

  /** @internal */
  protected wrap(channel: SessionChannel): AsyncChannel {
    return new AsyncChannel(this, this.adapter, this.#consumers, channel);
  }

  #notify(event: SessionEvent): void {
    const { deferred } = this.adapter.session;
    const isHeard = event.type === 'closed' && this.listeners.has('closed');
    this.announce(event);
    if (event.type !== 'closed') return;
    const { error } = event;
    if (isHeard) deferred.report(error);
    if (error === null) {
      if (this.adapter.hasNothingToReport) this.#unwatchExit();
    } else if (this.#isInBackground) {
      // A turn later, since a call that was waiting may report it.
      nextTurn(() => deferred.isPending(error) && void rejectionAtCallSite(deferred.report(error)));
    }
  }

  /** Writes the last acks and publishes. Nothing can be waited for, so it returns what is in doubt. */
  #checkAtExit(ranOutOfWork: boolean): string | null {
    const { session } = this.adapter;
    const { endedBy, deferred } = session;
    const { unconfirmed, unanswered } = session.countUnsettledPublishes(true);
    const refusal = deferred.lossOfPublishes;
    const isUnheard =
      endedBy !== null && (this.#endedConsumersQuietly || deferred.isPending(endedBy));
    for (const { deliveries } of session.channels) deliveries.release();
    this.adapter.flush();
    session.abort(new ConnectionOpenAborted('The process is exiting'));
    const lost = 'published messages may have been lost at exit.';
    if (refusal !== undefined) return `${lost} ${String(refusal)}`;
    if (unconfirmed + unanswered > 0) {
      return `${lost} The broker had not answered for ${unconfirmed + unanswered}. Await close() first.`;
    }
    const hasLostItsWork = ranOutOfWork && isUnheard && session.recovery !== null;
    return hasLostItsWork
      ? `the process is ending because recovery gave up. ${String(endedBy)}`
      : null;
  }
}
