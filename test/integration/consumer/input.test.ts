// Consumer: keywords and bodies, good and bad.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { inspect } from 'node:util';
import * as pika from 'pika-ts';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { failureOf, hasChannels, numbered, until, useStage } from '../../support/stage.js';
import { consume, fail, quickly, takeAll } from './support.js';

const { Consumer } = pika;
const setup = useStage();

const SCHEMAS = {
  zod: z.object({ id: z.number().transform(String), rest: z.any().optional() }),
  valibot: v.object({ id: v.pipe(v.number(), v.transform(String)), rest: v.optional(v.any()) }),
  'async zod': z.object({ id: z.number().transform(async (id) => String(id)) }),
};

describe.concurrent('input', () => {
  test.for(Object.entries(SCHEMAS))('%s: a bad body is parked unseen', async ([, schema], t) => {
    const stage = setup(t);
    const deep = `{"id":1,"rest":${'['.repeat(100_000)}${']'.repeat(100_000)}}`;
    const bad = ['secret', '', Buffer.from('"\xff"', 'latin1'), deep, '{"id":"secret"}'];
    const [queue, dead] = [await stage.queue([...bad, '{"id":7}']), await stage.queue()];
    const seen: unknown[] = [];
    const { counted, failures } = await consume(
      t,
      await stage.connect(),
      queue,
      ({ data }) => seen.push(data),
      { schema, dead_letter_queue: dead },
    );
    await counted({ acked: 1, retried: 0, parked: 5 });
    expect(seen).toEqual([{ id: '7' }]);
    expect((await takeAll(stage, dead)).map(({ headers }) => headers['x-pika-error'])).toEqual([
      'The body is not JSON: it has a syntax error at position 0',
      'The body is empty',
      'The body is not UTF-8',
      "The body's JSON is nested more than 256 levels deep",
      expect.stringMatching(/^The body fails the schema at id: .*number/),
    ]);
    expect(inspect(failures.map(({ error }) => error))).not.toContain('secret');
    expect(failures[0]!.message.data).toBeUndefined();
  });

  test('a schema that throws has its message retried', async (t) => {
    const stage = setup(t);
    let checks = 0;
    const schema = v.pipeAsync(
      v.number(),
      v.checkAsync(async () => ++checks > 1 || fail()),
    );
    const { counted } = await consume(t, await stage.connect(), await stage.queue(1), () => {}, {
      schema,
      retry: quickly(2),
    });
    await counted({ retried: 1, acked: 1 });
  });

  test('a bad argument is refused before anything is declared', async (t) => {
    const stage = setup(t);
    const connection = await stage.connect();
    const refusals: [object, string, ErrorConstructor?, string?][] = [
      [{ concurency: 2 }, "Did you mean 'concurrency'"],
      [{ auto_ack: true }, 'unknown keyword'],
      [{ retry: { attempt: 2 } }, "Did you mean 'attempts'"],
      [{ retry: 3 }, "'retry' must be"],
      [{ retry: { initial_delay: 5, max_delay: 1 } }, 'is above'],
      [{ retry: { attempts: 0 } }, "'attempts' must be", RangeError],
      [{ retry: { max_delay: Infinity } }, '24 days', RangeError],
      [{ batch: { wait: 1 } }, "'size' is required"],
      [{ batch: { size: 10 }, prefetch: 5 }, 'too small'],
      [{ concurrency: 10, prefetch: 5 }, 'too small'],
      [{ dead_letter_queue: 'refused' }, 'the queue itself'],
      [{ schema: { parse() {} } }, 'Standard Schema'],
      [{ order_by: 'id' }, 'a function'],
      [{ handler_timeout: 0 }, 'more than 0', RangeError],
      [{}, "a queue's name", TypeError, ''],
      [{}, 'reserved', TypeError, 'amq.gen-x'],
      [{}, 'too long', RangeError, 'é'.repeat(122)],
      [{ exclusive: true }, 'too long', RangeError, 'q'.repeat(251)],
    ];
    for (const [keywords, text, kind = TypeError, queue = 'refused'] of refusals) {
      const error = await failureOf(Consumer.start(connection, queue, () => {}, keywords));
      expect([error.constructor, error.message]).toEqual([kind, expect.stringContaining(text)]);
    }
    await expect(Consumer.start({} as any, 'refused', () => {})).rejects.toThrow('connect()');
    expect(() => new (Consumer as any)(connection, 'refused')).toThrow('without new');
    expect(await hasChannels(connection, 0)).toBe(true);
    await expect(stage.counts('refused')).rejects.toMatchObject({ reply_code: 404 });
  });

  test('the longest name that is accepted works', async (t) => {
    const stage = setup(t);
    const queue = 'q'.repeat(255 - '.retry.10ms'.length);
    const { counted } = await consume(t, await stage.connect(), queue, () => fail(), {
      retry: quickly(2),
    });
    await stage.fill(queue, 1);
    await counted({ retried: 1, parked: 1 });
  });

  test("one handler's async context never reaches another's", async (t) => {
    const stage = setup(t);
    const storage = new AsyncLocalStorage<string>();
    const inherited: unknown[] = [];
    const handler = async ({ body }: pika.ConsumerMessage) => {
      inherited.push(storage.getStore());
      storage.enterWith(`${body}`);
      await nextTurn();
    };
    const [connection, queue] = [await stage.connect(), await stage.queue(20)];
    await storage.run('start', () => consume(t, connection, queue, handler, { prefetch: 10 }));
    await until(() => inherited.length === 20);
    expect(inherited).toEqual(numbered(20).map(() => undefined));
  });
});
