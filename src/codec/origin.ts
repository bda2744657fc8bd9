/**
 * Links a decoded table or array to the bytes that it came from, so that sending it again keeps
 * its wire types, key order and repeated keys. A container is linked only if the default encoding
 * would change it.
 */
import type { Buffer } from 'node:buffer';

/** Where a table or array lies: `start` is the offset of its length. */
export interface Origin {
  readonly bytes: Buffer;
  readonly start: number;
}

/** Returns `target` from its constructor, so that a subclass adds its private fields to `target`. */
class Identity {
  constructor(target: object) {
    return target;
  }
}

/** A private field is as invisible as a WeakMap entry, and far cheaper to add and to collect. */
class Linked extends Identity {
  readonly #origin: Origin;

  constructor(target: object, origin: Origin) {
    super(target);
    this.#origin = origin;
  }

  static originOf(target: object): Origin | undefined {
    return #origin in target ? target.#origin : undefined;
  }
}

export function setOrigin(container: object, origin: Origin): void {
  new Linked(container, origin);
}

export function originOf(container: object): Origin | undefined {
  return Linked.originOf(container);
}
