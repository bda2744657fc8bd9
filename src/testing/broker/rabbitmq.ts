import { randomUUID } from 'node:crypto';
import { adminOf, readVersion } from './admin.js';
import { Endpoint, VirtualHost } from './endpoint.js';
import type { BrokerNode } from './node.js';
import { share, type BrokerAccess } from './sharing.js';

/**
 * A throwaway broker, from {@link startRabbitMQ} or {@link attachRabbitMQ}. It does not keep the
 * process alive. It is removed when the process that started it ends, however that happens.
 */
export class RabbitMQ extends Endpoint {
  /** RabbitMQ's version, such as `'4.2.5'`. */
  readonly version: string;
  /** Where the broker runs. */
  readonly runtime: 'container' | 'local';
  readonly #access: BrokerAccess;

  /** @internal */
  constructor(access: BrokerAccess) {
    super(access, '/');
    this.version = access.details.version;
    this.runtime = access.details.runtime;
    this.#access = access;
  }

  /**
   * Boots a node for the first time, and removes it if that fails.
   * @internal
   */
  static async boot(node: BrokerNode): Promise<RabbitMQ> {
    const admin = adminOf(node);
    try {
      await admin.start();
      const { host, port, tlsPort, password, runtime } = node;
      const version = await readVersion(node);
      return new RabbitMQ(await share({ host, port, tlsPort, password, version, runtime }, admin));
    } catch (error) {
      await admin.remove();
      throw error;
    }
  }

  /**
   * Text that lets another process on this machine use the broker: pass it through an environment
   * variable to {@link attachRabbitMQ}.
   */
  get handle(): string {
    return this.#access.handle;
  }

  /** Makes an empty virtual host that `guest` may use. Rejects if the broker is down. */
  async create_vhost(): Promise<VirtualHost> {
    const name = `test-${randomUUID()}`;
    await this.#access.admin.addVirtualHost(name);
    return new VirtualHost(this.#access, name);
  }

  /**
   * Has the broker close connections with 320 `CONNECTION_FORCED`. Rejects if the broker is down.
   *
   * @param vhost - Only this virtual host's connections. By default all.
   */
  close_connections(vhost?: string): Promise<void> {
    return this.#access.admin.closeConnections(vhost ?? null);
  }

  /**
   * Raises or clears the memory alarm, under which the broker blocks each connection that publishes.
   * Resolves once the alarm has changed; a restart clears it. Rejects if the broker is down.
   */
  set_memory_alarm(on: boolean): Promise<void> {
    return this.#access.admin.setMemoryAlarm(on);
  }

  /**
   * Runs `rabbitmqctl` with these arguments, through no shell, and resolves to what it printed.
   * Rejects with its message if it fails.
   */
  ctl(...args: string[]): Promise<string> {
    return this.#access.admin.ctl(args);
  }

  /**
   * Shuts the broker down in good order, closing its connections with 320, and starts it again on
   * the same ports with its durable data.
   */
  async restart(): Promise<void> {
    await this.#access.admin.halt('SIGTERM');
    await this.start();
  }

  /** Ends the broker with SIGKILL, as a crash would. Its data stays for {@link start}. */
  kill(): Promise<void> {
    return this.#access.admin.halt('SIGKILL');
  }

  /**
   * Starts the broker again after {@link kill}, and resolves when it takes connections. Rejects with
   * the end of its log if it does not come up, and after {@link stop}.
   */
  start(): Promise<void> {
    return this.#access.admin.start();
  }

  /**
   * Ends the broker for good and removes its data. May be called again. It does nothing on a broker
   * from {@link attachRabbitMQ}, which other workers may still be using.
   */
  stop(): Promise<void> {
    return this.#access.admin.remove();
  }

  /** Calls {@link stop} at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}
