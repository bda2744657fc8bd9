// A consumer that needs its order loses its connection, and the broker still has its messages.
import { expect, test } from 'vitest';
import { spec } from '../../../src/codec/index.js';
import { SessionConsumer } from '../../../src/session/consumer.js';
import { Call } from './calls.js';
import { connected } from './connected.js';
import type { Subscription } from './model-queue.js';

const nothing = () => undefined;

/** Afterwards the queue shows no consumer and no message, as one without a leader does. */
function loseConnection(type: 'quorum' | 'classic', held: string[]) {
  const { world, session, broker, channel, publish, settle } = connected();
  const queue = broker.declareQueue('q', null, false, { 'x-queue-type': type });
  const sink = {
    holder: {
      needsOrder: true,
      dropped: nothing,
      channelLost: nothing,
      cancelledByBroker: nothing,
    },
    defaultPrefetch: () => 10,
    subscribed: nothing,
    wake: nothing,
    ended: nothing,
  };
  const consume = new spec.Basic.Consume(0, 'q', 'ordered');
  channel.consume(new SessionConsumer(consume, null, sink, session.memory), new Call('consume'));
  for (const body of held) publish(body);
  world.calm(100);
  settle();
  world.link!.remote.end();
  const hidden = queue.ready.splice(0);
  expect(hidden.map(({ body }) => body)).toEqual(held);
  return {
    queue,
    showMessages: () => queue.ready.push(...hidden),
    isSubscribedAfter(milliseconds: number) {
      world.calm(milliseconds);
      return [...queue.consumers].some(({ tag }) => tag.startsWith('ordered'));
    },
  };
}

test('it waits for a quorum queue to have a leader, and then for a dead node to be given up', () => {
  const { queue, showMessages, isSubscribedAfter } = loseConnection('quorum', ['1', '2']);
  expect(isSubscribedAfter(5000)).toBe(false);
  // The queue goes on counting this one for as long as its node is down.
  const onDeadNode = { tag: 'old', channel: { hasCredit: () => false } } as unknown as Subscription;
  queue.consumers.add(onDeadNode);
  expect(isSubscribedAfter(60_000)).toBe(false);
  showMessages();
  expect(isSubscribedAfter(10_000)).toBe(true);
});

test('it subscribes as soon as its messages are back', () => {
  const { showMessages, isSubscribedAfter } = loseConnection('quorum', ['1']);
  expect(isSubscribedAfter(5000)).toBe(false);
  showMessages();
  expect(isSubscribedAfter(2000)).toBe(true);
});

test.each<['quorum' | 'classic', string[]]>([
  ['quorum', []],
  ['classic', ['1']],
])('it believes that a %s queue is empty if it held %j', (type, held) => {
  expect(loseConnection(type, held).isSubscribedAfter(2000)).toBe(true);
});
