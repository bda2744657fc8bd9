// Consumer on a broker that has policies and limits, or cannot give what a failure needs.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import * as pika from 'pika-ts';
import { describe, expect, test, type TestContext } from 'vitest';
import { broker, freshVhost } from '../../support/broker.js';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { numbered, uniqueName, until, useStage, vhost, type Stage } from '../../support/stage.js';
import { bodiesIn, consume, fail, quickly, QUORUM } from './support.js';

const setup = useStage();
const failOnce = ({ attempt }: pika.ConsumerMessage) => attempt > 1 || fail();

async function exists(stage: Stage, queue: string) {
  const channel = await (await stage.side()).connection.channel();
  const found = await channel.queue_declare({ queue, passive: true }).then(
    () => true,
    (error) => (expect(error.reply_code).toBe(404), false),
  );
  if (found) await channel.close();
  return found;
}

/** Set the limits once the consumers run: the broker counts a start's closed channels for a moment longer. */
async function userToLimit(limits: object) {
  const url = Object.assign(new URL(vhost.url), { username: uniqueName(), password: 'p' });
  await vhost.add_user(url.username, 'p');
  const limit = () => broker.ctl('set_user_limits', url.username, JSON.stringify(limits));
  return { url: url.href, limit };
}

describe.concurrent('policies', () => {
  test('a holding queue that is in use does not expire', async (t) => {
    const stage = setup(t);
    const [queue, unused] = ['expiring', 'expiring.unused'];
    await broker.ctl('set_policy', '-p', vhost.name, queue, '^expiring\\.', '{"expires":8000}');
    const calls: number[] = [];
    const handler = (message: pika.ConsumerMessage) => (
      calls.push(performance.now()),
      failOnce(message)
    );
    const { counted, outcomes } = await consume(t, await stage.connect(), queue, handler, {
      retry: { initial_delay: 0.5 },
    });
    await stage.fill(queue, 1);
    await counted({ retried: 1 });
    // This one is younger than the holding queue, so its end shows that the policy has had its time.
    await (await stage.side()).queue_declare({ queue: unused, durable: true, arguments: QUORUM });
    let sent = 1;
    for (; await exists(stage, unused); sent++) {
      await stage.fill(queue, 1);
      await sleep(100);
    }
    const gaps = calls.map((at, index) => (calls[index + 1] ?? performance.now()) - at);
    t.skip(Math.max(...gaps) > 6000, 'A stall has left the queue unused');
    await counted({ acked: sent });
    expect(outcomes()).not.toContain('lost');
  });

  test('a holding queue that is deleted with a copy in it is reported', async (t) => {
    const stage = setup(t);
    const check = async (initial_delay: number, later: string[]): Promise<void> => {
      const [queue, connection] = [await stage.queue(['first']), await stage.connect()];
      const earliestDue = performance.now() + initial_delay * 1000;
      const { counted, failures, outcomes } = await consume(t, connection, queue, failOnce, {
        retry: { initial_delay },
      });
      await counted({ retried: 1 });
      const holding = `${queue}.retry.${initial_delay * 1000}ms`;
      await (await stage.side()).queue_delete(holding);
      // On a busy broker, the copy may have left by now.
      if (performance.now() > earliestDue) return check(initial_delay * 2, later);
      await stage.fill(queue, later);
      await until(() => outcomes().includes('lost'));
      const { error, message } = failures.find(({ outcome }) => outcome === 'lost')!;
      expect([error.message, `${message.body}`]).toEqual([
        expect.stringContaining(holding),
        'first',
      ]);
      await counted({ retried: 1 + later.length });
    };
    // The next copy finds it out, or else the look when the first is due.
    await Promise.all([check(600, ['second']), check(8, [])]);
  });

  test("the manual's policy keeps parked messages from another policy", async (t) => {
    const [stage, { name, url }] = [setup(t), await freshVhost(t)];
    const docs = new URL('../../../docs/', import.meta.url);
    const manual = readdirSync(docs, { recursive: true, encoding: 'utf8' })
      .filter((page) => page.endsWith('.md'))
      .map((page) => readFileSync(new URL(page, docs), 'utf8').replaceAll('\\\n', ''));
    const command = /^rabbitmqctl set_policy (pika-ts .*)$/m.exec(manual.join('\n'))![1]!;
    const words = command.split(/ +/).map((word) => word.replaceAll("'", ''));
    const { connection, channel } = await stage.open({}, url);
    const parkFive = async (queue: string) => {
      const { counted } = await consume(t, connection, queue, () => fail(), { retry: quickly(2) });
      for (const body of numbered(5)) {
        await channel.basic_publish('', queue, body);
        await counted({ parked: Number(body) + 1 });
      }
      return (await channel.basic_get(`${queue}.dead`, true))[2]?.toString();
    };
    await broker.ctl('set_policy', '-p', name, 'short', '.*', '{"max-length":2}');
    expect(await parkFive('exposed')).toBe('3');
    await broker.ctl('set_policy', '-p', name, ...words);
    expect(await parkFive('exempt')).toBe('0');
  });
});

describe.concurrent('limits', () => {
  /** Each consumer retries one message and parks another, and the connection is never lost. */
  async function failEverywhere(
    t: TestContext,
    connection: pika.AsyncConnection,
    limit?: () => Promise<unknown>,
  ) {
    const stage = setup(t);
    const all = [];
    const handler = (message: pika.ConsumerMessage) =>
      `${message.body}` === 'once' ? failOnce(message) : fail();
    for (let index = 0; index < 2; index++) {
      const queue = await stage.queue();
      all.push({ queue, ...(await consume(t, connection, queue, handler, { retry: quickly(2) })) });
    }
    await limit?.();
    for (const { queue } of all) await stage.fill(queue, ['once', 'always']);
    for (const { queue, counted, outcomes } of all) {
      await counted({ acked: 1, parked: 1 });
      expect(outcomes()).toEqual(['retried', 'retried', 'parked']);
      expect(await bodiesIn(stage, `${queue}.dead`)).toEqual(['always']);
    }
    expect(connection.stats().recoveries).toBe(0);
  }

  test.for([{ 'max-channels': 3 }, { 'max-channels': 2 }, { 'max-connections': 1 }])(
    'two consumers retry and park under %o',
    async (limits, t) => {
      const { url, limit } = await userToLimit(limits);
      await failEverywhere(t, await setup(t).connect({}, url), limit);
    },
  );

  test('three consumers recover from a loss under a limit of four channels', async (t) => {
    const stage = setup(t);
    const { url, limit } = await userToLimit({ 'max-channels': 4 });
    const proxy = await stage.startProxy(url);
    const connection = await stage.connect({}, proxy.url);
    const all = [];
    for (const queue of [await stage.queue(), await stage.queue(), await stage.queue()]) {
      all.push({
        queue,
        ...(await consume(t, connection, queue, failOnce, { retry: quickly(2) })),
      });
    }
    await limit();
    proxy.reset();
    await until(() => connection.stats().recoveries > 0);
    for (const { queue, counted } of all) {
      await stage.fill(queue, 1);
      await counted({ acked: 1 });
    }
  });

  test('consumers that use up channel_max retry and park', async (t) =>
    failEverywhere(t, await setup(t).connect({ channel_max: 2 })));
});

describe.concurrent('without a holding queue', () => {
  test('one that nacks: the message is retried in place, and then parked', async (t) => {
    const stage = setup(t);
    const [queue, side] = [await stage.queue(['bad']), await stage.side()];
    const full = { 'x-max-length': 0, 'x-overflow': 'reject-publish' };
    await side.queue_declare({ queue: `${queue}.retry.10ms`, durable: true, arguments: full });
    const attempts: number[] = [];
    const handler = ({ attempt }: pika.ConsumerMessage) => (attempts.push(attempt), fail());
    const { counted, failures } = await consume(t, await stage.connect(), queue, handler, {
      retry: quickly(3),
    });
    await counted({ retried: 2, parked: 1 });
    expect(attempts).toEqual([1, 2, 3]);
    expect(failures[0]).toMatchObject({ outcome: 'kept', error: { cause: { name: 'NackError' } } });

    // So is one whose schema throws.
    const [other, schemaCalls] = [await stage.queue(['1']), [] as unknown[]];
    await side.queue_declare({ queue: `${other}.retry.10ms`, durable: true, arguments: full });
    const validate = (value: unknown) => (schemaCalls.push(value) > 1 ? { value } : fail());
    const checked = await consume(t, await stage.connect(), other, () => {}, {
      retry: quickly(3),
      schema: { '~standard': { version: 1, vendor: 'test', validate } },
    });
    await checked.counted({ retried: 1, acked: 1 });
  });

  test('a declaration that is never answered costs neither the connection nor the retries', async (t) => {
    const stage = setup(t);
    const [queue, wire] = [await stage.queue(2), await startFrameProxy(stage.url, t)];
    await wire.stallQueue(`${queue}.retry.10ms`);
    const connection = await stage.connect({ recovery: true }, wire.url);
    const { counted } = await consume(t, connection, queue, failOnce, { retry: quickly(2) });
    await counted({ retried: 2, acked: 2 });
    expect([connection.stats().recoveries, await wire.sent('Basic.Publish')]).toEqual([0, []]);
  });
});

describe.concurrent('a temporary queue', () => {
  test.for([{ exclusive: true }, { auto_delete: true }, { arguments: { 'x-expires': 600_000 } }])(
    'retries in place, and leaves only what it parked (%o)',
    async (declaration, t) => {
      const [stage, queue] = [setup(t), uniqueName()];
      const { connection, channel } = await stage.open();
      await channel.queue_declare({ queue, durable: !declaration.exclusive, ...declaration });
      const handler = (message: pika.ConsumerMessage) =>
        `${message.body}` === 'once' ? failOnce(message) : fail();
      const { counted } = await consume(t, connection, queue, handler, { retry: quickly(2) });
      await stage.fill(queue, ['once']);
      await counted({ retried: 1, acked: 1 });
      expect(await exists(stage, `${queue}.dead`)).toBe(false);
      await stage.fill(queue, ['always']);
      await counted({ parked: 1 });
      expect(await exists(stage, `${queue}.retry.10ms`)).toBe(false);
      expect(await bodiesIn(stage, `${queue}.dead`)).toEqual(['always']);
    },
  );
});

describe.concurrent('the default attempts', () => {
  const FULL = { 'x-max-length': 0, 'x-overflow': 'reject-publish' };

  test.for([
    ['through holding queues', {}, null, 12],
    ['where order matters', { exclusive: true }, null, 5],
    ['if the holding queue refuses', {}, FULL, 5],
    ['in place, if given', { exclusive: true, retry: quickly(7) }, null, 7],
  ] as const)('%s', async ([, keywords, holding, attempts], t) => {
    const stage = setup(t);
    const [queue, side] = [await stage.queue(1), await stage.side()];
    if (holding)
      await side.queue_declare(`${queue}.retry.10ms`, { durable: true, arguments: holding });
    const { counted, failures } = await consume(t, await stage.connect(), queue, () => fail(), {
      retry: { max_delay: 0.01 },
      ...keywords,
    });
    await counted({ retried: attempts - 1, parked: 1 });
    expect(failures.at(-1)!.message.attempt).toBe(attempts);
  });
});

describe.concurrent("the owner's queue", () => {
  test.for([{}, { exclusive: true }])('is not replaced by a resume (%o)', async (keywords, t) => {
    const stage = setup(t);
    const [queue, side] = [await stage.queue(1), await stage.side()];
    const { consumer, counted } = await consume(
      t,
      await stage.connect(),
      queue,
      () => {},
      keywords,
    );
    await counted({ acked: 1 });
    await consumer.pause();
    await stage.reaches(queue, { consumers: 0 });
    await side.queue_delete(queue);
    await expect(consumer.resume()).rejects.toMatchObject({ reply_code: 404 });
    expect([consumer.state, await exists(stage, queue)]).toEqual(['paused', false]);
    await side.queue_declare({ queue, durable: true, arguments: QUORUM });
    await consumer.resume();
    await stage.fill(queue, 1);
    await counted({ acked: 2 });
  });

  test('is replaced after an outage only with a warning', async (t) => {
    const stage = setup(t);
    const [queue, warnings] = [await stage.queue(0, QUORUM), [] as unknown[]];
    const note = (warning: Error & { code?: string }) =>
      warning.message.includes(queue) && warnings.push(warning.code);
    process.on('warning', note);
    t.onTestFinished(() => void process.off('warning', note));
    const { connection, proxy } = await stage.openThroughProxy();
    const { counted } = await consume(t, connection, queue, () => {});
    proxy.refuse();
    proxy.reset();
    await until(() => connection.state === 'recovering');
    await (await stage.side()).queue_delete(queue);
    proxy.restore();
    await until(() => warnings.includes('PIKA_QUEUE_REPLACED'));
    await stage.fill(queue, 1);
    await counted({ acked: 1 });
  });
});
