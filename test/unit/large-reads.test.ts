// When the promise API answers what it reads. A real broker does not let a test choose its reads.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { AsyncConnection } from '../../src/async/async-connection.js';
import { nodePlatform } from '../../src/client/node-platform.js';
import { BasicProperties, frame, FrameReader, spec } from '../../src/codec/index.js';
import type { OpenTransport, TransportEvents } from '../../src/transport/transport.js';

const { Basic, Channel, Connection } = spec;

const ANSWERS: Record<string, object> = {
  'Connection.StartOk': new Connection.Tune(2047, 131072, 0),
  'Connection.Open': new Connection.OpenOk(),
  'Connection.Close': new Connection.CloseOk(),
  'Channel.Open': new Channel.OpenOk(),
  'Channel.Close': new Channel.CloseOk(),
  'Basic.Qos': new Basic.QosOk(),
  'Basic.Consume': new Basic.ConsumeOk('tag'),
};

/** Starts a consumer that acks each message, on a link whose reads the test makes. */
async function consume() {
  const acks: number[] = [];
  const reader = new FrameReader();
  let link!: TransportEvents;
  const say = (channel: number, method: any) =>
    setImmediate(() => link.received(new frame.Method(channel, method).marshal()));
  const open: OpenTransport = (_, events) => {
    link = events;
    setImmediate(() => link.opened());
    const write = (chunks: readonly Buffer[]) => {
      for (const one of reader.push(Buffer.concat(chunks))) {
        if (!(one instanceof frame.Method)) say(0, new Connection.Start(0, 9, {}));
        else if (one.method instanceof Basic.Ack) acks.push(one.method.delivery_tag);
        else if (one.method.NAME in ANSWERS) say(one.channel_number, ANSWERS[one.method.NAME]);
      }
    };
    return { write, throttle() {}, destroy() {} };
  };
  const connection = await AsyncConnection.open({ ...nodePlatform, transportFor: () => open });
  onTestFinished(() => connection.close());
  const channel = await connection.channel();
  await channel.basic_consume('queue', (_, method) => channel.basic_ack(method.delivery_tag), {
    consumer_tag: 'tag',
  });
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
  return { acks, read, handled: () => connection.stats().acked };
}

test('the ack for a small read is written in the same tick', async () => {
  const { acks, read } = await consume();
  await read(1, 100_000);
  expect(acks).toEqual([1]);
});

test('the ack for a large read waits for the end of the turn, and no longer', async () => {
  const { acks, read, handled } = await consume();
  await read(1, 131_064);
  expect([handled(), acks]).toEqual([1, []]);
  await nextTurn();
  expect(acks).toEqual([1]);
});
