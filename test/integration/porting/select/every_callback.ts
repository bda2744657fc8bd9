import * as pika from 'pika-ts';

type Channel = pika.channel.Channel;

const NAME = process.env.NAME!;
const parameters = new pika.URLParameters(process.env.AMQP_URL!);
const loop: pika.adapters.select_connection.IOLoop = new pika.adapters.select_connection.IOLoop();

function show(frame: pika.frame.Method) {
  console.log(frame.channel_number, frame.method.NAME);
}

function attempt(what: string, call: () => unknown) {
  try {
    call();
  } catch (error) {
    console.log(what, 'raises', (error as Error).name);
  }
}

function ended(source: unknown, reason: Error) {
  console.log('ended:', reason.name, 'reply_code' in reason ? reason.reply_code : 'with no code');
}

function stop(connection: pika.SelectConnection, reason: Error) {
  ended(connection, reason);
  loop.stop();
}

async function play(title: string, scene: (channel: Channel) => void) {
  console.log('--', title);

  function connected(connection: pika.SelectConnection) {
    const channel = connection.channel({ on_open_callback: scene });
    channel.add_on_close_callback(ended);
    attempt('an opening channel', () => channel.queue_declare(''));
  }

  new pika.SelectConnection(parameters, connected, stop, stop, { custom_ioloop: loop });
  await loop.start();
}

function requests(channel: Channel) {
  channel.exchange_declare(NAME, 'fanout', { callback: show });
  channel.exchange_bind(NAME, 'amq.topic', NAME, null, show);
  channel.queue_declare(NAME, { exclusive: true, callback: show });
  channel.queue_bind(NAME, NAME, { callback: show });
  channel.basic_recover(true, show);
  channel.tx_select(show);
  channel.tx_rollback(show);
  channel.tx_commit({ callback: show });
  channel.queue_purge(NAME, show);
  channel.queue_unbind(NAME, NAME, { callback: show });
  channel.exchange_unbind(NAME, 'amq.topic', NAME, { callback: show });
  channel.exchange_delete(NAME, false, show);
  channel.queue_delete(NAME, { callback: (frame) => channel.connection.close(200, 'Bye') });
  // @ts-expect-error A queue's name is a string.
  attempt('a number for a name', () => channel.queue_declare(7));
}

function getting(channel: Channel) {
  function got(channel: Channel, method: pika.spec.Basic.GetOk, properties: unknown, body: Buffer) {
    console.log('got', body.toString(), method.redelivered ? 'again' : 'first');
    if (method.redelivered) channel.basic_ack(method.delivery_tag);
    else channel.basic_nack(method.delivery_tag);
    channel.queue_declare(NAME, { passive: true, callback: () => channel.basic_get(NAME, got) });
  }

  function empty(frame: pika.frame.Method) {
    show(frame);
    channel.connection.close();
    attempt('a second close', () => channel.connection.close());
    attempt('a closing channel', () => channel.basic_publish('', NAME, ''));
  }

  function fetch() {
    channel.basic_get(NAME, got);
    attempt('a second get', () => channel.basic_get(NAME, got));
  }

  channel.add_callback(empty, [pika.spec.Basic.GetEmpty]);
  channel.confirm_delivery(fetch, show);
  channel.queue_declare(NAME, {
    exclusive: true,
    callback: () => channel.basic_publish('', NAME, 'x'),
  });
}

function unlimited(channel: Channel) {
  function received(channel: Channel, method: pika.spec.Basic.Deliver) {
    if (method.delivery_tag === 300) {
      console.log('holding 300 messages');
      channel.basic_ack(300, { multiple: true });
      channel.queue_delete(NAME);
    }
  }

  function cancelled(frame: pika.frame.Method<pika.spec.Basic.Cancel>) {
    console.log(frame.method.NAME, frame.method.consumer_tag, channel.consumer_tags.length);
    channel.connection.close();
  }

  function fill(frame: pika.frame.Method) {
    show(frame);
    for (let n = 0; n < 300; n++) channel.basic_publish('', NAME, 'x');
  }

  channel.add_on_cancel_callback(cancelled);
  channel.queue_declare(NAME, { exclusive: true });
  console.log(channel.basic_consume(NAME, received, { consumer_tag: 'mine', callback: fill }));
  attempt('a tag in use', () => channel.basic_consume(NAME, received, { consumer_tag: 'mine' }));
}

function refused(channel: Channel) {
  function reopen(channel: Channel) {
    const again = channel.connection.channel(7, (again) => again.basic_publish('missing', '', ''));
    console.log('opening', again.channel_number);
    again.add_on_close_callback(ended);
    again.add_on_close_callback(() => channel.connection.close());
  }

  channel.add_on_close_callback(reopen);
  channel.queue_declare(NAME, { exclusive: true });
  channel.basic_consume(NAME, console.log);
  channel.queue_declare('missing', { passive: true, callback: show });
}

function throwing(channel: Channel) {
  function received(channel: Channel, method: unknown, properties: unknown, body: Buffer) {
    console.log('received', body.toString());
    throw new RangeError('on purpose');
  }

  function fill() {
    channel.basic_publish('', NAME + '.throwing', 'first');
    channel.basic_publish('', NAME + '.throwing', 'second');
  }

  channel.queue_declare(NAME + '.throwing', { exclusive: true });
  channel.basic_consume(NAME + '.throwing', received, { callback: fill });
}

await play('requests', requests);
await play('basic_get', getting);
await play('no prefetch, and a cancel by the broker', unlimited);
await play('the broker closes a channel', refused);
await play('the broker closes the connection', (channel) => channel.flow(false));
await play('a callback throws', throwing);

console.log('-- close while opening');
new pika.SelectConnection(parameters, console.log, stop, console.log, loop).close();
await loop.start();

function timer_fails() {
  loop.remove_timeout(withdrawn);
  throw new TypeError('on purpose');
}

console.log('-- timers');
loop.call_later(0, timer_fails);
const withdrawn = loop.call_later(0, () => console.log('withdrawn'));
await loop.start().catch((error: Error) => console.log('start raises', error.name));
loop.add_callback_threadsafe(loop.stop);
await loop.start();
loop.stop();
loop.call_later(3600, console.log);
await loop.start();
console.log('done');
