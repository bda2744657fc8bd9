import { OUTCOMES, type Outcome } from './reports.js';
import { bodyOf, isPoison, keyOf, parseBody } from './workload.js';

export interface Totals {
  attempted: number;
  outcomes: Record<Outcome, number>;
  /** Different messages that a handler finished. */
  received: number;
  /** Poison messages that were dead-lettered or parked, after a handler had failed on them. */
  deadLettered: number;
  /** Any other message that was dead-lettered or parked, and never handled. */
  wronglyDeadLettered: number;
  /** Still in its queue at the end, and neither handled nor dead-lettered. */
  stuck: number;
  /** Confirmed, and neither handled, dead-lettered nor stuck. */
  lost: number;
  /** Confirmed, and first handled after a later message of its key. */
  outOfOrder: number;
  /** Deliveries beyond a message's first. */
  duplicated: number;
  /** Reported as not sent, and received all the same. */
  arrivedUnsent: number;
  /** Deliveries of a body that nobody published. */
  foreign: number;
  /** Publishes that never ended, or ended only by their timeout, which no fault lasts as long as. */
  hanging: number;
}

export const WRONGS = ['lost', 'stuck', 'wronglyDeadLettered', 'outOfOrder'] as const;
type Wrong = (typeof WRONGS)[number];

class Ledger {
  attempted = 0;
  readonly outcomes = new Map<number, Outcome>();
  /** In the order in which they were first handled. */
  readonly deliveries = new Map<number, number>();
  readonly failed = new Set<number>();
  readonly dead = new Set<number>();
  readonly queued = new Set<number>();
  highestConfirmed = -1;
  highestReceived = -1;
}

/** What became of every message. Reports may come in any order, as they are from several processes. */
export class Tally {
  confirmed = 0;
  deliveries = 0;
  private unreadable = 0;
  private readonly ledgers: Map<string, Ledger>;

  constructor(publishers: readonly string[]) {
    this.ledgers = new Map(publishers.map((name) => [name, new Ledger()]));
  }

  /** About how many of a publisher's confirmed messages are queued. Lost ones soon drop out. */
  backlog(publisher: string): number {
    const { highestConfirmed, highestReceived } = this.ledgers.get(publisher)!;
    return Math.max(0, highestConfirmed - highestReceived);
  }

  /** Grows when a message is first handled or first fails, and not when it only comes back. */
  get progress(): number {
    const ledgers = [...this.ledgers.values()];
    return ledgers.reduce((sum, { deliveries, failed }) => sum + deliveries.size + failed.size, 0);
  }

  attempted(publisher: string, count: number): void {
    this.ledgers.get(publisher)!.attempted = count;
  }

  settled(publisher: string, number: number, outcome: Outcome): void {
    const ledger = this.ledgers.get(publisher)!;
    if (ledger.outcomes.has(number)) throw new Error(`${publisher} settled ${number} twice`);
    ledger.outcomes.set(number, outcome);
    if (outcome !== 'confirmed') return;
    this.confirmed++;
    ledger.highestConfirmed = Math.max(ledger.highestConfirmed, number);
  }

  received(body: string): void {
    this.deliveries++;
    this.record(body, (ledger, number) => {
      ledger.deliveries.set(number, (ledger.deliveries.get(number) ?? 0) + 1);
      ledger.highestReceived = Math.max(ledger.highestReceived, number);
    });
  }

  failed(body: string): void {
    this.deliveries++;
    this.record(body, (ledger, number) => ledger.failed.add(number));
  }

  deadLettered(body: string): void {
    this.record(body, (ledger, number) => ledger.dead.add(number));
  }

  leftInQueue(body: string): void {
    this.record(body, (ledger, number) => ledger.queued.add(number));
  }

  /** Returns the bodies of the messages that {@link Totals} counts under these names. */
  wronged(publisher: string): Record<Wrong, string[]> {
    const { outcomes, deliveries, failed, dead, queued } = this.ledgers.get(publisher)!;
    const body = (number: number): string => bodyOf(publisher, number);
    const isConfirmed = (number: number): boolean => outcomes.get(number) === 'confirmed';
    const isOpen = (number: number): boolean => !deliveries.has(number) && !dead.has(number);
    const isGuilty = (number: number): boolean => failed.has(number) && isPoison(body(number));
    const highest = new Map<number, number>();
    const isOvertaken = (number: number): boolean => {
      const key = keyOf(body(number));
      if (key === null) return false;
      highest.set(key, Math.max(highest.get(key) ?? 0, number));
      return highest.get(key) !== number;
    };
    const confirmed = [...outcomes.keys()].filter(isConfirmed);
    return {
      lost: confirmed.filter((one) => isOpen(one) && !queued.has(one)).map(body),
      stuck: [...queued].filter(isOpen).map(body),
      wronglyDeadLettered: [...dead]
        .filter((one) => !deliveries.has(one) && !isGuilty(one))
        .map(body),
      outOfOrder: [...deliveries.keys()].filter(isConfirmed).filter(isOvertaken).map(body),
    };
  }

  /** For one publisher, or for all. */
  totals(publisher?: string): Totals {
    const totals: Totals = {
      attempted: 0,
      outcomes: Object.fromEntries(OUTCOMES.map((name) => [name, 0])) as Totals['outcomes'],
      received: 0,
      deadLettered: 0,
      wronglyDeadLettered: 0,
      stuck: 0,
      lost: 0,
      outOfOrder: 0,
      duplicated: 0,
      arrivedUnsent: 0,
      foreign: publisher === undefined ? this.unreadable : 0,
      hanging: 0,
    };
    for (const [name, { attempted, outcomes, deliveries, dead, queued }] of this.ledgers) {
      if (publisher !== undefined && name !== publisher) continue;
      totals.attempted += attempted;
      const wronged = this.wronged(name);
      for (const wrong of WRONGS) totals[wrong] += wronged[wrong].length;
      const unhandled = [...dead].filter((number) => !deliveries.has(number));
      totals.deadLettered += unhandled.length - wronged.wronglyDeadLettered.length;
      for (let number = 0; number < attempted; number++) {
        const outcome = outcomes.get(number);
        const arrived = deliveries.has(number) || dead.has(number) || queued.has(number);
        if (outcome !== undefined) totals.outcomes[outcome]++;
        if (outcome === undefined || outcome === 'timed out') totals.hanging++;
        if (outcome === 'not sent' && arrived) totals.arrivedUnsent++;
      }
      for (const [number, count] of deliveries) {
        if (number >= attempted) totals.foreign += count;
        else {
          totals.received++;
          totals.duplicated += count - 1;
        }
      }
    }
    return totals;
  }

  private record(body: string, note: (ledger: Ledger, number: number) => void): void {
    const { publisher, number } = parseBody(body);
    const ledger = this.ledgers.get(publisher);
    if (ledger === undefined) this.unreadable++;
    else note(ledger, number);
  }
}
