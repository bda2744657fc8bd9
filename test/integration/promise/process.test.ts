// What only a whole program shows: its heartbeats, its memory and its exit.
import { expect, test } from 'vitest';
import { onBothTransports } from '../../support/stage.js';

const MIB = 1024 * 1024;

onBothTransports((setup, io_thread) => {
  // The handlers stall the thread as a computation does, but leave the cores to other tests.
  const [count, stall] = io_thread ? [1, 16_000] : [800, 20];
  test(`heartbeats go on through ${count} synchronous handlers of ${stall} ms`, async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(count);
    const source = `
      let left = ${count};
      await channel.basic_qos({ prefetch_count: left });
      await channel.basic_consume(queue, () => {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${stall});
        if (--left > 0) return;
        channel.basic_ack(0, true);
        return channel.stop_consuming();
      });
      await channel.start_consuming();
      await connection.close();`;
    await stage.program(queue, source, { heartbeat: 4, recovery: false }).succeeded();
    expect((await stage.counts(queue)).ready).toBe(0);
  });

  test('with no prefetch limit, a stalled consumer stops taking in its queue', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(Array(256).fill(Buffer.alloc(MIB / 4)));
    const source = `
      await channel.basic_qos({ prefetch_count: 0 });
      let [handled, held] = [0, 0];
      for await (const _ of channel.consume(queue)) {
        if (++handled === 1) {
          const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
          while (channel.get_waiting_message_count() < 60) await sleep(10);
          await sleep(1000);
          held = channel.get_waiting_message_count();
          // Its confirm is behind all the rest.
          await channel.basic_publish('amq.direct', 'nowhere', '');
        }
        if (handled === 256) break;
      }
      channel.basic_ack(0, true);
      await connection.close();
      console.log(held);`;
    const held = Number(await stage.program(queue, source).succeeded());
    expect(held / 4).toBeLessThan(32);
  });

  test('after close() no timer is left, and the program exits by itself', async (t) => {
    const stage = setup(t);
    const source = `
      const failed = new Promise((on_error) =>
        channel.basic_consume(queue, () => Promise.reject(new Error()), { on_error }));
      await failed;
      await channel.basic_publish('amq.direct', 'nowhere', '', { timeout: 1000 });
      const idle = (await channel.queue_declare({ exclusive: true })).method.queue;
      const step = channel.consume({ queue: idle, inactivity_timeout: 1000 }).next();
      const consuming = channel.start_consuming({ timeout: 1000 });
      const server = await pika.RpcServer.start(connection, queue + '.rpc', (body) =>
        body.length === 0 ? '' : new Promise(() => {}));
      const client = new pika.RpcClient(connection, { timeout: 1000 });
      await client.call(queue + '.rpc', '');
      const call = client.call(queue + '.rpc', 'unanswered').catch((error) => error.name);
      await connection.close();
      console.log((await Promise.all([call, step, consuming, server.serve_forever()]))[0]);
      console.log(process.getActiveResourcesInfo().includes('Timeout'));`;
    const output = await stage.program(await stage.queue(1), source).succeeded();
    expect(output).toBe('ConnectionWrongStateError\nfalse\n');
  });

  test('await using closes a channel and a connection', async (t) => {
    const stage = setup(t);
    const outer = await stage.connect();
    {
      await using connection = outer;
      const inner = await connection.channel();
      {
        await using _channel = inner;
      }
      expect([inner.is_closed, connection.is_open]).toEqual([true, true]);
    }
    expect(outer.is_closed).toBe(true);
  });
});
