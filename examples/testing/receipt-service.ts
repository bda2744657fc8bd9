// The service under test: it turns each order into a receipt.
import * as pika from 'pika-ts';

export interface Order {
  id: string;
  prices: number[];
}

/** Starts the service. Closing the connection that it returns stops it. */
export async function startReceiptService(url: string): Promise<pika.AsyncConnection> {
  const connection = await pika.connect(url);
  const channel = await connection.channel();
  await channel.queue_declare({ queue: 'orders', durable: true });
  await channel.queue_declare({ queue: 'receipts', durable: true });

  await channel.basic_consume('orders', async (ch, method, properties, body) => {
    const order = parseOrder(body);
    if (order === null) {
      ch.basic_reject({ delivery_tag: method.delivery_tag, requeue: false });
      return;
    }
    const total = order.prices.reduce((sum, price) => sum + price, 0);
    await ch.basic_publish('', 'receipts', JSON.stringify({ id: order.id, total }), {
      properties: { delivery_mode: pika.DeliveryMode.Persistent },
    });
    // Only once the receipt is confirmed: a failure may repeat a receipt, but cannot lose one.
    ch.basic_ack(method.delivery_tag);
  });
  return connection;
}

function parseOrder(body: Buffer): Order | null {
  try {
    const order = JSON.parse(String(body)) as Order;
    return typeof order.id === 'string' && order.prices.every(Number.isFinite) ? order : null;
  } catch {
    return null;
  }
}
