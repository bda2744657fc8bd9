// The simulation has the times and the pauses. This has each API's own clock, and a real broker.
import { expect, test } from 'vitest';
import { describeBothApis } from '../../support/both-apis.js';
import { bodiesOf, QUICK } from '../../support/outage.js';
import { uniqueName, useStage } from '../../support/stage.js';

const setup = useStage();

describeBothApis((api) => {
  test('a queue that gets no answer holds up no other, and its consumer comes back', async () => {
    const { wire, connection, channel, queue, events, until, collect, feed } =
      await setup().wiretap(api, { recovery: { ...QUICK, stall_timeout: 1.5 } });
    const dead = uniqueName();
    await channel.queue_declare(dead, { durable: true });
    const late = await collect(dead, { auto_ack: true });
    const healthy = await collect(queue, { auto_ack: true });
    await wire.stallQueue(dead);
    await wire.reset();
    await until(() => events.recovered.length === 1);
    // A busy broker can stall another request as well.
    const stall = `Queue.Declare for queue '${dead}'`;
    await until(() => events.recovery_failed.some(([error]) => error.message.includes(stall)));
    await channel.basic_publish('', queue, 'healthy');
    await until(() => healthy.length > 0);

    await wire.stallQueue(null);
    await wire.reset();
    await until(async () => {
      await feed(dead, 'late');
      return late.length > 0;
    });
    expect([bodiesOf(healthy), late[0]!.body]).toEqual([['healthy'], 'late']);
    await connection.close();
  });
});
