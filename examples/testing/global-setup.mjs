// Starts one broker for all of vitest's workers.
import { startRabbitMQ } from 'pika-ts/testing';

export default async function setup() {
  const broker = await startRabbitMQ();
  process.env.RABBITMQ_HANDLE = broker.handle;
  return () => broker.stop();
}
