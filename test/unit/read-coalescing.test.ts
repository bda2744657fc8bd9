import { expect, test } from 'vitest';
import { lastPublish, ReadCoalescing } from '../../src/async/read-coalescing.js';
import { Counters } from '../../src/protocol/channel-core.js';

/** What arrives or leaves in a millisecond, and what the connection's channels hold meanwhile. */
interface Traffic {
  delivered?: number;
  publishes?: boolean;
  bytes?: number;
  prefetches?: number[];
  sharedPrefetch?: number;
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
    const { prefetches = [], sharedPrefetch = Infinity, openRequests = 0 } = traffic;
    const consumers = new Set(prefetches.map((prefetch) => ({ prefetch })));
    channels.clear();
    channels.add({
      core: { openRequests },
      deliveries: { consumers },
      prefetch: { sharedLimit: sharedPrefetch },
    } as never);
    for (let read = 0; read < reads; read++) {
      pause = coalescing.pauseAfter((traffic.bytes ?? 1000) * gap, (now += gap));
      counters.delivered += (traffic.delivered ?? 0) * gap;
      if (traffic.publishes) lastPublish.at = now;
    }
  }
  return pause;
}

const consuming = { delivered: 100, prefetches: [1000] };

test('whatever the traffic, a pause keeps within the limits that the manual gives', () => {
  let paused = 0;
  for (const delivered of [31, 100, 400])
    for (const prefetch of [200, 1000, 65535])
      for (const bytes of [1000, 40_000, 90_000])
        for (const roundTrip of [0.125, 2, 5])
          for (const gap of [0.25, 1]) {
            const traffic = { delivered, prefetches: [prefetch], bytes, roundTrip };
            const pause = pauseAfter({ ...traffic, gap, reads: 2000 / gap });
            const notInTransit = Math.max(prefetch - delivered * roundTrip, 0);
            expect(pause).toBeLessThanOrEqual(3);
            expect(pause * bytes).toBeLessThanOrEqual(96 * 1024);
            expect(pause * delivered).toBeLessThanOrEqual(0.3 * notInTransit + 1);
            if (pause > 0) paused++;
          }
  expect(paused).toBeGreaterThan(0);
});

test.each<[string, Traffic]>([
  ['below 30,000 messages a second', { ...consuming, delivered: 29 }],
  ['for a prefetch of 100, at any rate', { delivered: 31, prefetches: [100] }],
  ['beside a consumer with a small prefetch', { ...consuming, prefetches: [1000, 1] }],
  ['without a consumer', { ...consuming, prefetches: [] }],
  ['for direct replies', { ...consuming, prefetches: [0] }],
  ['for a consumer in a program that publishes', { ...consuming, publishes: true }],
  ['under a small prefetch for the whole channel', { ...consuming, sharedPrefetch: 100 }],
  ['while a request awaits its reply', { ...consuming, openRequests: 1 }],
  ['on a link that the window only just fills', { ...consuming, roundTrip: 10 }],
  ['for large messages', { ...consuming, bytes: 100_000 }],
  ['for one burst', { ...consuming, delivered: 1000, reads: 2 }],
])('there is no pause %s', (_when, traffic) => {
  expect(pauseAfter(traffic)).toBe(0);
});

test('pauses end with the first read after the traffic has changed', () => {
  expect(pauseAfter(consuming, { ...consuming, prefetches: [1], reads: 1 })).toBe(0);
  expect(pauseAfter(consuming, { ...consuming, delivered: 0, gap: 100, reads: 1 })).toBe(0);
});

test('a consumer is paused again only when the program has not published for 100 ms', () => {
  const answering = { ...consuming, publishes: true };
  expect(pauseAfter(answering, { ...consuming, reads: 99 })).toBe(0);
  expect(pauseAfter(answering, { ...consuming, reads: 100 })).toBeGreaterThan(0);
});
