// Turns tracing on with OpenTelemetry's SDK. Every span is recorded, and none is exported.
import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { instrument } from 'pika-ts/otel';

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
instrument({
  tracer_provider: new BasicTracerProvider(),
  propagator: new W3CTraceContextPropagator(),
});
