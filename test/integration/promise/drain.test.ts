import { exceptions } from 'pika-ts';
import { expect, test, type TestContext } from 'vitest';
import {
  failureOf,
  gate,
  nextEvent,
  onBothTransports,
  until,
  watched,
} from '../../support/stage.js';

onBothTransports((setup) => {
  /** Three callbacks and a loop's body are running, and wait for `release`. */
  async function busy(t: TestContext) {
    const stage = setup(t);
    const [queue, results] = [await stage.queue(250), await stage.queue()];
    const { connection, channel, proxy } = await stage.openThroughProxy();
    const release = gate();
    const state = { started: 0 };
    async function work(delivery_tag: number) {
      state.started++;
      await release;
      void channel.basic_publish('', results, 'not awaited').catch(() => {});
      channel.basic_ack(delivery_tag);
    }
    await channel.basic_consume(queue, (_, method) => work(method.delivery_tag), {
      concurrency: 3,
    });
    const loop = (async () => {
      for await (const [method] of channel.consume(queue)) await work(method.delivery_tag);
    })();
    await until(() => state.started === 4);
    return { stage, queue, results, connection, channel, proxy, release, state, loop };
  }

  test('it lets work finish, flushes and closes', async (t) => {
    const { stage, queue, results, connection, release, state, loop } = await busy(t);
    const drains = watched(Promise.all([connection.drain(), connection.drain()]));
    await stage.reaches(queue, { ready: 246, consumers: 2 });
    expect([drains.isPending, connection.is_open]).toEqual([true, true]);
    release.open();
    await Promise.all([drains.promise, loop]);
    expect([connection.is_closed, state.started]).toEqual([true, 4]);
    expect((await stage.counts(results)).ready).toBe(4);
    expect((await stage.counts(queue)).ready).toBe(246);
    await connection.drain();
  });

  test.for(['timeout', 'signal'])('at its %s it closes anyway', async (kind, t) => {
    const { stage, queue, connection, release, loop } = await busy(t);
    const limit = kind === 'timeout' ? { timeout: 0.05 } : { signal: AbortSignal.timeout(50) };
    const failure = await failureOf(connection.drain(limit));
    expect(failure).toBeInstanceOf(kind === 'timeout' ? exceptions.CallTimeout : DOMException);
    expect(connection.is_closed).toBe(true);
    await stage.reaches(queue, { ready: 250 });
    release.open();
    await loop;
  });

  test('it waits out an outage, and flushes the publishes', async (t) => {
    const { stage, queue, results, connection, proxy, release, loop } = await busy(t);
    proxy.refuse();
    proxy.reset();
    await nextEvent(connection, 'lost');
    const drained = connection.drain();
    release.open();
    await loop;
    proxy.restore();
    await drained;
    expect((await stage.counts(results)).ready).toBe(4);
    await stage.reaches(queue, { ready: 250 });
  });

  test.for(['start_consuming, then close', 'the end of await using'])(
    '%s does not cut it short',
    async (ending, t) => {
      const { stage, queue, results, connection, channel, release } = await busy(t);
      const main =
        ending.startsWith('start') && channel.start_consuming().then(() => connection.close());
      const drained = connection.drain();
      const ended = main || connection[Symbol.asyncDispose]();
      await stage.reaches(queue, { ready: 246, consumers: 2 });
      release.open();
      await Promise.all([drained, ended]);
      expect((await stage.counts(results)).ready).toBe(4);
    },
  );

  test.for(['channel', 'connection'] as const)(
    "a loop's body that closes its %s does not wait for the drain that waits for it",
    async (closed, t) => {
      const stage = setup(t);
      const queue = await stage.queue(2);
      const opened = await stage.open();
      const { connection, channel } = opened;
      let drained;
      for await (const [method] of channel.consume(queue)) {
        drained = connection.drain();
        channel.basic_ack(method.delivery_tag);
        await opened[closed].close();
      }
      await drained;
      await stage.reaches(queue, { ready: 1 });
    },
  );

  test.for(['channel', 'connection'] as const)(
    'closing the %s after a busy loop keeps the acks of callbacks on two channels',
    async (closed, t) => {
      const stage = setup(t);
      const [queue, looped] = [await stage.queue(2), await stage.queue(1)];
      const opened = await stage.open();
      const { connection, channel } = opened;
      const release = gate();
      let started = 0;
      for (const one of [channel, await connection.channel()]) {
        await one.basic_consume(queue, async (_, method) => {
          started++;
          await release;
          one.basic_ack(method.delivery_tag);
        });
      }
      await until(() => started === 2);
      let drained;
      for await (const [method] of channel.consume(looped)) {
        drained = connection.drain();
        channel.basic_ack(method.delivery_tag);
      }
      const ended = opened[closed].close();
      await stage.reaches(queue, { ready: 0, consumers: 2 });
      release.open();
      await Promise.all([drained, ended]);
      await stage.reaches(queue, { ready: 0, consumers: 0 });
    },
  );

  test('a program that drains on SIGTERM finishes its work and exits', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(10);
    const child = stage.program(
      queue,
      `const terminated = new Promise((resolve) => process.once('SIGTERM', resolve));
      terminated.then(() => connection.drain());
      await channel.basic_consume(queue, async (_, method) => {
        console.log('working');
        await terminated;
        await channel.queue_declare({ queue, passive: true });
        channel.basic_ack(method.delivery_tag);
      });
      await channel.start_consuming();`,
    );
    await child.waitForOutput('working');
    child.kill('SIGTERM');
    expect(await child.succeeded()).toBe('working\n');
    await stage.reaches(queue, { ready: 9 });
  });
});
