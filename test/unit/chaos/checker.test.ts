import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { copyLibrary } from '../../../scripts/chaos/library.js';
import type { Outcome } from '../../../scripts/chaos/reports.js';
import { ROUND, schedule } from '../../../scripts/chaos/schedule.js';
import { unheldMessages } from '../../../scripts/chaos/stuck-queues.js';
import { Tally } from '../../../scripts/chaos/tally.js';
import { misses, percentile, type Findings } from '../../../scripts/chaos/verdict.js';
import { bodyOf } from '../../../scripts/chaos/workload.js';

/** One publisher's messages, each as its outcome and how often it was delivered. */
function tallyOf(...messages: [Outcome | null, number][]) {
  const tally = new Tally(['a', 'b']);
  messages.forEach(([outcome, deliveries], number) => {
    // A consumer's report may overtake the publisher's.
    for (let count = 0; count < deliveries; count++) tally.received(bodyOf('a', number));
    tally.attempted('a', number + 1);
    if (outcome !== null) tally.settled('a', number, outcome);
  });
  return tally;
}

const missesOf = (tally: Tally, rest: Partial<Findings> = {}) =>
  misses({
    totals: tally.totals(),
    stuckWorkers: 0,
    errors: [],
    resumeTimes: [40],
    stall: null,
    ...rest,
  });

describe('the tally', () => {
  test('allows duplicates, and either fate for an unknown or nacked publish', () => {
    const tally = tallyOf(
      ['confirmed', 3],
      ['unknown', 0],
      ['unknown', 1],
      ['nacked', 1],
      ['not sent', 0],
    );
    expect(tally.totals()).toMatchObject({
      attempted: 5,
      outcomes: { confirmed: 1, unknown: 2, nacked: 1, 'not sent': 1 },
      received: 3,
      duplicated: 2,
    });
    expect(missesOf(tally)).toEqual([]);
  });

  test("does not let a duplicate or another publisher's message make up for a lost one", () => {
    const tally = tallyOf(['confirmed', 0], ['confirmed', 2]);
    tally.attempted('b', 1);
    tally.settled('b', 0, 'confirmed');
    tally.received(bodyOf('b', 0));
    expect([tally.totals('a').lost, tally.totals('b').lost]).toEqual([1, 0]);
    expect(missesOf(tally)).toEqual(['1 confirmed messages lost']);
  });

  test.each<[Outcome | null, number, string]>([
    [null, 1, '1 calls left hanging'],
    ['timed out', 0, '1 calls left hanging'],
    ['not sent', 1, '1 messages that arrived though reported as not sent'],
    ['other error', 0, '1 publishes that failed with no stated outcome'],
  ])('fails the outcome %s with %i deliveries', (outcome, deliveries, miss) => {
    expect(missesOf(tallyOf([outcome, deliveries]))).toEqual([miss]);
  });

  test('fails bodies that nobody published', () => {
    const tally = tallyOf(['confirmed', 1]);
    for (const body of ['a#1', 'c#0', 'a#']) tally.received(body);
    expect(missesOf(tally)).toEqual(['3 deliveries that nobody published']);
  });

  test('accepts a dead letter only if it is poison that a handler failed on, or was handled', () => {
    const tally = new Tally(['orders']);
    const [healthy, handled, failsOnce, poison, untried, vanished] = [0, 1, 3, 7, 57, 107];
    const body = (number: number) => bodyOf('orders', number);
    tally.attempted('orders', 108);
    for (const number of [healthy, handled, failsOnce, poison, untried, vanished]) {
      tally.settled('orders', number, 'confirmed');
      if (number !== vanished) tally.deadLettered(body(number));
    }
    for (const number of [failsOnce, poison, vanished]) tally.failed(body(number));
    tally.received(body(handled));
    expect(tally.totals()).toMatchObject({ deadLettered: 1, wronglyDeadLettered: 3, lost: 1 });
    expect(missesOf(tally)).toContain('3 messages dead-lettered for no failure of their own');
  });

  test('tells a message that is stuck in its queue from a lost one and from a duplicate', () => {
    const tally = tallyOf(['confirmed', 0], ['confirmed', 0], ['confirmed', 1]);
    for (const body of ['a#1', 'a#2']) tally.leftInQueue(body);
    expect(tally.wronged('a')).toMatchObject({ lost: ['a#0'], stuck: ['a#1'] });
    expect(missesOf(tally)).toEqual(['1 confirmed messages lost', '1 messages stuck in a queue']);
  });

  test('fails a message that a later one of its key has overtaken, but not a repeat', () => {
    const tally = new Tally(['payments']);
    tally.attempted('payments', 6);
    for (const number of [0, 1, 2, 3, 4, 5]) tally.settled('payments', number, 'confirmed');
    for (const number of [2, 0, 3, 0, 4, 1, 5]) tally.received(bodyOf('payments', number));
    expect(tally.wronged('payments').outOfOrder).toEqual(['payments#1']);
    expect(missesOf(tally)).toEqual(['1 messages handled out of order']);
  });

  test('sees no progress in a message that only comes back', () => {
    const tally = tallyOf(['confirmed', 3]);
    for (let count = 0; count < 3; count++) tally.failed('a#1');
    expect(tally.progress).toBe(2);
  });

  test('refuses a second outcome', () => {
    expect(() => tallyOf(['unknown', 0]).settled('a', 0, 'confirmed')).toThrow('twice');
  });

  test('counts as backlog only what is behind the last delivery', () => {
    expect(tallyOf(['confirmed', 0], ['confirmed', 1], ['confirmed', 0]).backlog('a')).toBe(1);
  });
});

describe('the verdict', () => {
  const slow = 'the median time to resume is not under 250 ms';

  test.each<[Partial<Findings>, string[]]>([
    [{ stuckWorkers: 2 }, ['2 calls left hanging']],
    [{ errors: ['boom'] }, ['1 uncaught errors']],
    [{ stall: 'it stalled' }, ['it stalled']],
    [{ resumeTimes: [10, 250, 900] }, [slow]],
    [{ resumeTimes: [] }, [slow]],
    [{ resumeTimes: [10, 249, 900] }, []],
  ])('of %j', (findings, expected) => {
    expect(missesOf(tallyOf(['confirmed', 1]), findings)).toEqual(expected);
  });

  test('takes percentiles by rank', () => {
    const values = Array.from({ length: 200 }, (_, index) => 200 - index);
    expect([percentile(values, 50), percentile(values, 99)]).toEqual([100, 198]);
  });
});

test('a schedule follows from its seed, and has every kind of fault in a round', () => {
  expect(schedule(7, 25)).toHaveLength(25);
  expect(schedule(7, 25)).toEqual(schedule(7, 25));
  expect(schedule(7, 25)).not.toEqual(schedule(8, 25));
  expect(new Set(schedule(7, ROUND).map(({ kind }) => kind))).toEqual(
    new Set([
      'reset',
      'reset burst',
      'black hole',
      'alarm',
      'kill node',
      'lost majority',
      'maintenance',
      'kill worker',
      'drain',
      'channel error',
      'pause',
      'pause burst',
    ]),
  );
});

test('weighting adds quick faults to a round, and keeps its slow ones', () => {
  const kinds = schedule(7, ROUND + 28, 3).map(({ kind }) => kind);
  const count = (wanted: string) => kinds.filter((kind) => kind === wanted).length;
  expect([count('reset'), count('drain'), count('lost majority')]).toEqual([15, 6, 1]);
});

test.each<[string, number, number[], number | undefined]>([
  ['quorum', 100, [0], 100],
  ['quorum', 130, [0, 30], 100],
  ['quorum', 100, [100], undefined],
  ['quorum', 100, [0, 100], undefined],
  ['quorum', 100, [60], undefined],
  ['classic', 100, [0], undefined],
])(
  'of a %s queue with %i unacked, whose channels hold %j, %s are stuck',
  (type, unacked, held, stuck) => {
    const found = unheldMessages({
      queues: [{ name: 'q', type, messages_unacknowledged: unacked }],
      consumers: held.map((_, at) => ({ queue_name: 'q', channel_pid: `${at}` })),
      channels: held.map((count, at) => ({ pid: `${at}`, messages_unacknowledged: count })),
    });
    expect(found.get('q')).toBe(stuck);
  },
);

test('the sabotage still fits the build, and changes only its copy', () => {
  const folder = mkdtempSync(join(tmpdir(), 'pika-ts-sabotage-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  copyLibrary('dist/node', join(folder, 'broken'), true);
  copyLibrary('dist/node', join(folder, 'sound'), false);
  const read = (copy: string) => readFileSync(join(folder, copy, 'library.js'), 'utf8');
  expect(read('broken') === read('sound')).toBe(false);
});
