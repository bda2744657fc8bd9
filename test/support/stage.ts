// The fixture of the integration tests. A file has one virtual host, and each test has queues and
// connections of its own, so that tests can run side by side.
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import * as pika from 'pika-ts';
import { startFaultProxy } from 'pika-ts/testing';
import {
  afterAll,
  beforeAll,
  describe,
  expect,
  onTestFinished,
  vi,
  type TestContext,
} from 'vitest';
import { runProgram } from './blocking-program.js';
import type { Api } from './both-apis.js';
import { createVhost, type TestVhost } from './broker.js';
import { runScript } from './child.js';
import { startFrameProxy } from './frame-proxy.js';
import { Outage, PATIENT, QUICK } from './outage.js';

export type Stage = ReturnType<typeof stageOf>;
type Context = Pick<TestContext, 'onTestFinished' | 'expect'>;
type Setup = (context: TestContext) => Stage;

/** The virtual host that a file's tests share, once it has called `useStage()`. */
export const vhost = {} as TestVhost;

/**
 * Call it once in a file. Gives the function that sets up one test. A concurrent test passes its
 * context, since vitest cannot tell which test is calling.
 */
export function useStage() {
  beforeAll(async () => void Object.assign(vhost, await createVhost()));
  afterAll(() => vhost.delete());
  return (context: Context = { onTestFinished, expect }, defaults: pika.ConnectKeywords = {}) =>
    stageOf(vhost.url, context, defaults);
}

/** Declares the same concurrent tests for the socket and for the I/O thread. */
export function onBothTransports(declare: (setup: Setup, io_thread: boolean) => void) {
  const stage = useStage();
  describe.concurrent.for([false, true])('io_thread: %s', (io_thread) => {
    declare((context) => stage(context, { io_thread }), io_thread);
  });
}

function stageOf(url: string, context: Context, defaults: pika.ConnectKeywords) {
  const { onTestFinished } = context;
  let observer: Promise<pika.AsyncChannel> | undefined;
  /** A channel on a connection of its own, which no fault touches. */
  const side = () => (observer ??= connect({ io_thread: false }).then((one) => one.channel()));

  async function connect(keywords: pika.ConnectKeywords = {}, target = url) {
    const connection = await pika.connect(target, { recovery: PATIENT, ...defaults, ...keywords });
    onTestFinished(() => connection.close({ timeout: 5 }).catch(() => {}));
    return connection;
  }

  function connectBlocking(keywords: pika.ConnectionKeywords = {}, target = url) {
    const connection = new pika.BlockingConnection(target, keywords);
    onTestFinished(() => void (connection.is_open && connection.close()));
    return connection;
  }

  async function open(keywords: pika.ConnectKeywords = {}, target = url) {
    const connection = await connect(keywords, target);
    return { connection, channel: await connection.channel() };
  }

  async function startProxy(target = url) {
    const proxy = await startFaultProxy(target);
    onTestFinished(() => proxy.stop());
    return proxy;
  }

  /** Publishes `bodies`, or for a number the bodies '0', '1' and so on. */
  async function fill(queue: string, bodies: number | (string | Uint8Array)[]) {
    const channel = await side();
    const all = typeof bodies === 'number' ? numbered(bodies) : bodies;
    await Promise.all(all.map((body) => channel.basic_publish('', queue, body)));
  }

  /** RabbitMQ answers with zeros if a quorum queue takes 250 ms, so slow zeros are not believed. */
  async function counts(queue: string) {
    const channel = await side();
    for (;;) {
      const askedAt = performance.now();
      const { method } = await channel.queue_declare({ queue, passive: true });
      const { message_count: ready, consumer_count: consumers } = method;
      if (ready + consumers > 0 || performance.now() - askedAt < 250) return { ready, consumers };
    }
  }

  /** An idle queue can miss its ack timeout. A get makes it look again, and a nack is not charged. */
  async function promptAckTimeouts(queue: string, isDone: () => boolean) {
    const channel = await side();
    await until(async () => {
      const [method] = await channel.basic_get(queue);
      if (method !== null) channel.basic_nack(method.delivery_tag);
      return delay(100, isDone());
    });
  }

  async function queue(
    bodies: Parameters<typeof fill>[1] = 0,
    table: pika.FieldTable | null = null,
  ) {
    const name = uniqueName();
    await (await side()).queue_declare({ queue: name, durable: true, arguments: table });
    await fill(name, bodies);
    return name;
  }

  /** Connects through `proxy`, and directly to `target` to look on. */
  async function observed<Proxy extends { url: string }>(
    api: Api,
    proxy: Proxy,
    keywords: pika.ConnectionKeywords,
    target: string,
  ) {
    const { connection: observer, channel: outside } = await open({ io_thread: false }, target);
    const connection = await api.connect(proxy.url, { recovery: QUICK, ...keywords }, context);
    const channel = await connection.channel();
    return new Outage(api, proxy, connection, channel, uniqueName(), observer, outside);
  }

  return {
    url,
    side,
    connect,
    connectBlocking,
    open,
    startProxy,
    fill,
    counts,
    promptAckTimeouts,
    queue,

    async openThroughProxy(keywords: pika.ConnectKeywords = {}) {
      const proxy = await startProxy();
      return { proxy, ...(await open(keywords, proxy.url)) };
    },

    /**
     * A recovering connection of either API behind a fault proxy, with a channel and a durable queue
     * that it declared. `keywords` go to that connection.
     */
    async outage(api: Api, keywords: pika.ConnectionKeywords = {}, target = url) {
      const proxy = await startProxy(target);
      const rig = await observed(api, proxy, keywords, target);
      await rig.channel.queue_declare(rig.queue, { durable: true });
      return rig;
    },

    /** Like `outage`, with a frame proxy as `wire`. It has no `cut` or `mend`. */
    async wiretap(api: Api, keywords: pika.ConnectionKeywords = {}) {
      const wire = await startFrameProxy(url, context);
      const rig = await observed(api, wire, keywords, url);
      const { connection, channel, queue, outside, events, until, collect, feed, look } = rig;
      await outside.queue_declare(queue, { durable: true });
      return { wire, connection, channel, queue, outside, events, until, collect, feed, look };
    },

    /** A queue that holds `bodies`, and `run` for blocking programs that find it as `queue`. */
    async programQueue(bodies: (string | Uint8Array)[] = []) {
      const name = await queue(bodies);
      return {
        url,
        run: (source: string, target = url) => runProgram(context, source, target, name),
        size: async () => (await counts(name)).ready,
        consumers: async () => (await counts(name)).consumers,
      };
    },

    /** Waits until the queue has these counts. */
    async reaches(queue: string, wanted: Partial<Awaited<ReturnType<typeof counts>>>) {
      await context.expect.poll(() => counts(queue)).toMatchObject(wanted);
    },

    /** Runs a program that finds `pika`, `queue` and an open `connection` and `channel`. */
    program(queue: string, source: string, keywords: object = {}) {
      const target = JSON.stringify([url, { ...defaults, ...keywords }]);
      const prelude = `
        import * as pika from 'pika-ts';
        const queue = ${JSON.stringify(queue)};
        const connection = await pika.connect(...${target});
        const channel = await connection.channel();`;
      return runScript(prelude + source, { context, nodeFlags: ['--expose-gc'] });
    },
  };
}

export const uniqueName = () => `test.${randomUUID()}`;

export const numbered = (count: number, from = 0) =>
  Array.from({ length: count }, (_, index) => String(from + index));

export const until = (condition: () => unknown) =>
  vi.waitUntil(condition, { timeout: 120_000, interval: 10 });

/** A promise that the test resolves. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

/** What a call throws or a promise rejects with. Unlike a bare promise, it may wait to be awaited. */
export function failureOf(attempt: Promise<unknown> | (() => unknown)): Promise<any> {
  const outcome = async () => (typeof attempt === 'function' ? attempt() : attempt);
  const failure = outcome().then(
    () => Promise.reject(new Error(`No failure from ${attempt}`)),
    (error) => error,
  );
  failure.catch(() => {});
  return failure;
}

/** Lets a test see whether a promise is still pending. */
export function watched<T>(promise: Promise<T>) {
  const state = { promise, isPending: true };
  promise.finally(() => (state.isPending = false)).catch(() => {});
  return state;
}

export const nextEvent = (connection: pika.AsyncConnection, event: 'lost' | 'recovered') =>
  new Promise<unknown>((resolve) => connection.on(event, resolve as () => void));

/** Whether the next channel's number shows that exactly `count` channels are open. */
export async function hasChannels(connection: pika.AsyncConnection, count: number) {
  const channels = [];
  for (let index = 0; index < 4; index++) channels.push(await connection.channel());
  const highest = Math.max(...channels.map(({ channel_number }) => channel_number));
  await Promise.all(channels.map((channel) => channel.close()));
  return highest === count + channels.length;
}

/**
 * Waits until nothing holds any of these objects. The compiler's thread can hold one for a while.
 * The limit is well below the 30 s for which a forgotten RPC timer would.
 */
export async function collected(references: WeakRef<object>[]) {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc') as () => void;
  const deadline = performance.now() + 10_000;
  for (let round = 0; round < 10 || performance.now() < deadline; round++) {
    await delay(10);
    gc();
    if (references.every((reference) => reference.deref() === undefined)) return true;
  }
  return false;
}
