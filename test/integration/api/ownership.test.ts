// What the user is handed carries nothing of another message, and a logged error shows no message.
import { format } from 'node:util';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import * as pika from 'pika-ts';
import { Api, describeBothApis, openBlocking, takeOne } from '../../support/both-apis.js';
import { failureOf, useStage } from '../../support/stage.js';

useStage();

const SIZES = [0, 1, 64, 65, 3000, 4088, 4089, 9000, 200_000];
const BODIES = SIZES.map((size) => 'x'.repeat(size));

/** Transfers the body's memory, as `postMessage` does, and returns all that was in it. */
function transfer({ buffer }: Buffer) {
  return Buffer.from(
    structuredClone(buffer as ArrayBuffer, { transfer: [buffer as ArrayBuffer] }),
  ).toString();
}

const SECRET = { body: 'secret body', properties: { headers: { token: 'secret token' } } };
const UNROUTABLE = { exchange: '', routing_key: 'nowhere', mandatory: true, ...SECRET };

function expectNothingLogged(error: Error) {
  const lines = [format(error), format('%o', error), JSON.stringify(error)];
  pino({}, { write: (line) => lines.push(line) }).error(error);
  expect(lines).toHaveLength(4);
  for (const line of lines) {
    expect(line).toContain(error.name);
    // The body as text, as console.log shows bytes, and as JSON does.
    expect(line).not.toMatch(/secret|73 65 63 72|115,101,99,114/);
  }
}

describeBothApis((api) => {
  // RabbitMQ 4.1 and later refuse a frame_max this small, so there the client raises it.
  test.each([4096, 131072])(
    'every body can be transferred, with a frame_max of %i',
    async (frame_max) => {
      const { connection, channel, queue } = await api.open([...BODIES, ...BODIES], { frame_max });
      const got: string[] = [];
      const delivered: string[] = [];
      const returned: string[] = [];
      while (got.length < BODIES.length) got.push(transfer((await takeOne(channel, queue)).body));
      await channel.basic_consume(
        queue,
        (_c, _m, _p, body) => delivered.push(transfer(body)),
        true,
      );
      await api.until(connection, () => delivered.length === BODIES.length);

      const unconfirmed = await (api.blocks
        ? connection.channel()
        : connection.channel({ confirm: false }));
      unconfirmed.add_on_return_callback((_c, _m, _p, body) => returned.push(transfer(body)));
      for (const body of BODIES) await unconfirmed.basic_publish('', 'nowhere', body, null, true);
      await api.until(connection, () => returned.length === BODIES.length);
      expect([got, delivered, returned]).toEqual([BODIES, BODIES, BODIES]);
    },
  );

  test('a logged UnroutableError shows no body or header, and still has them', async () => {
    const { channel } = await api.open();
    await channel.confirm_delivery();
    const error = await failureOf(() => channel.basic_publish(UNROUTABLE));
    expectNothingLogged(error);
    expectNothingLogged(new pika.exceptions.PublishNotSent('Wrapped', { cause: error }));
    expectNothingLogged(new pika.exceptions.NackError(error.messages));
    expect(`${error.messages[0].body}`).toBe(SECRET.body);
    expect(error.messages[0].properties).toMatchObject(SECRET.properties);
  });
});

test('a logged PublishBatchError shows no body or header, and still has them', async () => {
  const { channel } = await openBlocking();
  const error = await failureOf(() =>
    channel.confirm_batch(() => channel.basic_publish(UNROUTABLE)),
  );
  expect(error).toBeInstanceOf(pika.exceptions.PublishBatchError);
  expectNothingLogged(error);
  expect(`${error.failures[0].error.messages[0].body}`).toBe(SECRET.body);
});

test('RPC requests and replies can be transferred', async () => {
  const { connection, queue } = await new Api('promise').open();
  await pika.RpcServer.start(connection, `${queue}-rpc`, transfer);
  const client = new pika.RpcClient(connection);
  const replies = await Promise.all(BODIES.map((body) => client.call(`${queue}-rpc`, body)));
  expect(replies.map(({ body }) => transfer(body))).toEqual(BODIES);
});
