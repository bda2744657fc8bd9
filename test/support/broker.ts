// The shared broker, as a test sees it. A test that needs an alarm or a restart starts its own with
// startRabbitMQ().
import { inject, onTestFinished } from 'vitest';
import { attachRabbitMQ } from 'pika-ts/testing';
import { CERTIFICATE_USER } from './certificates.js';

const description = inject('broker');
const shared = await attachRabbitMQ(description.handle);

export const broker = {
  url: shared.url,
  host: shared.host,
  port: shared.port,
  tls_port: shared.tls_port!,
  version: shared.version,
  major: Number.parseInt(shared.version),
  runtime: shared.runtime,
  handle: shared.handle,
  /** rabbitmqctl, which takes about a second. */
  ctl: shared.ctl.bind(shared),
};

/** Whether it is RabbitMQ 4.3 or later. */
export const is43 = broker.major * 100 + Number(broker.version.split('.')[1]) >= 403;

/**
 * PEM text: `ca`, and `cert` and `key` under `server` and `client`. The client certificate is
 * optional. With it, EXTERNAL logs in as `user`: to `/`, and to a fresh virtual host after
 * `allow_certificate_user()`.
 */
export const tls = { ...description.certificates, user: CERTIFICATE_USER };

export type TestVhost = Awaited<ReturnType<typeof createVhost>>;

/** An empty virtual host that the caller removes, for `beforeAll`. Tests may copy the object. */
export async function createVhost() {
  const vhost = await shared.create_vhost();
  return {
    ...vhost,
    tls_url: vhost.tls_url!,
    tls_port: vhost.tls_port!,
    /** Users belong to the whole broker, so each test picks a name of its own. */
    add_user: vhost.add_user.bind(vhost),
    allow_certificate_user: () => vhost.add_user(CERTIFICATE_USER, vhost.name),
    close_connections: () => vhost.close_connections(),
    delete: () => vhost.delete(),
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
