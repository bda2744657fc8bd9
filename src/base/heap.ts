/** An item knows its place, so that it can be removed without a search. It is in one heap at most. */
export interface HeapItem {
  heapIndex: number;
}

/** A priority queue, in which adding and removing take logarithmic time. */
export class Heap<Item extends HeapItem> {
  private readonly items: Item[] = [];

  constructor(private readonly isBefore: (one: Item, other: Item) => boolean) {}

  get size(): number {
    return this.items.length;
  }

  get first(): Item | undefined {
    return this.items.length === 0 ? undefined : this.items[0];
  }

  add(item: Item): void {
    this.settle(item, this.items.push(item) - 1);
  }

  /** Returns whether the item was there. */
  delete(item: Item): boolean {
    const { items } = this;
    if (items[item.heapIndex] !== item) return false;
    const last = items.pop() as Item;
    if (last !== item) this.settle(last, item.heapIndex);
    return true;
  }

  shift(): Item | undefined {
    const { first } = this;
    if (first !== undefined) this.delete(first);
    return first;
  }

  /** Empties the heap and returns what it held, in no order. */
  takeAll(): Item[] {
    return this.items.splice(0);
  }

  /** Puts `item` in the gap at `index`, and moves it up or down to where it belongs. */
  private settle(item: Item, index: number): void {
    const { items, isBefore } = this;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (!isBefore(item, items[parent] as Item)) break;
      this.put(items[parent] as Item, index);
      index = parent;
    }
    for (let child = 2 * index + 1; child < items.length; child = 2 * index + 1) {
      const hasSibling = child + 1 < items.length;
      if (hasSibling && isBefore(items[child + 1] as Item, items[child] as Item)) child++;
      if (!isBefore(items[child] as Item, item)) break;
      this.put(items[child] as Item, index);
      index = child;
    }
    this.put(item, index);
  }

  private put(item: Item, index: number): void {
    this.items[index] = item;
    item.heapIndex = index;
  }
}
