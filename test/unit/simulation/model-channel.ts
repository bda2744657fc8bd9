// One channel of the model broker. What RabbitMQ would punish as a client's bug fails the run.
import assert from 'node:assert/strict';
import { spec, type AMQPMethod } from '../../../src/codec/index.js';
import type { Rng } from '../../support/fuzz/index.js';
import { describe, keyOf, Refusal } from './model-broker.js';
import type { ModelBinding, ModelBroker, ModelQueue, Subscription } from './model-broker.js';
import type { ModelConnection } from './model-connection.js';

const { Basic, Channel, Confirm, Exchange, Queue, Tx } = spec;

interface Unacked {
  id: string;
  message: string;
  queue: ModelQueue;
  consumer: Subscription | null;
}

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

  receive(method: AMQPMethod, body: string) {
    if (this.isClosing) return;
    try {
      if (method instanceof Basic.Publish) this.publish(method, body);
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
    this.release();
    this.isClosing = true;
    this.broker.channelCloses++;
    this.send(new Channel.Close(code, message, index >> 16, index & 0xffff));
  }

  /** Lets go of everything, as a channel does when it ends. */
  release() {
    this.rollBack();
    this.confirms = null;
    this.requeueAll();
    for (const consumer of [...this.consumers.values()]) this.broker.unsubscribe(consumer);
  }

  cancel(consumer: Subscription) {
    this.consumers.delete(consumer.tag);
    consumer.queue.consumers.delete(consumer);
    this.send(new Basic.Cancel(consumer.tag, true));
  }

  hasCredit(consumer: Subscription) {
    const held = [...this.unacked.values()].filter((one) => one.consumer === consumer);
    return consumer.prefetch === 0 || held.length < consumer.prefetch;
  }

  /** Each delivery has a name of its own, which travels as its routing key. */
  deliver(consumer: Subscription, message: string) {
    const id = this.handOut(consumer.queue, message, consumer, consumer.noAck);
    this.send(new Basic.Deliver(consumer.tag, this.lastTag, false, '', id), message);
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

  private send(method: AMQPMethod, body?: string) {
    this.connection.send(this.number, method, body);
  }

  private handOut(
    queue: ModelQueue,
    message: string,
    consumer: Subscription | null,
    noAck: boolean,
  ) {
    const id = this.broker.unique('delivery');
    this.lastTag++;
    if (!noAck) this.unacked.set(this.lastTag, { id, message, queue, consumer });
    return id;
  }

  private publish({ exchange, routing_key, mandatory }: spec.Basic.Publish, body: string) {
    const message = body.slice(0, 12).trimEnd();
    const deed = this.broker.witness.published(message);
    if (exchange !== '') this.broker.exchange(exchange);
    this.confirms?.pending.push(++this.confirms.last);
    this.perform(() => {
      const queues = this.broker.route(exchange, routing_key);
      deed.applied++;
      for (const queue of queues) queue.messages.push(message);
      deed.returned = mandatory && queues.length === 0;
      if (deed.returned) this.send(new Basic.Return(312, 'NO_ROUTE', exchange, routing_key), body);
    });
  }

  private perform(work: () => void) {
    if (this.transaction) this.transaction.work.push(work);
    else work();
  }

  private settle(tag: number, multiple: boolean, verdict: 'ack' | 'requeue' | 'drop') {
    assert(this.unacked.has(tag), `Unknown delivery tag ${tag} on channel ${this.number}`);
    for (const [each, unacked] of [...this.unacked]) {
      if (multiple ? each > tag : each !== tag) continue;
      const deed = this.broker.witness.settled(unacked.id, verdict);
      this.unacked.delete(each);
      this.transaction?.settled.push([each, unacked]);
      this.perform(() => {
        deed.applied++;
        if (verdict === 'requeue') unacked.queue.messages.push(unacked.message);
      });
    }
    return null;
  }

  private requeueAll() {
    for (const { queue, message } of this.unacked.values()) queue.messages.push(message);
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
    if (queue.isDown) {
      const text = `home node 'rabbit@model' of durable ${describe(name)} is down or inaccessible`;
      throw new Refusal(404, `NOT_FOUND - ${text}`);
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
      if (method.passive) return new Queue.DeclareOk(this.runningQueue(method.queue).name, 0, 0);
      assert(!method.queue.startsWith('amq.'), 'A server-named queue was declared by name');
      const name = method.queue || broker.unique('amq.gen-');
      if (broker.queues.has(name)) this.queue(name);
      else broker.declareQueue(name, method.exclusive ? this.connection : null, method.auto_delete);
      return new Queue.DeclareOk(name, 0, 0);
    }
    if (method instanceof Queue.Delete) {
      if (broker.queues.has(method.queue)) broker.deleteQueue(this.queue(method.queue));
      return new Queue.DeleteOk(0);
    }
    if (method instanceof Queue.Purge) {
      return new Queue.PurgeOk(this.queue(method.queue).messages.splice(0).length);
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
    if (method instanceof Basic.Consume) {
      const { consumer_tag: tag, no_ack: noAck, exclusive } = method;
      assert(!this.consumers.has(tag), `Consumer tag ${tag} was reused`);
      const queue = this.runningQueue(method.queue);
      if (method.arguments?.['x-stream-offset'] !== undefined) {
        const text = `invalid arg 'x-stream-offset' for ${describe(queue.name)} of queue type rabbit_classic_queue`;
        throw new Refusal(406, `PRECONDITION_FAILED - ${text}`);
      }
      if ([...queue.consumers].some((other) => exclusive || other.exclusive)) {
        throw new Refusal(403, `ACCESS_REFUSED - ${describe(queue.name)} in exclusive use`);
      }
      const prefetch = noAck ? 0 : this.prefetch;
      const consumer = { tag, channel: this, queue, noAck, exclusive, prefetch };
      this.consumers.set(tag, consumer);
      queue.consumers.add(consumer);
      return new Basic.ConsumeOk(tag);
    }
    if (method instanceof Basic.Cancel) {
      const consumer = this.consumers.get(method.consumer_tag);
      if (consumer) this.broker.unsubscribe(consumer);
      return new Basic.CancelOk(method.consumer_tag);
    }
    if (method instanceof Basic.Recover) {
      this.requeueAll();
      return new Basic.RecoverOk();
    }
    return undefined;
  }

  private control(method: AMQPMethod): AMQPMethod | null {
    if (method instanceof Basic.Ack)
      return this.settle(method.delivery_tag, method.multiple, 'ack');
    if (method instanceof Basic.Nack || method instanceof Basic.Reject) {
      const multiple = method instanceof Basic.Nack && method.multiple;
      return this.settle(method.delivery_tag, multiple, method.requeue ? 'requeue' : 'drop');
    }
    if (method instanceof Basic.Get) {
      const queue = this.runningQueue(method.queue);
      const message = queue.messages.shift();
      if (message === undefined) return new Basic.GetEmpty();
      const id = this.handOut(queue, message, null, method.no_ack);
      this.send(new Basic.GetOk(this.lastTag, false, '', id, 0), message);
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

export function bindingOf(
  method: spec.Queue.Bind | spec.Queue.Unbind | spec.Exchange.Bind | spec.Exchange.Unbind,
): ModelBinding {
  const key = method.routing_key;
  return 'queue' in method
    ? { source: method.exchange, kind: 'queue', target: method.queue, key }
    : { source: method.source, kind: 'exchange', target: method.destination, key };
}
