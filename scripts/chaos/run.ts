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
import { Trial } from './trial.js';
import { misses, percentile, table } from './verdict.js';
import {
  behaviourOf,
  deadQueueOf,
  declarationOf,
  idleQueueOn,
  QUEUES,
  type QueueName,
} from './workload.js';

const flags = readFlags();
const faults = schedule(flags.seed, flags.faults, flags.quick);
const queues = (Object.keys(QUEUES) as QueueName[]).filter(
  (queue) => queue !== 'orders' || !flags['without-consumer'],
);
const began = now();
const elapsed = (): string => `${Math.round((now() - began) / 1000)} s`;

console.log(`Starting ${NODE_COUNT} nodes...`);
await using cluster = await startCluster(NODE_COUNT);
const { nodes } = cluster;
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

async function takeDeadLetters(): Promise<string[]> {
  const bodies: string[] = [];
  await forEachQueue(async (channel, queue) => {
    for (;;) {
      const [method, , body] = await channel.basic_get(deadQueueOf(queue), true);
      if (method === null) return;
      bodies.push(String(body));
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
  if (index === 0) await channel.queue_declare(declarationOf('tasks'));
}
await forEachQueue(async (channel, queue) => {
  await channel.queue_declare(declarationOf(queue));
  await channel.queue_declare({ ...declarationOf('events'), queue: deadQueueOf(queue) });
});
const heading = `RabbitMQ ${nodes[0]!.version}, Node ${process.versions.node}, ${process.argv.slice(2).join(' ') || 'default options'}`;
console.log(heading);

await using crew = new Crew({ ...flags, queues, urls: proxies.map(({ url }) => url) });
const { tally } = crew;
const inflicted = new Map<string, number>();
const findings = await new Trial(crew, {
  ...flags,
  faults,
  inflict: (fault) => inflict(fault, nodes, proxies),
  countQueued,
  takeDeadLetters,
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
const details = [...stuckQueues, ...new Set(errors)];
if (totals.lost > 0) {
  const lost = tally.lost().slice(0, 20);
  details.push(`lost: ${lost.map((body) => `${body} (${behaviourOf(body)})`).join(', ')}`);
  details.push(
    await nodes[0]!.ctl('list_queues', 'name', 'messages', 'messages_ready').catch(String),
  );
}
const report = `${heading}

${table({ all: totals, ...columns })}

faults              ${[...inflicted.values()].reduce((sum, count) => sum + count, 0)}: ${list(inflicted)}
connections lost    ${crew.connectionsLost}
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
