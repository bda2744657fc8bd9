// One run: a publisher and supervised workers, first under faults and then left in peace.
import assert from 'node:assert/strict';
import { exceptions } from '../../../../src/index.js';
import { pick, seededRng, type Rng } from '../../../support/fuzz/index.js';
import { ABSENCES, ModelBroker, type Requeue } from '../model-broker.js';
import { clock } from './clock.js';
import { Ledger } from './ledger.js';
import { Operator } from './operator.js';
import { Network, Process } from './process.js';
import { ACK_TIMEOUT, chooseScenario, DEAD_QUEUE, QUEUE, RESULTS } from './scenario.js';
import type { Scenario } from './scenario.js';
import { Worker, type Surroundings } from './worker.js';

/** Milliseconds after the last fault within which every message must be settled. */
const PATIENCE = 1_200_000;

export const FAULTS = [
  ...['reset', 'half-open', 'silence', 'forced close', 'outage'],
  ...['kill', 'drain', 'channel errors', 'cancel'],
  ...['queue down', 'logins refused', 'channel limit', 'alarm'],
] as const;

/** Runs one seed, and throws if a guarantee is broken. Returns the names of what happened in it. */
export async function simulate(
  seed: number,
  log: (line: string) => void = () => undefined,
  choose = chooseScenario,
) {
  const rng = seededRng(Math.imul(seed, 0x2545f491));
  const { random } = Math;
  clock.reset();
  // The library's back-off has jitter.
  Math.random = () => rng(1000) / 1000;
  const run = new Run(choose(rng), rng, (line) => log(`${clock.now} ${line}`));
  try {
    await run.finish();
    return run.happened;
  } finally {
    run.stop();
    Math.random = random;
  }
}

class Run implements Surroundings {
  readonly happened = new Set<string>();
  readonly network: Network;
  readonly ledger: Ledger;
  private readonly broker = new ModelBroker();
  private readonly publisher: Process;
  private readonly operator: Operator;
  private readonly workers = new Set<Worker>();
  private started = 0;
  private needlessCharges = 0;
  private failure: { error: unknown } | null = null;

  constructor(
    readonly scenario: Scenario,
    private readonly rng: Rng,
    private readonly trace: (line: string) => void,
  ) {
    const { broker } = this;
    trace(JSON.stringify(scenario));
    broker.version = scenario.version;
    broker.ackTimeout = ACK_TIMEOUT;
    broker.deliversLate = true;
    broker.namesDeliveries = false;
    broker.onRequeue = (requeue, counts) => this.requeued(requeue, counts);
    broker.declareQueue(QUEUE, null, false, scenario.queueArguments);
    broker.declareQueue(RESULTS, null, false);
    if (scenario.style !== 'Consumer') broker.declareQueue(DEAD_QUEUE, null, false);
    this.network = new Network(broker, rng, trace);
    this.ledger = new Ledger(scenario, broker);
    this.operator = new Operator(this);
    this.publisher = new Process('publisher', this.network);
  }

  async finish() {
    const { ledger } = this;
    let isOver = false;
    void this.tick();
    for (let count = 0; count < this.scenario.workerCount; count++) this.startWorker();
    Promise.all([this.publish(), this.inflictFaults(), this.restartOften()])
      .then(() => this.settle())
      .then(
        () => (isOver = true),
        (error: unknown) => (this.failure = { error }),
      );
    await clock.runUntil(() => isOver || this.failure !== null || ledger.violations.length > 0);
    if (this.failure) throw this.failure.error;
    if (ledger.violations.length > 0) assert.fail(ledger.violations[0]);
    assert(this.areSubscribed() || !this.isSettled(), 'A consumer is not subscribed at the end');
    ledger.check(this.unacked());
    if (ledger.deadLettered.size > 0) this.happened.add('dead-lettered');
  }

  stop() {
    this.broker.onRequeue = () => undefined;
    for (const process of [this.publisher, ...this.workers]) process.exit();
  }

  /** Starts another, as a supervisor does. */
  exited(worker: Worker, reason: string) {
    this.trace(`${worker.name} exits: ${reason}`);
    this.happened.add(reason);
    this.ledger.disruptions++;
    this.ledger.isOrderAtRisk ||= worker.links.length > 0;
    this.workers.delete(worker);
    clock.after(100 + this.rng(1000), () => this.startWorker());
  }

  private startWorker() {
    this.workers.add(new Worker(`worker${++this.started}`, this));
  }

  private async tick() {
    for (;;) {
      await this.publisher.sleep(1000);
      const held = this.unacked().length;
      this.network.tick();
      this.operator.tick();
      const timedOut = held - this.unacked().length;
      if (timedOut > 0) this.happened.add('ack timeout');
      this.ledger.disruptions += timedOut;
    }
  }

  /** Publishes one at a time, and never twice, so that the queue has the messages in order. */
  private async publish() {
    const { publisher, rng } = this;
    const channel = await (await publisher.connect()).channel();
    const pause = pick([1, 100, 1000], rng);
    const { operator } = this.scenario;
    if (operator === 'no spare channel' || operator === 'one spare channel') {
      while (!this.areSubscribed()) await publisher.sleep(100);
      this.operator.limitChannels(Number(operator === 'one spare channel'));
    }
    for (const entry of this.ledger.entries.values()) {
      try {
        await channel.basic_publish('', QUEUE, entry.body);
        entry.isConfirmed = true;
      } catch (error) {
        const { NackError, PublishNotSent, PublishOutcomeUnknown } = exceptions;
        const outcomes = [NackError, PublishNotSent, PublishOutcomeUnknown];
        if (!outcomes.some((outcome) => error instanceof outcome)) throw error;
      }
      await publisher.sleep(rng(pause));
    }
  }

  /** Drains each worker soon after its start, as a run of deployments does. */
  private async restartOften() {
    for (let left = this.scenario.counting?.restarts ?? 0; left > 0; left--) {
      await clock.sleep(1200);
      this.happened.add('restart');
      for (const worker of this.workers) void worker.drain();
    }
  }

  /** One fault at a time, so that none lasts longer than the library is meant to wait. */
  private async inflictFaults() {
    const { rng } = this;
    const { operator, version } = this.scenario;
    // A fault would excuse the lost connection that a limit's scenario looks for. On 3.10 a new holding
    // queue can keep its first copy for 10 s, and only a live worker renews it for that long.
    if (operator && (operator !== 'expires' || version === '3.10.8')) return;
    await clock.sleep(100);
    for (let count = rng(8); count > 0; count--) {
      await clock.sleep(rng(pick([50, 3000], rng)));
      const worker = pick([...this.workers], rng) as Worker | undefined;
      if (!worker) continue;
      const fault = pick(FAULTS, rng);
      this.trace(`fault: ${fault}, ${worker.name}`);
      this.happened.add(fault);
      if (fault !== 'drain') for (const each of this.workers) each.isDisrupted = true;
      this.ledger.disruptions += fault === 'channel errors' ? 4 : 1;
      await this.inflict(fault, worker);
      this.network.wake();
    }
  }

  private async inflict(fault: (typeof FAULTS)[number], worker: Worker) {
    const { broker, network, rng } = this;
    const queue = broker.queues.get(QUEUE)!;
    const { links } = rng(4) === 0 ? this.publisher : worker;
    const cancelAll = () => {
      for (const consumer of [...queue.consumers]) consumer.channel.cancel(consumer);
      const channels = [...network.links].flatMap(({ remote }) => [...remote.channels.values()]);
      if (queue.type === 'classic') for (const channel of channels) channel.queueRestarted(queue);
      network.wake();
    };
    const resetAll = () => [...network.links].forEach((link) => link.reset());
    /** Sets a condition of the broker for up to `longest` milliseconds. */
    const last = async (longest: number, set: (on: boolean) => void, begin = resetAll) => {
      set(true);
      begin();
      await clock.sleep(rng(longest));
      set(false);
      for (const each of this.workers) each.isDisrupted = true;
    };

    switch (fault) {
      case 'reset':
        return links.forEach((link) => link.reset());
      case 'silence':
        return links.forEach((link) => link.silence());
      case 'half-open':
        links.forEach((link) => link.silence());
        return links.forEach((link) => link.reset());
      case 'forced close':
        return links.forEach((link) => link.remote.forceClose());
      case 'outage':
        return last(10_000, (on) => (network.isDown = on));
      case 'kill':
        return worker.end('killed');
      case 'drain':
        return void worker.drain();
      case 'channel errors':
        return void worker.provokeChannelErrors(1 + rng(4));
      case 'cancel':
        return cancelAll();
      case 'queue down':
        broker.absence = pick(ABSENCES, rng);
        return last(10_000, (on) => (queue.isDown = on), pick([cancelAll, resetAll], rng));
      case 'logins refused':
        return last(10_000, (on) => (broker.trouble.loginsRefused = on));
      case 'channel limit':
        return last(5000, (on) => (broker.trouble.channelLimit = on));
      case 'alarm':
        // Often longer than a publish's timeout.
        return last(
          90_000,
          (on) => (broker.trouble.alarm = on),
          () => undefined,
        );
    }
  }

  private requeued(requeue: Requeue, counts: boolean) {
    const { message, connection, cause } = requeue;
    this.trace(`requeue ${message.body}: ${cause}${counts ? ', counted' : ''}`);
    if (counts) this.ledger.charged(requeue);
    const worker = [...this.workers].find(({ links }) =>
      links.some((l) => l.remote === connection),
    );
    const isPeaceful =
      worker?.isAlive && !worker.isDisrupted && !worker.history.some((l) => l.wasCut);
    const { counting, isUndeclared } = this.scenario;
    // An ordered queue that may have a single active consumer cannot always be nacked.
    const mayNack = this.broker.is43 && counting && !(counting.keys && isUndeclared);
    const isNeedless = counts && isPeaceful && mayNack;
    // A message that is published just as an idle consumer's channel closes is charged.
    if (isNeedless && ++this.needlessCharges > 2) {
      this.ledger.violations.push(`A pause or a drain charged ${message.body} (${worker.name})`);
    }
    // The broker may nack a copy that it has taken, and then the original has been handled too.
    const mayBeTwin = message.properties.headers?.['x-pika-redeliveries'] !== undefined;
    const wasFinished = worker?.finished.has(message.body) && !mayBeTwin;
    if (worker?.state === 'draining' && !worker.isDisrupted && wasFinished) {
      this.ledger.violations.push(`A drain dropped an ack: ${message.body} (${worker.name})`);
    }
  }

  private async settle() {
    const deadline = clock.now + PATIENCE;
    // Twice in a row, so that what the last fault set going has had time to go wrong.
    for (let quiet = 0; quiet < 2 && clock.now < deadline;) {
      await clock.sleep(7000);
      quiet = this.isSettled() && this.areSubscribed() ? quiet + 1 : 0;
    }
  }

  private isSettled() {
    const { outstanding, queued } = this.ledger;
    return outstanding.length + queued.length + this.unacked().length === 0;
  }

  private areSubscribed() {
    const { workerCount, consumerCount } = this.scenario;
    const subscribed = [...this.workers]
      .flatMap(channelsOf)
      .filter(({ consumers }) => consumers.size > 0);
    return subscribed.length === workerCount * consumerCount;
  }

  private heldBy(worker: Worker) {
    const held = channelsOf(worker).flatMap(({ unacked }) => [...unacked.values()]);
    return held.filter(({ isStale }) => !isStale).map(({ message }) => message.body);
  }

  private unacked() {
    return [...this.workers].flatMap((worker) => this.heldBy(worker));
  }
}

function channelsOf({ links }: Process) {
  return links.flatMap(({ remote }) => [...remote.channels.values()]);
}
