// Runs each Python program on real pika, and its ports. They must print the same.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { transformSync } from 'esbuild';
import { afterAll, beforeAll, expect, test, type TestContext } from 'vitest';
import { startFaultProxy } from 'pika-ts/testing';
import { createVhost, tls, type TestVhost } from '../../support/broker.js';
import { runPython } from '../../support/python.js';
import { runScript, type Child, type ChildOptions } from '../../support/child.js';
import { PROGRAMS } from './ports.js';

const certificates = mkdtempSync(join(tmpdir(), 'pika-ts-ports-'));
let vhost: TestVhost;

beforeAll(async () => {
  writeFileSync(join(certificates, 'ca.pem'), tls.ca);
  writeFileSync(join(certificates, 'cert.pem'), tls.client.cert);
  writeFileSync(join(certificates, 'key.pem'), tls.client.key);
  vhost = await createVhost();
});

afterAll(async () => {
  rmSync(certificates, { recursive: true });
  await vhost.delete();
});

/** A program asks for a signal, or for the loss of its connection, by printing a line. */
async function run(source: string, context: TestContext, start: (options: ChildOptions) => Child) {
  const proxy = source.includes('<cut>') ? await startFaultProxy(vhost.url) : null;
  context.onTestFinished(() => proxy?.stop());
  const env = {
    AMQP_URL: proxy?.url ?? vhost.url,
    AMQPS_URL: vhost.tls_url,
    CERTIFICATES: certificates,
    NAME: randomUUID(),
    // Numbers would be printed in colour.
    FORCE_COLOR: '0',
    PYTHONUTF8: '1',
  };
  const child = start({ env, context });
  createInterface(child.process.stdout).on('line', (line) => {
    if (line === '<cut>') proxy!.reset();
    if (line === '<SIGINT>') child.kill('SIGINT');
    if (line === '<SIGTERM>') child.kill('SIGTERM');
  });
  return child.succeeded();
}

for (const { name, python, ports } of PROGRAMS) {
  test.concurrent(`${name} and its ports print the same`, async (context) => {
    const sources = Object.entries(ports);
    const expected = await run(sources[0]![1], context, (options) => runPython([python], options));
    expect(expected).toMatch(/.\ndone\n$/);
    for (const [api, source] of sources) {
      const { code } = transformSync(source, { loader: 'ts', target: 'node20' });
      expect(await run(source, context, (options) => runScript(code, options)), api).toBe(expected);
    }
  });
}
