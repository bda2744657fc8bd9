import { createContainerNode, findEngine } from './container-node.js';
import { createLocalNode } from './local-node.js';
import { findLocalServer } from './local-server.js';
import type { RabbitMQOptions } from './options.js';
import { RabbitMQ } from './rabbitmq.js';
import { attach } from './sharing.js';

const OPTIONS = ['runtime', 'config', 'plugins', 'tls'];

const REMEDIES = {
  container: 'start Docker or Podman and run `npm install --save-dev testcontainers`',
  local:
    'install RabbitMQ (`apt install rabbitmq-server`, `brew install rabbitmq`), or put your ' +
    'rabbitmq-server and erl on the PATH',
};

/**
 * Starts a throwaway RabbitMQ, and resolves when it takes connections.
 *
 * Where the `testcontainers` package is installed and a container engine answers, it runs the
 * official image, or the one that `RABBITMQ_IMAGE` names. Otherwise it starts a private node of the
 * local `rabbitmq-server`, with its own ports and folders and without touching a running service.
 * The broker listens on loopback only, unless the engine is on another machine. It permits
 * non-durable queues, which RabbitMQ 4.3 otherwise denies.
 *
 * Rejects with what to install if there is neither, and with the end of the broker's log if it does
 * not come up.
 *
 * @example
 * ```ts
 * await using broker = await startRabbitMQ();
 * await using connection = await pika.connect(broker.url);
 * ```
 */
export async function startRabbitMQ(options: RabbitMQOptions = {}): Promise<RabbitMQ> {
  const runtime = options.runtime ?? runtimeFromEnvironment();
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown !== undefined) {
    throw new TypeError(`startRabbitMQ has no option '${unknown}'; it has ${OPTIONS.join(', ')}`);
  }
  if (runtime !== undefined && !Object.hasOwn(REMEDIES, runtime)) {
    const name = options.runtime === undefined ? 'RABBITMQ_RUNTIME' : 'runtime';
    throw new TypeError(`${name} must be 'container' or 'local', not '${runtime}'`);
  }

  let why: { cause: unknown } | undefined;
  const engine = runtime === 'local' ? null : await findEngine((cause) => (why = { cause }));
  if (engine) return RabbitMQ.boot(await createContainerNode(engine, options));
  const path = runtime === 'container' ? null : findLocalServer();
  if (path !== null) return RabbitMQ.boot(await createLocalNode(path, options));

  const remedy = runtime ? REMEDIES[runtime] : `${REMEDIES.container}, or ${REMEDIES.local}`;
  throw new Error(`There is no RabbitMQ to start: ${remedy}.`, why);
}

/**
 * Returns the broker that another process on this machine started, so that all of a test runner's
 * workers can share one. Every method works as on the original, except that `stop()` does nothing.
 * The process that started the broker answers the calls, so it must not block its event loop.
 *
 * Rejects with a `TypeError` if `handle` is missing or is no handle, and with an `Error` if the
 * broker has been stopped.
 *
 * @param handle - The broker's {@link RabbitMQ.handle}, usually from an environment variable.
 * @example
 * ```ts
 * const broker = await attachRabbitMQ(process.env.RABBITMQ_HANDLE);
 * await using vhost = await broker.create_vhost();
 * ```
 */
export async function attachRabbitMQ(handle: string | undefined): Promise<RabbitMQ> {
  return new RabbitMQ(await attach(handle));
}

function runtimeFromEnvironment(): RabbitMQOptions['runtime'] {
  const value = process.env['RABBITMQ_RUNTIME']?.trim().toLowerCase();
  return (value || undefined) as RabbitMQOptions['runtime'];
}
