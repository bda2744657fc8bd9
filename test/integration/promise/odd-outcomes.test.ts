// Whatever the user's code throws or returns, its message has one outcome and the consumer goes on.
import * as pika from 'pika-ts';
import { describe, test } from 'vitest';
import { QUICK } from '../../support/outage.js';
import { failureOf, nextEvent, until, useStage } from '../../support/stage.js';

const setup = useStage();

function raise(error: unknown = new Error('on purpose')): never {
  throw error;
}

function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

const throwing = (target: object, ...names: string[]) =>
  Object.defineProperties(target, Object.fromEntries(names.map((name) => [name, { get: raise }])));

const ERRORS: Record<string, () => unknown> = {
  null: () => null,
  undefined: () => undefined,
  'a symbol': () => Symbol('odd'),
  'an object with no prototype': () => Object.create(null),
  'a frozen error': () => Object.freeze(new TypeError('frozen')),
  'an error whose getters throw': () =>
    throwing(new Error(), 'stack', 'message', 'cause', 'name', 'code'),
  'a revoked proxy': revoked,
};

const FAILURES: (() => unknown)[] = [
  ...Object.values(ERRORS).flatMap((make) => [() => raise(make()), () => Promise.reject(make())]),
  revoked,
  () => throwing({}, 'then'),
  () => throwing(Promise.resolve(), 'constructor'),
  () => ({ then: () => raise() }),
  () => ({ then: (yes: () => void, no: () => void) => (no(), yes(), no()) }),
];

describe.concurrent('with every odd failure', () => {
  test.for(['handler', 'handler_timeout', 'decode', 'schema', 'order_by'])(
    'a Consumer parks the message: %s',
    async (place, t) => {
      const stage = setup(t);
      const [connection, queue] = [await stage.connect(), await stage.queue(FAILURES.length)];
      const fail = ({ body }: pika.ConsumerMessage) => FAILURES[Number(body)]!();
      const validate = (index: number) => FAILURES[index]!();
      // A key is not awaited, so a rejection would be the program's own unhandled one.
      const keys = Object.values(ERRORS);
      const keywords = {
        handler_timeout: { handler_timeout: 3600 },
        decode: { decode: fail },
        schema: { schema: { '~standard': { version: 1, vendor: 'test', validate } } },
        order_by: {
          order_by: ({ body }: any) => raise(keys[Number(body) % keys.length]!() ?? null),
        },
      }[place];
      const handler = place.startsWith('handler') ? fail : () => {};
      const consumer = await pika.Consumer.start(connection, queue, handler, {
        ...(keywords as object),
        concurrency: 4,
        retry: { attempts: 1 },
        on_error: () => {},
      });
      await until(() => consumer.stats().parked === FAILURES.length);
      await connection.drain();
      t.expect(consumer.stats()).toMatchObject({ running: 0, acked: 0, parked: FAILURES.length });
    },
  );

  test('on_error of a callback hears of it once, and timers and drains go on', async (t) => {
    const stage = setup(t);
    const [{ connection, channel }, queue] = [
      await stage.open(),
      await stage.queue(FAILURES.length),
    ];
    const heard: number[] = [];
    await channel.basic_consume(queue, (...message) => FAILURES[Number(message[3])]!(), {
      on_error: (_, __, method, ___, body) => {
        heard.push(Number(body));
        channel.basic_ack(method.delivery_tag);
      },
    });
    await until(() => heard.length >= FAILURES.length);
    await new Promise<void>((resolve) => connection.call_later(0, resolve));
    await connection.drain();
    t.expect(heard).toEqual([...FAILURES.keys()]);
  });

  test('an RpcServer tells the caller', async (t) => {
    const stage = setup(t);
    const [connection, queue] = [await stage.connect(), await stage.queue()];
    await pika.RpcServer.start(connection, queue, (body) => FAILURES[Number(body)]!() as never, {
      on_error: () => {},
    });
    const client = new pika.RpcClient(connection);
    for (const index of FAILURES.keys()) {
      const error = await failureOf(client.call(queue, String(index), { timeout: 60 }));
      t.expect(error).toBeInstanceOf(pika.exceptions.RpcRemoteError);
    }
    await connection.drain();
  });

  test('of its credentials function, a connection still recovers', async (t) => {
    const stage = setup(t);
    const { username, password } = new URL(stage.url);
    const failures: typeof FAILURES = [];
    const login = new pika.PlainCredentials(
      decodeURIComponent(username),
      decodeURIComponent(password),
    );
    const { proxy, connection } = await stage.openThroughProxy({
      recovery: QUICK,
      credentials: () => (failures.length > 0 ? (failures.pop()!() as never) : login),
    });
    failures.push(...FAILURES);
    const recovered = nextEvent(connection, 'recovered');
    connection.on('lost', () => {});
    proxy.reset();
    await recovered;
    t.expect(failures).toEqual([]);
  });

  test("as a signal's reason, a publish has its outcome", async (t) => {
    const stage = setup(t);
    const [{ connection, channel }, queue] = [await stage.open(), await stage.queue()];
    await channel.basic_publish('', queue, '');
    for (const make of Object.values(ERRORS)) {
      const controller = new AbortController();
      const publish = channel.basic_publish('', queue, '', { signal: controller.signal });
      controller.abort(make());
      t.expect(await failureOf(publish)).toBeInstanceOf(pika.exceptions.PublishOutcomeUnknown);
    }
    await connection.drain();
  });

  test('start_consuming() rejects with the very value, though `closed` has a listener', async (t) => {
    const stage = setup(t);
    const [{ connection, channel }, queue] = [await stage.open(), await stage.queue(1)];
    connection.on('closed', () => {});
    for (const make of Object.values(ERRORS)) {
      const error = make();
      const subscribed = channel.basic_consume(queue, () => Promise.reject(error));
      const isSame = channel.start_consuming().catch((reason) => reason === error);
      await subscribed;
      t.expect(await isSame).toBe(true);
    }
    await connection.drain();
    await stage.reaches(queue, { ready: 1 });
  });
});

test("an error of the program's own getter comes out of a call unchanged", async (t) => {
  const { channel } = await setup(t).open();
  for (const error of [new Error('own'), Object.freeze(new TypeError('own'))]) {
    const { stack } = error;
    const headers = Object.defineProperty({}, 'a', { enumerable: true, get: () => raise(error) });
    const call = channel.basic_publish('', 'unused', '', { properties: { headers } });
    t.expect(await failureOf(call)).toBe(error);
    t.expect(error.stack).toBe(stack);
  }
});
