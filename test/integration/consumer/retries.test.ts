// Consumer: acks, retries, parking, and what it stores in the broker.
import * as pika from 'pika-ts';
import { describe, expect, test, vi } from 'vitest';
import { createVhost } from '../../support/broker.js';
import { runPython } from '../../support/python.js';
import { numbered, uniqueName, until, useStage } from '../../support/stage.js';
import { bodiesIn, consume, fail, quickly, QUORUM, STREAM, takeAll } from './support.js';

const { Consumer, exceptions } = pika;
const setup = useStage();

describe.concurrent('retries', () => {
  test.for([null, QUORUM])('two instances ack, retry and park (%o)', async (table, t) => {
    const stage = setup(t);
    const queue = await stage.queue(0, table);
    const seen: string[] = [];
    const handler = async ({ body, attempt }: pika.ConsumerMessage) => {
      seen.push(`${body}:${attempt}`);
      if (`${body}` === '0' || (`${body}` === '1' && attempt === 1)) fail();
      if (`${body}` === '2') throw new exceptions.DoNotRetry('Hopeless');
    };
    const both = await Promise.all(
      [1, 2].map(async () =>
        consume(t, await stage.connect(), queue, handler, { retry: quickly(3) }),
      ),
    );
    await stage.fill(queue, 5);
    const total = (name: 'acked' | 'retried' | 'parked') =>
      both.reduce((sum, { consumer }) => sum + consumer.stats()[name], 0);
    await until(() => total('acked') === 3 && total('parked') === 2);
    await Promise.all(both.map(({ consumer }) => consumer.close()));
    expect(total('retried')).toBe(3);
    expect(seen.sort().join(' ')).toBe('0:1 0:2 0:3 1:1 1:2 2:1 3:1 4:1');
    const parked = await takeAll(stage, `${queue}.dead`);
    expect(parked.map(({ body, headers }) => [body, headers['x-pika-error']]).sort()).toEqual([
      ['0', 'It broke'],
      ['2', 'Hopeless'],
    ]);
    expect((await stage.counts(queue)).ready).toBe(0);
  });

  test('a waiting message holds no slot and outlives its consumer: stored format 1', async (t) => {
    const stage = setup(t);
    const [queue, connection, side] = [uniqueName(), await stage.connect(), await stage.side()];
    const handler = ({ body }: pika.ConsumerMessage) => `${body}` === 'fine' || fail();
    const retry = { attempts: 3, initial_delay: 600, max_delay: 1000 };
    const { consumer, counted } = await consume(t, connection, queue, handler, { retry });
    await side.queue_declare({ queue, durable: true });
    await side.queue_bind(queue, 'amq.direct', queue);
    const ours = (attempts: number) => ({
      'x-pika-queue': queue,
      'x-pika-exchange': 'amq.direct',
      'x-pika-routing-key': queue,
      'x-pika-attempts': attempts,
    });
    await side.basic_publish('amq.direct', queue, 'first');
    await side.basic_publish('', queue, 'second', { properties: { headers: ours(1) } });
    await side.basic_publish('', queue, 'third', { properties: { headers: ours(2) } });
    await side.basic_publish('', queue, 'fine');
    await counted({ acked: 1, retried: 2, parked: 1, running: 0 });
    await consumer.close();

    // The broker refuses a declaration that differs from the queue's.
    for (const [index, ttl] of [600_000, 1_000_000].entries()) {
      const holding = `${queue}.retry.${ttl}ms`;
      const table = {
        'x-queue-type': 'quorum',
        'x-message-ttl': ttl,
        'x-dead-letter-exchange': '',
        'x-dead-letter-routing-key': queue,
        'x-dead-letter-strategy': 'at-least-once',
        'x-overflow': 'reject-publish',
      };
      await side.queue_declare({ queue: holding, durable: true, arguments: table });
      expect(await takeAll(stage, holding)).toMatchObject([
        { headers: ours(index + 1), properties: { expiration: `${ttl}` } },
      ]);
    }
    const table = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2147483647 };
    await side.queue_declare({ queue: `${queue}.dead`, durable: true, arguments: table });
    const [parked] = await takeAll(stage, `${queue}.dead`);
    delete parked!.headers['x-delivery-count'];
    expect([parked!.properties.delivery_mode, parked!.headers]).toEqual([
      2,
      { ...ours(3), 'x-pika-error': 'It broke', 'x-pika-parked-at': expect.any(Date) },
    ]);
  });

  test("a message of pika's keeps what the broker would act on again in our headers", async (t) => {
    const stage = setup(t);
    const [queue, other] = [await stage.queue(), await stage.queue()];
    const source = `
import pika, sys
url, queue, other = sys.argv[1:]
channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
channel.confirm_delivery()
channel.queue_bind(queue, 'amq.direct', queue)
channel.queue_bind(other, 'amq.direct', other)
death = {'queue': queue, 'reason': 'expired', 'count': 1}
headers = {'CC': [other], 'x-death': [death], 'x-delivery-count': 99, 'raw': b'\\xff', 'n': 2**40}
properties = pika.BasicProperties(expiration='600000', user_id='guest', message_id='m', headers=headers)
channel.basic_publish('amq.direct', queue, '{"a": 1}', properties)`;
    await runPython(['-c', source, stage.url, queue, other], { context: t }).succeeded();
    const [seen, expirations]: unknown[][] = [[], []];
    const handler = ({ method, attempt, data, body, properties }: pika.ConsumerMessage) => {
      seen.push([attempt, method.exchange, method.routing_key, data, properties.message_id]);
      expirations.push(properties.expiration);
      // None of this may reach the copy.
      structuredClone(body, { transfer: [body.buffer as ArrayBuffer] });
      properties.message_id = 'changed';
      fail('é'.repeat(5000));
    };
    const { counted } = await consume(t, await stage.connect(), queue, handler, {
      retry: quickly(3),
    });
    await counted({ parked: 1 });
    expect(seen).toEqual([1, 2, 3].map((n) => [n, 'amq.direct', queue, { a: 1 }, 'm']));
    expect(expirations).toEqual(['600000', null, null]);
    const [parked] = await takeAll(stage, `${queue}.dead`);
    expect(parked).toMatchObject({
      body: '{"a": 1}',
      properties: { expiration: null, user_id: null },
      headers: {
        'x-pika-expiration': '600000',
        'x-pika-user-id': 'guest',
        'x-pika-cc': [other],
        'x-pika-death': [{ queue, reason: 'expired' }],
        'x-pika-error': 'é'.repeat(1000),
        raw: Buffer.of(255),
        n: 2 ** 40,
      },
    });
    expect(Object.keys(parked!.headers).join()).not.toMatch(/CC|x-death|-death-/);
    expect(parked!.headers['x-delivery-count'] ?? 0).toBe(0);
    expect((await stage.counts(other)).ready).toBe(1);
  });

  // With order_by, the attempts and the key all get their body from one delivery.
  test.for([{}, { order_by: ({ body }: pika.ConsumerMessage) => body.fill(0).length }])(
    'a body that is overwritten is whole in the next attempt and when parked (%o)',
    async (options, t) => {
      const stage = setup(t);
      const [queue, side] = [await stage.queue(), await stage.side()];
      const sizes = [0, 1, 64, 1023, 1024, 1025, 9000, ...Array<number>(12).fill(1000)];
      const bodies = sizes.map((size, n) => String.fromCharCode(65 + n).repeat(size));
      for (const body of bodies) await side.basic_publish('', queue, body);
      const seen: [string, number][] = [];
      const handler = ({ body }: pika.ConsumerMessage) => {
        seen.push([`${body}`, body.buffer.byteLength]);
        new Uint8Array(body.buffer).fill(0);
        fail();
      };
      const { counted } = await consume(t, await stage.connect(), queue, handler, {
        retry: quickly(2),
        concurrency: bodies.length,
        ...options,
      });
      await counted({ parked: bodies.length });
      const twice = [...bodies, ...bodies].map((body) => [body, body.length]);
      expect(seen.sort()).toEqual(twice.sort());
      expect((await bodiesIn(stage, `${queue}.dead`)).sort()).toEqual(bodies);
    },
  );

  test('junk in our headers, or no room for them, ends in the dead queue', async (t) => {
    const stage = setup(t);
    const [queue, dead, side] = [await stage.queue(), await stage.queue(), await stage.side()];
    const junk = ['x', -5, 1.5, 2n ** 62n, [1], { a: 1 }, null, Buffer.of(1)];
    const all = junk.map((value) => ({
      'x-pika-queue': queue,
      'x-pika-attempts': value,
      'x-pika-exchange': value,
      'x-pika-death': value,
    }));
    const foreign = { 'x-pika-queue': 'another', 'x-pika-attempts': 1 };
    for (const headers of [...all, foreign]) {
      await side.basic_publish('', queue, 'junk', { properties: { headers } });
    }
    const headers = { filler: 'x'.repeat(131_072 - 100) };
    await side.basic_publish('', queue, 'full', { properties: { headers } });
    const { counted } = await consume(t, await stage.connect(), queue, () => fail(), {
      retry: quickly(2),
      dead_letter_queue: dead,
    });
    await counted({ retried: 9, parked: 10 });
    expect((await bodiesIn(stage, dead)).sort()).toEqual(['full', ...Array(9).fill('junk')]);
  });

  test('a refused copy keeps its message, and others go on', async (t) => {
    const stage = setup(t);
    const full = await stage.queue(1, { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
    const [queue, side] = [await stage.queue(['bad', 'fine']), await stage.side()];
    const seen: string[] = [];
    const handler = ({ body }: pika.ConsumerMessage) => seen.push(`${body}`) === 2 || fail();
    const { counted, failures } = await consume(t, await stage.connect(), queue, handler, {
      retry: { attempts: 1 },
      dead_letter_queue: full,
      prefetch: 2,
    });
    await until(() => failures.length > 0);
    await counted({ acked: 1, parked: 0 });
    expect(failures[0]).toMatchObject({ outcome: 'kept', error: { cause: { name: 'NackError' } } });
    await side.basic_get(full, true);
    await counted({ parked: 1 });
    expect([seen, await bodiesIn(stage, full)]).toEqual([['bad', 'fine'], ['bad']]);

    // A dead queue that has been deleted is declared again.
    await side.queue_delete(full);
    await stage.fill(queue, ['worse']);
    await counted({ parked: 2 });
    expect(await bodiesIn(stage, full)).toEqual(['worse']);
  });

  test('requeue_dead moves back what was parked when it began, with fresh attempts', async (t) => {
    const stage = setup(t);
    const [queue, dead, connection] = [await stage.queue(150), uniqueName(), await stage.connect()];
    const keywords = { dead_letter_queue: dead };
    expect(await Consumer.requeue_dead(connection, queue, keywords)).toBe(0);
    const attempts = new Set<number>();
    const handler = ({ attempt }: pika.ConsumerMessage) => (attempts.add(attempt), fail());
    const { counted } = await consume(t, connection, queue, handler, {
      ...keywords,
      retry: { attempts: 1 },
      prefetch: 150,
    });
    await counted({ parked: 150 });
    const properties = { headers: { 'x-pika-queue': 'another' } };
    await (await stage.side()).basic_publish('', dead, 'foreign', { properties });
    await stage.reaches(dead, { ready: 151 });
    expect(await Consumer.requeue_dead(connection, queue, keywords)).toBe(150);
    await counted({ parked: 300 });
    await stage.reaches(dead, { ready: 151 });
    expect([...attempts]).toEqual([1]);
    expect((await bodiesIn(stage, dead)).sort()).toEqual([...numbered(150), 'foreign'].sort());

    const stream = await stage.queue(0, STREAM);
    await expect(Consumer.requeue_dead(connection, stream)).rejects.toThrow('is a stream');
    await expect(
      Consumer.requeue_dead(connection, queue, { dead_letter_queue: stream }),
    ).rejects.toThrow('is a stream');
  });

  test('a user needs rights only on names that begin with the queue, and is told if it has none', async (t) => {
    const vhost = await createVhost();
    t.onTestFinished(() => vhost.delete());
    const stage = setup(t);
    const admin = await (await stage.connect({}, vhost.url)).channel();
    const connectAs = async (name: string, configure: string) => {
      const url = Object.assign(new URL(vhost.url), { username: uniqueName(), password: 'p' });
      await vhost.add_user(url.username, 'p', {
        configure,
        read: `^${name}`,
        write: '^amq\\.default$',
      });
      await admin.queue_declare({ queue: name, durable: true });
      await admin.basic_publish('', name, 'bad');
      return consume(t, await stage.connect({}, url.href), name, () => fail(), {
        retry: quickly(2),
      });
    };
    const [able, unable] = await Promise.all([
      connectAs('able', '^able'),
      connectAs('unable', '^$'),
    ]);
    await able.counted({ retried: 1, parked: 1 });

    // It retries in place, and then cannot park.
    await until(() => unable.failures.some(({ error }) => /to 'unable.dead'/.test(error.message)));
    const { error, outcome } = unable.failures[0]!;
    expect([outcome, unable.consumer.stats()]).toMatchObject(['kept', { retried: 1, parked: 0 }]);
    const named = [...error.message.matchAll(/'(\S+)' with the arguments (\{.*?\})/g)];
    expect(named.map(([, name]) => name)).toEqual(['unable.retry.10ms', 'unable.dead']);
    for (const [, queue, table] of named) {
      await admin.queue_declare({ queue, durable: true, arguments: JSON.parse(table) });
    }
    await unable.counted({ retried: 1, parked: 1 });
  });
});

test('by default, a failure is one line on standard error, without the body', async (t) => {
  const stage = setup(t);
  const [queue, dead] = [await stage.queue(['secret', '1']), await stage.queue()];
  const lines = vi.spyOn(console, 'error').mockImplementation(() => {});
  t.onTestFinished(() => lines.mockRestore());
  const handler = ({ data }: pika.ConsumerMessage) => fail(`two\nlines ${data}`);
  const { counted } = await consume(t, await stage.connect(), queue, handler, {
    on_error: null,
    retry: { attempts: 1 },
    dead_letter_queue: dead,
  });
  await counted({ parked: 2 });
  const start = `pika-ts: A message of queue '${queue}' failed (attempt 1, parked): `;
  expect(lines.mock.calls).toEqual([
    [`${start}The body is not JSON: it has a syntax error at position 0`],
    [`${start}two lines 1`],
  ]);
});
