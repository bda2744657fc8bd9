// amqplib with noDelay, synchronous publishes, and callbacks rather than promises for confirms.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { connect } from 'amqplib';
import {
  bodyOf,
  CAMEL_PROPERTIES,
  checkBody,
  checkRich,
  countTo,
  JSON_TYPE,
  needsConfirms,
  withoutNagle,
  type Client,
  type Job,
} from '../job.js';
import { handlerByHand, orderSource } from '../orders.js';
import { EXPIRATION, PendingCalls, REPLY_TO, rpcMethods } from './pending-calls.js';

export async function open(job: Job): Promise<Client> {
  const connections = [await connect(job.url, job.defaults ? {} : { noDelay: true })];
  const connection = connections[0]!;
  const confirming = needsConfirms(job) ? await connection.createConfirmChannel() : null;
  const channel = confirming ?? (await connection.createChannel());
  const body = bodyOf(job);
  const next = orderSource(job);
  const handler = await handlerByHand(job);
  const options = {
    ...(job.rich && CAMEL_PROPERTIES),
    persistent: true,
    mandatory: needsConfirms(job),
  };

  return {
    async publish(queue, count) {
      for (let sent = 0; sent < count; sent++) {
        if (!channel.publish('', queue, body, options)) await once(channel, 'drain');
      }
      await channel.checkQueue(queue);
    },

    confirm(queue, count) {
      const [done, step] = countTo(count);
      const send = () => {
        if (count-- <= 0) return;
        if (!job.json) return void confirming!.publish('', queue, body, options, confirmed);
        const { order, id, headers } = next();
        confirming!.publish(
          '',
          queue,
          Buffer.from(JSON.stringify(order)),
          { contentType: JSON_TYPE, messageId: id, headers, persistent: true, mandatory: true },
          confirmed,
        );
      };
      const confirmed = (error: unknown) => {
        if (error) throw error;
        step();
        send();
      };
      for (let lane = 0; lane < job.window; lane++) send();
      return done;
    },

    oneConfirm: (queue) => () =>
      new Promise<void>((resolve, reject) => {
        confirming!.publish('', queue, body, options, (error) =>
          error ? reject(error) : resolve(),
        );
      }),

    async consumeJson(queue, count) {
      const [done, step] = countTo(count);
      const handle = handler(step);
      await channel.prefetch(job.window);
      await channel.consume(queue, (message) => {
        const { content, properties } = message!;
        handle(JSON.parse(content.toString()), properties.headers?.tenant, (multiple) =>
          channel.ack(message!, multiple),
        );
      });
      await done;
      await channel.checkQueue(queue);
    },

    async consume(queue, count) {
      const [done, step] = countTo(count);
      if (!job.defaults) await channel.prefetch(job.window);
      await channel.consume(queue, (message) => {
        const { content, properties: p } = message!;
        checkBody(job, content);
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
        channel.ack(message!);
        step();
      });
      await done;
      const finish = () => channel.checkQueue(queue);
      const { stream } = connection.connection as unknown as { stream: Socket };
      await (job.defaults ? withoutNagle(stream, finish) : finish());
    },

    ...rpcMethods(async (queue, answer) => {
      const second = await connect(job.url, { noDelay: true });
      connections.push(second);
      const server = await second.createChannel();
      await server.prefetch(job.window);
      await server.consume(queue, (request) => {
        const { replyTo, correlationId } = request!.properties;
        server.publish('', replyTo, answer(request!.content), { correlationId });
        server.ack(request!);
      });
      const pending = new PendingCalls();
      const client = await connection.createChannel();
      client.on('return', ({ properties }) =>
        pending.settle(properties.correlationId, new Error('Unroutable')),
      );
      await client.consume(
        REPLY_TO,
        (reply) => pending.settle(reply!.properties.correlationId, reply!.content),
        { noAck: true },
      );
      return (request) =>
        pending.call((correlationId) => {
          client.publish('', queue, request, {
            correlationId,
            replyTo: REPLY_TO,
            expiration: EXPIRATION,
            mandatory: true,
          });
        });
    }),

    close: () => Promise.all(connections.map((one) => one.close())),
  };
}
