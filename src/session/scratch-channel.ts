import { NoFreeChannels } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { ignore } from '../base/waiter.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import { Channel, REPLY_SUCCESS } from '../codec/spec.js';
import type { ChannelCore, ChannelListener, Reply } from '../protocol/channel-core.js';
import type { ConnectionCore } from '../protocol/connection-core.js';

/**
 * The library's own talk with the broker, written as straight-line code. A script yields a request
 * and gets the reply back, or has the broker's refusal thrown at it.
 */
export type Script<Result = void> = Generator<AMQPMethod, Result, Reply | undefined>;

/** A script yields this to end its consumers and give back what they were sent. */
export const CLOSE = new Channel.Close(REPLY_SUCCESS, 'Done', 0, 0);

/** The properties of the first and the last message that a script's consumer has been sent. */
export interface Seen {
  first: BasicProperties | undefined;
  last: BasicProperties | undefined;
}

/** Runs scripts. */
export interface ScriptRunner {
  /** `done` is called at once if the script asks nothing, and never if the connection is lost. */
  run<Result>(script: (seen: Seen) => Script<Result>, done: (result: Result) => void): void;
}

/** What a scratch channel needs of its session. */
export interface ScratchHost {
  spareNumber(): number | null;
  /** Runs `run` later, unless the connection is lost first. */
  after(delay: number, run: () => void): void;
}

interface Job {
  readonly script: Script<unknown>;
  readonly seen: Seen;
  done(result: unknown): void;
}

/**
 * Runs one connection's scripts in turn, on a channel of their own, where a refusal closes no
 * channel of the user's. The channel is open only while a script needs it.
 */
export class ScratchChannel implements ScriptRunner, ChannelListener {
  /** The first is running. */
  private readonly jobs = new Fifo<Job>();
  private channel: ChannelCore | null = null;

  constructor(
    private readonly connection: ConnectionCore,
    private readonly host: ScratchHost,
  ) {}

  /** Whether the broker has yet to answer the opening of the channel. */
  get isOpening(): boolean {
    return this.channel?.isOpening ?? false;
  }

  run<Result>(script: (seen: Seen) => Script<Result>, done: (result: Result) => void): void {
    const seen: Seen = { first: undefined, last: undefined };
    this.jobs.push({ script: script(seen), seen, done });
    if (this.jobs.length === 1) this.start(this.jobs.at(0));
  }

  delivered(_method: unknown, properties: BasicProperties): void {
    const seen = this.jobs.at(0)?.seen;
    if (seen === undefined) return;
    seen.first ??= properties;
    seen.last = properties;
  }

  readonly returned = ignore;
  readonly cancelled = ignore;
  readonly progressed = ignore;

  closed(): void {
    this.channel = null;
  }

  private start(job: Job | undefined): void {
    if (job !== undefined) this.follow(job, job.script.next(undefined));
  }

  private follow(job: Job, step: IteratorResult<AMQPMethod, unknown>): void {
    if (this.connection.isClosed) return;
    if (step.done) this.finish(job, step.value);
    else this.request(job, step.value);
  }

  private request(job: Job, method: AMQPMethod): void {
    const reject = (error: Error): void => this.follow(job, job.script.throw(error));
    if (this.channel === null) {
      const number = this.host.spareNumber();
      if (number === null) {
        this.host.after(0, () => reject(new NoFreeChannels('No channel is free (channel_max)')));
        return;
      }
      this.channel = this.connection.openChannel(number, 0, this);
    }
    this.channel.request(method, {
      resolve: (reply) => this.follow(job, job.script.next(reply)),
      reject,
    });
  }

  /** Closes the channel first, so that it never counts against a limit along with the user's. */
  private finish(job: Job, result: unknown): void {
    const done = (): void => {
      if (this.connection.isClosed) return;
      this.jobs.shift();
      const next = this.jobs.at(0);
      job.done(result);
      this.start(next);
    };
    if (this.channel === null) done();
    else this.channel.request(CLOSE, { resolve: done, reject: done });
  }
}
