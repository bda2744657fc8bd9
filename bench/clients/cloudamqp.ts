// @cloudamqp/amqp-client's low-level API, with the largest frames for large bodies.
import type { Socket } from 'node:net';
import { AMQPClient } from '@cloudamqp/amqp-client';
import {
  bodyOf,
  CAMEL_PROPERTIES,
  checkBody,
  checkRich,
  countTo,
  inLanes,
  JSON_TYPE,
  needsConfirms,
  withoutNagle,
  type Client,
  type Job,
} from '../job.js';
import { handlerByHand, orderSource } from '../orders.js';
import { EXPIRATION, PendingCalls, REPLY_TO, rpcMethods } from './pending-calls.js';

const socketOf = (client: AMQPClient) => (client as unknown as { socket: Socket }).socket;

export async function open(job: Job): Promise<Client> {
  const isLarge = job.bodySize > 4096;
  const url = isLarge ? `${job.url}?frameMax=131072` : job.url;
  const connect = async () => {
    const client = new AMQPClient(url);
    await client.connect();
    // It has no option for this, and without it each RPC call waits 40 ms for Nagle's algorithm.
    if (job.kind === 'rpc' || job.kind === 'one-confirm') socketOf(client).setNoDelay(true);
    return client;
  };
  const connections = [await connect()];
  const connection = connections[0]!;
  const channel = await connection.channel();
  if (needsConfirms(job)) await channel.confirmSelect();
  const body = bodyOf(job);
  const next = orderSource(job);
  const handler = await handlerByHand(job);
  const timestamp = new Date(CAMEL_PROPERTIES.timestamp * 1000);
  const properties = { ...(job.rich && { ...CAMEL_PROPERTIES, timestamp }), deliveryMode: 2 };
  const publishConfirmed = (queue: string) => {
    if (!job.json) return channel.basicPublish('', queue, body, properties, true);
    const { order, id, headers } = next();
    const own = { contentType: JSON_TYPE, messageId: id, headers, deliveryMode: 2 };
    return channel.basicPublish('', queue, Buffer.from(JSON.stringify(order)), own, true);
  };
  const finish = (queue: string) =>
    withoutNagle(socketOf(connection), () => channel.queueDeclare(queue, { passive: true }));

  return {
    async publish(queue, count) {
      // Its fastest: many small publishes in flight, but large ones one at a time.
      await inLanes(count, isLarge ? 1 : 100, () =>
        channel.basicPublish('', queue, body, properties),
      );
      await finish(queue);
    },

    confirm: (queue, count) => inLanes(count, job.window, () => publishConfirmed(queue)),

    oneConfirm: (queue) => () => publishConfirmed(queue),

    async consumeJson(queue, count) {
      const [done, step] = countTo(count);
      const handle = handler(step);
      await channel.basicQos(job.window);
      await channel.basicConsume(queue, { noAck: false }, (message) => {
        handle(
          JSON.parse(message.bodyString()!),
          message.properties.headers?.tenant,
          (multiple) => void channel.basicAck(message.deliveryTag, multiple),
        );
      });
      await done;
      await finish(queue);
    },

    async consume(queue, count) {
      const [done, step] = countTo(count);
      if (!job.defaults) await channel.basicQos(job.window);
      await channel.basicConsume(queue, { noAck: false }, (message) => {
        const p = message.properties;
        checkBody(job, message.body);
        if (job.rich)
          checkRich(
            p.contentType,
            p.contentEncoding,
            p.correlationId,
            p.type,
            p.appId,
            p.timestamp,
            p.headers,
          );
        void channel.basicAck(message.deliveryTag);
        step();
      });
      await done;
      await finish(queue);
    },

    ...rpcMethods(async (queue, answer) => {
      const second = await connect();
      connections.push(second);
      const server = await second.channel();
      await server.basicQos(job.window);
      await server.basicConsume(queue, { noAck: false }, (request) => {
        const { replyTo, correlationId } = request.properties;
        void server.basicPublish('', replyTo!, answer(request.body!), { correlationId });
        void server.basicAck(request.deliveryTag);
      });
      const pending = new PendingCalls();
      const client = await connection.channel();
      client.onReturn = ({ properties }) =>
        pending.settle(properties.correlationId, new Error('Unroutable'));
      await client.basicConsume(REPLY_TO, { noAck: true }, (reply) =>
        pending.settle(reply.properties.correlationId, reply.body!),
      );
      return (request) =>
        pending.call((correlationId) => {
          void client.basicPublish(
            '',
            queue,
            request,
            { correlationId, replyTo: REPLY_TO, expiration: EXPIRATION },
            true,
          );
        });
    }),

    close: () => Promise.all(connections.map((one) => one.close())),
  };
}
