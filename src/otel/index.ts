/**
 * OpenTelemetry spans and metrics for publishing, consuming and RPC, in both APIs. It needs the
 * `@opentelemetry/api` package, and costs nothing until {@link instrument} is called.
 *
 * @module pika-ts/otel
 */
import {
  metrics,
  propagation,
  trace,
  type MeterProvider,
  type TextMapPropagator,
  type TracerProvider,
} from '@opentelemetry/api';
import { nullable, wrongType } from '../base/checks.js';
import { Signature, type Check } from '../base/keywords.js';
import { VERSION } from '../base/version.generated.js';
import { tracing } from '../client/tracing.js';
import type { BasicProperties } from '../codec/properties.js';
import { SCHEMA_URL } from './conventions.js';
import { Recorder } from './recorder.js';

/** Options of {@link instrument}. */
export interface InstrumentKeywords {
  /** Makes the spans. By default, the global provider. */
  tracer_provider?: TracerProvider | null;
  /** Records the metrics. By default, the global provider. */
  meter_provider?: MeterProvider | null;
  /** Writes and reads the trace context in a message's headers. By default, the global one. */
  propagator?: TextMapPropagator | null;
}

/** The recording that {@link instrument} turned on. */
export interface Instrumentation extends Disposable {
  /** Turns it off. Spans that have begun still end. */
  disable(): void;
}

function objectWith<T>(method: keyof T, expected: string): Check<T | null> {
  return nullable((value, name) => {
    if (typeof (value as T)[method] !== 'function') throw wrongType(name, expected, value);
    return value as T;
  });
}

const INSTRUMENT = new Signature(
  'instrument',
  {
    tracer_provider: objectWith<TracerProvider>('getTracer', 'a TracerProvider'),
    meter_provider: objectWith<MeterProvider>('getMeter', 'a MeterProvider'),
    propagator: objectWith<TextMapPropagator>('inject', 'a TextMapPropagator'),
  },
  'tracer_provider',
);

/**
 * Traces and measures every connection of the program, open ones too, in place of any earlier call.
 *
 * A publish gets a span that lasts until its confirm, and its trace context travels in the headers
 * of a copy of the properties. A consumer's callback or loop body gets a `process` span in the
 * publisher's trace, and an RPC call and its handler get a client and a server span. A span whose
 * work fails has the error status and `error.type`. No span holds a body or a header's value.
 * The same operations are counted and timed, under the names of the semantic conventions.
 *
 * @example
 * ```ts
 * import { instrument } from 'pika-ts/otel';
 *
 * instrument();
 * ```
 */
export function instrument(keywords: InstrumentKeywords = {}): Instrumentation {
  const { tracer_provider, meter_provider, propagator } = INSTRUMENT.bind([keywords]);
  const provider = tracer_provider ?? trace.getTracerProvider();
  const tracer = new Recorder(
    provider.getTracer('pika-ts', VERSION, { schemaUrl: SCHEMA_URL }),
    propagator ?? propagation,
    () => meter_provider ?? metrics.getMeterProvider(),
  );
  const disable = (): void => {
    if (tracing.tracer === tracer) tracing.tracer = null;
  };
  tracing.tracer = tracer;
  return { disable, [Symbol.dispose]: disable };
}

/**
 * Runs `run` as part of a message's trace, and returns its result. A callback has no need of this, but
 * a `consume()` loop cannot make a span active in its own body. If `run` fails, the message's
 * `process` span records that. A message from `basic_get` has no such span, and `run` continues the
 * publisher's trace. While tracing is off, it only calls `run`.
 *
 * @example
 * ```ts
 * for await (const [method, properties, body] of channel.consume('tasks')) {
 *   await in_message_span(properties, () => work(body));
 *   channel.basic_ack(method.delivery_tag);
 * }
 * ```
 */
export function in_message_span<T>(properties: BasicProperties, run: () => T): T {
  const { tracer } = tracing;
  return tracer === null ? run() : tracer.resume(properties, run);
}
