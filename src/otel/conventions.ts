/** The names and attributes of spans and metrics, by OpenTelemetry's conventions for RabbitMQ and RPC. */
import { SpanKind, type Attributes, type Histogram, type Meter } from '@opentelemetry/api';
import type { Place } from '../client/tracing.js';
import type { PropertiesInput } from '../codec/properties.js';
import { bodySize, DIRECT_REPLY_TO, type Publication } from '../protocol/publication.js';
import type { Delivery } from '../session/consumer.js';

export const SCHEMA_URL = 'https://opentelemetry.io/schemas/1.45.0';
const SYSTEM = 'rabbitmq';
const BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

/** The library's metrics. A duration is found under the kind of span that it measures. */
export class Instruments {
  readonly sent;
  readonly consumed;
  readonly durations: Partial<Record<SpanKind, Histogram>>;

  constructor(meter: Meter) {
    const duration = (name: string, description: string): Histogram =>
      meter.createHistogram(name, {
        description,
        unit: 's',
        advice: { explicitBucketBoundaries: BUCKETS },
      });
    this.sent = meter.createCounter('messaging.client.sent.messages', {
      description: 'Messages sent to the broker',
      unit: '{message}',
    });
    this.consumed = meter.createCounter('messaging.client.consumed.messages', {
      description: 'Messages handed to a consumer',
      unit: '{message}',
    });
    this.durations = {
      [SpanKind.PRODUCER]: duration('messaging.client.operation.duration', 'Time of a publish'),
      [SpanKind.CONSUMER]: duration('messaging.process.duration', 'Time of handling a message'),
      [SpanKind.CLIENT]: duration('rpc.client.call.duration', 'Time of an RPC call'),
      [SpanKind.SERVER]: duration('rpc.server.call.duration', 'Time of an RPC handler'),
    };
  }
}

/** How one operation is described. */
export interface Operation {
  readonly name: string;
  readonly kind: SpanKind;
  readonly spanAttributes: Attributes;
  /** Each distinct value makes a time series, so nothing here differs from message to message. */
  readonly metricAttributes: Attributes;
}

export function publishOperation(place: Place, publication: Publication): Operation {
  const { exchange, routingKey, properties, body } = publication;
  const attributes = messageAttributes(routingKey, properties, body);
  return messaging('publish', place, exchange || routingKey, [exchange, routingKey], attributes);
}

export function processOperation(
  place: Place | undefined,
  queue: string,
  deliveries: readonly Delivery[],
): Operation {
  if (deliveries.length > 1) {
    const attributes = { 'messaging.batch.message_count': deliveries.length };
    return messaging('process', place, queue, [queue], attributes);
  }
  const [{ exchange, routing_key, delivery_tag }, properties, body] = deliveries[0] as Delivery;
  const route = [exchange, routing_key, queue === routing_key ? '' : queue];
  return messaging('process', place, queue, route, {
    'rabbitmq.message.delivery_tag': delivery_tag,
    ...messageAttributes(routing_key, properties, body),
  });
}

export function rpcOperation(kind: SpanKind, method: string): Operation {
  const isNamed = method !== '' && !isGenerated(method);
  return {
    name: isNamed ? method : SYSTEM,
    kind,
    spanAttributes: { 'rpc.system.name': SYSTEM, 'rpc.method': method },
    metricAttributes: { 'rpc.system.name': SYSTEM, 'rpc.method': isNamed ? method : '_OTHER' },
  };
}

/** `target` is the exchange or queue. `route` has the routing key too, and names the span. */
function messaging(
  operation: 'publish' | 'process',
  place: Place | undefined,
  target: string,
  route: string[],
  attributes: Attributes,
): Operation {
  const destination = route.filter(Boolean).join(':') || 'amq.default';
  const isAnonymous = route.some(isGenerated);
  const common = {
    'messaging.system.name': SYSTEM,
    'messaging.operation.name': operation,
    'messaging.operation.type': operation === 'publish' ? 'send' : 'process',
    ...(place && { 'server.address': place.host, 'server.port': place.port }),
  };
  return {
    name: isAnonymous ? operation : `${operation} ${destination}`,
    kind: operation === 'publish' ? SpanKind.PRODUCER : SpanKind.CONSUMER,
    // Spreads come last. On Node 20, each object that starts with one and grows gets its own shape.
    spanAttributes: {
      'messaging.destination.name': destination,
      'messaging.destination.anonymous': isAnonymous || undefined,
      ...common,
      ...attributes,
    },
    metricAttributes: isGenerated(target)
      ? common
      : { 'messaging.destination.name': target || 'amq.default', ...common },
  };
}

function messageAttributes(
  routingKey: string,
  properties: PropertiesInput | null,
  body: string | Uint8Array,
): Attributes {
  return {
    'rabbitmq.destination.routing_key': routingKey || undefined,
    'messaging.message.id': properties?.message_id ?? undefined,
    'messaging.message.conversation_id': properties?.correlation_id ?? undefined,
    'messaging.message.body.size': bodySize(body),
  };
}

/** A name that the broker made up stays out of span names and metrics, of which there should be few. */
function isGenerated(name: string): boolean {
  return name.startsWith('amq.gen-') || name.startsWith(DIRECT_REPLY_TO);
}
