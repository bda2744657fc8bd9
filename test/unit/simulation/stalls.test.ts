// A cluster that is a node or its majority short: requests get no answer, or cost the connection.
import { describe, expect, test } from 'vitest';
import { spec, type AMQPMethod } from '../../../src/codec/index.js';
import { isRecoverable } from '../../../src/protocol/refusals.js';
import { publication } from '../../support/scripted-core.js';
import { Call } from './calls.js';
import { connected } from './connected.js';

const { Basic, Connection, Exchange, Queue } = spec;

const NO_MAJORITY = [541, 'INTERNAL_ERROR - Could not add binding due to timeout'] as const;
const NO_COORDINATOR = [
  506,
  "RESOURCE_ERROR - Stream coordinator unavailable for queue 's'",
] as const;

const durable = (queue: string) => new Queue.Declare(0, queue, false, true);
const isOnDeadNode = (method: AMQPMethod) =>
  (method instanceof Queue.Declare || method instanceof Basic.Consume) &&
  method.queue.startsWith('dead');

function cluster(republish = false, stallTimeout?: number) {
  const scene = connected(republish, stallTimeout);
  const { world, broker, channel, session } = scene;
  const remote = () => world.link!.remote;
  return {
    ...scene,
    remote,
    consumersOf: (queue: string) => broker.queues.get(queue)?.consumers.size,
    count: (type: string) => world.events.filter((event) => event.type === type).length,
    reports: () =>
      world.events.flatMap((one) => (one.type === 'retrying' ? one.error.message : [])),
    send(exchange: string, routingKey: string) {
      const call = new Call<undefined>('publish');
      channel.publisher.publish(publication('sent', { exchange, routingKey }), call);
      return call;
    },
    /** Cuts the connection, and lets `milliseconds` pass with a broker that `stalls`. */
    recoverWith(stalls: (method: AMQPMethod) => boolean, milliseconds: number) {
      scene.settle();
      broker.stalls = stalls;
      remote().forceClose();
      world.calm(milliseconds);
    },
    heal() {
      broker.stalls = () => false;
      remote().unblock();
      world.calm(15_000);
    },
    /** Has each request that `matches` cost the connection 30 s later. Gives the pauses between. */
    pausesOf(matches: (method: AMQPMethod) => boolean, drops: boolean, meanwhile: () => void) {
      const sentAt: number[] = [];
      const pauses: number[] = [];
      scene.settle();
      broker.stalls = (method) => matches(method) && sentAt.push(world.now()) > 0;
      remote().forceClose();
      for (let done = 0; done < 7; done++) {
        const lostAt = world.now();
        while (sentAt.length === done && world.now() < lostAt + 60_000) world.calm(50);
        pauses.push(sentAt[done]! - lostAt);
        world.calm(30_000);
        expect(session.state.kind).toBe('open');
        meanwhile();
        if (drops) remote().end();
        else remote().forceClose(...NO_MAJORITY);
      }
      world.calm(1000);
      return pauses.slice(1);
    },
  };
}

describe('queues whose node is down', () => {
  test.each([
    [1, 2000],
    [2, 4000],
    [60, 6000],
  ])('%i of them hold the rest up for under %i ms, and come back', (count, limit) => {
    const { broker, session, ask, consume, send, recoverWith, heal, ...scene } = cluster();
    for (let n = 0; n < count; n++) ask(durable(`dead${n}`));
    ask(durable('healthy'));
    consume('dead0', 'first');
    consume('healthy', 'second');
    recoverWith(isOnDeadNode, limit);
    expect([session.state.kind, scene.consumersOf('healthy')]).toEqual(['open', 1]);
    expect(scene.reports()[0]).toContain("Queue.Declare for queue 'dead0'");

    // The broker refuses a message for such a queue by itself, so it need not hold up the next.
    send('', 'dead0');
    send('', 'q');
    scene.settle();
    expect([broker.queues.get('q')!.messages, scene.consumersOf('dead0')]).toEqual([['sent'], 0]);
    heal();
    expect([scene.consumersOf('dead0'), scene.ends, scene.count('lost')]).toEqual([1, [], 1]);
    expect(scene.remote().channels.size).toBe(1);
  });

  test.each<[string, AMQPMethod | null]>([
    ['that another connection declared', null],
    ['that is auto-delete and unused', new Queue.Declare(0, 'dead', false, true, false, true)],
  ])('so does one %s', (_, declare) => {
    const { broker, session, ask, consume, recoverWith, consumersOf } = cluster();
    if (declare) ask(declare);
    else {
      broker.declareQueue('dead', null, false);
      consume('dead', 'first');
    }
    consume('q');
    recoverWith(isOnDeadNode, 4000);
    expect([session.state.kind, consumersOf('q')]).toEqual(['open', 1]);
  });

  test('do not hold up a later consumer that the broker has cancelled', () => {
    const { world, broker, ask, consume, recoverWith, consumersOf } = cluster();
    ask(durable('dead'));
    consume('q');
    recoverWith(isOnDeadNode, 2000);
    const [subscription] = broker.queues.get('q')!.consumers;
    subscription!.channel.cancel(subscription!);
    world.calm(200);
    expect(consumersOf('q')).toBe(1);
  });

  test('hold the rest up for as long as stall_timeout says', () => {
    const { world, session, ask, recoverWith, reports } = cluster(false, 12_000);
    ask(durable('dead'));
    recoverWith(isOnDeadNode, 11_000);
    expect([session.state.kind === 'open', reports()]).toEqual([false, []]);
    world.calm(5000);
    expect([session.state.kind, reports().length]).toEqual(['open', 1]);
  });

  test('do not hold up close()', () => {
    const { world, session, ask, recoverWith } = cluster();
    ask(durable('dead'));
    recoverWith(isOnDeadNode, 2000);
    session.close(new Connection.Close(200, '', 0, 0), () => undefined);
    world.calm(2000);
    expect(session.state).toEqual({ kind: 'closed', error: null, byUser: true });
  });

  test('are waited for on one channel once the broker has refused another', () => {
    const { world, broker, session, ask, recoverWith, heal, remote } = cluster();
    ask(durable('dead'));
    recoverWith(isOnDeadNode, 500);
    broker.trouble.channelLimit = true;
    for (const first = remote(); !first.isClosed;) world.calm(10);
    broker.trouble.channelLimit = false;
    world.calm(20_000);
    expect([session.state.kind, remote().channels.size]).toEqual(['restoring', 1]);
    heal();
    expect(session.state.kind).toBe('open');
  });
});

describe('nothing is published past a queue that is not back', () => {
  test.each([
    ['an exclusive one', new Queue.Declare(0, 'dead', false, false, true)],
    ['a durable one that the broker has to make anew', durable('dead')],
  ])('%s', (_, declare) => {
    const { broker, session, ask, send, settle, recoverWith, heal } = cluster();
    ask(new Exchange.Declare(0, 'e'));
    ask(declare);
    ask(new Queue.Bind(0, 'dead', 'e', 'key'));
    settle();
    broker.deleteQueue(broker.queues.get('dead')!);
    recoverWith(isOnDeadNode, 4000);
    expect(session.state.kind).toBe('open');
    send('e', 'key');
    settle();
    heal();
    expect(broker.queues.get('dead')!.messages).toEqual(['sent']);
  });

  test('a broker that answers nothing at all is waited for', () => {
    const { world, broker, session, reports, recoverWith, heal } = cluster();
    recoverWith((method) => method instanceof Queue.Declare, 500);
    broker.stalls = () => true;
    world.calm(20_000);
    expect([session.state.kind, reports()]).toEqual(['restoring', []]);
    heal();
    expect(session.state.kind).toBe('open');
  });
});

describe.each([
  ['closes the connection', false],
  ['drops the socket', true],
])('without a majority, when the broker %s', (_, drops) => {
  // The longest ordinary pause is 1 s here, and a pause is from half of its ceiling to all of it.
  const CEILINGS = [1000, 2000, 4000, 8000, 12_000, 12_000];
  const expectGrowing = (pauses: number[]) =>
    expect(
      pauses.map((pause, at) => pause >= CEILINGS[at]! / 2 && pause <= CEILINGS[at]! + 200),
    ).toEqual(CEILINGS.map(() => true));

  test('a binding that costs the connection is sent again after a growing pause', () => {
    const { broker, ask, consume, pausesOf, heal, consumersOf, ...scene } = cluster();
    ask(new Exchange.Declare(0, 'e'));
    ask(new Queue.Bind(0, 'q', 'e', 'key'));
    consume('q');
    const isBind = (method: AMQPMethod) => method instanceof Queue.Bind;
    expectGrowing(pausesOf(isBind, drops, () => expect(consumersOf('q')).toBe(1)));
    broker.bindings.clear();
    heal();
    expect([broker.bindings.size, scene.count('recovery_failed')]).toEqual([1, 0]);
  });

  test.each([
    ['quorum queue', {}],
    ['stream', { 'x-queue-type': 'stream' }],
  ])('so is the consume of a %s, while other channels work', (_, table) => {
    const { session, ask, consume, pausesOf, heal, consumersOf, ends, settle } = cluster();
    ask(new Queue.Declare(0, 'dead', false, true, false, false, false, table));
    consume('dead');
    settle();
    consume('q', 'other', session.addChannel(null, 'confirm'));
    const isConsume = (method: AMQPMethod) =>
      method instanceof Basic.Consume && isOnDeadNode(method);
    expectGrowing(pausesOf(isConsume, drops, () => expect(consumersOf('q')).toBe(1)));
    heal();
    expect([consumersOf('dead'), ends]).toEqual([1, []]);
  });
});

test('a close that something else provoked is not blamed on what has stalled', () => {
  const { world, session, ask, consume, recoverWith, heal, remote, ...scene } = cluster();
  ask(durable('dead'));
  consume('q');
  recoverWith((method) => isOnDeadNode(method) || method instanceof Basic.Consume, 5000);
  expect(session.state.kind).toBe('open');
  remote().forceClose(540, 'NOT_IMPLEMENTED - basic.nack');
  world.calm(100);
  heal();
  expect([world.topology.queues.has('dead'), scene.consumersOf('q')]).toEqual([true, 1]);
  expect([scene.ends, scene.count('recovery_failed')]).toEqual([[], 0]);
});

describe('a stream coordinator that is away', () => {
  function publishing(republish: boolean) {
    const scene = cluster(republish);
    scene.channel.publisher.mode = 'confirm';
    scene.broker.stalls = (method) => method instanceof Basic.Publish;
    const call = scene.send('', 'q');
    scene.settle();
    return { ...scene, call };
  }

  test('leaves a publish unknown, as any outage does, and fails no later call', () => {
    const { world, channel, call, remote } = publishing(false);
    remote().forceClose(...NO_COORDINATOR);
    world.calm(2000);
    expect(call.result).toMatchObject({
      name: 'PublishOutcomeUnknown',
      cause: { reply_code: 506 },
    });
    expect(isRecoverable(call.result)).toBe(true);
    expect(() => channel.assertUsable()).not.toThrow();
  });

  test('has republish send it again, after a growing pause', () => {
    const { world, broker, session, call, remote, heal } = publishing(true);
    const pauses = Array.from({ length: 5 }, () => {
      world.calm(30_000);
      const lostAt = world.now();
      remote().forceClose(...NO_COORDINATOR);
      do world.calm(1);
      while (session.isDown);
      return world.now() - lostAt;
    });
    expect(pauses[0]).toBeLessThan(100);
    expect(pauses[4]).toBeGreaterThanOrEqual(250);
    expect(call.done).toBe(false);
    heal();
    expect([call.done, broker.queues.get('q')!.messages]).toEqual([true, ['sent']]);
  });
});
