import { PublishBatchError } from '../base/exceptions.js';
import type { Failure } from '../base/waiter.js';
import { Call, publishOutcome } from '../client/adapter.js';
import type { Publication } from '../protocol/publication.js';
import type { SessionChannel } from '../session/channel.js';
import type { BlockingAdapter } from './blocking-adapter.js';

class BatchedCall extends Call<undefined> {
  constructor(
    adapter: BlockingAdapter,
    private readonly batch: ConfirmBatch,
    readonly index: number,
  ) {
    super(adapter.session, 'basic_publish', publishOutcome);
  }

  /** Whether it still waits to be sent. */
  get isHeld(): boolean {
    return !this.done && this.withdraw !== null;
  }

  protected succeed(): void {
    this.batch.pending.delete(this);
  }

  protected fail(error: unknown): void {
    this.batch.pending.delete(this);
    this.batch.failures.push({ index: this.index, error: error as Error });
  }
}

/** Publishes that do not wait for their confirms one by one. */
export class ConfirmBatch {
  readonly pending = new Set<BatchedCall>();
  readonly failures: PublishBatchError['failures'] = [];
  private count = 0;

  constructor(
    private readonly adapter: BlockingAdapter,
    private readonly channel: SessionChannel,
    /** Seconds that any one wait may take. */
    private readonly timeout: number,
  ) {}

  /** Returns once the message has been sent, or has failed. */
  publish(publication: Publication, ownTimeout: number | null): void {
    const timeout = ownTimeout ?? this.timeout;
    const call = new BatchedCall(this.adapter, this, this.count);
    this.channel.publisher.publish(publication, call);
    this.count++;
    if (!call.done) this.pending.add(call);
    if (call.isHeld) this.adapter.await(call, () => !call.isHeld, timeout);
    if (!this.adapter.send(timeout)) call.giveUp(call.timedOut(timeout));
  }

  /** Waits for every outcome. `thrown` is what cut the batch short, if anything did. */
  finish(thrown: Failure | null): void {
    const { pending, failures, timeout } = this;
    const [first] = pending;
    if (first !== undefined) {
      const giveUp = (reason: unknown): void => [...pending].forEach((call) => call.giveUp(reason));
      this.adapter.await(
        { giveUp, timedOut: (seconds) => first.timedOut(seconds) },
        () => pending.size === 0,
        timeout,
      );
    }
    if (thrown !== null) {
      if (failures.length === 0) throw thrown.error;
      failures.push({ index: this.count, error: thrown.error as Error });
    }
    failures.sort((a, b) => a.index - b.index);
    if (failures[0] === undefined) return;
    const { index, error } = failures[0];
    const cut = thrown === null ? '' : `, and the batch stopped at number ${this.count}`;
    const count = failures.length - (thrown === null ? 0 : 1);
    throw new PublishBatchError(
      failures,
      `${count} of ${this.count} publishes failed${cut}. The first was number ${index}: ${error.message}`,
    );
  }
}
