// What became of every message, and the checks on it.
import assert from 'node:assert/strict';
import type { ModelBroker, Requeue } from '../model-broker.js';
import { DEAD_QUEUE, isPoison, QUEUE, type Behaviour, type Scenario } from './scenario.js';

/** The extra prefetch that the manual states for a consumer with `on_error`. */
const ON_ERROR_HEADROOM = 10;

export interface Entry {
  readonly body: string;
  readonly behaviour: Behaviour;
  isConfirmed: boolean;
  attempts: number;
  isHandled: boolean;
  /** The requeues that counted towards the delivery limit. */
  charges: number;
  /** Those of them that came while it waited in a worker, behind the messages being handled. */
  chargesWhileWaiting: number;
}

export class Ledger {
  readonly entries = new Map<string, Entry>();
  /** Faults, ack timeouts and ends of workers so far. Each may cost a message in hand a delivery. */
  disruptions = 0;
  /** Whether a process has ended behind a silent link. The next one cannot know what that holds. */
  isOrderAtRisk = false;
  /** Broken guarantees that were seen where throwing would only fail a handler. */
  readonly violations: string[] = [];

  constructor(
    private readonly scenario: Scenario,
    private readonly broker: ModelBroker,
  ) {
    for (const [index, behaviour] of scenario.behaviours.entries()) {
      const body = `m${index}`;
      const counts = { attempts: 0, charges: 0, chargesWhileWaiting: 0 };
      this.entries.set(body, { body, behaviour, isConfirmed: false, isHandled: false, ...counts });
    }
  }

  entry(body: string) {
    return this.entries.get(body)!;
  }

  handled(entry: Entry) {
    const { queue, style, counting } = this.scenario;
    const keys = queue === 'single active' ? 1 : this.isOrderAtRisk ? null : counting?.keys;
    // With on_error, a failing message is meant to be overtaken.
    if (keys && style !== 'on_error' && !entry.isHandled) {
      const entries = [...this.entries.values()];
      const index = entries.indexOf(entry);
      const earlier = entries.slice(0, index).filter((_, other) => other % keys === index % keys);
      const skipped = this.outstanding.find((one) => earlier.includes(one));
      if (skipped) this.violations.push(`Out of order: ${entry.body} overtook ${skipped.body}`);
    }
    entry.isHandled = true;
  }

  charged({ message, behind }: Requeue) {
    const { concurrency, style } = this.scenario;
    const entry = this.entry(message.body);
    entry.charges++;
    if (behind >= concurrency + (style === 'on_error' ? ON_ERROR_HEADROOM : 0)) {
      entry.chargesWhileWaiting++;
    }
  }

  get deadLettered() {
    return new Set(this.broker.queues.get(DEAD_QUEUE)?.messages);
  }

  /** The confirmed messages that have been neither handled nor dead-lettered. */
  get outstanding() {
    const { deadLettered } = this;
    return [...this.entries.values()].filter(
      ({ body, isConfirmed, isHandled }) => isConfirmed && !isHandled && !deadLettered.has(body),
    );
  }

  /** The bodies that the broker has yet to get an ack for. A stream keeps them all. */
  get queued() {
    return [...this.broker.queues.values()]
      .filter(
        ({ name, type }) => name.startsWith(QUEUE) && name !== DEAD_QUEUE && type !== 'stream',
      )
      .flatMap(({ messages }) => messages);
  }

  check(unacked: string[]) {
    for (const body of this.deadLettered) {
      const { behaviour, attempts, isHandled, charges, chargesWhileWaiting } = this.entry(body);
      const history = `${body} (${behaviour}) after ${attempts} attempts and ${charges} requeues`;
      if (this.scenario.style === 'Consumer') {
        const isOwnFault = isPoison(behaviour) && attempts > 0;
        assert(isOwnFault || isHandled, `Parked without cause: ${history}`);
        continue;
      }
      assert(chargesWhileWaiting === 0, `Dead-lettered for waiting behind others: ${history}`);
      const ownFailures = isPoison(behaviour) ? attempts : Number(behaviour === 'throws once');
      assert(charges <= ownFailures + this.disruptions, `Dead-lettered without cause: ${history}`);
    }
    const left = [...this.queued, ...unacked];
    for (const body of left) {
      const { behaviour, attempts } = this.entry(body);
      assert.fail(`Never settled: ${body} (${behaviour}) after ${attempts} attempts`);
    }
    for (const { body, behaviour, attempts } of this.outstanding) {
      assert.fail(`Lost or skipped: ${body} (${behaviour}) after ${attempts} attempts`);
    }
  }
}
