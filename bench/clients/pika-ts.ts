// The promise API as a service would use it: recovery on, keyword calls.
import * as pika from 'pika-ts';
import {
  bodyOf,
  checkBody,
  checkRich,
  countTo,
  HEADERS,
  inLanes,
  PROPERTIES,
  needsConfirms,
  type Client,
  type Job,
} from '../job.js';

export async function open(job: Job): Promise<Client> {
  const connection = await pika.connect(job.url);
  const others: pika.AsyncConnection[] = [];
  const channels: pika.AsyncChannel[] = [];
  while (job.kind !== 'open' && channels.length < (job.channels ?? 1)) {
    channels.push(await connection.channel({ confirm: needsConfirms(job) }));
  }
  const channel = channels[0]!;
  const body = bodyOf(job);
  // The broker must do the same work as for the other clients, whose messages are not persistent
  // or mandatory by default.
  const delivery_mode = job.quorum ? 2 : 1;
  const properties = job.rich
    ? { ...PROPERTIES, headers: HEADERS, delivery_mode }
    : { delivery_mode };
  const message = (routing_key: string) => ({
    exchange: '',
    routing_key,
    body,
    properties,
    mandatory: false,
  });

  return {
    async publish(queue, count) {
      for (let sent = 0; sent < count; sent++) {
        await channel.basic_publish(message(queue));
      }
      await channel.queue_declare({ queue, passive: true });
    },

    confirm(queue, count) {
      let turn = 0;
      return inLanes(count, job.window, () =>
        channels[turn++ % channels.length]!.basic_publish(message(queue)),
      );
    },

    oneConfirm: (queue) => () => channel.basic_publish(message(queue)),

    async consumer(queue, count) {
      const [done, step] = countTo(count);
      const handler = (message: pika.ConsumerMessage) => {
        checkBody(job, message.body);
        step();
      };
      const consumer = await pika.Consumer.start(connection, queue, handler, {
        prefetch: job.window,
      });
      await done;
      await consumer.close();
    },

    async consume(queue, count) {
      const [done, step] = countTo(count);
      const held: number[] = [];
      if (!job.defaults) await channel.basic_qos({ prefetch_count: job.window });
      await channel.basic_consume({
        queue,
        on_message_callback(_, { delivery_tag }, p, received) {
          checkBody(job, received);
          if (job.rich)
            checkRich(
              p.content_type,
              p.content_encoding,
              p.correlation_id,
              p.type,
              p.app_id,
              p.timestamp,
              p.headers,
            );
          if (!job.holdAcks) channel.basic_ack({ delivery_tag });
          else if (held.push(delivery_tag) === Math.min(job.window, count)) {
            count -= held.length;
            for (const tag of held.splice(0)) channel.basic_ack({ delivery_tag: tag });
          }
          step();
        },
      });
      await done;
      await channel.queue_declare({ queue, passive: true });
    },

    async rpc(queue) {
      const second = await pika.connect(job.url);
      others.push(second);
      await pika.RpcServer.start(second, queue, (request) => request, { concurrency: job.window });
      const client = new pika.RpcClient(connection);
      await client.call(queue, body);
      return async (request) => (await client.call(queue, request)).body;
    },

    close: () => Promise.all([connection, ...others].map((one) => one.close())),
  };
}
