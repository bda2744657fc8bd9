// When the promise API writes. A real broker does not let a test choose its reads.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { AsyncAdapter } from '../../src/async/async-adapter.js';
import { AsyncConnection } from '../../src/async/async-connection.js';
import { nodePlatform } from '../../src/client/node-platform.js';
import type { ExitCheck } from '../../src/client/platform.js';
import { BasicProperties, frame, FrameReader, spec } from '../../src/codec/index.js';
import {
  READ_SIZE,
  type OpenTransport,
  type TransportEvents,
} from '../../src/transport/transport.js';

const { Basic, Channel, Connection } = spec;

const ANSWERS: Record<string, object> = {
  'Connection.StartOk': new Connection.Tune(2047, 131072, 0),
  'Connection.Open': new Connection.OpenOk(),
  'Channel.Open': new Channel.OpenOk(),
  'Basic.Qos': new Basic.QosOk(),
  'Basic.Consume': new Basic.ConsumeOk('tag'),
};

/** Starts a consumer, which by default acks each message, on a link whose reads the test makes. */
async function consume({ isAcking = true } = {}) {
  const acks: number[] = [];
  const bodies: number[] = [];
  const reader = new FrameReader();
  let link!: TransportEvents;
  const say = (channel: number, method: any) =>
    setImmediate(() => link.received(new frame.Method(channel, method).marshal()));
  const open: OpenTransport = (_, events) => {
    link = events;
    setImmediate(() => link.opened());
    const write = (chunks: readonly Buffer[]) => {
      for (const one of reader.push(Buffer.concat(chunks))) {
        if (one instanceof frame.Body) bodies.push(one.fragment.length);
        else if (one instanceof frame.Header) continue;
        else if (!(one instanceof frame.Method)) say(0, new Connection.Start(0, 9, {}));
        else if (one.method instanceof Basic.Ack) acks.push(one.method.delivery_tag);
        else if (one.method.NAME in ANSWERS) say(one.channel_number, ANSWERS[one.method.NAME]);
      }
    };
    return { write, throttle() {}, destroy() {} };
  };
  let exitCheck!: ExitCheck;
  // The library lets the event loop have a turn every 5 ms, which a busy machine must not set off here.
  const clock = vi.spyOn(AsyncAdapter.prototype, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const connection = await AsyncConnection.open({
    ...nodePlatform,
    transportFor: () => open,
    watchExit: (check) => ((exitCheck = check), () => {}),
  });
  const channel = await connection.channel();
  await channel.basic_consume(
    'queue',
    (_, method) => isAcking && channel.basic_ack(method.delivery_tag),
    {
      consumer_tag: 'tag',
      prefetch: 10,
    },
  );
  await nextTurn();

  /** Delivers a message in one read, and waits until its callback and the tick after it have run. */
  async function read(tag: number, size: number) {
    const frames = [
      new frame.Method(1, new Basic.Deliver('tag', tag, false, '', 'queue')),
      new frame.Header(1, size, new BasicProperties()),
      new frame.Body(1, Buffer.alloc(size)),
    ];
    link.received(Buffer.concat(frames.map((one) => one.marshal())));
    await Promise.resolve();
    await new Promise((done) => process.nextTick(done));
  }

  /** Acks a message, and waits until the tick has ended. */
  async function ack(tag: number) {
    channel.basic_ack(tag);
    await new Promise((done) => process.nextTick(done));
  }

  /** Publishes a message at that time on the clock. No confirm ever comes. */
  function publish(time: number, size: number) {
    clock.mockReturnValue(time);
    void channel.basic_publish('', 'queue', Buffer.alloc(size), { timeout: Infinity });
  }
  return {
    bodies,
    publish,
    acks,
    ack,
    read,
    handled: () => connection.stats().acked,
    exit: () => exitCheck.run(false),
  };
}

test('the ack for a read that leaves room is written in the same tick', async () => {
  const { acks, read } = await consume();
  await read(1, READ_SIZE - 1000);
  expect(acks).toEqual([1]);
});

test("a full read and the turn's later ones get one ack, at the end of the turn", async () => {
  const { acks, read, handled } = await consume();
  await read(1, READ_SIZE);
  await read(2, 1);
  expect([handled(), acks]).toEqual([2, []]);
  await nextTurn();
  expect(acks).toEqual([2]);
});

test('an ack that waits for the end of the turn is written at exit', async () => {
  const { acks, read, exit } = await consume();
  await read(1, READ_SIZE);
  expect([exit(), acks]).toEqual([null, [1]]);
});

test('acks from separate ticks share a write at the end of the turn', async () => {
  const { acks, ack, read } = await consume({ isAcking: false });
  for (const tag of [1, 2, 3]) await read(tag, 1);
  await ack(1);
  await ack(2);
  expect(acks).toEqual([]);
  await nextTurn();
  expect(acks).toEqual([2]);
});

test('the ack of the last unacked delivery does not wait for the end of the turn', async () => {
  const { acks, ack, read } = await consume({ isAcking: false });
  for (const tag of [1, 2]) await read(tag, 1);
  await ack(1);
  await ack(2);
  expect(acks).toEqual([2]);
});

test('confirmed publishes are written within their tick, once enough of them have waited', async () => {
  const { bodies, publish } = await consume();
  publish(1, 100);
  publish(2, 200);
  expect(bodies).toEqual([]);
  publish(3, 5000);
  publish(3, 6000);
  expect(bodies).toEqual([100, 200, 5000]);
  await nextTurn();
  expect(bodies).toEqual([100, 200, 5000, 6000]);
});
