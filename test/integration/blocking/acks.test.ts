import { exceptions } from 'pika-ts';
import { expect, test } from 'vitest';
import { numbered, useStage } from '../../support/stage.js';

const setup = useStage();

test('acks that merge on their way out settle what was acked, and nothing else', async (t) => {
  const stage = setup(t);
  const queues = [await stage.queue(5000), await stage.queue(5000)];
  const connection = stage.connectBlocking();
  let left = 10_000;
  for (const queue of queues) {
    connection.channel().basic_consume(queue, (channel, method, _, body) => {
      if (Number(body) < 4000 || Number(body) % 100 !== 0) channel.basic_ack(method.delivery_tag);
      left--;
    });
  }
  while (left > 0) connection.process_data_events(null);
  connection.close();
  const side = await stage.side();
  for (const queue of queues) {
    await stage.reaches(queue, { ready: 10 });
    const bodies = [];
    while (bodies.length < 10) bodies.push(`${(await side.basic_get(queue, true))[2]}`);
    expect(bodies).toEqual(numbered(10, 40).map((n) => `${n}00`));
  }
});

test('a get with auto_ack that gives up loses no message', async (t) => {
  const stage = setup(t);
  const [queue, proxy] = [await stage.queue(1), await stage.startProxy()];
  const channel = stage.connectBlocking({}, proxy.url).channel();
  proxy.black_hole();
  const get = () => channel.basic_get(queue, { auto_ack: true, timeout: 0.01 });
  expect(get).toThrow(exceptions.CallTimeout);
  proxy.restore();
  channel.close();
  channel.connection.close();
  await stage.reaches(queue, { ready: 1 });
});
