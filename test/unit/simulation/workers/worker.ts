// A worker program on the public promise API, written as the manual suggests.
import { Consumer, exceptions } from '../../../../src/index.js';
import type { AsyncChannel, AsyncConnection } from '../../../../src/index.js';
import type { Entry, Ledger } from './ledger.js';
import { Process, type Network } from './process.js';
import { ACK_TIMEOUT, QUEUE, RESULTS, type Scenario } from './scenario.js';

/** What a handler throws by itself. */
class HandlerError extends Error {}

export interface Surroundings {
  scenario: Scenario;
  network: Network;
  ledger: Ledger;
  /** The worker's process has ended, for this reason. */
  exited(worker: Worker, reason: string): void;
}

export class Worker extends Process {
  /** A consumer that has been handed no message may still be refused, as any first call may. */
  state: 'starting' | 'consuming' | 'draining' = 'starting';
  /** Whether a fault or an ack timeout may have taken a delivery from it. */
  isDisrupted = false;
  /** The messages that it has handled and asked to have acked. */
  readonly finished = new Set<string>();
  private connection!: AsyncConnection;
  private channel!: AsyncChannel;
  private results!: AsyncChannel;

  constructor(
    name: string,
    private readonly world: Surroundings,
  ) {
    super(name, world.network);
    this.run().then(
      () => this.consumerEnded(null),
      (error: Error) => this.consumerEnded(error),
    );
  }

  end(reason: string) {
    if (!this.isAlive) return;
    this.exit();
    this.world.exited(this, reason);
  }

  /** Shuts down as on SIGTERM. */
  async drain() {
    if (this.state !== 'consuming') return;
    this.state = 'draining';
    try {
      await this.connection.drain();
      this.end('drained');
    } catch (error) {
      if (!this.isDisrupted) this.violate(`A drain failed without a fault: ${String(error)}`);
      this.end('drain failed');
    }
  }

  /** Makes the broker close the consumer's channel, `count` times, and catches the errors. */
  async provokeChannelErrors(count: number) {
    for (let done = 0; done < count && this.state === 'consuming'; done++) {
      await this.channel.queue_declare({ queue: 'missing', passive: true }).catch(() => undefined);
      await this.sleep(this.world.network.rng(3000));
    }
  }

  private async run() {
    const { queue, queueArguments, style, concurrency, prefetch } = this.world.scenario;
    this.connection = await this.connect();
    this.connection.on('lost', (error) => {
      if (!this.history.at(-1)!.wasCut)
        this.violate(`The client ended a sound connection: ${String(error)}`);
    });
    this.results = await this.connection.channel();
    const channel = (this.channel = await this.connection.channel());
    await channel.queue_declare({ queue: QUEUE, durable: true, arguments: queueArguments });
    const subscription = {
      exclusive: queue === 'exclusive',
      arguments: queue === 'stream' ? { 'x-stream-offset': this.storedOffset() } : {},
    };
    if (style === 'Consumer') {
      const handler = async ({ body }: { body: Buffer }) => {
        await this.handle(body);
        this.finished.add(String(body));
      };
      const consumer = await Consumer.start(this.connection, QUEUE, handler, {
        ...subscription,
        ...(prefetch !== null && { prefetch }),
        ...(queue === 'single active' && { order_by: () => 'all' }),
        concurrency,
        on_error: () => undefined,
      });
      this.state = 'consuming';
      return consumer.serve_forever();
    }
    if (prefetch !== null) await channel.basic_qos({ prefetch_count: prefetch });
    if (style === 'loop') {
      for await (const [method, , body] of channel.consume(QUEUE, subscription)) {
        if (this.state === 'starting') this.state = 'consuming';
        // An error of the loop's own body is not the library's to mend.
        await this.handle(body).catch((cause: unknown) => {
          throw new HandlerError('The loop threw', { cause });
        });
        this.ack(method.delivery_tag, body);
      }
      return;
    }
    await channel.basic_consume({
      queue: QUEUE,
      ...subscription,
      concurrency,
      on_message_callback: async (_, method, _properties, body) => {
        await this.handle(body);
        this.ack(method.delivery_tag, body);
      },
      ...(style === 'on_error' && { on_error: () => undefined }),
    });
    this.state = 'consuming';
    await channel.start_consuming();
  }

  /** A stream's reader starts at the first message that no earlier process has handled. */
  private storedOffset() {
    const { network, ledger } = this.world;
    const { messages } = network.broker.queues.get(QUEUE)!;
    const first = messages.findIndex(
      (body) => !ledger.entry(body).isHandled && !ledger.deadLettered.has(body),
    );
    return first < 0 ? messages.length : first;
  }

  private async handle(body: Buffer) {
    const { network, ledger } = this.world;
    if (!this.isAlive) return this.sleep(0);
    const entry = ledger.entry(String(body));
    network.trace(`${this.name} handles ${entry.body} (${entry.behaviour})`);
    entry.attempts++;
    await this.work(entry, entry.attempts === 1);
    if (this.isAlive) ledger.handled(entry);
  }

  private async work({ behaviour, body }: Entry, isFirst: boolean) {
    const { rng } = this.world.network;
    if (behaviour === 'slow' && isFirst) {
      this.isDisrupted = true;
      await this.sleep(ACK_TIMEOUT + 2000);
    }
    if (rng(4) > 0) await this.sleep(rng(600));
    if (behaviour === 'kills') {
      this.end('killed by a message');
      await this.sleep(0);
    }
    if (behaviour === 'throws' || (behaviour === 'throws once' && isFirst)) {
      throw new HandlerError(body);
    }
    if (behaviour === 'publishes') {
      await this.results.basic_publish('', RESULTS, body).catch((error: unknown) => {
        if (!(error instanceof exceptions.NackError)) throw error;
      });
    }
  }

  private ack(tag: number, body: Buffer) {
    if (this.channel.basic_ack(tag)) this.finished.add(String(body));
  }

  private async consumerEnded(error: Error | null) {
    if (!this.isAlive || this.state === 'draining') return;
    const costlyCloses = this.history.reduce((sum, { remote }) => sum + remote.costlyCloses, 0);
    const isExpected =
      error instanceof HandlerError ||
      (this.state === 'starting' && error instanceof exceptions.AMQPError) ||
      // The guard against a loop of closes, each of which costs a message a delivery.
      (costlyCloses >= 3 && error instanceof exceptions.ChannelClosedByBroker);
    if (!isExpected) this.violate(`A consumer ended: ${error?.toString() ?? 'in silence'}`);
    await this.connection?.close({ timeout: 5 }).catch(() => undefined);
    this.end(this.state === 'starting' ? 'refused' : 'threw');
  }

  private violate(what: string) {
    if (this.isAlive) this.world.ledger.violations.push(`${what} (${this.name})`);
  }
}
