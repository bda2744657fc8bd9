import { NOBODY, type Caller, type Waiter } from '../base/waiter.js';
import { amend, type AMQPMethod } from '../codec/method.js';
import { Basic, Queue } from '../codec/spec.js';
import type { ChannelCore, Reply } from '../protocol/channel-core.js';
import type { QueueTypes } from './queue-types.js';
import type { Recovery } from './recovery/recovery.js';
import { queueOf } from './recovery/topology.js';
import type { Operation, SendingChannel } from './send-queue.js';

/** How often a request is sent at most. It may be what brings the connection down each time. */
const MAX_SENDS = 4;

/** A call that sends a request and waits for the reply. */
export interface Request extends Pick<Operation, 'survivesTimeout' | 'mustWait' | 'dropped'> {
  readonly caller: Operation['caller'];
  /** Whether doing it twice could differ from doing it once. */
  readonly isUnrepeatable?: boolean;
  send(core: ChannelCore, waiter: Waiter<Reply>): void;
  answered(reply: Reply): void;
}

/** What requests need of the session. */
export interface RequestsHost {
  readonly recovery: Recovery | null;
  readonly queueTypes: QueueTypes;
}

/**
 * The calls of one channel that ask the broker something, and what their answers leave on record:
 * declarations, and the settings that a new instance of the channel needs again.
 */
export class Requests {
  readonly prefetch = new Prefetch();
  private lastDeclared = '';

  constructor(
    private readonly host: RequestsHost,
    private readonly channel: SendingChannel,
    /** Called when the broker takes back every unacked delivery, for a `basic.recover`. */
    private readonly revoke: (core: ChannelCore) => void,
  ) {}

  /** Sends a method that the user has called for. */
  ask(request: AMQPMethod, caller: Caller<Reply>): void {
    const { recovery } = this.host;
    const mayCreate = request instanceof Queue.Declare && !request.passive;
    const named = (): AMQPMethod => (mayCreate ? request : this.withQueueName(request));
    this.submit({
      caller,
      isUnrepeatable:
        request instanceof Queue.Purge || (request instanceof Basic.Get && request.no_ack),
      mustWait: () => !!recovery?.holdsRequest(named()),
      send: (core, waiter) => {
        const method = named();
        if (method instanceof Basic.Qos) this.prefetch.sent(method);
        else if (method instanceof Basic.Recover) this.revoke(core);
        core.request(recovery?.topology.translate(method) ?? method, {
          resolve: (reply) => {
            this.record(core, method, reply, caller.done);
            waiter.resolve(reply);
          },
          reject: (error) => waiter.reject(error),
        });
      },
      answered: (reply) => caller.resolve(reply),
    });
  }

  /** Queues a request. If it is cut short through no fault of its own, it is sent again. */
  submit(request: Request): void {
    const { channel } = this;
    const { caller } = request;
    let sendsLeft = request.isUnrepeatable ? 1 : MAX_SENDS;
    const run = (core: ChannelCore): void => {
      const turn = channel.sendQueue.nextTurn();
      const reject = (error: Error): void => {
        const mayRepeat = channel.mayRepeat(error) || channel.wasBystanderTo(error);
        if (--sendsLeft > 0 && !caller.done && mayRepeat) {
          channel.sendQueue.repeat(operation, turn);
          return;
        }
        request.dropped?.();
        caller.reject(error);
      };
      request.send(core, { resolve: (reply) => request.answered(reply), reject });
    };
    const operation = { ...request, size: 0, run };
    channel.submit(operation);
  }

  /** An empty queue name means the one last declared here, which a new instance cannot know. */
  withQueueName<M extends AMQPMethod>(method: M): M {
    if (queueOf(method) !== '') return method;
    const queue = this.lastDeclared;
    const isKeyless = (method as Partial<Queue.Bind>).routing_key === '';
    return amend(method, isKeyless ? { queue, routing_key: queue } : { queue });
  }

  private record(core: ChannelCore, method: AMQPMethod, reply: Reply, gaveUp: boolean): void {
    const { recovery, queueTypes } = this.host;
    recovery?.topology.record(method, reply, this.channel);
    queueTypes.record(method, reply);
    if (method instanceof Basic.Qos) this.prefetch.accepted(method);
    else if (method instanceof Basic.Recover) this.revoke(core);
    else if (method instanceof Queue.Declare && reply instanceof Queue.DeclareOk) {
      if (recovery?.topology.aliases.has(method.queue)) reply.queue = method.queue;
      this.lastDeclared = reply.queue;
    } else if (Array.isArray(reply) && gaveUp) core.acks.giveBack(reply[0].delivery_tag, 'nack');
  }
}

/** A channel's `basic.qos`. The broker gives each consumer the value in force when it starts. */
export class Prefetch {
  /** What the user asked for, or `null` before any `basic_qos`. */
  chosen: number | null = null;
  /** The user's `basic.qos` for the whole channel, if that was the last one. */
  private shared: Basic.Qos | null = null;
  private inForce = 0;

  /** The limit for all of the channel's consumers together. */
  get sharedLimit(): number {
    return this.shared?.prefetch_count || Infinity;
  }

  /** The user's `basic.qos` is going out, ahead of any consumer that subscribes from now on. */
  sent(qos: Basic.Qos): void {
    if (!qos.global_qos) this.inForce = qos.prefetch_count;
  }

  accepted(qos: Basic.Qos): void {
    // RabbitMQ lifts the shared limit when it gets a per-consumer one.
    this.shared = qos.global_qos ? qos : null;
    if (qos.global_qos) this.chosen ??= 0;
    else this.chosen = qos.prefetch_count;
  }

  /** Puts `count` in force for the next consumer. */
  apply(core: ChannelCore, count: number): void {
    if (count === this.inForce) return;
    this.inForce = count;
    core.request(new Basic.Qos(0, count, false), NOBODY);
    if (this.shared !== null) core.request(this.shared, NOBODY);
  }

  /** Sets up an instance that has just been opened. */
  restore(core: ChannelCore): void {
    this.inForce = 0;
    if (this.chosen) this.apply(core, this.chosen);
    else if (this.shared !== null) core.request(this.shared, NOBODY);
  }
}
