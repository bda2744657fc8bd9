// rabbitmq-client's channels, which are faster than its Publisher and Consumer, with noDelay.
import type { Socket } from 'node:net';
import { Connection } from 'rabbitmq-client';
import {
  bodyOf,
  CAMEL_PROPERTIES,
  checkBody,
  checkRich,
  countTo,
  inLanes,
  needsConfirms,
  withoutNagle,
  type Client,
  type Job,
} from '../job.js';
import { handlerByHand, orderSource } from '../orders.js';
import { EXPIRATION, PendingCalls, REPLY_TO, rpcMethods } from './pending-calls.js';

export async function open(job: Job): Promise<Client> {
  const settings = job.defaults ? {} : { noDelay: true, frameMax: 131072 };
  const connect = () => new Connection({ url: job.url, ...settings });
  const connections = [connect()];
  const channels = [await connections[0]!.acquire()];
  const channel = channels[0]!;
  if (needsConfirms(job)) await channel.confirmSelect();
  const body = bodyOf(job);
  const next = orderSource(job);
  const handler = await handlerByHand(job);
  const envelope = (routingKey: string) => ({
    routingKey,
    ...(job.rich && CAMEL_PROPERTIES),
    durable: true,
    mandatory: needsConfirms(job),
  });
  // It writes and parses JSON itself.
  const publishOrder = (routingKey: string) => {
    const { order, id, headers } = next();
    return channel.basicPublish(
      { routingKey, messageId: id, headers, durable: true, mandatory: true },
      order,
    );
  };

  return {
    async publish(queue, count) {
      const to = envelope(queue);
      await inLanes(count, 1, () => channel.basicPublish(to, body));
      await channel.queueDeclare({ queue, passive: true });
    },

    confirm(queue, count) {
      const to = envelope(queue);
      return inLanes(count, job.window, () =>
        job.json ? publishOrder(queue) : channel.basicPublish(to, body),
      );
    },

    oneConfirm(queue) {
      const to = envelope(queue);
      return () => channel.basicPublish(to, body);
    },

    async consumer(queue, count) {
      const [done, step] = countTo(count);
      const consumer = connections[0]!.createConsumer(
        { queue, queueOptions: { passive: true }, qos: { prefetchCount: job.window } },
        (message) => {
          checkBody(job, message.body);
          step();
        },
      );
      await done;
      await consumer.close();
    },

    async consumeJson(queue, count) {
      const [done, step] = countTo(count);
      const handle = handler(step);
      await channel.basicQos({ prefetchCount: job.window });
      await channel.basicConsume({ queue }, ({ body, headers, deliveryTag }) => {
        handle(body, headers?.tenant, (multiple) => channel.basicAck({ deliveryTag, multiple }));
      });
      await done;
      await channel.queueDeclare({ queue, passive: true });
    },

    async consume(queue, count) {
      const [done, step] = countTo(count);
      if (!job.defaults) await channel.basicQos({ prefetchCount: job.window });
      await channel.basicConsume({ queue }, (m) => {
        checkBody(job, m.body);
        if (job.rich)
          checkRich(
            m.contentType,
            m.contentEncoding,
            m.correlationId,
            m.type,
            m.appId,
            m.timestamp,
            m.headers,
          );
        channel.basicAck({ deliveryTag: m.deliveryTag });
        step();
      });
      await done;
      const finish = () => channel.queueDeclare({ queue, passive: true });
      const { _socket } = connections[0] as unknown as { _socket: Socket };
      await (job.defaults ? withoutNagle(_socket, finish) : finish());
    },

    ...rpcMethods(async (queue, answer) => {
      const second = connect();
      connections.push(second);
      const server = await second.acquire();
      const client = await connections[0]!.acquire();
      channels.push(server, client);
      await server.basicQos({ prefetchCount: job.window });
      await server.basicConsume({ queue }, ({ replyTo, correlationId, body, deliveryTag }) => {
        void server.basicPublish({ routingKey: replyTo, correlationId }, answer(body));
        server.basicAck({ deliveryTag });
      });
      const pending = new PendingCalls();
      client.on('basic.return', ({ correlationId }) =>
        pending.settle(correlationId, new Error('Unroutable')),
      );
      await client.basicConsume({ queue: REPLY_TO, noAck: true }, (reply) =>
        pending.settle(reply.correlationId, reply.body),
      );
      return (request) =>
        pending.call((correlationId) => {
          void client.basicPublish(
            {
              routingKey: queue,
              correlationId,
              replyTo: REPLY_TO,
              expiration: EXPIRATION,
              mandatory: true,
            },
            request,
          );
        });
    }),

    async close() {
      await Promise.all(channels.map((one) => one.close()));
      await Promise.all(connections.map((one) => one.close()));
    },
  };
}
