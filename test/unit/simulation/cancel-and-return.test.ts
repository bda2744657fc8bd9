// A quorum queue itself returns the deliveries that a cancel has overtaken, ahead of any nack.
import { expect, test } from 'vitest';
import { BasicProperties, spec } from '../../../src/codec/index.js';
import { connected } from './connected.js';

test.each([
  { overtaken: ['b', 'c'], later: ['d', 'e'], window: 10, returned: 4 },
  { overtaken: ['b', 'c'], later: ['d'], window: 3, returned: 3 },
  { overtaken: ['b'], later: [], window: 10, returned: 2 },
])('what goes back keeps its order, and fits a window: %j', (scene) => {
  const { overtaken, later, window, returned } = scene;
  const { world, broker, channel, consume, publish } = connected();
  const queue = broker.declareQueue('q', null, false, { 'x-queue-type': 'quorum' });
  const enqueue = (body: string) =>
    queue.enqueue({ body, properties: new BasicProperties() }, broker.now);
  consume('q');
  publish('a');
  world.calm(100);
  broker.stalls = (method) => {
    if (!(method instanceof spec.Basic.Cancel)) return false;
    overtaken.forEach(enqueue);
    for (const message of queue.ready.splice(0)) queue.requeue(message);
    later.forEach(enqueue);
    return false;
  };
  channel.consumers.cancelAndReturn(window, () => undefined);
  world.calm(100);
  expect(queue.messages).toEqual(['a', ...overtaken, ...later]);
  expect(queue.ready.filter(({ redelivered }) => redelivered)).toHaveLength(returned);
});
