import { Worker } from 'node:worker_threads';
import { now } from '../../base/timers.js';
import { permissionFlags, workerOptions } from '../../base/worker-options.js';
import { explained } from '../transport.js';
import { CRASHED, LIVENESS_INTERVAL, type Request } from './shared-link.js';
import { WORKER_SOURCE } from './worker-source.generated.js';

/** Milliseconds without a change of the liveness counter, after which the worker counts as dead. */
const SILENCE_LIMIT = 10_000;

let current: IoThread | undefined;

/** The caller's handle on the one worker that serves all its connections. */
export class IoThread {
  private readonly liveness = new Int32Array(new SharedArrayBuffer(4));
  private readonly worker: Worker;
  private failure: Error | null = null;
  private lastCount = 0;
  private lastCheck = now();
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
    this.worker = new Worker(WORKER_SOURCE, workerOptions(this.liveness.buffer));
    // These two arrive only while the caller's event loop runs. The counter covers the rest.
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
    const count = Atomics.load(this.liveness, 0);
    const time = now();
    // A long gap counts as one interval: a stopped process or a sleeping laptop halts both threads.
    const watched = Math.min(time - this.lastCheck, LIVENESS_INTERVAL);
    this.silence = count === this.lastCount ? this.silence + watched : 0;
    this.lastCheck = time;
    this.lastCount = count;
    if (count === CRASHED) {
      this.failure = new Error('The I/O thread died');
    } else if (this.silence >= SILENCE_LIMIT) {
      const what = count === 0 ? 'did not start within' : 'has shown no sign of life for';
      this.failure = new Error(`The I/O thread ${what} ${SILENCE_LIMIT / 1000} s`);
      void this.worker.terminate();
    }
    return this.failure;
  }
}
