import { Worker } from 'node:worker_threads';
import { now } from '../../base/timers.js';
import { permissionFlags, workerOptions } from '../../base/worker-options.js';
import { explained } from '../link-error.js';
import { NO_PULSE, PULSE_INTERVAL, type Request } from './shared-link.js';
import { WORKER_SOURCE } from './worker-source.generated.js';

/** Milliseconds of watching without a sign of life, after which the worker counts as dead. */
const SILENCE_LIMIT = 10_000;

let current: IoThread | undefined;

/** The caller's handle on the one worker that serves all its connections. */
export class IoThread {
  private readonly pulse = new Int32Array(new SharedArrayBuffer(4));
  private readonly worker: Worker;
  private failure: Error | null = null;
  private lastPulse = 0;
  private lastLook = now();
  private silence = 0;

  /** Returns the running worker, or a new one. Throws where no worker can be made. */
  static get(): IoThread {
    // A program can drop a permission while it runs, and the running worker would keep it.
    const permissions = permissionFlags().join();
    if (current?.checkHealth() !== null || current.permissions !== permissions) {
      current = new IoThread(permissions);
    }
    return current;
  }

  private constructor(private readonly permissions: string) {
    this.worker = new Worker(WORKER_SOURCE, workerOptions(this.pulse.buffer));
    // These two arrive only while the caller's event loop runs. The pulse covers the rest.
    this.worker.on('error', (error) => {
      this.failure ??= new Error(`The I/O thread died: ${explained(error).message}`);
    });
    this.worker.on('exit', () => {
      this.failure ??= new Error('The I/O thread was stopped');
    });
    this.worker.unref();
  }

  send(request: Request): void {
    this.worker.postMessage(request);
  }

  /** Returns why the worker is dead, or `null` while it is not. */
  checkHealth(): Error | null {
    if (this.failure !== null) return this.failure;
    const pulse = Atomics.load(this.pulse, 0);
    const time = now();
    // A long gap counts as one interval: a stopped process or a sleeping laptop halts both threads.
    const watched = Math.min(time - this.lastLook, PULSE_INTERVAL);
    this.silence = pulse === this.lastPulse ? this.silence + watched : 0;
    this.lastLook = time;
    this.lastPulse = pulse;
    if (pulse === NO_PULSE) {
      this.failure = new Error('The I/O thread died');
    } else if (this.silence >= SILENCE_LIMIT) {
      const what = pulse === 0 ? 'did not start within' : 'has shown no sign of life for';
      this.failure = new Error(`The I/O thread ${what} ${SILENCE_LIMIT / 1000} s`);
      void this.worker.terminate();
    }
    return this.failure;
  }
}
