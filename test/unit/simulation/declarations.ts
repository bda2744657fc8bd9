// What the user declares, and what they may then expect of the broker and of the session's records.
import assert from 'node:assert/strict';
import { spec, type AMQPMethod } from '../../../src/codec/index.js';
import type { SessionChannel } from '../../../src/session/channel.js';
import { pick, type Rng } from '../../support/fuzz/index.js';
import { Call } from './calls.js';
import { keyOf } from './model-broker.js';
import { bindingOf } from './model-channel.js';
import type { World } from './world.js';

const { Exchange, Queue } = spec;

type Bind = spec.Queue.Bind | spec.Exchange.Bind;

interface Entity {
  autoDelete: boolean;
  isDeleted: boolean;
  /** A change to it had no clear outcome, or somebody else deleted it. */
  isUnsure: boolean;
}

interface Use {
  isExclusive?: boolean;
  /** A consumer was asked for, which may have come and gone unseen. */
  wasAsked?: boolean;
  /** Its last consumer has ended. */
  wasLeft?: boolean;
}

export class Declarations {
  readonly queues = new Map<string, Entity & Use>();
  readonly exchanges = new Map<string, Entity>();
  private readonly bindings = new Map<string, Omit<Entity, 'autoDelete'> & { bind: Bind }>();
  /** One change at a time, since the broker gives those of two channels no order. */
  private change: Call | null = null;
  private serial = 0;

  constructor(
    private readonly world: World,
    private readonly rng: Rng,
  ) {}

  anyQueue(): string {
    return this.any(this.queues);
  }

  anyExchange(): string {
    return this.any(this.exchanges);
  }

  /** Makes a random change, and gives its call. */
  changeSomething(channel: SessionChannel): Call | null {
    if (this.change?.isPending) return null;
    const { rng, queues, exchanges, bindings } = this;
    const name = `name${++this.serial}`;
    const entity = { autoDelete: rng(3) === 0, isDeleted: false, isUnsure: false };
    const ask = (method: AMQPMethod, then: (reply: any) => void) => {
      this.change = new Call(method.NAME, then);
      channel.request(method, this.change);
      return this.change;
    };
    const remove = (method: AMQPMethod, target?: Omit<Entity, 'autoDelete'>) => {
      if (!target) return null;
      const wasUnsure = target.isUnsure;
      target.isUnsure = true;
      return ask(method, () => Object.assign(target, { isDeleted: true, isUnsure: wasUnsure }));
    };

    const choice = queues.size === 0 ? 0 : rng(14);
    if (choice < 3) {
      const declare = new Queue.Declare(0, pick([name, ''], rng), false, false, rng(2) === 0);
      declare.auto_delete = entity.autoDelete;
      return ask(declare, ({ queue }) =>
        queues.set(queue, { ...entity, isExclusive: declare.exclusive }),
      );
    }
    if (choice < 5 || exchanges.size === 0) {
      const declare = new Exchange.Declare(0, name, 'fanout', false, false, entity.autoDelete);
      return ask(declare, () => exchanges.set(name, entity));
    }
    const [queue, exchange] = [this.anyQueue(), this.anyExchange()];
    if (choice < 11) {
      const bind =
        choice < 9
          ? new Queue.Bind(0, queue, exchange, name)
          : new Exchange.Bind(0, this.anyExchange(), exchange, name);
      const binding = { bind, isDeleted: false, isUnsure: true };
      bindings.set(name, binding);
      return ask(bind, () => (binding.isUnsure = false));
    }
    if (choice === 11) return remove(new Queue.Delete(0, queue), queues.get(queue));
    if (choice === 12) return remove(new Exchange.Delete(0, exchange), exchanges.get(exchange));
    if (bindings.size === 0) return null;
    const binding = pick([...bindings.values()], rng);
    const { source, kind, target, key } = bindingOf(binding.bind);
    const Unbind = kind === 'queue' ? Queue.Unbind : Exchange.Unbind;
    return remove(new Unbind(0, target, source, key), binding);
  }

  deletedBySomebodyElse(currentName: string) {
    const { topology } = this.world;
    for (const [name, queue] of this.queues) {
      if (topology.currentName(name) === currentName) queue.isUnsure = true;
    }
  }

  /** Whether nothing that has happened gives the queue cause to be gone. */
  isSolid(name: string) {
    const queue = this.queues.get(name);
    return (
      queue !== undefined &&
      !queue.isUnsure &&
      !queue.isDeleted &&
      !(queue.autoDelete && queue.wasLeft)
    );
  }

  /** `consumed` are the queues that have a live consumer. */
  check(consumed: Set<string>) {
    const { broker, topology } = this.world;
    const lasting = new Set<string>();
    for (const [name, { autoDelete, isDeleted, isUnsure, isExclusive, wasAsked, wasLeft }] of this
      .queues) {
      if (isUnsure) continue;
      const isThere = broker.queues.has(topology.currentName(name));
      if (isDeleted) assert(!isThere && !topology.queues.has(name), `Queue ${name} is back`);
      else if (autoDelete && wasLeft) assert(!topology.queues.has(name), `${name} is on record`);
      // An auto-delete queue that we do not consume comes back only when it is next used.
      else if (!autoDelete || (isExclusive && !wasAsked) || consumed.has(name)) {
        assert(isThere, `Queue ${name} is missing`);
        lasting.add(name);
      }
    }
    for (const [name, { autoDelete, isDeleted, isUnsure }] of this.exchanges) {
      if (isUnsure) continue;
      if (isDeleted) assert(!broker.exchanges.has(name), `Exchange ${name} is back`);
      else if (!autoDelete) {
        assert(broker.exchanges.has(name), `Exchange ${name} is missing`);
        lasting.add(name);
      }
    }
    for (const { bind, isDeleted, isUnsure } of this.bindings.values()) {
      const { source, target } = bindingOf(bind);
      const key = keyOf(bindingOf(topology.translate(bind)));
      const from = this.exchanges.get(source);
      if (isUnsure || !from || from.isUnsure) continue;
      if (isDeleted || from.isDeleted) assert(!broker.bindings.has(key), `${key} is back`);
      else if (lasting.has(target)) assert(broker.bindings.has(key), `${key} is missing`);
    }
  }

  private any(entities: Map<string, Entity>) {
    const names = [...entities].filter(([, { isDeleted }]) => !isDeleted).map(([name]) => name);
    return names.length === 0 || this.rng(30) === 0 ? 'missing' : pick(names, this.rng);
  }
}
