import assert from 'node:assert/strict';
import { AMQPError, StreamLostError } from '../../../src/base/exceptions.js';
import { spec } from '../../../src/codec/index.js';
import { pick, seededRng } from '../../support/fuzz/index.js';
import { SETTINGS } from '../../support/scripted-core.js';
import { User } from './user.js';
import { World } from './world.js';

const { Connection, Exchange, Queue } = spec;

const STEPS = 500;
/** Longer than any silence, lock or back-off lasts. */
const CALM = 30_000;

/** Runs one seed, and throws if a guarantee is broken. Gives the names of what happened in it. */
export function simulate(seed: number, trace: (line: string) => void = () => undefined): string[] {
  const rng = seededRng(Math.imul(seed, 0x2545f491));
  const hosts = Array.from({ length: 1 + rng(2) }, () => SETTINGS);
  const recovers = rng(8) > 0;
  const policy = {
    republish: rng(2) === 0,
    initialDelay: 50,
    maxDelay: 1000,
    outageTimeout: 10_000,
    stallTimeout: 1500,
  };
  const dialPlan = { hostCount: hosts.length, attempts: 1, retryDelay: 0, policy };
  const maxQueuedBytes = pick([4000, 2 ** 28], rng);
  const world = new World(
    { hosts, dialPlan, recovers, pingsAfterStall: true, maxQueuedBytes },
    rng,
    trace,
  );
  const user = new User(world, rng, rng(40) === 0);
  const { session } = world;
  const close = () => {
    const call = user.call<undefined>('close');
    session.close(new Connection.Close(200, '', 0, 0), () => call.resolve(undefined));
  };

  session.connect(user.call('connect'));
  world.calm(100);
  const faultEvery = pick([15, 40, 100], rng) * (recovers ? 1 : 4);
  const closeAt = rng(STEPS * 5);
  for (let step = 0; step < STEPS; step++) {
    if (step === closeAt) close();
    if (rng(3) > 0) user.act();
    if (rng(3) > 0) world.carry(5);
    if (rng(3) === 0)
      world.advance(session.state.kind === 'open' && !world.link?.isSilent ? rng(20) : rng(900));
    if (rng(faultEvery) === 0) user.declarations.deletedBySomebodyElse(world.fault() ?? '');
  }

  trace('calm');
  // A binding to another's missing exchange is tried for ever, on purpose.
  const activity = () =>
    world.events.filter(({ type }) => type !== 'retrying').length + user.calls.length;
  // Exclusive consumers keep others waiting in turn, and each wait ends in events of its own.
  for (let seen = -1, round = 0; seen < activity(); round++) {
    assert(round < 50, 'Something is tried for ever');
    seen = activity();
    world.calm(CALM);
    user.emptyFailingConsumers();
    if (session.isDown) seen = -1;
  }
  for (const call of user.calls) call.check();
  if (session.isOpen) {
    assert(!session.isDown, 'The session has not recovered');
    user.checkAtRest();
    if (rng(2) === 0) removeEverything(world, user);
  }
  close();
  world.calm(100);

  user.checkAtEnd();
  assert(session.isClosed && world.link === null, 'The link is still open');
  assert.deepEqual(
    [
      session.deadline,
      session.memory.queuedBytes,
      session.memory.backlogBytes,
      session.channels.size,
    ],
    [Infinity, 0, 0, 0],
  );
  for (const event of world.events) {
    // The core turns whatever is thrown inside it into a loss.
    const error = 'error' in event ? event.error : null;
    if (error && !(error instanceof AMQPError)) throw error;
    if (error instanceof StreamLostError && error.cause instanceof AMQPError) throw error;
  }
  return [
    ...world.events.map(({ type }) => type),
    ...user.calls.map(({ result }) => (result instanceof Error ? result.name : result)),
  ];
}

function removeEverything(world: World, user: User) {
  const { session } = world;
  const { exchanges, queues, bindings, aliases } = world.topology;
  for (const consumer of user.consumers) user.stop(consumer);
  const channel = session.addChannel(null, 'unconfirmed');
  for (const name of queues.keys()) channel.request(new Queue.Delete(0, name), user.call('delete'));
  for (const name of new Set([...exchanges.keys(), ...world.broker.exchanges.keys()])) {
    channel.request(new Exchange.Delete(0, name), user.call('delete'));
  }
  world.calm(2000);
  assert.deepEqual([...exchanges.keys(), ...queues.keys(), ...bindings.keys(), ...aliases], []);
  assert.equal(session.memory.backlogBytes, 0);
}
