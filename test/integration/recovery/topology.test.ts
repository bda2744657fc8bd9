import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { describeBothApis, takeAll } from '../../support/both-apis.js';
import { bodiesOf } from '../../support/outage.js';
import { failureOf, uniqueName, useStage, vhost } from '../../support/stage.js';

const setup = useStage();

describeBothApis((api) => {
  test('exchanges, queues and bindings come back, also those of a closed channel', async () => {
    const { connection, queue, outside, cut, mend } = await setup().outage(api);
    const [front, back] = [uniqueName(), uniqueName()];
    const declaring = await connection.channel();
    await declaring.exchange_declare(front, 'fanout');
    await declaring.exchange_declare(back, 'headers', { internal: true });
    await declaring.exchange_bind(back, front);
    await declaring.queue_bind(queue, back, { arguments: { kind: 'wanted' } });
    await declaring.close();
    await cut();
    await outside.queue_delete(queue);
    for (const exchange of [front, back]) await outside.exchange_delete(exchange);
    await mend();

    for (const kind of ['wanted', 'other']) {
      await outside.basic_publish(front, '', kind, { properties: { headers: { kind } } });
    }
    expect(await takeAll(outside, queue)).toEqual(['wanted']);
    await outside.exchange_declare(back, 'headers', { internal: true });
  });

  test('a hand-written RPC client keeps its server-named reply queue', async () => {
    const { channel, queue, outside, bounce, collect, until } = await setup().outage(api);
    await outside.basic_consume(queue, async (server, method, { reply_to }, body) => {
      server.basic_ack(method.delivery_tag);
      await server.basic_publish('', reply_to!, `re: ${body}`);
    });
    const reply_to = (await channel.queue_declare('', { exclusive: true })).method.queue;
    await channel.queue_bind(reply_to, 'amq.direct');
    const replies = await collect(reply_to, { auto_ack: true });
    await bounce();
    await bounce();

    await channel.basic_publish('', reply_to, 'direct');
    await channel.basic_publish('amq.direct', reply_to, 'bound');
    await channel.basic_publish('', queue, 'call', { properties: { reply_to } });
    await until(() => replies.length === 3);
    expect(bodiesOf(replies)).toEqual(['direct', 'bound', 're: call']);
    expect((await channel.queue_declare(reply_to, { passive: true })).method.queue).toBe(reply_to);
  });

  test('a server-named queue that outlives the connection keeps its messages', async () => {
    const { channel, bounce } = await setup().outage(api);
    const { queue } = (await channel.queue_declare('', { durable: true })).method;
    await channel.basic_publish('', queue, 'kept');
    await bounce();
    expect(await takeAll(channel, queue)).toEqual(['kept']);
  });

  test('what was deleted, unbound or auto-deleted stays gone', async () => {
    const { channel, queue, outside, bounce, collect, look } = await setup().outage(api);
    const [deleted, fleeting] = [uniqueName(), uniqueName()];
    await channel.queue_declare(deleted, { durable: true });
    await channel.exchange_declare(deleted);
    await channel.queue_bind(queue, deleted);
    await channel.queue_delete(deleted);
    await channel.exchange_delete(deleted);
    await channel.queue_bind(queue, 'amq.direct');
    await channel.queue_unbind(queue, 'amq.direct');
    await channel.exchange_declare(fleeting, { auto_delete: true });
    await channel.queue_declare(fleeting, { durable: true, auto_delete: true });
    await channel.queue_bind(fleeting, fleeting);
    await collect(fleeting);
    await channel.stop_consuming();
    await expect.poll(() => look(fleeting)).toBeNull();
    await bounce();

    expect([await look(deleted), await look(fleeting)]).toEqual([null, null]);
    for (const exchange of [deleted, fleeting]) {
      const asking = outside.exchange_declare(exchange, { passive: true });
      await expect(asking).rejects.toMatchObject({ reply_code: 404 });
    }
    await outside.basic_publish('amq.direct', queue, 'unbound');
    expect(await takeAll(outside, queue)).toEqual([]);
  });

  test('an exclusive queue that is still locked is waited for', async () => {
    const { channel, proxy, outside, events, cut, mend, collect, look, until } =
      await setup().outage(api);
    const locked = uniqueName();
    await channel.queue_declare(locked, { exclusive: true });
    const received = await collect(locked);
    await cut();
    await expect.poll(() => look(locked)).toBeNull();
    await outside.queue_declare(locked, { exclusive: true });
    proxy.restore();
    await until(() => proxy.connection_count > 0);
    const waiting = await failureOf(() => channel.queue_purge(locked, { timeout: 0.5 }));
    expect(waiting).toBeInstanceOf(pika.exceptions.CallTimeout);

    await outside.queue_delete(locked);
    await mend();
    await channel.basic_publish('', locked, 'ours again');
    await until(() => received.length === 1);
    expect(events.recovery_failed).toEqual([]);
  });

  test('a declaration that is now forbidden is reported, and ends the consumers of its queue', async () => {
    const user = `${vhost.name}-${api.name}`;
    await vhost.add_user(user, 'password');
    const credentials = new pika.PlainCredentials(user, 'password');
    const { channel, queue, events, cut, mend } = await setup().outage(api, { credentials });
    const loop = channel.consume(queue, { inactivity_timeout: 0.01 });
    await loop.next();
    await cut();
    await vhost.add_user(user, 'password', { configure: '^$' });
    const error = await failureOf(async () => {
      await mend();
      await loop.next();
    });
    expect(error).toMatchObject({ reply_code: 403 });
    await channel.queue_purge(queue);
    expect([events.recovery_failed, events.lost.length]).toEqual([[[error]], 1]);
  });

  test('a declaration that now conflicts is reported once, and the rest comes back', async () => {
    const { channel, queue, outside, events, cut, mend, bounce, look } = await setup().outage(api);
    const other = uniqueName();
    await channel.queue_declare(other, { durable: true });
    await cut();
    for (const name of [queue, other]) await outside.queue_delete(name);
    await outside.queue_declare(queue, { durable: true, arguments: { 'x-max-length': 1 } });
    await mend();
    await bounce();
    expect(events.recovery_failed).toMatchObject([[{ reply_code: 406 }]]);
    expect(await look(other)).not.toBeNull();
  });
});
