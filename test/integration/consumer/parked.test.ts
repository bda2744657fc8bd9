// Consumer.parked(), and what requeue_dead shares with it.
import { setTimeout as sleep } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { broker } from '../../support/broker.js';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { QUICK } from '../../support/outage.js';
import {
  failureOf,
  nextEvent,
  numbered,
  uniqueName,
  until,
  useStage,
  type Stage,
} from '../../support/stage.js';
import { bodiesIn, consume, fail, QUORUM, STREAM, takeAll } from './support.js';

const { Consumer } = pika;
const setup = useStage();
const DEAD = { ...QUORUM, 'x-delivery-limit': 2 ** 31 - 1 };

/** A queue, and its dead queue with `count` messages. */
async function parkedIn(stage: Stage, count: number, table: pika.FieldTable | null = DEAD) {
  const queue = await stage.queue();
  const dead = `${queue}.dead`;
  await (await stage.side()).queue_declare({ queue: dead, durable: true, arguments: table });
  await stage.fill(dead, count);
  const settled = (ready = count) => stage.reaches(dead, { ready, consumers: 0 });
  await settled();
  return { queue, dead, settled };
}

/** Returns the bodies of a loop, which ends early if `visit` returns true. */
async function look(
  messages: AsyncIterable<pika.ParkedMessage>,
  visit: (message: pika.ParkedMessage, number: number) => unknown = () => {},
) {
  const bodies: string[] = [];
  for await (const message of messages) {
    bodies.push(`${message.body}`);
    if ((await visit(message, Number(message.body))) === true) break;
  }
  return bodies;
}

describe.concurrent('parked', () => {
  test('yields what a consumer parked, and what something else put there', async (t) => {
    const stage = setup(t);
    const [queue, connection, side] = [uniqueName(), await stage.connect(), await stage.side()];
    const dead = `${queue}.dead`;
    expect(await look(Consumer.parked(connection, queue))).toEqual([]);
    const { consumer, counted } = await consume(t, connection, queue, () => fail(), {
      retry: { attempts: 1 },
      bindings: [{ exchange: 'amq.direct' }],
    });
    await side.basic_publish('amq.direct', queue, {
      json: { id: 7 },
      properties: { message_id: 'm' },
    });
    await counted({ parked: 1 });
    await consumer.close();
    await side.basic_publish('', dead, 'other', {
      properties: { headers: { 'x-pika-queue': 'other' } },
    });
    await side.basic_publish('', dead, 'stray', { properties: { headers: { 'x-pika-error': 5 } } });
    await stage.reaches(dead, { ready: 3 });

    const seen: pika.ParkedMessage[] = [];
    await look(Consumer.parked(connection, queue), async (message) => {
      if (seen.push(message) > 1) return;
      message.body.fill(0);
      await message.requeue();
      await expect(message.discard()).rejects.toThrow('requeued already');
    });
    expect(seen).toMatchObject([
      {
        data: { id: 7 },
        error: expect.stringContaining('It broke'),
        attempts: 1,
        parked_at: expect.any(Date),
        method: { exchange: 'amq.direct' },
        properties: { message_id: 'm' },
      },
      { data: undefined, error: '', attempts: 0, parked_at: null },
    ]);
    await expect(seen[1]!.requeue()).rejects.toThrow('inside the loop');
    await expect(seen[1]!.discard()).rejects.toThrow('inside the loop');
    const [requeued, ...rest] = await takeAll(stage, queue);
    expect([requeued!.body, requeued!.headers['x-pika-attempts'], rest]).toEqual([
      '{"id":7}',
      undefined,
      [],
    ]);
    await stage.reaches(dead, { ready: 2 });
    expect(await bodiesIn(stage, dead)).toEqual(['other', 'stray']);
  });

  test('a copy that was forwarded belongs to the queue that dead-lettered it', async (t) => {
    const stage = setup(t);
    const [connection, side] = [await stage.connect(), await stage.side()];
    const dead = await stage.queue();
    const table = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
    const [queue, other] = [await stage.queue(0, table), await stage.queue(0, table)];
    const headers = { 'x-pika-queue': other, 'x-pika-attempts': 1 };
    const properties = { headers, expiration: '0' };
    await side.basic_publish('', other, 'theirs', { properties });
    await side.basic_publish('', queue, 'forwarded', { properties });
    await stage.reaches(dead, { ready: 2 });

    const keywords = { dead_letter_queue: dead };
    const bodies = await look(Consumer.parked(connection, queue, keywords), (message) => {
      expect(message).toMatchObject({ error: '', attempts: 0, parked_at: null });
    });
    expect(bodies).toEqual(['forwarded']);
    await stage.reaches(dead, { ready: 2, consumers: 0 });
    expect(await Consumer.requeue_dead(connection, queue, keywords)).toBe(1);
    expect(await bodiesIn(stage, queue)).toEqual(['forwarded']);
  });

  test.for([DEAD, null])('leaves the rest in order, however a loop ends (%j)', async (table, t) => {
    const stage = setup(t);
    const [{ queue, dead, settled }, connection] = [
      await parkedIn(stage, 300, table),
      await stage.connect(),
    ];
    const parked = (keywords = {}) => Consumer.parked(connection, queue, keywords);
    const ends = [
      () => look(parked()),
      () => look(parked(), (_, number) => number === 40),
      () => expect(look(parked(), () => fail())).rejects.toThrow('It broke'),
      () => expect(look(parked({ limit: 5 }))).rejects.toThrow(/passed over 5 .* 'limit'/),
    ];
    for (const end of ends) {
      await end();
      await settled();
    }
    const all = await look(parked({ limit: 100 }), async (message, number) => {
      if (number === 0) await stage.fill(dead, ['300']);
      if (number % 4 === 1) await message.requeue();
      else if (number % 4 > 1) await message.discard();
    });
    expect(all).toEqual(numbered(300));
    await settled(76);
    expect(await look(parked({ limit: 76 }))).toEqual(
      numbered(301).filter((body) => +body % 4 === 0),
    );
    expect(await bodiesIn(stage, queue)).toEqual(numbered(300).filter((body) => +body % 4 === 1));
  });

  test('the next reader finds at once what a loop has left', async (t) => {
    const stage = setup(t);
    const [{ queue }, connection] = [await parkedIn(stage, 12), await stage.connect()];
    for (let first = 0; first < 10; first++) {
      const bodies = await look(Consumer.parked(connection, queue), (message, number) =>
        number === first ? message.discard() : undefined,
      );
      expect(bodies).toEqual(numbered(12 - first, first));
    }
    expect(await Consumer.requeue_dead(connection, queue)).toBe(2);
  });

  test('a message can be spread and destructured', async (t) => {
    const stage = setup(t);
    const { queue } = await parkedIn(stage, 1);
    for await (const { requeue, ...rest } of Consumer.parked(await stage.connect(), queue)) {
      expect(rest).toMatchObject({ body: Buffer.from('0'), data: 0, properties: {} });
      await requeue();
    }
    expect(await bodiesIn(stage, queue)).toEqual(['0']);
  });

  test('keeps the order of a queue that is longer than its window', async (t) => {
    const stage = setup(t);
    const [{ queue, settled }, connection] = [await parkedIn(stage, 1200), await stage.connect()];
    await expect(look(Consumer.parked(connection, queue))).rejects.toThrow('passed over 1000');
    await settled();
    await look(
      Consumer.parked(connection, queue),
      (message, number) => number === 150 || (number > 0 && void message.discard()),
    );
    await settled(1051);
    expect(await look(Consumer.parked(connection, queue, { limit: 2000 }))).toEqual([
      '0',
      ...numbered(1050, 150),
    ]);
  });

  test('a look spends one delivery, and none where a nack is free', async (t) => {
    const stage = setup(t);
    const [{ queue, settled }, connection] = [await parkedIn(stage, 100), await stage.connect()];
    const counts = new Set<unknown>();
    for (let round = 0; round < 3; round++) {
      counts.clear();
      await look(
        Consumer.parked(connection, queue),
        ({ properties }) => void counts.add(properties.headers?.['x-delivery-count'] ?? 0),
      );
      await settled();
    }
    expect([...counts]).toEqual([/^(3\.|4\.[0-2]\.)/.test(broker.version) ? 2 : 0]);
  });

  test('asks again if a busy quorum queue says that it is empty', async (t) => {
    const stage = setup(t);
    const [{ queue, dead }, wire] = [await parkedIn(stage, 2), await startFrameProxy(stage.url, t)];
    await wire.stallQueue(dead);
    const bodies = look(Consumer.parked(await stage.connect({}, wire.url), queue));
    const { channel } = await until(async () => (await wire.sent('Queue.Declare'))[0]);
    // The broker gives up on the queue after 250 ms.
    await sleep(300);
    await wire.stallQueue(null);
    await wire.send(new pika.frame.Method(channel, new pika.spec.Queue.DeclareOk(dead, 0, 0)));
    expect(await bodies).toEqual(['0', '1']);
  });

  test('ends when the rest has gone meanwhile', async (t) => {
    const stage = setup(t);
    const { queue, dead } = await parkedIn(stage, 1005, null);
    const bodies = await look(
      Consumer.parked(await stage.connect(), queue),
      async (message, number) => {
        if (number < 999) return;
        await (await stage.side()).queue_purge(dead);
        await message.discard();
      },
    );
    expect(bodies).toEqual(numbered(1000));
  });

  test('a message stays if its queue is missing or a stream', async (t) => {
    const stage = setup(t);
    const [{ dead, settled }, connection] = [await parkedIn(stage, 2), await stage.connect()];
    for (const [queue, text] of [
      [uniqueName(), 'NOT_FOUND'],
      [await stage.queue(0, STREAM), 'is a stream'],
    ] as const) {
      const messages = Consumer.parked(connection, queue, { dead_letter_queue: dead });
      expect(
        await look(messages, (message) => expect(message.requeue()).rejects.toThrow(text)),
      ).toEqual(['0', '1']);
      await settled();
    }
    expect(() => Consumer.parked(connection, 'q', { limit: 0 })).toThrow("'limit' must be from 1");
  });

  test('requeue_dead passes over any number of messages of other queues', async (t) => {
    const stage = setup(t);
    const [{ queue, dead, settled }, side] = [await parkedIn(stage, 0), await stage.side()];
    const properties = { headers: { 'x-pika-queue': 'other' } };
    await Promise.all(
      numbered(1100).map((body) => side.basic_publish('', dead, body, { properties })),
    );
    await stage.fill(dead, 3);
    await settled(1103);
    expect(await Consumer.requeue_dead(await stage.connect(), queue)).toBe(3);
    await settled(1100);
    expect(await bodiesIn(stage, queue)).toEqual(numbered(3));
  });
});

describe.concurrent.for(['requeue', 'discard'] as const)('%s, when cut short', (action) => {
  /** Only message 2 was being settled. It may be in both queues, and if discarded in neither. */
  async function checkNothingLost(stage: Stage, queue: string, isDone: boolean) {
    await stage.reaches(`${queue}.dead`, { consumers: 0 });
    await expect.poll(async () => (await stage.counts(`${queue}.dead`)).ready).toBeGreaterThan(3);
    const [parked, requeued] = [
      await bodiesIn(stage, `${queue}.dead`),
      await bodiesIn(stage, queue),
    ];
    expect(parked.filter((body) => body !== '2')).toEqual(['0', '1', '3', '4']);
    if (action === 'requeue') expect([...parked, ...requeued]).toContain('2');
    if (isDone) expect(parked).not.toContain('2');
  }

  test.for(['before', 'sent', 'after'])('by a kill: %s', async (step, t) => {
    const stage = setup(t);
    const { queue } = await parkedIn(stage, 5);
    const child = stage.program(
      queue,
      `const die = (step) => step === '${step}' && process.kill(process.pid, 'SIGKILL');
      for await (const message of pika.Consumer.parked(connection, queue)) {
        if (String(message.body) !== '2') continue;
        die('before');
        const done = message.${action}();
        await new Promise(setImmediate);
        die('sent');
        await done;
        die('after');
      }`,
    );
    expect((await child.exited).signal).toBe('SIGKILL');
    await checkNothingLost(stage, queue, step === 'after');
  });

  test('names a loss that it is the first to meet', async (t) => {
    const stage = setup(t);
    const { queue } = await parkedIn(stage, 2);
    const { connection, proxy } = await stage.openThroughProxy({ recovery: QUICK });
    const loop = look(Consumer.parked(connection, queue), (message) => {
      proxy.reset();
      return message[action]();
    });
    expect(await failureOf(loop)).toMatchObject({
      message: expect.stringContaining('taken back'),
      cause: expect.any(pika.exceptions.AMQPConnectionError),
    });
  });

  test.for(['before', 'sent', 'after'])('by a lost connection: %s', async (step, t) => {
    const stage = setup(t);
    const { queue } = await parkedIn(stage, 5);
    const { connection, proxy } = await stage.openThroughProxy({ recovery: QUICK });
    const [lost, recovered] = [nextEvent(connection, 'lost'), nextEvent(connection, 'recovered')];
    const cut = (now: string) => now === step && (proxy.reset(), lost);
    let isDone = false;
    const seen: number[] = [];
    const loop = look(Consumer.parked(connection, queue), async (message, number) => {
      seen.push(number);
      if (number !== 2) return;
      await cut('before');
      const done = message[action]().then(
        () => (isDone = true),
        () => {},
      );
      await new Promise(setImmediate);
      await cut('sent');
      await done;
      await cut('after');
      await recovered;
    });
    expect(await failureOf(loop)).toBeInstanceOf(pika.exceptions.AMQPError);
    expect(seen).toEqual([0, 1, 2]);
    await connection.close();
    if (step !== 'sent') expect(isDone).toBe(step === 'after');
    await checkNothingLost(stage, queue, isDone);
  });
});
