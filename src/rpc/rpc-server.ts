import type { Buffer } from 'node:buffer';
import { AsyncConnection, type AsyncChannel } from '../async/async-connection.js';
import { integer, optional, wrongType } from '../base/checks.js';
import { waiting, type WaitKeywords } from '../client/calls.js';
import type { BasicProperties } from '../codec/properties.js';
import { QUEUE_CHECKS, type QueueKeywords } from '../service/queue-keywords.js';
import type { SchemaOutput } from '../service/schema.js';
import { runAwaiting } from '../service/steps.js';
import { Supervisor } from '../service/supervisor.js';
import type { Delivery } from '../session/consumer.js';
import {
  answer,
  ServedRequest,
  SERVICE_CHECKS,
  type BlockingRpcRequest,
  type BlockingRpcServerKeywords,
  type RpcResult,
  type Service,
} from './replies.js';

/** What the handler of an {@link RpcServer} gets after the body and the properties. */
export interface RpcRequest<Data = unknown> extends BlockingRpcRequest<Data> {
  /** Aborts when the broker takes the delivery back, or a drain runs out of time. */
  readonly signal: AbortSignal;
}

class AbortableRequest extends ServedRequest implements RpcRequest {
  readonly #channel: AsyncChannel;
  #signal: AbortSignal | undefined;

  constructor(channel: AsyncChannel, delivery: Delivery) {
    super(delivery);
    this.#channel = channel;
  }

  /** Made on first use, since many handlers never ask. */
  get signal(): AbortSignal {
    return (this.#signal ??= this.#channel.delivery_signal(this.method.delivery_tag));
  }
}

/** Answers one request. What it throws reaches the caller as `RpcRemoteError`. */
export type RpcHandler<Data = unknown> = (
  body: Buffer,
  properties: BasicProperties,
  request: RpcRequest<Data>,
) => RpcResult | Promise<RpcResult>;

/** The keywords of {@link RpcServer.start}. `timeout` and `signal` concern the start alone. */
export interface RpcServerKeywords<Data = unknown>
  extends BlockingRpcServerKeywords<Data>, QueueKeywords, WaitKeywords {
  /** How many requests are handled at a time, and the server's prefetch. Default 1. */
  concurrency?: number;
}

const START = waiting(
  'RpcServer.start',
  { ...SERVICE_CHECKS, ...QUEUE_CHECKS, concurrency: optional(integer(1, 32767), 1) },
  'on_error',
);

/** Answers the requests in a queue, over a connection of the promise API. It replies, then acks. */
export class RpcServer implements AsyncDisposable {
  readonly #supervisor: Supervisor;

  private constructor(supervisor: Supervisor) {
    if (!(supervisor instanceof Supervisor)) {
      throw new TypeError('Use await RpcServer.start(connection, queue, handler), without new');
    }
    this.#supervisor = supervisor;
  }

  /**
   * Starts serving `queue`, which by default it declares durable if it does not exist. Fails with
   * `ChannelClosedByBroker` if the broker refuses that, or the consumer.
   */
  static start<Data = unknown>(
    connection: AsyncConnection,
    queue: string,
    handler: RpcHandler<SchemaOutput<Data>>,
    keywords?: RpcServerKeywords<Data>,
  ): Promise<RpcServer>;
  static async start(connection: AsyncConnection, ...args: unknown[]): Promise<RpcServer> {
    if (!(connection instanceof AsyncConnection)) {
      throw wrongType(
        'connection',
        'the result of await connect() (or use BlockingRpcServer)',
        connection,
      );
    }
    const values = START.promise.bind(args);
    const { queue, concurrency } = values;
    // A reply outwaits an alarm, so that a handler that has finished is not run again.
    const service: Service = { ...values, replyTimeout: Infinity };
    const supervisor: Supervisor = new Supervisor(connection, values, {
      consume: (channel, limits) =>
        channel.basic_consume(
          queue,
          (_, ...delivery) =>
            runAwaiting(
              answer(service, channel, delivery, new AbortableRequest(channel, delivery)),
            ).catch(supervisor.fail),
          { concurrency, prefetch: concurrency, ...limits() },
        ),
    });
    await supervisor.start(values);
    return new RpcServer(supervisor);
  }

  /**
   * Resolves when the server or its connection has been closed or drained; it serves with or
   * without this call. Rejects if it can serve no more, as when its queue is deleted. If nobody is
   * waiting here, that is an unhandled rejection.
   */
  serve_forever(): Promise<void> {
    return this.#supervisor.ended;
  }

  /**
   * Takes no more requests, finishes those that are running, and closes its channel. After
   * `timeout` seconds (30 by default) it closes anyway, which requeues them, and fails with
   * `CallTimeout`. A handler must not await it, or it waits for itself.
   */
  close(keywords?: WaitKeywords): Promise<void>;
  close(...args: unknown[]): Promise<void> {
    return this.#supervisor.close(args);
  }

  /** Closes the server at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
