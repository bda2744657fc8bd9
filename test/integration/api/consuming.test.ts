import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { countOf, describeBothApis, takeAll, takeOne } from '../../support/both-apis.js';
import { failureOf, useStage } from '../../support/stage.js';

const { exceptions, spec } = pika;

useStage();

describeBothApis((api) => {
  test('basic_get gives a message, or three nulls', async () => {
    const { channel, queue } = await api.open(['a', 'b']);
    expect(await channel.basic_get(queue)).toEqual([
      new spec.Basic.GetOk(1, false, '', queue, 1),
      new pika.BasicProperties({ delivery_mode: api.name === 'promise' ? 2 : null }),
      Buffer.from('a'),
    ]);
    await channel.basic_get({ queue, no_ack: true });
    expect(await channel.basic_get(queue)).toEqual([null, null, null]);
    await channel.basic_recover({ requeue: true });
    const again = await takeOne(channel, queue);
    expect([`${again.body}`, again.method.redelivered, again.method.message_count]).toEqual([
      'a',
      true,
      0,
    ]);
  });

  test('ack, nack and reject settle the messages that they name', async () => {
    const { channel, queue } = await api.open([...'12345678']);
    for (let count = 0; count < 8; count++) await channel.basic_get(queue);
    expect([
      channel.basic_ack(2, true),
      channel.basic_reject(4),
      channel.basic_reject(5, { requeue: false }),
      channel.basic_nack({ delivery_tag: 6, multiple: true }),
      channel.basic_nack(7, { requeue: false }),
    ]).toEqual([true, true, true, true, true]);
    expect(await takeAll(channel, queue)).toEqual(['3', '4', '6']);
    channel.basic_ack(0, true);
    await channel.basic_recover(true);
    expect(await countOf(channel, queue)).toBe(0);
  });

  test('a second ack or a second consumer tag fails alone', async () => {
    const { channel, queue } = await api.open(['a']);
    channel.basic_ack((await takeOne(channel, queue, false)).method.delivery_tag);
    expect(() => channel.basic_ack(1)).toThrow(exceptions.UnknownDeliveryTag);
    expect(() => channel.basic_nack(99)).toThrow(exceptions.UnknownDeliveryTag);
    const consume = () => channel.basic_consume(queue, () => {}, { consumer_tag: 'tag' });
    await consume();
    expect(await failureOf(consume)).toBeInstanceOf(exceptions.DuplicateConsumerTag);
    expect(channel.consumer_tags).toEqual(['tag']);
    expect(await channel.basic_cancel('unknown')).toEqual([]);
    expect((await channel.queue_declare(queue)).method.consumer_count).toBe(1);
  });

  test('basic_qos bounds what is unacked', async () => {
    const { connection, channel, queue } = await api.open([...'abcde']);
    const tags: number[] = [];
    await channel.basic_qos(0, 2);
    await channel.basic_consume(queue, (_, method) => tags.push(method.delivery_tag));
    await api.until(connection, () => tags.length === 2);
    expect(await countOf(channel, queue)).toBe(3);
    channel.basic_ack(1);
    await api.until(connection, () => tags.length === 3);
    expect(await countOf(channel, queue)).toBe(2);
  });

  test.each(['stop_consuming', 'basic_cancel'] as const)(
    '%s in a callback requeues the backlog, and leaves the message in hand to be acked',
    async (stop) => {
      const { channel, queue } = await api.open([...'abcde']);
      const seen: string[] = [];
      await channel.basic_consume(queue, (ch, method, _, body) => {
        seen.push(`${body}`);
        return ch[stop](method.consumer_tag);
      });
      await channel.start_consuming();
      expect([seen, channel.consumer_tags]).toEqual([['a'], []]);
      expect(channel.basic_ack(1)).toBe(true);
      await expect.poll(() => countOf(channel, queue)).toBe(4);
      expect(await takeAll(channel, queue)).toEqual([...'bcde']);
    },
  );

  test.each(['channel', 'connection'])('a callback may close the %s', async (what) => {
    const { channel: reader, queue } = await api.open([...'abc']);
    const channel = await (await api.connect()).channel();
    await channel.basic_consume(queue, (ch, method) => {
      ch.basic_ack(method.delivery_tag);
      return (what === 'channel' ? ch : ch.connection).close();
    });
    await channel.start_consuming();
    await expect.poll(() => countOf(reader, queue)).toBe(2);
    expect(await takeAll(reader, queue)).toEqual(['b', 'c']);
  });

  test('stop_consuming with a tag leaves the other consumers', async () => {
    const { channel, queue } = await api.open();
    const first = await channel.basic_consume(queue, () => {});
    const second = await channel.basic_consume(queue, () => {});
    await channel.stop_consuming(first);
    expect(channel.consumer_tags).toEqual([second]);
    await channel.stop_consuming();
    await channel.start_consuming();
    expect((await channel.queue_declare(queue)).method.consumer_count).toBe(0);
  });

  test("the broker's cancel comes after the deliveries before it, and ends start_consuming", async () => {
    const { channel, queue } = await api.open(['a', 'b'], { recovery: false });
    const seen: unknown[] = [];
    channel.add_on_cancel_callback(({ method }) => seen.push([method.NAME, method.consumer_tag]));
    const tag = await channel.basic_consume(
      queue,
      (_ch, _method, _props, body) => seen.push(`${body}`),
      { prefetch: 2 },
    );
    await expect.poll(() => countOf(channel, queue)).toBe(0);
    await channel.queue_delete(queue);
    await channel.start_consuming();
    expect(seen).toEqual(['a', 'b', ['Basic.Cancel', tag]]);
    expect(channel.consumer_tags).toEqual([]);
  });

  test('both sides may cancel at once', async () => {
    const { connection, channel, queue } = await api.open([], { recovery: false });
    const other = await connection.channel();
    const tag = await channel.basic_consume(queue, () => {});
    await Promise.all([other.queue_delete(queue), channel.basic_cancel(tag)]);
    expect((await channel.queue_declare(queue)).method.consumer_count).toBe(0);
  });

  test('start_consuming throws the error that closed its channel', async () => {
    const { channel, queue } = await api.open(['a'], { recovery: false });
    await channel.basic_consume(queue, (ch) => ch.basic_publish('missing', '', ''));
    const error = await failureOf(() => channel.start_consuming());
    expect(error).toBeInstanceOf(exceptions.ChannelClosedByBroker);
    expect(error.reply_code).toBe(404);
  });

  test('consume() yields nulls after inactivity_timeout, carries on, and ends on cancel()', async () => {
    const { channel, queue } = await api.open();
    const seen: unknown[] = [];
    for await (const [method, properties, body] of channel.consume(queue, {
      inactivity_timeout: 0.02,
    })) {
      if (method) {
        seen.push(`${body}`);
        channel.basic_ack(method.delivery_tag);
        expect(await channel.cancel()).toBe(0);
      } else if (seen.length === 0) {
        seen.push([method, properties, body]);
        await channel.basic_publish('', queue, 'late');
      }
    }
    expect(seen).toEqual([[null, null, null], 'late']);
    expect(channel.consumer_tags).toEqual([]);
  });

  test('cancel() requeues what consume() had not yielded', async () => {
    const { connection, channel, queue } = await api.open([...'abc']);
    expect(channel.get_waiting_message_count()).toBe(0);
    for await (const [method] of channel.consume(queue, { prefetch: 3 })) {
      channel.basic_ack(method.delivery_tag);
      await api.until(connection, () => channel.get_waiting_message_count() === 2);
      await channel.cancel();
    }
    expect(await takeAll(channel, queue)).toEqual(['b', 'c']);
  });

  test('consume() throws for a missing queue, once the loop starts', async () => {
    const { channel } = await api.open();
    const messages = channel.consume('missing');
    expect(channel.consumer_tags).toEqual([]);
    expect((await failureOf(() => messages.next())).reply_code).toBe(404);
  });

  test('a transaction holds back publishes and acks', async () => {
    const { connection, channel: reader, queue } = await api.open(['old']);
    const channel = await connection.channel();
    expect((await channel.tx_select()).method.NAME).toBe('Tx.SelectOk');
    const { delivery_tag } = (await takeOne(channel, queue, false)).method;
    channel.basic_ack(delivery_tag);
    await channel.basic_publish('', queue, 'rolled back');
    expect((await channel.tx_rollback()).method.NAME).toBe('Tx.RollbackOk');
    expect(channel.basic_ack(delivery_tag)).toBe(true);
    await channel.basic_publish('', queue, 'committed');
    expect(await countOf(channel, queue)).toBe(0);
    expect((await channel.tx_commit()).method.NAME).toBe('Tx.CommitOk');
    await channel.close();
    expect(await takeAll(reader, queue)).toEqual(['committed']);
  });

  test('an ack that was rolled back leaves its message to be requeued', async () => {
    const { connection, channel: reader, queue } = await api.open(['a']);
    const channel = await connection.channel();
    await channel.tx_select();
    channel.basic_ack((await takeOne(channel, queue, false)).method.delivery_tag);
    await channel.tx_rollback();
    await channel.tx_commit();
    await channel.close();
    await expect.poll(() => countOf(reader, queue)).toBe(1);
  });

  test('in a transaction, a backlog and auto_ack gets are not left hanging', async () => {
    const { connection, channel: reader, queue } = await api.open([...'abcd']);
    const channel = await connection.channel();
    await channel.tx_select();
    await takeOne(channel, queue);
    await channel.basic_consume(queue, (ch, method) => {
      ch.basic_ack(method.delivery_tag);
      return ch.stop_consuming();
    });
    await channel.start_consuming();
    await channel.tx_commit();
    await channel.close();
    await expect.poll(() => countOf(reader, queue)).toBe(2);
    expect(await takeAll(reader, queue)).toEqual(['c', 'd']);
  });
});
