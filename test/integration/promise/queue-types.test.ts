import type { AsyncChannel, FieldValue } from 'pika-ts';
import { expect, test } from 'vitest';
import { gate, numbered, onBothTransports, until } from '../../support/stage.js';

/** Reads a stream until the body `last`, and leaves the loop. */
async function read(channel: AsyncChannel, queue: string, offset: FieldValue, last: string) {
  const bodies: string[] = [];
  const keywords = { auto_ack: true, arguments: { 'x-stream-offset': offset } };
  for await (const [, , body] of channel.consume(queue, keywords)) {
    bodies.push(`${body}`);
    if (`${body}` === last) break;
  }
  return bodies;
}

onBothTransports((setup) => {
  test('a quorum queue is consumed, and takes back a backlog', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(150, { 'x-queue-type': 'quorum' });
    const { channel } = await stage.open();
    const bodies: string[] = [];
    for await (const [method, , body] of channel.consume(queue)) {
      channel.basic_ack(method.delivery_tag);
      if (bodies.push(`${body}`) === 20) break;
    }
    expect(bodies).toEqual(numbered(20));
    await stage.reaches(queue, { ready: 130, consumers: 0 });
    await channel.basic_consume(queue, (_, _m, _p, body) => void bodies.push(`${body}`), {
      auto_ack: true,
    });
    await until(() => bodies.length === 150);
    expect(bodies.sort()).toEqual(numbered(150).sort());
  });

  test('a stream is read from a name, a number or a Date, and a loop may leave it', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(250, { 'x-queue-type': 'stream' });
    const { channel } = await stage.open({ recovery: false });
    expect(await read(channel, queue, 'first', '149')).toEqual(numbered(150));
    expect(await read(channel, queue, 200, '209')).toEqual(numbered(10, 200));
    expect(await read(channel, queue, new Date(Date.now() - 3_600_000), '4')).toEqual(numbered(5));

    // A timestamp has whole seconds.
    const later = new Date(Math.ceil(Date.now() / 1000) * 1000 + 1000);
    await until(() => Date.now() > later.getTime());
    await stage.fill(queue, ['later']);
    expect(await read(channel, queue, later, 'later')).toEqual(['later']);
    await channel.close();
  });

  test('a callback that throws on a stream costs no connection', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(0, { 'x-queue-type': 'stream' });
    const { connection, channel } = await stage.open({ recovery: false });
    const filled = gate();
    await channel.basic_consume(queue, () => filled.then(() => Promise.reject(new Error('boom'))));
    await stage.fill(queue, 5);
    filled.open();
    await expect(channel.start_consuming()).rejects.toThrow('boom');
    await connection.close();
  });
});
