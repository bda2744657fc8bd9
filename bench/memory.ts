// Shows that the heap stays flat under a long run of consuming, of retrying and of RPC.
//   npm run bench:memory [-- --scale 0.1]
// It starts a broker of its own, unless AMQP_URL names one. It exits with 1 if memory grows.
import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import * as pika from 'pika-ts';
import { startRabbitMQ } from 'pika-ts/testing';

const MESSAGES = 2_000_000;
const CONSUMER_MESSAGES = 1_000_000;
const CALLS = 200_000;
const LIMIT_MB = 5;
/** A run is cut into rounds, with a sample after each. One more comes first, to warm up. */
const ROUNDS = 20;
const BODY = Buffer.alloc(100);
/** Messages that may be published and not yet consumed, which keeps the broker's queue short. */
const BATCH = 5000;
const PREFETCH = 100;
const RETRY_DELAY_MS = 50;
const CALLS_IN_FLIGHT = 200;

/** Does `count` operations, and fails unless each ended as it should. */
type Round = (count: number) => Promise<void>;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

/** Live objects and buffers, in MB. */
async function memoryInUse(): Promise<number> {
  // Buffers are freed after the collection that finds them dead.
  for (let pass = 0; pass < 3; pass++) {
    collectGarbage();
    await nextTurn();
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / 1e6;
}

/** Prints how far memory rose above its level after the warm-up, and returns whether it was flat. */
async function measure(what: string, total: number, round: Round): Promise<boolean> {
  const count = Math.ceil(total / ROUNDS / 20) * 20;
  await round(count);
  const baseline = await memoryInUse();
  const samples: number[] = [];
  for (let done = 0; done < ROUNDS; done++) {
    await round(count);
    samples.push(await memoryInUse());
  }
  const growth = Math.max(...samples) - baseline;
  const isFlat = growth < LIMIT_MB;
  console.log(
    `${(count * ROUNDS).toLocaleString('en')} ${what}: ${baseline.toFixed(2)} MB after warm-up, ` +
      `${samples.at(-1)?.toFixed(2)} MB at the end, greatest growth ${growth.toFixed(2)} MB ` +
      `(${isFlat ? 'under' : 'OVER'} the limit of ${LIMIT_MB} MB)`,
  );
  return isFlat;
}

async function declareQueue(channel: pika.AsyncChannel): Promise<string> {
  const queue = `bench.memory.${randomUUID()}`;
  await channel.queue_declare({ queue, exclusive: true });
  return queue;
}

/** A callback and a `for await` loop share one queue. */
async function consuming(connection: pika.AsyncConnection): Promise<Round> {
  const [input, output] = [await connection.channel(), await connection.channel()];
  const queue = await declareQueue(input);
  let outstanding = 0;
  let caughtUp = (): void => undefined;
  function handle({ delivery_tag }: pika.spec.Basic.Deliver): void {
    input.basic_ack(delivery_tag);
    if (--outstanding === 0) caughtUp();
  }
  await input.basic_qos({ prefetch_count: PREFETCH });
  await input.basic_consume(queue, async (_, method) => handle(method));
  void (async () => {
    for await (const [method] of input.consume(queue)) handle(method);
  })();

  return async (count) => {
    for (let left = count; left > 0; left -= BATCH) {
      const length = (outstanding = Math.min(left, BATCH));
      await Promise.all([
        new Promise<void>((resolve) => (caughtUp = resolve)),
        ...Array.from({ length }, () => output.basic_publish('', queue, BODY)),
      ]);
    }
  };
}

/** Every tenth message fails: half of those pass on their retry, and half are parked. */
async function measureConsumer(connection: pika.AsyncConnection, total: number): Promise<boolean> {
  const channel = await connection.channel();
  const queue = await declareQueue(channel);
  const dead = `${queue}.dead`;
  const handler = async ({ data, attempt, signal }: pika.ConsumerMessage): Promise<void> => {
    signal.throwIfAborted();
    const index = data as number;
    if (index % (attempt === 1 ? 10 : 20) === 0) throw new Error(`Message ${index} failed`);
  };
  const consumer = await pika.Consumer.start(connection, queue, handler, {
    concurrency: PREFETCH,
    retry: { attempts: 2, initial_delay: RETRY_DELAY_MS / 1000 },
    on_error: () => undefined,
  });

  let sent = 0;
  async function waitUntilUnfinished(atMost: number): Promise<void> {
    const deadline = performance.now() + 120_000;
    for (;;) {
      const { acked, parked } = consumer.stats();
      if (sent - acked - parked <= atMost) return;
      if (performance.now() > deadline) throw new Error('The Consumer has stalled');
      await sleep(10);
    }
  }

  try {
    return await measure('messages through a Consumer, a tenth failed', total, async (count) => {
      const parkedBefore = consumer.stats().parked;
      for (let left = count; left > 0; left -= BATCH) {
        const length = Math.min(left, BATCH);
        await Promise.all(
          Array.from({ length }, () => channel.basic_publish('', queue, String(sent++))),
        );
        await waitUntilUnfinished(BATCH);
      }
      await waitUntilUnfinished(0);
      const { acked, retried, parked } = consumer.stats();
      const { message_count } = (await channel.queue_purge(dead)).method;
      const isAccountedFor =
        acked + parked === sent &&
        retried === sent / 10 &&
        parked === sent / 20 &&
        message_count === parked - parkedBefore;
      if (!isAccountedFor) {
        const counts = JSON.stringify({ sent, acked, retried, parked, purged: message_count });
        throw new Error(`The Consumer's counts do not add up: ${counts}`);
      }
    });
  } finally {
    await consumer.close();
    await channel.queue_delete(dead);
    await channel.queue_delete(`${queue}.retry.${RETRY_DELAY_MS}ms`);
  }
}

/** Every tenth call times out: half of those are never answered, and half too late. */
async function calling(connection: pika.AsyncConnection): Promise<Round> {
  const channel = await connection.channel();
  const [served, unserved] = [await declareQueue(channel), await declareQueue(channel)];
  const timeouts = new Map<string, Promise<unknown>>();
  const handler = async (body: Buffer): Promise<Buffer> => {
    await timeouts.get(body.toString());
    return body;
  };
  await pika.RpcServer.start(connection, served, handler, { concurrency: CALLS_IN_FLIGHT });
  const client = new pika.RpcClient(connection);
  const { signal } = new AbortController();

  async function call(index: number): Promise<void> {
    const body = String(index);
    if (index % 10 !== 0) {
      const reply = await client.call(served, body, { signal });
      if (reply.body.toString() !== body) throw new Error(`Call ${body} got another's reply`);
      return;
    }
    const outcome = client
      .call(index % 20 === 0 ? unserved : served, body, { signal, timeout: 0.05 })
      .catch((error: unknown) => error);
    timeouts.set(body, outcome);
    if (!((await outcome) instanceof pika.exceptions.RpcTimeout)) {
      throw new Error(`Call ${body} did not time out`, { cause: await outcome });
    }
    timeouts.delete(body);
  }

  return async (count) => {
    let next = 0;
    const caller = async (): Promise<void> => {
      while (next < count) await call(next++);
    };
    await Promise.all(Array.from({ length: CALLS_IN_FLIGHT }, caller));
  };
}

const { values } = parseArgs({ options: { scale: { type: 'string', default: '1' } } });
const scale = Number(values.scale);
if (!(scale > 0 && scale < Infinity)) {
  throw new RangeError(`--scale takes a share of the full run, such as 0.1, not '${values.scale}'`);
}

await using broker = process.env['AMQP_URL'] ? null : await startRabbitMQ();
await using connection = await pika.connect(broker?.url ?? process.env['AMQP_URL']);
const results = [
  await measure('messages consumed', MESSAGES * scale, await consuming(connection)),
  await measureConsumer(connection, CONSUMER_MESSAGES * scale),
  await measure('RPC calls, a tenth timed out', CALLS * scale, await calling(connection)),
];
if (results.includes(false)) process.exitCode = 1;
