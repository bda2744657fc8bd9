import { expect, test } from 'vitest';
import { failureOf, gate, numbered, onBothTransports, until } from '../../support/stage.js';

onBothTransports((setup) => {
  test.for([false, true])('break cancels and requeues (auto_ack: %s)', async (auto_ack, t) => {
    const stage = setup(t);
    const queue = await stage.queue(300);
    const { channel } = await stage.open();
    const bodies: string[] = [];
    for await (const [method, , body] of channel.consume(queue, { auto_ack, prefetch: 100 })) {
      if (!auto_ack) channel.basic_ack(method.delivery_tag);
      if (bodies.push(`${body}`) < 150) continue;
      await stage.reaches(queue, { ready: 50 });
      await until(() => channel.get_waiting_message_count() === 100);
      break;
    }
    expect(bodies).toEqual(numbered(150));
    expect(channel.consumer_tags).toEqual([]);
    await stage.reaches(queue, { ready: 150, consumers: 0 });
  });

  test('inactivity_timeout yields three nulls', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { channel } = await stage.open();
    const loop = channel.consume({ queue, inactivity_timeout: 0.01 });
    expect((await loop.next()).value).toEqual([null, null, null]);
    await stage.fill(queue, ['late']);
    for await (const [, , body] of loop) {
      if (body === null) continue;
      expect(`${body}`).toBe('late');
      break;
    }
  });

  test.for(['cancel', 'stop_consuming', 'close'] as const)('%s ends it quietly', async (end, t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const { channel } = await stage.open();
    const step = channel.consume(queue).next();
    await stage.reaches(queue, { consumers: 1 });
    await channel.queue_declare({ queue, passive: true });
    await channel[end]();
    expect((await step).done).toBe(true);
  });

  test('a signal makes it throw, even while the broker is silent', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    const { channel, proxy } = await stage.openThroughProxy({ heartbeat: 0 });
    const [controller, reason, running] = [new AbortController(), new Error('enough'), gate()];
    const loop = async () => {
      for await (const _ of channel.consume(queue, { signal: controller.signal })) running.open();
    };
    const failure = failureOf(loop());
    await running;
    proxy.black_hole();
    controller.abort(reason);
    expect(await failure).toBe(reason);
    proxy.restore();
    await stage.reaches(queue, { consumers: 0 });
  });

  test('it throws for a missing queue, and goes on through a recovery', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    const { channel, proxy } = await stage.openThroughProxy();
    await expect(channel.consume('missing').next()).rejects.toMatchObject({ reply_code: 404 });
    const again = new Set<string>();
    for await (const [method, , body] of channel.consume(queue)) {
      if (method.delivery_tag === 1) proxy.reset();
      if (`${body}` === '0' && method.redelivered) again.add(`${body}`);
      if (again.size > 0) break;
    }
    expect([...again]).toEqual(['0']);
  });
});
