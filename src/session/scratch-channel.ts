import { NoFreeChannels } from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { countDown, ignore, NOBODY, type Waiter } from '../base/waiter.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import { Channel, REPLY_SUCCESS } from '../codec/spec.js';
import type { ChannelCore, ChannelListener, Reply } from '../protocol/channel-core.js';
import type { ConnectionCore } from '../protocol/connection-core.js';
import { StallWatch } from './stall-watch.js';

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

/** Groups of scripts. Each group starts when all scripts of the one before have ended or stalled. */
export type Stages = Iterator<Script[], void>;

/** What scratch channels need of their session. */
export interface ScratchHost {
  /** Milliseconds after which an unanswered request counts as stalled. */
  readonly stallTimeout: number;
  spareNumber(): number | null;
  /** How many scratch channels may be open at once. */
  limit(): number;
  /** Runs `run` later, unless the connection is lost first. */
  after(delay: number, run: () => void): void;
}

/** How many scripts start together once one has stalled, since many may be in the same plight. */
const AT_ONCE = 32;

interface Job {
  readonly script: Script<unknown>;
  readonly seen: Seen;
  /** Whether it is part of a stage, and so leaves its channel open for the next script. */
  readonly isStaged: boolean;
  done(result: unknown): void;
  stalled(request: AMQPMethod): void;
}

/** Runs one job after another, on a channel that is open only while they need it. */
class Runner implements ChannelListener {
  channel: ChannelCore | null = null;
  job: Job | null = null;
  readonly returned = ignore;
  readonly cancelled = ignore;
  readonly progressed = ignore;

  delivered(_method: unknown, properties: BasicProperties): void {
    const seen = this.job?.seen;
    if (seen === undefined) return;
    seen.first ??= properties;
    seen.last = properties;
  }

  closed(): void {
    this.channel = null;
  }
}

/**
 * Runs one connection's scripts in turn, on a channel of their own, where a refusal closes no
 * channel of the user's. A script whose request stalls keeps that channel, and the others go on
 * without it, on further channels.
 */
export class ScratchChannels implements ScriptRunner {
  readonly stalls: StallWatch;
  private readonly waiting = new Fifo<Job>();
  private readonly active = new Set<Runner>();
  private readonly stalled = new Set<Runner>();

  constructor(
    private readonly connection: ConnectionCore,
    private readonly host: ScratchHost,
  ) {
    this.stalls = new StallWatch(host.stallTimeout, {
      after: (delay, run) => host.after(delay, run),
      ping: (answered) => this.ping(answered),
    });
  }

  /** Whether the broker has yet to answer the opening of a channel. */
  get isOpening(): boolean {
    return [...this.active, ...this.stalled].some(({ channel }) => channel?.isOpening);
  }

  get isBusy(): boolean {
    return this.active.size + this.stalled.size > 0;
  }

  private get hasRoom(): boolean {
    return this.active.size + this.stalled.size < this.host.limit();
  }

  run<Result>(script: (seen: Seen) => Script<Result>, done: (result: Result) => void): void {
    this.add(script, { isStaged: false, done, stalled: ignore });
    if (this.active.size === 0) this.startRunner();
  }

  /** Calls `done` when the last stage is over. Scripts that have `stalled` are still running then. */
  runStages(stages: Stages, stalled: (request: AMQPMethod) => void, done: () => void): void {
    const add = (script: Script, isStaged: boolean, over: () => void): void => {
      const once = countDown(1, over);
      const giveWay = (request: AMQPMethod): void => {
        stalled(request);
        once();
      };
      this.add(() => script, { isStaged, done: once, stalled: giveWay });
    };
    const nextStage = (): void => {
      const stage = stages.next();
      if (stage.done) add(nothing(), false, done);
      else {
        const over = countDown(stage.value.length, nextStage);
        for (const script of stage.value) add(script, true, over);
      }
    };
    nextStage();
    if (this.active.size === 0) this.startRunner();
  }

  private add(script: (seen: Seen) => Script<unknown>, job: Omit<Job, 'script' | 'seen'>): void {
    const seen: Seen = { first: undefined, last: undefined };
    this.waiting.push({ ...job, script: script(seen), seen });
  }

  private startRunner(): void {
    const runner = new Runner();
    this.active.add(runner);
    this.runJobs(runner);
    if (!this.active.has(runner)) return;
    // With no channel, it is about to be told that none is free.
    const pending = (): object | null =>
      this.active.has(runner) ? (runner.channel?.pendingRequest ?? {}) : null;
    this.stalls.watch(pending, () => this.setAside(runner));
  }

  private setAside(runner: Runner): void {
    this.active.delete(runner);
    this.stalled.add(runner);
    runner.job?.stalled(runner.channel?.pendingRequest ?? CLOSE);
    while (this.waiting.length > 0 && this.active.size < AT_ONCE) {
      if (this.connection.isClosed || (this.active.size > 0 && !this.hasRoom)) return;
      this.startRunner();
    }
  }

  /** Opens a channel and closes it again. Without room for that, no request counts as stalled. */
  private ping(answered: () => void): boolean {
    const number = this.hasRoom && this.host.limit() > 1 ? this.host.spareNumber() : null;
    if (number === null) return false;
    const channel = this.connection.openChannel(number, 0, new Runner());
    channel.request(CLOSE, { ...NOBODY, resolve: answered });
    return true;
  }

  /** Goes on until a job has to wait for the broker, or none is left. */
  private runJobs(runner: Runner): void {
    while (!this.connection.isClosed) {
      const job = (this.active.has(runner) ? this.waiting.shift() : null) ?? null;
      runner.job = job;
      if (job !== null) {
        if (!this.follow(runner, job, job.script.next(undefined))) return;
      } else if (runner.channel !== null) {
        this.close(runner.channel, () => this.runJobs(runner));
        return;
      } else break;
    }
    this.active.delete(runner);
    this.stalled.delete(runner);
  }

  /** Takes a script's next step. Returns whether its job is over. */
  private follow(runner: Runner, job: Job, step: IteratorResult<AMQPMethod, unknown>): boolean {
    if (this.connection.isClosed) return false;
    const resume = (next: IteratorResult<AMQPMethod, unknown>): void => {
      if (this.follow(runner, job, next)) this.runJobs(runner);
    };
    if (!step.done) {
      this.request(runner, step.value, {
        resolve: (reply) => resume(job.script.next(reply)),
        reject: (error) => resume(job.script.throw(error)),
      });
    } else if (runner.channel !== null && !job.isStaged) {
      // Closed first, so that it never counts against a limit along with the user's channels.
      this.close(runner.channel, () => resume(step));
    } else {
      job.done(step.value);
      return true;
    }
    return false;
  }

  private request(runner: Runner, method: AMQPMethod, waiter: Waiter<Reply>): void {
    if (runner.channel === null) {
      const number = this.host.spareNumber();
      if (number === null) {
        const error = new NoFreeChannels('No channel is free (channel_max)');
        this.host.after(0, () => waiter.reject(error));
        return;
      }
      runner.channel = this.connection.openChannel(number, 0, runner);
    }
    runner.channel.request(method, waiter);
  }

  private close(channel: ChannelCore, closed: () => void): void {
    channel.request(CLOSE, { resolve: closed, reject: closed });
  }
}

function* nothing(): Script {
  yield* [];
}
