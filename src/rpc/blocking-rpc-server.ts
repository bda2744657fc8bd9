import type { Buffer } from 'node:buffer';
import { wrongType } from '../base/checks.js';
import { AMQPError, ConsumerCancelled } from '../base/exceptions.js';
import { Signature } from '../base/keywords.js';
import { BlockingConnection, type BlockingChannel } from '../blocking/blocking-connection.js';
import { checkSynchronous, refusePromise } from '../blocking/user-code.js';
import type { BasicProperties } from '../codec/properties.js';
import { discard, ensureQueue, isCurable } from '../service/channels.js';
import { ResubscribePauses } from '../service/resubscribe-pauses.js';
import type { SchemaOutput } from '../service/schema.js';
import { runBlocking } from '../service/steps.js';
import { blockingSchema } from './blocking-schema.js';
import {
  answer,
  ServedRequest,
  SERVICE_CHECKS,
  type BlockingRpcRequest,
  type BlockingRpcServerKeywords,
  type RpcResult,
  type Service,
} from './replies.js';

/** Answers one request. What it throws reaches the caller as `RpcRemoteError`. */
export type BlockingRpcHandler<Data = unknown> = (
  body: Buffer,
  properties: BasicProperties,
  request: BlockingRpcRequest<Data>,
) => RpcResult;

const SERVER = new Signature('BlockingRpcServer', SERVICE_CHECKS, 'on_error');

/** Answers the requests in a queue, one at a time, over a `BlockingConnection`. It replies, then acks. */
export class BlockingRpcServer<Data = unknown> implements Disposable {
  readonly #connection: BlockingConnection;
  readonly #service: Service;
  #channel: BlockingChannel;
  #isHandling = false;
  #isClosed = false;

  /**
   * Subscribes to `queue`, which it declares durable if it does not exist. Any pumping call of the
   * connection then serves it. Throws `ChannelClosedByBroker` if the broker refuses.
   */
  constructor(
    connection: BlockingConnection,
    queue: string,
    handler: BlockingRpcHandler<SchemaOutput<Data>>,
    keywords?: BlockingRpcServerKeywords<Data>,
  );
  constructor(connection: BlockingConnection, ...args: unknown[]) {
    if (!(connection instanceof BlockingConnection)) {
      throw wrongType('connection', 'a BlockingConnection (or use RpcServer)', connection);
    }
    this.#connection = connection;
    const { queue, handler, on_error, schema } = SERVER.bind(args);
    checkSynchronous(handler, 'handler');
    if (on_error !== null) checkSynchronous(on_error, 'on_error');
    this.#service = {
      queue,
      on_error,
      schema: blockingSchema(schema),
      handler: (...request) => refusePromise(handler(...request)),
      replyTimeout: null,
    };
    this.#channel = this.#subscribe();
    connection.on('recovered', this.#restoreQueue);
  }

  /**
   * Serves until the server or its connection is closed. Throws `KeyboardInterrupt` on Ctrl+C,
   * `ConsumerCancelled` if its queue is deleted, and the error of a connection that is lost.
   */
  serve_forever(): void {
    const pauses = new ResubscribePauses();
    while (!this.#isClosed) {
      try {
        this.#channel.start_consuming();
      } catch (error) {
        // While the consumer lives, the error is not its own: a hook or another callback threw it.
        const isOwn = !this.#isClosed && this.#channel.consumer_tags.length === 0;
        if (!isOwn || !isCurable(error)) throw error;
        discard(this.#channel);
        this.#connection.sleep(pauses.next() / 1000);
        if (this.#isClosed || this.#connection.is_closed) return;
        this.#channel = this.#subscribe();
        continue;
      }
      if (this.#isClosed || !this.#channel.is_open) return;
      throw new ConsumerCancelled(
        `The broker cancelled the RPC server of queue '${this.#service.queue}'`,
      );
    }
  }

  /** Stops serving and closes its channel. Called by a handler, it lets that call finish first. */
  close(): void {
    this.#isClosed = true;
    this.#connection.off('recovered', this.#restoreQueue);
    if (!this.#isHandling) this.#channel.close();
  }

  /** Closes the server at the end of a `using` block. */
  [Symbol.dispose](): void {
    this.close();
  }

  #subscribe(): BlockingChannel {
    const service = this.#service;
    runBlocking(ensureQueue(this.#connection, service.queue, () => ({})));
    const channel = this.#connection.channel();
    try {
      // A request whose reply is lost at exit has no ack either, and is handled again.
      channel.internals.skipExitCheck();
      channel.basic_qos({ prefetch_count: 1 });
      channel.basic_consume(service.queue, (_, ...delivery) => {
        this.#isHandling = true;
        try {
          runBlocking(answer(service, channel, delivery, new ServedRequest(delivery)));
        } finally {
          this.#isHandling = false;
          if (this.#isClosed) channel.close();
        }
      });
    } catch (error) {
      discard(channel);
      throw error;
    }
    return channel;
  }

  /** Recovery brings back only what this connection declared, and others may have made the queue. */
  readonly #restoreQueue = (): void => {
    try {
      runBlocking(ensureQueue(this.#connection, this.#service.queue, () => ({})));
    } catch (error) {
      // If the queue stays away, the consumer ends with an error of its own.
      if (!(error instanceof AMQPError)) throw error;
    }
  };
}
