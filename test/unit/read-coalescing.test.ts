import { expect, test } from 'vitest';
import { lastPublish, ReadCoalescing } from '../../src/async/read-coalescing.js';
import { Counters } from '../../src/protocol/channel-core.js';

/** What arrives or leaves in a millisecond, and what the connection's channels hold meanwhile. */
interface Traffic {
  delivered?: number;
  confirmed?: number;
  publishes?: boolean;
  bytes?: number;
  prefetches?: number[];
  sharedPrefetch?: number;
  unconfirmed?: number;
  openRequests?: number;
  /** Milliseconds between reads. */
  gap?: number;
  reads?: number;
  roundTrip?: number;
}

/** Plays each kind of traffic in turn, and returns the last pause. */
function pauseAfter(...phases: Traffic[]) {
  const counters = new Counters();
  const channels = new Set<never>();
  const core = { roundTrip: phases[0]?.roundTrip ?? 0.125 };
  const coalescing = new ReadCoalescing({ counters, channels, core: core as never });
  let now = 0;
  lastPublish.at = -Infinity;
  let pause = NaN;
  for (const { gap = 1, reads = 1000, ...traffic } of phases) {
    const {
      prefetches = [],
      sharedPrefetch = Infinity,
      unconfirmed = 0,
      openRequests = 0,
    } = traffic;
    const consumers = new Set(prefetches.map((prefetch) => ({ prefetch })));
    channels.clear();
    channels.add({
      core: { unconfirmed, openRequests },
      deliveries: { consumers },
      prefetch: { sharedLimit: sharedPrefetch },
    } as never);
    for (let read = 0; read < reads; read++) {
      pause = coalescing.pauseAfter((traffic.bytes ?? 1000) * gap, (now += gap));
      counters.delivered += (traffic.delivered ?? 0) * gap;
      counters.confirmed += (traffic.confirmed ?? 0) * gap;
      if (traffic.publishes) lastPublish.at = now;
    }
  }
  return pause;
}

const consuming = { delivered: 100, prefetches: [1000] };
const confirming = { confirmed: 100, publishes: true, unconfirmed: 500 };

test.each<[string, Traffic, number]>([
  ['30% of the prefetch', consuming, 2],
  ['30% of what is not in transit', { ...consuming, roundTrip: 5 }, 1],
  ['the same, in many small reads', { ...consuming, gap: 0.125, reads: 8000 }, 2],
  ['30% of the publishes in flight', confirming, 1],
  ['3 ms, however large the window', { ...consuming, prefetches: [65535] }, 3],
  ['96 KiB', { ...consuming, bytes: 90_000 }, 1],
])('a pause collects at most %s', (_what, traffic, pause) => {
  expect(pauseAfter(traffic)).toBe(pause);
});

test.each<[string, Traffic]>([
  ['below 30,000 messages a second', { ...consuming, delivered: 29 }],
  ['for a prefetch of 100, at any rate', { delivered: 31, prefetches: [100] }],
  ['beside a consumer with a small prefetch', { ...consuming, prefetches: [1000, 1] }],
  ['for direct replies', { ...consuming, prefetches: [0] }],
  ['for a consumer in a program that publishes', { ...consuming, publishes: true }],
  ['under a small prefetch for the whole channel', { ...consuming, sharedPrefetch: 100 }],
  ['while a request awaits its reply', { ...consuming, openRequests: 1 }],
  ['with few publishes in flight', { ...confirming, unconfirmed: 100 }],
  ['on a link that the window only just fills', { ...confirming, roundTrip: 5 }],
  ['for large messages', { ...consuming, bytes: 100_000 }],
  ['for one burst', { ...consuming, delivered: 1000, reads: 2 }],
])('there is no pause %s', (_when, traffic) => {
  expect(pauseAfter(traffic)).toBe(0);
});

test('pauses end with the first read after the traffic has changed', () => {
  expect(pauseAfter(confirming, { ...confirming, unconfirmed: 1, reads: 1 })).toBe(0);
  expect(pauseAfter(consuming, { ...consuming, delivered: 0, gap: 100, reads: 1 })).toBe(0);
});

test('a consumer is paused again only when the program has not published for 100 ms', () => {
  const answering = { ...consuming, publishes: true };
  expect(pauseAfter(answering, { ...consuming, reads: 99 })).toBe(0);
  expect(pauseAfter(answering, { ...consuming, reads: 100 })).toBe(2);
});
