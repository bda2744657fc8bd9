import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { buildSync } from 'esbuild';
import { test, type TestContext } from 'vitest';
import { freshVhost } from '../support/broker.js';
import { runCommand, runFile } from '../support/child.js';
import { INSTALL, ROOT } from './support/places.js';
import { emptyFolder, project, tarball } from './support/project.js';

async function runWorkQueue(cwd: string, context: TestContext) {
  for (const api of ['blocking', 'promise']) {
    buildSync({
      entryPoints: [join(ROOT, 'examples/work-queue', api, '*.ts')],
      outdir: join(cwd, api),
      outExtension: { '.js': '.mjs' },
      target: 'node20',
    });
    const env = { AMQP_URL: (await freshVhost(context)).url };
    await runFile(`${api}/new-task.mjs`, { args: ['a task.'], cwd, env, context }).succeeded();
    const worker = runFile(`${api}/worker.mjs`, { cwd, env, context });
    await worker.waitForOutput('Done a task.');
    context.expect(worker.stderr).toBe('');
    worker.kill();
  }
}

test.concurrent(
  'installed from a git URL, it runs the work-queue example in both APIs',
  async (context) => {
    // A repository of the work tree as it stands, so that uncommitted changes count.
    const repository = emptyFolder(context);
    const git = (...args: string[]) =>
      runCommand('git', { args, cwd: repository, context }).succeeded();
    const author = ['-c', 'user.name=test', '-c', 'user.email=test@localhost'];
    await git('init');
    await git('--work-tree', ROOT, 'add', '--all');
    await git(...author, 'commit', '--no-gpg-sign', '--no-verify', '--message', 'Work tree');

    const cwd = emptyFolder(context);
    writeFileSync(join(cwd, 'package.json'), '{ "private": true }');
    const args = [...INSTALL, `git+${pathToFileURL(repository)}`];
    await runCommand('npm', { args, cwd, context }).succeeded();
    context.expect(readdirSync(join(cwd, 'node_modules/pika-ts/dist'))).toContain('types');
    await runWorkQueue(cwd, context);
  },
);

test.concurrent(
  'installed from a tarball, it runs the work-queue example in both APIs',
  (context) => runWorkQueue(project, context),
);

test.concurrent('installing the tarball draws no warning', async (context) => {
  const cwd = emptyFolder(context);
  writeFileSync(join(cwd, 'package.json'), '{ "private": true }');
  const args = [...INSTALL, '--loglevel=warn', tarball];
  const npm = runCommand('npm', { args, cwd, context });
  await npm.succeeded();
  // Other warnings, as of this machine's npm settings, are not the package's.
  context.expect(npm.stderr).not.toMatch(/script|pika-ts/i);
});

test.concurrent('publint finds nothing', async (context) => {
  const args = ['run', tarball, '--strict'];
  const output = await runCommand('node_modules/.bin/publint', { args, context }).succeeded();
  context.expect(output).not.toMatch(/Errors|Warnings/);
});

test.concurrent('are-the-types-wrong finds nothing', async (context) => {
  const args = [tarball, '--no-definitely-typed'];
  const output = await runCommand('node_modules/.bin/attw', { args, context }).succeeded();
  context.expect(output).toContain('No problems found');
});
