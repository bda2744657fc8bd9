import { randomUUID } from 'node:crypto';
import * as pika from 'pika-ts';
import { expect, test } from 'vitest';
import { broker, freshVhost } from '../../support/broker.js';
import { runScript } from '../../support/child.js';

const program = (connect: string) => `
  import * as pika from 'pika-ts';
  const connection = await ${connect}(process.env.URL);
  const channel = await connection.channel();
  await channel.queue_declare({ queue: 'logged', exclusive: true });
  await channel.confirm_delivery();
  const properties = { delivery_mode: 1, message_id: 'private-id', headers: { key: 'private-header' } };
  await channel.basic_publish('', 'logged', 'private-body', { properties });
  await channel.basic_get('logged', true);
  try {
    await connection.update_secret('private-token', 'renewal');
    await connection.close();
  } catch {
    // Some brokers refuse a new secret for a user with a password.
  }
`;

test.concurrent.for(['pika.connect', 'new pika.BlockingConnection'])(
  'NODE_DEBUG=pika logs the frames of %s, without secrets or content',
  async (connect, context) => {
    const vhost = await freshVhost(context);
    const url = new URL(vhost.url);
    url.username = randomUUID();
    url.password = 'private-password';
    await vhost.add_user(url.username, url.password);
    const run = async (NODE_DEBUG: string) => {
      const child = runScript(program(connect), { env: { URL: url.href, NODE_DEBUG }, context });
      await child.succeeded();
      return child.stderr;
    };

    const log = await run('pika');
    for (const line of [
      /> ch0 Connection\.StartOk .*response=<hidden>/,
      /> ch1 Queue\.Declare .*queue="logged"/,
      /> ch1 Header body_size=12 properties=\[headers,delivery_mode,message_id\]/,
      /< ch1 Body 12 bytes/,
      /> ch0 Connection\.UpdateSecret new_secret=<hidden>/,
    ]) {
      expect(log).toMatch(line);
    }
    expect(log).not.toContain('private');
    expect(log).not.toContain([...Buffer.from('private')].join(','));
    expect(await run('')).toBe('');
  },
);

test('the broker shows the product, its version and the connection name', async () => {
  const vhost = await freshVhost();
  await using _ = await pika.connect(vhost.url, { connection_name: vhost.name });
  const listed = async () => {
    const lines = (await broker.ctl('list_connections', 'client_properties')).split('\n');
    return lines.find((line) => line.includes(vhost.name));
  };
  await expect.poll(listed).toContain(`{"connection_name","${vhost.name}"}`);
  const line = await listed();
  expect(line).toContain('{"product","pika-ts"}');
  expect(line).toContain(`{"version","${pika.__version__}"}`);
});
