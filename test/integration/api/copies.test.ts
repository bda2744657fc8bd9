// Several copies of the library in one program, as when each bundle of an app has its own.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { __version__ } from 'pika-ts';
import { afterAll, beforeAll, test, type TestContext } from 'vitest';
import { ROOT, runScript } from '../../support/child.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const folder = mkdtempSync(join(tmpdir(), 'pika-ts-copies-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** Each copy exports `pika` and `otel`. */
const COPIES = {
  installed: join(folder, 'installed.cjs'),
  bundled: join(folder, 'bundled.mjs'),
  'bundled again': join(folder, 'bundled-again.mjs'),
  'another version': join(folder, 'another-version.mjs'),
};

beforeAll(async () => {
  const installed = (entry: string) => `require(${JSON.stringify(join(ROOT, 'dist/node', entry))})`;
  writeFileSync(
    COPIES.installed,
    `exports.pika = ${installed('index.js')}; exports.otel = ${installed('otel.js')};`,
  );
  await build({
    stdin: {
      contents: `export * as pika from './dist/esm/index.js'; export * as otel from './dist/esm/otel.js';`,
      resolveDir: ROOT,
    },
    outfile: COPIES.bundled,
    bundle: true,
    minify: true,
    platform: 'node',
    format: 'esm',
    mainFields: ['module', 'main'],
  });
  const code = readFileSync(COPIES.bundled, 'utf8');
  writeFileSync(COPIES['bundled again'], code);
  writeFileSync(COPIES['another version'], code.replaceAll(`"${__version__}`, '"99.0.0'));
});

/** Runs a program in which the copy `one` has the connection, and `two` was loaded after it. */
async function run(context: TestContext, names: readonly (keyof typeof COPIES)[], source: string) {
  const stage = setup(context);
  const script = `
    import assert from 'node:assert/strict';
    import { pathToFileURL } from 'node:url';
    const [first, second, url, queue] = process.argv.slice(1);
    const { pika: one } = await import(pathToFileURL(first));
    const { pika: two, otel } = await import(pathToFileURL(second));
    const connection = await one.connect(url);
    const channel = await connection.channel();
    /** Resolves with what became of a message whose handler threw the error. */
    async function outcomeOf(pika, error) {
      let tell;
      const told = new Promise((resolve) => (tell = resolve));
      const on_error = (_error, _message, outcome) => tell(outcome);
      const consumer = await pika.Consumer.start(connection, queue, () => { throw error; }, { on_error });
      await channel.basic_publish('', queue, 'x');
      return told.finally(() => consumer.close());
    }
    const unroutable = await channel.basic_publish('', queue + '.none', '', { mandatory: true }).catch((error) => error);
    assert(unroutable instanceof two.exceptions.UnroutableError);
    assert(unroutable instanceof two.exceptions.AMQPError);
    assert(!(unroutable instanceof two.exceptions.NackError));
    ${source}
    await connection.close();
    console.log('done');`;
  const args = [...names.map((name) => COPIES[name]), stage.url, await stage.queue()];
  context.expect(await runScript(script, { args, context }).succeeded()).toBe('done\n');
}

test.concurrent.for([
  ['bundled', 'bundled again'],
  ['installed', 'bundled'],
  ['bundled', 'installed'],
] as const)('the copies %s and %s are one library', (names, context) =>
  run(
    context,
    names,
    `
    for (const name of Object.keys(one)) if (name !== 'default') assert.equal(two[name], one[name], name);

    const traced = [];
    const span = new Proxy({}, { get: (_, name) => (name === 'spanContext' ? () => ({}) : () => span) });
    const getTracer = () => ({ startSpan: (name) => (traced.push(name), span) });
    const tracing = otel.instrument({ tracer_provider: { getTracer } });
    const headers = { price: new two.Decimal('1.5'), small: two.field.short(7) };
    await channel.basic_publish('', queue, '', new two.BasicProperties({ headers }));
    tracing.disable();
    assert.equal(traced.length, 1);
    let properties = null;
    while (properties === null) [, properties] = await channel.basic_get(queue, true);
    assert.deepEqual([String(properties.headers.price), properties.headers.small], ['1.5', 7]);

    assert.equal(await outcomeOf(two, new one.exceptions.DoNotRetry('no')), 'parked');

    const server = await two.RpcServer.start(connection, queue, (body) => body + '!');
    assert.equal(String((await new two.RpcClient(connection).call(queue, 'hi')).body), 'hi!');
    await server.close();

    const credentials = new two.PlainCredentials('guest', decodeURIComponent(new URL(url).password));
    const blocking = new one.BlockingConnection(new two.URLParameters(url, { credentials }));
    new two.BlockingRpcClient(blocking).close();
    blocking.close();`,
  ),
);

test.concurrent(
  "another version's errors are recognised, and its objects are refused by name",
  (context) =>
    run(
      context,
      ['installed', 'another version'],
      `
    assert.notEqual(two.BasicProperties, one.BasicProperties);
    class Mine extends two.exceptions.DoNotRetry {}
    assert.equal(await outcomeOf(one, new Mine('no')), 'parked');
    assert(new Mine() instanceof Mine);
    assert(!(new two.exceptions.DoNotRetry() instanceof Mine));
    for (const [name, type] of Object.entries(one.exceptions)) {
      assert(Object.create(two.exceptions[name].prototype) instanceof type, name);
      for (const other of [null, undefined, name, Object.create(null), Object.assign(new Error(), { name })]) {
        assert(!(other instanceof type), name);
      }
    }

    const ours = 'of pika-ts ' + one.__version__ + ' (this copy is 99.0.0: install one version';
    const theirs = 'of pika-ts 99.0.0 (this copy is ' + one.__version__ + ': install one version';
    const blocking = new one.BlockingConnection(url);
    for (const [call, text] of [
      [() => two.Consumer.start(connection, queue, () => {}), ours],
      [() => two.RpcServer.start(connection, queue, () => {}), ours],
      [() => new two.RpcClient(connection), ours],
      [() => new two.BlockingRpcClient(blocking), ours],
      [() => one.connect(new two.URLParameters(url)), theirs],
      [() => one.connect(url, { ssl_options: new two.SSLOptions() }), theirs],
      [() => channel.basic_publish('', queue, '', new two.BasicProperties()), theirs],
      [() => channel.basic_publish('', queue, '', { properties: { headers: { a: new two.Decimal(1) } } }), theirs],
    ]) {
      await assert.rejects(async () => call(), (error) => error.message.includes(text) || assert.fail(error));
    }
    blocking.close();`,
    ),
);
