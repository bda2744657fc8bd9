// What a broker and its virtual hosts offer to a test.
import { isIPv6 } from 'node:net';
import { plainObject, text } from '../../base/checks.js';
import { DEFAULT_USER, type Admin, type Permissions } from './admin.js';
import {
  takeMessages,
  waitForCount,
  waitForIdle,
  type IdleWaitKeywords,
  type QueueWaitKeywords,
  type TakenMessage,
} from './queue-waits.js';
import type { BrokerAccess } from './sharing.js';

/** A virtual host of a test broker: the default one for the broker itself, or a test's own. */
export abstract class Endpoint {
  /** The broker's address: `127.0.0.1`, unless the container engine is on another machine. */
  readonly host: string;
  /** The plain AMQP port. It stays the same across restarts. */
  readonly port: number;
  /** The URL to connect to, with the `guest` login and the virtual host. */
  readonly url: string;
  /** The TLS port, or `null` without the `tls` option. */
  readonly tls_port: number | null;
  /** The `amqps://` form of `url`, or `null` without the `tls` option. */
  readonly tls_url: string | null;
  readonly #admin: Admin;
  readonly #vhost: string;

  /** @internal */
  constructor({ details, admin }: BrokerAccess, vhost: string) {
    const { host, port, tlsPort, password } = details;
    const login = `${DEFAULT_USER}:${encodeURIComponent(password)}`;
    const url = (scheme: string, at: number): string =>
      `${scheme}://${login}@${isIPv6(host) ? `[${host}]` : host}:${at}/${encodeURIComponent(vhost)}`;
    this.host = host;
    this.port = port;
    this.url = url('amqp', port);
    this.tls_port = tlsPort;
    this.tls_url = tlsPort === null ? null : url('amqps', tlsPort);
    this.#admin = admin;
    this.#vhost = vhost;
  }

  /**
   * Adds a user with access to the virtual host of `url`. A user that exists gets the new password
   * and this access. Users belong to the whole broker. Rejects if the broker is down or a pattern is
   * not a regular expression.
   */
  async add_user(name: string, password: string, permissions: Permissions = {}): Promise<void> {
    const may = plainObject(permissions, 'permissions');
    await this.#admin.addUser(text(name, 'name'), text(password, 'password'), this.#vhost, may);
  }

  /**
   * Resolves when the queue exists and has exactly `count` messages that are ready for delivery.
   * Messages that a consumer holds unacknowledged do not count. Rejects with a `CallTimeout` that
   * says what the queue had.
   */
  wait_for_messages(queue: string, count: number, keywords?: QueueWaitKeywords): Promise<void>;
  wait_for_messages(...args: unknown[]): Promise<void> {
    return waitForCount(this.url, 'message', args);
  }

  /**
   * Resolves when the queue exists and has exactly `count` consumers. Rejects with a `CallTimeout`
   * that says what the queue had.
   */
  wait_for_consumers(queue: string, count: number, keywords?: QueueWaitKeywords): Promise<void>;
  wait_for_consumers(...args: unknown[]): Promise<void> {
    return waitForCount(this.url, 'consumer', args);
  }

  /**
   * Resolves when the queue exists, and neither it nor its `Consumer`'s holding queues have a
   * message, ready or unacked. The result is the number of parked messages. Await the confirms of
   * your publishes first. Rejects with a `CallTimeout` that says what the queues had.
   */
  wait_for_idle(queue: string, keywords?: IdleWaitKeywords): Promise<number>;
  wait_for_idle(...args: unknown[]): Promise<number> {
    return waitForIdle(this.#admin, this.#vhost, args);
  }

  /**
   * Waits until the queue has at least `count` messages, then removes and returns the first `count`.
   * Without `count`, it takes all that are there, which may be none. Rejects with a `CallTimeout`
   * that says what the queue had, and has then taken nothing.
   */
  take_messages(
    queue: string,
    count?: number,
    keywords?: QueueWaitKeywords,
  ): Promise<TakenMessage[]>;
  take_messages(queue: string, keywords: QueueWaitKeywords): Promise<TakenMessage[]>;
  take_messages(...args: unknown[]): Promise<TakenMessage[]> {
    return takeMessages(this.url, args);
  }
}

/** An empty virtual host that keeps one test's queues, exchanges and connections to itself. */
export class VirtualHost extends Endpoint {
  /** The generated name. */
  readonly name: string;
  readonly #admin: Admin;

  /** @internal */
  constructor(access: BrokerAccess, name: string) {
    super(access, name);
    this.name = name;
    this.#admin = access.admin;
  }

  /**
   * Has the broker close this virtual host's connections with 320 `CONNECTION_FORCED`. Rejects if
   * the broker is down.
   */
  close_connections(): Promise<void> {
    return this.#admin.closeConnections(this.name);
  }

  /**
   * Deletes the virtual host with all that is in it, and closes its connections. Does nothing if it
   * is gone already or the broker is down.
   */
  delete(): Promise<void> {
    return this.#admin.deleteVirtualHost(this.name);
  }

  /** Calls {@link delete} at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.delete();
  }
}
