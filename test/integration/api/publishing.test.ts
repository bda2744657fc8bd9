import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import {
  type Api,
  countOf,
  describeBothApis,
  openBlocking,
  takeAll,
} from '../../support/both-apis.js';
import { failureOf, uniqueName, useStage } from '../../support/stage.js';

const { exceptions } = pika;

useStage();

const range = (length: number) => Array.from({ length }, (_, index) => index);

/** Has all of `messages` in flight together, and gives the error of each that failed, by position. */
async function publishTogether(
  api: Api,
  channel: pika.AsyncChannel,
  messages: pika.PublishKeywords[],
) {
  const publishAll = () => messages.map((message) => channel.basic_publish(message));
  if (api.blocks) {
    const blocking = channel as unknown as pika.BlockingChannel;
    const { failures } = await failureOf(() => blocking.confirm_batch(publishAll));
    return failures as { index: number; error: any }[];
  }
  const outcomes = await Promise.allSettled(publishAll());
  return outcomes.flatMap((outcome, index) =>
    outcome.status === 'rejected' ? [{ index, error: outcome.reason }] : [],
  );
}

describeBothApis((api) => {
  test('an unroutable mandatory message fails its publish, and reaches the callbacks', async () => {
    const { connection, channel, queue } = await api.open();
    const returns: unknown[][] = [];
    channel.add_on_return_callback({ callback: (...args) => returns.push(args) });
    await channel.confirm_delivery();
    await channel.confirm_delivery();
    await channel.basic_publish('', 'nowhere', 'not mandatory', { mandatory: false });
    const properties = new pika.BasicProperties({ message_id: 'id', delivery_mode: 1 });
    const error = await failureOf(() => channel.basic_publish('', 'nowhere', '', properties, true));
    const message = [
      new pika.spec.Basic.Return(312, 'NO_ROUTE', '', 'nowhere'),
      properties,
      Buffer.alloc(0),
    ] as const;
    expect(error).toBeInstanceOf(exceptions.UnroutableError);
    expect(error.messages).toEqual([new pika.ReturnedMessage(...message)]);
    await api.until(connection, () => returns.length > 0);
    expect(returns[0]![0]).toBe(channel);
    expect(returns.map((args) => args.slice(1))).toEqual([message]);
    await channel.basic_publish('', queue, 'routed', { mandatory: true });
    expect(await takeAll(channel, queue)).toEqual(['routed']);
  });

  test('a return from before confirm_delivery is not blamed on a later publish', async () => {
    const { connection, queue } = await api.open();
    const channel = await connection.channel(api.blocks ? {} : { confirm: false });
    const message = { exchange: 'amq.direct', routing_key: queue, body: 'same', mandatory: true };
    let returns = 0;
    channel.add_on_return_callback(() => returns++);
    await channel.basic_publish(message);
    await Promise.all([
      channel.queue_bind(queue, 'amq.direct'),
      channel.confirm_delivery(),
      channel.basic_publish(message),
    ]);
    await api.until(connection, () => returns === 1);
    expect(await countOf(channel, queue)).toBe(1);
  });

  test('a full queue nacks the publishes that it refuses, and only those', async () => {
    const { channel, queue } = await api.open();
    const full = uniqueName();
    await channel.queue_declare(full, {
      arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' },
    });
    await channel.confirm_delivery();
    const error = await failureOf(() => channel.basic_publish('', full, 'x'));
    expect(error).toBeInstanceOf(exceptions.NackError);
    expect(error.messages).toEqual([]);
    const messages = range(300).map((n) => ({
      exchange: '',
      routing_key: n % 7 ? queue : full,
      body: 'x',
    }));
    const failures = await publishTogether(api, channel, messages);
    expect(failures.map(({ index, error }) => [index, error.name])).toEqual(
      range(300)
        .filter((n) => n % 7 === 0)
        .map((n) => [n, 'NackError']),
    );
  });

  const isLost = (n: number) => n % 5 === 3;
  const LOOKALIKES: Record<string, (n: number, queue: string) => Partial<pika.PublishKeywords>> = {
    'the routing key': (n, queue) => ({ routing_key: isLost(n) ? 'nowhere' : queue }),
    'a header': (n, queue) => ({
      exchange: 'amq.headers',
      properties: { headers: { to: isLost(n) ? 'nowhere' : queue } },
    }),
    CC: (n, queue) => ({ properties: { headers: { CC: [isLost(n) ? 'nowhere' : queue] } } }),
    'having a BCC': (n, queue) => ({ properties: { headers: isLost(n) ? {} : { BCC: [queue] } } }),
    'the value of BCC': (n, queue) => ({
      properties: { headers: { BCC: [isLost(n) ? 'nowhere' : queue] } },
    }),
    'being mandatory': (n) => ({ mandatory: isLost(n) }),
  };

  test.each(Object.keys(LOOKALIKES))(
    'returns fail the right publishes among hundreds that differ only in %s',
    async (difference) => {
      const { channel } = await api.open();
      const queue = uniqueName();
      // A confirm that waits for the disk comes after the returns of later messages.
      await channel.queue_declare(queue, { durable: true });
      await channel.queue_bind(queue, 'amq.headers', { arguments: { to: queue } });
      const messages = range(300).map((n) => {
        const { properties, ...own } = LOOKALIKES[difference]!(n, queue);
        const common = { exchange: '', routing_key: 'nowhere', body: 'same', mandatory: true };
        return { ...common, ...own, properties: { ...properties, delivery_mode: 2 } };
      });
      const failures = await publishTogether(api, channel, messages);
      expect(failures.map(({ index, error }) => [index, error.name])).toEqual(
        range(300)
          .filter(isLost)
          .map((n) => [n, 'UnroutableError']),
      );
      expect(await countOf(channel, queue)).toBe(difference === 'being mandatory' ? 0 : 240);
    },
  );

  test('identical unroutable messages all fail', async () => {
    const { channel } = await api.open();
    const message = { exchange: '', routing_key: 'nowhere', body: 'same', mandatory: true };
    const failures = await publishTogether(api, channel, Array(300).fill(message));
    expect(failures.map(({ error }) => error.messages.length)).toEqual(Array(300).fill(1));
  });

  test('a confirmed publish to a missing exchange fails with the 404', async () => {
    const { channel } = await api.open();
    await channel.confirm_delivery();
    const error = await failureOf(() => channel.basic_publish('missing', '', ''));
    expect(error).toBeInstanceOf(exceptions.ChannelClosedByBroker);
    expect(error.message).toMatch(/404.*no exchange 'missing'/);
  });

  test.each(['channel', 'connection'])("an unconfirmed one fails the %s's close", async (what) => {
    const connection = await api.connect();
    const channel = await connection.channel(api.blocks ? {} : { confirm: false });
    const error = await failureOf(async () => {
      await channel.basic_publish('missing', '', '');
      await (what === 'channel' ? channel : connection).close();
    });
    expect(error.reply_code).toBe(404);
  });

  test('confirms and transactions exclude each other, and the channel stays usable', async () => {
    const { connection, channel, queue } = await api.open();
    const other = await connection.channel();
    await channel.confirm_delivery();
    await other.tx_select();
    for (const call of [() => channel.tx_select(), () => other.confirm_delivery()]) {
      expect(await failureOf(call)).toBeInstanceOf(exceptions.ChannelWrongStateError);
    }
    expect([await countOf(channel, queue), await countOf(other, queue)]).toEqual([0, 0]);
  });
});

test('confirm_batch returns once the broker has every message', async () => {
  const { connection, channel, queue } = await openBlocking();
  channel.confirm_batch(() => range(1000).forEach((n) => channel.basic_publish('', queue, `${n}`)));
  expect(await countOf(connection.channel(), queue)).toBe(1000);
  expect(() => channel.basic_publish('', 'nowhere', '', null, true)).toThrow(
    exceptions.UnroutableError,
  );
});

test('a batch that throws still waits for what it had published', async () => {
  const { connection, channel, queue } = await openBlocking();
  const batch = () => {
    channel.basic_publish('', queue, 'sent');
    channel.confirm_batch(() => {});
  };
  expect(() => channel.confirm_batch(batch)).toThrow(exceptions.ReentrancyError);
  expect(await takeAll(connection.channel(), queue)).toEqual(['sent']);
});
