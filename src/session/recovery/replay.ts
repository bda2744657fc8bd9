import { ChannelClosedByBroker, NoFreeChannels } from '../../base/exceptions.js';
import type { AMQPMethod } from '../../codec/method.js';
import { Exchange, Queue } from '../../codec/spec.js';
import { isGone, isLocked, isMissing, isProvoked } from '../../protocol/refusals.js';
import type { Script } from '../scratch-channel.js';
import type { Holdoffs } from './holdoffs.js';
import { Retries, type RecoveryHost, type RecoveryPolicy } from './retry.js';
import { isOfQueue, sourceOf, type Binding, type QueueRecord, type Topology } from './topology.js';

/** A queue on record that has not been declared again yet. */
interface PendingQueue {
  /** Why the last try failed, or `null` during the first. */
  error: Error | null;
  /**
   * Whether calls that name it wait. They do not if it outlives a loss or its node is down: that can
   * last for long, and the broker refuses such calls itself.
   */
  holdsCalls: boolean;
  /** Whether its bindings have to follow once it is declared. */
  lacksBindings: boolean;
  readonly waiters: (() => void)[];
}

/** One thing to declare again. */
interface Task {
  /** Stands for it on every connection. */
  readonly subject: object;
  isWanted(): boolean;
  run(): Script;
  /** Whether to go on trying after a refusal that {@link Retries.mayHeal} does not cover. */
  waitsOut?(error: Error): boolean;
  /** A try has failed, and another will follow. */
  onDelayed?(error: Error): void;
  giveUp(error: Error): void;
  /** It has worked, has been given up, or is no longer wanted. */
  onSettled?(): Script;
}

/** Whether the broker chose a queue's name, so that nobody can declare it again. */
export function isServerNamed(queue: string): boolean {
  return queue.startsWith('amq.gen-');
}

/**
 * Declares the recorded topology again. Each thing gets one try at once. What fails then, but may
 * heal, is tried again in the background, and holds nothing else up. Nor does what stalls.
 */
export class Replay {
  readonly pending = new Map<string, PendingQueue>();
  /**
   * Auto-delete queues that we had no consumer on, and that were gone after a loss. Another
   * connection may have used such a queue up, so it comes back only if the program uses it again.
   */
  readonly dormant = new Map<string, QueueRecord>();
  /** Bindings that a loss may well have removed with their queue, until their first try is over. */
  readonly unbound = new Set<Binding>();
  /** Whether nothing but one request of the replay's is on the wire, so that a close is its doing. */
  isAlone = false;

  constructor(
    private readonly host: RecoveryHost,
    private readonly policy: RecoveryPolicy,
    private readonly topology: Topology,
    private readonly holdoffs: Holdoffs,
  ) {}

  /** Declares exchanges, then queues, then bindings, on a new connection. Each is one stage. */
  *all(): Generator<Script[], void> {
    const { topology, dormant } = this;
    this.pending.clear();
    this.unbound.clear();
    topology.expire();
    for (const name of dormant.keys()) if (!this.isDormant(name)) dormant.delete(name);
    let isChecked = false;
    yield [...topology.queues.values()].map((one) => this.checkAutoDeleted(one, () => isChecked));
    isChecked = true;
    yield [...topology.exchanges.keys()].map((name) => this.exchange(name));
    const queues = [...topology.queues.values()].filter(({ name }) => !this.isDormant(name));
    yield queues.map((record) => {
      const holdsCalls = isTransient(record);
      const entry = { error: null, holdsCalls, lacksBindings: false, waiters: [] };
      this.pending.set(record.name, entry);
      return this.queue(record, !record.declare.exclusive, entry);
    });
    for (const { name } of queues.filter(isTransient)) {
      for (const binding of topology.bindingsOf('queue', name)) this.unbound.add(binding);
    }
    yield [...topology.bindings.values()].map((binding) => this.firstBinding(binding));
  }

  isDormant(queue: string): boolean {
    const record = this.dormant.get(queue);
    return record !== undefined && record === this.topology.queues.get(queue);
  }

  /** Brings back, with its bindings, a queue that the broker has deleted by itself. */
  revive(record: QueueRecord): void {
    if (this.pending.has(record.name)) return;
    this.dormant.delete(record.name);
    const entry = { error: null, holdsCalls: true, lacksBindings: true, waiters: [] };
    this.pending.set(record.name, entry);
    this.inBackground(() => this.queue(record, true, entry));
  }

  /** Runs `then` once `queue` is no longer pending, unless the connection is lost first. */
  whenDeclared(queue: string, then: () => void): void {
    if (!this.pending.get(queue)?.waiters.push(then)) then();
  }

  private *checkAutoDeleted(record: QueueRecord, isTooLate: () => boolean): Script {
    const { topology } = this;
    const { name, declare } = record;
    if (!declare.auto_delete || declare.exclusive || topology.hasConsumers(name)) return;
    try {
      if (this.isDormant(name) || !(yield* this.queueIsGone(name)) || isTooLate()) return;
    } catch {
      // It cannot be asked about, so it is declared again like any other.
      return;
    }
    // A restart would have spared a durable queue, so that one was deleted on purpose.
    if (declare.durable) topology.foundMissing(name, record);
    else this.dormant.set(name, record);
  }

  private *exchange(name: string): Script {
    const { topology, host } = this;
    const declare = topology.exchanges.get(name);
    if (declare === undefined) return;
    yield* this.attempt({
      subject: declare,
      isWanted: () => topology.exchanges.get(name) === declare,
      *run() {
        yield declare;
      },
      giveUp(error) {
        // Its bindings are still tried: after a conflict the exchange is there, if different.
        topology.exchanges.delete(name);
        host.gaveUp(error, null);
      },
    });
  }

  /** A server-named queue that `mayExist` is looked for first, since it may still hold messages. */
  private *queue(record: QueueRecord, mayExist: boolean, entry: PendingQueue): Script {
    const { topology, host } = this;
    const { name } = record;
    const current = topology.currentName(name);
    const isWanted = (): boolean =>
      topology.queues.has(name) && topology.currentName(name) === current;
    yield* this.attempt({
      subject: record,
      isWanted,
      run: () => this.declareQueue(record, mayExist, isWanted),
      onDelayed(error) {
        entry.holdsCalls = isLocked(error) || (!isRefusal(error) && entry.holdsCalls);
        entry.lacksBindings = true;
        entry.error = error;
      },
      giveUp(error) {
        topology.forgetQueue(name);
        host.gaveUp(error, name);
      },
      onSettled: () => this.queueIsSettled(name, entry),
    });
  }

  private *declareQueue(record: QueueRecord, mayExist: boolean, isWanted: () => boolean): Script {
    const { name, declare } = record;
    if (declare.queue === '' && mayExist && !(yield* this.queueIsGone(name))) return;
    if (!isWanted()) return;
    const { queue } = (yield declare) as Queue.DeclareOk;
    if (isWanted()) {
      if (queue !== name) this.topology.aliases.set(name, queue);
    } else if (declare.queue === '' || declare.auto_delete) {
      // The user was done with it before the answer came. It goes if it is unused and empty.
      yield* refusalOf(new Queue.Delete(0, queue, true, true));
    }
  }

  private *queueIsSettled(name: string, entry: PendingQueue): Script {
    const bindings = entry.lacksBindings ? this.topology.bindingsOf('queue', name) : [];
    for (const binding of bindings) yield* this.binding(binding, true);
    this.pending.delete(name);
    for (const waiter of entry.waiters) waiter();
    this.host.advanceChannels();
  }

  private *firstBinding(binding: Binding): Script {
    yield* this.binding(binding);
    if (this.unbound.delete(binding)) this.host.advanceChannels();
  }

  /** A binding to a pending queue is left until that queue `isBack`. */
  private *binding(binding: Binding, isBack = false): Script {
    const { topology, host } = this;
    const queue = isOfQueue(binding) ? binding.queue : null;
    if (queue !== null && !isBack && this.isDormant(queue)) return;
    const entry = queue === null || isBack ? undefined : this.pending.get(queue);
    if (entry !== undefined) {
      yield* this.bindEarly(binding, entry);
      return;
    }
    const isStranded = queue !== null && isServerNamed(queue) && !topology.queues.has(queue);
    yield* this.attempt({
      subject: binding,
      isWanted: () => topology.has(binding),
      run: () => this.bind(binding),
      // The missing end is another connection's, which may not have declared it again yet.
      waitsOut: (error) => isMissing(error) && !isStranded,
      giveUp(error) {
        topology.forgetBindings([binding]);
        host.gaveUp(error, queue);
      },
    });
  }

  /**
   * A durable queue's declaration may stall because its node is down, or because it is being made
   * anew. A bind tells which, and in the second case publishes must wait or they would miss it.
   */
  private *bindEarly(binding: Binding, entry: PendingQueue): Script {
    entry.lacksBindings = true;
    if (entry.error !== null || entry.holdsCalls || this.holdoffs.has(binding)) return;
    if (!this.topology.has(binding)) return;
    this.holdoffs.trying(binding);
    try {
      if (isGone(yield* this.sendBind(binding)) && entry.error === null) entry.holdsCalls = true;
    } catch (error) {
      this.holdoffs.connectionEnded(binding, error as Error);
    }
  }

  private *bind(binding: Binding): Script {
    const refusal = yield* this.sendBind(binding);
    if (refusal !== null && (!isGone(refusal) || !(yield* this.reviveEnds(binding)))) throw refusal;
  }

  /** Returns the refusal, if any. It undoes a binding that the user has removed in the meantime. */
  private *sendBind(binding: Binding): Script<ChannelClosedByBroker | null> {
    const { topology } = this;
    const refusal = yield* refusalOf(topology.translate(binding));
    if (refusal === null && !topology.has(binding)) {
      yield* refusalOf(topology.translate(unbindOf(binding)));
    }
    return refusal;
  }

  /**
   * An auto-delete end of ours can vanish after it was declared, when the broker notices that the
   * old connection is dead. Returns whether one had, and is now on its way back with its bindings.
   */
  private *reviveEnds(binding: Binding): Script<boolean> {
    const { topology } = this;
    const record = isOfQueue(binding) ? topology.queues.get(binding.queue) : undefined;
    const exchanges = [sourceOf(binding), ...(isOfQueue(binding) ? [] : [binding.destination])];
    let hasVanished = false;
    for (const name of exchanges) {
      if (!topology.exchanges.has(name)) continue;
      if (!isGone(yield* refusalOf(new Exchange.Declare(0, name, '', true)))) continue;
      hasVanished = true;
      yield* this.exchange(name);
      this.inBackground(() => this.bindings(topology.bindingsOf('exchange', name)));
    }
    if (record === undefined || this.pending.has(record.name)) return hasVanished;
    if (!(yield* this.queueIsGone(record.name))) return hasVanished;
    this.revive(record);
    return true;
  }

  private *bindings(bindings: Binding[]): Script {
    for (const binding of bindings) yield* this.binding(binding);
  }

  private *queueIsGone(name: string): Script<boolean> {
    return isGone(yield* refusalOf(this.topology.translate(new Queue.Declare(0, name, true))));
  }

  private *attempt(task: Task, retries = new Retries(this.host, this.policy)): Script {
    const { holdoffs } = this;
    const again = (): void => this.inBackground(() => this.attempt(task, retries));
    const heldOffBy = task.isWanted() ? holdoffs.postpone(task.subject, again) : null;
    if (heldOffBy !== null) {
      task.onDelayed?.(heldOffBy);
      return;
    }
    holdoffs.trying(task.subject);
    try {
      if (task.isWanted()) yield* task.run();
      holdoffs.succeeded(task.subject);
    } catch (thrown) {
      const error = thrown as Error;
      const hasProvoked = this.isAlone
        ? isProvoked(error)
        : holdoffs.provokedAgain(task.subject, error);
      if (!isRefusal(error) && !hasProvoked) {
        // The task stays on record, for the next connection.
        holdoffs.connectionEnded(task.subject, error, this.isAlone);
        return;
      }
      if (task.isWanted() && (retries.mayHeal(error) || task.waitsOut?.(error))) {
        task.onDelayed?.(error);
        retries.schedule(error, again);
        return;
      }
      if (task.isWanted()) task.giveUp(error);
    }
    if (task.onSettled) yield* task.onSettled();
  }

  private inBackground(script: () => Script): void {
    this.host.run(script, () => undefined);
  }
}

/** Whether a queue may end with its connection, its consumers or its broker. */
function isTransient({ declare }: QueueRecord): boolean {
  return !declare.durable || declare.exclusive || declare.auto_delete;
}

/** Whether a request has failed on a connection that goes on. */
function isRefusal(error: Error): boolean {
  return error instanceof ChannelClosedByBroker || error instanceof NoFreeChannels;
}

/** Sends a request. Returns the error if the broker refuses it, and throws any other. */
function* refusalOf(method: AMQPMethod): Script<ChannelClosedByBroker | null> {
  try {
    yield method;
    return null;
  } catch (error) {
    if (error instanceof ChannelClosedByBroker) return error;
    throw error;
  }
}

function unbindOf(bind: Binding): AMQPMethod {
  return isOfQueue(bind)
    ? new Queue.Unbind(0, bind.queue, bind.exchange, bind.routing_key, bind.arguments)
    : new Exchange.Unbind(
        0,
        bind.destination,
        bind.source,
        bind.routing_key,
        false,
        bind.arguments,
      );
}
