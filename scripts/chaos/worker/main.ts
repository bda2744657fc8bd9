// One publisher or consumer, in a process of its own. An error that is neither the outcome of a
// publish nor asked for by a message ends it, and the coordinator counts that.
import { declarationOf, idleQueueOn } from '../workload.js';
import { job, pika, report } from './assignment.js';
import * as consumers from './consumers.js';
import { runConsumer } from './pika-consumer.js';
import { publishBlocking, publishPromises } from './publishers.js';

const settings = {
  // Lets a black hole be noticed in time.
  heartbeat: 1,
  recovery: { republish: job.republish },
};

const CONSUME = {
  events: consumers.consumeEvents,
  jobs: consumers.consumeJobs,
  tasks: consumers.consumeJobs,
  orders: runConsumer,
  invoices: runConsumer,
  payments: runConsumer,
};

/** The workers of `events` start before any fault and never again, so every node is up then. */
const declarations = [
  ...(job.queue === 'events' ? job.urls.map((_, node) => idleQueueOn(node)) : []),
  declarationOf(job.queue),
];

/** Without a listener this is a line on standard error, which here means a crash. */
const noteRetry = (): void => report({ type: 'recovery failed' });

function runBlocking(): void {
  const connection = new pika.BlockingConnection(job.urls, settings);
  connection.on('lost', consumers.noteLoss);
  connection.on('recovery_failed', noteRetry);
  const channel = connection.channel();
  for (const declaration of declarations) channel.queue_declare(declaration);
  (job.role === 'publisher' ? publishBlocking : consumers.consumeEventsBlocking)(channel);
  connection.close();
}

async function runPromises(): Promise<void> {
  await using connection = await pika.connect(job.urls, settings);
  connection.on('lost', consumers.noteLoss);
  connection.on('recovery_failed', noteRetry);
  const channel = await connection.channel();
  for (const declaration of declarations) await channel.queue_declare(declaration);
  // Even a binding that exists cannot be replayed without a majority.
  if (job.name === 'tasks') await channel.queue_bind(job.queue, 'amq.direct', job.queue);
  await (job.role === 'publisher' ? publishPromises : CONSUME[job.queue])(channel);
}

process.on('exit', consumers.flush);
try {
  if (job.api === 'blocking') runBlocking();
  else await runPromises();
} catch (error) {
  // A restarted consumer may meet the next fault with its first calls, and those may fail.
  const isStarting = job.restarts > 0 && !consumers.hasHadMessage;
  if (error instanceof consumers.Poisoned) report({ type: 'ending', reason: 'poison' });
  else if (isStarting && error instanceof pika.exceptions.AMQPError) {
    report({ type: 'ending', reason: 'failed start' });
  } else throw error;
}
