// A whole service: POST /orders publishes, a Consumer ships, GET /healthz answers a readiness
// probe, and SIGTERM finishes what has begun. It starts even while the broker is away.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import * as pika from 'pika-ts';
import { z } from 'zod';

const Order = z.object({ item: z.string(), quantity: z.number().int().positive() });

const url = process.env.AMQP_URL ?? 'amqp://localhost';
const connection = await pika.connect(url, { background: true });

const consumer = await pika.Consumer.start(
  connection,
  'shipping',
  ({ data, attempt }) => {
    if (attempt === 1) throw new Error('The warehouse is busy'); // To show a retry.
    console.log(`Shipped ${data.quantity} of ${data.item} at attempt ${attempt}`);
  },
  {
    declare: { arguments: { 'x-queue-type': 'quorum' } },
    bindings: [{ exchange: 'orders', exchange_type: 'topic', routing_key: 'order.*' }],
    background: true,
    schema: Order,
    concurrency: 8,
    on_error: (error, _, outcome) => console.log(`An order was ${outcome}: ${error}`),
  },
);

// All requests share one channel. It opens at the first, since the broker may be away until then.
let opening: Promise<pika.AsyncChannel> | undefined;

async function place(order: z.output<typeof Order>): Promise<void> {
  const channel = await (opening ??= connection.channel({ timeout: 10 }).catch((error) => {
    opening = undefined;
    throw error;
  }));
  await channel.basic_publish('orders', 'order.placed', {
    json: order,
    mandatory: true,
    timeout: 10,
  });
}

const server = createServer(async (request, response) => {
  const answer = (status: number, text = '') => void response.writeHead(status).end(text);
  if (request.url === '/healthz')
    return answer(consumer.state === 'running' ? 200 : 503, consumer.state);
  if (request.url !== '/orders' || request.method !== 'POST') return answer(404);
  const order = Order.safeParse(await json(request).catch(() => null));
  if (!order.success) return answer(400, z.prettifyError(order.error));
  await place(order.data).then(
    () => answer(202),
    () => answer(503),
  );
});
await once(
  server.listen(Number(process.env.PORT ?? 8080), process.env.HOST ?? '127.0.0.1'),
  'listening',
);

process.once('SIGTERM', async () => {
  // Requests end first, since they may still publish. They get 5 s.
  setTimeout(() => server.closeAllConnections(), 5000).unref();
  await once(server.close(), 'close');
  await connection.drain({ timeout: 20 });
});

console.log('Waiting for orders. Press Ctrl+C to stop.');
await consumer.serve_forever();
console.log('Stopped after SIGTERM');
