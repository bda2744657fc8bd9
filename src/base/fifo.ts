/** A queue whose `shift` takes constant time at any length. */
export class Fifo<T> {
  private items: (T | undefined)[] = new Array<T | undefined>(8);
  private head = 0;
  length = 0;

  push(item: T): void {
    if (this.length === this.items.length) this.resize(this.length * 2);
    this.items[(this.head + this.length++) & (this.items.length - 1)] = item;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.items[this.head];
    this.items[this.head] = undefined;
    this.head = (this.head + 1) & (this.items.length - 1);
    // Frees the room that a burst took.
    if (--this.length === 0 && this.items.length > 4096) this.resize(8);
    return item;
  }

  at(index: number): T | undefined {
    if (index >= this.length) return undefined;
    return this.items[(this.head + index) & (this.items.length - 1)];
  }

  set(index: number, item: T): void {
    this.items[(this.head + index) & (this.items.length - 1)] = item;
  }

  /** Empties the queue and returns what it held. */
  takeAll(): T[] {
    return Array.from({ length: this.length }, () => this.shift() as T);
  }

  private resize(capacity: number): void {
    const items = new Array<T | undefined>(capacity);
    for (let index = 0; index < this.length; index++) items[index] = this.at(index);
    this.items = items;
    this.head = 0;
  }
}
