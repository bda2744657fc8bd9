import * as pika from 'pika-ts';

const NAME = process.env.NAME!;

class Listener {
  connection!: pika.SelectConnection;
  channel!: pika.channel.Channel;
  tag!: string;

  constructor(readonly jobs: string[]) {}

  async run() {
    this.connection = new pika.SelectConnection({
      parameters: new pika.URLParameters(process.env.AMQP_URL!),
      on_open_callback: this.connected.bind(this),
      on_open_error_callback: this.disconnected.bind(this),
      on_close_callback: this.disconnected.bind(this),
    });
    await this.connection.ioloop.start();
  }

  connected(connection: pika.SelectConnection) {
    console.log('connected');
    connection.channel({ on_open_callback: this.opened.bind(this) });
  }

  disconnected(connection: pika.SelectConnection, reason: Error) {
    console.log('connection ended:', reason.name);
    connection.ioloop.stop();
  }

  opened(channel: pika.channel.Channel) {
    this.channel = channel;
    channel.add_on_close_callback(this.closed.bind(this));
    channel.exchange_declare({
      exchange: NAME,
      exchange_type: 'topic',
      callback: this.declare.bind(this),
    });
  }

  closed(channel: pika.channel.Channel, reason: Error) {
    console.log('channel', channel.channel_number, 'ended:', reason.name);
    if (!(this.connection.is_closing || this.connection.is_closed)) this.connection.close();
  }

  declare(frame: pika.frame.Method) {
    console.log(frame.method.NAME);
    this.channel.queue_declare('', { exclusive: true, callback: this.bind.bind(this) });
  }

  bind(frame: pika.frame.Method<pika.spec.Queue.DeclareOk>) {
    const queue = frame.method.queue;
    this.channel.queue_bind(queue, NAME, 'job.*', { callback: this.limit.bind(this, queue) });
  }

  limit(queue: string, frame: pika.frame.Method) {
    console.log(frame.method.NAME);
    this.channel.basic_qos({ prefetch_count: 1, callback: this.consume.bind(this, queue) });
  }

  consume(queue: string, frame: pika.frame.Method) {
    console.log(frame.method.NAME);
    this.tag = this.channel.basic_consume(queue, this.received.bind(this));
    for (const job of this.jobs) this.channel.basic_publish(NAME, 'job.new', job);
  }

  received(
    channel: pika.channel.Channel,
    method: pika.spec.Basic.Deliver,
    properties: pika.BasicProperties,
    body: Buffer,
  ) {
    console.log('received', method.delivery_tag, body.toString());
    channel.basic_ack(method.delivery_tag);
    if (body.toString().startsWith('<')) {
      const cue = () => console.log(body.toString());
      channel.basic_qos({ callback: () => this.connection.ioloop.call_later(0, cue) });
    }
  }

  async leave() {
    this.channel.basic_cancel(this.tag, this.cancelled.bind(this));
    await this.connection.ioloop.start();
  }

  cancelled(frame: pika.frame.Method<pika.spec.Basic.CancelOk>) {
    console.log(frame.method.NAME, frame.method.consumer_tag === this.tag ? 'ours' : 'foreign');
    this.channel.close();
  }
}

for (const jobs of [
  ['a', 'b', '<cut>'],
  ['c', '<SIGINT>'],
]) {
  const listener = new Listener(jobs);
  try {
    await listener.run();
  } catch (error) {
    if (!(error instanceof pika.KeyboardInterrupt)) throw error;
    console.log('interrupted');
    await listener.leave();
  }
}
console.log('done');
