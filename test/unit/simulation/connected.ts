// A session on the model broker, with one channel and the queue 'q', for tests that script a scene.
import { spec, type AMQPMethod } from '../../../src/codec/index.js';
import { SessionConsumer } from '../../../src/session/consumer.js';
import { seededRng } from '../../support/fuzz/index.js';
import { publication, SETTINGS } from '../../support/scripted-core.js';
import { Call } from './calls.js';
import { World } from './world.js';

const { Basic, Queue } = spec;

export function connected(republish = false, stallTimeout = 1500) {
  const policy = {
    republish,
    initialDelay: 50,
    maxDelay: 1000,
    outageTimeout: 60_000,
    stallTimeout,
  };
  const dialPlan = { hostCount: 1, attempts: 1, retryDelay: 0, policy };
  const options = {
    hosts: [SETTINGS],
    dialPlan,
    recovers: true,
    pingsAfterStall: true,
    maxQueuedBytes: 2 ** 28,
  };
  const trace: string[] = [];
  const world = new World(options, seededRng(1), (line) => trace.push(line));
  const { session, broker } = world;
  broker.witness = { published: () => ({ applied: 0 }), settled: () => ({ applied: 0 }) };
  session.connect(new Call('connect'));
  world.calm(100);
  const channel = session.addChannel(null, 'unconfirmed');
  const ends: (Error | null)[] = [];

  function ask(method: AMQPMethod, on = channel) {
    const call = new Call(method.NAME);
    on.request(method, call);
    return call;
  }
  function consume(queue: string, tag = 'consumer', on = channel) {
    const sink = {
      defaultPrefetch: () => 1,
      subscribed: () => undefined,
      wake: () => undefined,
      ended: (error: Error | null) => ends.push(error),
    };
    const consumer = new SessionConsumer(
      new Basic.Consume(0, queue, tag),
      null,
      sink,
      session.memory,
    );
    on.consume(consumer, new Call('consume'));
    return consumer;
  }
  function publish(body: string, exchange = '') {
    const call = new Call<undefined>('publish');
    channel.publisher.publish(publication(body, { exchange }), call);
    return call;
  }
  /** Carries bytes, with no time passing. */
  function settle() {
    while (world.carry(50));
  }
  const drop = () => session.core!.dropped(new Error('reset'));
  ask(new Queue.Declare(0, 'q'));
  settle();
  return { world, trace, session, broker, channel, ends, ask, consume, publish, settle, drop };
}
