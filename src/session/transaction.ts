import {
  AMQPConnectionError,
  PublishOutcomeUnknown,
  TransactionAborted,
} from '../base/exceptions.js';
import type { Waiter } from '../base/waiter.js';
import { Tx } from '../codec/spec.js';
import type { ChannelCore, Reply } from '../protocol/channel-core.js';
import { isRecoverable } from '../protocol/refusals.js';

/** Why a transaction lost some of its work. */
interface Cut {
  readonly cause: Error | undefined;
}

/**
 * Makes sure that a transaction which lost some of its work never commits the rest. Transactions
 * are numbered in the order of the user's calls, since several can be in the send queue at once.
 * One whose commit is withdrawn becomes part of the next.
 */
export class Transaction {
  /** Whether the user has called `tx_select`. */
  isOn = false;
  /** The transaction that the user's next call belongs to. */
  current = 0;
  /** The transactions of which the broker holds some work. */
  private readonly begun = new Set<number>();
  private readonly cuts = new Map<number, Cut>();
  private lastLoss: Error | undefined;

  /** The user has called for a commit or a rollback. Returns the transaction that it ends. */
  end(): number {
    return this.current++;
  }

  /** A publish or a settlement has gone to the broker. */
  grew(number: number): void {
    this.begun.add(number);
  }

  /** A publish or a settlement that the user meant to be part of it will never get there. */
  missed(number = this.current): void {
    if (this.isOn && !this.cuts.has(number)) this.cuts.set(number, { cause: this.lastLoss });
  }

  /** The channel is gone, and the broker has rolled back. */
  interrupted(error: Error): void {
    this.lastLoss = error;
    this.loseWork();
  }

  rollBack(number: number, core: ChannelCore, waiter: Waiter<Reply>): void {
    this.forgetThrough(number);
    this.loseWork();
    core.request(new Tx.Rollback(), waiter);
  }

  commit(number: number, core: ChannelCore, waiter: Waiter<Reply>): void {
    const cut = this.forgetThrough(number);
    if (cut === null) {
      core.request(new Tx.Commit(), {
        resolve: (reply) => waiter.resolve(reply),
        reject: (cause) => {
          const message = `The transaction may or may not be committed: ${cause.message}`;
          const isLoss = cause instanceof AMQPConnectionError && isRecoverable(cause);
          waiter.reject(isLoss ? new PublishOutcomeUnknown(message, { cause }) : cause);
        },
      });
      return;
    }
    const abort = (): void => {
      const message = 'Part of the transaction was lost, so none of it took effect. Do it again.';
      waiter.reject(new TransactionAborted(message, cut));
    };
    this.rollBack(number, core, { resolve: abort, reject: abort });
  }

  private loseWork(): void {
    for (const number of this.begun) this.missed(number);
    this.begun.clear();
  }

  /** Forgets the transactions up to `last`. Returns what cut any of them short. */
  private forgetThrough(last: number): Cut | null {
    let first: Cut | null = null;
    for (const number of this.begun) if (number <= last) this.begun.delete(number);
    for (const [number, cut] of this.cuts) {
      if (number > last) continue;
      first ??= cut;
      this.cuts.delete(number);
    }
    return first;
  }
}
