// A broker that ends each subscription. With no recovery, the service itself subscribes anew.
import { describe, expect, test } from 'vitest';
import { startFrameProxy } from '../../support/frame-proxy.js';
import { useStage } from '../../support/stage.js';

const setup = useStage();
const REFUSALS = 5;

describe.concurrent('a service whose acks the broker refuses', () => {
  test.for([
    ['RpcServer', 'await pika.RpcServer.start(await pika.connect(...target), queue, handle)'],
    [
      'BlockingRpcServer',
      'new pika.BlockingRpcServer(new pika.BlockingConnection(...target), queue, handle)',
    ],
  ] as const)('%s comes back each time, but not at once', async ([, start], t) => {
    const stage = setup(t);
    const [queue, wire] = [await stage.queue(1), await startFrameProxy(stage.url, t)];
    await wire.refuse('Basic.Ack', 406, 'PRECONDITION_FAILED - refused', REFUSALS);
    const source = `
      const target = [${JSON.stringify(wire.url)}, { recovery: false }];
      const times = [];
      function handle() {
        if (times.push(performance.now()) > ${REFUSALS}) console.log(times.at(-1) - times[0], 'ms');
      }
      await (${start}).serve_forever();`;
    const program = stage.program(queue, source);
    await program.waitForOutput(/\d ms/);
    // The pauses add up to 1.5 s. They start over only after a stall that is longer than that.
    expect(parseFloat(program.stdout)).toBeGreaterThan(1400);
  });
});
