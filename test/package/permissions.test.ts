import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test, type TestContext } from 'vitest';
import { freshVhost, tls } from '../support/broker.js';
import { runCommand } from '../support/child.js';
import { NODES, RUNTIMES } from './support/places.js';
import { emptyFolder, project } from './support/project.js';

/** Connects to each URL with the blocking API and with `io_thread`, and prints how that went. */
const PROGRAM = `
const pika = require('pika-ts');
const report = (error) => (/restricted|ACCESS_DENIED/.test(error.message) ? 'denied' : error.message);
async function main() {
  const outcomes = [];
  for (const url of process.argv.slice(2)) {
    const parameters = Object.assign(new pika.URLParameters(url), { io_thread: true });
    const blocking = async () => new pika.BlockingConnection(new pika.URLParameters(url)).close();
    const promised = async () => (await pika.connect(parameters)).close();
    for (const open of [blocking, promised]) outcomes.push(await open().then(() => 'ok', report));
  }
  console.log(outcomes.join());
}
main();`;
writeFileSync(join(project, 'permitted.cjs'), PROGRAM);

const BASIC = ['--allow-worker', `--allow-fs-read=${project}/*`];

async function outcomes(context: TestContext, runtime: string, args: string[], env = {}) {
  const child = runCommand(runtime, { args, cwd: project, env, context });
  return (await child.succeeded()).trim();
}

async function urls(context: TestContext) {
  const vhost = await freshVhost(context);
  const folder = emptyFolder(context);
  const pems = { ca_certs: tls.ca, certfile: tls.client.cert, keyfile: tls.client.key };
  const files: Record<string, string> = {};
  for (const [name, pem] of Object.entries(pems)) {
    files[name] = join(folder, name);
    writeFileSync(files[name], pem);
  }
  const query = new URLSearchParams({ ssl_options: JSON.stringify(files) });
  return { plain: vhost.url, secure: `${vhost.tls_url}?${query}` };
}

describe.concurrent('the I/O thread', () => {
  test.for(['flags', 'NODE_OPTIONS'])(
    'has no network if the program has none, by %s',
    async (source, context) => {
      const flags = ['--permission', ...BASIC];
      const program = ['permitted.cjs', (await urls(context)).plain];
      const printed = await (source === 'flags'
        ? outcomes(context, NODES.newest, [...flags, ...program])
        : outcomes(context, NODES.newest, program, { NODE_OPTIONS: flags.join(' ') }));
      context.expect(printed).toBe('denied,denied');
    },
  );

  describe.for([
    { name: 'oldest', runtime: NODES.oldest, flags: ['--experimental-permission'] },
    { name: 'newest', runtime: NODES.newest, flags: ['--permission', '--allow-net'] },
  ])('on the $name Node', ({ runtime, flags }) => {
    test('connects, but not with TLS files that the program may not read', async (context) => {
      const { plain, secure } = await urls(context);
      const args = [...flags, ...BASIC, 'permitted.cjs', plain, secure];
      context.expect(await outcomes(context, runtime, args)).toBe('ok,ok,denied,denied');
    });

    test('connects with TLS files that the program may read', async (context) => {
      const { secure } = await urls(context);
      const args = [...flags, '--allow-worker', '--allow-fs-read=*', 'permitted.cjs', secure];
      context.expect(await outcomes(context, runtime, args)).toBe('ok,ok');
    });
  });

  test("connects under Deno's permission for one host name", async (context) => {
    const url = Object.assign(new URL((await urls(context)).plain), { hostname: 'localhost' });
    const flags = ['run', '--no-prompt', '--allow-env', '--allow-read', `--allow-net=${url.host}`];
    const args = [...flags, 'permitted.cjs', url.href];
    context.expect(await outcomes(context, join(RUNTIMES, '.bin/deno'), args)).toBe('ok,ok');
  });
});
