import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { describeBothApis } from '../../support/both-apis.js';
import { bodiesOf, QUICK } from '../../support/outage.js';
import { failureOf, useStage, vhost } from '../../support/stage.js';

const { exceptions } = pika;

const setup = useStage();

describeBothApis((api) => {
  test('after a reset the same objects work, and the events come in order', async () => {
    const { connection, channel, queue, events, cut, mend, collect, until, look } =
      await setup().outage(api);
    const received = await collect();
    await cut();
    expect([connection.is_open, channel.is_open, events.recovered]).toEqual([true, true, []]);
    await mend();
    expect((await look())?.consumer_count).toBeGreaterThan(0);
    await channel.basic_publish('', queue, 'after');
    await until(() => received.length === 1);
    expect(events.lost).toEqual([[expect.any(exceptions.StreamLostError)]]);
  });

  test('a silent link is noticed, and its exclusive consumer comes back', async () => {
    const { proxy, queue, events, collect, until, mend, feed } = await setup().outage(api, {
      heartbeat: 2,
    });
    const received = await collect(queue, { exclusive: true });
    proxy.black_hole();
    await until(() => events.lost.length > 0);
    await mend();
    await feed(queue, 'after');
    await until(() => received.length > 0);
    expect(events.lost[0]).toEqual([expect.any(exceptions.AMQPHeartbeatTimeout)]);
  });

  test('a forced close is mended', async () => {
    const { queue, events, collect, until, feed } = await setup().outage(api);
    const received = await collect();
    await vhost.close_connections();
    await until(() => events.recovered.length > 0);
    await feed(queue, 'after').catch(() => feed(queue, 'after'));
    await until(() => received.length > 0);
    expect(events.lost).toMatchObject([[{ reply_code: 320 }]]);
    expect(bodiesOf(received)[0]).toBe('after');
  });

  test('it moves through the host list', async () => {
    const proxies = [
      await setup().startProxy(),
      await setup().startProxy(),
      await setup().startProxy(),
    ] as const;
    const connection = await api.connect(
      proxies.map(({ url }) => url),
      { recovery: QUICK },
    );
    const channel = await connection.channel();
    proxies[0].refuse();
    proxies[1].refuse();
    proxies[0].reset();
    await channel.basic_qos({ prefetch_count: 1 });
    expect(proxies.map((proxy) => proxy.accepted_count)).toEqual([1, 0, 1]);
  });

  test('a call in an outage waits for its deadline, or for the recovery', async () => {
    const { channel, queue, proxy, cut } = await setup().outage(api);
    await cut();
    const error = await failureOf(() => channel.queue_purge(queue, { timeout: 0.1 }));
    expect(error).toBeInstanceOf(exceptions.CallTimeout);
    expect(error.message).toContain('the connection is down');
    proxy.restore();
    expect((await channel.queue_declare(queue, { passive: true })).method.queue).toBe(queue);
  });

  if (api.blocks) {
    test('outage_timeout limits a call that has no timeout', async () => {
      const { channel, queue, cut } = await setup().outage(api, {
        recovery: { ...QUICK, outage_timeout: 0.1 },
      });
      await cut();
      expect(await failureOf(() => channel.queue_purge(queue))).toBeInstanceOf(
        exceptions.CallTimeout,
      );
    });
  }

  test('a login that is now refused is tried for outage_timeout, and then ends the connection', async () => {
    const user = `${vhost.name}-${api.name}-revoked`;
    await vhost.add_user(user, 'first');
    const credentials = new pika.PlainCredentials(user, 'first');
    const { connection, proxy, events, cut, until } = await setup().outage(api, {
      credentials,
      recovery: { ...QUICK, outage_timeout: 0.5 },
    });
    await cut();
    await vhost.add_user(user, 'second');
    proxy.restore();
    const error = await failureOf(async () => {
      await until(() => events.closed.length > 0);
      await connection.channel();
    });
    expect(error.cause ?? error).toBeInstanceOf(exceptions.ProbableAuthenticationError);
    expect(connection.is_closed).toBe(true);
    expect(proxy.accepted_count).toBeGreaterThan(2);
  });

  test('a credentials function is asked on each attempt', async () => {
    const passwords = ['guest', 'stale', 'guest'];
    const credentials = () => new pika.PlainCredentials('guest', passwords.shift()!);
    const { proxy, events, until } = await setup().outage(api, { credentials });
    proxy.reset();
    await until(() => events.recovered.length > 0);
    expect([passwords, proxy.accepted_count]).toEqual([[], 3]);
  });

  test('a token is renewed on the open connection', async () => {
    let asked = 0;
    const credentials = () => {
      asked++;
      return new pika.PlainCredentials({ username: 'guest', password: 'guest', expires_in: 0.1 });
    };
    const { channel, queue, proxy, until } = await setup().outage(api, { credentials });
    await until(() => asked > 3);
    await channel.queue_purge(queue);
    expect(proxy.accepted_count).toBe(1);
  });
});
