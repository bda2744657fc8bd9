// A TCP proxy that holds all bytes for 1 ms in each direction: `node delay-proxy.mjs HOST PORT`.
// It prints its own port, and ends when its standard input does.
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

const DELAY_MS = 1;
/** Timers are too coarse for the delay, so the proxy sleeps this long at most and reads in between. */
const SLICE_MS = 0.2;

const [host, port] = process.argv.slice(2);
const neverNotified = new Int32Array(new SharedArrayBuffer(4));
/** Oldest first. A `null` chunk is the end of the stream. */
const held: { due: number; to: Socket; chunk: Buffer | null }[] = [];

function hold(to: Socket, chunk: Buffer | null) {
  if (held.push({ due: performance.now() + DELAY_MS, to, chunk }) === 1) setImmediate(release);
}

function release() {
  const wait = held[0]!.due - performance.now();
  if (wait > 0) Atomics.wait(neverNotified, 0, 0, Math.min(wait, SLICE_MS));
  while (held[0] && held[0].due <= performance.now()) {
    const { to, chunk } = held.shift()!;
    if (chunk) to.write(chunk);
    else to.end();
  }
  if (held.length > 0) setImmediate(release);
}

function relay(from: Socket, to: Socket) {
  from.on('data', (chunk) => hold(to, chunk));
  from.on('end', () => hold(to, null));
  from.on('error', () => to.destroy());
}

const options = { noDelay: true, allowHalfOpen: true };
const server = createServer(options, (client) => {
  const broker = connect({ host, port: Number(port), ...options });
  relay(client, broker);
  relay(broker, client);
});
server.listen(0, '127.0.0.1', () => console.log((server.address() as AddressInfo).port));
process.stdin.on('end', () => process.exit()).resume();
