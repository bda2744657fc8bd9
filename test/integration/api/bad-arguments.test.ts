import { expect, test } from 'vitest';
import { MAX_BODY_SIZE, MAX_TABLE_DEPTH } from 'pika-ts/codec';
import * as pika from 'pika-ts';
import { describeBothApis, takeAll } from '../../support/both-apis.js';
import { failureOf, useStage } from '../../support/stage.js';

const { BodyTooLongError, InvalidFrameError, ShortStringTooLong } = pika.exceptions;
const Unsupported = pika.exceptions.UnsupportedAMQPFieldException;

useStage();

const LONG = 'ä'.repeat(128);
const ignore = () => {};
const cyclic: Record<string, unknown> = {};
cyclic.again = cyclic;
let deep = {};
for (let depth = 0; depth < MAX_TABLE_DEPTH; depth++) deep = { deep };

type BadCall = (channel: any, queue: string) => unknown;

const withProperties =
  (properties: unknown): BadCall =>
  (ch, q) =>
    ch.basic_publish('', q, 'bad', { properties });
const withHeader = (culprit: unknown) => withProperties({ headers: { culprit } });

const BAD_CALLS: [BadCall, new (...args: any[]) => Error, RegExp][] = [
  [(ch, q) => ch.basic_publish('', q), TypeError, /'body' is required/],
  [(ch, q) => ch.basic_publish('', q, null), TypeError, /'body'.*not null/],
  [(ch, q) => ch.basic_publish('', q, 42), TypeError, /'body'.*not number/],
  [(ch, q) => ch.basic_publish('', q, { id: 1 }), TypeError, /\{ json: object \}/],
  [(ch, q) => ch.basic_publish('', q, 'bad', { headers: {} }), TypeError, /\{ properties: /],
  [(ch, q) => ch.basic_publish('', q, 'bad', { body: '' }), TypeError, /two values for 'body'/],
  [
    (ch, q) => ch.basic_publish({ exchange: '', routingKey: q }),
    TypeError,
    /'routingKey'.*'routing_key'/,
  ],
  [(ch) => ch.basic_publish('', LONG, 'bad'), ShortStringTooLong, /routing_key/],
  [(ch, q) => ch.basic_publish(LONG, q, 'bad'), ShortStringTooLong, /exchange/],
  [
    (ch, q) => ch.basic_publish('', q, Buffer.allocUnsafe(MAX_BODY_SIZE + 1)),
    BodyTooLongError,
    /limit/,
  ],
  [withProperties({ contentType: 'a' }), TypeError, /'contentType'.*'content_type'/],
  [withProperties({ expiration: 60000 }), TypeError, /expiration/],
  [withProperties({ priority: 256 }), RangeError, /priority/],
  [withProperties({ timestamp: 1.5 }), RangeError, /timestamp/],
  [withProperties({ message_id: LONG }), ShortStringTooLong, /message_id/],
  [withProperties({ headers: { [LONG]: 1 } }), ShortStringTooLong, /255/],
  [withProperties(new Map([['priority', 1]])), TypeError, /properties/],
  [withProperties([]), TypeError, /properties/],
  [withHeader(11171330917854890490n), Unsupported, /culprit/],
  [withHeader(NaN), Unsupported, /culprit/],
  [withHeader([Infinity]), Unsupported, /culprit/],
  [withHeader(new Date(NaN)), Unsupported, /culprit/],
  [withHeader(new Map()), Unsupported, /culprit/],
  [withHeader(ignore), Unsupported, /culprit/],
  [withHeader(cyclic), Unsupported, /culprit/],
  [withHeader(deep), Unsupported, /128/],
  [withHeader('h'.repeat(140_000)), InvalidFrameError, /frame_max/],
  [(ch) => ch.queue_declare(LONG), ShortStringTooLong, /queue/],
  [(ch, q) => ch.queue_declare(q, { durable: 'false' }), TypeError, /'durable' must be a boolean/],
  [(ch, q) => ch.queue_declare(q, { arguments: { culprit: NaN } }), Unsupported, /culprit/],
  [
    (ch, q) => ch.queue_declare(q, { arguments: { a: 'a'.repeat(140_000) } }),
    InvalidFrameError,
    /frame_max/,
  ],
  [(ch, q) => ch.queue_bind(q, 'amq.headers', '', { kind: 'a' }), TypeError, /\{ arguments: /],
  [(ch, q) => ch.queue_bind(q, 'amq.direct', LONG), ShortStringTooLong, /routing_key/],
  [(ch) => ch.exchange_declare(), TypeError, /'exchange' is required/],
  [(ch) => ch.basic_get(LONG), ShortStringTooLong, /queue/],
  [(ch) => ch.basic_qos({ prefetch_count: -1 }), RangeError, /prefetch_count/],
  [(ch) => ch.basic_qos({ prefetch_count: NaN }), TypeError, /prefetch_count.*NaN/],
  [(ch) => ch.basic_qos(10), TypeError, /basic_qos\(\{ prefetch_count: 10 \}\)/],
  [(ch) => ch.basic_qos(10, { global_qos: true }), TypeError, /prefetch_count: 10/],
  [(ch, q) => ch.basic_publish('', q, { body: '', json: 1 }), TypeError, /'body' or 'json'/],
  [(ch, q) => ch.basic_consume(q), TypeError, /on_message_callback/],
  [
    (ch, q) => ch.basic_consume(q, ignore, { consumer_tag: LONG }),
    ShortStringTooLong,
    /consumer_tag/,
  ],
  [(ch) => ch.basic_consume(undefined, ignore), TypeError, /'queue' is required/],
  [(ch) => ch.basic_consume(ignore, { queue: undefined }), TypeError, /'queue' is required/],
  [(ch) => ch.basic_consume({ on_message_callback: ignore }), TypeError, /'queue' is required/],
  [(ch, q) => new (pika.RpcServer as any)(ch.connection, q, ignore), TypeError, /RpcServer.start/],
  [() => new (pika.AsyncConnection as any)('amqp://localhost'), TypeError, /await connect/],
  [(ch) => ch.basic_consume(LONG, ignore), ShortStringTooLong, /queue/],
  [(ch) => ch.consume(LONG).next(), ShortStringTooLong, /queue/],
  [(ch, q) => ch.consume(q, { inactivity_timeout: -1 }).next(), RangeError, /inactivity_timeout/],
  [(ch) => ch.basic_ack('1'), TypeError, /delivery_tag/],
  [(ch) => ch.add_on_return_callback(), TypeError, /callback/],
  [(ch) => ch.close(0, LONG), ShortStringTooLong, /reply_text/],
  [(ch) => ch.connection.close(200, LONG), ShortStringTooLong, /reply_text/],
  [(ch) => ch.connection.update_secret('token', LONG), ShortStringTooLong, /reason/],
  [(ch) => ch.connection.channel(0), RangeError, /channel_number/],
];

describeBothApis((api) => {
  test.each(['new', 'confirming'])(
    'a bad argument fails that call alone, on a %s channel',
    async (kind) => {
      const { connection, queue } = await api.open();
      const losses: unknown[] = [];
      connection.on('lost', (error) => losses.push(error));
      connection.on('channel_lost', (_, error) => losses.push(error));
      for (const [index, [call, type, text]] of BAD_CALLS.entries()) {
        const channel = await connection.channel();
        if (kind === 'confirming') await channel.confirm_delivery();
        const error = await failureOf(() => call(channel, queue));
        const which = `${index}: ${call}`;
        expect.soft(error, which).toBeInstanceOf(type);
        expect.soft(error.message, which).toMatch(text);
        await channel.basic_publish('', queue, 'good');
        expect([await takeAll(channel, queue), channel.consumer_tags], which).toEqual([
          ['good'],
          [],
        ]);
      }
      expect(losses).toEqual([]);
    },
  );

  test("a bad argument's stack shows the caller", async () => {
    const { channel, queue } = await api.open();
    for (const [index, [call]] of BAD_CALLS.entries()) {
      const { stack } = await failureOf(async function usersCode() {
        await call(channel, queue);
      });
      expect.soft(stack, `${index}: ${call}`).toContain('bad-arguments.test.ts');
    }
  });
});
