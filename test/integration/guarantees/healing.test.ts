// A consumer ends only for what cannot heal, and then loudly.
import { setTimeout as delay } from 'node:timers/promises';
import { exceptions, PlainCredentials } from 'pika-ts';
import { describe, expect, test } from 'vitest';
import { Api, describeBothApis } from '../../support/both-apis.js';
import { broker } from '../../support/broker.js';
import {
  causesOf,
  consumeInto,
  consumerFailure,
  FROM_FIRST,
  newUser,
  STREAM,
} from '../../support/guarantees.js';
import { ALWAYS_CANCELLED, QUICK } from '../../support/outage.js';
import { failureOf, uniqueName, useStage, vhost } from '../../support/stage.js';

const setup = useStage();

describeBothApis((api) => {
  describe("a binding to another connection's exchange, which is missing after a loss,", () => {
    async function unbound() {
      const rig = await setup().outage(api);
      const { channel, queue, outside, events, cut, mend, until } = rig;
      const exchange = uniqueName();
      const declare = () => outside.exchange_declare(exchange, 'fanout');
      await declare();
      await channel.queue_bind(queue, exchange, '');
      const bodies = await consumeInto(channel, queue);
      await cut();
      await outside.exchange_delete(exchange);
      await mend();
      await until(() => events.recovery_failed.length >= 3 || channel.consumer_tags.length === 0);
      expect(channel.consumer_tags).toHaveLength(1);
      return { ...rig, exchange, declare, bodies };
    }

    test('holds nothing up, and is made when the exchange is back', async () => {
      const { channel, queue, exchange, events, bodies, declare, bounce, until } = await unbound();
      for (const [error] of events.recovery_failed) expect(error.message).toContain(exchange);
      await channel.basic_publish('', queue, 'direct');
      await until(() => bodies.includes('direct'));
      await bounce();
      await declare();
      await until(async () => {
        await channel.basic_publish(exchange, '', 'routed');
        return bodies.includes('routed');
      });
    });

    test.for(['unbinds', 'deletes the queue'])('is given up when the program %s', async (how) => {
      const { channel, queue, exchange, outside, declare, until } = await unbound();
      await channel.stop_consuming();
      if (how === 'unbinds') await channel.queue_unbind(queue, exchange, '');
      else await channel.queue_delete(queue);
      await outside.queue_declare(queue, { durable: true });
      await declare();
      const severalTries = Date.now() + 3000 * QUICK.max_delay;
      await until(() => Date.now() > severalTries);
      const error = await failureOf(() =>
        outside.basic_publish(exchange, '', '', { mandatory: true }),
      );
      expect(error).toBeInstanceOf(exceptions.UnroutableError);
    });
  });

  describe("a consumer of another connection's queue, which is missing after a loss,", () => {
    async function queueless(outage_timeout: number) {
      const rig = await setup().outage(api, { recovery: { ...QUICK, outage_timeout } });
      const queue = uniqueName();
      await rig.outside.queue_declare(queue, { durable: true });
      const bodies = await consumeInto(rig.channel, queue);
      await rig.cut();
      await rig.outside.queue_delete(queue);
      rig.proxy.restore();
      return { ...rig, queue, bodies };
    }

    test('waits for it', async () => {
      const { queue, outside, events, bodies, feed, until } = await queueless(60);
      await until(() => events.recovered.length === 1 && events.recovery_failed.length >= 2);
      await outside.queue_declare(queue, { durable: true });
      await feed(queue, 'back');
      await until(() => bodies.includes('back'));
    });

    test('ends with the 404 at outage_timeout', async () => {
      const { connection, channel } = await queueless(1);
      const error = await consumerFailure(channel);
      expect(causesOf(error)).toContainEqual(expect.objectContaining({ reply_code: 404 }));
      expect([channel.consumer_tags, connection.is_open]).toEqual([[], true]);
    });
  });

  describe('a login that is refused during recovery', () => {
    async function refused(outage_timeout: number) {
      const user = await newUser();
      const rig = await setup().outage(api, { recovery: { ...QUICK, outage_timeout } }, user.url);
      const bodies = await consumeInto(rig.channel, rig.queue);
      await user.refuse();
      await rig.cut();
      return { ...rig, user, bodies };
    }

    test('is tried again, and is the cause of the timeouts meanwhile', async () => {
      const { connection, channel, queue, proxy, user, bodies, feed, until } = await refused(60);
      const before = proxy.accepted_count;
      proxy.restore();
      await until(() => proxy.accepted_count > before + 4 || connection.is_closed);
      const call = await failureOf(() => channel.queue_purge(queue, { timeout: 0.05 }));
      expect(call).toBeInstanceOf(exceptions.CallTimeout);
      expect(call.cause).toBeInstanceOf(exceptions.ProbableAuthenticationError);
      const publish = await failureOf(() =>
        channel.basic_publish('', queue, '', { timeout: 0.05 }),
      );
      expect(publish).toBeInstanceOf(exceptions.PublishNotSent);
      expect(causesOf(publish)).toContainEqual(expect.any(exceptions.ProbableAuthenticationError));

      await user.accept();
      await feed(queue, 'back');
      await until(() => bodies.includes('back'));
    });

    test('is tried for outage_timeout from the first refusal, and then ends the consumer', async () => {
      const { connection, channel, proxy } = await refused(0.5);
      // An outage of this length does not use up the time for refusals.
      await delay(600);
      const restoredAt = performance.now();
      proxy.restore();
      const error = await consumerFailure(channel);
      expect(performance.now() - restoredAt).toBeGreaterThanOrEqual(500);
      expect(causesOf(error)).toContainEqual(expect.any(exceptions.ProbableAuthenticationError));
      expect(connection.is_closed).toBe(true);
    });
  });

  test('a stream consumer waits for a replica that is starting', async () => {
    const { wire, channel, outside, events, feed, until } = await setup().wiretap(api);
    const stream = uniqueName();
    await outside.queue_declare(stream, { durable: true, arguments: STREAM });
    await channel.basic_qos({ prefetch_count: 10 });
    const bodies = await consumeInto(channel, stream, { arguments: FROM_FIRST });
    await feed(stream, 'before');
    await until(() => bodies.length === 1);
    const text = `PRECONDITION_FAILED - stream queue '${stream}' in vhost '/' does not have a running replica on the local node`;
    await wire.refuse('Basic.Consume', 406, text, 5);
    await wire.reset();
    await feed(stream, 'meanwhile');
    await until(() => bodies.length === 2 || channel.consumer_tags.length === 0);
    expect(bodies).toEqual(['before', 'meanwhile']);
    expect(events.recovery_failed.map(([error]) => error.reply_text)).toEqual(Array(5).fill(text));
  });

  test('a consumer that the broker cancels comes back with every channel number in use', async () => {
    const rig = await setup().outage(api, { channel_max: 1 });
    const { channel, queue, proxy, outside, feed, until } = rig;
    const bodies = await consumeInto(channel, queue, ALWAYS_CANCELLED);
    proxy.black_hole();
    await outside.queue_delete(queue);
    await outside.queue_declare(queue, { durable: true });
    proxy.restore();
    await feed(queue, 'back');
    await until(() => bodies.includes('back'));
  });

  test('a consumer whose permission is gone ends with the 403', async () => {
    const user = await newUser();
    const { channel, queue, proxy, cut } = await setup().outage(api, {}, user.url);
    await consumeInto(channel, queue);
    await cut();
    await vhost.add_user(user.name, 'right', { read: '^$' });
    proxy.restore();
    expect((await consumerFailure(channel)).reply_code).toBe(403);
  });

  test('an auto-delete queue comes back only if it was not used up', async () => {
    const { channel, outside, bounce, look, until } = await setup().outage(api);
    const [usedUp, bound, ours] = [uniqueName(), uniqueName(), uniqueName()];
    for (const queue of [usedUp, bound, ours]) {
      await channel.queue_declare(queue, { durable: queue === usedUp, auto_delete: true });
    }
    await channel.queue_bind(bound, 'amq.fanout');
    const bodies = await consumeInto(channel, ours);
    for (const queue of [usedUp, bound]) {
      await outside.basic_cancel(await outside.basic_consume(queue, () => {}));
      await until(async () => (await look(queue)) === null);
    }
    await bounce();
    await until(async () => {
      await channel.basic_publish('', ours, 'back');
      return bodies.length > 0;
    });
    expect([await look(usedUp), await look(bound)]).toEqual([null, null]);
  });

  test('an auto-delete queue that went before its first use is there when it is needed', async () => {
    const { channel, outside, cut, mend, until } = await setup().outage(api);
    const queue = uniqueName();
    await channel.queue_declare(queue, { auto_delete: true });
    await channel.queue_bind(queue, 'amq.direct', queue);
    await cut();
    await outside.queue_delete(queue);
    await mend();
    const bodies = await consumeInto(channel, queue);
    await outside.basic_publish('amq.direct', queue, 'routed');
    await until(() => bodies.includes('routed'));
  });

  test('a connect tries every entry of its list, however the earlier ones fail', async () => {
    const [closed, silent] = [await setup().startProxy(), await setup().startProxy()];
    closed.refuse();
    silent.black_hole();
    const changed = (parts: object) => Object.assign(new URL(vhost.url), parts).href;
    const connection = await api.connect([
      changed({ password: 'wrong' }),
      changed({ pathname: '/missing' }),
      closed.url,
      `${silent.url}?stack_timeout=2`,
      vhost.url,
    ]);
    expect(connection.is_open).toBe(true);
    await expect.poll(() => silent.accepted_count).toBe(1);
  });
});

test("a user's channel limit that is met during recovery ends no channel", async () => {
  const user = await newUser();
  const rigs = [];
  for (const name of ['blocking', 'promise'] as const) {
    const rig = await setup().outage(new Api(name), {}, user.url);
    rigs.push({ ...rig, bodies: await consumeInto(rig.channel, rig.queue) });
  }
  // The two observers' channels alone use this limit up.
  await broker.ctl('set_user_limits', user.name, '{"max-channels": 2}');
  for (const { proxy, connection, channel, cut, until } of rigs) {
    await cut();
    const before = proxy.accepted_count;
    proxy.restore();
    await until(() => proxy.accepted_count > before + 4 || channel.consumer_tags.length === 0);
    expect([connection.is_open, channel.consumer_tags.length]).toEqual([true, 1]);
  }
  for (const { observer } of rigs) await observer.close();
  const outside = await (await new Api('promise').connect()).channel();
  for (const { channel, queue, bodies, cut, mend, until } of rigs) {
    await channel.basic_publish('', queue, 'back');
    await until(() => bodies.includes('back'));
    // The declaration is still on record.
    await cut();
    await outside.queue_delete(queue);
    await mend();
    await outside.queue_declare(queue, { passive: true });
  }
});

test("a connect's timeout has the last attempt's failure as its cause", async () => {
  const credentials = new PlainCredentials('guest', 'wrong');
  const keywords = { credentials, connection_attempts: 2, retry_delay: 600 };
  let error;
  // The refusal has to come within the timeout, and a busy broker takes longer.
  for (let timeout = 1; timeout < 60 && !error?.cause; timeout *= 2) {
    error = await failureOf(() => new Api('promise').connect(vhost.url, { ...keywords, timeout }));
    expect(error).toBeInstanceOf(exceptions.CallTimeout);
  }
  expect(error.cause).toBeInstanceOf(exceptions.ProbableAuthenticationError);
});
