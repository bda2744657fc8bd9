/** How many entries are added between two copies, besides as many as the map holds. */
const COPY_AFTER = 256;

/**
 * A `Map` whose entries come and go with every message. V8 links a map's old tables to its new ones,
 * which keeps former entries alive until the next full collection. A fresh copy now and then breaks
 * that chain. Measured: an RPC call takes a tenth less CPU, and the process 20 MiB less.
 */
export class InFlightMap<K, V> {
  private map = new Map<K, V>();
  private added = 0;

  get size(): number {
    return this.map.size;
  }

  get(key: K): V | undefined {
    return this.map.get(key);
  }

  /** Must not be called during an iteration, which might go on in the old copy. */
  set(key: K, value: V): void {
    if (++this.added > COPY_AFTER + this.map.size) {
      this.map = new Map(this.map);
      this.added = 0;
    }
    this.map.set(key, value);
  }

  delete(key: K): boolean {
    return this.map.delete(key);
  }

  values(): IterableIterator<V> {
    return this.map.values();
  }

  entries(): IterableIterator<[K, V]> {
    return this.map.entries();
  }
}
