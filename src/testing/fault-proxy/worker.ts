// The proxy's thread. It keeps forwarding while the thread that started it is blocked.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { LOOPBACK } from '../ports.js';
import { Outcome, Slot, type Command, type ProxySetup } from './control.js';
import { ProxiedConnection } from './proxied-connection.js';

const { port, target, shared } = workerData as ProxySetup;
const connections = new Set<ProxiedConnection>();
let blackHole = false;

const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
  const connection = new ProxiedConnection(client, target, blackHole, () => {
    connections.delete(connection);
    Atomics.store(shared, Slot.open, connections.size);
  });
  connections.add(connection);
  Atomics.store(shared, Slot.open, connections.size);
  Atomics.add(shared, Slot.accepted, 1);
});

async function listen(): Promise<void> {
  if (!server.listening) await once(server.listen(port, LOOPBACK), 'listening');
}

async function execute(command: Command): Promise<void> {
  switch (command) {
    case 'reset':
      // A client may be connected but not accepted yet. Two turns of the event loop accept it.
      for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
      for (const connection of connections) connection.reset();
      return;
    case 'refuse':
      server.close();
      return;
    case 'black_hole':
      blackHole = true;
      for (const connection of connections) connection.hold();
      return listen();
    case 'restore':
      blackHole = false;
      for (const connection of connections) connection.release();
      return listen();
  }
}

function answer(outcome: number): void {
  Atomics.store(shared, Slot.outcome, outcome);
  Atomics.notify(shared, Slot.outcome);
}

parentPort?.on('message', (command: Command) => {
  execute(command).then(
    () => answer(Outcome.done),
    () => answer(Outcome.portTaken),
  );
});
void listen().then(() => parentPort?.postMessage('listening'));
