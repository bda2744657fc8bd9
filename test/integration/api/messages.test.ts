// Whatever goes into a message comes out, and goes in again unchanged.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { encodeTable } from 'pika-ts/codec';
import * as pika from 'pika-ts';
import { countOf, describeBothApis, takeOne, Api } from '../../support/both-apis.js';
import { failureOf, uniqueName, useStage, vhost } from '../../support/stage.js';
import { broker } from '../../support/broker.js';

const { Decimal, exceptions, field } = pika;

useStage();

const BINARY = Buffer.from([0xff, 0xfe, 0]);

function nested(depth: number): pika.FieldTable {
  return { inner: depth === 1 ? 'end' : nested(depth - 1) };
}

const PLAIN: pika.FieldTable = {
  falsy: [0, false, '', null],
  text: '\ufeffä漢😀\0',
  integers: [12, 2 ** 31 - 1, 2 ** 31, -30000, 2 ** 53 - 1, 2n ** 53n + 1n, -(2n ** 63n)],
  floats: [3.5, 0.1, -0, 1e300, 5e-324],
  decimals: [new Decimal('-1.5'), new Decimal(2 ** 31 - 1, 255)],
  bytes: [BINARY, Buffer.alloc(0)],
  date: new Date('2030-01-02T03:04:05Z'),
  containers: [[], {}, [{ a: [[1]] }]],
  deep: nested(100),
  '': 'empty key',
  ['k'.repeat(255)]: 'longest key',
  ['__proto__']: { polluted: true },
};

/** What is sent, and what a consumer then sees. */
const TYPED: [pika.FieldValue, unknown][] = [
  [field.byte(-128), -128],
  [field.unsigned_byte(255), 255],
  [field.short(-2), -2],
  [field.unsigned_short(65535), 65535],
  [field.unsigned_int(2 ** 32 - 1), 2 ** 32 - 1],
  [field.long(12), 12],
  [field.float(0.5), 0.5],
  [field.double(2), 2],
  [field.string(BINARY), BINARY],
  [field.timestamp(2n ** 64n - 1n), field.timestamp(2n ** 64n - 1n)],
];

describeBothApis((api) => {
  test('every header value arrives, and is the same bytes when published again', async () => {
    const { channel, queue } = await api.open();
    const entries = Object.entries({ ...PLAIN, typed: TYPED.map(([sent]) => sent) });
    // RabbitMQ 4 sorts a message's headers by key.
    const headers = Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
    await channel.basic_publish('', queue, '', { properties: { headers } });
    const { properties } = await takeOne(channel, queue);
    expect(properties.headers).toEqual({ ...PLAIN, typed: TYPED.map(([, seen]) => seen) });

    for (const again of [properties, { headers: properties.headers }, { ...properties }]) {
      await channel.basic_publish('', queue, '', { properties: again });
      const received = (await takeOne(channel, queue)).properties.headers;
      expect(encodeTable(received)).toEqual(encodeTable(headers));
    }
  });

  test("a header with old pika's tag L is read as signed", async () => {
    const { channel, queue } = await api.open();
    const wide = new pika.TypedField('long', -1, Buffer.from(`L${'\xff'.repeat(8)}`, 'latin1'));
    await channel.basic_publish('', queue, '', { properties: { headers: { wide } } });
    expect((await takeOne(channel, queue)).properties.headers).toEqual({ wide: -1 });
  });

  test('an undefined header is left out, and is void in an array', async () => {
    const { channel, queue } = await api.open();
    await channel.basic_publish('', queue, '', {
      properties: { headers: { a: undefined, b: [undefined] } },
    });
    expect(Object.entries((await takeOne(channel, queue)).properties.headers!)).toEqual([
      ['b', [null]],
    ]);
  });

  test('every property arrives, one that is not UTF-8 too', async () => {
    const { channel, queue } = await api.open();
    const binaryId = '\udcff\udcfe\0';
    const sent = new pika.BasicProperties(
      'text/plain',
      'gzip',
      {},
      2,
      0,
      binaryId,
      'reply',
      '600000',
      '',
      1893456000,
      'type',
      'guest',
      'app',
      'cluster',
    );
    await channel.basic_publish('', queue, '', sent);
    expect((await takeOne(channel, queue)).properties).toEqual(sent);
  });

  test('x-death can be published again, also in a header larger than frame_max', async () => {
    const { channel, queue } = await api.open([], { frame_max: 8192 });
    const first = uniqueName();
    await channel.queue_declare(first, {
      arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': queue },
    });
    const padding = 'p'.repeat(8100);
    await channel.basic_publish('', first, 'body', { properties: { headers: { padding } } });
    channel.basic_reject((await takeOne(channel, first, false)).method.delivery_tag, false);
    await expect.poll(() => countOf(channel, queue)).toBe(1);
    const { properties } = await takeOne(channel, queue);
    const deaths = properties.headers!['x-death'];
    expect(encodeTable(properties.headers).length).toBeGreaterThan(8192);
    expect(deaths).toMatchObject([
      { count: 1, queue: first, time: expect.any(Date), 'routing-keys': [first] },
    ]);

    const tooLarge = await failureOf(() => channel.basic_publish('', queue, '', properties));
    expect(tooLarge).toBeInstanceOf(exceptions.InvalidFrameError);
    delete properties.headers!['padding'];
    await channel.basic_publish('', queue, '', properties);
    expect((await takeOne(channel, queue)).properties.headers!['x-death']).toEqual(deaths);
  });

  test('a header may nearly fill a frame', async () => {
    const { channel, queue } = await api.open();
    const headers = { large: 'h'.repeat(131_000) };
    await channel.basic_publish('', queue, '', { properties: { headers } });
    expect((await takeOne(channel, queue)).properties.headers).toEqual(headers);
  });

  test.each([8192, 131072])(
    'bodies around a frame_max of %i arrive whole, sent together',
    async (frame_max) => {
      const { channel, queue } = await api.open([], { frame_max });
      const room = frame_max - 8;
      const sizes = [
        0,
        1,
        room - 1,
        room,
        room + 1,
        frame_max,
        2 * room,
        2 * room + 1,
        0,
        3_000_000,
      ];
      const bodies = sizes.flatMap((size) => [
        randomBytes(size),
        'ä'.repeat(size >> 1) + 'x'.repeat(size & 1),
      ]);
      await Promise.all(bodies.map((body) => channel.basic_publish('', queue, body)));
      const received: Buffer[] = [];
      for await (const [, , body] of channel.consume(queue, true)) {
        if (received.push(body) === bodies.length) break;
      }
      expect(
        received.filter((body, index) => !body.equals(Buffer.from(bodies[index]!))),
      ).toHaveLength(0);
    },
  );

  test('what the caller changes after the call is not sent', async () => {
    const { channel, queue } = await api.open();
    const calls: unknown[] = [];
    const store = new Uint8Array(400_010);
    const properties = { headers: { round: 0 } };
    const sizes = [5, 400_000, 5, 400_000];
    for (const [round, size] of sizes.entries()) {
      properties.headers.round = round;
      calls.push(
        channel.basic_publish('', queue, store.subarray(7, 7 + size).fill(round), { properties }),
      );
      store.fill(0xee);
    }
    await Promise.all(calls);
    for (const [round, size] of sizes.entries()) {
      const { properties, body } = await takeOne(channel, queue);
      expect([properties.headers, body.equals(Buffer.alloc(size, round))]).toEqual([
        { round },
        true,
      ]);
    }
  });

  test('names may be any UTF-8 of up to 255 bytes', async () => {
    const { channel } = await api.open();
    const name = '漢'.repeat(85);
    await channel.queue_declare(name);
    await channel.basic_publish('', name, '');
    expect((await takeOne(channel, name)).method.routing_key).toBe(name);
  });

  test('a Date starts a stream at a point in time', async () => {
    const { channel } = await api.open();
    const stream = uniqueName();
    await channel.queue_declare(stream, { durable: true, arguments: { 'x-queue-type': 'stream' } });
    await channel.confirm_delivery();
    await channel.basic_publish('', stream, 'logged');
    await channel.basic_qos({ prefetch_count: 1 });
    const messages = channel.consume(stream, {
      arguments: { 'x-stream-offset': new Date('2020-01-01') },
    });
    const [, properties, body] = (await messages.next()).value;
    expect([properties.headers['x-stream-offset'], `${body}`]).toEqual([0, 'logged']);
  });
});

test("the broker's trace messages can be read and published again", async () => {
  await broker.ctl('trace_on', '-p', vhost.name);
  const { channel, queue } = await new Api('promise').open();
  await channel.queue_bind(queue, 'amq.rabbitmq.trace', 'publish.amq.direct');
  await channel.basic_publish('amq.direct', 'key', '', {
    properties: { headers: { list: [1, 'a'] } },
  });
  await expect.poll(() => countOf(channel, queue)).toBe(1);
  const { properties } = await takeOne(channel, queue);
  expect(properties.headers).toMatchObject({
    routing_keys: ['key'],
    properties: { headers: { list: [1, 'a'] } },
  });
  await channel.basic_publish('', queue, '', properties);
  expect((await takeOne(channel, queue)).properties).toEqual(properties);
});
