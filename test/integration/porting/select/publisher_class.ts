import * as pika from 'pika-ts';

const FULL_AT_THREE = { 'x-max-length': 3, 'x-overflow': 'reject-publish' };

class Sender {
  channel!: pika.SelectChannel;
  queue!: string;
  count = 0;
  pending = new Set<number>();
  connection: pika.SelectConnection;

  constructor(parameters: pika.URLParameters) {
    this.connection = new pika.SelectConnection(
      parameters,
      this.connected,
      this.refused,
      this.ended,
    );
  }

  connected = (connection: pika.SelectConnection) => {
    connection.channel({ on_open_callback: this.opened });
  };

  refused = (connection: pika.SelectConnection, error: Error) => {
    console.log('not connected:', connection.is_closed ? 'closed' : 'open');
    connection.ioloop.call_later(0.01, connection.ioloop.stop);
  };

  ended = (connection: pika.SelectConnection, reason: Error) => {
    const { name, reply_code, reply_text } = reason as pika.exceptions.ConnectionClosed;
    console.log('ended:', name, reply_code, reply_text);
    connection.ioloop.stop();
  };

  opened = (channel: pika.SelectChannel) => {
    this.channel = channel;
    channel.add_on_return_callback(this.returned);
    channel.queue_declare('', {
      exclusive: true,
      arguments: FULL_AT_THREE,
      callback: this.declared,
    });
  };

  declared = (frame: pika.frame.Method<pika.spec.Queue.DeclareOk>) => {
    this.queue = frame.method.queue;
    this.channel.confirm_delivery(this.confirmed);
    this.connection.ioloop.call_later(0, this.send);
  };

  send = () => {
    this.count += 1;
    const key = this.count === 2 ? 'nowhere' : this.queue;
    const properties = new pika.BasicProperties({
      app_id: 'sender',
      headers: { número: this.count },
    });
    this.channel.basic_publish('', key, `message ${this.count}`, properties, { mandatory: true });
    this.pending.add(this.count);
  };

  returned: pika.ReturnCallback<pika.SelectChannel> = (channel, method, properties, body) => {
    console.log('returned', method.reply_code, properties.headers!['número'], body.toString());
  };

  confirmed = (frame: pika.frame.Method<pika.spec.Basic.Ack | pika.spec.Basic.Nack>) => {
    console.log(frame.method.NAME.split('.')[1], frame.method.delivery_tag);
    this.pending.delete(frame.method.delivery_tag);
    if (this.count < 5) this.connection.ioloop.call_later(0.001, this.send);
    else {
      console.log('pending:', this.pending.size);
      this.channel.close();
      this.connection.close();
    }
  };
}

for (const password of ['wrong', 'guest']) {
  const parameters = new pika.URLParameters(process.env.AMQP_URL!);
  parameters.credentials = new pika.PlainCredentials('guest', password);
  await new Sender(parameters).connection.ioloop.start();
}
console.log('done');
