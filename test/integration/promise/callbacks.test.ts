import { exceptions } from 'pika-ts';
import { expect, test } from 'vitest';
import {
  failureOf,
  gate,
  nextEvent,
  numbered,
  onBothTransports,
  until,
  watched,
} from '../../support/stage.js';

onBothTransports((setup) => {
  test('callbacks run from basic_consume on, awaited one at a time and in order', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(20);
    const { channel } = await stage.open();
    const log: string[] = [];
    const tag: string = await channel.basic_consume(queue, async (ch, method, _, body) => {
      log.push(`start ${body}`);
      expect(method.consumer_tag).toBe(tag);
      await ch.queue_declare({ queue, passive: true });
      log.push(`end ${body}`);
      ch.basic_ack(method.delivery_tag);
    });
    await until(() => log.length === 40);
    expect(log).toEqual(numbered(20).flatMap((body) => [`start ${body}`, `end ${body}`]));
  });

  test.for([
    { name: 'by default', concurrency: 1, prefetch: 1 },
    { name: 'for a small concurrency', concurrency: 8, prefetch: 8 },
    { name: 'for a large concurrency', concurrency: 70, prefetch: 70 },
    { name: 'after basic_qos', concurrency: 2, qos: 5, prefetch: 5 },
    { name: 'after basic_qos with no limit', concurrency: 1, qos: 0, prefetch: 200 },
    { name: 'with auto_ack, plus one acked', concurrency: 1, auto_ack: true, prefetch: 101 },
  ])('a stalled consumer holds $prefetch messages $name', async (plan, t) => {
    const { concurrency, qos, prefetch, auto_ack = false } = plan;
    const stage = setup(t);
    const queue = await stage.queue(200);
    const { channel } = await stage.open();
    if (qos !== undefined) await channel.basic_qos({ prefetch_count: qos });
    let running = 0;
    const stall = () => (running++, gate());
    const tag = await channel.basic_consume(queue, stall, { concurrency, auto_ack });
    await stage.reaches(queue, { ready: 200 - prefetch });
    await until(() => running >= concurrency);
    await channel.queue_declare({ queue, passive: true });
    expect([running, (await stage.counts(queue)).ready]).toEqual([concurrency, 200 - prefetch]);

    await channel.basic_cancel(tag);
    await stage.reaches(queue, { ready: 200 - concurrency });
    await channel.close();
    await stage.reaches(queue, { ready: auto_ack ? 199 : 200 });
  });

  test('a throw requeues that message and the backlog, but not one still handled', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(10);
    const { channel } = await stage.open();
    const [slow, acked, boom] = [gate(), gate<boolean>(), new Error('boom')];
    await channel.basic_consume(
      queue,
      async (ch, method, _, body) => {
        if (`${body}` !== '0') throw boom;
        await slow;
        acked.open(ch.basic_ack(method.delivery_tag));
      },
      { concurrency: 2, prefetch: 10 },
    );
    const failure = watched(failureOf(channel.start_consuming()));
    await stage.reaches(queue, { ready: 9, consumers: 0 });
    expect(failure.isPending).toBe(true);
    slow.open();
    expect(await failure.promise).toBe(boom);
    expect(await acked).toBe(true);
    await channel.close();
    expect((await stage.counts(queue)).ready).toBe(9);
  });

  test('with on_error it carries on, and requeues after a growing delay', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(['bad', 'dropped', 'good']);
    const { channel } = await stage.open();
    const tries: number[] = [];
    const errors: string[] = [];
    const handled: string[] = [];
    await channel.basic_consume(
      queue,
      (ch, method, _, body) => {
        if (`${body}` === 'dropped') throw new Error('never');
        if (`${body}` === 'bad' && tries.push(performance.now()) < 4) throw new Error('not yet');
        handled.push(`${body}`);
        ch.basic_ack(method.delivery_tag);
      },
      {
        on_error(error, ch, method, _, body) {
          errors.push(`${body}: ${(error as Error).message}`);
          if (`${body}` === 'dropped') ch.basic_reject(method.delivery_tag, false);
        },
      },
    );
    await until(() => handled.length === 2);
    expect(handled.sort()).toEqual(['bad', 'good']);
    expect(errors.sort()).toEqual([...Array(3).fill('bad: not yet'), 'dropped: never']);
    [100, 200, 400].forEach((delay, index) => {
      expect(tries[index + 1]! - tries[index]!).toBeGreaterThan(delay / 2 + delay / 4);
    });
  });

  test('an on_error that throws stops the consumer', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(3);
    const { channel } = await stage.open();
    await channel.basic_consume(queue, () => Promise.reject(new Error('first')), {
      on_error: () => Promise.reject(new Error('second')),
    });
    await expect(channel.start_consuming()).rejects.toThrow('second');
    await stage.reaches(queue, { ready: 3, consumers: 0 });
  });

  test('a callback may await a confirm, and stop its own consumer', async (t) => {
    const stage = setup(t);
    const [queue, copies] = [await stage.queue(150), await stage.queue()];
    const { channel } = await stage.open();
    await channel.basic_consume(queue, async (ch, method, _, body) => {
      await ch.basic_publish('', copies, body);
      if (`${body}` === '119') await ch.stop_consuming();
      ch.basic_ack(method.delivery_tag);
    });
    await channel.start_consuming();
    await channel.close();
    await stage.reaches(queue, { ready: 30 });
    await stage.reaches(copies, { ready: 120 });
  });

  test('a callback that trips over a close is no failure, and its message goes back', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    const { connection, channel } = await stage.open();
    const closed = gate();
    await channel.basic_consume(queue, async (ch) => {
      closed.open(connection.close() as never);
      await ch.basic_publish('', queue, 'too late');
    });
    await channel.start_consuming();
    await closed;
    await stage.reaches(queue, { ready: 1 });
  });

  test('a callback that trips over a lost connection gets its message again', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    const { channel, proxy } = await stage.openThroughProxy();
    await channel.confirm_delivery();
    const again = gate<boolean>();
    await channel.basic_consume(queue, async (ch, method) => {
      if (method.redelivered) return again.open(ch.basic_ack(method.delivery_tag));
      proxy.reset();
      await ch.basic_publish('amq.direct', 'nowhere', 'lost');
    });
    expect(await again).toBe(true);
  });

  test('so does one whose call times out in the outage', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    const { channel, proxy } = await stage.openThroughProxy();
    const again = gate<boolean>();
    await channel.basic_consume(queue, async (ch, method) => {
      if (method.redelivered) return again.open(true);
      proxy.refuse();
      proxy.reset();
      await nextEvent(ch.connection, 'lost');
      await ch
        .basic_publish('amq.direct', 'nowhere', 'late', { timeout: 0.01 })
        .finally(() => proxy.restore());
    });
    expect(await Promise.race([again, channel.start_consuming()])).toBe(true);
  });

  test("a stream's message does not come again, so its callback is run again", async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1, { 'x-queue-type': 'stream' });
    const { channel, proxy } = await stage.openThroughProxy();
    const again = gate<boolean>();
    const trip = async (_: unknown, { redelivered }: { redelivered: boolean }) => {
      if (redelivered) return again.open(true);
      proxy.reset();
      await channel.basic_publish('amq.direct', 'nowhere', 'lost');
    };
    await channel.basic_consume(queue, trip, { arguments: { 'x-stream-offset': 'first' } });
    expect(await Promise.race([again, channel.start_consuming()])).toBe(true);
  });

  test('a second ack fails locally, and an ack after a loss gives false', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(2);
    const { channel, proxy } = await stage.openThroughProxy();
    const [[first], [second]] = [await channel.basic_get(queue), await channel.basic_get(queue)];
    expect(channel.basic_ack(first!.delivery_tag)).toBe(true);
    expect(() => channel.basic_ack(first!.delivery_tag)).toThrow(exceptions.UnknownDeliveryTag);
    expect(() => channel.basic_nack(first!.delivery_tag)).toThrow(exceptions.UnknownDeliveryTag);
    await channel.queue_declare({ queue, passive: true });
    expect(channel.is_open).toBe(true);
    proxy.reset();
    await channel.queue_declare({ queue, passive: true });
    expect(channel.basic_ack(second!.delivery_tag)).toBe(false);
    await stage.reaches(queue, { ready: 1 });
  });
});
