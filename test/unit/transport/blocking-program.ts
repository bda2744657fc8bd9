/** Programs that block, run by the tests as `node PROGRAM scenario port`. Each prints its findings. */
import { readSync, writeSync } from 'node:fs';
import threads from 'node:worker_threads';
import { ThreadTransport } from '../../../src/transport/io-thread/thread-transport.js';
import { openThreadTransport } from '../../../src/transport/io-thread/watched-transport.js';
import { address, Recorder, unevenChunks } from './recorder.js';

const MiB = 1024 * 1024;
const [program = '', scenario = '', port] = process.argv.slice(1);
const say = (line: unknown) => writeSync(1, `${String(line)}\n`);

class Link extends Recorder {
  readonly transport = new ThreadTransport(address(Number(port)), this);

  until(done: () => unknown) {
    while (!done()) if (!this.transport.poll()) this.transport.wait(Infinity);
    return this;
  }

  echo(text: string) {
    this.chunks = [];
    this.transport.write([Buffer.from(text)]);
    return this.until(() => this.error ?? this.text === text).error?.message ?? this.text;
  }
}

/** Lets a scenario change the source of the first I/O thread, and reach every one started. */
function tamper(change: (source: string) => string) {
  const started: threads.Worker[] = [];
  let count = 0;
  threads.Worker = class extends threads.Worker {
    constructor(source: string, options: threads.WorkerOptions) {
      super(count++ === 0 ? change(source) : source, options);
      started.push(this);
    }
  } as typeof threads.Worker;
  return started;
}

function reportFailureThenRecover(link: Link) {
  say(link.until(() => link.error).error?.message);
  say(new Link().echo('replaced'));
}

const scenarios: Record<string, () => unknown> = {
  bulk() {
    const link = new Link();
    const chunks = unevenChunks(16 * MiB);
    link.transport.write(chunks);
    link.until(() => link.receivedBytes === 16 * MiB);
    say(Buffer.concat(link.chunks).equals(Buffer.concat(chunks)));
    say(Math.max(...link.chunks.map((chunk) => chunk.length)) <= 256 * 1024);
  },
  sideBySide() {
    const workers = tamper((source) => source);
    const links = [new Link(), new Link(), new Link()];
    let echoed = 0;
    for (let round = 0; round < 1000; round++) {
      echoed += links.filter(
        (link, index) => link.echo(`${index}:${round}`) === `${index}:${round}`,
      ).length;
    }
    say(`${echoed} echoes, ${workers.length} worker`);
  },
  inWorker() {
    if (threads.isMainThread) new threads.Worker(program, { argv: process.argv.slice(2) });
    else say(new Link().echo('from a worker'));
  },
  exitHook() {
    const link = new Link();
    link.echo('up');
    process.on('exit', () => say(link.echo('from the hook')));
    process.exit();
  },
  destroyThenExit() {
    const link = new Link();
    link.until(() => link.isOpen).transport.write([Buffer.from('last words')]);
    link.transport.destroy();
    process.exit();
  },
  busy() {
    const link = new Link();
    link.transport.keepAlive(Buffer.from('♥'), 5);
    readSync(0, Buffer.alloc(1));
    say(link.until(() => link.error).receivedBytes);
  },
  keepAliveBetweenChunks() {
    const link = new Link();
    link.transport.keepAlive(Buffer.from('!'), 1);
    for (let round = 1; round <= 20; round++) {
      link.transport.write(Array<Buffer>(3).fill(Buffer.alloc(400_000, 'x')));
      link.until(() => link.writtenBytes === round * 1_200_000);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
    link.until(() => link.error);
  },
  throttled() {
    const link = new Link();
    link.transport.throttle(true);
    while (!link.transport.hasInput) link.transport.wait(5);
    for (let turn = 0; turn < 10; turn++) {
      link.transport.wait(5);
      link.transport.poll();
    }
    say(`${link.receivedBytes} bytes, closed: ${String(link.error !== undefined)}`);
    link.transport.throttle(false);
    say(link.until(() => link.error).text);
  },
  throttledWriter() {
    const link = new Link();
    link.transport.throttle(true);
    link.transport.write(Array<Buffer>(128).fill(Buffer.alloc(MiB / 2)));
    say(link.until(() => link.error).text);
  },
  cannotStart() {
    tamper(() => {
      throw new Error('no threads');
    });
    reportFailureThenRecover(new Link());
  },
  neverStarts() {
    tamper(() => 'throw new Error("broken")');
    reportFailureThenRecover(new Link());
  },
  throws() {
    tamper(
      (source) =>
        `${source}; require('node:worker_threads').parentPort.on('message', () => { throw new Error('boom') })`,
    );
    reportFailureThenRecover(new Link());
  },
  terminated() {
    const workers = tamper((source) => source);
    const link = new Link();
    link.echo('up');
    void workers[0]?.terminate();
    reportFailureThenRecover(link);
  },
  keptAlive() {
    const events = new Recorder();
    openThreadTransport(address(Number(port)), events);
    process.on('exit', () => say(`${events.text}, ${String(events.error?.message)}`));
  },
};

scenarios[scenario]?.();
