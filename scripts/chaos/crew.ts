import type { ChildProcess } from 'node:child_process';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { Watchdog } from '../../src/testing/watchdog/watchdog.js';
import { copyLibrary } from './library.js';
import type { Assignment, Job, Order, Report } from './reports.js';
import { Tally } from './tally.js';
import type { QueueName } from './workload.js';

export interface Worker extends Job {
  process: ChildProcess | null;
  order: Order | null;
  /** Why its present process is expected to end, once that is known. */
  ending: string | null;
  restarts: number;
  /** How many messages its present process has finished. */
  handled: number;
  /** How many orders to provoke a channel error or to pause it has obeyed. */
  obeyed: number;
  /** When a consumer of `events` got the first message of its present connection. */
  deliveringSince: number | null;
}

export interface CrewOptions {
  urls: string[];
  queues: readonly QueueName[];
  /** The folder of the build that the workers load. */
  build: string;
  sabotage: boolean;
  rate: number;
  hasAckTimeout: boolean;
}

const publisher = { role: 'publisher', api: 'promise', republish: true } as const;
const consumer = { role: 'consumer', api: 'promise', republish: false } as const;

const JOBS: Job[] = [
  ...(['promise', 'blocking'] as const).flatMap((api): Job[] => [
    { ...publisher, name: api, queue: 'events', api, republish: false },
    { ...publisher, name: `${api} republish`, queue: 'events', api },
    { ...consumer, name: `${api} consumer`, queue: 'events', api },
  ]),
  { ...publisher, name: 'jobs', queue: 'jobs' },
  { ...consumer, name: 'jobs worker', queue: 'jobs' },
  { ...publisher, name: 'orders', queue: 'orders' },
  { ...consumer, name: 'first Consumer', queue: 'orders' },
  { ...consumer, name: 'second Consumer', queue: 'orders' },
  { ...publisher, name: 'tasks', queue: 'tasks' },
  { ...consumer, name: 'tasks worker', queue: 'tasks' },
  { ...publisher, name: 'invoices', queue: 'invoices' },
  { ...consumer, name: 'classic Consumer', queue: 'invoices' },
  { ...publisher, name: 'payments', queue: 'payments' },
  { ...consumer, name: 'ordered Consumer', queue: 'payments' },
];

/**
 * The worker processes, and all that they report. A consumer that ends is started again, as by a
 * supervisor. They all end with this process, however it ends.
 */
export class Crew implements AsyncDisposable {
  readonly workers: Worker[];
  readonly publishers: Worker[];
  readonly consumers: Worker[];
  readonly tally: Tally;
  readonly errors: string[] = [];
  /** How many processes have ended as expected, by reason. */
  readonly endings = new Map<string, number>();
  connectionsLost = 0;
  recoveryFailures = 0;
  pauses = 0;
  ackTimeouts = 0;
  private readonly watchdog = new Watchdog();
  private readonly folder = this.watchdog.makeFolder();
  private readonly program = join(this.folder, 'worker.mjs');
  private readonly library: string;
  private isSupervising = true;

  constructor(private readonly options: CrewOptions) {
    this.library = copyLibrary(options.build, join(this.folder, 'library'), options.sabotage);
    buildSync({
      entryPoints: [fileURLToPath(new URL('worker/main.ts', import.meta.url))],
      outfile: this.program,
      bundle: true,
      platform: 'node',
      format: 'esm',
      target: 'node20',
    });
    const counts = { restarts: 0, handled: 0, obeyed: 0 };
    const state = { process: null, order: null, ending: null, deliveringSince: null, ...counts };
    const jobs = JOBS.filter(({ queue }) => options.queues.includes(queue));
    this.workers = jobs.map((job) => ({ ...job, ...state }));
    this.publishers = this.workers.filter(({ role }) => role === 'publisher');
    this.consumers = this.workers.filter(({ role }) => role === 'consumer');
    this.tally = new Tally(this.publishers.map(({ name }) => name));
    for (const worker of this.workers) this.start(worker);
  }

  order(worker: Worker, order: Order): void {
    if (worker.order === order) return;
    worker.order = order;
    const draft = join(this.folder, 'draft');
    writeFileSync(draft, order);
    renameSync(draft, join(this.folder, worker.name));
  }

  kill(worker: Worker): void {
    worker.ending = 'killed';
    worker.process?.kill('SIGKILL');
  }

  /** From now on, a consumer that ends stays ended. */
  stopSupervising(): void {
    this.isSupervising = false;
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.stopSupervising();
    return this.watchdog.release();
  }

  private start(worker: Worker): void {
    const { name, role, queue, api, republish, restarts } = worker;
    const { urls, rate, hasAckTimeout } = this.options;
    // Each starts at another node.
    const first = this.workers.indexOf(worker) + restarts + (api === 'blocking' ? 1 : 0);
    const assignment: Assignment = {
      ...{ name, role, queue, api, republish, restarts, rate, hasAckTimeout },
      urls: urls.map((_, at) => urls[(first + at) % urls.length]!),
      library: this.library,
      orderFile: join(this.folder, name),
    };
    this.order(worker, role === 'publisher' ? 'wait' : 'go');
    // Any other warning counts as an error. This one is due whenever one key's retry fills the window.
    const args = ['--disable-warning=PIKA_PREFETCH_FULL', this.program, JSON.stringify(assignment)];
    const child = this.watchdog.spawn(process.execPath, args, {
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    Object.assign(worker, { process: child, ending: null, handled: 0, deliveringSince: null });
    let stderr = '';
    child.stderr!.setEncoding('utf8').on('data', (text: string) => (stderr += text));
    createInterface(child.stdout!).on('line', (line) =>
      this.hear(worker, JSON.parse(line) as Report),
    );
    child.on('close', (code, signal) => this.ended(worker, signal ?? code, stderr));
  }

  private ended(worker: Worker, status: string | number | null, stderr: string): void {
    const reason = worker.ending ?? (worker.order === 'stop' ? 'stopped' : null);
    const isClean = status === 0 || (status === 'SIGKILL' && worker.ending !== null);
    if (reason !== null && isClean && stderr === '') {
      this.endings.set(reason, (this.endings.get(reason) ?? 0) + 1);
    } else this.errors.push(`${worker.name} ended with ${status}\n${stderr}`);
    worker.process = null;
    if (worker.role === 'publisher' || !this.isSupervising) return;
    worker.restarts++;
    this.start(worker);
  }

  private hear(worker: Worker, report: Report): void {
    switch (report.type) {
      case 'attempted':
        return this.tally.attempted(worker.name, report.count);
      case 'settled':
        for (const number of report.numbers)
          this.tally.settled(worker.name, number, report.outcome);
        return;
      case 'received':
        worker.handled += report.bodies.length;
        for (const body of report.bodies) this.tally.received(body);
        return;
      case 'failed':
        return this.tally.failed(report.body);
      case 'lost':
        this.connectionsLost++;
        worker.deliveringSince = null;
        return;
      case 'recovery failed':
        this.recoveryFailures++;
        return;
      case 'delivering':
        worker.deliveringSince = report.at;
        return;
      case 'obeyed':
        worker.obeyed++;
        return;
      case 'paused':
        this.pauses++;
        return;
      case 'ack timeout':
        this.ackTimeouts++;
        return;
      case 'ending':
        worker.ending = report.reason;
        return;
      case 'error':
        this.errors.push(`${worker.name}: ${report.text}`);
    }
  }
}
