/** Decides when each of a `Consumer`'s messages runs, and with which others. It talks to no broker. */
import { inCleanContext } from '../base/context.js';
import { clearTimer, nextTurn, now, setTimer, type Timer } from '../base/timers.js';

/** What the scheduler needs to know of a message. */
export interface Schedulable {
  /**
   * - `unchecked`: its schema has yet to answer, so it and all behind it wait.
   * - `shared`: it may join a batch.
   * - `single`: it has failed before, and joins no batch.
   * - `alone`: it may kill the process, so nothing else runs beside it.
   */
  mode: 'unchecked' | 'shared' | 'single' | 'alone';
  /** What `order_by` returned for it. */
  readonly key: unknown;
  readonly arrivedAt: number;
}

export interface Policy {
  readonly concurrency: number;
  readonly batch: { readonly size: number; readonly wait: number } | null;
  readonly hasKeys: boolean;
}

/** Milliseconds for which handlers may follow each other before acks and heartbeats get a turn. */
const TURN_LENGTH = 5;

/**
 * Messages wait in the order of delivery. A group that starts takes a slot and its messages' keys,
 * and keeps them until they are released.
 */
export class Scheduler<Item extends Schedulable> {
  /** `finishing` starts one last batch, however small, and then becomes `stopped`. */
  private state: 'running' | 'paused' | 'finishing' | 'stopped' = 'running';
  private waiting: Item[] = [];
  private freeSlots: number;
  private readonly takenKeys = new Set<unknown>();
  /** Whether groups are being started, or will be on the next turn. */
  private isPumping = false;
  private turnEnds = 0;
  private batchTimer: Timer | undefined;

  constructor(
    private readonly policy: Policy,
    private readonly start: (group: Item[]) => void,
  ) {
    this.freeSlots = policy.concurrency;
  }

  /** Whether a message is waiting that will start, pauses aside. */
  get hasWork(): boolean {
    return this.waiting.length > 0 && this.state !== 'stopped';
  }

  /** Adds a message that has just been delivered. */
  add(item: Item): void {
    const { batch, hasKeys } = this.policy;
    const isPlain = batch === null && !hasKeys && item.mode === 'shared';
    this.turnEnds = item.arrivedAt + TURN_LENGTH;
    if (isPlain && this.freeSlots > 0 && this.waiting.length === 0 && this.state === 'running') {
      // This is still the message's own callback, so it needs no fresh async context.
      this.freeSlots--;
      this.start([item]);
    } else {
      this.waiting.push(item);
      this.pump();
    }
  }

  /** Puts messages ahead of all that wait. They start at the next {@link pump}. */
  addFirst(items: readonly Item[]): void {
    this.waiting = items.concat(this.waiting);
  }

  /** Removes and returns the waiting messages that match. */
  remove(matches: (item: Item) => boolean): Item[] {
    const [removed, kept]: [Item[], Item[]] = [[], []];
    for (const item of this.waiting) (matches(item) ? removed : kept).push(item);
    this.waiting = kept;
    if (kept.length === 0) this.clearBatchTimer();
    return removed;
  }

  releaseSlot(group: readonly Item[]): void {
    this.freeSlots += this.slotsFor(group[0] as Item);
  }

  releaseKeys(group: readonly Item[]): void {
    if (!this.policy.hasKeys) return;
    for (const { key, mode } of group) if (mode !== 'alone') this.takenKeys.delete(key);
    // An older message may now lead the batch.
    this.clearBatchTimer();
  }

  /** Holds back every message, or lets them start again at the next {@link pump}. */
  setPaused(isPaused: boolean): void {
    if (this.state === 'running' || this.state === 'paused') {
      this.state = isPaused ? 'paused' : 'running';
    }
  }

  /** Starts nothing more, except for the batch that is being collected. */
  finish(): void {
    const { state } = this;
    const hasBatch = state !== 'paused' && this.policy.batch !== null && this.hasWork;
    this.stop();
    if (hasBatch) this.state = 'finishing';
  }

  /** Starts nothing more. */
  stop(): void {
    this.state = 'stopped';
    this.clearBatchTimer();
  }

  /** Starts all that can start. */
  pump(): void {
    if (this.isPumping) return;
    this.isPumping = true;
    while (this.freeSlots > 0 && this.hasWork && this.state !== 'paused') {
      if (this.state === 'running' && now() > this.turnEnds) return nextTurn(this.pumpAnew);
      const group = this.takeGroup();
      if (this.state === 'finishing' && this.waiting[0]?.mode !== 'unchecked') {
        this.state = 'stopped';
      }
      if (group === null) break;
      this.freeSlots -= this.slotsFor(group[0] as Item);
      inCleanContext(this.start, group);
    }
    this.isPumping = false;
  }

  private readonly pumpAnew = (): void => {
    this.turnEnds = now() + TURN_LENGTH;
    this.isPumping = false;
    this.pump();
  };

  private slotsFor({ mode }: Item): number {
    return mode === 'alone' ? this.policy.concurrency : 1;
  }

  /** Removes and returns the messages that should start next, if any should. */
  private takeGroup(): Item[] | null {
    const { waiting, takenKeys } = this;
    const { batch, hasKeys, concurrency } = this.policy;
    const first = waiting[0] as Item;
    if (first.mode === 'unchecked') return null;
    if (first.mode === 'alone') {
      const isQuiet = this.freeSlots === concurrency && takenKeys.size === 0;
      return isQuiet ? [waiting.shift() as Item] : null;
    }
    if (batch === null && !hasKeys) return [waiting.shift() as Item];

    const size = batch?.size ?? 1;
    // Spares a look at the whole batch for each message that joins it.
    const isCollecting = this.batchTimer !== undefined && first.mode === 'shared';
    if (isCollecting && waiting.length < size) return null;
    const group: Item[] = [];
    let isComplete = false;
    for (const item of waiting) {
      if (item.mode === 'unchecked') break;
      if (item.mode !== 'alone' && takenKeys.has(item.key)) continue;
      if (item.mode === 'shared' || (item.mode === 'single' && group.length === 0))
        group.push(item);
      isComplete = item.mode !== 'shared' || group.length === size;
      if (isComplete) break;
    }
    if (group.length === 0 || !(isComplete || this.isDue(group[0] as Item))) return null;

    this.clearBatchTimer();
    if (group.length === 1) waiting.splice(waiting.indexOf(group[0] as Item), 1);
    else {
      let next = 0;
      this.waiting = waiting.filter((item) => item !== group[next] || !++next);
    }
    if (hasKeys) for (const { key } of group) takenKeys.add(key);
    return group;
  }

  /** Whether the part batch that begins with `first` has waited enough. If not, sets a timer. */
  private isDue(first: Item): boolean {
    const left = first.arrivedAt + (this.policy.batch?.wait ?? 0) * 1000 - now();
    if (left <= 0 || this.state === 'finishing') return true;
    this.batchTimer ??= setTimer(() => {
      this.batchTimer = undefined;
      this.pump();
    }, left);
    return false;
  }

  private clearBatchTimer(): void {
    clearTimer(this.batchTimer);
    this.batchTimer = undefined;
  }
}
