// One run, in a process of its own: `node worker.mjs CLIENT JOB_JSON`.
// It writes a Sample to descriptor 3.
import { writeSync } from 'node:fs';
import { bodyOf, checkBody, inLanes, type Client, type Job } from './job.js';
import { checkOrder, orderSource } from './orders.js';
import { percentile } from './statistics.js';

// Loaded on demand, so that a run's memory holds one library.
const CLIENTS = {
  'pika-ts': () => import('./clients/pika-ts.js'),
  'pika-ts blocking': () => import('./clients/pika-ts-blocking.js'),
  'pika-ts SelectConnection': () => import('./clients/pika-ts-select.js'),
  bare: () => import('./clients/bare.js'),
  amqplib: () => import('./clients/amqplib.js'),
  '@cloudamqp/amqp-client': () => import('./clients/cloudamqp.js'),
  'rabbitmq-client': () => import('./clients/rabbitmq-client.js'),
};

const { open } = await CLIENTS[process.argv[2] as keyof typeof CLIENTS]();
const job = JSON.parse(process.argv[3]!) as Job;

async function measure(work: (timed: (milliseconds: number) => void) => unknown) {
  const latencies: number[] = [];
  const cpuBefore = process.cpuUsage();
  const began = performance.now();
  await work((milliseconds) => latencies.push(milliseconds));
  const seconds = (performance.now() - began) / 1000;
  const { user, system } = process.cpuUsage(cpuBefore);
  return {
    seconds,
    userSeconds: user / 1e6,
    systemSeconds: system / 1e6,
    peakBytes: process.resourceUsage().maxRSS * 1024,
    ...(latencies.length > 0 && {
      p50: percentile(latencies, 0.5),
      p99: percentile(latencies, 0.99),
    }),
  };
}

async function round(client: Client, queue: string, count: number) {
  if (job.kind === 'one-confirm') {
    const publish = client.oneConfirm!(queue);
    return measure((timed) =>
      inLanes(count, 1, async () => {
        const began = performance.now();
        await publish();
        timed(performance.now() - began);
      }),
    );
  }
  if (job.kind !== 'rpc') {
    const kind = job.kind as
      'publish' | 'confirm' | 'consume' | 'consumer' | 'consumeJson' | 'forward';
    return measure((timed) => client[kind]!(queue, count, timed));
  }
  const call = await callerOf(client, queue);
  return measure((timed) =>
    inLanes(count, job.window, async () => {
      const began = performance.now();
      await call();
      timed(performance.now() - began);
    }),
  );
}

async function callerOf(client: Client, queue: string) {
  if (job.json) {
    const [call, next] = [await client.rpcJson!(queue), orderSource(job)];
    return async () => checkOrder(await call(next().order), '');
  }
  const [call, body] = [await client.rpc!(queue), bodyOf(job)];
  return async () => checkBody(job, await call(body));
}

let client!: Client;
let sample = await measure(async () => (client = await open(job)));
for (const { queue, count } of job.rounds) sample = await round(client, queue, count);
// The broker passes acks on to a quorum queue in its own time, and a close drops those still waiting.
if (job.quorum && job.kind === 'consume') await new Promise((done) => setTimeout(done, 300));
await client.close();
writeSync(3, JSON.stringify(sample));
