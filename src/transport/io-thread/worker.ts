/** The I/O thread's entry point. The build embeds it, bundled, as a string. */
import { Buffer } from 'node:buffer';
import { parentPort, workerData } from 'node:worker_threads';
import { explained } from '../transport.js';
import { Relay } from './relay.js';
import { CRASHED, LIVENESS_INTERVAL, SharedLink, type Request } from './shared-link.js';

const liveness = new Int32Array(workerData as SharedArrayBuffer);
const relays = new Map<number, Relay>();
let livenessTimer: ReturnType<typeof setInterval> | undefined;

function showLiveness(): void {
  Atomics.add(liveness, 0, 1);
}

function serve(request: Request): void {
  const { id } = request;
  if (request.type === 'keepAlive') {
    relays.get(id)?.keepAlive(Buffer.from(request.bytes), request.interval);
    return;
  }
  showLiveness();
  if (relays.size === 0) livenessTimer = setInterval(showLiveness, LIVENESS_INTERVAL);
  const relay = new Relay(request.address, new SharedLink(request.memory), () => {
    relays.delete(id);
    if (relays.size === 0) clearInterval(livenessTimer);
  });
  relays.set(id, relay);
}

function crashed(thrown: unknown): void {
  const error = new Error(`The I/O thread died: ${explained(thrown).message}`);
  // A caller who sees the crash must find its cause, and one who is woken must not pick this thread.
  for (const relay of relays.values()) relay.markFailed(error);
  Atomics.store(liveness, 0, CRASHED);
  for (const relay of relays.values()) relay.finish();
}

process.on('uncaughtExceptionMonitor', crashed);
parentPort?.on('message', serve);
