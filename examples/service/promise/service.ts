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
let hasStarted = false;

const server = createServer(async (request, response) => {
  const answer = (status: number, text = '') => void response.writeHead(status).end(text);
  const isReady = hasStarted && connection.state === 'open';
  if (request.url === '/healthz') return answer(isReady ? 200 : 503, connection.state);
  if (request.url !== '/orders' || request.method !== 'POST') return answer(404);
  const order = Order.safeParse(await json(request).catch(() => null));
  if (!order.success) return answer(400, z.prettifyError(order.error));
  if (!hasStarted) return answer(503);
  await channel
    .basic_publish('', 'orders', { json: order.data, mandatory: true, timeout: 10 })
    .then(
      () => answer(202),
      () => answer(503),
    );
});
await once(
  server.listen(Number(process.env.PORT ?? 8080), process.env.HOST ?? '127.0.0.1'),
  'listening',
);

const consumer = await pika.Consumer.start(connection, 'orders', ship, {
  schema: Order,
  concurrency: 8,
  timeout: Infinity,
  on_error: (error, _, outcome) => console.log(`An order was ${outcome}: ${error}`),
});
const channel = await connection.channel();
hasStarted = true;

function ship({ data, attempt }: pika.ConsumerMessage<z.output<typeof Order>>): void {
  if (attempt === 1) throw new Error('The warehouse is busy'); // To show a retry.
  console.log(`Shipped ${data.quantity} of ${data.item} at attempt ${attempt}`);
}

process.once('SIGTERM', async () => {
  // Requests end first, since they may still publish.
  await once(server.close(), 'close');
  await connection.drain({ timeout: 20 });
});

console.log('Waiting for orders. Press Ctrl+C to stop.');
await consumer.serve_forever();
console.log('Stopped after SIGTERM');
