// Faults of the broker itself, on a private one. Both APIs go through each fault together.
import { afterAll, beforeAll, expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { startRabbitMQ, type RabbitMQ } from 'pika-ts/testing';
import { Api, takeAll } from '../../support/both-apis.js';
import { bodiesOf } from '../../support/outage.js';
import { failureOf, uniqueName, useStage } from '../../support/stage.js';

const setup = useStage();
let broker: RabbitMQ;

beforeAll(async () => void (broker = await startRabbitMQ()));
afterAll(() => broker.stop());

const both = async () => [
  await setup().outage(new Api('blocking'), {}, broker.url),
  await setup().outage(new Api('promise'), {}, broker.url),
];

test('a restart keeps persistent messages, and what was transient is declared again', async () => {
  const rigs = [];
  for (const rig of await both()) {
    const { channel, queue, collect, until } = rig;
    const exchange = uniqueName();
    await channel.exchange_declare(exchange, 'fanout');
    await channel.queue_bind(queue, exchange);
    const received = await collect(queue, { prefetch: 10 });
    for (const body of 'abc')
      await channel.basic_publish(exchange, '', body, { properties: { delivery_mode: 2 } });
    await until(() => received.length === 3);
    rigs.push({ rig, exchange, received });
  }
  await broker.restart();

  for (const { rig, exchange, received } of rigs) {
    await rig.until(() => rig.events.recovered.length > 0);
    await rig.channel.basic_publish(exchange, '', 'd');
    await rig.until(() => received.length === 7);
    expect(bodiesOf(received).join('')).toBe('abcabcd');
    expect(received.map(({ tag }) => tag)).toEqual([1, 2, 3, 4, 5, 6, 7]);
  }
});

test('under a memory alarm a publish is unknown at its deadline, and all goes on afterwards', async () => {
  const rigs = await both();
  await broker.set_memory_alarm(true);
  for (const { channel, queue, events, until } of rigs) {
    // The alarm may reach the connection a moment after it is raised.
    await until(async () => {
      try {
        await channel.basic_publish('amq.direct', 'nowhere', 'probe', { timeout: 0.2 });
      } catch (error) {
        expect(error).toBeInstanceOf(pika.exceptions.PublishOutcomeUnknown);
      }
      return events.blocked.length > 0;
    });
    const error = await failureOf(() => channel.basic_publish('', queue, 'held', { timeout: 0.1 }));
    expect(error).toBeInstanceOf(pika.exceptions.PublishOutcomeUnknown);
    expect(error.message).toContain('low on memory');
  }
  await broker.set_memory_alarm(false);

  for (const { channel, queue, events, until } of rigs) {
    await until(() => events.unblocked.length > 0);
    await channel.basic_publish('', queue, 'after');
    expect(await takeAll(channel, queue)).toEqual(['held', 'after']);
    expect(events.lost).toEqual([]);
  }
});
