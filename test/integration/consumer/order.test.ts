// Consumer: batches, keys, streams and timeouts.
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { gate, nextEvent, numbered, until, useStage } from '../../support/stage.js';
import { bodiesIn, consume, fail, FROM_START, held, quickly, QUORUM, STREAM } from './support.js';

const setup = useStage();
type Message = pika.ConsumerMessage;
const bodiesOf = (batch: Message[]) => batch.map(({ body }) => `${body}`).join(' ');
const firstLetter = ({ body }: Message) => `${body}`[0];
const NEVER = { attempts: 2, initial_delay: 600 };

describe.concurrent('batches', () => {
  test('a batch runs when it is full, or when it has waited', async (t) => {
    const stage = setup(t);
    const [connection, batches] = [await stage.connect(), [] as string[]];
    const handler = (batch: Message[]) => batches.push(bodiesOf(batch));
    const full = await consume(t, connection, await stage.queue(7), handler, {
      batch: { size: 3, wait: 600 },
    });
    await full.counted({ acked: 6 });
    const part = await consume(t, connection, await stage.queue(['late']), handler, {
      batch: { size: 3, wait: 0.02 },
    });
    await part.counted({ acked: 1 });
    expect(batches).toEqual(['0 1 2', '3 4 5', 'late']);
  });

  test('after a failure its messages are tried singly, and only the bad one is parked', async (t) => {
    const stage = setup(t);
    const [queue, dead] = [await stage.queue(3), await stage.queue()];
    const batches: string[] = [];
    const handler = async (batch: Message[]) => {
      batches.push(`${bodiesOf(batch)} #${batch[0]!.attempt}`);
      if (bodiesOf(batch).includes('1')) fail();
    };
    const { counted, outcomes } = await consume(t, await stage.connect(), queue, handler, {
      batch: { size: 3, wait: 600 },
      retry: quickly(2),
      dead_letter_queue: dead,
    });
    await counted({ acked: 2, parked: 1 });
    expect(batches).toEqual(['0 1 2 #1', '0 #1', '1 #1', '2 #1', '1 #2']);
    expect([outcomes(), await bodiesIn(stage, dead)]).toEqual([
      ['split', 'retried', 'parked'],
      ['1'],
    ]);
  });

  test.for(['close', 'drain'])('%s runs a part batch, once', async (ending, t) => {
    const stage = setup(t);
    const [queue, connection] = [await stage.queue(2), await stage.connect()];
    const batches: string[] = [];
    const handler = async (batch: Message[]) => batches.push(await nextTurn(bodiesOf(batch)));
    // The schema shows when a message has joined the batch.
    let collected = 0;
    const schema = { '~standard': { validate: () => ({ value: ++collected }) } };
    const { consumer } = await consume(t, connection, queue, handler, {
      batch: { size: 10, wait: 600 },
      schema,
    });
    await until(() => collected === 2);
    await (ending === 'close' ? consumer.close() : connection.drain());
    await consumer.serve_forever();
    expect([batches, await stage.counts(queue)]).toEqual([['0 1'], { ready: 0, consumers: 0 }]);
  });
});

describe.concurrent('order', () => {
  test.for([null, { size: 4, wait: 0.001 }])(
    'each key keeps its order through failures (batch: %o)',
    async (batch, t) => {
      const stage = setup(t);
      const bodies = numbered(200).map((n) => 'abcde'[(Number(n) ** 2 + (Number(n) >> 3)) % 5] + n);
      const queue = await stage.queue(bodies);
      const [done, running] = [[] as string[], new Set<unknown>()];
      let overlaps = 0;
      const handler = async (given: Message | Message[]) => {
        const messages = [given].flat();
        const keys = new Set(messages.map(firstLetter));
        for (const key of keys) overlaps += Number(running.has(key));
        for (const key of keys) running.add(key);
        await nextTurn();
        for (const key of keys) running.delete(key);
        if (messages.some(({ body, attempt }) => `${body}`.endsWith('7') && attempt < 3)) fail();
        done.push(...messages.map(({ body }) => `${body}`));
      };
      const { counted } = await consume(t, await stage.connect(), queue, handler, {
        order_by: firstLetter,
        batch,
        concurrency: 3,
        prefetch: 30,
        retry: { attempts: 3, initial_delay: 0.002 },
      });
      await counted({ acked: 200, retried: 40 });
      const byKey = (all: string[]) => all.toSorted((a, b) => a[0]!.localeCompare(b[0]!));
      expect([byKey(done), overlaps]).toEqual([byKey(bodies), 0]);
    },
  );

  test.for([null, QUORUM])(
    'other keys pass one that waits, and a close returns it in order (%o)',
    async (table, t) => {
      const stage = setup(t);
      const queue = await stage.queue(['a1', 'a2', 'b1', 'a3', 'b2'], table);
      const seen: string[] = [];
      const handler = ({ body }: Message) => seen.push(`${body}`) > 1 || fail();
      const { consumer, counted } = await consume(t, await stage.connect(), queue, handler, {
        order_by: firstLetter,
        prefetch: 10,
        retry: NEVER,
      });
      await counted({ acked: 2, retried: 1 });
      await consumer.close();
      await stage.reaches(queue, { ready: 3 });
      expect(seen).toEqual(['a1', 'b1', 'b2']);
      expect(await bodiesIn(stage, queue)).toEqual(['a1', 'a2', 'a3']);
    },
  );

  test('after a loss, no message runs ahead of one that was waiting for its retry', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(['a1', 'a2', 'a3']);
    const { connection, proxy } = await stage.openThroughProxy();
    const seen: string[] = [];
    const handler = ({ body }: Message) => seen.push(`${body}`) > 1 || fail();
    const { counted } = await consume(t, connection, queue, handler, {
      order_by: firstLetter,
      prefetch: 10,
      retry: NEVER,
    });
    await counted({ retried: 1 });
    await stage.reaches(queue, { ready: 0 });
    proxy.reset();
    await counted({ acked: 3 });
    expect(seen).toEqual(['a1', 'a1', 'a2', 'a3']);
  });

  test('a key that is an object parks its message, since it would order nothing', async (t) => {
    const stage = setup(t);
    const { counted, failures } = await consume(
      t,
      await stage.connect(),
      await stage.queue(1),
      fail,
      {
        order_by: () => ({}),
        dead_letter_queue: await stage.queue(),
      },
    );
    await counted({ parked: 1 });
    expect(failures[0]!.error.message).toContain("order_by's result");
  });

  test.for(['exclusive', 'stream'])(
    '%s: retries are in place, and hold the rest back',
    async (kind, t) => {
      const stage = setup(t);
      const queue = await stage.queue(4, kind === 'stream' ? STREAM : null);
      const dead = await stage.queue();
      const seen: string[] = [];
      const handler = async ({ body, attempt }: Message) => {
        seen.push(`${body}:${attempt}`);
        if (`${body}` === '1' || (`${body}` === '2' && attempt === 1)) fail();
      };
      const { counted } = await consume(t, await stage.connect(), queue, handler, {
        ...(kind === 'stream' ? FROM_START : { exclusive: true, prefetch: 10 }),
        retry: quickly(2),
        dead_letter_queue: dead,
      });
      await counted({ acked: 3, parked: 1 });
      expect(seen.join(' ')).toBe('0:1 1:1 1:2 2:1 2:2 3:1');
      expect(await bodiesIn(stage, dead)).toEqual(['1']);
    },
  );

  test('a stream that others declared skips and repeats nothing through a loss and a pause', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(0, STREAM);
    const { connection, proxy } = await stage.openThroughProxy();
    const [seen, release] = [[] as string[], gate()];
    const handler = async ({ body, attempt, signal }: Message) => {
      seen.push(`${body}`);
      await release;
      signal.throwIfAborted();
      if (`${body}` === '1' && attempt === 1) fail();
    };
    const { consumer, counted } = await consume(t, connection, queue, handler, {
      retry: quickly(2),
    });
    await stage.fill(queue, 5);
    await until(() => seen.length === 1);
    proxy.reset();
    await nextEvent(connection, 'recovered');
    await consumer.pause();
    release.open();
    await counted({ acked: 1, running: 0 });
    await stage.fill(queue, numbered(3, 5));
    expect(seen).toEqual(['0']);
    await consumer.resume();
    await counted({ acked: 8 });
    expect(seen.join('')).toBe('011234567');
  });
});

describe.concurrent('handler_timeout', () => {
  test('the attempt fails and its signal aborts, but its slot stays taken', async (t) => {
    const stage = setup(t);
    const [queue, dead, calls] = [await stage.queue(2), await stage.queue(), held()];
    const { counted, failures } = await consume(t, await stage.connect(), queue, calls.handler, {
      handler_timeout: 0.02,
      retry: { attempts: 1 },
      dead_letter_queue: dead,
    });
    await counted({ parked: 1, running: 1 });
    await stage.reaches(queue, { ready: 0 });
    expect(failures[0]!.error).toBeInstanceOf(pika.exceptions.CallTimeout);
    expect(calls.messages.map(({ signal }) => signal.reason)).toEqual([failures[0]!.error]);
    calls.release();
    await counted({ parked: 1, acked: 1, running: 0 });
  });

  test('its key stays taken, after a reconnect too', async (t) => {
    const stage = setup(t);
    const [queue, stuck] = [await stage.queue(['a1']), gate()];
    const { connection, proxy } = await stage.openThroughProxy();
    const seen: string[] = [];
    const handler = ({ body }: Message) => (seen.push(`${body}`) === 1 ? stuck : null);
    const { counted } = await consume(t, connection, queue, handler, {
      order_by: firstLetter,
      concurrency: 2,
      prefetch: 5,
      handler_timeout: 0.02,
      retry: quickly(5),
    });
    await counted({ retried: 1 });
    proxy.reset();
    await nextEvent(connection, 'recovered');
    // Once the old consumer is gone, its message is back in the queue, ahead of these.
    await stage.reaches(queue, { ready: 0, consumers: 1 });
    await stage.fill(queue, ['a2', 'b1']);
    await counted({ acked: 1 });
    expect(seen).toEqual(['a1', 'b1']);
    stuck.open();
    await counted({ acked: 3 });
    expect(seen).toEqual(['a1', 'b1', 'a1', 'a2']);
  });
});
