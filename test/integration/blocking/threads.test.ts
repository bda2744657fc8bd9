import { describe, expect, test } from 'vitest';
import { lines, open } from '../../support/blocking-program.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();

describe.concurrent('an I/O thread', () => {
  /** Puts `before` ahead of the first I/O thread's own code, and keeps that worker as `first`. */
  const meddle = (before: string) => `
    const threads = (await import('node:worker_threads')).default;
    let first;
    threads.Worker = class extends threads.Worker {
      constructor(source, options) {
        const isTarget = !first && !source.includes('breakOnSigint');
        super(isTarget ? ${JSON.stringify(before)} + source : source, options);
        if (isTarget) first = this;
      }
    };
    (await import('node:module')).syncBuiltinESMExports();
    const report = (call) => console.log(attempt(call).message);`;
  const CRASH = `require('worker_threads').parentPort.on('message', (m) => { if (m.crash) throw new Error('boom') });`;
  const AGAIN = `new pika.BlockingConnection(url).channel().basic_publish('', queue, 'again');`;

  test.for([
    [
      'never starts',
      `${meddle('throw new Error();')} report(() => new pika.BlockingConnection(url, { stack_timeout: 600 }));`,
      ['AMQPConnectionError', 'The I/O thread did not start'],
    ],
    [
      'crashes',
      `${meddle(CRASH)} ${open()} first.postMessage({ crash: true }); report(() => connection.sleep(600));`,
      ['StreamLostError', 'The I/O thread died: boom'],
    ],
    [
      'is stopped',
      `${meddle('')} ${open()} first.terminate(); report(() => connection.sleep(600));`,
      ['StreamLostError', 'no sign of life'],
    ],
  ] as const)(
    'that %s gives an error, and is replaced',
    async ([, source, [name, cause]], context) => {
      const queue = await setup(context).programQueue();
      const output = await queue.run(source + AGAIN).succeeded();
      expect(lines(output)).toEqual([name, expect.stringContaining(cause)]);
      await context.expect.poll(queue.size).toBe(1);
    },
  );

  test('that crashes is recovered from', async (context) => {
    const queue = await setup(context).programQueue(['kept']);
    const child = queue.run(`${meddle(CRASH)} ${open({ recovery: true })}
      let recovered = false;
      connection.on('recovered', () => (recovered = true));
      first.postMessage({ crash: true });
      while (!recovered) connection.sleep(0.05);
      console.log(String(channel.basic_get(queue, true)[2]));`);
    expect(await child.succeeded()).toBe('kept\n');
  });
});

test.concurrent('an idle consumer uses no CPU to speak of', async (context) => {
  const child = (await setup(context).programQueue()).run(`${open({ heartbeat: 4 })}
    channel.basic_consume(queue, () => {});
    connection.sleep(1);
    const before = process.cpuUsage();
    connection.sleep(10);
    const { user, system } = process.cpuUsage(before);
    console.log((user + system) / 1e6);`);
  // Seconds of CPU, which load does not stretch. A loop that polled each millisecond would take more.
  expect(Number(await child.succeeded())).toBeLessThan(0.2);
});

test.concurrent('connections side by side keep each other alive and apart', async (context) => {
  const child = (await setup(context).programQueue()).run(`
    const [a, b, c] = [1, 2, 3].map(() => new pika.BlockingConnection(url, { heartbeat: 4 }).channel());
    a.basic_consume(queue, (ch, method, properties, body) => {
      if (Number(body) < 100) return b.basic_publish('', queue, String(Number(body) + 1));
      b.connection.close();
      ch.stop_consuming();
    }, true);
    c.basic_publish('', queue, '0');
    a.start_consuming();
    a.connection.sleep(14);
    console.log(c.queue_declare(queue, { passive: true }).method.message_count, a.is_open, b.is_open);`);
  expect(await child.succeeded()).toBe('0 true false\n');
});

test.concurrent('connections that are closed or lost leave nothing behind', async (context) => {
  const queue = await setup(context).programQueue();
  const child = queue.run(`
    const { readdirSync } = await import('node:fs');
    const files = () => readdirSync('/dev/fd').length;
    const references = [];
    let allocations = 0;
    globalThis.SharedArrayBuffer = class extends SharedArrayBuffer {
      constructor(size) { super(size); if (size > 1e6) allocations++; }
    };
    function cycle(fails) {
      ${open()}
      references.push(new WeakRef(connection));
      channel.basic_publish('', 'nowhere', 'x');
      if (!fails) return connection.close();
      // The broker ends the whole connection for a prefetch_size, which it lacks.
      try { channel.basic_qos({ prefetch_size: 1 }); } catch {}
      if (connection.is_open) throw new Error('The connection was not lost');
    }
    cycle(false);
    const [filesBefore, listeners] = [files(), process.listenerCount('exit')];
    for (let i = 60; i >= 0; i--) cycle(i % 2 === 1);
    do {
      await new Promise((resolve) => setTimeout(resolve, 50));
      gc();
    } while (files() > filesBefore || references.filter((one) => one.deref()).length > 1);
    console.log(process.listenerCount('exit') - listeners, allocations < 10);`);
  expect(await child.exited).toMatchObject({ code: 0, stdout: '0 true\n', stderr: '' });
});

describe.concurrent('a connection inside a worker thread', () => {
  const inWorker = (source: string) => `
    const { Worker } = await import('node:worker_threads');
    const source = ${JSON.stringify(`const pika = require('pika-ts'), { AMQP_URL: url, QUEUE: queue } = process.env; ${open()} ${source}`)};
    new Worker(source, { eval: true, execArgv: [] }).on('exit', (code) => console.log(code));`;

  test.for(['', 'process.exit()'])('consumes, and is flushed after %j', async (ending, context) => {
    const queue = await setup(context).programQueue(['200']);
    const child = queue.run(
      inWorker(`
        const [, , count] = channel.consume(queue, true).next().value;
        channel.cancel();
        for (let i = 0; i < Number(count); i++) channel.basic_publish('', queue, Buffer.alloc(20000));
        ${ending}`),
    );
    expect(await child.succeeded()).toBe('0\n');
    await context.expect.poll(queue.size).toBe(200);
  });

  test("reports a lost publish in the worker's exit code", async (context) => {
    const child = (await setup(context).programQueue()).run(
      inWorker(`channel.basic_publish('missing', '', 'x');`),
    );
    expect(await child.exited).toMatchObject({
      stdout: '1\n',
      stderr: expect.stringContaining('no exchange'),
    });
  });
});
