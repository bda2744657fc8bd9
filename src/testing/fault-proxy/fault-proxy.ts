import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { now } from '../../base/timers.js';
import { workerOptions } from '../../base/worker-options.js';
import { freePort, LOOPBACK } from '../ports.js';
import { Outcome, Slot, type Command, type ProxySetup } from './control.js';
import { WORKER_SOURCE } from './worker-source.generated.js';

const DEFAULT_PORTS: Record<string, number> = { 'amqp:': 5672, 'amqps:': 5671 };
const ANSWER_SECONDS = 30;

/**
 * Starts a TCP proxy on loopback that forwards to a broker until it is told to fail.
 *
 * It runs on a thread of its own, so a `BlockingConnection` in the calling thread can use it.
 * Rejects with a `TypeError` if the target is no URL with a host. A target that is down shows as
 * connections that are reset.
 *
 * @param target - A broker's URL, or anything with a `url`, such as a broker or a virtual host.
 */
export async function startFaultProxy(
  target: string | URL | { readonly url: string },
): Promise<FaultProxy> {
  const text = String((target as { url?: string } | undefined)?.url ?? (target as string | URL));
  // The error of `new URL()` would show the password.
  const url = URL.canParse(text) ? new URL(text) : null;
  const targetPort = Number(url?.port) || DEFAULT_PORTS[url?.protocol ?? ''];
  if (!url?.hostname || targetPort === undefined) {
    throw new TypeError("The proxy's target must be a URL such as 'amqp://localhost:5672'");
  }
  const setup: ProxySetup = {
    port: await freePort(),
    target: { host: url.hostname.replace(/^\[|\]$/g, ''), port: targetPort },
    shared: new Int32Array(new SharedArrayBuffer(4 * Object.keys(Slot).length)),
  };
  const worker = new Worker(WORKER_SOURCE, workerOptions(setup));
  await once(worker, 'message');
  worker.unref();

  url.port = `${setup.port}`;
  // Keeps `localhost`, since the broker's certificate may be valid for that name only.
  if (url.hostname !== 'localhost') url.hostname = LOOPBACK;
  return new FaultProxy(url.href, setup, worker);
}

/**
 * A proxy between a client and its broker, from {@link startFaultProxy}. Each fault is in effect when
 * its method returns, and each method throws after {@link stop}. It does not keep the process alive.
 */
export class FaultProxy {
  /** The target's URL, leading through the proxy. */
  readonly url: string;
  /** The address that the proxy listens on: `127.0.0.1`. */
  readonly host: string = LOOPBACK;
  /** The port that the proxy listens on. */
  readonly port: number;
  readonly #shared: Int32Array;
  readonly #worker: Worker;
  #stopped: Promise<unknown> | null = null;

  /** @internal */
  constructor(url: string, { port, shared }: ProxySetup, worker: Worker) {
    this.url = url;
    this.port = port;
    this.#shared = shared;
    this.#worker = worker;
  }

  /** How many connections are open now, on either side of the proxy. */
  get connection_count(): number {
    return this.#stopped ? 0 : Atomics.load(this.#shared, Slot.open);
  }

  /** How many connections the proxy has accepted in all. */
  get accepted_count(): number {
    return Atomics.load(this.#shared, Slot.accepted);
  }

  /** Cuts every open connection with a TCP reset, both ways. New ones are treated as before. */
  reset(): void {
    this.#send('reset');
  }

  /**
   * Makes the link silent until {@link restore}. Open and new connections carry nothing, and neither
   * side learns that the other has closed.
   */
  black_hole(): void {
    this.#send('black_hole');
  }

  /**
   * Refuses new connections until {@link restore}. Open ones stay as they are: follow it with
   * {@link reset} for a full outage.
   */
  refuse(): void {
    this.#send('refuse');
  }

  /**
   * Accepts and forwards again. What a black hole held back now arrives, as when a network heals.
   * Throws if another program took the port while the proxy was refusing.
   */
  restore(): void {
    this.#send('restore');
  }

  /** Closes the listener and every connection. May be called again. */
  async stop(): Promise<void> {
    this.#worker.ref();
    await (this.#stopped ??= this.#worker.terminate());
  }

  /** Calls {@link stop} at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #send(command: Command): void {
    if (this.#stopped) throw new Error(`${command}() was called on a proxy that is stopped`);
    Atomics.store(this.#shared, Slot.outcome, Outcome.pending);
    this.#worker.postMessage(command);
    const deadline = now() + ANSWER_SECONDS * 1000;
    // A loop, since the notification of the previous answer may come late.
    while (Atomics.load(this.#shared, Slot.outcome) === Outcome.pending) {
      const left = deadline - now();
      if (left <= 0) throw new Error(`The proxy did not answer in ${ANSWER_SECONDS} s`);
      Atomics.wait(this.#shared, Slot.outcome, Outcome.pending, left);
    }
    if (Atomics.load(this.#shared, Slot.outcome) === Outcome.portTaken) {
      throw new Error(`The proxy cannot listen on port ${this.port} again`);
    }
  }
}
