import { getEventListeners } from 'node:events';
import * as pika from 'pika-ts';
import { expect, test } from 'vitest';
import { failureOf, hasChannels, onBothTransports, until } from '../../support/stage.js';

const { CallTimeout } = pika.exceptions;

type Call = (channel: pika.AsyncChannel, queue: string, limit: pika.WaitKeywords) => Promise<any>;

const exchanges = { destination: 'amq.fanout', source: 'amq.direct' };
const calls: Record<string, Call> = {
  channel: (ch, _, limit) => ch.connection.channel(limit),
  exchange_declare: (ch, queue, limit) => ch.exchange_declare(queue, limit),
  exchange_delete: (ch, _, limit) => ch.exchange_delete('missing', limit),
  exchange_bind: (ch, _, limit) => ch.exchange_bind({ ...exchanges, ...limit }),
  exchange_unbind: (ch, _, limit) => ch.exchange_unbind({ ...exchanges, ...limit }),
  queue_declare: (ch, queue, limit) => ch.queue_declare(queue, { passive: true, ...limit }),
  queue_bind: (ch, queue, limit) => ch.queue_bind(queue, 'amq.direct', limit),
  queue_unbind: (ch, queue, limit) => ch.queue_unbind(queue, 'amq.direct', limit),
  queue_purge: (ch, queue, limit) => ch.queue_purge(queue, limit),
  queue_delete: (ch, _, limit) => ch.queue_delete('missing', limit),
  basic_qos: (ch, _, limit) => ch.basic_qos({ prefetch_count: 1, ...limit }),
  basic_recover: (ch, _, limit) => ch.basic_recover(true, limit),
  basic_get: (ch, queue, limit) => ch.basic_get(queue, limit),
  basic_consume: (ch, queue, limit) => ch.basic_consume(queue, () => {}, limit),
  consume: (ch, queue, limit) => ch.consume(queue, limit).next(),
  basic_cancel: (ch, _, limit) => ch.basic_cancel('running', limit),
  start_consuming: (ch, _, limit) => ch.start_consuming(limit),
  stop_consuming: (ch, _, limit) => ch.stop_consuming(limit),
  cancel: (ch, _, limit) => ch.cancel(limit),
  flow: (ch, _, limit) => ch.flow(true, limit),
  confirm_delivery: (ch, _, limit) => ch.confirm_delivery(limit),
  tx_select: (ch, _, limit) => ch.tx_select(limit),
  tx_commit: (ch, _, limit) => ch.tx_commit(limit),
  tx_rollback: (ch, _, limit) => ch.tx_rollback(limit),
  basic_publish: (ch, _, limit) =>
    ch
      .basic_publish('amq.direct', 'nowhere', '', limit)
      .catch((error) => Promise.reject(error.cause)),
  close: (ch, _, limit) => ch.close(limit),
};

/** Each sets a limit that is reached after the call has begun, and gives what it should fail with. */
const limits = {
  timeout: () => ({ limit: { timeout: 0.02 }, reason: expect.any(CallTimeout) }),
  signal() {
    const [controller, reason] = [new AbortController(), new Error('enough')];
    setTimeout(() => controller.abort(reason), 20);
    return { limit: { signal: controller.signal }, reason };
  },
};
const kinds = ['timeout', 'signal'] as const;

onBothTransports((setup, io_thread) => {
  test.for(kinds)('%s ends every call on a channel, and the connection lives', async (kind, t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { connection, proxy } = await stage.openThroughProxy();
    const prepared = await Promise.all(
      Object.entries(calls).map(async ([name, call]) => {
        const channel = await connection.channel();
        if (name === 'tx_commit' || name === 'tx_rollback') await channel.tx_select();
        await channel.basic_consume(queue, () => {}, { consumer_tag: 'running' });
        await channel.consume({ queue, inactivity_timeout: 0 }).next();
        return { name, call, channel };
      }),
    );
    proxy.black_hole();
    await Promise.all(
      prepared.map(async ({ name, call, channel }) => {
        const { limit, reason } = limits[kind]();
        expect(await failureOf(call(channel, queue, limit)), name).toEqual(reason);
      }),
    );
    proxy.restore();
    await connection.close();
    expect(proxy.accepted_count).toBe(1);
  });

  test.for(kinds)('%s ends connect, update_secret and close', async (kind, t) => {
    const { connection, proxy } = await setup(t).openThroughProxy();
    proxy.black_hole();
    for (const call of [
      (limit: object) => pika.connect(proxy.url, { io_thread, ...limit }),
      (limit: object) => connection.update_secret('guest', 'renewal', limit),
      (limit: object) => connection.close(limit),
    ]) {
      const { limit, reason } = limits[kind]();
      expect(await failureOf(call(limit))).toEqual(reason);
    }
    expect(connection.is_closed).toBe(true);
    proxy.restore();
    await until(() => proxy.connection_count === 0);
  });

  test('a late reply never goes to another call', async (t) => {
    const stage = setup(t);
    const [first, second] = [await stage.queue(1), await stage.queue(2)];
    const { channel, proxy } = await stage.openThroughProxy();
    proxy.black_hole();
    const timedOut = channel.queue_declare({ queue: first, passive: true, timeout: 0.02 });
    await expect(timedOut).rejects.toThrow(CallTimeout);
    const next = channel.queue_declare({ queue: second, passive: true });
    proxy.restore();
    expect((await next).method).toMatchObject({ queue: second, message_count: 2 });
  });

  test.for(['channel', 'basic_get', 'basic_consume', 'consume'])(
    'a given-up %s leaves nothing',
    async (name, t) => {
      const stage = setup(t);
      const queue = await stage.queue(5);
      const { connection, channel, proxy } = await stage.openThroughProxy();
      const limit = { timeout: 0.02, ...(name === 'channel' ? {} : { auto_ack: true }) };
      proxy.black_hole();
      await expect(calls[name]!(channel, queue, limit)).rejects.toThrow(CallTimeout);
      proxy.restore();
      await channel.queue_declare({ queue, passive: true });
      await stage.reaches(queue, { ready: 5, consumers: 0 });
      await until(() => hasChannels(connection, 1));
      expect(channel.consumer_tags).toEqual([]);
    },
  );

  test('an aborted signal sends nothing, and a live one keeps no listener', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { channel } = await stage.open();
    const aborted = { signal: AbortSignal.abort('no') };
    await expect(channel.basic_publish('', queue, '', aborted)).rejects.toBe('no');
    await expect(channel.queue_delete(queue, aborted)).rejects.toBe('no');
    const { signal } = new AbortController();
    await Promise.all(
      Array.from({ length: 50 }, () => channel.basic_publish('', queue, '', { signal })),
    );
    for await (const _ of channel.consume(queue, { signal })) break;
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    await channel.close();
    await stage.reaches(queue, { ready: 50 });
  });
});
