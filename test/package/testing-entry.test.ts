import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'vitest';
import { findLocalServer } from '../../src/testing/broker/local-server.js';
import { runCommand, runFile } from '../support/child.js';
import { NODES } from './support/places.js';
import { emptyFolder, project } from './support/project.js';

/**
 * Lays out the local RabbitMQ as Homebrew does, and returns the PATH of its user. Only a wrapper
 * in sbin knows where Erlang is, and erl_call is not in Erlang's bin.
 */
function installLikeHomebrew(prefix: string) {
  const folders = findLocalServer()!.split(delimiter);
  const real = (tool: string) => folders.map((folder) => join(folder, tool)).find(existsSync)!;
  const place = (path: string) => {
    mkdirSync(dirname(join(prefix, path)), { recursive: true });
    return join(prefix, path);
  };
  const wrap = (tool: string, path: string, before = '') =>
    writeFileSync(place(path), `#!/bin/bash\n${before}exec "${real(tool)}" "$@"\n`, {
      mode: 0o755,
    });

  const erlang = 'opt/erlang@28';
  for (const tool of ['erl', 'epmd', 'erl_call']) wrap(tool, `${erlang}/lib/erlang/bin/${tool}`);
  for (const tool of ['erl', 'epmd']) {
    symlinkSync(`../lib/erlang/bin/${tool}`, place(`${erlang}/bin/${tool}`));
  }
  const server = 'Cellar/rabbitmq/4/sbin/rabbitmq-server';
  wrap('rabbitmq-server', server, `PATH="${prefix}/${erlang}/bin:\${PATH}" `);
  symlinkSync(`../${server}`, place('sbin/rabbitmq-server'));
  return [join(prefix, 'bin'), '/usr/bin', '/bin'].join(delimiter);
}

test.concurrent("pika-ts/testing starts Homebrew's broker in a user's project", async (context) => {
  const env = { PATH: installLikeHomebrew(emptyFolder(context)), RABBITMQ_RUNTIME: '' };
  const child = runCommand(NODES.newest, { args: ['own-broker.mjs'], cwd: project, env, context });
  context.expect(await child.succeeded()).toBe('recovered on a local broker\n');
});

test.concurrent('with no broker to be had, it says what to install', async (context) => {
  const env = { PATH: emptyFolder(context), RABBITMQ_RUNTIME: '' };
  const { code, stderr } = await runFile('own-broker.mjs', { cwd: project, env, context }).exited;
  context.expect(code).toBe(1);
  context.expect(stderr).toMatch(/no RabbitMQ to start: .*testcontainers.*apt install rabbitmq/);
});
