// One channel of the model broker. What RabbitMQ would punish as a client's bug fails the run.
import assert from 'node:assert/strict';
import { BasicProperties, spec, type AMQPMethod } from '../../../src/codec/index.js';
import type { Rng } from '../../support/fuzz/index.js';
import { describe, keyOf, Refusal } from './model-broker.js';
import type { ModelBinding, ModelBroker, Requeue } from './model-broker.js';
import type { ModelConnection } from './model-connection.js';
import type { Content, Message, ModelQueue, Subscription } from './model-queue.js';

const { Basic, Channel, Confirm, Exchange, Queue, Tx } = spec;

interface Unacked {
  id: string;
  message: Message;
  queue: ModelQueue;
  consumer: Subscription | null;
  /** See {@link Subscription.nextNumber}. */
  number: number;
  deliveredAt: number;
  /** The queue has the message back or has dropped it, though the channel still knows the tag. */
  isStale: boolean;
}

type Settlement = 'ack' | 'drop' | 'nack' | 'reject';

export class ModelChannel {
  readonly consumers = new Map<string, Subscription>();
  unacked = new Map<number, Unacked>();
  /** The broker has sent `channel.close`, and awaits the answer. */
  isClosing = false;
  private lastTag = 0;
  private prefetch = 0;
  private confirms: { last: number; pending: number[] } | null = null;
  private transaction: { work: (() => void)[]; settled: [number, Unacked][] } | null = null;

  constructor(
    readonly number: number,
    private readonly connection: ModelConnection,
    private readonly broker: ModelBroker,
    private readonly rng: Rng,
  ) {}

  receive(method: AMQPMethod, content: Content | null) {
    if (this.isClosing) return;
    try {
      if (method instanceof Basic.Publish) this.publish(method, content!);
      else {
        const reply = this.declare(method) ?? this.consume(method) ?? this.control(method);
        if (reply) this.send(reply);
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.refuse(error, method.INDEX);
    }
  }

  refuse({ code, message }: Refusal, index: number) {
    const late = this.broker.deliversLate ? [...this.consumers.values()] : [];
    if (this.unacked.size > 0) this.connection.costlyCloses++;
    this.release();
    this.isClosing = true;
    this.broker.channelCloses++;
    this.send(new Channel.Close(code, message, index >> 16, index & 0xffff));
    for (const { tag, queue } of late) {
      // These were on their way to the channel when it closed, and the queue has them back.
      for (const message of queue.type === 'classic' ? queue.ready.slice(0, this.rng(3)) : []) {
        const deliver = new Basic.Deliver(tag, ++this.lastTag, false, '', 'late');
        this.connection.sendLate(this.number, deliver, message);
      }
    }
  }

  /**
   * Up to 4.2 an overdue ack closes the channel. From 4.3 only a quorum queue times out. It takes that
   * message back and cancels its consumer, or closes the channel if the client has cancelled it.
   */
  enforceAckTimeout() {
    const { ackTimeout, now, is43 } = this.broker;
    const overdue = [...this.unacked.values()].filter(
      ({ deliveredAt, isStale }) => !isStale && deliveredAt + ackTimeout <= now,
    );
    const close = (value: number) => {
      const text = `delivery acknowledgement on channel ${this.number} timed out. Timeout value used: ${value} ms`;
      this.refuse(new Refusal(406, `PRECONDITION_FAILED - ${text}`), 0);
    };
    if (overdue.length > 0 && !is43) return close(ackTimeout);
    const expired = overdue.filter(({ queue }) => queue.type === 'quorum');
    for (const consumer of new Set(expired.map((one) => one.consumer))) {
      // The consumer stays registered: its tag is taken, and it resumes once these are settled.
      if (!consumer?.queue.consumers.has(consumer) || this.hasTimedOut(consumer)) continue;
      this.send(new Basic.Cancel(consumer.tag, true));
    }
    this.requeue(expired, 'timeout');
    for (const one of expired) one.isStale = true;
    if (expired.some(({ consumer }) => consumer && !this.consumers.has(consumer.tag))) close(-1);
  }

  /** Requeues what is unacked and removes the consumers, as a channel does when it ends. */
  release() {
    this.rollBack();
    this.confirms = null;
    this.requeueAll('close');
    for (const consumer of [...this.consumers.values()]) this.broker.unsubscribe(consumer);
  }

  cancel(consumer: Subscription) {
    this.consumers.delete(consumer.tag);
    consumer.queue.consumers.delete(consumer);
    this.send(new Basic.Cancel(consumer.tag, true));
  }

  /** A classic queue that restarts has its unacked messages back, and ignores their acks. */
  queueRestarted(queue: ModelQueue) {
    const held = [...this.unacked.values()].filter((one) => one.queue === queue);
    this.requeue(held, 'close');
    for (const one of held) one.isStale = true;
  }

  hasCredit(consumer: Subscription) {
    if (this.hasTimedOut(consumer)) return false;
    return consumer.prefetch === 0 || this.heldBy(consumer).length < consumer.prefetch;
  }

  deliver(consumer: Subscription, message: Message) {
    const { tag, queue, noAck } = consumer;
    const id = this.handOut(queue, message, consumer, noAck);
    const key = this.broker.namesDeliveries ? id : queue.name;
    const method = new Basic.Deliver(tag, this.lastTag, message.redelivered, '', key);
    this.send(method, withBrokerHeaders(queue, message));
  }

  /** Confirms some publishes, in any order and at times several at once. */
  confirmSome() {
    const pending = this.confirms?.pending ?? [];
    while (pending.length > 0 && this.rng(4) > 0) {
      const index = this.rng(pending.length);
      const multiple = this.rng(2) === 0;
      const covered = multiple ? pending.splice(0, index + 1) : pending.splice(index, 1);
      const Answer = this.rng(20) === 0 ? Basic.Nack : Basic.Ack;
      this.send(new Answer(covered.at(-1), multiple));
    }
    return pending.length;
  }

  private send(method: AMQPMethod, content?: Content) {
    this.connection.send(this.number, method, content);
  }

  private heldBy(consumer: Subscription | null) {
    return [...this.unacked.values()].filter((one) => one.consumer === consumer);
  }

  private hasTimedOut(consumer: Subscription) {
    return this.heldBy(consumer).some(({ isStale }) => isStale);
  }

  private handOut(
    queue: ModelQueue,
    message: Message,
    consumer: Subscription | null,
    noAck: boolean,
  ) {
    const id = this.broker.unique('delivery');
    this.lastTag++;
    if (noAck) return id;
    const number = consumer ? consumer.nextNumber++ : 0;
    const state = { number, deliveredAt: this.broker.now, isStale: false };
    this.unacked.set(this.lastTag, { id, message, queue, consumer, ...state });
    return id;
  }

  private publish({ exchange, routing_key, mandatory }: spec.Basic.Publish, content: Content) {
    // Padding only makes a publish large.
    const message = { ...content, body: content.body.trimEnd() };
    const deed = this.broker.witness.published(message.body);
    if (exchange !== '') this.broker.exchange(exchange);
    this.confirms?.pending.push(++this.confirms.last);
    this.perform(() => {
      const queues = this.broker.route(exchange, routing_key);
      deed.applied++;
      for (const queue of queues) queue.enqueue(message, this.broker.now);
      deed.returned = mandatory && queues.length === 0;
      if (deed.returned)
        this.send(new Basic.Return(312, 'NO_ROUTE', exchange, routing_key), content);
    });
  }

  private perform(work: () => void) {
    if (this.transaction) this.transaction.work.push(work);
    else work();
  }

  private settle(tag: number, multiple: boolean, how: Settlement) {
    assert(this.unacked.has(tag), `Unknown delivery tag ${tag} on channel ${this.number}`);
    const verdict = how === 'nack' || how === 'reject' ? 'requeue' : how;
    for (const [each, unacked] of [...this.unacked]) {
      if (multiple ? each > tag : each !== tag) continue;
      const deed = this.broker.witness.settled(unacked.id, verdict);
      this.perform(() => {
        deed.applied++;
        this.apply(unacked, how);
      });
      this.unacked.delete(each);
      this.transaction?.settled.push([each, unacked]);
    }
    return null;
  }

  private apply(named: Unacked, how: Settlement) {
    // After an ack timeout, the number may belong to a new subscription under the same tag.
    const target = named.isStale
      ? [...this.unacked.values()].find(
          ({ consumer, number, isStale }) =>
            named.queue.type === 'quorum' &&
            !isStale &&
            consumer?.tag === named.consumer?.tag &&
            number === named.number,
        )
      : named;
    if (!target) return;
    if (how === 'drop') this.broker.deadLetter(target.queue, target.message);
    else if (how !== 'ack') this.requeue([target], how);
    if (target !== named) target.isStale = true;
  }

  private requeue(deliveries: Unacked[], cause: Requeue['cause']) {
    for (const one of deliveries) {
      if (one.isStale) continue;
      const { message, queue, consumer } = one;
      const behind = this.heldBy(consumer).filter(({ number }) => number < one.number).length;
      this.broker.requeue({ message, queue, connection: this.connection, cause, behind });
    }
  }

  private requeueAll(cause: Requeue['cause']) {
    this.requeue([...this.unacked.values()], cause);
    this.unacked.clear();
  }

  private rollBack() {
    if (!this.transaction) return;
    this.unacked = new Map([...this.unacked, ...this.transaction.settled]);
    this.transaction = { work: [], settled: [] };
  }

  private queue(name: string) {
    return this.broker.queue(name, this.connection);
  }

  private runningQueue(name: string) {
    const queue = this.queue(name);
    if (queue.isDown && queue.type !== 'stream') {
      throw new Refusal(404, `NOT_FOUND - ${this.broker.absence(describe(name))}`);
    }
    return queue;
  }

  private declare(method: AMQPMethod): AMQPMethod | undefined {
    const { broker } = this;
    if (method instanceof Exchange.Declare) {
      if (method.passive || broker.exchanges.has(method.exchange)) broker.exchange(method.exchange);
      else broker.exchanges.set(method.exchange, { autoDelete: method.auto_delete });
      return new Exchange.DeclareOk();
    }
    if (method instanceof Exchange.Delete) {
      broker.deleteExchange(method.exchange);
      return new Exchange.DeleteOk();
    }
    if (method instanceof Queue.Declare) {
      const declared = ({ name, ready, consumers }: ModelQueue) =>
        new Queue.DeclareOk(name, ready.length, consumers.size);
      if (method.passive) return declared(this.runningQueue(method.queue));
      assert(!method.queue.startsWith('amq.'), 'A server-named queue was declared by name');
      const name = method.queue || broker.unique('amq.gen-');
      if (broker.queues.has(name)) return declared(this.queue(name));
      const owner = method.exclusive ? this.connection : null;
      return declared(broker.declareQueue(name, owner, method.auto_delete, method.arguments ?? {}));
    }
    if (method instanceof Queue.Delete) {
      if (broker.queues.has(method.queue)) broker.deleteQueue(this.queue(method.queue));
      return new Queue.DeleteOk(0);
    }
    if (method instanceof Queue.Purge) {
      return new Queue.PurgeOk(this.queue(method.queue).ready.splice(0).length);
    }
    if (method instanceof Queue.Bind || method instanceof Exchange.Bind) {
      const binding = bindingOf(method);
      broker.exchange(binding.source);
      if (binding.kind === 'queue') this.queue(binding.target);
      else broker.exchange(binding.target);
      broker.bindings.set(keyOf(binding), binding);
      return binding.kind === 'queue' ? new Queue.BindOk() : new Exchange.BindOk();
    }
    if (method instanceof Queue.Unbind || method instanceof Exchange.Unbind) {
      broker.unbind(bindingOf(method));
      return method instanceof Queue.Unbind ? new Queue.UnbindOk() : new Exchange.UnbindOk();
    }
    return undefined;
  }

  private consume(method: AMQPMethod): AMQPMethod | undefined {
    if (method instanceof Basic.Qos) {
      this.prefetch = method.prefetch_count;
      return new Basic.QosOk();
    }
    if (method instanceof Basic.Consume) return this.subscribe(method);
    if (method instanceof Basic.Cancel) {
      const consumer = this.consumers.get(method.consumer_tag);
      if (consumer) this.broker.unsubscribe(consumer);
      return new Basic.CancelOk(method.consumer_tag);
    }
    if (method instanceof Basic.Recover) {
      this.requeueAll('nack');
      return new Basic.RecoverOk();
    }
    return undefined;
  }

  private subscribe(method: spec.Basic.Consume) {
    const { consumer_tag: tag, no_ack: noAck, exclusive } = method;
    assert(!this.consumers.has(tag), `Consumer tag ${tag} was reused`);
    const queue = this.runningQueue(method.queue);
    const name = describe(queue.name);
    const from = method.arguments?.['x-stream-offset'];
    const prefetch = noAck ? 0 : this.prefetch;
    const invalid = (text: string) => new Refusal(406, `PRECONDITION_FAILED - ${text}`);
    if (queue.type === 'stream') {
      assert(!noAck, 'RabbitMQ closes the connection for a no-ack consumer of a stream');
      if (prefetch === 0) throw invalid(`consumer prefetch count is not set for stream ${name}`);
      if (queue.isDown) {
        throw invalid(`stream ${name} does not have a running replica on the local node`);
      }
    } else if (from !== undefined) {
      const type = `rabbit_${queue.type}_queue`;
      throw invalid(`invalid arg 'x-stream-offset' for ${name} of queue type ${type}`);
    }
    // A quorum queue ignores `exclusive`.
    if (
      queue.type !== 'quorum' &&
      [...queue.consumers].some((other) => exclusive || other.exclusive)
    ) {
      throw new Refusal(403, `ACCESS_REFUSED - ${name} in exclusive use`);
    }
    // A quorum queue remembers a cancelled consumer's numbering while it holds a message of it.
    const held = [...this.unacked.values()].find(
      (one) => !one.isStale && one.consumer?.tag === tag,
    );
    const start = { nextOffset: queue.startOf(from), nextNumber: held?.consumer?.nextNumber ?? 0 };
    const consumer = { tag, channel: this, queue, noAck, exclusive, prefetch, ...start };
    this.consumers.set(tag, consumer);
    queue.consumers.add(consumer);
    return new Basic.ConsumeOk(tag);
  }

  private control(method: AMQPMethod): AMQPMethod | null {
    if (method instanceof Basic.Ack)
      return this.settle(method.delivery_tag, method.multiple, 'ack');
    if (method instanceof Basic.Nack || method instanceof Basic.Reject) {
      const multiple = method instanceof Basic.Nack && method.multiple;
      const requeue = method instanceof Basic.Nack ? 'nack' : 'reject';
      return this.settle(method.delivery_tag, multiple, method.requeue ? requeue : 'drop');
    }
    if (method instanceof Basic.Get) {
      const queue = this.runningQueue(method.queue);
      const message = queue.ready.shift();
      if (message === undefined) return new Basic.GetEmpty();
      const id = this.handOut(queue, message, null, method.no_ack);
      const reply = new Basic.GetOk(this.lastTag, message.redelivered, '', id, queue.ready.length);
      this.send(reply, withBrokerHeaders(queue, message));
      return null;
    }
    if (method instanceof Channel.Flow) {
      assert(method.active, 'RabbitMQ closes the connection for channel.flow with active=false');
      return new Channel.FlowOk(true);
    }
    if (method instanceof Confirm.Select) {
      assert(!this.transaction, 'Confirms were asked for in a transaction');
      this.confirms ??= { last: 0, pending: [] };
      return method.nowait ? null : new Confirm.SelectOk();
    }
    if (method instanceof Tx.Select) {
      assert(!this.confirms, 'A transaction was asked for in confirm mode');
      this.transaction ??= { work: [], settled: [] };
      return new Tx.SelectOk();
    }
    assert(this.transaction, `${method.NAME} came outside a transaction`);
    if (method instanceof Tx.Rollback) {
      this.rollBack();
      return new Tx.RollbackOk();
    }
    assert(method instanceof Tx.Commit, `${method.NAME} is unexpected`);
    for (const work of this.transaction.work) work();
    this.transaction = { work: [], settled: [] };
    return new Tx.CommitOk();
  }
}

function withBrokerHeaders({ type }: ModelQueue, message: Message): Content {
  const { offset, deliveryCount, acquiredCount } = message;
  const added = {
    ...(type === 'stream' && { 'x-stream-offset': offset }),
    ...(deliveryCount > 0 && { 'x-delivery-count': deliveryCount }),
    ...(acquiredCount > 0 && { 'x-acquired-count': acquiredCount }),
  };
  if (Object.keys(added).length === 0) return message;
  const properties = new BasicProperties(message.properties);
  properties.headers = { ...properties.headers, ...added };
  return { body: message.body, properties };
}

export function bindingOf(
  method: spec.Queue.Bind | spec.Queue.Unbind | spec.Exchange.Bind | spec.Exchange.Unbind,
): ModelBinding {
  const key = method.routing_key;
  return 'queue' in method
    ? { source: method.exchange, kind: 'queue', target: method.queue, key }
    : { source: method.source, kind: 'exchange', target: method.destination, key };
}
