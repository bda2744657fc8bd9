// After a lost majority, a quorum queue of RabbitMQ 4.3 can count messages as unacked by a consumer
// whose channel never got them, and then feeds it nothing more. Only the broker's counts show that.
import { setTimeout as delay } from 'node:timers/promises';
import type { RabbitMQ } from '../../src/testing/index.js';

/** A quorum queue's counts lag by up to 5 s. */
const SECONDS_BETWEEN_LOOKS = 6;

export interface BrokerCounts {
  queues: { name: string; type: string; messages_unacknowledged: number }[];
  consumers: { queue_name: string; channel_pid: string }[];
  channels: { pid: string; messages_unacknowledged: number }[];
}

/** For each quorum queue that has an idle consumer: its unacked messages that no channel holds. */
export function unheldMessages({ queues, consumers, channels }: BrokerCounts): Map<string, number> {
  const heldBy = new Map(channels.map((one) => [one.pid, one.messages_unacknowledged]));
  const unheld = new Map<string, number>();
  for (const { name, type, messages_unacknowledged } of queues) {
    const own = consumers.filter(({ queue_name }) => queue_name === name);
    const held = own.map(({ channel_pid }) => heldBy.get(channel_pid) ?? 0);
    const count = messages_unacknowledged - held.reduce((sum, one) => sum + one, 0);
    if (type === 'quorum' && held.includes(0) && count > 0) unheld.set(name, count);
  }
  return unheld;
}

async function look(node: RabbitMQ): Promise<Map<string, number>> {
  const list = async <Row>(...command: string[]): Promise<Row[]> =>
    JSON.parse(await node.ctl(...command, '--formatter', 'json', '--timeout', '20')) as Row[];
  return unheldMessages({
    queues: await list('list_queues', 'name', 'type', 'messages_unacknowledged'),
    consumers: await list('list_consumers', 'queue_name', 'channel_pid'),
    channels: await list('list_channels', 'pid', 'messages_unacknowledged'),
  });
}

/** Describes each queue that is stuck at two looks in a row. */
export async function findStuckQueues(node: RabbitMQ): Promise<string[]> {
  const first = await look(node);
  if (first.size === 0) return [];
  await delay(SECONDS_BETWEEN_LOOKS * 1000);
  return [...(await look(node))]
    .filter(([name]) => first.has(name))
    .map(([name, count]) => `${name} counts ${count} messages as unacked that no channel holds`);
}
