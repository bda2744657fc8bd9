/** Records the library's operations as spans and metrics. */
import {
  context,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Context,
  type Link,
  type MeterProvider,
  type Span,
  type TextMapPropagator,
  type Tracer as OtelTracer,
} from '@opentelemetry/api';
import { isThenable } from '../base/checks.js';
import { now } from '../base/timers.js';
import { VERSION } from '../base/version.generated.js';
import { tracing, type Place, type Tracer } from '../client/tracing.js';
import type { BasicProperties } from '../codec/properties.js';
import type { Publication } from '../protocol/publication.js';
import type { Delivery } from '../session/consumer.js';
import {
  Instruments,
  processOperation,
  publishOperation,
  rpcOperation,
  SCHEMA_URL,
  type Operation,
} from './conventions.js';
import { extract, inject } from './headers.js';

/** The errors of a publish that never left this process. */
const NOT_SENT = new Set(['PublishNotSent', 'TypeError', 'RangeError']);

/** An operation that has begun. */
interface Scope {
  readonly operation: Operation;
  readonly span: Span;
  /** The context in which the span is the active one. */
  readonly inside: Context;
  readonly began: number;
  errorType?: string;
}

export class Recorder implements Tracer {
  /** The `process` span of a message, for code that runs outside that span's callback. */
  private readonly scopes = new WeakMap<BasicProperties, Scope>();
  /** Where a `Consumer`'s message came from. */
  private readonly places = new WeakMap<BasicProperties, Place>();
  private meters: { provider: MeterProvider; instruments: Instruments } | null = null;

  constructor(
    private readonly tracer: OtelTracer,
    private readonly propagator: TextMapPropagator,
    private readonly meterProvider: () => MeterProvider,
  ) {}

  publish<T>(place: Place, publication: Publication, send: (traced: Publication) => T): T {
    const scope = this.start(publishOperation(place, publication), context.active());
    return this.record(scope, () => {
      const properties = inject(this.propagator, scope.inside, publication.properties);
      return send({ ...publication, properties });
    });
  }

  process<T>(place: Place, queue: string, delivery: Delivery, run: () => T): T {
    const operation = this.consumed(place, queue, delivery);
    return this.record(this.startProcessing(operation, [delivery]), run);
  }

  receive(place: Place, queue: string, delivery: Delivery): void {
    this.consumed(place, queue, delivery);
    this.places.set(delivery[1], place);
  }

  iterate(place: Place, queue: string, delivery: Delivery): () => void {
    const scope = this.startProcessing(this.consumed(place, queue, delivery), [delivery]);
    this.scopes.set(delivery[1], scope);
    return () => this.end(scope);
  }

  attempt<T>(queue: string, deliveries: readonly Delivery[], run: () => T): T {
    const [, properties] = deliveries[0] as Delivery;
    const operation = processOperation(this.places.get(properties), queue, deliveries);
    const scope = this.startProcessing(operation, deliveries);
    if (deliveries.length === 1) this.scopes.set(properties, scope);
    return this.record(scope, run);
  }

  /** Runs `run` in the message's `process` span or, if it has none, in its publisher's context. */
  resume<T>(properties: BasicProperties, run: () => T): T {
    const scope = this.scopes.get(properties);
    if (scope === undefined) return context.with(extract(this.propagator, properties), run);
    return within(scope, run, () => undefined);
  }

  call<T>(exchange: string, routingKey: string, run: () => T): T {
    const operation = rpcOperation(SpanKind.CLIENT, routingKey || exchange);
    return this.record(this.start(operation, context.active()), run);
  }

  serve<T>(queue: string, run: () => T): T {
    return this.record(this.start(rpcOperation(SpanKind.SERVER, queue), context.active()), run);
  }

  /** Looked up on each use, because a meter made before the SDK is registered stays silent for good. */
  private get instruments(): Instruments {
    const provider = this.meterProvider();
    if (this.meters?.provider !== provider) {
      const meter = provider.getMeter('pika-ts', VERSION, { schemaUrl: SCHEMA_URL });
      this.meters = { provider, instruments: new Instruments(meter) };
    }
    return this.meters.instruments;
  }

  /** Counts a delivery, and returns the operation that processes it. */
  private consumed(place: Place, queue: string, delivery: Delivery): Operation {
    const operation = processOperation(place, queue, [delivery]);
    this.instruments.consumed.add(1, operation.metricAttributes);
    return operation;
  }

  /** A span has one parent, so a batch starts a trace of its own and only links to its messages. */
  private startProcessing(operation: Operation, deliveries: readonly Delivery[]): Scope {
    const publishers = deliveries.map(([, properties]) => extract(this.propagator, properties));
    const links = publishers.flatMap((publisher) => {
      const creation = trace.getSpanContext(publisher);
      return creation === undefined ? [] : [{ context: creation }];
    });
    const parent = publishers.length === 1 ? (publishers[0] as Context) : ROOT_CONTEXT;
    return this.start(operation, parent, links);
  }

  private start(operation: Operation, parent: Context, links: Link[] = []): Scope {
    const { name, kind, spanAttributes: attributes } = operation;
    const span = this.tracer.startSpan(name, { kind, attributes, links }, parent);
    return { operation, span, inside: trace.setSpan(parent, span), began: now() };
  }

  /** Runs `run` in a span that ends with it. */
  private record<T>(scope: Scope, run: () => T): T {
    return within(scope, run, () => this.end(scope));
  }

  private end({ operation, span, inside, began, errorType }: Scope): void {
    const { kind, metricAttributes } = operation;
    const { durations, sent } = this.instruments;
    const attributes = errorType
      ? { ...metricAttributes, 'error.type': errorType }
      : metricAttributes;
    tracing.isEndingSpan = true;
    try {
      span.end();
    } finally {
      tracing.isEndingSpan = false;
    }
    durations[kind]?.record((now() - began) / 1000, attributes, inside);
    if (kind === SpanKind.PRODUCER && !NOT_SENT.has(errorType ?? '')) sent.add(1, attributes);
  }
}

/** Runs `run` in a span, records a failure, and calls `done` once the outcome is known. */
function within<T>(scope: Scope, run: () => T, done: () => void): T {
  const { span, inside } = scope;
  const succeed = <Value>(value: Value): Value => {
    done();
    return value;
  };
  const fail = (error: unknown): never => {
    const known = error instanceof Error ? error : null;
    scope.errorType = known?.name ?? '_OTHER';
    if (span.isRecording()) {
      span.setAttribute('error.type', scope.errorType);
      span.setStatus({ code: SpanStatusCode.ERROR, message: known?.message });
    }
    done();
    throw error;
  };
  let result: T;
  try {
    result = context.with(inside, run);
  } catch (error) {
    return fail(error);
  }
  // The derived promise is the one returned, so that a rejection that nobody handles stays unhandled.
  return isThenable(result) ? (Promise.resolve(result).then(succeed, fail) as T) : succeed(result);
}
