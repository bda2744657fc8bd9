/** What the promise API adds to a publish, so that one that resolves is in a queue and stays there. */
import { sourceOf } from '../codec/basic-properties.js';
import type { Publication } from '../protocol/publication.js';

/** The broker's own names: direct reply-to addresses, and server-named queues. */
const BROKER_PREFIX = 'amq.';

/** How many different `reply_to` addresses are remembered, at the least. */
const RECENT_ADDRESSES = 10_000;

/** The queues that a connection's recent deliveries have asked to be answered on. */
export class ReplyAddresses {
  private newer = new Set<string>();
  private older = new Set<string>();

  add(address: string | null): void {
    if (address === null || address.startsWith(BROKER_PREFIX)) return;
    if (this.newer.add(address).size < RECENT_ADDRESSES) return;
    this.older = this.newer;
    this.newer = new Set();
  }

  has(queue: string): boolean {
    const { newer, older } = this;
    return (newer.size > 0 && newer.has(queue)) || (older.size > 0 && older.has(queue));
  }
}

/** Returns the publication with the defaults for what its call leaves open. */
export function withDefaults(
  { exchange, routingKey, body, properties, mandatory }: Publication,
  isConfirmed: boolean,
  replyAddresses: ReplyAddresses,
): Publication {
  // Other exchanges may have no listener. A reply's caller may have gone, which must not stop a server.
  const mandatoryByDefault =
    isConfirmed &&
    mandatory === null &&
    exchange === '' &&
    !routingKey.startsWith(BROKER_PREFIX) &&
    routingKey !== properties?.reply_to &&
    !replyAddresses.has(routingKey);
  // Received properties go out as they came.
  const persistentByDefault = properties === null || sourceOf(properties) === undefined;
  return {
    exchange,
    routingKey,
    body,
    properties,
    mandatory,
    mandatoryByDefault,
    persistentByDefault,
  };
}
