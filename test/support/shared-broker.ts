// The broker that integration tests share. Tests run in other processes than its owner, so they
// reach its methods through a small HTTP server on loopback.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { startRabbitMQ, type VirtualHost } from '../../src/testing/index.js';
import { CERTIFICATE_USER, makeCertificates, type Certificates } from './certificates.js';

export interface BrokerDescription {
  url: string;
  host: string;
  port: number;
  tls_port: number;
  version: string;
  runtime: 'container' | 'local';
  certificates: Certificates;
  handle: string;
  controlUrl: string;
}

declare module 'vitest' {
  interface ProvidedContext {
    broker: BrokerDescription;
  }
}

export async function startSharedBroker() {
  const certificates = makeCertificates();
  const broker = await startRabbitMQ({
    tls: { ca: certificates.ca, ...certificates.server, verify_client: 'optional' },
  });
  await broker.add_user(CERTIFICATE_USER, randomUUID());

  const vhosts = new Map<string, VirtualHost>();
  const operations: Record<string, (...args: any[]) => unknown> = {
    version: () => broker.version,
    ctl: (...args) => broker.ctl(...args),
    create_vhost: async () => {
      const vhost = await broker.create_vhost();
      vhosts.set(vhost.name, vhost);
      return vhost;
    },
    delete_vhost: (name) =>
      vhosts
        .get(name)!
        .delete()
        .finally(() => vhosts.delete(name)),
    close_connections: (name) => vhosts.get(name)!.close_connections(),
    add_user: (name, user, password, permissions) =>
      vhosts.get(name)!.add_user(user, password, permissions),
  };

  const secretPath = `/${randomUUID()}`;
  const server = createServer(async (incoming, response) => {
    try {
      if (incoming.url !== secretPath) throw new Error('Wrong control URL');
      const [operation, ...args] = (await json(incoming)) as [string, ...unknown[]];
      response.end(JSON.stringify({ result: await operations[operation]!(...args) }));
    } catch (error) {
      response.end(JSON.stringify({ error: String(error) }));
    }
  });
  await once(server.listen(0, broker.host), 'listening');

  const description: BrokerDescription = {
    ...broker,
    tls_port: broker.tls_port!,
    certificates,
    handle: broker.handle,
    controlUrl: `http://${broker.host}:${(server.address() as AddressInfo).port}${secretPath}`,
  };
  async function stop() {
    server.close();
    await broker.stop();
  }
  return { description, stop };
}

/** Runs one of the operations above in the process that owns the broker. */
export async function control<Result = void>(
  { controlUrl }: BrokerDescription,
  ...call: [operation: string, ...args: unknown[]]
): Promise<Result> {
  // No kept-alive socket: it would go stale while a test blocks its thread.
  const outgoing = request(controlUrl, { method: 'POST', agent: false }).end(JSON.stringify(call));
  const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
  const { result, error } = (await json(response)) as { result: Result; error?: string };
  if (error !== undefined) throw new Error(error);
  return result;
}
