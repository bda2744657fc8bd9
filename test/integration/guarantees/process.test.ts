// A process that lost its work never exits with 0 in silence, and what else only a whole program shows.
import { startFaultProxy } from 'pika-ts/testing';
import { describe, expect, test, type TestContext } from 'vitest';
import { takeAll } from '../../support/both-apis.js';
import { runScript } from '../../support/child.js';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { newUser } from '../../support/guarantees.js';
import { QUICK } from '../../support/outage.js';
import { useStage, vhost } from '../../support/stage.js';

const setup = useStage();
const MIB = 1024 * 1024;

/** Runs a program that finds `pika`, `url` and `queue`, and connects for itself. */
function run(context: TestContext, url: string, queue: string, source: string) {
  const prelude = `
    import * as pika from 'pika-ts';
    const [url, queue] = ${JSON.stringify([url, queue])};`;
  return runScript(prelude + source, { context, nodeFlags: ['--expose-gc'] });
}

describe.concurrent('at exit', () => {
  const unconfirmed = `const plain = await connection.channel({ confirm: false });`;

  test.for([
    ['was not awaited', `void channel.basic_publish('', queue, 'a');`],
    ['has no confirm', `${unconfirmed} await plain.basic_publish('', queue, 'a');`],
    [
      'has no confirm, and a reply only on another channel',
      `${unconfirmed} await plain.basic_publish('', queue, 'a');
      await channel.queue_declare(queue, { passive: true });`,
    ],
  ])('a publish that %s is reported, with exit code 1', async ([, source], t) => {
    const stage = setup(t);
    const child = stage.program(await stage.queue(), `${source} process.exit(0);`);
    expect(await child.exited).toMatchObject({ code: 1, stderr: expect.stringMatching(/publish/) });
  });

  test.for([
    ['was confirmed', `await channel.basic_publish('', queue, 'a');`],
    [
      'has a reply behind it',
      `${unconfirmed} await plain.basic_publish('', queue, 'a');
      await plain.queue_declare(queue, { passive: true });`,
    ],
    [
      'was followed by close()',
      `${unconfirmed} await plain.basic_publish('', queue, 'a');
      await connection.close();`,
    ],
    [
      'was committed',
      `await channel.tx_select();
      await channel.basic_publish('', queue, 'a');
      await channel.tx_commit();`,
    ],
  ])('a publish that %s is not', async ([, source], t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const child = stage.program(queue, `${source} process.exit(0);`);
    expect(await child.exited).toMatchObject({ code: 0, stderr: '' });
    await stage.reaches(queue, { ready: 1 });
  });

  test("the program's own failing exit code stands", async (t) => {
    const stage = setup(t);
    const source = `void channel.basic_publish('', queue, 'a'); process.exit(3);`;
    const exit = await stage.program(await stage.queue(), source).exited;
    expect(exit).toMatchObject({ code: 3, stderr: expect.stringMatching(/publish/) });
  });

  test.for([
    ['an ack', ''],
    ['an ack that a drain holds back', 'void connection.drain();'],
  ])('%s is flushed', async ([, drain], t) => {
    const stage = setup(t);
    const queue = await stage.queue(2);
    const source = `
      let started = 0;
      await channel.basic_consume(queue, async () => {
        if (++started === 1) await new Promise(() => {});
        ${drain}
        channel.basic_ack(1);
        process.exit(0);
      }, { concurrency: 2 });`;
    // The wire is checked, since a busy broker can drop an ack that the socket's end follows at once.
    const wire = await startFrameProxy(stage.url, t);
    const connect = `const connection = await pika.connect(url), channel = await connection.channel();`;
    await run(t, wire.url, queue, connect + source).succeeded();
    await t.expect
      .poll(() => wire.sent('Basic.Ack', 'Basic.Nack', 'Basic.Reject'))
      .toMatchObject([{ name: 'Basic.Ack', delivery_tag: 1 }]);
  });

  test.for([
    ['waits out an outage', true, `void channel.basic_publish('', queue, 'a'); process.exit(0);`],
    ['went into a dead link, with recovery off,', false, ''],
  ] as const)('a publish that %s is reported', async ([, recovery, ending], t) => {
    const stage = setup(t);
    const proxy = await stage.startProxy();
    const source = `
      const connection = await pika.connect(url, { recovery: ${recovery} });
      const channel = await connection.channel({ confirm: ${recovery} });
      await channel.basic_publish('', queue, 'first');
      console.log('ready');
      await new Promise((resolve) => connection.on('lost', resolve));
      ${ending}`;
    const child = run(t, proxy.url, await stage.queue(), source);
    await child.waitForOutput('ready');
    proxy.refuse();
    proxy.reset();
    expect(await child.exited).toMatchObject({ code: 1, stderr: expect.stringMatching(/publish/) });
  });
});

describe.concurrent('a worker whose login is refused for good fails', () => {
  test.for([
    ['with nobody waiting', ''],
    ['with a closed listener that does nothing', `connection.on('closed', () => {});`],
  ])('%s', async ([, listener], t) => {
    const user = await newUser();
    const proxy = await startFaultProxy(user.url);
    t.onTestFinished(() => proxy.stop());
    const recovery = JSON.stringify({ ...QUICK, outage_timeout: 0.3 });
    const source = `
      const connection = await pika.connect(url, { recovery: ${recovery} });
      ${listener}
      const channel = await connection.channel();
      await channel.basic_consume((await channel.queue_declare({ exclusive: true })).method.queue, () => {});
      console.log('ready');`;
    const child = run(t, proxy.url, '', source);
    await child.waitForOutput('ready');
    await user.refuse();
    proxy.reset();
    const stderr = expect.stringContaining('ACCESS_REFUSED');
    expect(await child.exited).toMatchObject({ code: 1, stderr });
  });
});

test.concurrent(
  'a background connect that fails for good, unheard, fails the process',
  async (t) => {
    const url = Object.assign(new URL(vhost.url), { password: 'wrong' }).href;
    const recovery = JSON.stringify({ ...QUICK, outage_timeout: 0.2 });
    const source = `await pika.connect(url, { background: true, recovery: ${recovery} });`;
    const stderr = expect.stringContaining('ACCESS_REFUSED');
    expect(await run(t, url, '', source).exited).toMatchObject({ code: 1, stderr });
  },
);

describe.concurrent('a process that was frozen past its heartbeat timeout', () => {
  test.for([
    ['the promise API', 'await pika.connect(url, keywords)'],
    ['io_thread', 'await pika.connect(url, { ...keywords, io_thread: true })'],
    ['the blocking API', 'new pika.BlockingConnection(url, keywords)'],
  ])('has its first publish confirmed, once, with %s', async ([, connect], t) => {
    const stage = setup(t);
    const [queue, presence] = [await stage.queue(), await stage.queue()];
    const source = `
      const keywords = { heartbeat: 4, recovery: true };
      const connection = ${connect};
      const channel = await connection.channel();
      await channel.basic_publish('', queue, 'before');
      await channel.basic_consume('${presence}', () => {});
      console.log('freezing');
      process.kill(process.pid, 'SIGSTOP');
      await channel.basic_publish('', queue, 'after');
      await connection.close();`;
    const child = run(t, stage.url, queue, source);
    await child.waitForOutput('freezing');
    await t.expect
      .poll(() => stage.counts(presence), { interval: 200 })
      .toMatchObject({ consumers: 0 });
    // Repeated, since on a busy machine the child may not have stopped itself yet.
    const thaw = setInterval(() => child.kill('SIGCONT'), 100);
    await child.succeeded().finally(() => clearInterval(thaw));
    expect(await takeAll(await stage.side(), queue)).toEqual(['before', 'after']);
  });
});

test.concurrent(
  'publishes that are not awaited take about max_buffered_bytes of memory',
  async (t) => {
    const stage = setup(t);
    const source = `
    const used = () => {
      gc();
      const { heapUsed, arrayBuffers } = process.memoryUsage();
      return heapUsed + arrayBuffers;
    };
    const connection = await pika.connect(url, { max_buffered_bytes: ${16 * MIB} });
    const channel = await connection.channel();
    console.log('ready');
    await new Promise((resolve) => connection.on('lost', resolve));
    const before = used();
    let refusal;
    const note = (error) => (refusal ??= error);
    while (!refusal) {
      for (let count = 0; count < 100; count++) channel.basic_publish('amq.direct', 'nowhere', 'small').catch(note);
      for (let turn = 0; turn < 5; turn++) await null;
    }
    console.log(JSON.stringify([refusal.name, refusal.message, used() - before]));
    process.exit();`;
    const proxy = await stage.startProxy();
    const child = run(t, proxy.url, '', source);
    await child.waitForOutput('ready');
    proxy.refuse();
    proxy.reset();
    const { stdout } = await child.exited;
    const [name, message, growth] = JSON.parse(stdout.replace('ready', ''));
    expect([name, message]).toEqual([
      'PublishNotSent',
      expect.stringContaining('max_buffered_bytes'),
    ]);
    expect(growth / MIB).toBeLessThan(24);
  },
);

test.concurrent('publishes that await their confirm are bounded too', async (t) => {
  const stage = setup(t);
  const source = `
    const connection = await pika.connect(url, { max_buffered_bytes: ${MIB} });
    const channel = await connection.channel();
    await channel.basic_publish('amq.direct', 'nowhere', 'first');
    let [refusal, count] = [null, 0];
    const note = (error) => (refusal ??= error);
    // No turn of the event loop passes, so no confirm is read.
    for (; !refusal; count++) {
      channel.basic_publish('amq.direct', 'nowhere', 'small').catch(note);
      await null;
    }
    console.log(JSON.stringify([refusal.name, count]));
    process.exit();`;
  const proxy = await stage.startProxy();
  const { stdout } = await run(t, proxy.url, '', source).exited;
  const [name, count] = JSON.parse(stdout);
  expect(name).toBe('PublishNotSent');
  expect(count).toBeGreaterThan(50_000);
  expect(count).toBeLessThan(52_000);
});
