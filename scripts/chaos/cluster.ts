import { createLocalNode, startErlangNetwork } from '../../src/testing/broker/local-node.js';
import { findLocalServer } from '../../src/testing/broker/local-server.js';
import type { RabbitMQOptions } from '../../src/testing/broker/options.js';
import { RabbitMQ } from '../../src/testing/broker/rabbitmq.js';
import { Watchdog } from '../../src/testing/watchdog/watchdog.js';

export interface Cluster extends AsyncDisposable {
  /** An alarm raised on one node blocks publishers on all. */
  readonly nodes: readonly RabbitMQ[];
  stop(): Promise<void>;
}

/**
 * A holding queue whose dead-lettering was cut by a node's death tries again after this many
 * milliseconds. The default is three minutes, and `rabbitmq.conf` has no entry for it.
 */
const DEAD_LETTER_RETRY = '-rabbit dead_letter_worker_publisher_confirm_timeout 5000';

/** Starts a cluster of local nodes on loopback. */
export async function startCluster(
  size: number,
  options: Omit<RabbitMQOptions, 'runtime'> = {},
): Promise<Cluster> {
  const path = findLocalServer();
  if (path === null)
    throw new Error('A cluster needs a local RabbitMQ: run scripts/fetch-rabbitmq');
  const watchdog = new Watchdog();
  const nodes: RabbitMQ[] = [];
  const stop = async (): Promise<void> => {
    await Promise.all(nodes.map((node) => node.stop()));
    await watchdog.release();
  };

  try {
    const network = {
      ...(await startErlangNetwork(path, watchdog)),
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: DEAD_LETTER_RETRY,
    };
    // One after another, each joining those before it: nodes that boot together may form two clusters.
    let joining = {};
    while (nodes.length < size) {
      const config = { ...joining, ...options.config };
      const node = await createLocalNode(path, { ...options, config }, network);
      joining = {
        'cluster_formation.peer_discovery_backend': 'classic_config',
        ...joining,
        [`cluster_formation.classic_config.nodes.${nodes.length + 1}`]: node.name,
      };
      nodes.push(await RabbitMQ.boot(node));
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return { nodes, stop, [Symbol.asyncDispose]: stop };
}
