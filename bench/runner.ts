// Runs one client on one piece of work, and checks with the broker that every message arrived.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { python } from '../test/support/python.js';
import type { BrokerDescription } from '../test/support/shared-broker.js';
import { bodyOf, HEADERS, PROPERTIES, type Job, type Sample, type Work } from './job.js';
import { orderSource, ordersOf } from './orders.js';
import { COMPILED, compileProxy, type Build } from './programs.js';
import { OURS, PYTHON } from './scenarios.js';
import { median } from './statistics.js';

/** Messages after which a runtime has compiled what it is going to. */
const WARM_UP = 40_000;
const SAMPLE_TIMEOUT_MS = 120_000;
const COUNT_TIMEOUT_MS = 30_000;
/**
 * On RabbitMQ 3, a classic queue that has been idle for a second or two often delivers twice as fast.
 * Without this wait, only a client whose warm-up is slow would find its queue in that state.
 */
const SETTLE_MS = 2500;
/** A process inherits the peak memory of the one that forked it, so a small shell does the forking. */
const LAUNCHER = `"$@" & trap 'kill $!' INT TERM; wait $!`;

/** Median milliseconds for the broker to answer a request. */
export interface RoundTrips {
  delayed: number;
  direct: number;
}

/** Connects to the broker and starts the delaying proxy. `node` is the samples' command and flags. */
export async function startRunner(broker: BrokerDescription, node: string[]) {
  const proxy = spawn(process.execPath, [await compileProxy(), broker.host, `${broker.port}`], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const proxyPort = Number(String(await once(proxy.stdout, 'data')));
  const urls = {
    direct: broker.url,
    delayed: changeUrl(broker.url, { hostname: '127.0.0.1', port: `${proxyPort}` }),
    tls: changeUrl(broker.url, { protocol: 'amqps:', port: `${broker.tls_port}` }),
  };
  const authority = join(COMPILED, `authority-${broker.port}.pem`);
  writeFileSync(authority, broker.certificates.ca);
  const connection = await pika.connect(broker.url);

  function runClient({ worker, entry }: Build, client: string, job: Job) {
    if (job.kind === 'load') {
      const file = client === OURS ? entry : createRequire(import.meta.url).resolve(client);
      return runProcess([...node, join(import.meta.dirname, 'load.cjs'), file], {}, job);
    }
    if (client !== PYTHON) {
      const env = job.link === 'tls' ? { NODE_EXTRA_CA_CERTS: authority } : {};
      return runProcess([...node, worker, client], env, job);
    }
    const program = join(import.meta.dirname, 'clients/python-pika.py');
    const ordersFile = join(COMPILED, 'orders.json');
    if (job.json) writeFileSync(ordersFile, JSON.stringify(ordersOf(job)));
    return runProcess([python().command, program], python().env, { ...job, ordersFile });
  }

  return {
    async sample(build: Build, client: string, work: Work): Promise<Sample> {
      const rounds = roundsOf(work);
      const queues = rounds.flatMap((round) => queuesOf(work, round));
      const admin = await connection.channel({ confirm: false });
      try {
        for (const { queue, before } of queues) await createQueue(admin, queue, before, work);
        const url = urls[work.link ?? 'direct'];
        const isFilled = queues.some(({ before }) => before > 0);
        if (isFilled && parseInt(broker.version) < 4) await sleep(SETTLE_MS);
        const sample = await runClient(build, client, { ...work, url, rounds });
        for (const { queue, after } of queues) await expectCount(admin, queue, after);
        return { ...sample, count: work.count };
      } finally {
        for (const { queue } of queues) await admin.queue_delete(queue);
        await admin.close();
      }
    },

    async roundTrips(): Promise<RoundTrips> {
      return { delayed: await roundTrip(urls.delayed), direct: await roundTrip(urls.direct) };
    },

    async [Symbol.asyncDispose]() {
      proxy.stdin.end();
      await connection.close();
    },
  };
}

function changeUrl(url: string, parts: Partial<URL>) {
  return Object.assign(new URL(url), parts).href;
}

async function roundTrip(url: string) {
  await using connection = await pika.connect(url);
  const channel = await connection.channel();
  const times: number[] = [];
  while (times.length < 200) {
    const began = performance.now();
    await channel.exchange_declare({ exchange: 'amq.direct', passive: true });
    times.push(performance.now() - began);
  }
  return median(times);
}

function roundsOf({ kind, count, warmUp = WARM_UP }: Work): Job['rounds'] {
  if (kind === 'open' || kind === 'load') return [];
  const counts = warmUp === 0 ? [count] : [Math.min(count, warmUp), count];
  return counts.map((count) => ({ queue: `bench-${randomUUID().slice(0, 8)}`, count }));
}

/** Returns the queues of a round, and the messages that each holds before and after it. */
function queuesOf({ kind }: Work, { queue, count }: Job['rounds'][number]) {
  const emptied = { queue, before: count, after: 0 };
  if (kind.startsWith('consume')) return [emptied];
  if (kind === 'forward') return [emptied, { queue: `${queue}.out`, before: 0, after: count }];
  return [{ queue, before: 0, after: kind === 'rpc' ? 0 : count }];
}

/** Fills without confirms, which is quicker. The queue's length then shows that all has arrived. */
async function createQueue(admin: pika.AsyncChannel, queue: string, count: number, work: Work) {
  const type = work.quorum ? 'quorum' : 'classic';
  await admin.queue_declare({ queue, durable: true, arguments: { 'x-queue-type': type } });
  const body = bodyOf(work);
  const properties = work.rich ? { ...PROPERTIES, headers: HEADERS } : {};
  const next = orderSource(work);
  const content = () => {
    if (!work.json) return { body, properties };
    const { order, id, headers } = next();
    return { json: order, properties: { message_id: id, headers } };
  };
  for (let sent = 0; sent < count; sent++) {
    await admin.basic_publish({ exchange: '', routing_key: queue, ...content() });
  }
  await expectCount(admin, queue, count);
}

/** The sample comes on descriptor 3, which leaves standard output to flags such as --trace-gc. */
async function runProcess(command: string[], env: NodeJS.ProcessEnv, job: Job) {
  const child = spawn('sh', ['-c', LAUNCHER, 'sh', ...command, JSON.stringify(job)], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'inherit', 'inherit', 'pipe'],
    timeout: SAMPLE_TIMEOUT_MS,
  });
  const [output, [code]] = await Promise.all([
    text(child.stdio[3] as Readable),
    once(child, 'exit'),
  ]);
  if (code !== 0) {
    throw new Error(`${command.join(' ')} ${child.killed ? 'timed out' : `exited with ${code}`}`);
  }
  return JSON.parse(output) as Omit<Sample, 'count'>;
}

/** It waits for the consumers to be gone, so whatever they left unacked is counted too. */
async function expectCount(admin: pika.AsyncChannel, queue: string, expected: number) {
  const deadline = performance.now() + COUNT_TIMEOUT_MS;
  for (;;) {
    const { method } = await admin.queue_declare({ queue, passive: true });
    const found = method.message_count;
    if (found === expected && method.consumer_count === 0) return;
    if (performance.now() > deadline) {
      throw new Error(`${queue} holds ${found} messages, and should hold ${expected}`);
    }
    await sleep(10);
  }
}
