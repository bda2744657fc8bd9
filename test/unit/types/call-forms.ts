// Compiled and never run. A line under `@ts-expect-error` must fail to compile; all others must not.
import * as pika from '../../../src/index.js';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `is<T>()(value)` compiles only if `value` has exactly the type `T`, so never for `any`. */
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: Same<Actual, Expected> extends true ? [] : [never]
) => void;

interface Trace {
  id: string;
}
declare function maybe<T>(): T | undefined;
declare const trace: Trace;
declare const text: string;
declare const signal: AbortSignal;
declare const connection: pika.BlockingConnection;
declare const channel: pika.BlockingChannel;
type Connection = pika.BlockingConnection;
type Channel = pika.BlockingChannel;
type Result<T> = T;

// Both APIs: the test compiles this part a second time with the promise API's types.
is<Result<Channel>>()(connection.channel());
connection.channel(5);
connection.channel({ channel_number: 5, timeout: 1 });
connection.update_secret('token', 'why');
connection.update_secret({ new_secret: 'token', reason: 'why' });
connection.close(200, { reply_text: 'done' });
connection.add_on_connection_blocked_callback((c, frame) => {
  is<Connection>()(c);
  is<string>()(frame.method.reason);
});
connection.add_on_connection_blocked_callback({ callback: (c) => is<Connection>()(c) });
connection.add_on_connection_unblocked_callback({ callback: (c) => is<Connection>()(c) });
connection.on('channel_lost', (ch) => is<Channel>()(ch));
// @ts-expect-error: no such event
connection.on('error', () => {});

is<Result<pika.frame.Method<pika.spec.Queue.DeclareOk>>>()(channel.queue_declare('q'));
channel.queue_declare();
channel.queue_declare({ exclusive: true });
channel.queue_declare({ queue: 'q', durable: true, arguments: { 'x-queue-type': 'quorum' } });
channel.queue_declare('q', { durable: true });
channel.queue_declare('q', false, true);
channel.queue_declare('q', false, true, { auto_delete: false });
channel.queue_declare('q', false, true, false, false, null);
channel.queue_declare('q', false, true, false, false, { arguments: { 'x-max-length': 1 } });
channel.queue_declare('q', false, true, false, false, { 'x-max-length': 1 }, {});
// @ts-expect-error: unknown keyword
channel.queue_declare({ queue: 'q', durabel: true });
// @ts-expect-error: unknown keyword
channel.queue_declare('q', { durabel: true });
// @ts-expect-error: doubled keyword
channel.queue_declare('q', { queue: 'q' });
// @ts-expect-error: doubled keyword
channel.queue_declare('q', false, true, { durable: true });
// @ts-expect-error: a last plain object is the keywords
channel.queue_declare('q', false, true, false, false, { 'x-max-length': 1 });
channel.queue_declare('q', undefined, true);
channel.queue_declare('q', maybe<{ durable: boolean }>());
// @ts-expect-error: the keywords come last, in one object
channel.queue_declare('q', { durable: true }, { timeout: 1 });
// @ts-expect-error: the keywords come last, in one object
channel.queue_declare({ queue: 'q' }, { timeout: 1 });
// @ts-expect-error: a string is no flag
channel.queue_declare('q', 'durable');
channel.queue_declare('q', { arguments: { 'x-queue-type': text, 'x-plugin': 1 } });
channel.queue_declare({ queue: text, arguments: trace });
channel.queue_declare({ queue: 'q', arguments: maybe<pika.FieldTable>() ?? null });
const widened = { queue: 'q', arguments: { 'x-queue-type': 'quorum', 'x-max-length': 1 } };
channel.queue_declare(widened);
channel.queue_declare(maybe<pika.QueueDeclareKeywords>());
// @ts-expect-error: no such type of queue
channel.queue_declare({ queue: text, arguments: { 'x-queue-type': 'qourum' } });
// @ts-expect-error: no such type of queue
channel.queue_declare(text, { arguments: { 'x-queue-type': 'qourum' } });
// @ts-expect-error: no such type of queue
channel.queue_declare('q', false, true, { arguments: { 'x-queue-type': 'qourum' } });
// @ts-expect-error: no such type of queue
channel.queue_declare('q', false, true, false, false, { 'x-queue-type': 'qourum' }, {});
channel.queue_bind('q', 'x', { arguments: trace });
// @ts-expect-error: no exchange
channel.queue_bind('q');
channel.queue_bind({ exchange: 'x', queue: 'q' });
channel.queue_bind('q', 'x', 'key');
channel.queue_bind('q', { exchange: 'x', routing_key: 'key' });
channel.queue_bind('q', 'x', { arguments: { 'x-match': 'all' } });
channel.queue_unbind('q', 'x', null, null);
// @ts-expect-error: no exchange
channel.queue_bind('q', { routing_key: 'key' });
channel.queue_delete('q', { if_empty: true });
channel.queue_purge({ queue: 'q' });

channel.exchange_declare('x');
channel.exchange_declare('x', pika.ExchangeType.topic, { durable: true });
channel.exchange_declare('x', 'x-consistent-hash');
channel.exchange_declare({ exchange: 'x', exchange_type: 'fanout' });
channel.exchange_declare({ exchange: 'x', type: 'direct', auto_delete: false });
channel.exchange_declare('x', { type: 'direct' });
// @ts-expect-error: doubled keyword
channel.exchange_declare('x', 'direct', { type: 'fanout' });
// @ts-expect-error: doubled keyword
channel.exchange_declare({ exchange: 'x', exchange_type: 'direct', type: 'fanout' });
channel.exchange_bind('to', 'from', { routing_key: 'key' });
channel.exchange_unbind({ destination: 'to', source: 'from' });
channel.exchange_delete('x', true);

const props = new pika.BasicProperties();
is<Result<void>>()(channel.basic_publish('', 'q', 'body'));
channel.basic_publish('', 'q', new Uint8Array(1), props, true);
channel.basic_publish('', 'q', 'body', { content_type: 'text/plain' }, true);
channel.basic_publish('', 'q', 'body', props, { mandatory: true });
channel.basic_publish('', 'q', 'body', { properties: { delivery_mode: 2 }, timeout: 1 });
channel.basic_publish('', { routing_key: 'q', body: Buffer.from('body') });
channel.basic_publish({ properties: props, body: 'body', exchange: '', routing_key: 'q' });
channel.basic_publish('', 'q', 'body', props);
channel.basic_publish('', 'q', 'body', null);
channel.basic_publish('', 'q', 'body', maybe<pika.BasicProperties | null>());
channel.basic_publish('', 'q', 'body', null, maybe<boolean>());
channel.basic_publish('', 'q', 'body', maybe<{ mandatory: boolean }>());
channel.basic_publish('', 'q', 'body', { properties: { headers: trace } });
channel.basic_publish('', 'q', 'body', { headers: trace }, true);
channel.basic_publish({ exchange: '', routing_key: 'q', json: trace });
channel.basic_publish('', { routing_key: 'q', json: trace });
channel.basic_publish('', 'q', { json: trace, properties: { headers: trace } });
// @ts-expect-error: a body and JSON
channel.basic_publish({ exchange: '', routing_key: 'q', body: '', json: 1 });
// @ts-expect-error: a body and JSON
channel.basic_publish('', 'q', 'body', { json: 1 });
// @ts-expect-error: properties among the keywords
channel.basic_publish('', 'q', 'body', { headers: {}, mandatory: true });
// @ts-expect-error: no body
channel.basic_publish({ exchange: '', routing_key: 'q' });
// @ts-expect-error: an object is no body
channel.basic_publish('', 'q', { id: 1 });
// @ts-expect-error: a last plain object is the keywords
channel.basic_publish('', 'q', 'body', { content_type: 'text/plain' });
// @ts-expect-error: unknown property
channel.basic_publish('', 'q', 'body', { properties: { contentType: 'text/plain' } });
// @ts-expect-error: doubled keyword
channel.basic_publish('', 'q', 'body', { body: 'again' });

const tag = channel.basic_consume('q', (ch, method, properties, body) => {
  is<Channel>()(ch);
  is<pika.spec.Basic.Deliver>()(method);
  is<pika.BasicProperties>()(properties);
  is<Buffer>()(body);
  is<number | undefined>()(properties.headers?.['x-death']?.[0]?.count);
  is<number | undefined>()(properties.headers?.['x-delivery-count']);
});
is<Result<string>>()(tag);
channel.basic_consume('q', (ch) => is<Channel>()(ch), true);
channel.basic_consume('q', (ch) => is<Channel>()(ch), { auto_ack: true });
channel.basic_consume('q', (ch) => is<Channel>()(ch), true, { consumer_tag: 'tag' });
channel.basic_consume('q', (ch) => is<Channel>()(ch), true, false, null, null);
channel.basic_consume('q', { on_message_callback: (ch) => is<Channel>()(ch), no_ack: true });
channel.basic_consume({ queue: 'q', on_message_callback: (ch) => is<Channel>()(ch) });
channel.basic_consume({ queue: 'q', consumer_callback: (ch) => is<Channel>()(ch), no_ack: false });
channel.basic_consume((ch) => is<Channel>()(ch), { queue: 'q' });
channel.basic_consume((ch) => is<Channel>()(ch), { no_ack: true, queue: 'q' });
channel.basic_consume((ch) => is<Channel>()(ch), 'q', true);
channel.basic_consume((ch) => is<Channel>()(ch), 'q', { no_ack: true });
const ignore = () => {};
channel.basic_consume((ch) => is<Channel>()(ch), 'q');
channel.basic_consume((ch) => is<Channel>()(ch), 'q', true, false, null, { arguments: trace });
channel.basic_consume(ignore, { queue: text });
channel.basic_consume(JSON.parse(text), (ch) => is<Channel>()(ch));
export function generic<Queue extends string, P extends pika.BasicProperties>(queue: Queue, p: P) {
  channel.basic_consume(queue, (ch) => is<Channel>()(ch));
  channel.basic_consume(queue, (ch) => is<Channel>()(ch), { auto_ack: true });
  channel.basic_consume(queue, { on_message_callback: (ch) => is<Channel>()(ch) });
  channel.basic_publish('', queue, 'body', p);
}
// @ts-expect-error: no queue
channel.basic_consume(ignore);
// @ts-expect-error: no queue
channel.basic_consume(ignore, { no_ack: true });
// @ts-expect-error: no queue
channel.basic_consume(ignore, undefined, true);
// @ts-expect-error: no queue
channel.basic_consume({ on_message_callback: ignore });
// @ts-expect-error: no queue
channel.basic_consume(ignore, ignore);
// @ts-expect-error: no callback
channel.basic_consume('q', 'q');
// @ts-expect-error: no callback
channel.basic_consume('q', { auto_ack: true });
// @ts-expect-error: no callback
channel.basic_consume({ queue: 'q' });
// @ts-expect-error: unknown keyword
channel.basic_consume('q', ignore, { noAck: true });
// @ts-expect-error: doubled keyword
channel.basic_consume('q', ignore, { auto_ack: true, no_ack: true });
// @ts-expect-error: doubled keyword
channel.basic_consume('q', ignore, true, { no_ack: true });
// @ts-expect-error: doubled keyword
channel.basic_consume('q', ignore, { on_message_callback: ignore });
// @ts-expect-error: doubled keyword
channel.basic_consume({ queue: 'q', on_message_callback: ignore, consumer_callback: ignore });

channel.add_on_return_callback((ch) => is<Channel>()(ch));
channel.add_on_return_callback({ callback: (ch) => is<Channel>()(ch) });
channel.add_on_cancel_callback({ callback: (frame) => is<string>()(frame.method.consumer_tag) });

is<boolean>()(channel.basic_ack({ delivery_tag: 1 }));
channel.basic_ack(1, { multiple: true });
channel.basic_nack(1, false, { requeue: false });
channel.basic_nack(1, { requeue: false });
channel.basic_reject(1, false);
// @ts-expect-error: reject has no `multiple`
channel.basic_reject(1, { multiple: true });
channel.basic_qos({ prefetch_count: 1 });
channel.basic_qos(0, 1, { all_channels: true });
channel.basic_qos();
channel.basic_qos(0, 10);
channel.basic_qos(0, { prefetch_count: 10 });
// @ts-expect-error: the first parameter is a size
channel.basic_qos(10);
// @ts-expect-error: the first parameter is a size
channel.basic_qos(10, { global_qos: true });
channel.basic_recover({ requeue: true });
channel.basic_cancel({ consumer_tag: 'tag' });
channel.stop_consuming();
channel.stop_consuming('tag');
channel.close(0, 'done');

export async function narrowing() {
  const [method, properties, body] = await channel.basic_get('q', { auto_ack: true });
  // @ts-expect-error: the queue may be empty
  void body.length;
  if (method) {
    is<pika.BasicProperties>()(properties);
    is<Buffer>()(body);
  }
  for await (const [, , body] of channel.consume('q', { auto_ack: true })) is<Buffer>()(body);
  for await (const [, , body] of channel.consume({ queue: 'q' })) is<Buffer>()(body);
  for await (const [method, , body] of channel.consume('q', { inactivity_timeout: 1 })) {
    is<Buffer | null>()(body);
    if (method) is<Buffer>()(body);
  }
  for await (const [, , body] of channel.consume({ queue: 'q', inactivity_timeout: 1 })) {
    is<Buffer | null>()(body);
  }
  for await (const [, , body] of channel.consume('q')) is<Buffer>()(body);
  for await (const [, , body] of channel.consume('q', true, false)) is<Buffer>()(body);
  for await (const [, , body] of channel.consume('q', true, { inactivity_timeout: 1 })) {
    is<Buffer | null>()(body);
  }
  for await (const [, , body] of channel.consume('q', { inactivity_timeout: maybe<number>() })) {
    is<Buffer | null>()(body);
  }
  channel.consume('q', true, false, null, 1);
}

// One API only: the second compilation ends here.
// @ts-expect-error: nothing could abort while the thread is blocked
channel.queue_declare({ queue: 'q', signal });
// @ts-expect-error: nothing could abort while the thread is blocked
channel.basic_publish('', 'q', 'body', { signal });
// @ts-expect-error: nothing could abort while the thread is blocked
channel.start_consuming({ signal });
// @ts-expect-error: the promise API's keyword
channel.basic_consume('q', ignore, { concurrency: 2 });
// @ts-expect-error: the promise API's keyword
connection.channel({ confirm: false });
connection.process_data_events({ time_limit: null });
connection.remove_timeout(connection.call_later(1, ignore));

export async function promised() {
  await using connection = await pika.connect(['amqp://a', 'amqp://b'], { heartbeat: 5, signal });
  const channel = await connection.channel({ confirm: false, signal });
  await channel.basic_publish('', 'q', 'body', { signal, timeout: 1 });
  await channel.basic_consume('q', async (ch) => is<pika.AsyncChannel>()(ch), {
    concurrency: 2,
    on_error: (_error, ch) => is<pika.AsyncChannel>()(ch),
  });
  await connection.process_data_events();
}

const credentials = new pika.PlainCredentials('user', 'password');
new pika.BlockingConnection();
new pika.BlockingConnection(new pika.ConnectionParameters('localhost'));
new pika.BlockingConnection({ parameters: new pika.URLParameters('amqp://localhost') });
new pika.ConnectionParameters({ credentials, virtual_host: '/', host: 'localhost' });
new pika.ConnectionParameters('localhost', '5672', '/', credentials, { heartbeat_interval: 5 });
new pika.ConnectionParameters('localhost', 5672, '/', credentials);
new pika.ConnectionParameters('localhost', 5672, '/', { credentials });
new pika.ConnectionParameters('localhost', 5672, '/', credentials, 10, 4096, 5, { locale: 'C' });
new pika.PlainCredentials('user', 'password', true, { expires_in: 1 });
new pika.PlainCredentials('user', { password: 'password' });
// @ts-expect-error: no password
new pika.PlainCredentials('user');
// @ts-expect-error: doubled keyword
new pika.ConnectionParameters('localhost', 5672, '/', credentials, 10, 4096, { port: 1 });
// @ts-expect-error: doubled keyword
new pika.ConnectionParameters('localhost', { host: 'other' });
// @ts-expect-error: unknown keyword
new pika.ConnectionParameters({ hostname: 'localhost' });

new pika.BasicProperties({ delivery_mode: pika.DeliveryMode.Persistent, headers: { a: [1n] } });
new pika.BasicProperties('text/plain', { delivery_mode: 2 });
new pika.BasicProperties('text/plain', null, trace, 2);
// @ts-expect-error: a last plain object is the keywords
new pika.BasicProperties('text/plain', null, { id: 'a' });
// @ts-expect-error: it must be a string, as in pika
new pika.BasicProperties({ expiration: 60000 });
// @ts-expect-error: unknown keyword
new pika.BasicProperties({ durable: false });
props.content_type = 'application/json';
props.durable = false;
// @ts-expect-error: it would persist nothing
props.durable = true;
