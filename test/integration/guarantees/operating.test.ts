// What a service sees of its connection: state, counts and events, and connecting in the background.
import { once } from 'node:events';
import { connect, exceptions, type ConnectKeywords } from 'pika-ts';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Api, countOf, describeBothApis, takeAll, takeOne } from '../../support/both-apis.js';
import { causesOf } from '../../support/guarantees.js';
import { QUICK } from '../../support/outage.js';
import { failureOf, numbered, uniqueName, until, useStage, vhost } from '../../support/stage.js';

const setup = useStage();

describeBothApis((api) => {
  test('state follows the connection, and is current in each listener', async () => {
    const { connection, bounce, until } = await setup().outage(api);
    const states = [`${connection.state} at first`];
    for (const event of ['lost', 'recovered', 'closed'] as const) {
      connection.on(event, () => void states.push(`${connection.state} when ${event}`));
    }
    await bounce();
    await until(() => states.length === 3);
    await connection.close();
    await expect
      .poll(() => states)
      .toEqual([
        'open at first',
        'recovering when lost',
        'open when recovered',
        'closed when closed',
      ]);
  });

  test('stats() counts messages, through a recovery', async () => {
    const { connection, channel, queue, bounce, collect, until } = await setup().outage(api);
    const zero = { published: 0, confirmed: 0, delivered: 0, acked: 0, recoveries: 0 };
    const first = connection.stats();
    for (const body of numbered(5)) await channel.basic_publish('', queue, body);
    channel.basic_ack((await takeOne(channel, queue, false)).method.delivery_tag);
    await countOf(channel, queue);
    await bounce();
    await channel.basic_qos({ prefetch_count: 10 });
    const received = await collect();
    await until(() => received.length === 4);
    channel.basic_ack(received[2]!.tag, true);
    channel.basic_reject(received[3]!.tag, false);
    await countOf(channel, queue);
    expect(first).toEqual({ ...zero, in_flight: 0, last_error: null });
    expect(connection.stats()).toEqual({
      published: 5,
      confirmed: 5,
      delivered: 5,
      acked: 4,
      recoveries: 1,
      in_flight: 0,
      last_error: expect.any(exceptions.AMQPConnectionError),
    });
  });

  test('stats() does not count a refused publish as confirmed, or as in flight', async () => {
    const { connection, channel } = await setup().outage(api);
    const full = uniqueName();
    const table = { 'x-max-length': 0, 'x-overflow': 'reject-publish' };
    await channel.queue_declare(full, { durable: true, arguments: table });
    const error = await failureOf(() => channel.basic_publish('', full, ''));
    expect(error).toBeInstanceOf(exceptions.NackError);
    await failureOf(() => channel.basic_publish('missing', '', ''));
    await failureOf(() => channel.basic_publish('', 'k'.repeat(256), ''));
    expect(connection.stats()).toMatchObject({ published: 2, confirmed: 0, in_flight: 0 });
  });

  test('a listener from once() is called once, and off() removes it', async () => {
    const { connection, bounce } = await setup().outage(api);
    const heard: string[] = [];
    const removed = () => void heard.push('removed');
    expect(connection.once('lost', (error) => void heard.push(error.name))).toBe(connection);
    connection.once('lost', removed).off('lost', removed);
    await bounce();
    await bounce();
    expect(heard).toEqual(['StreamLostError']);
  });

  test('connect_failed has the error of each attempt, and the seconds until the next', async () => {
    const { connection, cut, mend, until } = await setup().outage(api);
    const failures: [Error, number | null][] = [];
    connection.on('connect_failed', (...failure) => void failures.push(failure));
    await cut();
    await until(() => failures.length >= 3);
    await mend();
    for (const [error, seconds] of failures) {
      expect(error.message).toContain('ECONNREFUSED');
      expect(seconds).toBeGreaterThan(0);
      expect(seconds).toBeLessThanOrEqual(QUICK.max_delay);
    }
  });

  describe('json', () => {
    const order = { id: 7, items: ['käse', null] };

    test('is sent as persistent application/json', async () => {
      const { channel, queue } = await api.open();
      for (const json of [order, null, false, 0, '']) {
        await channel.basic_publish({ exchange: '', routing_key: queue, json });
        const { properties, body } = await takeOne(channel, queue);
        expect(`${body}`).toBe(JSON.stringify(json));
        expect(properties).toMatchObject({ content_type: 'application/json', delivery_mode: 2 });
      }
    });

    test('yields to the properties that are given, and leaves their object alone', async () => {
      const { channel, queue } = await api.open();
      const given = [{ content_type: 'application/ld+json', delivery_mode: 1 }, { type: 'order' }];
      for (const properties of given) {
        const before = { ...properties };
        await channel.basic_publish('', queue, { json: order, properties });
        expect(properties).toEqual(before);
        expect((await takeOne(channel, queue)).properties).toMatchObject({
          content_type: 'application/json',
          delivery_mode: 2,
          ...properties,
        });
      }
    });

    test('that has no JSON text, or comes with a body, fails that call alone', async () => {
      const { channel, queue } = await api.open();
      const cycle: Record<string, unknown> = {};
      cycle.self = cycle;
      const values = [
        { id: Promise.resolve() },
        cycle,
        () => {},
        Symbol(),
        undefined,
        { toJSON: () => undefined },
      ];
      for (const keywords of [...values.map((json) => ({ json })), { json: 1, body: '1' }]) {
        const error = await failureOf(() =>
          channel.basic_publish({ exchange: '', routing_key: queue, ...keywords }),
        );
        expect(error).toBeInstanceOf(TypeError);
      }
      expect(await countOf(channel, queue)).toBe(0);
    });
  });
});

describe('in the promise API', () => {
  const api = new Api('promise');

  async function inBackground(url: string, keywords: ConnectKeywords = {}) {
    const connection = await connect(url, { background: true, recovery: QUICK, ...keywords });
    onTestFinished(() => connection.close().catch(() => {}));
    return connection;
  }

  test('events.once() waits for an event, and can be aborted', async () => {
    const { connection, proxy } = await setup().outage(api);
    const [lost, recovered] = [once(connection, 'lost'), once(connection, 'recovered')];
    proxy.reset();
    expect([await lost, await recovered]).toEqual([[expect.any(exceptions.StreamLostError)], []]);
    const error = await failureOf(() =>
      once(connection, 'lost', { signal: AbortSignal.timeout(1) }),
    );
    expect(error.name).toBe('AbortError');
  });

  test('stats() has the publishes that await a confirm as in flight', async () => {
    const { connection, channel, queue, proxy } = await setup().outage(api);
    await channel.basic_publish('', queue, '');
    proxy.black_hole();
    const publishes = numbered(3).map((body) => channel.basic_publish('', queue, body));
    expect(connection.stats()).toMatchObject({ published: 4, confirmed: 1, in_flight: 3 });
    proxy.restore();
    await Promise.all(publishes);
    expect(connection.stats()).toMatchObject({ published: 4, confirmed: 4, in_flight: 0 });
  });

  test('a background connection is there before its broker, and calls wait for it', async () => {
    const proxy = await setup().startProxy();
    proxy.refuse();
    const connection = await inBackground(proxy.url);
    const events: string[] = [];
    for (const event of ['connect_failed', 'lost', 'recovered'] as const) {
      connection.on(event, () => void events.push(event));
    }
    const queue = uniqueName();
    const work = connection.channel().then(async (channel) => {
      await channel.queue_declare(queue, { durable: true });
      await channel.basic_publish('', queue, 'early');
      return takeAll(channel, queue);
    });
    await until(() => events.length >= 3);
    expect(connection.state).toBe('connecting');
    expect(connection.stats().last_error?.message).toContain('ECONNREFUSED');
    const error = await failureOf(() => connection.channel({ timeout: 0.01 }));
    expect(error).toBeInstanceOf(exceptions.CallTimeout);
    expect(error.cause.message).toContain('ECONNREFUSED');

    proxy.restore();
    expect(await work).toEqual(['early']);
    expect([connection.state, connection.stats().recoveries]).toEqual(['open', 0]);
    expect(events).not.toContain('lost');
  });

  test.for(['close', 'drain'] as const)('%s() ends a background connect', async (end) => {
    const proxy = await setup().startProxy();
    proxy.refuse();
    const connection = await inBackground(proxy.url);
    await once(connection, 'connect_failed');
    const closed = once(connection, 'closed');
    await connection[end]();
    expect([await closed, connection.state]).toEqual([[null], 'closed']);
  });

  test('a background connect gives up on a refused login, and tells the waiting call', async () => {
    const url = Object.assign(new URL(vhost.url), { password: 'wrong' }).href;
    const connection = await inBackground(url, { recovery: { ...QUICK, outage_timeout: 0.2 } });
    const delays: (number | null)[] = [];
    connection.on('connect_failed', (_, seconds) => void delays.push(seconds));
    const closed = once(connection, 'closed');
    const error = await failureOf(() => connection.channel());
    expect(causesOf(error)).toContainEqual(expect.any(exceptions.ProbableAuthenticationError));
    expect(await closed).toEqual([expect.any(exceptions.ProbableAuthenticationError)]);
    expect([delays.indexOf(null), connection.state]).toEqual([delays.length - 1, 'closed']);
    expect(delays.length).toBeGreaterThan(1);
  });
});
