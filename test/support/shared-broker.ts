// Starts the broker that the tests share. Each test file attaches to it by its handle.
import { randomUUID } from 'node:crypto';
import { startRabbitMQ } from 'pika-ts/testing';
import { CERTIFICATE_USER, makeCertificates, type Certificates } from './certificates.js';

export interface BrokerDescription {
  handle: string;
  url: string;
  host: string;
  port: number;
  tls_port: number;
  version: string;
  runtime: 'container' | 'local';
  certificates: Certificates;
}

declare module 'vitest' {
  interface ProvidedContext {
    broker: BrokerDescription;
  }
}

/** Starts the broker, and keeps this process alive until `stop()`. */
export async function startSharedBroker() {
  const certificates = makeCertificates();
  const broker = await startRabbitMQ({
    // By default, a client that is stalled for 5 s in its handshake is dropped.
    config: { handshake_timeout: 60_000, ssl_handshake_timeout: 60_000 },
    tls: { ca: certificates.ca, ...certificates.server, verify_client: 'optional' },
  });
  await broker.add_user(CERTIFICATE_USER, randomUUID());

  const keepAlive = setInterval(() => {}, 60_000);
  const description: BrokerDescription = {
    ...broker,
    tls_port: broker.tls_port!,
    handle: broker.handle,
    certificates,
  };
  return { description, stop: () => (clearInterval(keepAlive), broker.stop()) };
}
