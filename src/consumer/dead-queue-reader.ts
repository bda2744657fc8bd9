/**
 * Reads a dead queue once, from its head, and leaves in order what is not moved or discarded.
 *
 * A quorum queue puts a returned message behind those that were returned before it. So the order
 * lasts only if each reader takes all that an earlier one returned, and returns it in one piece.
 * That is why one consumer takes a whole window at once, however few messages are then looked at.
 */
import type { AsyncChannel, AsyncConnection } from '../async/async-connection.js';
import { DEFAULT_TIMEOUT } from '../async/deadlines.js';
import type { Receiver } from '../async/forwarding-sink.js';
import { wait } from '../base/abort.js';
import {
  AMQPError,
  CallTimeout,
  ChannelClosedByClient,
  ChannelWrongStateError,
  ConsumerCancelled,
} from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { ignore } from '../base/waiter.js';
import type { Limits } from '../client/calls.js';
import type { Queue } from '../codec/spec.js';
import { isMissing, isTemporary } from '../protocol/refusals.js';
import { discard } from '../service/channels.js';
import { countdown } from '../service/countdown.js';
import type { Delivery } from '../session/consumer.js';
import { askCounts } from './ask-counts.js';
import { publishCopy } from './copier.js';
import { RABBITMQ_4_3 } from './handover.js';
import { DEFAULT_PARKED_LIMIT, type ParkedOptions } from './keywords.js';
import { isOfAnotherQueue, requeuedProperties } from './stored-format.js';

/** Milliseconds without a message after which the broker is asked whether any is left. */
const QUIET_TIME = 250;
/** Seconds for which a close waits for the rest of the window. */
const FILL_TIMEOUT = 10;
/** Seconds for which a close waits for the queue to count the returned messages. */
const RETURN_TIMEOUT = 10;
/** Milliseconds between two looks in that time. */
const RETURN_POLL = 10;

export class DeadQueueReader {
  private readonly backlog = new Fifo<Delivery>();
  private readonly limits: Limits;
  private readonly window: number;
  /** How many unacked messages its consumers can hold. */
  private capacity = 0;
  /** How many messages have been read, and are not acked. */
  private held = 0;
  private readonly moves = new Set<Promise<unknown>>();
  private targetChecked: Promise<void> | undefined;
  /** Aborts when the messages are no longer this reader's, with the reason. */
  private readonly over = new AbortController();
  /** Ends a wait for the next message. */
  private waiting: AbortController | null = null;

  private constructor(
    private readonly channel: AsyncChannel,
    private readonly options: ParkedOptions,
  ) {
    const { timeout, signal, limit } = options;
    this.limits = { timeout, signal };
    this.window = Number.isFinite(limit)
      ? Math.max(limit, DEFAULT_PARKED_LIMIT)
      : DEFAULT_PARKED_LIMIT;
  }

  static async open(connection: AsyncConnection, options: ParkedOptions): Promise<DeadQueueReader> {
    const { timeout, signal } = options;
    return new DeadQueueReader(await connection.channel({ timeout, signal }), options);
  }

  get signal(): AbortSignal {
    return this.over.signal;
  }

  /** Yields the queue's messages that are parked now. Another queue's are passed over. */
  async *read(): AsyncGenerator<Delivery, void, undefined> {
    const { queue, dead, limit, signal } = this.options;
    const count = await this.count();
    if (count === null) return;
    await this.refuseStream(dead, 'from which no message can be taken');
    for (let left = count; left > 0; left--) {
      if (this.held >= Math.min(limit, this.capacity)) await Promise.allSettled(this.moves);
      if (this.held >= limit) {
        throw new RangeError(
          `The loop has passed over ${this.held} messages of '${dead}', and has ${left} to go. ` +
            "Raise 'limit', or requeue or discard more of them",
        );
      }
      if (this.held >= this.capacity) await this.subscribe().catch(this.explain);
      const delivery = this.backlog.shift() ?? (await this.nextArrival().catch(this.explain));
      signal?.throwIfAborted();
      this.over.signal.throwIfAborted();
      if (delivery === undefined) return;
      this.held++;
      if (!isOfAnotherQueue(queue, delivery[1])) yield delivery;
    }
  }

  /** Fails if the queue that messages go back to is missing, or is a stream. */
  checkTarget(): Promise<void> {
    const harm = 'all of whose readers would get the messages again';
    this.targetChecked ??= this.refuseStream(this.options.queue, harm).catch((error: unknown) => {
      this.targetChecked = undefined;
      throw error;
    });
    return this.targetChecked;
  }

  /** Copies a message to its queue, and acks it once the broker has confirmed the copy. */
  requeue(delivery: Delivery): Promise<void> {
    const { queue } = this.options;
    const move = (async (): Promise<void> => {
      this.over.signal.throwIfAborted();
      await this.checkTarget();
      this.over.signal.throwIfAborted();
      const properties = requeuedProperties(queue, delivery[1]);
      await publishCopy(this.channel, queue, delivery, properties, this.limits);
      this.ack(delivery);
    })()
      .catch(this.explain)
      .finally(() => this.moves.delete(move));
    this.moves.add(move);
    return move;
  }

  ack([{ delivery_tag }]: Delivery): void {
    this.over.signal.throwIfAborted();
    if (!this.channel.basic_ack(delivery_tag)) throw this.takenBack();
    this.held--;
  }

  /** Resolves when the broker has the acks so far. */
  async flush(): Promise<void> {
    const { signal } = this.over;
    if (!signal.aborted)
      await this.channel
        .basic_qos({ prefetch_count: this.window, ...this.limits })
        .catch(this.explain);
    // A close sends the acks itself.
    if (signal.reason !== this.closed) signal.throwIfAborted();
  }

  /** Finishes the moves that have begun, and returns the other messages to the dead queue. */
  async close(): Promise<void> {
    const { channel, over, window } = this;
    const { timeout } = this.limits;
    await Promise.allSettled(this.moves);
    const holdsMessages =
      this.capacity > 0 && !over.signal.aborted && !channel.connection.isShuttingDown;
    over.abort(this.closed);
    if (!holdsMessages) return discard(channel);
    try {
      await this.awaitWindow();
      // A busy quorum queue's channel keeps acks back, and a close would drop them. A cancel waits.
      channel.internals.cancelBeforeClose();
      await channel.basic_qos({ prefetch_count: window, timeout });
      const returning = this.held + this.backlog.length;
      const before = returning > 0 ? await this.counts(channel, { timeout }) : null;
      // From 4.3 a nack spends no delivery. Before, it spends one as a close does, and can reorder.
      if (channel.internals.release >= RABBITMQ_4_3) channel.internals.nackBeforeClose();
      await channel.close({ timeout });
      // The messages are safe by now, so a failure of this wait is none of the loop's.
      if (before !== null) await this.awaitReturn(before, returning).catch(ignore);
    } finally {
      discard(channel);
    }
  }

  /** Waits until no message is on its way. After a cancel, the broker would return it ahead of the rest. */
  private async awaitWindow(): Promise<void> {
    const left = countdown(FILL_TIMEOUT);
    const isFull = (): boolean => this.held + this.backlog.length >= this.capacity;
    while (!isFull() && left() > 0 && (await this.count({ timeout: this.limits.timeout }))) {
      if (!isFull()) await wait(QUIET_TIME, (this.waiting = new AbortController()).signal);
    }
  }

  /**
   * A quorum queue counts returned messages a moment after the close, and until then the next reader
   * would find it empty. If another reader takes them at once, only our consumer's end shows.
   */
  private async awaitReturn(before: Queue.DeclareOk, returning: number): Promise<void> {
    const left = countdown(RETURN_TIMEOUT);
    const channel = await this.channel.connection.channel({ confirm: false, timeout: left() });
    try {
      for (; left() > 0; await wait(RETURN_POLL)) {
        const after = await this.counts(channel, { timeout: left() });
        if (after === null || after.consumer_count < before.consumer_count) break;
        if (after.message_count >= before.message_count + returning) break;
      }
      await channel.close({ timeout: left() });
    } finally {
      discard(channel);
    }
  }

  private readonly closed = new ChannelWrongStateError(
    'The loop over parked messages has ended. Requeue or discard a message inside the loop',
  );

  private async subscribe(): Promise<void> {
    const { channel, options, window } = this;
    const receiver: Receiver = {
      isBusy: false,
      sinks: new Set(),
      holder: {
        needsOrder: false,
        dropped: ignore,
        channelLost: (cause) => this.fail(this.takenBack(cause)),
        cancelledByBroker: () =>
          this.fail(
            new ConsumerCancelled(`The broker cancelled the consumer of '${options.dead}'`),
          ),
      },
    };
    const receive = (delivery: Delivery): void => {
      this.backlog.push(delivery);
      this.waiting?.abort();
      this.waiting = null;
    };
    await channel.forward(receiver, receive, {
      queue: options.dead,
      prefetch: window,
      ...this.limits,
    });
    if (this.capacity === 0)
      channel.start_consuming().then(() => this.fail(this.takenBack()), this.fail);
    this.capacity += window;
  }

  /** Closes the channel, or recovery would deliver the same messages again. */
  private readonly fail = (error: unknown): void => {
    if (this.over.signal.aborted) return;
    queueMicrotask(() => discard(this.channel));
    this.over.abort(error);
  };

  /** A call that the reader's own close has cut short fails with the reason for that close. */
  private readonly explain = (error: unknown): never => {
    if (error instanceof ChannelClosedByClient) this.over.signal.throwIfAborted();
    throw error;
  };

  private takenBack(cause?: Error): AMQPError {
    const text = `The broker has taken back the messages of '${this.options.dead}'`;
    return new ChannelWrongStateError(cause ? `${text}: ${cause.message}` : text, { cause });
  }

  /** Returns nothing if the rest has expired, or another reader has it. */
  private async nextArrival(): Promise<Delivery | undefined> {
    const { timeout, signal } = this.limits;
    const left = countdown(timeout ?? DEFAULT_TIMEOUT);
    const ends = [this.over.signal, ...(signal ? [signal] : [])];
    // Messages that are on their way when the broker first counts none arrive before it answers again.
    for (let emptyRounds = 0; emptyRounds < 3;) {
      await wait(QUIET_TIME, (this.waiting = new AbortController()).signal, ...ends);
      if (this.backlog.length > 0 || ends.some(({ aborted }) => aborted)) break;
      emptyRounds = (await this.count()) ? 0 : emptyRounds + 1;
      if (this.backlog.length > 0) break;
      if (left() === 0)
        throw new CallTimeout(`'${this.options.dead}' has messages, but delivers none`);
    }
    return this.backlog.shift();
  }

  private async count(limits = this.limits): Promise<number | null> {
    return (await this.counts(this.channel, limits))?.message_count ?? null;
  }

  /** Returns `null` for a missing dead queue, which is declared only when a message is parked. */
  private async counts(channel: AsyncChannel, limits: Limits): Promise<Queue.DeclareOk | null> {
    try {
      return await askCounts(channel, this.options.dead, limits);
    } catch (error) {
      if (isMissing(error) && !isTemporary(error)) return null;
      throw error;
    }
  }

  private async refuseStream(queue: string, harm: string): Promise<void> {
    if (await this.channel.is_stream(queue, this.limits)) {
      throw new TypeError(`'${queue}' is a stream, ${harm}`);
    }
  }
}
