/** Decides which of a `Consumer`'s messages is next, and with which others. It talks to no broker. */
import { Fifo } from '../base/fifo.js';
import { Heap, type HeapItem } from '../base/heap.js';
import { clearTimer, now, setTimer, type Timer } from '../base/timers.js';

/** What the scheduler needs to know of a message. */
export interface Schedulable extends HeapItem {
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
  /** Its place in the order of waiting messages, which the scheduler sets. */
  place: number;
}

export interface Grouping {
  readonly batch: { readonly size: number; readonly wait: number } | null;
  readonly hasKeys: boolean;
}

const isBefore = (one: Schedulable, other: Schedulable): boolean => one.place < other.place;

/**
 * Messages wait in the order of delivery. A group that starts takes its messages' keys, and keeps
 * them until they are released. A message whose key is taken moves to a queue for that key, so that
 * the search for the next group does not pass it again and again.
 */
export class Scheduler<Item extends Schedulable> {
  /** `finishing` starts one last batch, however small, and then becomes `stopped`. */
  private state: 'running' | 'paused' | 'finishing' | 'stopped' = 'running';
  private readonly arrived = new Fifo<Item>();
  /** Those that have left the front of `arrived` and come back. They are older than all in it. */
  private readonly returned = new Heap<Item>(isBefore);
  private readonly waitingForKey = new Map<unknown, Heap<Item>>();
  private count = 0;
  private firstPlace = 0;
  private lastPlace = 0;
  private readonly takenKeys = new Set<unknown>();
  /** Whether the latest group was a message that runs alone. */
  private wasAlone = false;
  private batchTimer: Timer | undefined;

  constructor(
    private readonly grouping: Grouping,
    /** Called when a part batch has waited enough. */
    private readonly batchIsDue: () => void,
  ) {}

  /** Whether a message is waiting that will start. */
  get hasWork(): boolean {
    return this.count > 0 && (this.state === 'running' || this.state === 'finishing');
  }

  /** Adds a message that has just been delivered. */
  add(item: Item): void {
    item.place = ++this.lastPlace;
    this.arrived.push(item);
    this.count++;
  }

  /** Puts messages ahead of all that wait. */
  addFirst(items: readonly Item[]): void {
    for (const item of [...items].reverse()) {
      item.place = --this.firstPlace;
      this.returned.add(item);
      this.count++;
    }
  }

  /** Removes and returns, in order, the waiting messages that match. */
  remove(matches: (item: Item) => boolean): Item[] {
    const all = [this.returned, ...this.waitingForKey.values(), this.arrived].flatMap((queue) =>
      queue.takeAll(),
    );
    this.waitingForKey.clear();
    const removed: Item[] = [];
    for (const item of all.sort((one, other) => one.place - other.place)) {
      if (matches(item)) removed.push(item);
      else this.arrived.push(item);
    }
    this.count = this.arrived.length;
    if (this.count === 0) this.clearBatchTimer();
    return removed;
  }

  releaseKeys(group: readonly Item[]): void {
    if (!this.grouping.hasKeys) return;
    for (const { key, mode } of group) {
      if (mode !== 'alone' && this.takenKeys.delete(key)) this.readmit(key);
    }
    // An older message may now lead the batch.
    this.clearBatchTimer();
  }

  /** Holds back every message, or lets them start again. */
  setPaused(isPaused: boolean): void {
    if (this.state === 'running' || this.state === 'paused') {
      this.state = isPaused ? 'paused' : 'running';
    }
  }

  /** Starts nothing more, except for the batch that is being collected. */
  finish(): void {
    const hasBatch = this.grouping.batch !== null && this.hasWork;
    this.stop();
    if (hasBatch) this.state = 'finishing';
  }

  /** Starts nothing more. */
  stop(): void {
    this.state = 'stopped';
    this.clearBatchTimer();
  }

  /** Removes and returns the group that should start next, if any. `isIdle`: no slot is taken. */
  take(isIdle: boolean): Item[] | undefined {
    if (!this.hasWork || (this.wasAlone && !isIdle)) return undefined;
    const group = this.takeGroup(isIdle);
    if (this.state === 'finishing' && this.first?.mode !== 'unchecked') this.stop();
    if (group === undefined) return undefined;
    this.count -= group.length;
    this.wasAlone = (group[0] as Item).mode === 'alone';
    return group;
  }

  private get first(): Item | undefined {
    return this.returned.first ?? this.arrived.at(0);
  }

  private shift(): Item {
    return this.returned.shift() ?? (this.arrived.shift() as Item);
  }

  private takeGroup(isIdle: boolean): Item[] | undefined {
    const { takenKeys } = this;
    const { batch, hasKeys } = this.grouping;
    const mode = this.first?.mode;
    if (mode === undefined || mode === 'unchecked') return undefined;
    if (mode === 'alone' && (!isIdle || takenKeys.size > 0)) return undefined;
    if (mode === 'alone' || (batch === null && !hasKeys)) return [this.shift()];

    const size = batch?.size ?? 1;
    // Spares a look at the whole batch for each message that joins it.
    if (this.batchTimer !== undefined && mode === 'shared' && this.count < size) return undefined;
    const group: Item[] = [];
    const isComplete = this.collect(group, size);
    if (group.length === 0 || !(isComplete || this.isDue(group[0] as Item))) {
      for (const item of group) this.returned.add(item);
      return undefined;
    }
    this.clearBatchTimer();
    if (hasKeys) for (const { key } of group) takenKeys.add(key);
    return group;
  }

  /** Moves the first messages whose keys are free to `group`. Returns whether no other may join it. */
  private collect(group: Item[], size: number): boolean {
    for (let item = this.first; item && item.mode !== 'unchecked'; item = this.first) {
      const { key, mode } = item;
      if (mode === 'alone') return true;
      if (this.takenKeys.has(key)) {
        this.shift();
        const queue = this.waitingForKey.get(key) ?? new Heap<Item>(isBefore);
        this.waitingForKey.set(key, queue);
        queue.add(item);
        continue;
      }
      if (mode === 'single' && group.length > 0) return true;
      group.push(this.shift());
      if (mode === 'single' || group.length === size) return true;
      this.readmit(key);
    }
    return false;
  }

  /** Lets the oldest message that waits for `key` compete with the others again. */
  private readmit(key: unknown): void {
    const queue = this.waitingForKey.get(key);
    if (queue === undefined) return;
    this.returned.add(queue.shift() as Item);
    if (queue.size === 0) this.waitingForKey.delete(key);
  }

  /** Whether the part batch that begins with `first` has waited enough. If not, sets a timer. */
  private isDue(first: Item): boolean {
    const left = first.arrivedAt + (this.grouping.batch?.wait ?? 0) * 1000 - now();
    if (left <= 0 || this.state === 'finishing') return true;
    this.batchTimer ??= setTimer(() => {
      this.batchTimer = undefined;
      this.batchIsDue();
    }, left);
    return false;
  }

  private clearBatchTimer(): void {
    clearTimer(this.batchTimer);
    this.batchTimer = undefined;
  }
}
