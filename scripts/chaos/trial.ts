import { setTimeout as delay } from 'node:timers/promises';
import type { Crew, Worker } from './crew.js';
import { now } from './reports.js';
import { hitsBroker, takesNodeAway, type BrokerFault, type Fault } from './schedule.js';
import type { Findings } from './verdict.js';
import { isClassic, usesConsumer, type QueueName } from './workload.js';

/** Publishers pause above this many seconds of backlog, which keeps `events` short but not empty. */
const BACKLOG_SECONDS = 0.6;
/** No fault strikes with less. */
const LEAST_BACKLOG_SECONDS = 0.2;
/** The backlog at which the publishers of the other queues pause. */
const WORK_BACKLOG = 30;
const QUIET_SECONDS = 3;
/** A wait that lasts this long has the broker's counts checked for a stuck queue. */
const SUSPICION_SECONDS = 15;
/** The run goes on past a wait that has run out, but not past this many. */
const MOST_STALLS = 3;
/** The run goes on past an error, to show what else fails, but not past this many. */
const MOST_ERRORS = 20;
/** More than `max_redeliveries`, so that a message which is charged for each is parked. */
const PAUSES_IN_BURST = 25;

/** Whose consumers a fault can hit. Those of `events` report after they ack, so they are not ended. */
function isOpenTo(kind: Fault['kind'], queue: QueueName): boolean {
  if (kind === 'pause burst') return queue === 'payments';
  if (kind === 'pause') return usesConsumer(queue);
  // A Consumer's channel is its own.
  return kind === 'channel error' ? !usesConsumer(queue) : queue !== 'events';
}

/**
 * A classic queue is away with its node. An ordered consumer waits for what that node's connection
 * held, which a new process cannot know of, so the manual promises it no order.
 */
const mayWaitForNode = (queue: QueueName): boolean => isClassic(queue) || queue === 'payments';

export interface Plan {
  faults: readonly Fault[];
  /** How many messages to have confirmed, at least. */
  messages: number;
  rate: number;
  /** Seconds between one fault's end and the next fault, at least. */
  pause: number;
  /** Whether the next faults strike while a node is still away. */
  overlap: boolean;
  /** No fault strikes after this long, unless it is 0. */
  minutes: number;
  /** Seconds after which a wait fails the run. */
  patience: number;
  /** Resets the connections if the broker has stopped feeding a consumer. Returns whether it had. */
  freeStuckQueues(): Promise<boolean>;
  resetConnections(): void;
  inflict(fault: BrokerFault): Promise<void>;
  /** Asks the broker how many messages are ready in the queues. */
  countQueued(): Promise<number>;
  /** Empties the dead-letter queues, and returns the bodies. */
  takeDeadLetters(): Promise<string[]>;
  /** Empties the work queues, and returns the bodies. */
  takeLeftovers(): Promise<string[]>;
  onFault(fault: Fault, index: number, target: string): void;
}

/** Puts a crew through the faults, lets it empty the queues, and stops it. */
export class Trial {
  private readonly resumeTimes: number[] = [];
  private isSurging = false;
  /** A backlog that was all dead-lettered never seems to shrink, so now and then more is sent. */
  private topUpAt = 0;
  /** Resolves when the nodes that were taken away last are back. `null` if all are there. */
  private nodeIsBack: Promise<void> | null = null;
  private readonly stalls: string[] = [];

  constructor(
    private readonly crew: Crew,
    private readonly plan: Plan,
  ) {}

  async run(): Promise<Findings> {
    const { crew, resumeTimes } = this;
    const pacer = setInterval(() => this.pace(), 10);
    await this.noting(this.runFaults().finally(() => clearInterval(pacer)));
    await this.nodeIsBack;
    let stuckWorkers = await this.stop(crew.publishers);
    await this.noting(this.emptyQueues());
    await this.noting(this.collectDeadLetters());
    crew.stopSupervising();
    stuckWorkers += await this.stop(crew.consumers);
    await this.noting(this.collectLeftovers());
    const errors = [...crew.errors];
    const stall = [...new Set(this.stalls)].join('; ') || null;
    return { totals: crew.tally.totals(), stuckWorkers, errors, resumeTimes, stall };
  }

  /** Whatever goes wrong fails the run, which still goes on to its report. */
  private async noting(work: Promise<void>): Promise<void> {
    await work.catch((error: Error) => void this.stalls.push(error.message));
  }

  private backlogOf(queue: QueueName): number {
    const { publishers, tally } = this.crew;
    const own = publishers.filter((publisher) => publisher.queue === queue);
    return own.reduce((sum, { name }) => sum + tally.backlog(name), 0);
  }

  private pace(): void {
    for (const publisher of this.crew.publishers) {
      const backlog = this.backlogOf(publisher.queue);
      const hasRoom =
        publisher.queue === 'events'
          ? this.isSurging || backlog < this.plan.rate * BACKLOG_SECONDS
          : backlog < WORK_BACKLOG || now() > this.topUpAt;
      this.crew.order(publisher, hasRoom ? 'go' : 'wait');
    }
    if (now() > this.topUpAt + 20) this.topUpAt = now() + 5000;
  }

  private async runFaults(): Promise<void> {
    const { faults, messages, pause, minutes } = this.plan;
    const deadline = now() + (minutes || Infinity) * 60_000;
    const share = Math.ceil(messages / faults.length);
    let due = share;
    await this.untilAllConsume();
    for (const [index, fault] of faults.entries()) {
      if (now() > deadline) break;
      await Promise.all([this.confirm(due), delay(pause * 1000)]);
      // Counted from each fault, so that the traffic during a long one does not crowd the next.
      due = this.crew.tally.confirmed + share;
      const target = await (hitsBroker(fault)
        ? this.strikeBroker(fault)
        : this.strikeWorker(fault));
      this.plan.onFault(fault, index, target);
    }
    await this.nodeIsBack;
    await this.confirm(due);
    await this.untilAllConsume();
  }

  private async confirm(count: number): Promise<void> {
    const { tally } = this.crew;
    while (tally.confirmed < count) {
      const before = tally.confirmed;
      await this.until('a confirm', () => tally.confirmed > before);
    }
  }

  private async untilAllConsume(): Promise<void> {
    await Promise.all(this.crew.consumers.map((consumer) => this.untilConsuming(consumer)));
  }

  /** Waits for a consumer to finish one more message, which shows that it is alive. */
  private untilConsuming(worker: Worker): Promise<void> {
    const { process, handled } = worker;
    return this.until(
      `${worker.name} to handle a message`,
      () => worker.handled > (worker.process === process ? handled : 0) && worker.ending === null,
    );
  }

  /** Returns the name of the worker. */
  private async strikeWorker({ kind, worker: choice, length, moment }: Fault): Promise<string> {
    const { crew } = this;
    if (kind === 'pause burst') await this.nodeIsBack;
    const candidates = crew.consumers.filter(
      ({ queue }) => isOpenTo(kind, queue) && (this.nodeIsBack === null || !mayWaitForNode(queue)),
    );
    const worker = candidates[Math.floor(choice * candidates.length)]!;
    // First, or a restart could hide a consumer that had stopped in silence.
    await this.untilConsuming(worker);
    await delay(moment * 50);
    const { process, obeyed } = worker;
    if (kind === 'kill worker') crew.kill(worker);
    else if (kind === 'drain') crew.order(worker, 'stop');
    else if (kind === 'channel error') crew.order(worker, `channel error ${obeyed}`);
    else {
      // Only the last pause meets the next faults. A whole burst would hold its messages through
      // 20 resets, after which RabbitMQ 4 lets no message stay.
      const [times, longest] = kind === 'pause' ? [1, 1000] : [PAUSES_IN_BURST, 100];
      crew.order(worker, `pause ${times} times for ${Math.round(length * longest)} ms ${obeyed}`);
    }
    await this.until(
      `the ${kind} of ${worker.name}`,
      () => worker.process !== process || worker.obeyed > obeyed,
    );
    return worker.name;
  }

  /** Returns the name of the node. */
  private async strikeBroker(fault: BrokerFault): Promise<string> {
    const { kind } = fault;
    const { rate, overlap } = this.plan;
    const consumers = this.crew.consumers.filter(({ queue }) => queue === 'events');
    if (takesNodeAway(fault) || kind === 'alarm') await this.nodeIsBack;
    await this.until(
      'the consumers of events to be working on a backlog',
      () =>
        this.backlogOf('events') >= rate * LEAST_BACKLOG_SECONDS &&
        consumers.every(({ deliveringSince }) => deliveringSince !== null),
    );
    // Whatever the backlog, the fault is to find publishes in flight.
    this.isSurging = true;
    this.pace();
    await delay(20 + fault.moment * 60);
    const struck = now();
    const healed = this.noting(this.plan.inflict(fault));
    if (takesNodeAway(fault)) this.nodeIsBack = healed.then(() => void (this.nodeIsBack = null));
    await delay(100);
    this.isSurging = false;
    if (!overlap || (kind !== 'kill node' && kind !== 'maintenance')) await healed;
    for (const consumer of kind === 'reset' ? consumers : []) {
      await this.until(
        `${consumer.name} to resume`,
        () => (consumer.deliveringSince ?? 0) > struck,
      );
      const took = (consumer.deliveringSince ?? 0) - struck;
      if (took > 0) this.resumeTimes.push(took);
    }
    if (kind === 'lost majority') return `all but node ${fault.node + 1}`;
    return kind.startsWith('reset') ? 'all nodes' : `node ${fault.node + 1}`;
  }

  /** Returns when the broker has no message ready and no handler has run for a while. */
  private async emptyQueues(): Promise<void> {
    const { tally } = this.crew;
    const { patience } = this.plan;
    for (let resets = 0, progressAt = now(); resets < MOST_STALLS;) {
      const { deliveries: before, progress } = tally;
      await delay(QUIET_SECONDS * 1000);
      if (tally.progress > progress) progressAt = now();
      if (tally.deliveries > before && now() > progressAt + patience * 1000)
        throw new Error(`the same messages kept coming back for ${patience} s`);
      if (tally.deliveries > before) continue;
      const queued = await this.plan.countQueued();
      if (queued > 0)
        await this.until(`the last ${queued} messages`, () => tally.deliveries > before);
      else if (await this.plan.freeStuckQueues()) resets++;
      else return;
    }
  }

  /** Waits too for the messages that the broker is still moving from one queue to another. */
  private async collectDeadLetters(): Promise<void> {
    const { tally, publishers } = this.crew;
    const moving = publishers.filter(({ queue }) => queue === 'jobs' || usesConsumer(queue));
    const deadline = now() + this.plan.patience * 1000;
    do {
      await delay(1000);
      for (const body of await this.plan.takeDeadLetters()) tally.deadLettered(body);
    } while (now() < deadline && moving.some(({ name }) => tally.totals(name).lost > 0));
  }

  /** Tells what is stuck from what is lost, once the consumers have ended. */
  private async collectLeftovers(): Promise<void> {
    const { tally } = this.crew;
    // For the holding queues to return what they have.
    await delay(QUIET_SECONDS * 1000);
    for (const body of await this.plan.takeLeftovers()) tally.leftInQueue(body);
    for (const body of await this.plan.takeDeadLetters()) tally.deadLettered(body);
  }

  /** Returns how many of them did not end. */
  private async stop(workers: Worker[]): Promise<number> {
    for (const worker of workers) this.crew.order(worker, 'stop');
    const running = (): number => workers.filter(({ process }) => process !== null).length;
    await waitFor(() => running() === 0, this.plan.patience);
    return running();
  }

  private async until(what: string, condition: () => boolean): Promise<void> {
    const { crew, plan, stalls } = this;
    const isHopeless = (): boolean =>
      crew.errors.length >= MOST_ERRORS ||
      stalls.length >= MOST_STALLS ||
      crew.publishers.some(({ process, order }) => process === null && order !== 'stop');
    const deadline = now() + plan.patience * 1000;
    while (now() < deadline) {
      await waitFor(() => isHopeless() || condition(), SUSPICION_SECONDS);
      if (isHopeless()) throw new Error('the run was cut short by errors');
      if (condition()) return;
      if (this.nodeIsBack === null) await plan.freeStuckQueues();
    }
    if (condition()) return;
    stalls.push(`the run waited ${plan.patience} s for ${what}`);
    plan.resetConnections();
  }
}

async function waitFor(condition: () => boolean, seconds: number): Promise<void> {
  const deadline = now() + seconds * 1000;
  while (!condition() && now() < deadline) await delay(10);
}
