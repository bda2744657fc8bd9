// pika's rules for when the blocking API runs callbacks.
import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { countOf, openBlocking, takeAll } from '../../support/both-apis.js';
import { useStage, vhost } from '../../support/stage.js';

const { exceptions } = pika;

useStage();

/** Reads, but runs no callback, until the broker has sent all of a queue. */
function receiveAll(channel: pika.BlockingChannel, queue: string) {
  while (channel.queue_declare(queue, true).method.message_count > 0);
}

function record(seen: unknown[]): pika.MessageCallback<pika.BlockingChannel> {
  return (_channel, _method, _properties, body) => seen.push(`${body}`);
}

test('callbacks run only in a pumping call, and in wire order', async () => {
  const { connection, channel, queue } = await openBlocking(['a']);
  const seen: string[] = [];
  channel.add_on_return_callback(() => seen.push('returned'));
  channel.basic_consume(queue, record(seen));
  connection.add_callback_threadsafe(() => seen.push('threadsafe'));
  receiveAll(channel, queue);
  channel.basic_publish('', 'nowhere', '', { mandatory: true });
  channel.basic_publish('', queue, 'b');
  receiveAll(channel, queue);
  connection.channel().close();
  pika.sleep(0.01);
  expect(seen).toEqual([]);
  while (seen.length < 4) connection.process_data_events();
  expect(seen).toEqual(['threadsafe', 'a', 'returned', 'b']);
});

test("start_consuming runs other channels' callbacks and timers too", async () => {
  const { connection, channel, queue } = await openBlocking(['a']);
  const idle = connection.channel();
  idle.basic_consume(idle.queue_declare({ exclusive: true }).method.queue, () => {});
  channel.basic_consume(queue, () => connection.call_later(0.01, () => idle.stop_consuming()));
  idle.start_consuming();
  expect([idle.consumer_tags.length, channel.consumer_tags.length]).toEqual([0, 1]);
});

test('a callback may make any call, but no other callback runs inside it', async () => {
  const { connection, channel, queue } = await openBlocking(['a', 'b']);
  const seen: string[] = [];
  channel.basic_consume(queue, (ch, _method, _properties, body) => {
    seen.push(`enter ${body}`);
    const spare = connection.channel();
    spare.confirm_delivery();
    spare.basic_publish('', 'nowhere', '');
    expect(() => spare.start_consuming()).toThrow(exceptions.ReentrancyError);
    expect(() => connection.process_data_events(null)).toThrow(exceptions.ReentrancyError);
    const began = performance.now();
    connection.process_data_events(0.02);
    connection.sleep(0.02);
    expect(performance.now() - began).toBeGreaterThanOrEqual(40);
    seen.push(`leave ${body}`);
    if (`${body}` === 'b') ch.stop_consuming();
  });
  channel.start_consuming();
  expect(seen).toEqual(['enter a', 'leave a', 'enter b', 'leave b']);
});

test("a callback's error comes out unchanged, and the messages behind it do not stall", async () => {
  const { connection, channel, queue } = await openBlocking(['a', 'b']);
  const seen: string[] = [];
  const mine = new Error('mine');
  channel.basic_consume(queue, (_channel, _method, _properties, body) => {
    if (seen.push(`${body}`) === 1) throw mine;
  });
  receiveAll(channel, queue);
  let thrown;
  try {
    channel.start_consuming();
  } catch (error) {
    thrown = error;
  }
  expect(thrown).toBe(mine);
  connection.process_data_events(null);
  expect(seen).toEqual(['a', 'b']);
  expect(channel.basic_ack(1)).toBe(true);
});

test('timers run in order, not early, and not once removed', async () => {
  const { connection } = await openBlocking();
  const seen: string[] = [];
  const began = performance.now();
  const first = connection.call_later(0, () => {
    seen.push('first');
    connection.remove_timeout(due);
  });
  const due = connection.call_later(0, () => seen.push('removed when due'));
  connection.remove_timeout(connection.call_later(0, () => seen.push('removed')));
  connection.call_later({ delay: 0.05, callback: () => seen.push('last') });
  while (!seen.includes('last')) connection.process_data_events({ time_limit: 600 });
  expect(performance.now() - began).toBeGreaterThanOrEqual(50);
  connection.remove_timeout({ timeout_id: first });
  expect(seen).toEqual(['first', 'last']);
  expect(() => connection.call_later(-1, () => {})).toThrow(RangeError);
  expect(() => connection.process_data_events(-1)).toThrow(RangeError);
});

test('sleep takes its whole time, and runs callbacks meanwhile', async () => {
  const { connection } = await openBlocking();
  let runs = 0;
  connection.call_later(0, () => runs++);
  const began = performance.now();
  connection.sleep(0.05);
  expect(performance.now() - began).toBeGreaterThanOrEqual(50);
  connection.call_later(0, () => runs++);
  connection.sleep(0);
  expect(runs).toBe(2);
  connection.close();
  expect(() => connection.sleep(0)).toThrow(exceptions.ConnectionWrongStateError);
  expect(() => connection.add_callback_threadsafe(() => {})).toThrow(
    exceptions.ConnectionWrongStateError,
  );
});

const NON_EVENTS: Record<string, (channel: pika.BlockingChannel, queue: string) => void> = {
  'a cancelled backlog'(channel, queue) {
    const tag = channel.basic_consume(queue, () => {});
    receiveAll(channel, queue);
    channel.basic_cancel(tag);
  },
  "a generator's deliveries"(channel, queue) {
    channel.consume(queue).next();
    channel.basic_publish('', queue, 'more');
  },
  'a return that no callback takes'(channel) {
    channel.basic_publish('', 'nowhere', '', { mandatory: true });
  },
  "a closed channel's return"(channel) {
    channel.add_on_return_callback(() => {});
    channel.basic_publish('', 'nowhere', '', { mandatory: true });
    channel.close();
  },
  'a channel error that was caught'(channel, queue) {
    channel.basic_consume(queue, () => {});
    expect(() => channel.queue_purge('missing')).toThrow(exceptions.ChannelClosedByBroker);
  },
  'a removed timer'({ connection }) {
    connection.remove_timeout(connection.call_later(0, () => {}));
  },
};

test.each(Object.keys(NON_EVENTS))(
  'process_data_events(null) does not wake for %s',
  async (name) => {
    const { connection, channel, queue } = await openBlocking(['a', 'b']);
    NON_EVENTS[name]!(channel, queue);
    let ran = false;
    connection.call_later(0.15, () => (ran = true));
    connection.process_data_events({ time_limit: null });
    expect(ran).toBe(true);
  },
);

test('process_data_events(null) wakes when the broker ends a consumer, as in pika', async () => {
  const { connection, channel, queue } = await openBlocking();
  channel.basic_consume(queue, () => {});
  channel.queue_delete(queue);
  connection.process_data_events(null);
  expect(channel.consumer_tags).toEqual([]);
});

test('process_data_events(null) does not wake for heartbeats', () => {
  using connection = new pika.BlockingConnection(vhost.url, { heartbeat: 4 });
  let ran = false;
  connection.call_later(4.5, () => (ran = true));
  connection.process_data_events(null);
  expect(ran).toBe(true);
});

test('basic_cancel gives back an auto_ack backlog, and runs no callback for it', async () => {
  const { connection, channel, queue } = await openBlocking([...'abc']);
  const seen: string[] = [];
  const tag = channel.basic_consume(queue, record(seen), true);
  receiveAll(channel, queue);
  expect(channel.basic_cancel(tag).map(([, , body]) => `${body}`)).toEqual([...'abc']);
  connection.process_data_events();
  expect(seen).toEqual([]);
});

test('no auto_ack message is lost between a cancel and its answer', async () => {
  const { channel, queue } = await openBlocking(Array(500).fill('x'));
  const returned = channel.basic_cancel(channel.basic_consume(queue, () => {}, true));
  expect(returned.length + (await countOf(channel, queue))).toBe(500);
});

test('a backlog is not dispatched once the broker has closed its channel', async () => {
  const { connection, channel, queue } = await openBlocking(['a']);
  const seen: string[] = [];
  channel.basic_consume(queue, record(seen));
  receiveAll(channel, queue);
  expect(() => channel.queue_purge('missing')).toThrow(exceptions.ChannelClosedByBroker);
  expect(() => channel.queue_purge(queue)).toThrow(exceptions.ChannelWrongStateError);
  expect(() => channel.start_consuming()).toThrow(exceptions.ChannelWrongStateError);
  connection.process_data_events();
  expect(seen).toEqual([]);
  const reader = connection.channel();
  await expect.poll(() => countOf(reader, queue)).toBe(1);
});

test('consume() outlives a break, and a later loop goes on with it', async () => {
  const { channel, queue } = await openBlocking([...'abc']);
  const [first] = channel.consume(queue);
  const tags = channel.consumer_tags;
  expect(() => channel.consume(queue, true).next()).toThrow(RangeError);
  const [second] = channel.consume(queue);
  expect([`${first![2]}`, `${second![2]}`, channel.consumer_tags]).toEqual(['a', 'b', tags]);
  channel.stop_consuming();
  await expect.poll(() => countOf(channel, queue)).toBe(1);
  expect(await takeAll(channel, queue)).toEqual(['c']);
});

test("consume() runs callbacks while it waits, and ends quietly on the broker's cancel", async () => {
  const { connection, channel, queue } = await openBlocking(['a']);
  const seen: string[] = [];
  channel.add_on_cancel_callback(() => seen.push('cancel callback'));
  for (const [, , body] of channel.consume(queue)) {
    seen.push(`${body}`);
    connection.call_later(0, () => channel.queue_delete(queue));
  }
  expect([seen, channel.consumer_tags]).toEqual([['a'], []]);
  channel.start_consuming();
});

test('consume() inside a callback gets its messages', async () => {
  const { connection, channel, queue } = await openBlocking(['a']);
  let body;
  connection.call_later(0, () => ([[, , body]] = channel.consume(queue) as any));
  connection.process_data_events(null);
  expect(`${body}`).toBe('a');
});
