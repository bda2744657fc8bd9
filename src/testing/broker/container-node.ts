import { Buffer } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import type { RequestOptions } from 'node:https';
import type * as Testcontainers from 'testcontainers';
import { freePort, LOOPBACK } from '../ports.js';
import { Watchdog } from '../watchdog/watchdog.js';
import type { BrokerNode, CommandResult } from './node.js';
import { guestPassword, nodeConfig, type NodeConfig, type RabbitMQOptions } from './options.js';

const DEFAULT_IMAGE = 'rabbitmq:4.3.6';
const NODE_NAME = 'rabbit@localhost';
const FOLDER = '/etc/rabbitmq';
// The image has settings in conf.d. They override rabbitmq.conf, and the last file by name wins.
const CONF_FILE = 'conf.d/zz-pika-ts.conf';
const INNER_PORT = 5672;
const INNER_TLS_PORT = 5671;
const THIS_MACHINE = ['localhost', LOOPBACK, '::1'];
// The official image has erl on its PATH, but erl_call only beside the file that erl links to.
const WITH_ERLANG_TOOLS = 'PATH=$PATH:$(dirname "$(readlink -f "$(command -v erl)")"); exec "$@"';

/** A container engine that answers, and the library that drives it. */
export interface Engine {
  library: typeof Testcontainers;
  client: Testcontainers.ContainerRuntimeClient;
}

/**
 * Finds the container engine. Without one, or without the testcontainers package, it tells
 * `onMissing` why and returns `null`.
 */
export async function findEngine(onMissing?: (cause: unknown) => void): Promise<Engine | null> {
  try {
    const library = await import('testcontainers');
    return { library, client: await library.getContainerRuntimeClient() };
  } catch (cause) {
    onMissing?.(cause);
    return null;
  }
}

/**
 * Creates a broker's container, ready to launch.
 *
 * This avoids testcontainers' `GenericContainer`. That publishes on every interface, at ports that
 * change on restart. It also waits for each port that the image exposes, which Podman never binds.
 */
export async function createContainerNode(
  { library, client }: Engine,
  options: RabbitMQOptions,
): Promise<BrokerNode> {
  const engineHost = client.info.containerRuntime.host;
  const isRemote = !THIS_MACHINE.includes(engineHost);
  // A remote broker must listen on the network, where the well-known password would let anyone in.
  const password = guestPassword(options, isRemote ? `guest-${randomUUID()}` : undefined);
  const { files, env } = nodeConfig(options, {
    folder: FOLDER,
    confFile: CONF_FILE,
    address: '0.0.0.0',
    port: INNER_PORT,
    tlsPort: INNER_TLS_PORT,
    password,
  });
  const port = await freePort();
  const tlsPort = options.tls ? await freePort() : null;
  const binding = (outer: number): object[] => [
    { HostIp: isRemote ? '' : LOOPBACK, HostPort: `${outer}` },
  ];
  const bindings = {
    [`${INNER_PORT}/tcp`]: binding(port),
    ...(tlsPort !== null && { [`${INNER_TLS_PORT}/tcp`]: binding(tlsPort) }),
  };

  const image = library.ImageName.fromString(
    process.env['RABBITMQ_IMAGE']?.trim() || DEFAULT_IMAGE,
  );
  await client.image.pull(image);
  // Testcontainers' reaper removes the container if our watchdog is killed too.
  const { sessionId } = await library.getReaper(client);
  // The image's entry point turns long node names on if the container's host name has a dot.
  const variables = { ...env, RABBITMQ_NODENAME: NODE_NAME, RABBITMQ_USE_LONGNAME: 'false' };

  const name = `pika-ts-${randomUUID()}`;
  const watchdog = new Watchdog();
  watchdog.ownContainer(removalRequest(client, name));
  try {
    const container = await client.container.create({
      name,
      Image: image.string,
      Env: Object.entries(variables).map(([key, value]) => `${key}=${value}`),
      Labels: { [library.LABEL_TESTCONTAINERS_SESSION_ID]: sessionId },
      ExposedPorts: Object.fromEntries(Object.keys(bindings).map((inner) => [inner, {}])),
      HostConfig: { PortBindings: bindings },
    });
    await container.putArchive(tarOf(files), { path: '/' });
  } catch (error) {
    await watchdog.release();
    throw error;
  }
  const host = isRemote ? engineHost : LOOPBACK;
  return new ContainerNode(host, password, port, tlsPort, client, name, watchdog);
}

/** Packs the files of the node's folder as a tar archive, the only form that an engine accepts. */
function tarOf(files: NodeConfig['files']): Buffer {
  const octal = (value: number, digits: number): string => value.toString(8).padStart(digits, '0');
  const blocks = Object.entries(files).flatMap(([file, content]) => {
    const data = Buffer.from(content);
    const header = Buffer.alloc(512);
    header.write(`.${FOLDER}/${file}`);
    header.write(octal(0o644, 7), 100);
    header.write(octal(data.length, 11), 124);
    // The checksum counts its own field as spaces. The 0 after it marks a regular file.
    header.write('        0', 148);
    const checksum = header.reduce((sum, byte) => sum + byte);
    header.write(`${octal(checksum, 6)}\0`, 148);
    return [header, data, Buffer.alloc(-data.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

function removalRequest(client: Engine['client'], name: string): RequestOptions {
  const modem = client.container.dockerode.modem as unknown as Record<string, string | undefined>;
  const { socketPath, host, port, protocol, ca, cert, key } = modem;
  return {
    ...(socketPath ? { socketPath } : { host, port, protocol: `${protocol}:` }),
    ...(key && { ca: ca?.toString(), cert: cert?.toString(), key: key.toString() }),
    method: 'DELETE',
    path: `/containers/${name}?force=true&v=true`,
  };
}

class ContainerNode implements BrokerNode {
  readonly runtime = 'container';
  readonly name = NODE_NAME;
  private readonly container: ReturnType<Engine['client']['container']['getById']>;
  private removed = false;

  constructor(
    readonly host: string,
    readonly password: string,
    readonly port: number,
    readonly tlsPort: number | null,
    private readonly client: Engine['client'],
    containerName: string,
    private readonly watchdog: Watchdog,
  ) {
    this.container = client.container.getById(containerName);
  }

  async launch(): Promise<void> {
    if (!(await this.isAlive())) await this.container.start();
  }

  async isAlive(): Promise<boolean> {
    return !this.removed && (await this.container.inspect()).State.Running;
  }

  async halt(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    if (!(await this.isAlive())) return;
    await this.container.kill({ signal });
    await this.container.wait();
  }

  async run(command: string, args: readonly string[]): Promise<CommandResult> {
    try {
      const line = ['sh', '-c', WITH_ERLANG_TOOLS, 'sh', command, ...args];
      const result = await this.client.container.exec(this.container, line);
      return { ok: result.exitCode === 0, stdout: result.stdout, stderr: result.stderr };
    } catch (error) {
      return { ok: false, stdout: '', stderr: String(error) };
    }
  }

  async log(): Promise<string> {
    const framed = await this.container.logs({ stdout: true, stderr: true, tail: 200 });
    // Each piece of the log has an eight-byte header that ends with its length.
    let text = '';
    for (let at = 0; at + 8 <= framed.length; at += 8 + framed.readUInt32BE(at + 4)) {
      text += framed.toString('utf8', at + 8, at + 8 + framed.readUInt32BE(at + 4));
    }
    return text;
  }

  remove(): Promise<void> {
    this.removed = true;
    return this.watchdog.release();
  }
}
