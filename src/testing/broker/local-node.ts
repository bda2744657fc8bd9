import { execFile, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort, LOOPBACK } from '../ports.js';
import { ended, hasEnded, Watchdog } from '../watchdog/watchdog.js';
import type { BrokerNode, CommandResult } from './node.js';
import { guestPassword, nodeConfig, type RabbitMQOptions } from './options.js';

/**
 * Sets up what nodes must share to form a cluster, a cookie and a port mapper, and returns the
 * environment that names them. They last until the watchdog is released.
 */
export async function startErlangNetwork(
  path: string,
  watchdog: Watchdog,
): Promise<Record<string, string>> {
  const home = watchdog.makeFolder();
  writeFileSync(join(home, '.erlang.cookie'), randomUUID(), { mode: 0o400 });
  // Nothing else is inherited: the user's RABBITMQ_* variables describe some other broker.
  const env = {
    PATH: path,
    HOME: home,
    LANG: process.platform === 'darwin' ? 'en_US.UTF-8' : 'C.UTF-8',
    ERL_EPMD_PORT: `${await freePort()}`,
    ERL_EPMD_ADDRESS: LOOPBACK,
    ERL_AFLAGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
    ERL_CRASH_DUMP_SECONDS: '0',
    RABBITMQ_CTL_DIST_PORT_MIN: '0',
    RABBITMQ_CTL_DIST_PORT_MAX: '0',
  };
  watchdog.spawn('epmd', [], { env, stdio: 'ignore' });
  return env;
}

/**
 * Prepares a private node of the local server, ready to launch.
 *
 * @param path - From `findLocalServer`.
 * @param network - Shared with the other nodes of a cluster. By default the node has its own.
 */
export async function createLocalNode(
  path: string,
  options: RabbitMQOptions,
  network?: Record<string, string>,
): Promise<BrokerNode> {
  const watchdog = new Watchdog();
  try {
    const folder = watchdog.makeFolder();
    const port = await freePort();
    const tlsPort = options.tls ? await freePort() : null;
    const name = `rabbit-${port}@localhost`;
    const password = guestPassword(options);
    const layout = {
      folder,
      confFile: 'rabbitmq.conf',
      address: LOOPBACK,
      port,
      tlsPort,
      password,
    };
    const config = nodeConfig(options, layout);
    for (const [file, content] of Object.entries(config.files)) {
      writeFileSync(join(folder, file), content);
    }
    const env = {
      ...(network ?? (await startErlangNetwork(path, watchdog))),
      ...config.env,
      RABBITMQ_NODENAME: name,
      RABBITMQ_DIST_PORT: `${await freePort()}`,
      RABBITMQ_MNESIA_BASE: join(folder, 'data'),
      RABBITMQ_LOG_BASE: join(folder, 'log'),
      // Neither exists; naming them keeps a system broker's settings out.
      RABBITMQ_CONF_ENV_FILE: join(folder, 'rabbitmq-env.conf'),
      RABBITMQ_CONFIG_FILES: join(folder, 'conf.d'),
      // With this the start script execs the VM, so our signals reach the broker itself.
      RABBITMQ_ALLOW_INPUT: 'true',
    };
    return new LocalNode(name, password, port, tlsPort, folder, env, watchdog);
  } catch (error) {
    await watchdog.release();
    throw error;
  }
}

class LocalNode implements BrokerNode {
  readonly runtime = 'local';
  readonly host = LOOPBACK;
  private server: ChildProcess | null = null;

  constructor(
    readonly name: string,
    readonly password: string,
    readonly port: number,
    readonly tlsPort: number | null,
    private readonly folder: string,
    private readonly env: Record<string, string>,
    private readonly watchdog: Watchdog,
  ) {}

  launch(): Promise<void> {
    if (this.server && !hasEnded(this.server)) return Promise.resolve();
    const output = openSync(join(this.folder, 'output'), 'w');
    this.server = this.watchdog.spawn('rabbitmq-server', ['-noinput'], {
      cwd: this.folder,
      env: this.env,
      stdio: ['ignore', output, output],
    });
    closeSync(output);
    return Promise.resolve();
  }

  isAlive(): Promise<boolean> {
    return Promise.resolve(this.server !== null && !hasEnded(this.server));
  }

  async halt(signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    if (!this.server) return;
    this.server.kill(signal);
    await ended(this.server);
  }

  run(command: string, args: readonly string[]): Promise<CommandResult> {
    const options = { cwd: this.folder, env: this.env, maxBuffer: Infinity };
    return new Promise((resolve) => {
      execFile(command, args, options, (error, stdout, stderr) => {
        resolve({ ok: !error, stdout, stderr });
      }).stdin?.end();
    });
  }

  log(): Promise<string> {
    return readFile(join(this.folder, 'output'), 'utf8');
  }

  remove(): Promise<void> {
    return this.watchdog.release();
  }
}
