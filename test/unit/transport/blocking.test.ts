import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { afterAll, describe, expect, test, vi, type TestContext } from 'vitest';

const folder = mkdtempSync(join(tmpdir(), 'pika-blocking-'));
const program = join(folder, 'program.cjs');
buildSync({
  entryPoints: [fileURLToPath(new URL('blocking-program.ts', import.meta.url))],
  outfile: program,
  bundle: true,
  platform: 'node',
});
afterAll(() => {
  rmSync(folder, { recursive: true });
});

const echo = (socket: Socket) => socket.setNoDelay(true).pipe(socket);
const eventually = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 60_000 });

/** Runs a scenario against a peer of its own. */
async function start(
  context: TestContext,
  scenario: string,
  peer: (socket: Socket) => unknown = echo,
  env = {},
) {
  const server = createServer((socket) => peer(socket.on('error', () => undefined)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const child = spawn(process.execPath, [program, scenario, String(port)], {
    stdio: ['pipe', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  });
  context.onTestFinished(() => {
    child.kill('SIGKILL');
    server.close();
  });
  let output = '';
  child.stdout.on('data', (chunk: Buffer) => (output += chunk.toString()));
  const lines = once(child, 'close').then(([code, signal]) =>
    code === 0 ? output.trim().split('\n') : [`ended with ${String(code ?? signal)}`, output],
  );
  return { child, lines };
}

describe.concurrent('a blocking caller', () => {
  test.for<[string, string[]]>([
    ['neverStarts', ['The I/O thread did not start within 10 s', 'replaced']],
    ['terminated', ['The I/O thread has shown no sign of life for 10 s', 'replaced']],
    ['throws', ['The I/O thread died: boom', 'replaced']],
    ['cannotStart', ['The I/O thread could not start: no threads', 'replaced']],
    ['bulk', ['true', 'true']],
    ['sideBySide', ['3000 echoes, 1 worker']],
    ['inWorker', ['from a worker']],
    ['exitHook', ['from the hook']],
  ])('%s', async ([scenario, expected], context) => {
    expect(await (await start(context, scenario)).lines).toEqual(expected);
  });

  test("keeps the program's preloads out of the I/O thread", async (context) => {
    const preload = join(folder, 'preload.cjs');
    writeFileSync(
      preload,
      "if (!require('worker_threads').isMainThread) throw new Error('preloaded')",
    );
    const { lines } = await start(context, 'exitHook', echo, {
      NODE_OPTIONS: `--require ${JSON.stringify(preload)}`,
    });
    expect(await lines).toEqual(['from the hook']);
  });

  test('loses nothing by exiting straight after destroy', async (context) => {
    let heard: string | undefined;
    await start(
      context,
      'destroyThenExit',
      async (socket) => (heard = (await socket.toArray()).join('')),
    );
    expect(await eventually(() => heard)).toBe('last words');
  });

  test('keeps sending keepalives while busy, with a backlog larger than the ring', async (context) => {
    let heard = '';
    let peer: Socket | undefined;
    const { child, lines } = await start(context, 'busy', (socket) => {
      peer = socket.setEncoding('utf8').on('data', (text: string) => (heard += text));
      socket.write(Buffer.alloc(20_000_000));
    });
    await eventually(() => heard.length >= 100);
    expect(heard).toMatch(/^♥+$/);
    expect(peer?.writableLength).toBeGreaterThan(0);
    peer?.end();
    child.stdin.end('x');
    expect(await lines).toEqual(['20000000']);
  });

  test('gets keepalives only between whole chunks', async (context) => {
    let heard = '';
    await start(context, 'keepAliveBetweenChunks', (socket) =>
      socket.on('data', (chunk) => (heard += chunk.toString())),
    );
    await eventually(() => heard.replaceAll('!', '').length === 24_000_000 && heard.endsWith('!'));
    expect(heard.split('!').filter((run) => run.length % 400_000 !== 0)).toHaveLength(0);
  });

  test('gets neither input nor the close behind it while throttled', async (context) => {
    const { lines } = await start(context, 'throttled', (socket) => socket.end('bye'));
    expect(await lines).toEqual(['0 bytes, closed: false', 'bye']);
  });

  test('does not wait for ever to write to a dead link while throttled', async (context) => {
    const { lines } = await start(context, 'throttledWriter', (socket) => socket.end('bye'));
    expect(await lines).toEqual(['bye']);
  });

  test('openThreadTransport keeps the process alive until the link closes', async (context) => {
    const { lines } = await start(context, 'keptAlive', (socket) =>
      setTimeout(() => socket.end('late'), 200),
    );
    expect(await lines).toEqual(['late, The peer closed the connection']);
  });
});
