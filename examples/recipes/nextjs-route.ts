// app/api/orders/route.ts
import * as pika from 'pika-ts';
import { z } from 'zod';

const Order = z.object({ item: z.string(), quantity: z.number().int().positive() });

// `next dev` runs this file again after each edit. On globalThis, the connection outlasts that.
const shared = globalThis as { rabbit?: Promise<pika.AsyncChannel> };

async function openChannel() {
  try {
    const connection = await pika.connect(process.env.AMQP_URL ?? 'amqp://localhost');
    connection.on('closed', () => delete shared.rabbit);
    return await connection.channel();
  } catch (error) {
    delete shared.rabbit; // The next request tries again.
    throw error;
  }
}

export async function POST(request: Request) {
  const order = Order.safeParse(await request.json().catch(() => null));
  if (!order.success) return new Response(z.prettifyError(order.error), { status: 400 });
  try {
    // The first request connects, so `next build` needs no broker.
    const channel = await (shared.rabbit ??= openChannel());
    // Wait for the confirm: a serverless host may freeze the process once you have answered.
    await channel.basic_publish('', 'orders', { json: order.data, timeout: 15 });
    return new Response(null, { status: 202 });
  } catch (error) {
    console.error(error);
    return new Response('Try again later', { status: 503 });
  }
}
