import { fileURLToPath } from 'node:url';
import { BlockingRpcClient, BlockingRpcServer, exceptions, RpcClient, RpcServer } from 'pika-ts';
import { describe, expect, test, type TestContext } from 'vitest';
import { runPython } from '../../support/python.js';
import { useStage } from '../../support/stage.js';

const PEER = fileURLToPath(new URL('peer.py', import.meta.url));
const setup = useStage();

async function withPeer(t: TestContext, role: 'serve' | 'call') {
  const stage = setup(t);
  const queue = await stage.queue();
  const peer = runPython([PEER, role, stage.url, queue]);
  await stage.reaches(queue, role === 'serve' ? { consumers: 1 } : { ready: 1 });
  return { stage, queue, peer };
}

/** Makes the request outlive its call, so that its reply is sure to come, late. */
const soonGivenUp = { timeout: 0.2, properties: { expiration: '600000' } };

describe.for(['direct', 'exclusive'] as const)("pika's server, %s replies", (reply_queue) => {
  test('RpcClient takes reversed replies, and drops late, doubled and unknown ones', async (t) => {
    const { stage, queue } = await withPeer(t, 'serve');
    await using client = new RpcClient(await stage.connect(), { reply_queue });
    expect(`${(await client.call(queue, 'first')).body}`).toBe('FIRST');
    await expect(client.call(queue, 'hold late', soonGivenUp)).rejects.toThrow(
      exceptions.RpcTimeout,
    );
    const order: string[] = [];
    const replies = await Promise.all(
      ['hold a', 'hold b', 'c'].map((body) =>
        client.call(queue, body).finally(() => order.push(body)),
      ),
    );
    expect(replies.map(({ body }) => `${body}`)).toEqual(['HOLD A', 'HOLD B', 'C']);
    expect(order).toEqual(['c', 'hold b', 'hold a']);
    expect(`${(await client.call(queue, 'last')).body}`).toBe('LAST');
  });

  test('BlockingRpcClient drops late, doubled and unknown replies', async (t) => {
    const { stage, queue } = await withPeer(t, 'serve');
    using client = new BlockingRpcClient(stage.connectBlocking(), { reply_queue });
    expect(`${client.call(queue, 'first').body}`).toBe('FIRST');
    expect(() => client.call(queue, 'hold late', soonGivenUp)).toThrow(exceptions.RpcTimeout);
    expect(['a', 'b'].map((body) => `${client.call(queue, body).body}`)).toEqual(['A', 'B']);
  });
});

describe("pika's client gets its correlation ids back, and errors without a stack", () => {
  const expected = [
    "'id' b'TEXT' None\n",
    "b'\\xff\\xfe\\x00' b'BYTES' None\n",
    "None b'' {'x-rpc-error': 'It broke'}\n",
  ]
    .join('')
    .repeat(2);

  function shout(body: Buffer) {
    if (`${body}` === 'throw') throw new Error('It broke');
    return `${body}`.toUpperCase();
  }

  test('from RpcServer', async (t) => {
    const { stage, queue, peer } = await withPeer(t, 'call');
    await using _server = await RpcServer.start(await stage.connect(), queue, shout);
    expect(await peer.succeeded()).toBe(expected);
  });

  test('from BlockingRpcServer', async (t) => {
    const { stage, queue, peer } = await withPeer(t, 'call');
    let left = 6;
    const server = new BlockingRpcServer(stage.connectBlocking(), queue, (body) => {
      if (--left === 0) server.close();
      return shout(body);
    });
    server.serve_forever();
    expect(await peer.succeeded()).toBe(expected);
  });
});

test('two runs of one program share no correlation id', async (t) => {
  const stage = setup(t);
  const queue = await stage.queue();
  await RpcServer.start(await stage.connect(), queue, (_, request) => request.correlation_id);
  const source = `
    console.log(String((await new pika.RpcClient(connection).call(queue, '')).body));
    await connection.close();`;
  const [first, second] = await Promise.all(
    [1, 2].map(() => stage.program(queue, source).succeeded()),
  );
  expect(first).not.toBe(second);
});
