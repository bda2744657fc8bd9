import * as pika from 'pika-ts';

function future<T>() {
  let set_result!: (value: T) => void;
  return Object.assign(new Promise<T>((resolve) => (set_result = resolve)), { set_result });
}

const loop = new pika.adapters.IOLoop();

async function main() {
  const opened = future<pika.SelectChannel>();
  const closed = future<Error>();
  const second_is_done = future<null>();
  const tasks: Promise<void>[] = [];

  async function work(channel: pika.SelectChannel, method: pika.spec.Basic.Deliver, body: Buffer) {
    if (body.toString() === 'first') await second_is_done;
    console.log('finished', body.toString());
    channel.basic_ack(method.delivery_tag);
    if (body.toString() === 'second') second_is_done.set_result(null);
  }

  const received: pika.MessageCallback<pika.SelectChannel> = (
    channel,
    method,
    properties,
    body,
  ) => {
    tasks.push(work(channel, method, body));
  };

  const connection = new pika.SelectConnection(new pika.URLParameters(process.env.AMQP_URL!), {
    on_open_callback: (connection) => connection.channel({ on_open_callback: opened.set_result }),
    on_close_callback: (connection, reason) => closed.set_result(reason),
    custom_ioloop: loop,
  });
  const channel = await opened;
  const declared = future<pika.frame.Method<pika.spec.Queue.DeclareOk>>();
  channel.queue_declare('', { exclusive: true, callback: declared.set_result });
  const queue = (await declared).method.queue;
  channel.basic_consume(queue, received);
  channel.basic_publish('', queue, 'first');
  channel.basic_publish('', queue, 'second');
  await second_is_done;
  await Promise.all(tasks);
  connection.close();
  console.log((await closed).name);
}

await Promise.all([loop.start(), main().finally(loop.stop)]);
console.log('done');
