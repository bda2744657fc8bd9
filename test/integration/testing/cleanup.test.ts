import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import * as pika from 'pika-ts';
import { expect, onTestFinished, test } from 'vitest';
import { findEngine } from '../../../src/testing/broker/container-node.js';
import { broker } from '../../support/broker.js';
import { runCommand, runScript } from '../../support/child.js';

const OWNER = `
  import { startFaultProxy, startRabbitMQ } from 'pika-ts/testing';
  const broker = await startRabbitMQ();
  await startFaultProxy(broker);
  console.log(broker.runtime, broker.port, 'started', broker.url);
  process.stdin.resume();
`;

/** The addresses at which the engine's containers publish a port. */
async function published(port: number) {
  const { client } = (await findEngine())!;
  const containers = await client.container.dockerode.listContainers({ all: true });
  return containers
    .flatMap(({ Ports }) => Ports ?? [])
    .filter(({ PublicPort }) => PublicPort === port)
    .map(({ IP }) => IP);
}

/** The live processes that `ps` selects by these arguments. */
async function processes(...selection: string[]) {
  const args = [...selection, '-o', 'pid=', '-o', 'ppid=', '-o', 'stat=', '-o', 'ucomm='];
  const { stdout } = await runCommand('ps', { args }).exited;
  return [...stdout.matchAll(/(\d+) +(\d+) +[^Z ]\S* +(\S+)/g)].map(([, pid, parent, name]) => ({
    pid,
    parent: Number(parent),
    name,
  }));
}

test.each(['exit', 'SIGINT', 'SIGKILL'] as const)(
  'nothing outlives an owner that ends by %s',
  async (end) => {
    const folder = mkdtempSync(join(tmpdir(), 'owner-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const owner = runScript(OWNER, {
      env: { TMPDIR: folder, TESTCONTAINERS_RYUK_DISABLED: 'true' },
    });
    const [, runtime, port] = await owner.waitForOutput(/(\w+) (\d+) started/);
    const children = (await processes('-A')).filter(({ parent }) => parent === owner.pid);
    const remains = async () => [
      ...(await processes('-p', children.map(({ pid }) => pid).join())).map(({ name }) => name),
      ...readdirSync(folder)
        .filter((name) => name.startsWith('pika-ts-'))
        .map(() => 'folder'),
      ...(runtime === 'container' ? await published(Number(port)) : []),
    ];
    expect(await remains()).toEqual(
      expect.arrayContaining(runtime === 'local' ? ['beam.smp', 'epmd', 'folder'] : ['127.0.0.1']),
    );

    if (end === 'exit') owner.process.stdin.end();
    else owner.kill(end);
    expect(await owner.exited).toMatchObject(end === 'exit' ? { code: 0 } : { signal: end });
    await expect.poll(remains, { interval: 200 }).toEqual([]);
  },
);

// Linux routes all of 127.0.0.0/8 to itself, so a second address can play the other machine.
test.runIf(broker.runtime === 'container' && process.platform === 'linux')(
  'on a remote engine, the broker has the address of the engine and a password of its own',
  async () => {
    const { socketPath } = (await findEngine())!.client.container.dockerode.modem as any;
    const relay = createServer({ allowHalfOpen: true }, (socket) => {
      pipeline(socket, connect({ path: socketPath, allowHalfOpen: true }), socket, () => {});
    });
    await once(relay.listen(0, '127.0.0.2'), 'listening');
    onTestFinished(() => void relay.close());
    const owner = runScript(OWNER, {
      env: {
        DOCKER_HOST: `tcp://127.0.0.2:${(relay.address() as AddressInfo).port}`,
        TESTCONTAINERS_HOST_OVERRIDE: undefined,
        TESTCONTAINERS_RYUK_DISABLED: 'true',
      },
    });
    const url = new URL((await owner.waitForOutput(/started (\S+)\n/))[1]);
    expect(url.hostname).toBe('127.0.0.2');
    await (await pika.connect(url.href)).close();
    url.password = 'guest';
    await expect(pika.connect(url.href)).rejects.toThrow('ACCESS_REFUSED');

    expect(await published(Number(url.port))).not.toEqual([]);
    owner.kill('SIGKILL');
    await expect.poll(() => published(Number(url.port)), { interval: 200 }).toEqual([]);
  },
);

test('with nothing to start, one message says what to install', async () => {
  const { stderr } = await runScript(
    `import { startRabbitMQ } from 'pika-ts/testing';
    process.chdir('/');
    await startRabbitMQ({ runtime: 'local' });`,
    { env: { PATH: '' } },
  ).exited;
  expect(stderr).toContain('apt install rabbitmq-server');
});

test('RABBITMQ_RUNTIME picks the runtime, and a wrong value is named', async () => {
  const program = "(await import('pika-ts/testing')).startRabbitMQ()";
  const { stderr } = await runScript(program, { env: { RABBITMQ_RUNTIME: 'docker' } }).exited;
  expect(stderr).toContain("RABBITMQ_RUNTIME must be 'container' or 'local', not 'docker'");
});
