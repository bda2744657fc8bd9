// The policies and limits that a broker's operator sets, and the check that they cost no connection.
import { spec, type AMQPMethod } from '../../../../src/codec/index.js';
import type { ModelConnection } from '../model-connection.js';
import type { ModelQueue } from '../model-queue.js';
import { clock } from './clock.js';
import { QUEUE } from './scenario.js';
import type { Surroundings } from './worker.js';

const { Basic, Channel, Connection, Queue } = spec;

/** Milliseconds: four times the first retry delay. */
const EXPIRES = 4000;
/** Milliseconds from the start for which the cluster has no majority. */
const NO_MAJORITY = 60_000;

export class Operator {
  /** When each holding queue was made, or last had a get. */
  private readonly usedAt = new Map<ModelQueue, number>();
  private channelLimit = Infinity;

  constructor(private readonly world: Surroundings) {
    world.network.broker.closesOver = (method, connection) => {
      const close = this.answer(method);
      if (close === null) return null;
      world.happened.add('connection refused');
      if ([...connection.channels.values()].some(({ consumers }) => consumers.size > 0)) {
        world.ledger.violations.push(`A consumer lost its connection: ${close.reply_text}`);
      }
      return close;
    };
  }

  /** Once the workers are subscribed, lets them have only `spare` channels more. */
  limitChannels(spare: number) {
    this.channelLimit = this.workerChannels + spare;
  }

  tick() {
    const { scenario, network, happened } = this.world;
    if (scenario.operator !== 'expires') return;
    for (const queue of network.broker.queues.values()) {
      if (!queue.name.startsWith(`${QUEUE}.retry.`)) continue;
      if (!this.usedAt.has(queue)) this.usedAt.set(queue, clock.now);
      if (clock.now < this.usedAt.get(queue)! + EXPIRES) continue;
      network.broker.deleteQueue(queue);
      happened.add('queue expired');
    }
  }

  private get workerChannels() {
    const links = [...this.world.network.links].filter(({ owner }) => owner.name !== 'publisher');
    const channelsOf = ({ channels }: ModelConnection) => channels.size;
    return links.reduce((sum, { remote }) => sum + channelsOf(remote), 0);
  }

  private answer(method: AMQPMethod) {
    const { queues } = this.world.network.broker;
    if (method instanceof Basic.Get && queues.has(method.queue)) {
      this.usedAt.set(queues.get(method.queue)!, clock.now);
    }
    if (method instanceof Channel.Open && this.workerChannels >= this.channelLimit) {
      const text = "NOT_ALLOWED - number of channels opened for user 'guest' has reached the limit";
      return new Connection.Close(530, text, 20, 10);
    }
    const isNew = method instanceof Queue.Declare && !method.passive && !queues.has(method.queue);
    if (isNew && this.world.scenario.operator === 'no majority' && clock.now < NO_MAJORITY) {
      return new Connection.Close(541, 'INTERNAL_ERROR - timeout', 50, 10);
    }
    return null;
  }
}
