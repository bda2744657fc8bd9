// A program that makes every kind of call at random, and remembers what it was promised.
import assert from 'node:assert/strict';
import * as errors from '../../../src/base/exceptions.js';
import { spec, type AMQPMethod } from '../../../src/codec/index.js';
import { SessionConsumer } from '../../../src/session/consumer.js';
import type { SessionChannel } from '../../../src/session/channel.js';
import { pick, type Rng } from '../../support/fuzz/index.js';
import { Call } from './calls.js';
import { Declarations } from './declarations.js';
import type { Deed, Witness } from './model-broker.js';
import type { World } from './world.js';

const { Basic, Channel, Connection, Queue, Tx } = spec;

interface UserChannel {
  channel: SessionChannel;
  opening: Call;
  /** The highest tag that each source of deliveries has handed over. */
  lastTags: Map<unknown, number>;
  handed: { tag: number; id: string; isSettled: boolean }[];
  /** Each with the call that ended it. The last is under way. */
  transactions: { deeds: Deed[]; end?: Call }[];
}

interface UserConsumer {
  consumer: SessionConsumer;
  owner: UserChannel;
  call: Call;
  ends: (Error | null)[];
  isStopped: boolean;
  /** Whether its queue had no cause to be gone when the consumer failed. */
  hadSolidQueue?: boolean;
}

export class User implements Witness {
  readonly declarations: Declarations;
  readonly calls: Call[] = [];
  readonly consumers: UserConsumer[] = [];
  private readonly channels: UserChannel[] = [];
  private readonly publishes = new Map<string, Deed & { call: Call; isConfirmed: boolean }>();
  private readonly verdicts = new Map<string, Deed & { verdict: string }>();
  private readonly seen = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly rng: Rng,
    private readonly largeBodies: boolean,
  ) {
    this.declarations = new Declarations(world, rng);
    world.broker.witness = this;
  }

  published(message: string) {
    return this.publishes.get(message)!;
  }

  settled(delivery: string, verdict: string) {
    const meant = this.verdicts.get(delivery);
    this.verdicts.delete(delivery);
    if (!this.seen.has(delivery) && verdict === 'requeue') return { applied: 0 };
    assert(meant?.verdict === verdict, `The user did not ${verdict} ${delivery}`);
    return meant;
  }

  call<T>(name: string, then?: (value: T) => void) {
    const call = new Call<T>(`${name} #${this.calls.length}`, then);
    this.world.trace(call.name);
    this.calls.push(call);
    return call;
  }

  act() {
    const { rng } = this;
    const usable = this.channels.filter(({ channel }) => channel.isUsable);
    const choice = rng(100);
    if (choice < 4) this.giveUp();
    else if (choice < 24) this.receive();
    else if (choice < 40) this.settleSomething();
    else if (choice < 42) this.stop(pick(this.consumers, rng));
    else if (!this.world.session.isOpen) return;
    else if (usable.length === 0 || (choice < 46 && usable.length < 4)) this.openChannel();
    else {
      const owner = pick(usable, rng);
      if (owner.opening.result !== 'ok') return;
      if (choice < 62) this.declare(owner);
      else if (choice < 81) this.publish(owner);
      else if (choice < 87) this.consume(owner);
      else if (choice < 93 && owner.channel.publisher.mode === 'transaction') this.endWork(owner);
      else this.askSomething(owner);
    }
  }

  /** A failing consumer ends only once its backlog has been taken. */
  emptyFailingConsumers() {
    for (const one of this.consumers) while (one.consumer.state.kind === 'failing') this.take(one);
  }

  stop(one: UserConsumer | undefined) {
    if (!one || one.ends.length > 0) return;
    one.isStopped = true;
    const call = this.call(`cancel ${one.consumer.tag}`);
    one.owner.channel.consumers.cancel(one.consumer, (unhandled) => call.resolve(unhandled));
  }

  /** What holds once the faults are over and the session is open. */
  checkAtRest() {
    const { world } = this;
    const { session, link } = world;
    const remote = [...link!.remote.channels.values()];
    const live = this.consumers.filter(({ ends }) => ends.length === 0);
    const expected = live.map(({ consumer: { tag, consume, prefetch }, owner }) =>
      [owner.channel.number, tag, world.topology.currentName(consume.queue), prefetch].join(),
    );
    const actual = remote.flatMap(({ number, consumers }) =>
      [...consumers.values()].map(({ tag, queue, prefetch }) =>
        [number, tag.replace(/\.\d+$/, ''), queue.name, prefetch].join(),
      ),
    );
    assert.deepEqual(actual.sort(), expected.sort());
    const open = this.channels.filter(({ channel }) => channel.isOpen);
    assert.deepEqual(
      remote.map(({ number }) => number).sort(),
      open.map(({ channel }) => channel.number).sort(),
    );
    for (const { unacked } of remote) {
      for (const { id } of unacked.values()) assert(!this.verdicts.has(id), `${id} is unsettled`);
    }
    if (session.recovery)
      this.declarations.check(new Set(live.map((one) => one.consumer.consume.queue)));
  }

  checkAtEnd() {
    const policy = this.world.session.recovery?.policy;
    for (const call of this.calls) call.check();
    for (const [id, { call, applied, returned, isConfirmed }] of this.publishes) {
      const { result } = call;
      if (result === 'ok' && isConfirmed) assert(applied > 0, `${id} was confirmed and lost`);
      if (result === 'withdrawn' || result instanceof errors.PublishNotSent) {
        assert(applied === 0, `${id} was sent after all`);
      }
      if (policy?.republish) continue;
      assert(applied <= 1, `${id} was duplicated`);
      if (result instanceof errors.ChannelClosedByBroker) assert(applied === 0, `${id} was taken`);
      if (result instanceof errors.UnroutableError) assert(returned, `${id} was routed`);
      if (result === 'ok' && isConfirmed) assert(!returned, `${id} came back`);
    }
    for (const channel of this.channels) checkTransactions(channel);
    for (const one of this.consumers) this.checkEnd(one);
  }

  private checkEnd({ consumer, owner, call, ends, isStopped, hadSolidQueue }: UserConsumer) {
    const { broker, session, events } = this.world;
    assert(ends.length === 1, `${consumer.tag} ended ${ends.length} times`);
    const error = ends[0];
    if (!error) {
      const wasAsked = isStopped || owner.channel.closedByUser;
      assert(wasAsked || call.result !== 'ok', `${consumer.tag} ended in silence`);
    } else if (session.recovery && hadSolidQueue) {
      const struckOut = error instanceof errors.ChannelClosedByBroker && broker.channelCloses >= 3;
      const wasTold = events.some(
        (event) => event.type === 'recovery_failed' && event.error === error,
      );
      const wasLocked = /exclusive use/.test(error.message);
      const isOver = error === session.endedBy;
      assert(struckOut || wasTold || wasLocked || isOver, `${consumer.tag}: ${error.message}`);
    }
  }

  private giveUp() {
    const waiting = this.calls.filter(
      ({ done, name }) => !done && !/^(close|cancel|select)/.test(name),
    );
    if (waiting.length === 0) return;
    const call = pick(waiting, this.rng);
    this.world.trace(`give up ${call.name}`);
    call.giveUp();
  }

  private openChannel() {
    const mode = pick(
      ['unconfirmed', 'confirm', 'confirm-on-first-publish', 'tx'] as const,
      this.rng,
    );
    const channel = this.world.session.addChannel(null, mode === 'tx' ? 'unconfirmed' : mode);
    const opening = this.call(mode === 'tx' ? 'select' : 'open');
    this.channels.push({
      channel,
      opening,
      lastTags: new Map(),
      handed: [],
      transactions: [{ deeds: [] }],
    });
    if (mode === 'tx') channel.select(new Tx.Select(), opening);
    else channel.open(opening);
  }

  private declare({ channel }: UserChannel) {
    const call = this.declarations.changeSomething(channel);
    if (call) this.calls.push(call);
  }

  private publish({ channel, transactions }: UserChannel) {
    const { rng, declarations } = this;
    const id = `m${this.publishes.size}`;
    const { mode } = channel.publisher;
    const call = this.call<undefined>(`publish ${id} on ${channel.number}`);
    const deed = { applied: 0, call, isConfirmed: mode.startsWith('confirm') };
    this.publishes.set(id, deed);
    if (mode === 'transaction') transactions.at(-1)!.deeds.push(deed);
    const isLarge = this.largeBodies && rng(4) === 0;
    const publication = {
      exchange: declarations.exchanges.size > 0 && rng(4) === 0 ? declarations.anyExchange() : '',
      routingKey: declarations.anyQueue(),
      body: id.padEnd(isLarge ? 600_000 : rng(30)),
      properties: null,
      mandatory: rng(3) === 0,
    };
    if (channel.publisher.tryUnconfirmed(publication)) call.resolve(undefined);
    else channel.publisher.publish(publication, call);
  }

  private consume(owner: UserChannel) {
    const { rng, declarations } = this;
    const tag = `consumer${this.consumers.length}`;
    const queue = declarations.anyQueue();
    const known = declarations.queues.get(queue) ?? { wasAsked: false, wasLeft: false };
    known.wasAsked = true;
    const request = new Basic.Consume(0, queue, tag, false, rng(5) === 0, rng(12) === 0);
    let wasAccepted = false;
    const sink = {
      defaultPrefetch: () => 0,
      subscribed: () => (wasAccepted = true),
      wake: () => undefined,
      ended: (error: Error | null) => {
        one.ends.push(error);
        // An auto-delete queue can go while the broker has cancelled its consumer.
        const mayBeGone =
          error instanceof errors.ConsumerCancelled && declarations.queues.get(queue)?.autoDelete;
        one.hadSolidQueue = declarations.isSolid(queue) && !mayBeGone;
        const others = this.consumers.filter((other) => other.consumer.consume.queue === queue);
        const isLast = others.every(
          ({ ends, call }) => ends.length > 0 || call.result === 'waiting',
        );
        if (wasAccepted && isLast) known.wasLeft = true;
      },
    };
    const consumer = new SessionConsumer(
      request,
      pick([null, 2, 5], rng),
      sink,
      this.world.session.memory,
    );
    const call = this.call<undefined>(`consume ${tag}`);
    const one: UserConsumer = {
      consumer,
      owner,
      call,
      ends: [],
      isStopped: false,
    };
    this.consumers.push(one);
    owner.channel.consume(consumer, call);
  }

  private receive() {
    const one = pick(
      this.consumers.filter(({ consumer }) => consumer.backlog.length > 0),
      this.rng,
    );
    if (one) this.take(one);
  }

  private take(one: UserConsumer) {
    const delivery = one.owner.channel.consumers.take(one.consumer);
    if (delivery) this.hand(one.owner, one, delivery[0], one.consumer.consume.no_ack);
  }

  private hand(
    owner: UserChannel,
    source: unknown,
    method: spec.Basic.Deliver | spec.Basic.GetOk,
    noAck: boolean,
  ) {
    const { delivery_tag: tag, routing_key: id } = method;
    assert(tag > (owner.lastTags.get(source) ?? 0), `Tag ${tag} did not rise`);
    assert(!owner.handed.some((other) => other.tag === tag), `Tag ${tag} came twice`);
    owner.lastTags.set(source, tag);
    this.seen.add(id);
    if (!noAck) owner.handed.push({ tag, id, isSettled: false });
  }

  private settleSomething() {
    const { rng } = this;
    const owners = this.channels.filter(({ handed }) => handed.some(({ isSettled }) => !isSettled));
    if (owners.length === 0) return;
    const { channel, handed, transactions } = pick(owners, rng);
    for (let count = 1 + rng(3); count > 0; count--) {
      const chosen = pick(
        handed.filter(({ isSettled }) => !isSettled),
        rng,
      ) as (typeof handed)[0] | undefined;
      if (!chosen) return;
      const kind = pick(['ack', 'ack', 'ack', 'nack', 'reject'] as const, rng);
      const multiple = kind !== 'reject' && rng(3) === 0;
      const requeue = kind !== 'ack' && rng(2) === 0;
      const verdict = kind === 'ack' ? 'ack' : requeue ? 'requeue' : 'drop';
      const earlier = handed.filter(
        ({ tag }) => multiple && tag < chosen.tag && channel.core?.acks.isOpen(tag),
      );
      this.world.trace(`${verdict} ${chosen.id}, tag ${chosen.tag}${multiple ? ', multiple' : ''}`);
      const isSent = channel.deliveries.settle(chosen.tag, kind, multiple, requeue);
      for (const one of isSent ? [...earlier, chosen] : [chosen]) {
        const deed = { applied: 0, verdict };
        one.isSettled = true;
        if (isSent) this.verdicts.set(one.id, deed);
        if (channel.publisher.mode === 'transaction') transactions.at(-1)!.deeds.push(deed);
      }
    }
  }

  private endWork({ channel, transactions }: UserChannel) {
    const commits = this.rng(4) > 0;
    const end = this.call(commits ? 'commit' : 'rollback');
    transactions.at(-1)!.end = end;
    transactions.push({ deeds: [] });
    if (commits) channel.commit(end);
    else channel.rollBack(end);
  }

  private askSomething(owner: UserChannel) {
    const { rng } = this;
    const { channel } = owner;
    const queue = this.declarations.anyQueue();
    const ask = (method: AMQPMethod, then?: (reply: unknown) => void) =>
      channel.request(method, this.call(method.NAME, then));
    const choice = rng(12);
    if (choice < 5) {
      const noAck = choice === 0;
      ask(new Basic.Get(0, queue, noAck), (reply) => {
        if (Array.isArray(reply)) this.hand(owner, 'get', reply[0], noAck);
      });
    } else if (choice < 7) ask(new Basic.Qos(0, rng(4), false));
    else if (choice === 7) ask(new Queue.Declare(0, pick([queue, 'missing'], rng), true));
    else if (choice === 8) ask(new Queue.Purge(0, queue));
    else if (choice === 9) ask(new Basic.Recover(true));
    else if (choice === 10) {
      this.world.session.updateSecret(new Connection.UpdateSecret('new', ''), this.call('secret'));
    } else {
      const call = this.call<undefined>(`close ${channel.number}`);
      channel.close(new Channel.Close(200, '', 0, 0), () => call.resolve(undefined));
    }
  }
}

function checkTransactions({ transactions }: UserChannel) {
  let deeds: Deed[] = [];
  for (const { end, deeds: own } of transactions) {
    deeds.push(...own);
    // A commit that was never sent leaves its work to the next.
    if (end?.result === 'withdrawn') continue;
    const applied = deeds.filter((deed) => deed.applied > 0).length;
    const what = `${applied} of ${deeds.length} took effect at ${end?.name}`;
    if (!end?.name.startsWith('commit') || end.result instanceof errors.TransactionAborted) {
      assert(applied === 0, what);
    } else assert(applied === deeds.length || (applied === 0 && end.result !== 'ok'), what);
    deeds = [];
  }
}
