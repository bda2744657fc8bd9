// What an outage does to the life of a program.
import { describe, test } from 'vitest';
import { startFaultProxy } from 'pika-ts/testing';
import { uniqueName, useStage, vhost } from '../../support/stage.js';
import { runScript } from '../../support/child.js';

useStage();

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
    const keywords = { recovery: { max_delay: 0.1 }, stack_timeout: 3600 };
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
});
