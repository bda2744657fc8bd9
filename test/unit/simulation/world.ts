// All that is outside a session: a fake clock, links that fail at any byte, and the model broker.
import assert from 'node:assert/strict';
import type { ConnectionCore } from '../../../src/protocol/connection-core.js';
import { Topology } from '../../../src/session/recovery/topology.js';
import { Session, type SessionEvent, type SessionHost } from '../../../src/session/session.js';
import type { SessionOptions } from '../../../src/session/session.js';
import { pick, type Rng } from '../../support/fuzz/index.js';
import { LOGIN } from '../../support/scripted-core.js';
import { ModelBroker, Refusal } from './model-broker.js';
import type { ModelChannel } from './model-channel.js';
import { HEARTBEAT_SECONDS, ModelConnection } from './model-connection.js';

/** The longest that the broker takes to miss a connection. */
const ZOMBIE_TIME = 3 * HEARTBEAT_SECONDS * 1000;

interface Link {
  core: ConnectionCore;
  remote: ModelConnection;
  opened: (() => void) | null;
  /** The outbox's own chunks, read only as they are written. */
  unsent: Buffer[];
  isSilent: boolean;
}

export class World implements SessionHost {
  readonly broker = new ModelBroker();
  readonly session: Session;
  readonly events: SessionEvent[] = [];
  link: Link | null = null;
  private time = 0;
  private refusesUntil = 0;
  private plans: { at: number; run: () => void }[] = [];

  constructor(
    options: SessionOptions,
    private readonly rng: Rng,
    readonly trace: (line: string) => void,
  ) {
    this.session = new Session(options, this);
  }

  /** With recovery off there are no records, which is what an empty topology says. */
  get topology() {
    return this.session.recovery?.topology ?? new Topology(this.now);
  }

  peer = () => null;
  now = () => this.time;
  random = () => this.rng(1000) / 1000;
  connected = () => undefined;

  fetchLogin: SessionHost['fetchLogin'] = (_host, waiter) => {
    const login = { ...LOGIN, token: { secret: 'token', lifetime: 9000 } };
    if (this.rng(4) > 0) waiter.resolve(login);
    else this.later(20, () => waiter.resolve(login));
  };

  dial(_host: number, _avoid: readonly string[], core: ConnectionCore, opened: () => void) {
    assert(this.link === null, 'A second link was opened');
    const remote = new ModelConnection(this.broker, this.rng, this.trace);
    this.link = { core, remote, opened, unsent: [], isSilent: false };
  }

  hangUp(last: Buffer[]) {
    const { link } = this;
    this.link = null;
    if (link === null || link.isSilent) return;
    const rest = Buffer.concat([...link.unsent, ...last]);
    this.later(2, () => {
      link.remote.receive(rest.subarray(0, this.rng(rest.length + 1)));
      link.remote.end();
    });
  }

  notify(event: SessionEvent) {
    this.trace(`${event.type} ${'error' in event ? event.error?.message : ''}`);
    this.events.push(event);
  }

  /** Moves up to `limit` chunks or parts of one each way. Gives whether there is more to move. */
  carry(limit: number): boolean {
    const { link } = this;
    if (link === null || link.isSilent) return false;
    const { core, remote, opened, unsent } = link;
    link.opened = null;
    if (opened && this.time < this.refusesUntil) core.dropped(new Error('ECONNREFUSED'));
    else opened?.();
    if (this.link !== link) return true;

    unsent.push(...core.output());
    const up = this.take(unsent, this.rng(limit + 1));
    remote.receive(up);
    this.session.written(core, up.length);
    this.broker.dispatch();
    const unconfirmed = [...remote.channels.values()].filter(
      (channel) => channel.confirmSome() > 0,
    );
    core.receive(this.take(remote.output, this.rng(limit + 1)), this.time);
    if (remote.isClosed && remote.output.length === 0) core.dropped(new Error('EOF'));
    if (this.link !== link) return true;
    unsent.push(...core.output());
    return unsent.length + remote.output.length + unconfirmed.length > 0;
  }

  advance(milliseconds: number) {
    this.time += milliseconds;
    const due = this.plans.filter(({ at }) => at <= this.time);
    this.plans = this.plans.filter(({ at }) => at > this.time);
    for (const { run } of due) run();
    if (milliseconds > 100) this.link?.remote.beat();
    if (this.session.deadline <= this.time) this.session.tick(this.time);
  }

  /** Lets `milliseconds` pass without a new fault. */
  calm(milliseconds: number) {
    const end = this.time + milliseconds;
    for (let steps = 0; ; steps++) {
      assert(steps < 20_000, 'The session never comes to rest');
      if (this.carry(50)) continue;
      if (this.time >= end) return;
      const next = Math.min(end, this.session.deadline, ...this.plans.map(({ at }) => at));
      this.link?.remote.beat();
      this.advance(Math.max(next - this.time, 0));
    }
  }

  /** Gives the name of a queue, if the fault is that somebody else deletes it. */
  fault(): string | undefined {
    const { link, broker, rng } = this;
    if (link === null) return undefined;
    const faults = [
      'reset',
      'reset',
      'half-open',
      'silence',
      'forced',
      'outage',
      'restart',
    ] as const;
    const fault = pick([...faults, 'timeout', 'timeout', 'cancel', 'down', 'delete'], rng);
    const channel = pick([...link.remote.channels.values()], rng) as ModelChannel | undefined;
    const consumer = channel && pick([...channel.consumers.values()], rng);
    this.trace(`fault: ${fault}`);

    if (fault === 'forced') link.remote.forceClose();
    else if (fault === 'timeout') {
      if (channel?.unacked.size) channel.refuse(new Refusal(406, 'ack timed out'), 0);
    } else if (fault === 'cancel' || fault === 'down' || fault === 'delete') {
      if (!consumer) return undefined;
      const { queue } = consumer;
      if (fault === 'delete') {
        broker.deleteQueue(queue);
        return queue.name;
      }
      queue.isDown = fault === 'down';
      this.later(2000, () => (queue.isDown = false));
      consumer.channel.cancel(consumer);
    } else this.cut(link, fault);
    return undefined;
  }

  private cut(link: Link, fault: string) {
    if (fault === 'silence' || fault === 'half-open') {
      link.isSilent = true;
      this.later(ZOMBIE_TIME, () => link.remote.end());
    }
    if (fault === 'outage') this.refusesUntil = this.time + this.rng(3000);
    if (fault === 'restart') {
      link.remote.end();
      for (const queue of [...this.broker.queues.values()]) this.broker.deleteQueue(queue);
      this.broker.exchanges.clear();
      this.broker.bindings.clear();
    }
    if (fault !== 'silence') link.core.dropped(new Error('ECONNRESET'));
  }

  private later(atMost: number, run: () => void) {
    this.plans.push({ at: this.time + this.rng(atMost), run });
  }

  /** Copies `count` chunks off a list, the last one perhaps in part. */
  private take(chunks: Buffer[], count: number) {
    const taken = chunks.splice(0, count);
    const last = taken.at(-1);
    if (last && this.rng(3) === 0) {
      const at = this.rng(last.length);
      chunks.unshift(last.subarray(at));
      taken[taken.length - 1] = last.subarray(0, at);
    }
    return Buffer.concat(taken);
  }
}
