import { expect, test } from 'vitest';
import { spec } from '../../../src/codec/index.js';
import { publication } from '../../support/scripted-core.js';
import { Call } from './calls.js';
import { connected } from './connected.js';

const { Exchange, Queue } = spec;

test.each([
  ['exclusive', new Queue.Declare(0, 'slow', false, false, true)],
  ['non-durable', new Queue.Declare(0, 'slow')],
])(
  'a publish waits for the stalled binding of a lost %s queue, and no other does',
  (_, declare) => {
    const { world, broker, session, channel, ask, settle } = connected(false);
    ask(new Exchange.Declare(0, 'bound'));
    ask(new Exchange.Declare(0, 'other'));
    ask(declare);
    ask(new Queue.Declare(0, 'kept', false, true));
    ask(new Queue.Bind(0, 'slow', 'bound', 'key'));
    ask(new Queue.Bind(0, 'kept', 'other', 'key'));
    settle();
    broker.deleteQueue(broker.queues.get('slow')!);
    broker.stalls = (method) => method instanceof Queue.Bind && method.queue === 'slow';
    world.link!.remote.forceClose();
    world.calm(4000);
    expect(session.state.kind).toBe('open');
    for (const exchange of ['other', 'bound']) {
      const message = publication(exchange, { exchange, routingKey: 'key' });
      channel.publisher.publish(message, new Call<undefined>('publish'));
    }
    settle();
    expect(broker.queues.get('kept')!.messages).toEqual(['other']);
    broker.stalls = () => false;
    world.link!.remote.unblock();
    world.calm(1000);
    expect(broker.queues.get('slow')!.messages).toEqual(['bound']);
  },
);
