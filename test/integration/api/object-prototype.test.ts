import { test } from 'vitest';
import { runScript } from '../../support/child.js';
import { QUICK } from '../../support/outage.js';
import { useStage, vhost } from '../../support/stage.js';

const setup = useStage();

/** Names that libraries have added to `Object.prototype`, and ordinary words that this one reads. */
const NAMES = `extend should each closes queue timeout background parameters prefetch json
  body arguments confirm concurrency on_error callback headers reply_to delivery_mode
  BCC first last finally delayed core dropped`.split(/\s+/);

/** Prints what it sees, and loses its connection once. It runs in a process of its own. */
const PROGRAM = `
  import * as pika from 'pika-ts';
  const [url, api, ...names] = process.argv.slice(1);
  // Node itself cannot set these streams up once there is an Object.prototype.signal.
  process.stdout, process.stderr;
  for (const name of names) {
    const value = () => { throw new Error('Object.prototype.' + name + ' was called'); };
    Object.defineProperty(Object.prototype, name, { __proto__: null, value, writable: true });
  }
  const keywords = { recovery: ${JSON.stringify(QUICK)} };
  const connection =
    api === 'blocking' ? new pika.BlockingConnection(url, keywords) : await pika.connect(url, keywords);
  const channel = await connection.channel();
  const seen = [];
  const see = (properties, body) => seen.push(\`\${properties} \${body}\`);

  const { queue } = (await channel.queue_declare({ exclusive: true })).method;
  await channel.basic_consume((ch, method, properties, body) => see(properties, body), { no_ack: true });
  await channel.queue_bind(queue, 'amq.direct', api);
  const stream = api + '.stream';
  await channel.queue_declare(stream, { durable: true, arguments: { 'x-queue-type': 'stream' } });
  const confirming = await connection.channel();
  await confirming.confirm_delivery();
  await confirming.basic_publish('', stream, 'old');
  await channel.basic_consume(stream, (ch, method, properties, body) => {
    seen.push('stream ' + body);
    ch.basic_ack(method.delivery_tag);
  }, { prefetch: 1 });

  let recoveries = 0;
  connection.on('lost', () => {});
  connection.on('recovered', () => recoveries++);
  console.log('ready');
  while (recoveries === 0) await connection.process_data_events(0.01);

  for (const properties of [{ priority: 1 }, { headers: { a: 1 } }]) {
    await channel.basic_publish('', queue, 'plain', { properties, mandatory: true });
  }
  await channel.basic_publish('amq.direct', api, { json: [1] });
  while (seen.length < 3) await connection.process_data_events(0.01);
  await channel.basic_publish('', stream, 'new');
  while (seen.length < 4) await connection.process_data_events(0.01);
  await channel.stop_consuming();
  await channel.queue_delete(stream);

  await channel.basic_publish('', queue, 'looped');
  for await (const [, properties, body] of channel.consume(queue, { auto_ack: true })) {
    see(properties, body);
    break;
  }
  await channel.close();
  await connection.close();
  console.log(JSON.stringify(seen));
`;

test.for(['blocking', 'promise'])(
  'additions to Object.prototype change nothing in the %s API',
  async (api, context) => {
    const proxy = await setup().startProxy(vhost.url);
    // Node itself cannot start the blocking API's thread once there is an Object.prototype.signal.
    const names = api === 'promise' ? [...NAMES, 'signal'] : NAMES;
    const child = runScript(PROGRAM, { args: [proxy.url, api, ...names], context });
    await child.waitForOutput('ready');
    proxy.reset();
    const [, seen] = (await child.succeeded()).split('\n');
    const mode = api === 'promise' ? "'delivery_mode=2', " : '';
    context
      .expect(JSON.parse(seen))
      .toEqual([
        `<BasicProperties([${mode}'priority=1'])> plain`,
        `<BasicProperties([${mode}"headers={'a': 1}"])> plain`,
        "<BasicProperties(['content_type=application/json', 'delivery_mode=2'])> [1]",
        'stream new',
        api === 'promise'
          ? "<BasicProperties(['delivery_mode=2'])> looped"
          : '<BasicProperties> looped',
      ]);
    context.expect(child.stderr).toBe('');
  },
);
