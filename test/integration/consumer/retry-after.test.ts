// Consumer: a retry at a time that the handler chooses.
import * as pika from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { useStage } from '../../support/stage.js';
import { consume, quickly, takeAll } from './support.js';

const { RetryAfter } = pika.exceptions;
const setup = useStage();

function retryAfter(seconds: unknown): never {
  throw new RetryAfter(seconds as number);
}

describe.concurrent('RetryAfter', () => {
  test.for([
    [64, 64_000],
    [64.5, 128_000],
    ['120', 128_000],
    [1e300, 2_073_600_000],
    [Infinity, 2_073_600_000],
    [-5, 600_000],
    [0, 600_000],
    [NaN, 600_000],
    [undefined, 600_000],
  ] as const)('%s s is an attempt, and waits %i ms', async ([seconds, milliseconds], t) => {
    const stage = setup(t);
    const queue = await stage.queue(['m']);
    const { counted } = await consume(t, await stage.connect(), queue, () => retryAfter(seconds), {
      retry: { initial_delay: 600 },
    });
    await counted({ retried: 1 });
    expect(await takeAll(stage, `${queue}.retry.${milliseconds}ms`)).toMatchObject([
      { body: 'm', headers: { 'x-pika-attempts': 1 } },
    ]);
  });

  test.for([
    [{}, 1000],
    [{ exclusive: true }, 300],
    [{ batch: { size: 2, wait: 60 } }, 1000],
    [{ batch: { size: 2, wait: 60 }, exclusive: true }, 300],
  ] as const)('each message waits, and its attempts run out (%o)', async ([keywords, least], t) => {
    const stage = setup(t);
    const queue = await stage.queue(2);
    const calls = new Map<string, number[]>();
    const handler = (given: pika.ConsumerMessage | pika.ConsumerMessage[]) => {
      for (const { body } of [given].flat()) {
        calls.set(`${body}`, [...(calls.get(`${body}`) ?? []), performance.now()]);
      }
      retryAfter(0.3);
    };
    const { counted } = await consume(t, await stage.connect(), queue, handler, {
      retry: quickly(2),
      ...keywords,
    });
    await counted({ retried: 2, parked: 2 });
    expect([...calls.values()].map(({ length }) => length)).toEqual([2, 2]);
    // Clocks round to milliseconds.
    for (const [first, second] of calls.values())
      expect(second! - first!).toBeGreaterThan(least - 20);
  });

  test('in place, a message that would wait over 15 minutes in all is parked', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(['Infinity', '899.95', '899']);
    const handler = ({ body, attempt }: pika.ConsumerMessage) =>
      retryAfter(attempt === 1 ? 0.1 : Number(`${body}`));
    const { counted } = await consume(t, await stage.connect(), queue, handler, {
      exclusive: true,
    });
    await counted({ retried: 4, parked: 2 });
    expect(await takeAll(stage, `${queue}.dead`)).toMatchObject([
      {
        body: 'Infinity',
        headers: { 'x-pika-error': 'RetryAfter: Asked for a retry after Infinity s' },
      },
      { body: '899.95' },
    ]);
  });
});
