/** What a {@link LinkedSet} notes on a member. So an object can be in only one such set. */
export interface Linked<T> {
  earlier: T | null;
  later: T | null;
}

/**
 * A set in the order of adding, for members that come and go with every message. In V8, a `Set`
 * that is used so keeps its former members alive until the next full collection.
 */
export class LinkedSet<T extends Linked<T>> {
  first: T | null = null;
  last: T | null = null;
  size = 0;

  has(item: T): boolean {
    return item.earlier !== null || this.first === item;
  }

  /** Adds an item that is not a member. */
  add(item: T): void {
    item.earlier = this.last;
    if (this.last === null) this.first = item;
    else this.last.later = item;
    this.last = item;
    this.size++;
  }

  /** Returns whether it was a member. */
  delete(item: T): boolean {
    if (!this.has(item)) return false;
    const { earlier, later } = item;
    if (earlier === null) this.first = later;
    else earlier.later = later;
    if (later === null) this.last = earlier;
    else later.earlier = earlier;
    item.earlier = item.later = null;
    this.size--;
    return true;
  }

  /** Goes through a copy, so the set may change meanwhile. */
  [Symbol.iterator](): Iterator<T> {
    const items: T[] = [];
    for (let item = this.first; item !== null; item = item.later) items.push(item);
    return items.values();
  }
}
