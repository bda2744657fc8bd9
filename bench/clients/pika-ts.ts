// The promise API as a service would use it: its defaults, and keyword calls.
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
import {
  BATCH_SIZE,
  checkOrder,
  customerOf,
  handlerByHand,
  loadSchema,
  nextTurn,
  orderSource,
} from '../orders.js';

export async function open(job: Job): Promise<Client> {
  if (job.traced) await import('./tracing.js');
  const connection = await pika.connect(job.url);
  const others: pika.AsyncConnection[] = [];
  const channels: pika.AsyncChannel[] = [];
  while (job.kind !== 'open' && channels.length < (job.channels ?? 1)) {
    channels.push(await connection.channel({ confirm: needsConfirms(job) }));
  }
  const channel = channels[0]!;
  const body = bodyOf(job);
  const properties = job.rich
    ? { ...PROPERTIES, headers: HEADERS }
    : job.transient
      ? { delivery_mode: 1 }
      : null;
  const next = orderSource(job);
  const schema = job.feature === 'schema' ? await loadSchema() : null;
  const handler = await handlerByHand(job);

  function message(routing_key: string) {
    if (job.json) {
      const { order, id, headers } = next();
      return { exchange: '', routing_key, json: order, properties: { message_id: id, headers } };
    }
    return properties
      ? { exchange: '', routing_key, body, properties }
      : { exchange: '', routing_key, body };
  }

  /** Starts the `Consumer` of the JSON rows. */
  function startConsumer(queue: string, step: () => void) {
    if (job.feature === 'batch') {
      const handleBatch = async (messages: pika.ConsumerMessage[]) => {
        for (const { data, properties } of messages) checkOrder(data, properties.headers?.tenant);
        await nextTurn();
        messages.forEach(step);
      };
      const concurrency = job.window / BATCH_SIZE;
      return pika.Consumer.start(connection, queue, handleBatch, {
        batch: { size: BATCH_SIZE },
        concurrency,
      });
    }
    const handle = async ({ data, properties }: pika.ConsumerMessage) => {
      checkOrder(data, properties.headers?.tenant);
      await nextTurn();
      step();
    };
    return pika.Consumer.start(connection, queue, handle, {
      concurrency: job.window,
      ...(schema && { schema }),
      ...(job.feature === 'order_by' && {
        order_by: ({ data }) => customerOf(data),
        prefetch: job.window,
      }),
    });
  }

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

    async consumeJson(queue, count) {
      const [done, step] = countTo(count);
      const handle = handler(step);
      const take = (
        { delivery_tag }: pika.spec.Basic.Deliver,
        p: pika.BasicProperties,
        received: Buffer,
      ) =>
        handle(JSON.parse(received.toString()), p.headers?.tenant, () =>
          channel.basic_ack(delivery_tag),
        );
      if (job.feature === 'loop') {
        for await (const [method, p, received] of channel.consume({
          queue,
          prefetch: job.window,
        })) {
          // An await here would handle one message at a time, which the peers do not.
          void take(method, p, received);
          if (--count === 0) await done;
          if (count === 0) break;
        }
      } else if (job.feature === 'callback') {
        await channel.basic_consume({
          queue,
          on_message_callback: (_, method, p, received) => take(method, p, received),
          concurrency: job.window,
        });
      } else {
        const consumer = await startConsumer(queue, step);
        await done;
        return consumer.close();
      }
      await done;
      await channel.queue_declare({ queue, passive: true });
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

    async rpcJson(queue) {
      const second = await pika.connect(job.url);
      others.push(second);
      await pika.RpcServer.start(
        second,
        queue,
        (_body, _properties, { data }) => ({ json: data }),
        { concurrency: job.window },
      );
      const client = new pika.RpcClient(connection);
      await client.call(queue, { json: null });
      return async (json) => (await client.call(queue, { json })).data;
    },

    close: () => Promise.all([connection, ...others].map((one) => one.close())),
  };
}
