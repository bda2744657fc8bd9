// A proxy that records and rewrites frames, for what the test brokers will not do on request. It has
// a thread of its own, so blocking calls can reach it.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { frame } from 'pika-ts/codec';
import { onTestFinished } from 'vitest';

/** A method that the client sent: its name, such as `Basic.Ack`, its channel and its fields. */
export type SentMethod = { name: string; channel: number } & Record<string, any>;

/** A concurrent test passes its context, since vitest cannot tell which test is calling. */
export async function startFrameProxy(target: string, context = { onTestFinished }) {
  const url = new URL(target);
  const worker = new Worker(new URL('frame-proxy-worker.mjs', import.meta.url), {
    workerData: Number(url.port),
    execArgv: [],
  });
  context.onTestFinished(async () => void (await worker.terminate()));
  url.port = `${(await once(worker, 'message'))[0]}`;

  async function command(...call: unknown[]) {
    worker.postMessage(call);
    return (await once(worker, 'message'))[0];
  }
  const bytesOf = (frames: frame.Frame[]) => Buffer.concat(frames.map((one) => one.marshal()));

  return {
    url: url.href,

    /** Returns the client's methods that have one of these names, in the order sent. */
    async sent(...names: string[]) {
      return ((await command('sent')) as SentMethod[]).filter(({ name }) => names.includes(name));
    },

    /** Sends frames to the latest client, as if from the broker. */
    send: (...frames: frame.Frame[]) => command('send', bytesOf(frames)),

    /** Sends frames to the client right after the broker's next method of that name. */
    sendAfter: (name: string, ...frames: frame.Frame[]) =>
      command('sendAfter', name, bytesOf(frames)),

    /** Answers the client's next `times` methods of that name by closing their channel. */
    refuse: (name: string, code: number, text: string, times = 1) =>
      command('refuse', { name, code, text, times }),

    /** Leaves every request for `queue` unanswered, as RabbitMQ 4 does while its node is down. */
    stallQueue: (queue: string | null) => command('stallQueue', queue),

    /** Replaces the text of every 404 from now on. */
    rewordNotFound: (text: string) => command('rewordNotFound', text),

    /** Has the broker ignore consumers' arguments from now on, as one without streams does. */
    dropConsumeArguments: () => command('dropConsumeArguments'),

    /** Has the next consumer of a stream get none of what is in it, as if the broker were late. */
    starveNextConsumer: () => command('starveNextConsumer'),

    /** Cuts every open connection. */
    reset: () => command('reset'),
  };
}
