// Consumer: how a body becomes data.
import { inspect } from 'node:util';
import { brotliCompressSync, constants, deflateSync, gzipSync } from 'node:zlib';
import * as pika from 'pika-ts';
import { describe, expect, test, type TestContext } from 'vitest';
import { z } from 'zod';
import { useStage } from '../../support/stage.js';
import { consume, fail, quickly, takeAll } from './support.js';

const setup = useStage();

/** A body, its `content_encoding` and its `content_type`. */
type Sent = readonly [string | Buffer, (string | null)?, string?];

async function queuesWith(t: TestContext, messages: Sent[]) {
  const stage = setup(t);
  const [queue, dead, channel] = [await stage.queue(), await stage.queue(), await stage.side()];
  for (const [body, content_encoding, content_type] of messages) {
    await channel.basic_publish('', queue, body, {
      properties: { content_encoding, content_type },
    });
  }
  const reasons = async () =>
    (await takeAll(stage, dead)).map((one) => one.headers['x-pika-error']);
  return { stage, queue, dead, reasons };
}

/** Consumes `messages` with a handler that collects their data. */
async function read(t: TestContext, messages: Sent[], keywords: object = {}) {
  const { stage, queue, dead, reasons } = await queuesWith(t, messages);
  const seen: unknown[] = [];
  const handler = (got: pika.ConsumerMessage | pika.ConsumerMessage[]) =>
    seen.push(...[got].flat().map(({ data }) => data));
  const options = { dead_letter_queue: dead, ...keywords };
  return { seen, reasons, ...(await consume(t, await stage.connect(), queue, handler, options)) };
}

const TEXT = '{"name":"Zoë","id":1234567890123456789}';
const DATA = { name: 'Zoë', id: 1234567890123456789n };
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

describe.concurrent('declared encodings', () => {
  test('data honours them', async (t) => {
    const latin1 = Buffer.from(TEXT, 'latin1');
    const messages: Sent[] = [
      [TEXT],
      [`\ufeff${TEXT}`, 'identity'],
      [TEXT, 'utf-8', 'application/json'],
      [TEXT, 'UTF8', 'application/json;charset=US-ASCII'],
      [gzipSync(TEXT), 'GZIP'],
      [deflateSync(TEXT), 'deflate'],
      [brotliCompressSync(TEXT), 'br'],
      [gzipSync(TEXT), 'gzip:UTF-8'],
      [gzipSync(latin1), 'gzip, ISO-8859-1'],
      [latin1, 'UTF-8', 'application/json; v=1; Charset="latin1"'],
      [utf16(TEXT), 'utf-16le'],
      [gzipSync(TEXT), 'x-gzip'],
      [TEXT, 'utf_8'],
      [`\ufeff${TEXT}`, 'utf-8-sig'],
      [latin1, 'latin-1'],
      [utf16(TEXT).swap16(), 'utf-16-be'],
      [utf16(`\ufeff${TEXT}`), 'UTF-16'],
      [utf16(`\ufeff${TEXT}`).swap16(), 'UTF-16'],
    ];
    const others: Sent[] = [
      [Buffer.of(0x22, 0x80, 0x22), 'windows-1252'],
      [Buffer.of(0x22, 0x80, 0x22), 'ISO-8859-1'],
      ['"\ufffd"'],
    ];
    const { seen, counted } = await read(t, [...messages, ...others]);
    await counted({ acked: messages.length + others.length });
    expect(seen).toEqual([...messages.map(() => DATA), '€', '\x80', '\ufffd']);
  });

  test("json is sent as what it is, also with another message's properties", async (t) => {
    const stage = setup(t);
    const [queue, side] = [await stage.queue(), await stage.side()];
    for (const properties of [
      { content_encoding: 'gzip' },
      new pika.BasicProperties({
        content_encoding: 'ISO-8859-1',
        content_type: 'a/b; Charset="latin1"; v=1',
      }),
      { content_encoding: 'UTF-8', content_type: 'a/b;charset=UTF-8' },
    ]) {
      await side.basic_publish('', queue, { json: 'é', properties });
    }
    expect(await takeAll(stage, queue)).toMatchObject([
      { body: '"é"', properties: { content_encoding: null, content_type: 'application/json' } },
      { properties: { content_encoding: null, content_type: 'a/b; Charset="utf-8"; v=1' } },
      { properties: { content_encoding: 'UTF-8', content_type: 'a/b;charset=UTF-8' } },
    ]);
  });

  test('the reason for parking names the cause, and never quotes the body', async (t) => {
    const tooMuch = Buffer.alloc(2 ** 26 + 1, ' ');
    const quick = { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };
    const bad: [Sent, string][] = [
      [['"secret"', 'zstd'], 'The body has the unknown encoding "zstd"'],
      [['"secret"', 'base64', 'a/b; charset=utf-8'], 'unknown encoding "base64"'],
      [['"secret"', null, 'a/b; charset=klingon'], 'unknown encoding "klingon"'],
      [['"secret"', 'gzip'], 'not valid gzip'],
      [[gzipSync('"secret"').subarray(0, 15), 'gzip'], 'not valid gzip'],
      [['"secret"', 'gzip, br'], 'more than once'],
      [[gzipSync('"secret"')], 'not UTF-8'],
      [[Buffer.from('"secret\xe9"', 'latin1'), 'ascii'], 'not UTF-8'],
      [['"secret" ', 'utf-16le'], 'not UTF-16LE'],
      [['', 'gzip'], 'is empty'],
      [[gzipSync(''), 'gzip'], 'is empty'],
      [[gzipSync('{"a": secret}'), 'gzip'], 'syntax error at position 6'],
      [[deflateSync(tooMuch, { level: 1 }), 'deflate'], 'more than 64 MiB'],
      [[brotliCompressSync(tooMuch, quick), 'br'], 'more than 64 MiB'],
    ];
    const { counted, reasons, failures } = await read(
      t,
      bad.map(([sent]) => sent),
    );
    await counted({ parked: bad.length, retried: 0, acked: 0 });
    const parked = await reasons();
    expect(parked).toEqual(bad.map(([, cause]) => expect.stringContaining(cause)));
    expect(inspect([parked, failures.map(({ error }) => error)])).not.toContain('secret');
  });

  test('a body that inflates to a gigabyte is parked in a fraction of that memory', async (t) => {
    const gigabyte = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(2 ** 20, ' '))));
    const { stage, queue } = await queuesWith(t, [[gigabyte, 'gzip']]);
    const source = `
      const before = process.resourceUsage().maxRSS;
      const [error, , outcome] = await new Promise((resolve) =>
        pika.Consumer.start(connection, queue, ({ data }) => data, { on_error: (...all) => resolve(all) }));
      console.log(JSON.stringify([error.message, outcome, process.resourceUsage().maxRSS - before]));
      await connection.drain();`;
    const [reason, outcome, kibibytes] = JSON.parse(await stage.program(queue, source).succeeded());
    expect([reason, outcome]).toEqual(['The body inflates to more than 64 MiB', 'parked']);
    expect(kibibytes).toBeLessThan(256 * 1024);
  });
});

describe.concurrent('decode', () => {
  const number = ({ body }: pika.ConsumerMessage) => (body.length > 1 ? fail(`${body}`) : body[0]);

  test.for([
    ['plain', number],
    ['async', async (message: pika.ConsumerMessage) => number(message)],
  ] as const)('%s: it runs before the schema, and a throw parks', async ([, decode], t) => {
    const messages: Sent[] = [[Buffer.of(255), 'unknown'], ['secret'], [Buffer.of(0)], ['a']];
    const schema = z.number().positive().transform(String);
    const { seen, counted, reasons, failures } = await read(t, messages, { decode, schema });
    await counted({ acked: 2, parked: 2, retried: 0 });
    expect(seen).toEqual(['255', '97']);
    expect(await reasons()).toEqual([
      expect.stringMatching(/decode .*secret/),
      expect.stringContaining('fails the schema'),
    ]);
    expect(failures[0]!.error.message).not.toContain('secret');
    expect(failures[0]!.error.cause.message).toBe('secret');
  });

  test('one that outlasts handler_timeout is a failed attempt', async (t) => {
    const { counted, failures } = await read(t, [['1']], {
      decode: () => new Promise(() => {}),
      handler_timeout: 0.01,
      retry: quickly(2),
    });
    await counted({ retried: 1, parked: 1 });
    expect(failures.map(({ error }) => error.name)).toEqual(['CallTimeout', 'CallTimeout']);
  });

  test('it may read the JSON, and runs once for order_by and a batch', async (t) => {
    let runs = 0;
    const decode = async ({ data }: pika.ConsumerMessage) => (
      runs++,
      data === 0 ? undefined : [data]
    );
    const keywords = {
      decode,
      order_by: ({ data }: any) => data?.[0],
      batch: { size: 3, wait: 0 },
    };
    const { seen, counted } = await read(t, [['1'], [gzipSync('2'), 'gzip'], ['0']], keywords);
    await counted({ acked: 3 });
    expect([seen, runs]).toEqual([[[1], [2], undefined], 3]);
  });
});

test('order_by and the handler share one parse, and a retry gets the data as it was sent', async (t) => {
  const { stage, queue } = await queuesWith(t, [['{"items":[1,2]}']]);
  let keyed: unknown;
  const seen: unknown[] = [];
  const handler = ({ data, attempt }: any) => {
    seen.push([data === keyed, data.items.shift()]);
    if (attempt === 1) fail();
  };
  const { counted } = await consume(t, await stage.connect(), queue, handler, {
    order_by: ({ data }: any) => ((keyed = data), 'key'),
    retry: quickly(2),
  });
  await counted({ acked: 1 });
  expect(seen).toEqual([
    [true, 1],
    [false, 1],
  ]);
});
