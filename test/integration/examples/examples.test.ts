// Runs the examples on a broker that refuses non-durable queues, as the official 4.3 image does.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect } from 'pika-ts';
import { startRabbitMQ, type RabbitMQ } from 'pika-ts/testing';
import { RUNS, SCENARIOS } from '../../../scripts/demo/scenarios.js';
import { expectedOutcomes, Stage } from '../../../scripts/demo/stage.js';
import { tls } from '../../support/broker.js';

const stage = new Stage(tls.ca);
afterAll(() => stage[Symbol.asyncDispose]());

let broker: RabbitMQ;
beforeAll(async () => {
  broker = await startRabbitMQ({
    tls: { ca: tls.ca, ...tls.server },
    config: { 'deprecated_features.permit.transient_nonexcl_queues': false },
  });
});
afterAll(() => broker.stop());

test('the broker refuses a non-durable queue, unless it is too old to', async () => {
  await using connection = await connect(broker.url, { recovery: false });
  const declared = (await connection.channel()).queue_declare('transient');
  if (/^3\.(\d|1[0-2])\./.test(broker.version)) await declared;
  else await expect(declared).rejects.toThrow('transient_nonexcl_queues');
});

const named = (pattern: string) => SCENARIOS.find((scenario) => scenario.pattern === pattern)!;

for (const { scenario, api } of RUNS) {
  test.concurrent(`${scenario.pattern}, ${api}: ${scenario.summary}`, async () => {
    const outcomes = await stage.play(scenario, api, await broker.create_vhost());
    expect(outcomes).toEqual(expectedOutcomes(scenario, api));
  });
}

for (const api of ['blocking', 'promise'] as const) {
  test.concurrent(`json, ${api}: logs in as the URL's user`, async () => {
    const vhost = await broker.create_vhost();
    const url = new URL(vhost.url);
    url.username = `json-${vhost.name}`;
    url.password = encodeURIComponent('p@ss word');
    const play = () => stage.play(named('json'), api, { ...vhost, url: url.href });

    await expect(play()).rejects.toThrow('ProbableAuthenticationError');
    await vhost.add_user(url.username, 'p@ss word');
    expect(await play()).toEqual(expectedOutcomes(named('json'), api));
  });
}
