import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { describeBothApis, takeAll, takeOne } from '../../support/both-apis.js';
import { QUICK } from '../../support/outage.js';
import { failureOf, uniqueName, useStage } from '../../support/stage.js';

const { NackError, PublishNotSent, PublishOutcomeUnknown, TransactionAborted, UnroutableError } =
  pika.exceptions;

const setup = useStage();

describeBothApis((api) => {
  async function loseInFlight(republish: boolean) {
    const rig = await setup().outage(api, { recovery: { ...QUICK, republish } });
    const { channel, queue, proxy } = rig;
    await channel.basic_publish('', queue, 'before');
    proxy.black_hole();
    const outcomes = await rig.publishAround('', ['a', 'b'], () => {
      proxy.reset();
      proxy.restore();
    });
    await channel.basic_publish('', queue, 'after');
    return { outcomes, arrived: await takeAll(channel, queue) };
  }

  test('confirm mode comes back, with its three answers', async () => {
    const { channel, bounce } = await setup().outage(api);
    const full = uniqueName();
    const limit = { 'x-max-length': 1, 'x-overflow': 'reject-publish' };
    await channel.queue_declare(full, { durable: true, arguments: limit });
    await channel.basic_publish('', full, 'confirmed');
    await bounce();
    expect(await failureOf(() => channel.basic_publish('', full, ''))).toBeInstanceOf(NackError);
    expect(
      await failureOf(() => channel.basic_publish('', 'nowhere', '', null, true)),
    ).toBeInstanceOf(UnroutableError);
    expect(await takeAll(channel, full)).toEqual(['confirmed']);
  });

  test('publishes in flight at a loss are unknown, and are not sent again', async () => {
    const { outcomes, arrived } = await loseInFlight(false);
    expect(outcomes).toMatchObject(
      Array(2).fill({ name: 'PublishOutcomeUnknown', cause: { name: 'StreamLostError' } }),
    );
    expect(arrived).toEqual(['before', 'after']);
  });

  test('with republish they are sent again, in order', async () => {
    expect(await loseInFlight(true)).toEqual({
      outcomes: [null, null],
      arrived: ['before', 'a', 'b', 'after'],
    });
  });

  test('a publish that times out in an outage is never sent', async () => {
    const { channel, queue, cut, mend } = await setup().outage(api);
    await cut();
    const error = await failureOf(() =>
      channel.basic_publish('', queue, 'late', { timeout: 0.05 }),
    );
    expect(error).toBeInstanceOf(PublishNotSent);
    await mend();
    expect(await takeAll(channel, queue)).toEqual([]);
  });

  // A blocking publish waits its turn, so it never holds more than one message.
  if (!api.blocks) {
    test('publishes wait out an outage, up to max_buffered_bytes', async () => {
      const { channel, queue, proxy, cut, publishAround } = await setup().outage(api, {
        max_buffered_bytes: 250_000,
      });
      await channel.confirm_delivery();
      await cut();
      const bodies = [...'abc'].map((letter) => letter.repeat(100_000));
      const outcomes = await publishAround('', bodies, () => proxy.restore());
      expect(outcomes).toEqual([null, null, expect.any(PublishNotSent)]);
      expect(await takeAll(channel, queue)).toEqual(bodies.slice(0, 2));
    });
  }

  test('a refused publish gets the error if it is alone; several are unknown, and none is replayed', async () => {
    const { channel, queue, proxy, events, publishAround } = await setup().outage(api, {
      recovery: { ...QUICK, republish: true },
    });
    const error = await failureOf(() => channel.basic_publish('missing', queue, 'alone'));
    expect(error).toMatchObject({ name: 'ChannelClosedByBroker', reply_code: 404 });

    await channel.basic_publish('', queue, 'reopened');
    proxy.black_hole();
    const outcomes = await publishAround('missing', ['a', 'b'], () => proxy.restore());
    expect(outcomes).toEqual(Array(2).fill(expect.any(PublishOutcomeUnknown)));
    expect(outcomes[1].cause).toMatchObject({ reply_code: 404 });
    expect(await takeAll(channel, queue)).toEqual(['reopened']);
    expect(events.channel_lost).toHaveLength(2);
  });

  test('a cut transaction fails at commit with none of it done, and the next one works', async () => {
    const { channel, queue, bounce } = await setup().outage(api);
    await channel.tx_select();
    await channel.basic_publish('', queue, 'first half');
    await bounce();
    await channel.basic_publish('', queue, 'second half');
    expect(await failureOf(() => channel.tx_commit())).toBeInstanceOf(TransactionAborted);

    await bounce();
    await channel.basic_publish('', queue, 'whole');
    await channel.tx_commit();
    expect(await takeAll(channel, queue)).toEqual(['whole']);
  });

  test('a stale ack cuts its transaction', async () => {
    const { channel, queue, bounce, feed } = await setup().outage(api);
    await feed(queue, 'input');
    await channel.tx_select();
    const { method } = await takeOne(channel, queue, false);
    await bounce();
    await channel.basic_publish('', queue, 'output');
    channel.basic_ack(method.delivery_tag);
    expect(await failureOf(() => channel.tx_commit())).toBeInstanceOf(TransactionAborted);
    expect(await takeAll(channel, queue)).not.toContain('output');
  });
});
