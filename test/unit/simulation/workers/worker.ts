// A worker program on the public promise API, written as the manual suggests.
import { Consumer, exceptions } from '../../../../src/index.js';
import type { AsyncChannel, AsyncConnection } from '../../../../src/index.js';
import type { Entry, Ledger } from './ledger.js';
import { Process, type Network } from './process.js';
import { ACK_TIMEOUT, QUEUE, RESULTS, type Scenario } from './scenario.js';
import { Timekeeper } from './timekeeper.js';

/** No message of a `Consumer` should run more often than this, its duplicates included. */
const MOST_RUNS = 100;

/** What a handler throws by itself. */
class HandlerError extends Error {}

export interface Surroundings {
  scenario: Scenario;
  network: Network;
  ledger: Ledger;
  /** The worker's process has ended, for this reason. */
  exited(worker: Worker, reason: string): void;
  readonly happened: Set<string>;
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
  private readonly timekeeper: Timekeeper;
  private unsubscribed: number;

  constructor(
    name: string,
    private readonly world: Surroundings,
  ) {
    super(name, world.network);
    this.timekeeper = new Timekeeper(this, world.network.rng, (what) => this.violate(what));
    this.unsubscribed = world.scenario.consumerCount;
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
    const { queueArguments, consumerCount, hasTimers, isUndeclared } = this.world.scenario;
    this.connection = await this.connect();
    this.connection.on('lost', (error) => {
      if (!this.ownLink!.wasCut)
        this.violate(`The client ended a sound connection: ${String(error)}`);
    });
    this.results = await this.connection.channel();
    const channel = (this.channel = await this.connection.channel());
    if (!isUndeclared) {
      await channel.queue_declare({ queue: QUEUE, durable: true, arguments: queueArguments });
    }
    const channels = consumerCount === 1 ? [channel] : [channel, await this.connection.channel()];
    if (hasTimers) this.timekeeper.repeat(this.connection, 30);
    await Promise.race(channels.map((one) => this.consume(one)));
  }

  private async consume(channel: AsyncChannel) {
    const { queue, style, concurrency, prefetch, isRestless, counting } = this.world.scenario;
    const subscription = {
      exclusive: queue === 'exclusive',
      arguments: queue === 'stream' ? { 'x-stream-offset': this.storedOffset() } : {},
    };
    if (style === 'Consumer') {
      const pauses = { isPaused: false };
      const handler = async ({ body }: { body: Buffer }) => {
        if (pauses.isPaused) this.violate('A handler started in a pause');
        await this.timekeeper.asHandler(() => this.handle(body));
        this.finished.add(String(body));
      };
      const consumer = await Consumer.start(this.connection, QUEUE, handler, {
        ...subscription,
        ...(prefetch !== null && { prefetch }),
        ...(queue === 'single active' && { order_by: () => 'all' }),
        // The default would take most of a run's patience.
        retry: { attempts: counting ? 3 : 5 },
        ...(counting?.keys && {
          order_by: ({ body }) => Number(body.subarray(1)) % counting.keys!,
        }),
        concurrency,
        on_error: () => undefined,
      });
      this.subscribed();
      if (isRestless) void this.pauseNowAndThen(consumer, pauses);
      return consumer.serve_forever();
    }
    if (prefetch !== null) await channel.basic_qos({ prefetch_count: prefetch });
    if (style === 'loop') {
      const loop = channel.consume(QUEUE, subscription);
      let isFirst = true;
      for await (const [method, , body] of isRestless ? this.askingTwice(loop) : loop) {
        if (isFirst) this.subscribed();
        isFirst = false;
        // An error of the loop's own body is not the library's to mend.
        await this.handle(body).catch((cause: unknown) => {
          throw new HandlerError('The loop threw', { cause });
        });
        this.ack(channel, method.delivery_tag, body);
      }
      return;
    }
    await channel.basic_consume({
      queue: QUEUE,
      ...subscription,
      concurrency,
      on_message_callback: async (_, method, _properties, body) => {
        await this.timekeeper.asHandler(() => this.handle(body));
        this.ack(channel, method.delivery_tag, body);
      },
      ...(style === 'on_error' && { on_error: () => undefined }),
    });
    this.subscribed();
    await channel.start_consuming();
  }

  private subscribed() {
    if (--this.unsubscribed === 0) this.state = 'consuming';
  }

  private async pauseNowAndThen(consumer: Consumer, pauses: { isPaused: boolean }) {
    const { network, happened, scenario } = this.world;
    const count = scenario.counting?.pauses ?? 2;
    for (let left = count; left > 0; left--) {
      await this.sleep(network.rng(6000 / count));
      happened.add('pause');
      network.trace(`${this.name} pauses`);
      pauses.isPaused = true;
      consumer.pause().catch((error) => this.violate(`A pause failed: ${String(error)}`));
      await this.sleep(network.rng(2) * network.rng(2000));
      network.trace(`${this.name} resumes`);
      pauses.isPaused = false;
      // The broker may refuse, as when it has yet to miss our own exclusive consumer.
      while (await consumer.resume().catch(() => true)) await this.sleep(1000);
    }
  }

  /** Races `next()` against a timeout, and calls it again if that passes. It drops no answer. */
  private async *askingTwice<Item>(loop: AsyncIterableIterator<Item>) {
    const calls: Promise<IteratorResult<Item>>[] = [];
    for (;;) {
      const first = calls.shift() ?? loop.next();
      if (!(await Promise.race([first, this.sleep(50)]))) {
        this.world.happened.add('overlapping next()');
        calls.push(loop.next());
        calls.at(-1)!.catch(() => undefined);
      }
      const { done, value } = await first;
      if (done) return;
      yield value;
    }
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
    const { network, ledger, scenario } = this.world;
    if (!this.isAlive) return this.sleep(0);
    const entry = ledger.entry(String(body));
    network.trace(`${this.name} handles ${entry.body} (${entry.behaviour})`);
    if (++entry.attempts > MOST_RUNS && scenario.counting)
      this.violate(`${entry.body} keeps coming back`);
    await this.work(entry, entry.attempts === 1);
    if (this.isAlive) ledger.handled(entry);
  }

  private async work({ behaviour, body }: Entry, isFirst: boolean) {
    const { rng } = this.world.network;
    if (behaviour === 'always slow' || (behaviour === 'slow' && isFirst)) {
      this.isDisrupted = true;
      await this.sleep(ACK_TIMEOUT + 2000);
    }
    if (rng(4) > 0) await this.sleep(rng(600));
    if (behaviour === 'kills') {
      // A process that dies in a drain loses the acks that were held back.
      this.isDisrupted = true;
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

  private ack(channel: AsyncChannel, tag: number, body: Buffer) {
    if (channel.basic_ack(tag)) this.finished.add(String(body));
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
