// What heals by itself and needs a broker of its own: an alarm, and a token that expires.
import { createHmac, randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { exceptions, PlainCredentials } from 'pika-ts';
import { startRabbitMQ, type RabbitMQ } from 'pika-ts/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Api, takeAll } from '../../support/both-apis.js';
import { consumeInto, FROM_FIRST, STREAM } from '../../support/guarantees.js';
import {
  failureOf,
  gate,
  numbered,
  uniqueName,
  until,
  useStage,
  watched,
} from '../../support/stage.js';

const SIGNING_KEY = randomUUID();
const setup = useStage();
let broker: RabbitMQ;

beforeAll(async () => {
  broker = await startRabbitMQ({
    plugins: ['rabbitmq_auth_backend_oauth2'],
    config: {
      'auth_backends.1': 'internal',
      'auth_backends.2': 'rabbit_auth_backend_oauth2',
      'auth_oauth2.resource_server_id': 'rabbitmq',
    },
  });
  const key = `#{<<"kty">> => <<"MAC">>, <<"alg">> => <<"HS256">>, <<"value">> => <<"${SIGNING_KEY}">>}`;
  await broker.ctl(
    'eval',
    `application:set_env(rabbitmq_auth_backend_oauth2, key_config,
      [{signing_keys, #{<<"test">> => {map, ${key}}}}]).`,
  );
});
afterAll(() => broker.stop());

/** Returns a token that the broker takes until `expiry`, in seconds since 1970. */
function tokenUntil(expiry: number) {
  const scope = ['configure', 'read', 'write'].map((right) => `rabbitmq.${right}:*/*`);
  const signed = [
    { alg: 'HS256', typ: 'JWT', kid: 'test' },
    { sub: 'worker', aud: ['rabbitmq'], scope, exp: expiry },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${signed}.${createHmac('sha256', SIGNING_KEY).update(signed).digest('base64url')}`;
}

test.concurrent.for(['blocking', 'promise'] as const)(
  'a token that expires before it can be renewed ends no %s consumer',
  async (name, context) => {
    // Until the consumer runs, tokens are renewed often but last long, since a login can be slow.
    const issuer = { state: 'starting', expiry: 0 };
    const credentials = () => {
      const { state } = issuer;
      if (state === 'away') throw new Error('The issuer is away');
      if (state === 'leaving') issuer.state = 'away';
      issuer.expiry = Math.ceil(Date.now() / 1000) + (state === 'leaving' ? 2 : 3600);
      const expires_in = state === 'starting' ? 2 : issuer.expiry - Date.now() / 1000;
      return new PlainCredentials('', tokenUntil(issuer.expiry), { expires_in });
    };
    const rig = await setup(context).outage(new Api(name), { credentials }, broker.url);
    const { channel, queue, events, feed, until } = rig;
    const bodies = await consumeInto(channel, queue);
    issuer.state = 'leaving';
    await until(() => Date.now() / 1000 > issuer.expiry + 1);
    // Up to RabbitMQ 4.2.5 this closes the channel with 403. Later ones have closed the connection.
    await failureOf(() => channel.queue_declare(uniqueName(), { durable: true, timeout: 1 }));
    await until(() => events.recovery_failed.length + events.lost.length > 0);
    issuer.state = 'back';
    await feed(queue, 'renewed');
    await until(() => bodies.includes('renewed'));
    await channel.basic_publish('', queue, 'published');
  },
);

test('an alarm that outlasts the timeout of a publish ends no consumer that publishes', async () => {
  const api = new Api('promise');
  const outside = await (await api.connect(broker.url)).channel();
  const alarmed = gate();
  const workers = [];
  for (const [table, keywords] of [
    [{}, {}],
    [{}, { auto_ack: true }],
    [STREAM, { arguments: FROM_FIRST }],
  ] as const) {
    const [queue, results] = [uniqueName(), uniqueName()];
    await outside.queue_declare(queue, { durable: true, arguments: table });
    await outside.queue_declare(results, { durable: true });
    for (const body of numbered(3)) await outside.basic_publish('', queue, body);
    const connection = await api.connect(broker.url);
    const channel = await connection.channel();
    let isBlocked = false;
    connection.on('blocked', () => void (isBlocked = true));
    const [handled, failures] = [[] as string[], [] as Error[]];
    await channel.basic_consume(
      queue,
      async (_channel, { delivery_tag }, _properties, body) => {
        await alarmed;
        // The alarm may reach the connection a moment after it is raised.
        while (failures.length === 0 && !isBlocked) {
          await channel
            .basic_publish('amq.direct', 'nowhere', '', { timeout: 0.2 })
            .catch(() => delay(1));
        }
        const timeout = failures.length === 0 ? 0.2 : 60;
        await channel.basic_publish('', results, body, { timeout }).catch((error) => {
          failures.push(error);
          throw error;
        });
        handled.push(`${body}`);
        if (!('auto_ack' in keywords)) channel.basic_ack(delivery_tag);
      },
      keywords,
    );
    const consuming = watched(channel.start_consuming());
    workers.push({ connection, results, handled, failures, consuming });
  }

  await broker.set_memory_alarm(true);
  alarmed.open();
  const states = [];
  for (const { connection, failures } of workers) {
    await until(() => failures.length > 0);
    states.push(connection.state);
  }
  await broker.set_memory_alarm(false);

  for (const { connection, results, handled, failures, consuming } of workers) {
    await Promise.race([consuming.promise, until(() => handled.length === 3)]);
    expect(failures[0]).toBeInstanceOf(exceptions.PublishOutcomeUnknown);
    expect([handled, consuming.isPending, connection.state]).toEqual([numbered(3), true, 'open']);
    expect([...new Set(await takeAll(outside, results))]).toEqual(numbered(3));
  }
  expect(states).toEqual(['blocked', 'blocked', 'blocked']);
});
