// The clock is fake here, so these tests run one at a time.
import * as pika from 'pika-ts';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { failureOf, gate, nextEvent, useStage, watched } from '../../support/stage.js';

// The clock can be replaced only in the source, not in the build.
vi.mock('pika-ts', () => import('../../../src/index.js'));
vi.mock('../../../src/base/timers.js', () => import('../../support/fake-timers.js'));

const setup = useStage();

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void vi.useRealTimers());

/** Moves the clock to just before `seconds` and past it, and gives what the call fails with. */
async function failureAt(seconds: number, call: () => Promise<unknown>) {
  const failure = watched(failureOf(call()));
  await vi.advanceTimersByTimeAsync((seconds - 1) * 1000);
  expect(failure.isPending).toBe(true);
  await vi.advanceTimersByTimeAsync(1500);
  return failure.promise;
}

test('a call waits 60 s for the broker, and a consumer has no limit', async (t) => {
  const stage = setup(t, { heartbeat: 0 });
  const queue = await stage.queue();
  const { channel, proxy } = await stage.openThroughProxy();
  await channel.basic_consume(queue, () => {});
  proxy.black_hole();
  let consuming = { isPending: false };
  const failure = await failureAt(60, () => {
    consuming = watched(channel.start_consuming());
    return channel.queue_purge(queue);
  });
  expect(failure).toBeInstanceOf(pika.exceptions.CallTimeout);
  expect(consuming.isPending).toBe(true);
  proxy.restore();
});

test('a publish waits 60 s for an outage to end', async (t) => {
  const { connection, channel, proxy } = await setup(t).openThroughProxy();
  proxy.refuse();
  proxy.reset();
  await nextEvent(connection, 'lost');
  expect(
    await failureAt(60, () => channel.basic_publish('amq.direct', 'nowhere', '')),
  ).toMatchObject({
    name: 'PublishNotSent',
    cause: { name: 'CallTimeout', message: expect.stringContaining('the connection is down') },
  });
});

test('a drain waits 30 s', async (t) => {
  const stage = setup(t, { heartbeat: 0 });
  const { connection, channel } = await stage.open();
  const running = gate();
  await channel.basic_consume(await stage.queue(1), () => (running.open(), gate()));
  await running;
  expect((await failureAt(30, () => connection.drain())).message).toContain('after 30 s');
});

test.for([
  [10, true],
  [40, { stall_timeout: 40 }],
] as const)(
  'a retry waits %i s for its holding queue (recovery: %j)',
  async ([seconds, recovery], t) => {
    const stage = setup(t, { heartbeat: 0, recovery });
    const [queue, wire] = [await stage.queue(1), await startFrameProxy(stage.url, t)];
    const holding = `${queue}.retry.1000ms`;
    await wire.stallQueue(holding);
    const reported = gate<any>();
    const fail = () => Promise.reject(new Error('on purpose'));
    await pika.Consumer.start(await stage.connect({}, wire.url), queue, fail, {
      on_error: reported.open,
    });
    // `until` would move the fake clock.
    while (!(await wire.sent('Queue.Declare')).some((sent) => sent.queue === holding));
    const failure = await failureAt(seconds, () => reported.then((error) => Promise.reject(error)));
    expect(failure.cause).toBeInstanceOf(pika.exceptions.CallTimeout);
    await wire.reset();
  },
);

test('an RPC call waits 30 s', async (t) => {
  const stage = setup(t, { heartbeat: 0 });
  const [queue, client] = [await stage.queue(), new pika.RpcClient(await stage.connect())];
  expect(await failureAt(30, () => client.call(queue, ''))).toBeInstanceOf(
    pika.exceptions.RpcTimeout,
  );
});
