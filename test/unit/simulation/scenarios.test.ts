// Situations that are too large or too rare to leave to chance, over the model broker.
import { expect, test } from 'vitest';
import { spec } from '../../../src/codec/index.js';
import { Call } from './calls.js';
import { connected } from './connected.js';

const { Basic, Channel, Connection, Exchange, Queue, Tx } = spec;

test('thousands of channels, queues and consumers come back', () => {
  const { world, session, broker, ask, consume, settle, drop } = connected();
  for (let n = 0; n < 1500; n++) {
    const channel = session.addChannel(null, 'confirm');
    ask(new Queue.Declare(0, `q${n}`, false, false, true), channel);
    consume(`q${n}`, 'consumer', channel);
  }
  settle();
  drop();
  world.advance(100);
  world.advance(100);
  settle();
  expect(session.state.kind === 'open').toBe(true);
  expect([...broker.queues.values()].filter(({ consumers }) => consumers.size === 1)).toHaveLength(
    1500,
  );
});

test('a long chain of auto-delete exchanges is forgotten with its last binding', () => {
  const { topology } = connected().world;
  for (let n = 0; n < 20_000; n++) {
    topology.record(new Exchange.Declare(0, `e${n}`, 'fanout', false, false, true), null, {});
    topology.record(new Exchange.Bind(0, `e${n + 1}`, `e${n}`), null, {});
  }
  topology.record(new Exchange.Delete(0, 'e20000'), null, {});
  expect([topology.exchanges.size, topology.bindings.size]).toEqual([0, 0]);
});

test('channels that the broker closed and the user dropped are not kept', () => {
  const { world, session, ask, settle } = connected();
  const probes = Array.from({ length: 10 }, () => session.addChannel(null, 'unconfirmed'));
  for (const probe of probes) ask(new Queue.Declare(0, 'missing', true), probe);
  world.calm(1);
  expect(session.channels.size).toBe(1);

  const reopening = ask(new Queue.Purge(0, 'q'), probes[0]);
  settle();
  expect(reopening.result).toBe('ok');
  session.close(new Connection.Close(200, '', 0, 0), () => undefined);
  settle();
  expect(() => probes[1]!.assertUsable()).toThrow('is closed');
});

test("a consumer that is subscribing is not blamed for another call's refusal", () => {
  const { world, broker, ends, consume, publish, settle } = connected();
  const consumer = consume('q');
  settle();
  const [subscription] = broker.queues.get('q')!.consumers;
  subscription!.channel.cancel(subscription!);
  settle();
  while (consumer.state.kind === 'waiting') {
    world.advance(1);
    world.carry(1);
  }
  publish('refused', 'missing');
  world.calm(2000);
  expect([ends, broker.queues.get('q')?.consumers.size]).toEqual([[], 1]);
});

test('a consume that is queued behind the third close still subscribes', () => {
  const { world, broker, ends, ask, consume, publish, settle } = connected();
  consume('q', 'early');
  publish('unacked');
  for (let close = 0; close < 2; close++) {
    world.calm(1000);
    ask(new Queue.Purge(0, 'missing'));
    settle();
  }
  world.calm(1000);
  ask(new Queue.Purge(0, 'missing'));
  consume('q', 'late');
  world.calm(5000);
  expect(ends).toMatchObject([{ reply_code: 404 }]);
  expect([...broker.queues.get('q')!.consumers].map(({ tag }) => tag)).toEqual(['late']);
});

test('a close ends when the call that it was waiting for gives up', () => {
  const { world, channel, ask, consume, settle } = connected();
  consume('q');
  ask(new Queue.Purge(0, 'missing'));
  settle();
  const listed = ask(new Queue.Purge(0, 'q'));
  const closing = new Call<undefined>('close');
  channel.close(new Channel.Close(200, '', 0, 0), () => closing.resolve(undefined));
  listed.giveUp();
  world.calm(2000);
  expect(closing.result).toBe('ok');
});

test('of two queued transactions, only the one that lost a publish is aborted', () => {
  const { world, broker, channel, publish, settle, drop } = connected();
  channel.select(new Tx.Select(), new Call('select'));
  settle();
  drop();
  const [first, second] = [new Call('commit'), new Call('commit')];
  publish('whole');
  channel.commit(first);
  publish('lost').giveUp();
  publish('half');
  channel.commit(second);
  world.calm(2000);
  expect([first.result, second.result]).toMatchObject(['ok', { name: 'TransactionAborted' }]);
  expect(broker.queues.get('q')?.messages).toEqual(['whole']);
});

test('a consumer whose subscription brings the connection down is ended, and the rest recovers', () => {
  const { world, session, ends, consume, settle, drop } = connected();
  const consumer = consume('q');
  settle();
  drop();
  while (
    consumer.state.kind !== 'active' ||
    !(session.core && consumer.subscription?.core.pendingRequest instanceof Basic.Consume)
  ) {
    world.advance(1);
    world.carry(1);
  }
  session.core!.method(0, new Connection.Close(540, 'NOT_IMPLEMENTED', 60, 20));
  world.calm(2000);
  expect([ends, session.state.kind === 'open']).toMatchObject([[{ reply_code: 540 }], true]);
});

test('a token is sent with update_secret before its nine seconds are over', () => {
  const { world, trace } = connected();
  const updates = () => trace.filter((line) => line.includes('> 0 Connection.UpdateSecret token'));
  world.calm(8000);
  expect(updates()).toHaveLength(1);
  world.calm(5000);
  expect(updates()).toHaveLength(2);
});

test('a request that is lost with every connection is not sent for ever', () => {
  const { world, session, ask, drop } = connected();
  const call = ask(new Queue.Declare(0, 'fatal'));
  let losses = 0;
  for (; !call.done; losses++) {
    drop();
    while (session.isDown) {
      world.advance(5);
      world.carry(1);
    }
  }
  expect([call.result, losses]).toMatchObject([{ name: 'StreamLostError' }, 4]);
});

test('a close that we provoked is recovered from, and the next call reports it once', () => {
  const { world, session, channel } = connected();
  session.core!.method(0, new Connection.Close(540, 'NOT_IMPLEMENTED - basic.nack', 60, 120));
  world.calm(2000);
  expect(session.state.kind === 'open').toBe(true);
  expect(() => channel.assertUsable()).toThrow('basic.nack');
  expect(() => channel.assertUsable()).not.toThrow();
});
