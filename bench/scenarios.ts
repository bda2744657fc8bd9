// The rows of the benchmark: the work, who does it, and the bars that pika-ts is held to.
import type { Work } from './job.js';

export const OURS = 'pika-ts';
export const BLOCKING = 'pika-ts blocking';
export const SELECT = 'pika-ts SelectConnection';
export const PYTHON = 'pika';

/** How many times better than the best peer pika-ts must be, for each figure that has a bar. */
export type Bars = Partial<Record<'cpu' | 'rate' | 'p50' | 'p99', number>>;

/** A client in a row. */
export interface Entrant {
  /** Its name in the tables. */
  label: string;
  client: string;
  /** A variant is pika-ts on changed work, or the bare client. It is shown beside ours, and is no peer. */
  role: 'ours' | 'peer' | 'variant' | 'other build';
  /** How its work differs from the row's. */
  change?: Partial<Work>;
}

export interface Scenario {
  id: string;
  group: string;
  title: string;
  work: Work;
  entrants: Entrant[];
  /** `null` exempts the row from the general bar on rate too. */
  bars: Bars | null;
  /** For a short and noisy row: it gets this many times the runs. */
  moreRuns?: number;
}

type Row = Omit<Scenario, 'group'>;

const KIB = 1024;
const MIB = KIB * KIB;

const ours = (client: string): Entrant => ({ label: client, client, role: 'ours' });
const peer = (client: string): Entrant => ({ label: client, client, role: 'peer' });
const variant = (label: string, change: Partial<Work>): Entrant => ({
  label,
  client: OURS,
  role: 'variant',
  change,
});

const NODE_PEERS = ['amqplib', '@cloudamqp/amqp-client', 'rabbitmq-client'].map(peer);

function versusNode(id: string, title: string, work: Work, bars: Bars): Row {
  return { id, title, work, entrants: [ours(OURS), ...NODE_PEERS], bars };
}

/** Adds the client that has no features, which shows how much of a figure any client must pay. */
function withFloor(row: Row): Row {
  const bare: Entrant = { label: 'a bare client', client: 'bare', role: 'variant' };
  return { ...row, entrants: [...row.entrants, bare] };
}

/** Adds pika-ts with messages that are not persistent, which shows what persistence costs. */
function withTransient(row: Row): Row {
  return {
    ...row,
    entrants: [...row.entrants, variant('pika-ts, transient', { transient: true })],
  };
}

function versusPika(id: string, title: string, work: Work, bars: Bars): Row {
  return { id, title, work, entrants: [ours(BLOCKING), peer(PYTHON)], bars };
}

/** Work for pika-ts alone, and the change that makes one side of it ten times the size. */
function growth(id: string, title: string, work: Work, tenfold: Partial<Work>): Row {
  const entrants = [ours(OURS), variant('pika-ts, tenfold', tenfold)];
  return { id, title, work, entrants, bars: null };
}

const publish: Work = { kind: 'publish', count: 200_000, bodySize: 100, window: 1 };
const confirm: Work = { ...publish, kind: 'confirm', window: 500 };
const consume: Work = { ...publish, kind: 'consume', window: 1000 };
const oneConfirm: Work = { ...publish, kind: 'one-confirm', count: 5000 };
const rpc: Work = { ...publish, kind: 'rpc', count: 5000 };

const fresh = { count: 80_000, warmUp: 0 };
const rich = { rich: true, count: 25_000 };
const large = { bodySize: 64 * KIB, count: 5000, window: 100 };
const huge = { bodySize: 4 * MIB, count: 40, window: 4 };
const quorum = { quorum: true, count: 25_000 };
const tls = { link: 'tls', count: 20_000 } as const;
const delayed = { link: 'delayed', count: 20_000 } as const;

const json = { json: true, bodySize: KIB, count: 50_000, window: 50, warmUp: 0 };
const jsonConfirm: Work = { ...json, kind: 'confirm' };
const jsonConsume: Work = { ...json, kind: 'consumeJson' };

/** Returns a row of orders of 1 KB, and one of 64 KB. `count` is for the first. */
function inBothSizes(
  id: string,
  title: string,
  work: Work,
  entrants: Entrant[],
  count = 20_000,
): Row[] {
  const large = { ...work, bodySize: 64 * KIB, count: count / 40 };
  return [
    { id: `${id}-1k`, title: `${title}, 1 KB`, work: { ...work, count }, entrants, bars: null },
    { id: `${id}-64k`, title: `${title}, 64 KB`, work: large, entrants, bars: null },
  ];
}

/** The two peers that take the least CPU in the `realistic` rows. */
const withPeers = (client: string) => [ours(client), ...NODE_PEERS.slice(0, 2)];
const withPika = [ours(BLOCKING), peer(PYTHON)];
const withUntraced = [ours(OURS), variant('pika-ts, untraced', { traced: false })];

const ahead = { cpu: 1, rate: 1 };
const rpcBars = { rate: 1, p50: 1, p99: 1.1 };

// prettier-ignore
const GROUPS: Record<string, Row[]> = {
  realistic: [
    versusNode('json-publish', '1 KB of JSON: publish, 50 confirms in flight', jsonConfirm, { cpu: 1.35, rate: 1 }),
    versusNode('json-consumer', '1 KB of JSON: Consumer, 50 async handlers', jsonConsume, { cpu: 1.3, rate: 1 }),
  ],
  loading: [
    {
      id: 'load',
      title: 'require the package',
      work: { kind: 'load', count: 1, bodySize: 0, window: 1 },
      entrants: [ours(OURS), peer('amqplib'), variant('pika-ts, all of it', { readsAll: true }), ...NODE_PEERS.slice(1).map((one): Entrant => ({ ...one, role: 'variant' }))],
      bars: { rate: 1 },
      moreRuns: 5,
    },
  ],
  small: [
    withTransient(versusNode('publish', '100 bytes: publish, unconfirmed', publish, { cpu: 4 })),
    withTransient(versusNode('confirm', '100 bytes: publish, 500 confirms in flight', confirm, { cpu: 2.2 })),
    versusNode('consume', '100 bytes: consume and ack, prefetch 1,000', consume, { cpu: 2.2, rate: 1.2 }),
  ],
  wide: [
    ...inBothSizes('wide-publish', 'JSON: publish', jsonConfirm, withPeers(OURS)).slice(1),
    ...inBothSizes('wide-consumer', 'JSON: Consumer', jsonConsume, withPeers(OURS)).slice(1),
    ...inBothSizes('callback', 'JSON: basic_consume', { ...jsonConsume, feature: 'callback' }, withPeers(OURS)),
    ...inBothSizes('loop', 'JSON: consume() loop', { ...jsonConsume, feature: 'loop' }, withPeers(OURS)),
    ...inBothSizes('schema', 'JSON: Consumer with a schema', { ...jsonConsume, feature: 'schema' }, withPeers(OURS)),
    ...inBothSizes('batch', 'JSON: Consumer with batches', { ...jsonConsume, feature: 'batch' }, withPeers(OURS)),
    ...inBothSizes('order-by', 'JSON: Consumer with order_by', { ...jsonConsume, feature: 'order_by' }, withPeers(OURS)),
    ...inBothSizes('rpc-json', 'JSON: RPC, 50 in flight', { ...json, kind: 'rpc' }, withPeers(OURS), 10_000),
    ...inBothSizes('select-publish', 'JSON: SelectConnection publish', jsonConfirm, withPeers(SELECT)),
    ...inBothSizes('select-consume', 'JSON: SelectConnection consume', jsonConsume, withPeers(SELECT)),
    ...inBothSizes('blocking-json-publish', 'JSON: blocking publish, confirmed', jsonConfirm, withPika, 2000),
    ...inBothSizes('blocking-json-consume', 'JSON: blocking consume', { ...json, kind: 'consume' }, withPika, 10_000),
    ...inBothSizes('traced-publish', 'JSON: publish with tracing', { ...jsonConfirm, traced: true }, withUntraced),
    ...inBothSizes('traced-consumer', 'JSON: Consumer with tracing', { ...jsonConsume, traced: true }, withUntraced),
  ],
  fresh: [
    versusNode('publish-fresh', 'fresh process: publish', { ...publish, ...fresh }, { cpu: 4 }),
    versusNode('confirm-fresh', 'fresh process: confirms', { ...confirm, ...fresh }, { cpu: 2.2 }),
    versusNode('consume-fresh', 'fresh process: consume', { ...consume, ...fresh }, { cpu: 2.2 }),
  ],
  rich: [
    versusNode('publish-rich', 'publish, with properties', { ...publish, ...rich }, { cpu: 1.5 }),
    versusNode('confirm-rich', 'confirms, with properties', { ...confirm, ...rich }, { cpu: 1.5 }),
    versusNode('consume-rich', 'consume, with properties', { ...consume, ...rich }, { cpu: 1.5 }),
  ],
  large: [
    withFloor(versusNode('publish-64k', 'publish 64 KiB', { ...publish, ...large }, { cpu: 1 })),
    versusNode('consume-64k', 'consume 64 KiB', { ...consume, ...large }, { cpu: 1.2 }),
    versusNode('publish-4m', 'publish 4 MiB', { ...publish, ...huge }, { cpu: 1.1 }),
    versusNode('consume-4m', 'consume 4 MiB', { ...consume, ...huge }, { cpu: 1.2 }),
  ],
  latency: [
    versusNode('one-confirm', 'publish, one awaited confirm at a time', oneConfirm, ahead),
    versusNode('rpc-1', 'RPC, one at a time', rpc, rpcBars),
    versusNode('rpc-100', 'RPC, 100 in flight', { ...rpc, count: 20_000, window: 100 }, rpcBars),
  ],
  links: [
    versusNode('confirm-tls', 'TLS: confirms', { ...confirm, ...tls }, ahead),
    versusNode('consume-tls', 'TLS: consume', { ...consume, ...tls }, ahead),
    versusNode('confirm-delay', '1 ms each way: confirms', { ...confirm, ...delayed }, ahead),
    versusNode('consume-delay', '1 ms each way: consume', { ...consume, ...delayed }, ahead),
  ],
  quorum: [
    versusNode('confirm-quorum', 'quorum queue: confirms', { ...confirm, ...quorum }, ahead),
    versusNode('consume-quorum', 'quorum queue: consume', { ...consume, ...quorum }, ahead),
  ],
  services: [
    {
      id: 'consumer',
      title: 'Consumer, prefetch 1,000',
      work: { ...consume, kind: 'consumer', count: 60_000 },
      entrants: [
        ours(OURS),
        peer('rabbitmq-client'),
        variant('pika-ts basic_consume', { kind: 'consume' }),
      ],
      bars: { cpu: 1 },
    },
    {
      id: 'defaults',
      title: "consume with each client's defaults",
      work: { ...consume, count: 20_000, defaults: true },
      entrants: [
        { ...ours(OURS), label: 'pika-ts, prefetch 1' },
        ...NODE_PEERS.map((one) => ({ ...one, label: `${one.client}, no limit` })),
        variant('pika-ts, prefetch raised to 100', { defaults: false, window: 100 }),
      ],
      bars: null,
    },
  ],
  blocking: [
    versusPika('blocking-publish', 'blocking publish', { ...publish, count: 60_000 }, { rate: 2 }),
    versusPika('blocking-consume', 'blocking consume', { ...consume, count: 60_000 }, { rate: 2 }),
    versusPika(
      'blocking-confirm',
      'blocking publish, one confirm at a time',
      { ...confirm, count: 5000, window: 1 },
      { rate: 1 },
    ),
    versusPika(
      'blocking-backlog',
      'blocking forward of a 1 GB backlog, no prefetch',
      { kind: 'forward', count: 20_000, bodySize: 50_000, window: 0, warmUp: 0 },
      {},
    ),
  ],
  growth: [
    growth('grow-messages', 'messages', { ...confirm, count: 20_000 }, { count: 200_000 }),
    growth(
      'grow-body-out',
      'body, published',
      { ...publish, ...huge, bodySize: 400 * KIB },
      { bodySize: 4000 * KIB },
    ),
    growth(
      'grow-body-in',
      'body, consumed',
      { ...consume, ...huge, bodySize: 400 * KIB },
      { bodySize: 4000 * KIB },
    ),
    growth(
      'grow-channels',
      'channels, and messages with them',
      { ...confirm, count: 10_000, channels: 100, window: 1000 },
      { count: 100_000, channels: 1000, window: 10_000 },
    ),
    growth(
      'grow-confirms',
      'confirms in flight, and messages with them',
      { ...confirm, count: 10_000, window: 5000 },
      { count: 100_000, window: 50_000 },
    ),
    growth(
      'grow-unacked',
      'unacked deliveries, and messages with them',
      { ...consume, count: 10_000, window: 5000, holdAcks: true },
      { count: 100_000, window: 50_000 },
    ),
  ],
  opening: [
    {
      id: 'open',
      title: 'opening a connection',
      work: { kind: 'open', count: 1, bodySize: 0, window: 1 },
      entrants: [ours(OURS), { ...ours(BLOCKING), role: 'variant' }],
      bars: null,
    },
  ],
};

/** The rows of docs/performance.md. Its chart has those of the promise API. */
export const HEADLINE = [
  ...['json-publish', 'json-consumer', 'publish', 'confirm', 'consume', 'publish-64k'],
  ...['consume-64k', 'rpc-100', 'blocking-publish', 'blocking-consume'],
];

export const SCENARIOS: Scenario[] = Object.entries(GROUPS).flatMap(([group, rows]) =>
  rows.map((row) => ({ ...row, group })),
);
