// A recovering connection of either API behind a fault proxy, and a direct one to look on with.
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as pika from 'pika-ts';
import type { FaultProxy } from 'pika-ts/testing';
import type { Api } from './both-apis.js';

const EVENTS = [
  'lost',
  'recovered',
  'closed',
  'channel_lost',
  'recovery_failed',
  'blocked',
  'unblocked',
] as const;

/** A busy broker can take seconds over one declaration, and a recovery or a retry must still wait for it. */
export const PATIENT = { stall_timeout: 60 };
export const QUICK = { ...PATIENT, initial_delay: 0.01, max_delay: 0.1 };

/** Without this, RabbitMQ 3.10 may neither cancel nor feed a consumer whose queue is quickly replaced. */
export const ALWAYS_CANCELLED = { arguments: { 'x-cancel-on-ha-failover': true } };

export interface Received {
  body: string;
  tag: number;
  redelivered: boolean;
  properties: pika.BasicProperties;
}

export class Outage<Proxy = FaultProxy> {
  /** The arguments of each event so far. */
  readonly events = {} as Record<(typeof EVENTS)[number], any[][]>;

  constructor(
    private readonly api: Api,
    readonly proxy: Proxy,
    readonly connection: pika.AsyncConnection,
    readonly channel: pika.AsyncChannel,
    readonly queue: string,
    readonly observer: pika.AsyncConnection,
    /** The observer's channel. */
    readonly outside: pika.AsyncChannel,
  ) {
    for (const name of EVENTS) {
      this.events[name] = [];
      connection.on(name, (...args: unknown[]) => void this.events[name].push(args));
    }
  }

  private get faults() {
    return this.proxy as FaultProxy;
  }

  /** The observer gets a turn at each look, which a blocking connection would deny it. */
  until = (isMet: () => unknown) => this.api.until(this.connection, () => nextTurn().then(isMet));

  /** Cuts the connection, and keeps it down until `mend`. */
  cut = async () => {
    const losses = this.events.lost.length;
    this.faults.refuse();
    this.faults.reset();
    await this.until(() => this.events.lost.length > losses);
  };

  mend = async () => {
    this.faults.restore();
    await this.until(() => this.events.recovered.length === this.events.lost.length);
  };

  bounce = async () => {
    await this.cut();
    await this.mend();
  };

  /** Consumes without acking. */
  collect = async (queue = this.queue, keywords = {}, channel = this.channel) => {
    const received: Received[] = [];
    await channel.basic_consume(
      queue,
      (_channel, { delivery_tag: tag, redelivered }, properties, body) => {
        received.push({ body: `${body}`, tag, redelivered, properties });
      },
      keywords,
    );
    return received;
  };

  /** Publishes from outside, with confirms. */
  feed = (queue: string, ...bodies: string[]) =>
    Promise.all(bodies.map((body) => this.outside.basic_publish('', queue, body)));

  /** The broker's `queue.declare-ok`, or `null` if it has no such queue. */
  look = (queue = this.queue) =>
    this.outside.queue_declare(queue, { passive: true }).then(
      ({ method }) => method,
      (error) => {
        if (error.reply_code === 404) return null;
        if (error.reply_code === 405) return { message_count: NaN, consumer_count: NaN };
        throw error;
      },
    );

  /** Has `bodies` in flight while `fault` runs, and gives each one's error or `null`. */
  publishAround = async (exchange: string, bodies: string[], fault: () => void) => {
    const { channel, queue } = this;
    const publishAll = () => {
      const calls = bodies.map((body) => channel.basic_publish(exchange, queue, body));
      fault();
      return calls;
    };
    if (!this.api.blocks) {
      return (await Promise.allSettled(publishAll())).map((one) =>
        one.status === 'rejected' ? one.reason : null,
      );
    }
    const outcomes: any[] = bodies.map(() => null);
    try {
      (channel as unknown as pika.BlockingChannel).confirm_batch(publishAll);
    } catch (error) {
      if (!(error instanceof pika.exceptions.PublishBatchError)) throw error;
      for (const failure of error.failures) outcomes[failure.index] = failure.error;
    }
    return outcomes;
  };
}

export const bodiesOf = (received: Received[]) => received.map(({ body }) => body);
