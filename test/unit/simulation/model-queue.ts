// One queue of the model broker: its messages, and which consumer gets the next.
import type { BasicProperties, FieldTable } from '../../../src/codec/index.js';
import type { ModelChannel } from './model-channel.js';

export interface Content {
  body: string;
  properties: BasicProperties;
}

export interface Message extends Content {
  /** Its place in the queue. In a stream, its offset. */
  offset: number;
  expiresAt: number;
  redelivered: boolean;
  /** The returns that count towards a quorum queue's delivery limit. */
  deliveryCount: number;
  /** All of its returns to a quorum queue, which only RabbitMQ 4.3 counts. */
  acquiredCount: number;
}

export interface Subscription {
  tag: string;
  channel: ModelChannel;
  queue: ModelQueue;
  noAck: boolean;
  exclusive: boolean;
  prefetch: number;
  /** The offset that a stream's consumer reads next. */
  nextOffset: number;
  /** A quorum queue numbers each consumer's deliveries, and settles by tag and this number. */
  nextNumber: number;
}

export class ModelQueue {
  readonly type: 'classic' | 'quorum' | 'stream';
  readonly consumers = new Set<Subscription>();
  /** The messages that no consumer holds. A stream keeps all of its messages here. */
  readonly ready: Message[] = [];
  isDown = false;
  /** A new quorum queue of RabbitMQ 3.10 can take a message before its `x-message-ttl` applies. */
  ttlAppliesAt = 0;
  private nextOffset = 0;
  private readonly returned = new Set<number>();

  constructor(
    readonly name: string,
    readonly owner: object | null,
    readonly autoDelete: boolean,
    readonly settings: FieldTable,
  ) {
    this.type = (settings['x-queue-type'] ?? 'classic') as this['type'];
  }

  /** The bodies of the ready messages. */
  get messages() {
    return this.ready.map(({ body }) => body);
  }

  /** `earlier` has the counts that the message brings from another queue. */
  enqueue(
    { body, properties }: Content,
    now: number,
    earlier = { deliveryCount: 0, acquiredCount: 0 },
  ) {
    const offset = this.nextOffset++;
    const queueTtl = now < this.ttlAppliesAt ? null : this.settings['x-message-ttl'];
    const ttl = Math.min(Number(queueTtl ?? Infinity), Number(properties.expiration ?? Infinity));
    const { deliveryCount, acquiredCount } = earlier;
    const history = {
      expiresAt: now + ttl,
      redelivered: acquiredCount > 0,
      deliveryCount,
      acquiredCount,
    };
    this.ready.push({ body, properties, offset, ...history });
  }

  /** A quorum queue puts it behind those that were returned before, and a classic one in its old place. */
  requeue(message: Message) {
    message.redelivered = true;
    const isLater = ({ offset }: Message) =>
      this.type === 'quorum' ? !this.returned.has(offset) : offset > message.offset;
    const before = this.ready.findIndex(isLater);
    this.returned.add(message.offset);
    this.ready.splice(before < 0 ? this.ready.length : before, 0, message);
  }

  /** Returns the offset at which a stream's consumer starts, given its `x-stream-offset`. */
  startOf(from: unknown = 'next') {
    if (from === 'first') return 0;
    if (from === 'last') return Math.max(this.ready.length - 1, 0);
    if (from === 'next') return this.ready.length;
    return Math.min(Number(from), this.ready.length);
  }

  dispatch() {
    const { ready, type } = this;
    for (const consumer of this.consumers) {
      const first = () => (type === 'stream' ? consumer.nextOffset : 0);
      while (first() < ready.length && consumer.channel.hasCredit(consumer)) {
        const message = type === 'stream' ? ready[consumer.nextOffset++] : ready.shift();
        consumer.channel.deliver(consumer, message!);
      }
      // The successor starts as soon as this one is cancelled, whatever this one still holds.
      if (this.settings['x-single-active-consumer']) return;
    }
  }
}
