// The state of a broker that connections share: exchanges, queues, bindings and messages.
import {
  BasicProperties,
  type AMQPMethod,
  type FieldTable,
  type spec,
} from '../../../src/codec/index.js';
import type { ModelConnection } from './model-connection.js';
import { ModelQueue, type Message, type Subscription } from './model-queue.js';

/** Closes a channel. */
export class Refusal extends Error {
  constructor(
    readonly code: number,
    text: string,
  ) {
    super(text);
  }
}

export interface ModelBinding {
  source: string;
  kind: 'queue' | 'exchange';
  target: string;
  key: string;
}

/** A publish or a settlement of the user's, and how often the broker has carried it out. */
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

/** The 404s that mean "try again later", each for a queue as {@link describe} names it. */
export const ABSENCES = [
  (queue: string) => `home node 'rabbit@model' of durable ${queue} is down or inaccessible`,
  (queue: string) => `${queue} process is stopped by supervisor`,
  (queue: string) => `${queue} has crashed and failed to restart`,
  (queue: string) => `failed to perform operation on ${queue} due to timeout`,
  (queue: string) =>
    `failed to perform operation on ${queue}: its master replica <0.1.0> may be stopping or being demoted`,
];

/** A delivery that goes back to its queue unacked. */
export interface Requeue {
  message: Message;
  queue: ModelQueue;
  connection: object;
  cause: 'nack' | 'reject' | 'close' | 'timeout';
  /** How many earlier deliveries its consumer held. */
  behind: number;
}

export class ModelBroker {
  readonly exchanges = new Map<string, { autoDelete: boolean }>();
  readonly queues = new Map<string, ModelQueue>();
  readonly bindings = new Map<string, ModelBinding>();
  witness: Witness = { published: () => ({ applied: 0 }), settled: () => ({ applied: 0 }) };
  /** Hears of each requeue, and whether it counts towards a delivery limit. */
  onRequeue: (requeue: Requeue, counts: boolean) => void = () => undefined;
  /** Decides the rules for delivery counts and ack timeouts. */
  version: '3.10.8' | '4.2.5' | '4.3.5' = '3.10.8';
  /** Milliseconds that a delivery may stay unacked. */
  ackTimeout = Infinity;
  /** Whether a classic queue's deliveries may follow the broker's own `channel.close`. */
  deliversLate = false;
  /** Whether a delivery's own name travels as its routing key, in place of the queue's name. */
  namesDeliveries = true;
  /** How the broker words its refusal of a queue that is down. */
  absence = ABSENCES[0]!;
  /** Which methods get no answer for now, and block their channel. */
  stalls: (method: AMQPMethod) => boolean = () => false;
  /** Returns the close with which a method ends its whole connection, if it does. */
  closesOver: (method: AMQPMethod, connection: ModelConnection) => spec.Connection.Close | null =
    () => null;
  /** Conditions that pass. */
  readonly trouble = { alarm: false, loginsRefused: false, channelLimit: false };
  now = 0;
  channelCloses = 0;
  private serial = 0;

  get is43() {
    return this.version.startsWith('4.3.');
  }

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

  declareQueue(name: string, owner: object | null, autoDelete: boolean, settings: FieldTable = {}) {
    const queue = new ModelQueue(name, owner, autoDelete, settings);
    if (this.version === '3.10.8') queue.ttlAppliesAt = this.now + 10;
    this.queues.set(name, queue);
    return queue;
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
    for (const queue of this.queues.values()) queue.dispatch();
  }

  /** Puts a message back, or dead-letters it if that takes it past its queue's delivery limit. */
  requeue(requeue: Requeue) {
    const { message, queue, cause } = requeue;
    if (queue.type === 'stream') return;
    const isFree = this.is43 && (cause === 'nack' || cause === 'timeout');
    const counts = queue.type === 'quorum' && !isFree;
    if (counts) message.deliveryCount++;
    if (this.is43 && queue.type === 'quorum') message.acquiredCount++;
    this.onRequeue(requeue, counts);
    const limit = queue.settings['x-delivery-limit'] ?? (this.version < '4' ? Infinity : 20);
    if (message.deliveryCount > Number(limit)) this.deadLetter(queue, message);
    else queue.requeue(message);
  }

  /** Without a dead-letter exchange, the message is gone. */
  deadLetter({ name, type, settings }: ModelQueue, message: Message) {
    const exchange = settings['x-dead-letter-exchange'] as string | undefined;
    if (exchange === undefined || type === 'stream') return;
    const key = (settings['x-dead-letter-routing-key'] ?? name) as string;
    const properties = new BasicProperties(message.properties);
    properties.expiration = null;
    for (const target of this.route(exchange, key)) {
      const keepsCounts = this.is43 && target.type === 'quorum';
      target.enqueue(
        { body: message.body, properties },
        this.now,
        keepsCounts ? message : undefined,
      );
    }
  }

  /** Dead-letters the messages that have expired. One that has not holds up those behind it. */
  expireMessages() {
    for (const queue of this.queues.values()) {
      while (queue.ready.length > 0 && queue.ready[0]!.expiresAt <= this.now) {
        this.deadLetter(queue, queue.ready.shift()!);
      }
    }
  }
}
