/**
 * What kind of queue a consumer reads. Streams and single active consumers keep an order that the
 * client must keep too. The kind follows from how the queue was declared or consumed. A header can
 * only raise the question, since any publisher can set one; then the broker answers it.
 */
import type { Caller } from '../base/waiter.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import { PRECONDITION_FAILED, Queue, type Basic } from '../codec/spec.js';
import type { Reply } from '../protocol/channel-core.js';
import { hasCode, isTemporary } from '../protocol/refusals.js';
import { CLOSE, type Script, type ScriptRunner } from './scratch-channel.js';
import type { SendingChannel } from './send-queue.js';
import { consumeFrom, STREAM_OFFSET, streamOffset, valueOf } from './stream-position.js';

export type QueueType = 'stream' | 'quorum' | 'classic';

/** A queue's type, or the broker's refusal to say, or `null` if the connection was lost first. */
type Answer = QueueType | Error | null;

/** What asking needs of the session. */
export interface QueueTypesHost extends ScriptRunner {
  /** Returns the name that a queue has on the broker now. Recovery renames server-named ones. */
  currentName(queue: string): string;
}

/** What this connection knows of queues from declaring them, and its questions about the others. */
export class QueueTypes {
  readonly streams = new Set<string>();
  readonly quorum = new Set<string>();
  readonly singleActive = new Set<string>();
  readonly autoDelete = new Set<string>();
  /** Named queues that are exclusive or expire. */
  private readonly shortLived = new Set<string>();
  private readonly questions = new Set<(answer: Answer) => void>();

  constructor(private readonly host: QueueTypesHost) {}

  /** Notes a request that the broker has carried out. */
  record(request: AMQPMethod, reply: Reply): void {
    const declares = request instanceof Queue.Declare && !request.passive;
    if (!declares && !(request instanceof Queue.Delete)) return;
    const { queue } = declares ? (reply as Queue.DeclareOk) : request;
    const table = declares ? request.arguments : null;
    const { streams, quorum, singleActive, autoDelete, shortLived } = this;
    for (const names of [streams, quorum, singleActive, autoDelete, shortLived])
      names.delete(queue);
    if (declares && request.auto_delete) autoDelete.add(queue);
    else if (declares && request.queue !== '') {
      if (request.exclusive || valueOf(table, 'x-expires') !== undefined) shortLived.add(queue);
    }
    if (valueOf(table, 'x-queue-type') === 'stream') this.streams.add(queue);
    if (valueOf(table, 'x-queue-type') === 'quorum') this.quorum.add(queue);
    if (valueOf(table, 'x-single-active-consumer') === true) this.singleActive.add(queue);
  }

  /** Whether this connection has declared `queue` so that the broker deletes it after use. */
  isTemporary(queue: string): boolean {
    return this.autoDelete.has(queue) || this.shortLived.has(queue);
  }

  /** Whether `consume` is known to read a stream. */
  readsStream(consume: Pick<Basic.Consume, 'queue' | 'arguments'>): boolean {
    return (
      valueOf(consume.arguments, STREAM_OFFSET) !== undefined || this.streams.has(consume.queue)
    );
  }

  /** Asks the broker for a queue's type. The broker logs an error unless it is a stream. */
  ask(queue: string, answered: (answer: Answer) => void): void {
    const { host, questions } = this;
    questions.add(answered);
    function* script(): Script<Answer> {
      try {
        return yield* askType(host.currentName(queue));
      } catch (error) {
        return error as Error;
      }
    }
    host.run(script, (answer) => questions.delete(answered) && answered(answer));
  }

  /** The user's question. It waits in `channel`'s turn, and through an outage. */
  isStream(
    queue: string,
    channel: SendingChannel & { advance(): void },
    caller: Caller<boolean>,
  ): void {
    let answer: Answer | 'asking' = this.streams.has(queue) ? 'stream' : null;
    const mustWait = (): boolean => {
      if (answer !== null) return answer === 'asking';
      answer = 'asking';
      this.ask(queue, (given) => {
        answer = given;
        if (given !== null) channel.advance();
      });
      return true;
    };
    const run = (): void =>
      typeof answer === 'string'
        ? caller.resolve(answer === 'stream')
        : caller.reject(answer as Error);
    channel.submit({ caller, size: 0, mustWait, run });
  }

  connectionLost(): void {
    const questions = [...this.questions];
    this.questions.clear();
    for (const answered of questions) answered(null);
  }
}

/** What one consumer knows about its queue, and what follows from that. */
export class QueueKind {
  /** Whether the queue is known to deliver to one consumer at a time, in order. */
  isSingleActive = false;
  /** It is `undecided` if a message has raised the question, and the broker would not answer it. */
  private type: 'unknown' | 'asking' | 'undecided' | 'stream' | 'other' = 'unknown';
  private readonly waiters: (() => void)[] = [];

  get isStream(): boolean {
    return this.type === 'stream';
  }

  /** Whether nothing has shown yet if the queue is a stream. A first message always ends that. */
  get isUnknown(): boolean {
    return this.type === 'unknown';
  }

  /** Whether the consumer's messages wait for the broker's answer. */
  get isAsking(): boolean {
    return this.type === 'asking';
  }

  /** Whether a nack is sure to bring a message back. A stream never sends one again. */
  get mayRequeue(): boolean {
    return this.type !== 'stream' && this.type !== 'undecided';
  }

  /** Whether the broker keeps an order, or may, so that no message must pass another. */
  get keepsOrder(): boolean {
    return this.isSingleActive || !this.mayRequeue;
  }

  /** Learns what it can from how the queue was declared and is consumed. */
  subscribing(consume: Basic.Consume, types: QueueTypes): void {
    this.isSingleActive = types.singleActive.has(consume.queue);
    if (types.readsStream(consume)) this.type = 'stream';
  }

  /**
   * Learns from a message. A stream puts an offset in every one, so only a message with an offset
   * raises the question. Returns whether this one has.
   */
  received(consume: Basic.Consume, properties: BasicProperties, types: QueueTypes): boolean {
    if (this.type === 'other' || this.type === 'asking') return false;
    if (consume.no_ack || streamOffset(properties) === null) this.type = 'other';
    if (this.type !== 'unknown') return false;
    this.type = 'asking';
    types.ask(consume.queue, (answer) => {
      if (typeof answer === 'string') this.conclude(answer === 'stream' ? 'stream' : 'other');
      else this.conclude(answer === null ? 'unknown' : 'undecided');
    });
    return true;
  }

  /** Asks as a step of another script. It throws the refusal that a consume would get. */
  *ask(queue: string): Script {
    const isStream = (yield* askType(queue)) === 'stream';
    if (this.type === 'unknown') this.type = isStream ? 'stream' : 'other';
  }

  /** Runs `action` now, or when the question that is under way is over. */
  afterAsking(action: () => void): void {
    if (this.isAsking) this.waiters.push(action);
    else action();
  }

  /** The channel's next instance may get the answer that this one did not. */
  channelLost(): void {
    if (this.type === 'undecided') this.type = 'unknown';
  }

  /** The channel has ended, so no answer matters any more. */
  abandon(): void {
    this.conclude('unknown');
  }

  private conclude(type: QueueKind['type']): void {
    this.type = type;
    for (const action of this.waiters.splice(0)) action();
  }
}

/**
 * Asks by a consume that only a stream accepts. It takes no message from any other queue. Throws any
 * other refusal.
 */
export function* askType(queue: string): Script<QueueType> {
  try {
    yield* consumeFrom(queue, 'next', 1);
  } catch (error) {
    if (!hasCode(error, PRECONDITION_FAILED) || isTemporary(error)) throw error;
    return error.reply_text.endsWith('rabbit_quorum_queue') ? 'quorum' : 'classic';
  }
  yield CLOSE;
  return 'stream';
}
