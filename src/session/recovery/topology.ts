import { amend, type AMQPMethod } from '../../codec/method.js';
import { snapshotProperties } from '../../codec/properties.js';
import { Exchange, Queue } from '../../codec/spec.js';
import { encodeTable } from '../../codec/table.js';
import type { Publication } from '../../protocol/publication.js';

export type Binding = Queue.Bind | Exchange.Bind;
type Unbinding = Queue.Unbind | Exchange.Unbind;

const MAX_UNBOUND = 64;

/** A queue that this connection has declared. */
export interface QueueRecord {
  /** The name that the user holds. `declare.queue` is empty if the broker chose it. */
  readonly name: string;
  readonly declare: Queue.Declare;
  /** When the broker's `x-expires` clock last restarted, as far as we know. */
  usedAt: number;
  /** The channel on which it was declared. */
  readonly channel: WeakRef<object>;
}

/** What this connection has declared and not removed, under the names that the user holds. */
export class Topology {
  readonly exchanges = new Map<string, Exchange.Declare>();
  readonly queues = new Map<string, QueueRecord>();
  readonly bindings = new Map<string, Binding>();
  /** For each server-named queue that was declared anew: its name on the broker now. */
  readonly aliases = new Map<string, string>();
  /** Keys of `bindings`, by the name of the exchange they leave and by the end they lead to. */
  private readonly bySource = new Map<string, Set<string>>();
  private readonly byTarget = new Map<string, Set<string>>();
  private readonly consumers = new Map<string, Set<object>>();
  /**
   * The latest auto-delete exchanges that were forgotten with their last binding. A bind that was
   * under way at the time may have kept one alive, and puts it back on record if it succeeds.
   */
  private readonly unbound = new Map<string, Exchange.Declare>();
  private expireAtSize = 64;

  constructor(private readonly now: () => number) {}

  currentName(queue: string): string {
    return this.aliases.get(queue) ?? queue;
  }

  /** The method as the broker must get it, with its queue under the name that it has now. */
  translate<M extends AMQPMethod>(method: M): M {
    const current = this.aliases.get(queueOf(method) ?? '');
    return current === undefined ? method : amend(method, { queue: current });
  }

  /** Follows server-named queues to their new names, as a destination and as a `reply_to`. */
  readdress(publication: Publication): Publication {
    if (this.aliases.size === 0) return publication;
    const { exchange } = publication;
    let { routingKey, properties } = publication;
    if (exchange === '') routingKey = this.currentName(routingKey);
    const replyTo = this.aliases.get(properties?.reply_to ?? '');
    if (properties !== null && replyTo !== undefined) {
      properties = Object.assign(snapshotProperties(properties).properties, { reply_to: replyTo });
    }
    return { ...publication, routingKey, properties };
  }

  /** Notes a request that the broker has carried out. */
  record(request: AMQPMethod, reply: unknown, channel: object): void {
    if (request instanceof Exchange.Declare) {
      if (!request.passive) this.exchanges.set(request.exchange, request);
    } else if (request instanceof Queue.Declare && !request.passive) {
      const name = (reply as Queue.DeclareOk).queue;
      this.queues.set(name, {
        name,
        declare: request,
        usedAt: this.now(),
        channel: new WeakRef(channel),
      });
      if (this.queues.size >= this.expireAtSize) this.expire();
    } else if (request instanceof Queue.Bind || request instanceof Exchange.Bind) {
      const key = keyOf(request);
      const kept = this.unbound.get(sourceOf(request));
      if (kept && !this.exchanges.has(kept.exchange)) this.exchanges.set(kept.exchange, kept);
      this.bindings.set(key, request);
      index(this.bySource, sourceOf(request)).add(key);
      index(this.byTarget, targetOf(request)).add(key);
    } else if (request instanceof Queue.Unbind || request instanceof Exchange.Unbind) {
      this.forgetBindings([request]);
    } else if (request instanceof Queue.Delete) this.forgetQueue(request.queue);
    else if (request instanceof Exchange.Delete) {
      this.exchanges.delete(request.exchange);
      this.unbound.delete(request.exchange);
      this.forgetBindings(this.bindingsOf('exchange', request.exchange));
    } else this.touch(queueOf(request) ?? '');
  }

  consumerAdded(queue: string, consumer: object): void {
    index(this.consumers, queue).add(consumer);
  }

  /** Does nothing for a consumer of an earlier queue of that name. */
  consumerRemoved(queue: string, consumer: object): void {
    if (!unindex(this.consumers, queue, consumer)) return;
    this.touch(queue);
    if (this.queues.get(queue)?.declare.auto_delete) this.forgetQueue(queue);
  }

  hasConsumers(queue: string): boolean {
    return this.consumers.has(queue);
  }

  has(binding: Binding): boolean {
    return this.bindings.has(keyOf(binding));
  }

  /** The bindings that go when a queue or an exchange does. */
  bindingsOf(kind: 'queue' | 'exchange', name: string): Binding[] {
    const entering = this.listed(this.byTarget, `${kind} ${name}`);
    return kind === 'queue' ? entering : [...this.bindingsFrom(name), ...entering];
  }

  /** The bindings that leave an exchange. */
  bindingsFrom(exchange: string): Binding[] {
    return this.listed(this.bySource, exchange);
  }

  forgetQueue(name: string): void {
    this.queues.delete(name);
    this.aliases.delete(name);
    this.consumers.delete(name);
    this.forgetBindings(this.bindingsOf('queue', name));
  }

  /** The broker has no such queue. `known` was its record when we asked: a newer one stays. */
  foundMissing(name: string, known: QueueRecord | undefined): void {
    if (this.queues.get(name) === known) this.forgetQueue(name);
  }

  /** An auto-delete exchange goes with its last binding, and takes those that lead to it along. */
  forgetBindings(bindings: (Binding | Unbinding)[]): void {
    for (const binding of bindings) {
      const key = keyOf(binding);
      if (!this.bindings.delete(key)) continue;
      const source = sourceOf(binding);
      unindex(this.byTarget, targetOf(binding), key);
      const declare = this.exchanges.get(source);
      if (!unindex(this.bySource, source, key) || !declare?.auto_delete) continue;
      this.exchanges.delete(source);
      const [oldest = ''] = this.unbound.keys();
      if (this.unbound.size >= MAX_UNBOUND) this.unbound.delete(oldest);
      this.unbound.set(source, declare);
      for (const entering of this.bindingsOf('exchange', source)) bindings.push(entering);
    }
  }

  /** Forgets the queues that have outlived their `x-expires`. */
  expire(): void {
    for (const { name, declare, usedAt } of this.queues.values()) {
      const lifetime = Number(declare.arguments?.['x-expires'] ?? Infinity);
      if (!this.consumers.has(name) && this.now() > usedAt + lifetime) this.forgetQueue(name);
    }
    this.expireAtSize = Math.max(64, this.queues.size * 2);
  }

  private touch(queue: string): void {
    const record = this.queues.get(queue);
    if (record !== undefined) record.usedAt = this.now();
  }

  private listed(keys: Map<string, Set<string>>, name: string): Binding[] {
    return [...(keys.get(name) ?? [])].map((key) => this.bindings.get(key) as Binding);
  }
}

/** Returns the queue that a method names, if it is of a kind that names one. */
export function queueOf(method: AMQPMethod): string | undefined {
  return Object.hasOwn(method, 'queue') ? (method as Queue.Purge).queue : undefined;
}

export function isOfQueue(binding: Binding | Unbinding): binding is Queue.Bind | Queue.Unbind {
  return binding instanceof Queue.Bind || binding instanceof Queue.Unbind;
}

export function sourceOf(binding: Binding | Unbinding): string {
  return isOfQueue(binding) ? binding.exchange : binding.source;
}

function targetOf(binding: Binding | Unbinding): string {
  return isOfQueue(binding) ? `queue ${binding.queue}` : `exchange ${binding.destination}`;
}

/** Equal for bindings that the broker takes as the same, whatever the order of their arguments. */
function keyOf(binding: Binding | Unbinding): string {
  const entries = Object.entries(binding.arguments ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  const table = encodeTable(Object.fromEntries(entries)).toString('latin1');
  return JSON.stringify([targetOf(binding), sourceOf(binding), binding.routing_key, table]);
}

function index<T>(keys: Map<string, Set<T>>, name: string): Set<T> {
  const set = keys.get(name) ?? new Set();
  keys.set(name, set);
  return set;
}

/** Returns whether that was the last key under `name`. */
function unindex<T>(keys: Map<string, Set<T>>, name: string, key: T): boolean {
  const set = keys.get(name);
  return set !== undefined && set.delete(key) && set.size === 0 && keys.delete(name);
}
