import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { countOf, describeBothApis, takeAll, takeOne } from '../../support/both-apis.js';
import { failureOf, uniqueName, useStage } from '../../support/stage.js';

const { spec } = pika;

useStage();

describeBothApis((api) => {
  test('queue calls answer with frames, as pika does', async () => {
    const { channel, queue } = await api.open(['a', 'b']);
    const declared = await channel.queue_declare(queue);
    expect(declared).toBeInstanceOf(pika.frame.Method);
    expect(declared).toMatchObject({ channel_number: 1, frame_type: 1 });
    expect(declared.method).toEqual(new spec.Queue.DeclareOk(queue, 2, 0));
    expect((await channel.queue_purge(queue)).method).toEqual(new spec.Queue.PurgeOk(2));
    await channel.basic_publish('', queue, 'c');
    expect((await channel.queue_delete(queue)).method).toEqual(new spec.Queue.DeleteOk(1));
    expect((await failureOf(() => countOf(channel, queue))).reply_code).toBe(404);
  });

  test("a binding's key defaults to the queue's name", async () => {
    const { channel, queue } = await api.open();
    const exchange = uniqueName();
    expect((await channel.exchange_declare(exchange)).method.NAME).toBe('Exchange.DeclareOk');
    expect((await channel.queue_bind(queue, exchange)).method.NAME).toBe('Queue.BindOk');
    await channel.basic_publish(exchange, '', 'no key');
    await channel.basic_publish(exchange, queue, 'bound');
    expect((await channel.queue_unbind(queue, exchange)).method.NAME).toBe('Queue.UnbindOk');
    await channel.basic_publish(exchange, queue, 'unbound');
    expect(await takeAll(channel, queue)).toEqual(['bound']);
  });

  test('exchanges bind to exchanges, with arguments', async () => {
    const { channel, queue } = await api.open();
    const [source, destination] = [uniqueName(), uniqueName()];
    await channel.exchange_declare(source, pika.ExchangeType.headers);
    await channel.exchange_declare(destination, 'fanout', { internal: true });
    await channel.queue_bind(queue, destination);
    const binding = { destination, source, arguments: { 'x-match': 'all', kind: 'wanted' } };
    const send = (kind: string) =>
      channel.basic_publish(source, '', kind, { properties: { headers: { kind } } });
    expect((await channel.exchange_bind(binding)).method.NAME).toBe('Exchange.BindOk');
    await send('wanted');
    await send('other');
    expect((await channel.exchange_unbind(binding)).method.NAME).toBe('Exchange.UnbindOk');
    await send('wanted');
    expect(await takeAll(channel, queue)).toEqual(['wanted']);
    expect((await channel.exchange_delete(source)).method.NAME).toBe('Exchange.DeleteOk');
    const gone = await failureOf(() => channel.exchange_declare(source, { passive: true }));
    expect(gone.reply_code).toBe(404);
  });

  test('each flag reaches the broker', async () => {
    const { connection, channel, queue } = await api.open(['kept']);
    const [exchange, owned] = [uniqueName(), uniqueName()];
    await channel.exchange_declare(exchange);
    await channel.queue_bind(queue, exchange);
    await channel.queue_declare(owned, { exclusive: true });
    await channel.basic_consume(owned, () => {}, { exclusive: true });
    const refusals: [RegExp, (ch: pika.AsyncChannel) => unknown][] = [
      [/'durable'/, (ch) => ch.queue_declare(queue, false, true)],
      [/'auto_delete'/, (ch) => ch.queue_declare(queue, { auto_delete: true })],
      [/RESOURCE_LOCKED/, (ch) => ch.queue_declare(queue, false, false, true)],
      [/'x-max-length'/, (ch) => ch.queue_declare(queue, { arguments: { 'x-max-length': 1 } })],
      [/not empty/, (ch) => ch.queue_delete(queue, false, true)],
      [/in use/, (ch) => ch.queue_delete(owned, true)],
      [/exclusive use/, (ch) => ch.basic_consume(owned, () => {})],
      [/'type'/, (ch) => ch.exchange_declare(exchange, 'topic')],
      [/'durable'/, (ch) => ch.exchange_declare(exchange, 'direct', false, true)],
      [/'auto_delete'/, (ch) => ch.exchange_declare(exchange, 'direct', false, false, true)],
      [/'internal'/, (ch) => ch.exchange_declare(exchange, { internal: true })],
      [/in use/, (ch) => ch.exchange_delete(exchange, true)],
    ];
    for (const [text, call] of refusals) {
      const spare = await connection.channel();
      expect((await failureOf(() => call(spare))).reply_text).toMatch(text);
    }
    expect(await countOf(channel, queue)).toBe(1);
  });

  test("the tutorials' call forms work, pika 0.x's included", async () => {
    const { connection, channel } = await api.open();
    const { queue } = (await channel.queue_declare({ exclusive: true })).method;
    expect(queue).toMatch(/^amq\.gen-/);
    const [fanout, direct] = [uniqueName(), uniqueName()];
    await channel.queue_declare({ queue: uniqueName(), durable: true });
    await channel.queue_declare({ queue: uniqueName(), auto_delete: false });
    await channel.exchange_declare({ exchange: fanout, type: 'fanout' });
    await channel.exchange_declare({ exchange: direct, type: 'direct', auto_delete: false });
    await channel.queue_bind({ exchange: fanout, queue });
    await channel.queue_bind({ queue, exchange: direct, routing_key: 'key' });
    await channel.basic_qos({ prefetch_count: 1 });

    const assigned = new pika.BasicProperties();
    assigned.content_type = 'application/json';
    assigned.durable = false;
    await channel.basic_publish({
      properties: assigned,
      body: '{}',
      exchange: direct,
      routing_key: 'key',
    });
    const { properties } = await takeOne(channel, queue);
    expect(properties).toEqual(
      new pika.BasicProperties('application/json', {
        delivery_mode: api.name === 'promise' ? 2 : null,
      }),
    );

    let seen: unknown[] = [];
    const worker = {
      acks: false,
      handle(...[ch, method, props, body]: Parameters<pika.MessageCallback<pika.AsyncChannel>>) {
        if (this.acks) ch.basic_ack({ delivery_tag: method.delivery_tag });
        seen = [
          ch === channel,
          method.routing_key,
          props.reply_to,
          props.correlation_id,
          Number(body),
        ];
      },
    };
    const callback = worker.handle.bind(worker);
    const forms: [acks: boolean, () => Promise<string>][] = [
      [true, () => channel.basic_consume(callback, { queue })],
      [false, () => channel.basic_consume(callback, { no_ack: true, queue })],
      [false, () => channel.basic_consume(callback, queue, true)],
      [
        true,
        () =>
          channel.basic_consume({
            consumer_callback: callback,
            queue,
            no_ack: false,
            consumer_tag: 'mine',
          }),
      ],
      [
        false,
        () => channel.basic_consume({ queue, on_message_callback: callback, auto_ack: true }),
      ],
      [false, () => channel.basic_consume(queue, callback, true)],
    ];
    for (const [acks, consume] of forms) {
      [worker.acks, seen] = [acks, []];
      const tag = await consume();
      expect(tag).toMatch(/^(mine|ctag1\.[\da-f]{32})$/);
      await channel.basic_publish({
        exchange: fanout,
        routing_key: '',
        properties: new pika.BasicProperties({ reply_to: 'me', correlation_id: 'id' }),
        body: '30',
      });
      await api.until(connection, () => seen.length > 0);
      expect(seen).toEqual([true, '', 'me', 'id', 30]);
      await channel.basic_cancel(tag);
    }
    await channel.basic_recover(true);
    expect(await countOf(channel, queue)).toBe(0);
  });

  test('calls made together on one channel each get their own answer', async () => {
    const { channel, queue } = await api.open(['a']);
    const names = Array.from({ length: 20 }, uniqueName);
    const [got, tag, ...declared] = await Promise.all([
      channel.basic_get(queue, true),
      channel.basic_consume(queue, () => {}, { consumer_tag: 'tag' }),
      ...names.map((name) => channel.queue_declare(name, { exclusive: true })),
    ]);
    expect([`${got[2]}`, tag]).toEqual(['a', 'tag']);
    expect(declared.map(({ method }) => method.queue)).toEqual(names);
  });
});
