// Publishes and consumes numbered messages on a three-node cluster while breaking it and its
// consumers, and checks what became of each.
import { writeFileSync } from 'node:fs';
import { connect, type AsyncChannel } from '../../src/index.js';
import { startFaultProxy } from '../../src/testing/index.js';
import { startCluster } from './cluster.js';
import { Crew } from './crew.js';
import { inflict } from './faults.js';
import { readFlags } from './flags.js';
import { now } from './reports.js';
import { NODE_COUNT, schedule } from './schedule.js';
import { findStuckQueues } from './stuck-queues.js';
import { WRONGS } from './tally.js';
import { Trial } from './trial.js';
import { misses, percentile, table } from './verdict.js';
import {
  behaviourOf,
  deadQueueOf,
  declarationOf,
  hasShortAckTimeout,
  idleQueueOn,
  isClassic,
  policiesFor,
  QUEUES,
  usesConsumer,
  type QueueName,
} from './workload.js';

const flags = readFlags();
const faults = schedule(flags.seed, flags.faults, flags.quick).filter(
  ({ kind }) => !kind.startsWith('pause') || !flags['without-consumer'],
);
const queues = (Object.keys(QUEUES) as QueueName[]).filter(
  (queue) => !usesConsumer(queue) || !flags['without-consumer'],
);
const began = now();
const elapsed = (): string => `${Math.round((now() - began) / 1000)} s`;

console.log(`Starting ${NODE_COUNT} nodes...`);
await using cluster = await startCluster(NODE_COUNT);
const { nodes } = cluster;
const { version } = nodes[0]!;
const proxies = await Promise.all(nodes.map((node) => startFaultProxy(node)));

/** Visits each queue on a connection that goes past the proxies. */
async function forEachQueue(
  visit: (channel: AsyncChannel, queue: QueueName) => Promise<void>,
): Promise<void> {
  await using connection = await connect(nodes.map(({ url }) => url));
  const channel = await connection.channel();
  for (const queue of queues) await visit(channel, queue);
}

async function countQueued(): Promise<number> {
  let count = 0;
  await forEachQueue(async (channel, queue) => {
    count += (await channel.queue_declare(declarationOf(queue))).method.message_count;
  });
  return count;
}

const reasonsParked = new Map<string, string>();

async function takeAll(nameOf: (queue: QueueName) => string): Promise<string[]> {
  const bodies: string[] = [];
  await forEachQueue(async (channel, queue) => {
    for (;;) {
      const [method, properties, body] = await channel.basic_get(nameOf(queue), true);
      if (method === null) return;
      bodies.push(String(body));
      const reason: unknown = properties.headers?.['x-pika-error'];
      if (typeof reason === 'string') reasonsParked.set(String(body), reason.split('\n')[0]!);
    }
  });
  return bodies;
}

const resetConnections = (): void => proxies.forEach((proxy) => proxy.reset());
const stuckQueues: string[] = [];

async function freeStuckQueues(): Promise<boolean> {
  const found = await findStuckQueues(nodes[0]!).catch((error: Error) => {
    console.log(`The broker's counts could not be read: ${error.message}`);
    return [];
  });
  if (found.length === 0) return false;
  stuckQueues.push(
    `At ${elapsed()} the broker was stuck, and all connections were reset: ${found.join('; ')}`,
  );
  console.log(stuckQueues.at(-1));
  resetConnections();
  return true;
}

// Before the workers, which would race to create them. A classic queue lives where it is declared.
for (const [index, { url }] of nodes.entries()) {
  await using connection = await connect(url);
  const channel = await connection.channel();
  await channel.queue_declare(idleQueueOn(index));
  for (const queue of index === 0 ? queues.filter(isClassic) : [])
    await channel.queue_declare(declarationOf(queue));
}
await forEachQueue(async (channel, queue) => {
  await channel.queue_declare(declarationOf(queue));
  await channel.queue_declare({ ...declarationOf('events'), queue: deadQueueOf(queue) });
});
for (const [index, [pattern, policy]] of Object.entries(policiesFor(version)).entries())
  await nodes[0]!.ctl('set_policy', `chaos-${index}`, pattern, JSON.stringify(policy));
const heading = `RabbitMQ ${version}, Node ${process.versions.node}, ${process.argv.slice(2).join(' ') || 'default options'}`;
console.log(heading);

const hasAckTimeout = hasShortAckTimeout(version);
await using crew = new Crew({
  ...flags,
  queues,
  hasAckTimeout,
  urls: proxies.map(({ url }) => url),
});
const { tally } = crew;
const inflicted = new Map<string, number>();
const findings = await new Trial(crew, {
  ...flags,
  faults,
  inflict: (fault) => inflict(fault, nodes, proxies),
  countQueued,
  takeDeadLetters: () => takeAll(deadQueueOf),
  takeLeftovers: () => takeAll((queue) => queue),
  freeStuckQueues,
  resetConnections,
  onFault({ kind }, index, target) {
    inflicted.set(kind, (inflicted.get(kind) ?? 0) + 1);
    console.log(
      `${elapsed().padStart(6)}  ${`${index + 1}/${faults.length}`.padStart(9)}  ` +
        `${`${kind}, ${target}`.padEnd(34)}${tally.confirmed} confirmed, ` +
        `${tally.deliveries} delivered, ${crew.errors.length} errors`,
    );
  },
}).run();

const { totals, errors, resumeTimes, stuckWorkers } = findings;
const columns = Object.fromEntries(crew.publishers.map(({ name }) => [name, tally.totals(name)]));
const resume = (percent: number): string => `${Math.round(percentile(resumeTimes, percent))} ms`;
const list = (counts: Map<string, number>): string =>
  [...counts].map(([name, count]) => `${name} ${count}`).join(', ');
const missed = misses(findings, flags.overlap);
const describe = (body: string): string =>
  `${body} (${[behaviourOf(body), reasonsParked.get(body) ?? []].flat().join('; ')})`;
const details = [...stuckQueues, ...new Set(errors)];
for (const { name } of crew.publishers) {
  const wronged = tally.wronged(name);
  for (const wrong of WRONGS.filter((one) => wronged[one].length > 0)) {
    const some = wronged[wrong].slice(0, 20).map((body) => describe(body));
    details.push(`${wrong}: ${some.join(', ')}`);
  }
}
if (totals.lost > 0) {
  details.push(
    await nodes[0]!.ctl('list_queues', 'name', 'messages', 'messages_ready').catch(String),
  );
}
const report = `${heading}

${table({ all: totals, ...columns })}

faults              ${[...inflicted.values()].reduce((sum, count) => sum + count, 0)}: ${list(inflicted)}
connections lost    ${crew.connectionsLost}
pauses              ${crew.pauses}
ack timeouts        ${hasAckTimeout ? `${crew.ackTimeouts} reported to on_error` : 'none set, before RabbitMQ 4.3'}
recovery steps      ${crew.recoveryFailures} stalled or failed
stuck queues        ${stuckQueues.length} times, by the broker's own counts
processes ended     ${list(crew.endings)}
calls left hanging  ${totals.hanging + stuckWorkers}
uncaught errors     ${errors.length}
time to resume      median ${resume(50)}, p99 ${resume(99)}, of ${resumeTimes.length} samples
                    (from each single reset to each fast consumer's first delivery on its new connection)
took                ${elapsed()}

${details.map((detail) => `${detail}\n\n`).join('')}${missed.length === 0 ? 'PASSED' : `FAILED: ${missed.join('; ')}`}
`;
console.log(`\n${report}`);
if (flags.report !== undefined) writeFileSync(flags.report, report);
process.exitCode = missed.length === 0 ? 0 : 1;
