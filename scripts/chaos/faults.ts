import { setTimeout as delay } from 'node:timers/promises';
import type { FaultProxy, RabbitMQ } from '../../src/testing/index.js';
import type { BrokerFault } from './schedule.js';

/** Does the damage, and resolves once it is undone. */
export async function inflict(
  fault: BrokerFault,
  nodes: readonly RabbitMQ[],
  proxies: readonly FaultProxy[],
): Promise<void> {
  const node = nodes[fault.node]!;
  const proxy = proxies[fault.node]!;
  const last = (shortest: number, longest: number): Promise<void> =>
    delay(shortest + fault.length * (longest - shortest));
  const resetAll = (): void => proxies.forEach((each) => each.reset());

  switch (fault.kind) {
    case 'reset':
      return resetAll();
    case 'reset burst':
      // The later ones fall into the recovery from the earlier.
      for (let count = 0; count < 8; count++) {
        resetAll();
        await last(10, 60);
      }
      return;
    case 'black hole':
      // The shortest heal before the heartbeat notices.
      proxy.black_hole();
      await last(1000, 5000);
      return proxy.restore();
    case 'alarm':
      await node.set_memory_alarm(true);
      await last(300, 3000);
      return node.set_memory_alarm(false);
    case 'kill node':
      await node.kill();
      await last(0, 2000);
      return node.start();
    case 'lost majority': {
      const others = nodes.filter((other) => other !== node);
      await Promise.all(others.map((other) => other.kill()));
      await last(0, 2000);
      // So that every client has to recover on the one node that is left.
      resetAll();
      await Promise.all(others.map((other) => other.start()));
      return;
    }
    case 'maintenance':
      // What `rabbitmq-upgrade drain` and `revive` call.
      await node.ctl('eval', 'rabbit_maintenance:drain().');
      await last(0, 2000);
      await node.ctl('eval', 'rabbit_maintenance:revive().');
  }
}
