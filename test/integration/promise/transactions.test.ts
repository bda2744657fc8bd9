import { exceptions } from 'pika-ts';
import { expect, test } from 'vitest';
import { gate, onBothTransports, until } from '../../support/stage.js';

onBothTransports((setup) => {
  test('an ack belongs to the transaction that it was made in, awaited or not', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(3);
    const { channel } = await stage.open();
    await channel.tx_select();
    const tags = [];
    while (tags.length < 3) tags.push((await channel.basic_get(queue))[0]!.delivery_tag);
    const ends = tags.map((tag, index) => {
      channel.basic_ack(tag);
      return index === 1 ? channel.tx_rollback() : channel.tx_commit();
    });
    expect(() => channel.basic_ack(tags[2])).toThrow(exceptions.UnknownDeliveryTag);
    await Promise.all(ends);
    await channel.close();
    await stage.reaches(queue, { ready: 1 });
    expect(`${(await (await stage.side()).basic_get(queue, true))[2]}`).toBe('1');
  });

  test('a publish made during a commit waits for it, and joins the next transaction', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(0);
    const { channel } = await stage.open();
    await channel.tx_select();
    const calls = [];
    for (let round = 0; round < 20; round++) {
      calls.push(channel.basic_publish('', queue, `${round}`));
      calls.push(round % 4 === 1 ? channel.tx_rollback() : channel.tx_commit());
    }
    await Promise.all(calls);
    await stage.reaches(queue, { ready: 15 });
  });

  test.for(['basic_ack', 'basic_nack'] as const)(
    '%s during a commit waits for it',
    async (verdict, t) => {
      const stage = setup(t);
      const queue = await stage.queue(10);
      const { channel } = await stage.open();
      await channel.tx_select();
      for (let round = 0; round < 10; round++) {
        const [method] = await channel.basic_get(queue);
        await channel.basic_publish('', queue, 'gives the commit something to wait for');
        const committed = channel.tx_commit();
        if (verdict === 'basic_ack') channel.basic_ack(method!.delivery_tag);
        else channel.basic_nack(method!.delivery_tag, { requeue: false });
        await committed;
      }
      await channel.tx_commit();
      await channel.close();
      await stage.reaches(queue, { ready: 10 });
    },
  );

  test('a rollback does not undo auto_ack, which would fill the prefetch', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(3);
    const { channel } = await stage.open();
    await channel.tx_select();
    await channel.basic_qos({ prefetch_count: 1 });
    let handled = 0;
    const rollBack = async () => {
      await channel.tx_rollback();
      await channel.tx_commit();
      handled++;
    };
    await channel.basic_consume(queue, rollBack, { auto_ack: true });
    await until(() => handled === 3);
    await channel.close();
    await stage.reaches(queue, { ready: 0 });
  });

  test('a callback whose transaction a loss cut gets its message again', async (t) => {
    const stage = setup(t);
    const queue = await stage.queue(1);
    const { channel, proxy } = await stage.openThroughProxy();
    await channel.tx_select();
    const again = gate<boolean>();
    await channel.basic_consume(queue, async (ch, method) => {
      if (method.redelivered) return again.open(true);
      ch.basic_ack(method.delivery_tag);
      proxy.reset();
      await ch.queue_declare({ queue, passive: true });
      await ch.tx_commit();
    });
    expect(await Promise.race([again, channel.start_consuming()])).toBe(true);
  });
});
