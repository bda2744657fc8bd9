// The shared broker, as a test sees it. A test that needs an alarm or a restart starts its own with
// startRabbitMQ().
import { inject, onTestFinished } from 'vitest';
import type { Permissions } from '../../src/testing/index.js';
import { CERTIFICATE_USER } from './certificates.js';
import { control } from './shared-broker.js';

const description = inject('broker');

export const broker = {
  url: description.url,
  host: description.host,
  port: description.port,
  tls_port: description.tls_port,
  version: description.version,
  major: Number.parseInt(description.version),
  runtime: description.runtime,
  handle: description.handle,
  /** rabbitmqctl, which takes about a second. */
  ctl: (...args: string[]) => control<string>(description, 'ctl', ...args),
};

/**
 * PEM text: `ca`, and `cert` and `key` under `server` and `client`. The client certificate is
 * optional. With it, EXTERNAL logs in as `user`: to `/`, and to a fresh virtual host after
 * `allow_certificate_user()`.
 */
export const tls = { ...description.certificates, user: CERTIFICATE_USER };

interface VhostAddress {
  name: string;
  url: string;
  host: string;
  port: number;
  tls_url: string;
  tls_port: number;
}

export type TestVhost = Awaited<ReturnType<typeof createVhost>>;

/** An empty virtual host that the caller removes, for `beforeAll`. */
export async function createVhost() {
  const address = await control<VhostAddress>(description, 'create_vhost');
  /** Users belong to the whole broker, so each test picks a name of its own. */
  const add_user = (user: string, password: string, permissions: Permissions = {}) =>
    control(description, 'add_user', address.name, user, password, permissions);
  return {
    ...address,
    add_user,
    allow_certificate_user: () => add_user(CERTIFICATE_USER, address.name),
    close_connections: () => control(description, 'close_connections', address.name),
    delete: () => control(description, 'delete_vhost', address.name),
  };
}

/**
 * An empty virtual host that is removed after the running test.
 * A concurrent test passes its context, since vitest cannot tell which test is calling.
 */
export async function freshVhost(context = { onTestFinished }) {
  const creating = createVhost();
  context.onTestFinished(async () => (await creating).delete());
  return creating;
}
