import * as pika from 'pika-ts';
import { attachRabbitMQ } from 'pika-ts/testing';
import { expect, test } from 'vitest';

// The code under test. It takes its delays as a parameter, so that a test can replace them.
function startBilling(
  connection: pika.AsyncConnection,
  charge: (invoice: unknown) => void,
  delays: pika.RetryKeywords = { initial_delay: 600, max_delay: 3600 },
) {
  return pika.Consumer.start(connection, 'invoices', ({ data }) => charge(data), {
    retry: { attempts: 3, ...delays },
  });
}

test.for([
  { failures: 2, parked: 0 },
  { failures: 3, parked: 1 },
])('an invoice whose charge fails $failures times', async ({ failures, parked }) => {
  const broker = await attachRabbitMQ(process.env.RABBITMQ_HANDLE);
  await using vhost = await broker.create_vhost();
  await using connection = await pika.connect(vhost.url);
  let calls = 0;
  const charge = () => {
    if (++calls <= failures) throw new Error('The bank is away');
  };
  await startBilling(connection, charge, { max_delay: 0 });

  const channel = await connection.channel();
  await channel.basic_publish('', 'invoices', { json: { amount: 7 } });

  expect(await vhost.wait_for_idle('invoices', { timeout: 60 })).toBe(parked);
  expect(calls).toBe(3);
});
