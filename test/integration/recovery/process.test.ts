// What an outage does to the life of a program.
import { describe, test } from 'vitest';
import { startFaultProxy } from 'pika-ts/testing';
import { uniqueName, useStage, vhost } from '../../support/stage.js';
import { runScript } from '../../support/child.js';

useStage();

const codesIn = (stderr: string) => stderr.match(/PIKA_\w+/g) ?? [];

describe.for([
  [
    'blocking',
    'new pika.BlockingConnection(url, keywords)',
    'connection.process_data_events(0.02)',
  ],
  ['promise', 'await pika.connect(url, keywords)', 'await new Promise((go) => setTimeout(go, 20))'],
])('%s', ([, connect, pause]) => {
  const opening = (url: string) => `
    import * as pika from 'pika-ts';
    const [url, queue] = ${JSON.stringify([url, uniqueName()])};
    const keywords = { recovery: { max_delay: 0.1, stall_timeout: 60 }, stack_timeout: 3600 };
    const connection = ${connect};
    const channel = await connection.channel();
    await channel.queue_declare(queue, { durable: true });`;

  test.concurrent('a recovering consumer keeps the process alive', async (context) => {
    await using proxy = await startFaultProxy(vhost);
    const program = `${opening(proxy.url)}
      connection.on('lost', () => console.log('lost'));
      connection.on('recovered', () => void channel.basic_publish('', queue, 'alive'));
      await channel.basic_consume(queue, (_, method, properties, body) => {
        console.log('got ' + body);
        connection.close();
      });
      console.log('ready');
      channel.start_consuming();`;
    const child = runScript(program, { context });
    await child.waitForOutput('ready');
    proxy.refuse();
    proxy.reset();
    await child.waitForOutput('lost');
    // Several attempts fail, with only a timer between them.
    await new Promise((resolve) => setTimeout(resolve, 500));
    proxy.restore();
    context.expect(await child.succeeded()).toContain('got alive');
  });

  test.concurrent.for(['refuse', 'black_hole'] as const)(
    'close() in an outage (%s) leaves nothing that holds the process',
    async (fault, context) => {
      await using proxy = await startFaultProxy(vhost);
      const program = `${opening(proxy.url)}
        let lostAt = Infinity;
        connection.on('lost', () => (lostAt = Date.now()));
        await channel.basic_consume(queue, () => {});
        console.log('ready');
        while (Date.now() < lostAt + 200) ${pause};
        await connection.close({ timeout: 3600 });
        console.log('closed:', connection.is_closed);`;
      const child = runScript(program, { context });
      await child.waitForOutput('ready');
      proxy[fault]();
      proxy.reset();
      context.expect(await child.succeeded()).toContain('closed: true');
    },
  );

  test.concurrent.for([
    ['prints a line at each end', '', ['PIKA_CONNECTION_LOST', 'PIKA_CONNECTION_BACK']],
    ['prints nothing if the program listens', `connection.on('lost', () => {});`, []],
  ] as const)('an outage %s', async ([, listener, codes], context) => {
    await using proxy = await startFaultProxy(vhost);
    const program = `${opening(proxy.url)}
      ${listener}
      let [failures, isBack] = [0, false];
      connection.on('connect_failed', () => ++failures === 3 && console.log('still down'));
      connection.on('recovered', () => (isBack = true));
      console.log('ready');
      while (!isBack) ${pause};
      await connection.close();`;
    const child = runScript(program, { context });
    await child.waitForOutput('ready');
    proxy.refuse();
    proxy.reset();
    await child.waitForOutput('still down');
    // The first line must not wait for the end of the outage.
    if (codes.length > 0) await child.waitForOutput(new URL(proxy.url).host);
    proxy.restore();
    await child.succeeded();
    context.expect(codesIn(child.stderr)).toEqual(codes);
  });
});

test('a first connection in the background prints the same two lines', async (context) => {
  await using proxy = await startFaultProxy(vhost);
  proxy.refuse();
  const program = `
    import * as pika from 'pika-ts';
    const keywords = { background: true, recovery: { max_delay: 0.1 } };
    const connection = await pika.connect(${JSON.stringify(proxy.url)}, keywords);
    await connection.channel();
    await connection.close();`;
  const child = runScript(program, { context });
  await child.waitForOutput('PIKA_CONNECTION_LOST');
  proxy.restore();
  await child.succeeded();
  context.expect(codesIn(child.stderr)).toEqual(['PIKA_CONNECTION_LOST', 'PIKA_CONNECTION_BACK']);
});
