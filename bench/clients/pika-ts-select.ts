// SelectConnection, as a port of pika's asynchronous examples would use it. It does JSON rows only.
import * as pika from 'pika-ts';
import { countTo, type Client, type Job } from '../job.js';
import { handlerByHand, orderSource } from '../orders.js';

export async function open(job: Job): Promise<Client> {
  const connection = new pika.SelectConnection(new pika.URLParameters(job.url));
  connection.add_on_close_callback(() => connection.ioloop.stop());
  const running = connection.ioloop.start();
  const channel = await new Promise<pika.SelectChannel>((on_open_callback) => {
    connection.add_on_open_callback(() => void connection.channel({ on_open_callback }));
  });
  const next = orderSource(job);
  const handler = await handlerByHand(job);

  return {
    confirm(routing_key, count) {
      const [done, step] = countTo(count);
      const unconfirmed = new Set<number>();
      let sent = 0;
      const fill = () => {
        while (sent < count && unconfirmed.size < job.window) {
          const { order, id, headers } = next();
          const properties = { message_id: id, headers };
          channel.basic_publish({
            exchange: '',
            routing_key,
            json: order,
            properties,
            mandatory: true,
          });
          unconfirmed.add(++sent);
        }
      };
      channel.confirm_delivery(({ method }) => {
        if (!(method instanceof pika.spec.Basic.Ack)) throw new Error('A publish was nacked');
        for (const tag of method.multiple ? unconfirmed : [method.delivery_tag]) {
          if (tag > method.delivery_tag) break;
          unconfirmed.delete(tag);
          step();
        }
        fill();
      }, fill);
      return done;
    },

    async consumeJson(queue, count) {
      const [done, step] = countTo(count);
      const handle = handler(step);
      channel.basic_qos({ prefetch_count: job.window });
      channel.basic_consume(queue, (_, { delivery_tag }, { headers }, body) => {
        const ack = () => channel.basic_ack(delivery_tag);
        void handle(JSON.parse(body.toString()), headers?.tenant, ack);
      });
      await done;
      await new Promise((callback) => channel.queue_declare({ queue, passive: true, callback }));
    },

    close() {
      connection.close();
      return running;
    },
  };
}
