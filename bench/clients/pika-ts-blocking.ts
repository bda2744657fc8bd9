// The blocking API, statement for statement what python-pika.py does.
import * as pika from 'pika-ts';
import { bodyOf, checkBody, needsConfirms, type Client, type Job } from '../job.js';
import { checkOrder, orderSource } from '../orders.js';

export function open(job: Job): Client {
  // With recovery on, every blocking publish is confirmed, which the unconfirmed work must not be.
  const connection = new pika.BlockingConnection(job.url, { recovery: job.kind !== 'publish' });
  if (job.kind === 'open') return { close: () => connection.close() };
  const channel = connection.channel();
  const body = bodyOf(job);
  if (needsConfirms(job)) channel.confirm_delivery();
  const next = orderSource(job);
  const send = (routing_key: string) => {
    if (!job.json) return channel.basic_publish({ exchange: '', routing_key, body });
    const { order, id, headers } = next();
    const properties = { message_id: id, headers };
    channel.basic_publish({ exchange: '', routing_key, json: order, properties });
  };

  return {
    publish(queue, count) {
      for (let sent = 0; sent < count; sent++) send(queue);
      channel.queue_declare({ queue, passive: true });
    },

    confirm(queue, count, timed) {
      for (let sent = 0; sent < count; sent++) {
        const began = performance.now();
        send(queue);
        timed(performance.now() - began);
      }
    },

    consume(queue, count) {
      channel.basic_qos({ prefetch_count: job.window });
      channel.basic_consume({
        queue,
        on_message_callback(_, { delivery_tag }, properties, received) {
          if (job.json) checkOrder(JSON.parse(received.toString()), properties.headers?.tenant);
          else checkBody(job, received);
          channel.basic_ack({ delivery_tag });
          if (--count === 0) channel.stop_consuming();
        },
      });
      channel.start_consuming();
    },

    forward(queue, count) {
      const routing_key = `${queue}.out`;
      channel.basic_consume({
        queue,
        on_message_callback(_, { delivery_tag }, _properties, received) {
          checkBody(job, received);
          channel.basic_publish({ exchange: '', routing_key, body: received });
          channel.basic_ack({ delivery_tag });
          if (--count === 0) channel.stop_consuming();
        },
      });
      channel.start_consuming();
    },

    close: () => connection.close(),
  };
}
