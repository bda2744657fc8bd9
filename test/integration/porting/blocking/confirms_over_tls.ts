import { readFileSync } from 'node:fs';
import * as pika from 'pika-ts';

const read = (name: string) => readFileSync(`${process.env.CERTIFICATES}/${name}.pem`);
const context = { ca: read('ca'), cert: read('cert'), key: read('key') };
const parameters = new pika.URLParameters(process.env.AMQPS_URL!);
parameters.ssl_options = new pika.SSLOptions(context, { server_hostname: 'localhost' });

{
  await using connection = await pika.connect(parameters);
  const confirmed = await connection.channel();
  const limit = { 'x-max-length': 1, 'x-overflow': 'reject-publish' };
  const { queue } = (await confirmed.queue_declare('', { exclusive: true, arguments: limit }))
    .method;
  await confirmed.confirm_delivery();
  for (const key of [queue, 'nowhere', queue]) {
    try {
      await confirmed.basic_publish('', key, 'hello', { mandatory: true });
      console.log('confirmed');
    } catch (error) {
      if (error instanceof pika.exceptions.UnroutableError) {
        console.log('unroutable:', error.messages[0]!.method.reply_text);
      } else if (error instanceof pika.exceptions.NackError) console.log('refused');
      else throw error;
    }
  }

  const plain = await connection.channel(/* connect() only */ { confirm: false });
  plain.add_on_return_callback((ch, method, properties, body) =>
    console.log('returned', body.toString()),
  );
  await plain.basic_publish('', 'nowhere', 'lost', { mandatory: true });
  await connection.process_data_events({ time_limit: null });

  await plain.queue_purge(queue);
  await plain.tx_select();
  await plain.basic_publish('', queue, 'dropped');
  await plain.tx_rollback();
  await plain.basic_publish('', queue, 'kept');
  await plain.tx_commit();
  console.log((await confirmed.basic_get(queue, { auto_ack: true }))[2]!.toString());
}
console.log('done');
