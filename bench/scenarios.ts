// The rows of the benchmark: the work, who does it, and the bars that pika-ts is held to.
import type { Work } from './job.js';

export const OURS = 'pika-ts';
export const BLOCKING = 'pika-ts blocking';
export const PYTHON = 'pika';

/** How many times better than the best peer pika-ts must be, for each figure that has a bar. */
export type Bars = Partial<Record<'cpu' | 'rate' | 'p50' | 'p99' | 'memory', number>>;

/** A client in a row. */
export interface Entrant {
  /** Its name in the tables. */
  label: string;
  client: string;
  /** A variant is pika-ts on changed work, or the bare client. It is shown beside ours, and is no peer. */
  role: 'ours' | 'peer' | 'variant' | 'other build';
  /** How its work differs from the row's. */
  change?: Partial<Work>;
  /** For a variant: ours may take at most this many times its CPU. */
  cpuLimit?: number;
}

export interface Scenario {
  id: string;
  group: string;
  title: string;
  work: Work;
  entrants: Entrant[];
  /** `null` exempts the row from the general bars on rate and memory too. */
  bars: Bars | null;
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
const oneConfirm: Work = { ...publish, kind: 'one-confirm', count: 10_000 };
const rpc: Work = { ...publish, kind: 'rpc', count: 10_000 };

const fresh = { count: 120_000, warmUp: 0 };
const rich = { rich: true, count: 50_000 };
const large = { bodySize: 64 * KIB, count: 5000, window: 100 };
const huge = { bodySize: 4 * MIB, count: 100, window: 4 };
const quorum = { quorum: true, count: 25_000 };
const tls = { link: 'tls', count: 30_000 } as const;
const delayed = { link: 'delayed', count: 30_000 } as const;

const ahead = { cpu: 1, rate: 1 };
const rpcBars = { rate: 1, p50: 1, p99: 1.1 };

// prettier-ignore
const GROUPS: Record<string, Row[]> = {
  headline: [
    versusNode('publish', 'publish, unconfirmed', publish, { cpu: 4 }),
    withFloor(versusNode('confirm', 'publish, 500 confirms in flight', confirm, { cpu: 2.2 })),
    versusNode('consume', 'consume and ack, prefetch 1,000', consume, { cpu: 2.2, rate: 1.2 }),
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
    withFloor(versusNode('publish-64k', 'publish 64 KiB', { ...publish, ...large }, { cpu: 1.1 })),
    versusNode('consume-64k', 'consume 64 KiB', { ...consume, ...large }, { cpu: 1.2 }),
    versusNode('publish-4m', 'publish 4 MiB', { ...publish, ...huge }, { cpu: 1.1 }),
    versusNode('consume-4m', 'consume 4 MiB', { ...consume, ...huge }, { cpu: 1.2 }),
  ],
  latency: [
    versusNode('one-confirm', 'publish, one awaited confirm at a time', oneConfirm, ahead),
    versusNode('rpc-1', 'RPC, one at a time', rpc, rpcBars),
    versusNode('rpc-100', 'RPC, 100 in flight', { ...rpc, count: 50_000, window: 100 }, rpcBars),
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
        { ...variant('pika-ts basic_consume', { kind: 'consume' }), cpuLimit: 1.3 },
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
      { ...confirm, count: 10_000, window: 1 },
      { rate: 1 },
    ),
    versusPika(
      'blocking-backlog',
      'blocking forward of a 1 GB backlog, no prefetch',
      { kind: 'forward', count: 20_000, bodySize: 50_000, window: 0, warmUp: 0 },
      { memory: 1 },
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

export const SCENARIOS: Scenario[] = Object.entries(GROUPS).flatMap(([group, rows]) =>
  rows.map((row) => ({ ...row, group })),
);
