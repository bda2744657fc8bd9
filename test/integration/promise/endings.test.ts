// A consumer never ends silently.
import { exceptions, type AsyncChannel } from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { failureOf, gate, onBothTransports } from '../../support/stage.js';

/** Each starts a consumer, and gives the promise through which its end comes. */
const consumers = {
  async callback(channel: AsyncChannel, queue: string) {
    await channel.basic_consume(queue, () => {});
    await channel.start_consuming();
  },
  async loop(channel: AsyncChannel, queue: string) {
    for await (const _ of channel.consume(queue));
  },
};

onBothTransports((setup) => {
  describe.for(['callback', 'loop'] as const)('a %s', (kind) => {
    async function start(t: Parameters<typeof setup>[0], recovery: boolean) {
      const stage = setup(t);
      const queue = await stage.queue();
      const opened = await stage.openThroughProxy({ recovery });
      const failure = failureOf(consumers[kind](opened.channel, queue));
      await opened.channel.queue_declare({ queue, passive: true });
      return { stage, queue, failure, ...opened };
    }

    test.for([false, true])('hears of a deleted queue (recovery: %s)', async (recovery, t) => {
      const { stage, queue, failure, channel } = await start(t, recovery);
      await (await stage.side()).queue_delete(queue);
      expect(await failure).toBeInstanceOf(exceptions.ConsumerCancelled);
      expect([channel.is_open, channel.consumer_tags]).toEqual([true, []]);
    });

    test('hears of a closed channel without recovery', async (t) => {
      const { failure, channel } = await start(t, false);
      await failureOf(channel.queue_declare({ queue: 'missing', passive: true }));
      expect(await failure).toMatchObject({ name: 'ChannelClosedByBroker', reply_code: 404 });
    });

    test('hears of a lost connection without recovery', async (t) => {
      const { failure, proxy } = await start(t, false);
      proxy.reset();
      expect(await failure).toBeInstanceOf(exceptions.StreamLostError);
    });
  });

  test.for([false, true])(
    'a cancel callback takes the news (recovery: %s)',
    async (recovery, t) => {
      const stage = setup(t);
      const queue = await stage.queue();
      const { channel } = await stage.open({ recovery });
      const cancelled = gate<string>();
      channel.add_on_cancel_callback((frame) => cancelled.open(frame.method.consumer_tag));
      const tag = await channel.basic_consume(queue, () => {});
      await Promise.all([channel.start_consuming(), (await stage.side()).queue_delete(queue)]);
      expect(await cancelled).toBe(tag);
    },
  );

  test('with recovery, a consumer outlives a channel that the broker closed', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { channel } = await stage.open();
    const received = gate<string>();
    await channel.basic_consume(queue, (_, _method, _properties, body) => received.open(`${body}`));
    await failureOf(channel.queue_declare({ queue: 'missing', passive: true }));
    await stage.fill(queue, ['after']);
    expect(await received).toBe('after');
  });

  test.for([
    { error: 'Error: boom', callback: `throw new Error('boom')` },
    { error: 'ConsumerCancelled', callback: 'await channel.queue_delete(queue)' },
  ])('$error ends a program in which nobody waits', async ({ error, callback }, t) => {
    const stage = setup(t);
    const source = `await channel.basic_consume(queue, async () => { ${callback} });`;
    const { code, stderr } = await stage.program(await stage.queue(1), source).exited;
    expect(stderr).toContain(error);
    expect(code).toBe(1);
  });
});
