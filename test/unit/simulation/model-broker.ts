// The state of a broker that connections share: exchanges, queues, bindings and messages.
import type { ModelChannel } from './model-channel.js';

/** Closes a channel. */
export class Refusal extends Error {
  constructor(
    readonly code: number,
    text: string,
  ) {
    super(text);
  }
}

export interface Subscription {
  tag: string;
  channel: ModelChannel;
  queue: ModelQueue;
  noAck: boolean;
  exclusive: boolean;
  prefetch: number;
}

export interface ModelQueue {
  name: string;
  owner: object | null;
  autoDelete: boolean;
  isDown: boolean;
  messages: string[];
  consumers: Set<Subscription>;
}

export interface ModelBinding {
  source: string;
  kind: 'queue' | 'exchange';
  target: string;
  key: string;
}

/** A publish or a verdict of the user's, and how often the broker has carried it out. */
export interface Deed {
  applied: number;
  returned?: boolean;
}

/** How the broker finds out what the user meant by a frame. It throws if they meant nothing. */
export interface Witness {
  published(message: string): Deed;
  settled(delivery: string, verdict: string): Deed;
}

/** How RabbitMQ names a queue in a refusal. */
export const describe = (queue: string) => `queue '${queue}' in vhost '/'`;

export const keyOf = ({ source, kind, target, key }: ModelBinding) =>
  `${source} > ${kind} ${target} (${key})`;

export class ModelBroker {
  readonly exchanges = new Map<string, { autoDelete: boolean }>();
  readonly queues = new Map<string, ModelQueue>();
  readonly bindings = new Map<string, ModelBinding>();
  witness!: Witness;
  channelCloses = 0;
  private serial = 0;

  unique(prefix: string) {
    return `${prefix}${++this.serial}`;
  }

  exchange(name: string) {
    const exchange = this.exchanges.get(name);
    if (!exchange) throw new Refusal(404, `NOT_FOUND - no exchange '${name}' in vhost '/'`);
    return exchange;
  }

  queue(name: string, connection: object) {
    const queue = this.queues.get(name);
    if (!queue) throw new Refusal(404, `NOT_FOUND - no ${describe(name)}`);
    if (queue.owner && queue.owner !== connection) {
      const text =
        `cannot obtain exclusive access to locked ${describe(name)}. It could be originally ` +
        'declared on another connection or the exclusive property value does not match that of ' +
        'the original declaration.';
      throw new Refusal(405, `RESOURCE_LOCKED - ${text}`.slice(0, 255));
    }
    return queue;
  }

  declareQueue(name: string, owner: object | null, autoDelete: boolean) {
    const queue = {
      name,
      owner,
      autoDelete,
      isDown: false,
      messages: [],
      consumers: new Set<never>(),
    };
    this.queues.set(name, queue);
  }

  deleteQueue(queue: ModelQueue) {
    if (this.queues.get(queue.name) !== queue) return;
    this.queues.delete(queue.name);
    for (const consumer of [...queue.consumers]) consumer.channel.cancel(consumer);
    for (const binding of [...this.bindings.values()]) {
      if (binding.kind === 'queue' && binding.target === queue.name) this.unbind(binding);
    }
  }

  deleteExchange(name: string) {
    this.exchanges.delete(name);
    for (const binding of [...this.bindings.values()]) {
      const leadsThere = binding.kind === 'exchange' && binding.target === name;
      if (leadsThere || binding.source === name) this.unbind(binding);
    }
  }

  unbind(binding: ModelBinding) {
    if (!this.bindings.delete(keyOf(binding))) return;
    if (!this.exchanges.get(binding.source)?.autoDelete) return;
    const isUsed = [...this.bindings.values()].some(({ source }) => source === binding.source);
    if (!isUsed) this.deleteExchange(binding.source);
  }

  unsubscribe(consumer: Subscription) {
    const { queue } = consumer;
    consumer.channel.consumers.delete(consumer.tag);
    queue.consumers.delete(consumer);
    if (queue.autoDelete && queue.consumers.size === 0) this.deleteQueue(queue);
  }

  /** Only the first hop: where a message goes is not what is being tested. */
  route(exchange: string, routingKey: string) {
    const names =
      exchange === ''
        ? [routingKey]
        : [...this.bindings.values()]
            .filter(({ source, kind }) => source === exchange && kind === 'queue')
            .map(({ target }) => target);
    return names.flatMap((name) => this.queues.get(name) ?? []);
  }

  dispatch() {
    for (const { messages, consumers } of this.queues.values()) {
      for (const consumer of consumers) {
        while (messages.length > 0 && consumer.channel.hasCredit(consumer)) {
          consumer.channel.deliver(consumer, messages.shift()!);
        }
      }
    }
  }
}
