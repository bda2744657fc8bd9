import * as pika from 'pika-ts';
import { describe, test } from 'vitest';
import { failureOf, gate, numbered, uniqueName, useStage } from '../../support/stage.js';

const { PublishOutcomeUnknown, UnroutableError } = pika.exceptions;
const setup = useStage();

/** Takes the next message of a queue, once there is one. */
async function take(channel: pika.AsyncChannel, queue: string) {
  for await (const delivery of channel.consume(queue, { auto_ack: true })) return delivery;
  throw new Error('The loop ended');
}

describe.concurrent('mandatory by default', () => {
  test('each publish to a missing queue fails with its own message, and the others resolve', async (t) => {
    const stage = setup(t);
    const [queue, { channel }] = [await stage.queue(), await stage.open()];
    const keys = [queue, uniqueName(), uniqueName()];
    const reused = Buffer.alloc(4);
    const outcomes = numbered(600).map((_, n) => {
      reused.writeUInt32BE(n);
      const mandatory = n % 7 === 0 ? { mandatory: true } : {};
      return channel.basic_publish('', keys[n % 3]!, reused, mandatory).then(
        () => 'kept',
        (error) =>
          error instanceof UnroutableError ? error.messages[0]!.body.readUInt32BE() : error,
      );
    });
    t.expect(await Promise.all(outcomes)).toEqual(outcomes.map((_, n) => (n % 3 ? n : 'kept')));
    await stage.reaches(queue, { ready: 200 });
  });

  test('a stream of publishes to a missing queue keeps the others flowing, in order', async (t) => {
    const stage = setup(t);
    const [queue, missing, { channel }] = [await stage.queue(), uniqueName(), await stage.open()];
    const [kept, failures] = [[], []] as [Promise<void>[], Promise<Error>[]];
    for (const body of numbered(300)) {
      failures.push(failureOf(channel.basic_publish('', missing, body)));
      kept.push(channel.basic_publish('', queue, body));
      await failures.at(-20);
    }
    await Promise.all(kept);
    for (const error of await Promise.all(failures))
      t.expect(error).toBeInstanceOf(UnroutableError);
    const seen: string[] = [];
    for await (const [, , body] of channel.consume(queue, { auto_ack: true }))
      if (seen.push(String(body)) === 300) break;
    t.expect(seen).toEqual(numbered(300));
  });

  test('while the queue is declared, whatever resolves is in it and nothing unroutable is', async (t) => {
    const stage = setup(t);
    const [queue, { channel }] = [uniqueName(), await stage.open()];
    const publish = (body: string) =>
      channel.basic_publish('', queue, body).then(
        () => 'kept',
        (error: Error) => error.name,
      );
    const early = numbered(50).map(publish);
    const declared = channel.queue_declare(queue, { durable: true });
    const outcomes = await Promise.all([...early, ...numbered(50, 50).map(publish)]);
    await declared;
    t.expect(outcomes.slice(0, 50)).not.toContain('kept');
    t.expect(outcomes.slice(50)).not.toContain('UnroutableError');
    t.expect(await publish('last')).toBe('kept');
    await stage.reaches(queue, { ready: 51 });
  });

  test('a CC header that saves some messages to a missing queue never lets a lost one resolve', async (t) => {
    const stage = setup(t);
    const [queue, missing, { channel }] = [await stage.queue(), uniqueName(), await stage.open()];
    const saved = channel.basic_publish('', missing, 'x', {
      properties: { headers: { CC: [queue] } },
    });
    const lost = failureOf(channel.basic_publish('', missing, 'x'));
    const outcome = await saved.catch((error: unknown) => error);
    t.expect(outcome === undefined || outcome instanceof PublishOutcomeUnknown).toBe(true);
    t.expect((await lost).name).toMatch(/^(UnroutableError|PublishOutcomeUnknown)$/);
  });

  test('it is off for a call that says so, another exchange, and a channel without confirms', async (t) => {
    const { connection, channel } = await setup(t).open();
    const [plain, transacted] = [
      await connection.channel({ confirm: false }),
      await connection.channel(),
    ];
    const returned: string[] = [];
    for (const one of [channel, plain, transacted])
      one.add_on_return_callback((_, __, ___, body) => returned.push(String(body)));
    const missing = uniqueName();
    await transacted.tx_select();
    await channel.basic_publish('', missing, 'opted out', { mandatory: false });
    await channel.basic_publish('amq.direct', missing, 'event');
    await plain.basic_publish('', missing, 'unconfirmed');
    await transacted.basic_publish('', missing, 'transacted');
    for (const one of [plain, transacted])
      await one.basic_publish('', missing, 'asked', { mandatory: true });
    await transacted.tx_commit();
    await t.expect.poll(() => returned).toEqual(['asked', 'asked']);
  });

  test('a reply to a caller that has gone resolves', async (t) => {
    const stage = setup(t);
    const [queue, { connection, channel }] = [await stage.queue(), await stage.open()];
    const [fetched, delivered, echoed] = [uniqueName(), uniqueName(), uniqueName()];
    for (const reply_to of [fetched, delivered])
      await (await stage.side()).basic_publish('', queue, '', { properties: { reply_to } });
    const replies = await connection.channel();
    t.expect(await failureOf(replies.basic_publish('', fetched, ''))).toBeInstanceOf(
      UnroutableError,
    );

    await channel.basic_get(queue, true);
    await take(channel, queue);
    for (const key of [fetched, delivered, 'amq.gen-gone'])
      await replies.basic_publish('', key, '');
    await replies.basic_publish('', echoed, '', { properties: { reply_to: echoed } });
    const asked = replies.basic_publish('', delivered, '', { mandatory: true });
    t.expect(await failureOf(asked)).toBeInstanceOf(UnroutableError);
  });

  test('it holds for a publish that waited through an outage, with republish on', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const recovery = { republish: true, initial_delay: 0.01 };
    const { proxy, channel } = await stage.openThroughProxy({ recovery });
    proxy.black_hole();
    const lost = failureOf(channel.basic_publish('', uniqueName(), 'lost'));
    const kept = channel.basic_publish('', queue, 'kept');
    proxy.reset();
    proxy.restore();
    await kept;
    t.expect(await lost).toBeInstanceOf(UnroutableError);
    t.expect((await take(channel, queue))[1].delivery_mode).toBe(2);
  });
});

describe.concurrent('persistent by default', () => {
  test.for([true, false])(
    'unless it gives a delivery_mode, with confirm: %s',
    async (confirm, t) => {
      const stage = setup(t);
      const [queue, connection] = [await stage.queue(), await stage.connect()];
      const channel = await connection.channel({ confirm });
      const instance = new pika.BasicProperties({ priority: 3 });
      const plain = Object.freeze({ content_type: 'text/plain', priority: 3 });
      await channel.basic_publish('', queue, 'text');
      await channel.basic_publish({ exchange: '', routing_key: queue, body: Buffer.from('bytes') });
      for (const properties of [instance, plain, { delivery_mode: null }, { delivery_mode: 1 }])
        await channel.basic_publish('', queue, '', { properties });
      const seen = [];
      for await (const [, properties] of channel.consume(queue, { auto_ack: true }))
        if (seen.push(`${properties.delivery_mode} ${properties.priority}`) === 6) break;
      t.expect(seen).toEqual(['2 null', '2 null', '2 3', '2 3', '2 null', '1 null']);
      t.expect(instance.delivery_mode).toBeNull();
    },
  );

  test('the blocking API adds nothing, and what it sent is passed on as it came', async (t) => {
    const stage = setup(t);
    const [from, to, { channel }] = [await stage.queue(), await stage.queue(), await stage.open()];
    const blocking = stage.connectBlocking().channel();
    blocking.confirm_delivery();
    blocking.basic_publish('', uniqueName(), 'dropped');
    for (const properties of [null, { type: 'a' }, { headers: { a: 1 } }]) {
      blocking.basic_publish('', from, '', { properties });
      const [, received] = await take(channel, from);
      await channel.basic_publish('', to, '', received);
      t.expect(received.delivery_mode).toBeNull();
      t.expect((await take(channel, to))[1]).toEqual(received);
    }
  });

  test('SelectConnection adds nothing', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue();
    const seen: string[] = [];
    const publish = (channel: pika.SelectChannel) => {
      channel.add_on_return_callback(() => seen.push('returned'));
      channel.confirm_delivery(({ method }) => {
        if (seen.push(method.NAME) === 2) connection.close();
      });
      channel.basic_publish('', uniqueName(), 'dropped');
      channel.basic_publish('', queue, 'transient');
    };
    const connection: pika.SelectConnection = new pika.SelectConnection(
      new pika.URLParameters(stage.url),
      {
        on_open_callback: () => connection.channel({ on_open_callback: publish }),
        on_close_callback: () => connection.ioloop.stop(),
      },
    );
    await connection.ioloop.start();
    t.expect(seen).toEqual(['Basic.Ack', 'Basic.Ack']);
    t.expect((await take(await stage.side(), queue))[1].delivery_mode).toBeNull();
  });

  test.for([1, 2_000_000])(
    "the RPC helper's messages of %i bytes are left as they are",
    async (size, t) => {
      const stage = setup(t);
      const [queue, connection] = [await stage.queue(), await stage.connect()];
      const request = gate<pika.BasicProperties>();
      await pika.RpcServer.start(connection, queue, (body, properties) => {
        request.open(properties);
        return body;
      });
      const reply = await new pika.RpcClient(connection).call(queue, Buffer.alloc(size));
      t.expect([(await request).delivery_mode, reply.properties.delivery_mode]).toEqual([
        null,
        null,
      ]);
    },
  );
});
