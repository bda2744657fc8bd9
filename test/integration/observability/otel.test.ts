import { context, metrics, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import * as pika from 'pika-ts';
import { encodeTable } from 'pika-ts/codec';
import { in_message_span, instrument } from 'pika-ts/otel';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { createVhost } from '../../support/broker.js';
import { PATIENT } from '../../support/outage.js';

const exporter = new InMemorySpanExporter();
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
trace.setGlobalTracerProvider(provider);
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
propagation.setGlobalPropagator(new W3CTraceContextPropagator());
const tracer = trace.getTracer('test');

const vhost = await createVhost();
afterAll(() => vhost.delete());

beforeEach(() => {
  exporter.reset();
  return instrument().disable;
});

const spans = () => exporter.getFinishedSpans();
const named = (name: string, kind?: SpanKind) =>
  spans().find((span) => span.name === name && (kind ?? span.kind) === span.kind)!;

/** The names of a finished span and its ancestors, outermost first. */
function lineage(span = named('work')): string[] {
  const parent = spans().find((s) => s.spanContext().spanId === span.parentSpanContext?.spanId);
  return [...(parent ? lineage(parent) : []), span.name];
}

const work = () => tracer.startSpan('work').end();

async function open(...queues: string[]) {
  const connection = await pika.connect(vhost.url, { recovery: PATIENT });
  onTestFinished(() => connection.close());
  const channel = await connection.channel();
  for (const queue of queues) await channel.queue_declare({ queue, exclusive: true });
  return { connection, channel };
}

function openBlocking(...queues: string[]) {
  const connection = new pika.BlockingConnection(vhost.url);
  onTestFinished(() => connection.close());
  const channel = connection.channel();
  channel.confirm_delivery();
  for (const queue of queues) channel.queue_declare({ queue, exclusive: true });
  return { connection, channel };
}

const throughRpc = (queue: string, method: string) => [
  'request',
  `publish ${queue}`,
  `process ${queue}`,
  method,
  `publish ${method}`,
  `process ${method}`,
  method,
  'work',
];

test('one trace crosses producer, consumer and RPC in the promise API', async () => {
  const { connection, channel } = await open('orders');
  await pika.RpcServer.start(connection, 'price', async () => {
    await Promise.resolve();
    work();
  });
  const client = new pika.RpcClient(connection);
  await channel.basic_consume('orders', async (ch, method) => {
    await client.call('price', '');
    ch.basic_ack(method.delivery_tag);
  });
  await tracer.startActiveSpan('request', async (span) => {
    await channel.basic_publish('', 'orders', 'order');
    span.end();
  });

  await expect.poll(() => named('work') && lineage()).toEqual(throughRpc('orders', 'price'));
  expect(new Set(spans().map((span) => span.spanContext().traceId)).size).toBe(1);
  for (const kind of [SpanKind.CLIENT, SpanKind.SERVER]) {
    expect(named('price', kind).attributes).toEqual({
      'rpc.system.name': 'rabbitmq',
      'rpc.method': 'price',
    });
  }
  await expect
    .poll(() => named('publish')?.attributes['messaging.destination.anonymous'])
    .toBe(true);
});

test('one trace crosses producer, consumer and RPC in the blocking API', async () => {
  const { connection, channel } = openBlocking('jobs');
  new pika.BlockingRpcServer(connection, 'quote', work);
  const client = new pika.BlockingRpcClient(connection);
  tracer.startActiveSpan('request', (span) => {
    channel.basic_publish('', 'jobs', 'job');
    span.end();
  });
  for (const [, properties] of channel.consume('jobs', true)) {
    in_message_span(properties, () => client.call('quote', ''));
    break;
  }
  await expect.poll(() => named('work') && lineage()).toEqual(throughRpc('jobs', 'quote'));
});

test('spans follow the conventions, and a loop body runs in its span', async () => {
  const { channel } = await open('audit');
  await channel.queue_bind('audit', 'amq.topic', 'user.*');
  const properties = { message_id: 'm1', correlation_id: 'c1' };
  await channel.basic_publish('amq.topic', 'user.new', 'héllo', { properties });
  for await (const [, received] of channel.consume('audit', true)) {
    await in_message_span(received, async () => work());
    break;
  }

  const names = ['publish amq.topic:user.new', 'process amq.topic:user.new:audit'];
  await expect.poll(lineage).toEqual([...names, 'work']);
  const [sent, processed] = names.map((name) => named(name));
  const shared = {
    'messaging.system.name': 'rabbitmq',
    'messaging.message.id': 'm1',
    'messaging.message.conversation_id': 'c1',
    'messaging.message.body.size': 6,
    'rabbitmq.destination.routing_key': 'user.new',
    'server.address': vhost.host,
    'server.port': vhost.port,
  };
  expect(sent.kind).toBe(SpanKind.PRODUCER);
  expect(sent.attributes).toEqual({
    ...shared,
    'messaging.operation.name': 'publish',
    'messaging.operation.type': 'send',
    'messaging.destination.name': 'amq.topic:user.new',
  });
  expect(processed.kind).toBe(SpanKind.CONSUMER);
  expect(processed.attributes).toEqual({
    ...shared,
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.destination.name': 'amq.topic:user.new:audit',
    'rabbitmq.message.delivery_tag': 1,
  });
  expect(processed.links.map((link) => link.context.spanId)).toEqual([sent.spanContext().spanId]);
});

test("the user's properties stay as they were, and other headers keep their wire types", () => {
  const { channel } = openBlocking('forward');
  const headers = Object.freeze({ long: pika.field.long(12), nested: [pika.field.long(1)] });
  const get = () => channel.basic_get('forward', true)[1]!;
  channel.basic_publish('', 'forward', '', { properties: Object.freeze({ headers }) });
  const first = get();
  const { traceparent } = first.headers!;

  for (const properties of [first, { headers: first.headers }]) {
    channel.basic_publish('', 'forward', '', { properties });
    const forwarded = get().headers!;
    expect(first.headers!.traceparent).toBe(traceparent);
    expect(forwarded.traceparent).not.toBe(traceparent);
    expect(encodeTable(forwarded)).toEqual(
      encodeTable({ ...headers, traceparent: forwarded.traceparent }),
    );
  }
});

test('a trace context that came as bytes is continued, also after basic_get', () => {
  instrument().disable();
  const { channel } = openBlocking('foreign');
  const traceId = 'ab'.repeat(16);
  const traceparent = Buffer.from(`00-${traceId}-${'cd'.repeat(8)}-01`);
  channel.basic_publish('', 'foreign', '', { properties: { headers: { traceparent } } });
  using _ = instrument();
  in_message_span(channel.basic_get('foreign', true)[1]!, work);
  expect(named('work').spanContext().traceId).toBe(traceId);
});

test('a failure marks its span and still reaches the caller', async () => {
  const { connection, channel } = await open('loop');
  const failure = (name: string, kind?: SpanKind) => {
    const { status, attributes } = named(name, kind);
    return status.code === SpanStatusCode.ERROR && attributes['error.type'];
  };
  const refuse = () => {
    throw new RangeError('refused');
  };

  await expect(channel.basic_publish('', 'nowhere', '', null, true)).rejects.toThrow(
    pika.exceptions.UnroutableError,
  );
  expect(failure('publish nowhere')).toBe('UnroutableError');

  await pika.RpcServer.start(connection, 'broken', refuse);
  await expect(new pika.RpcClient(connection).call('broken', '')).rejects.toThrow('refused');
  expect(failure('broken', SpanKind.SERVER)).toBe('RangeError');
  expect(failure('broken', SpanKind.CLIENT)).toBe('RpcRemoteError');

  await channel.basic_publish('', 'loop', '');
  for await (const [, properties] of channel.consume('loop', true)) {
    await expect(in_message_span(properties, async () => refuse())).rejects.toThrow('refused');
    break;
  }
  expect(failure('process loop')).toBe('RangeError');

  const blocking = openBlocking('callback').channel;
  blocking.basic_publish('', 'callback', '');
  blocking.basic_consume('callback', refuse);
  expect(() => blocking.start_consuming()).toThrow('refused');
  expect(failure('process callback')).toBe('RangeError');
});

test("a trace follows a Consumer's message through its retries, and a batch links to its messages", async () => {
  const { connection, channel } = await open('parked', 'batched');
  // On an exclusive queue the retry would be in place.
  await channel.queue_declare({ queue: 'retried', durable: true });
  const keywords = { dead_letter_queue: 'parked', on_error() {} };
  const failing = async () => {
    await Promise.resolve();
    work();
    throw new RangeError('refused');
  };
  const retry = { attempts: 2, initial_delay: 0.01 };
  await pika.Consumer.start(connection, 'retried', failing, { ...keywords, retry });
  await channel.basic_publish('', 'retried', '');
  await expect
    .poll(() => named('publish parked') && lineage(named('publish parked')))
    .toEqual([
      'publish retried',
      'process retried',
      'publish retried.retry.10ms',
      'process retried',
      'publish parked',
    ]);
  const all = (name: string) => spans().filter((span) => span.name === name);
  expect(all('work').map((span) => lineage(span).at(-2))).toEqual(Array(2).fill('process retried'));
  expect(all('process retried').map((span) => span.attributes)).toMatchObject(
    Array(2).fill({ 'error.type': 'RangeError', 'server.port': vhost.port }),
  );

  await pika.Consumer.start(connection, 'batched', () => {}, { batch: { size: 2, wait: 600 } });
  await Promise.all([1, 2].map(() => channel.basic_publish('', 'batched', '')));
  await expect.poll(() => all('process batched')).toHaveLength(1);
  expect(named('process batched').attributes['messaging.batch.message_count']).toBe(2);
  expect(named('process batched').links.map((link) => link.context.spanId)).toEqual(
    all('publish batched').map((span) => span.spanContext().spanId),
  );
});

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}

  /** Each series of a metric: its attributes, and its count. */
  async series(name: string) {
    const { scopeMetrics } = (await this.collect()).resourceMetrics;
    const metric = scopeMetrics[0]?.metrics.find(({ descriptor }) => descriptor.name === name);
    return (metric?.dataPoints ?? []).map(({ attributes, value }: any) => ({
      ...attributes,
      count: value.count ?? value,
    }));
  }
}

test('metrics count and time publishes, deliveries and calls, also with an SDK set up later', async () => {
  const { connection, channel } = await open('metered');
  await channel.queue_bind('metered', 'amq.topic', 'order.*');
  await channel.basic_publish('', 'early', '', { mandatory: false });
  const reader = new Reader();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  onTestFinished(() => metrics.disable());

  await channel.basic_publish('amq.topic', 'order.1', '');
  await channel.basic_publish('amq.topic', 'order.2', '');
  await expect(channel.basic_publish('', 'nowhere', '', null, true)).rejects.toThrow(
    pika.exceptions.UnroutableError,
  );
  await channel.basic_consume('metered', () => {}, { auto_ack: true });
  const series = (operation: string, type: string, destination: string, count: number) => ({
    'messaging.system.name': 'rabbitmq',
    'messaging.operation.name': operation,
    'messaging.operation.type': type,
    'messaging.destination.name': destination,
    'server.address': vhost.host,
    'server.port': vhost.port,
    count,
  });
  const sent = [
    series('publish', 'send', 'amq.topic', 2),
    { ...series('publish', 'send', 'nowhere', 1), 'error.type': 'UnroutableError' },
  ];
  const processed = [series('process', 'process', 'metered', 2)];
  await expect.poll(() => reader.series('messaging.process.duration')).toEqual(processed);
  expect(await reader.series('messaging.client.consumed.messages')).toEqual(processed);
  expect(await reader.series('messaging.client.sent.messages')).toEqual(sent);
  expect(await reader.series('messaging.client.operation.duration')).toEqual(sent);

  const own = new Reader();
  using _ = instrument({ meter_provider: new MeterProvider({ readers: [own] }) });
  await pika.RpcServer.start(connection, 'timed', () => '');
  await new pika.RpcClient(connection).call('timed', '');
  for (const side of ['client', 'server']) {
    expect(await own.series(`rpc.${side}.call.duration`)).toEqual([
      { 'rpc.system.name': 'rabbitmq', 'rpc.method': 'timed', count: 1 },
    ]);
  }
});

test('once disabled, there are no spans and no headers', () => {
  instrument().disable();
  const { channel } = openBlocking('quiet');
  channel.basic_publish('', 'quiet', '');
  const properties = channel.basic_get('quiet', true)[1]!;
  expect(properties.headers).toBeNull();
  expect(in_message_span(properties, () => 7)).toBe(7);
  expect(spans()).toEqual([]);
});

test('takes a provider and a propagator, and refuses anything else', () => {
  const own = new InMemorySpanExporter();
  using _ = instrument({
    tracer_provider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(own)] }),
    propagator: {
      inject: (_, carrier, setter) => setter.set(carrier, 'own', 'yes'),
      extract: (parent) => parent,
      fields: () => ['own'],
    },
  });
  const { channel } = openBlocking('own');
  channel.basic_publish('', 'own', '');
  expect(channel.basic_get('own', true)[1]!.headers).toEqual({ own: 'yes' });
  expect(own.getFinishedSpans().map((span) => span.name)).toEqual(['publish own']);
  expect(spans()).toEqual([]);

  expect(() => instrument({ tracerProvider: provider } as any)).toThrow(/tracer_provider/);
  expect(() => instrument({ propagator: {} as any })).toThrow(/TextMapPropagator/);
});
