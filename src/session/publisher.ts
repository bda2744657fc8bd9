import { PublishNotSent, PublishOutcomeUnknown } from '../base/exceptions.js';
import type { Caller, Waiter } from '../base/waiter.js';
import { writePublishFrames } from '../codec/encode.js';
import { Writer } from '../codec/writer.js';
import type { ChannelCore } from '../protocol/channel-core.js';
import { bodySize, Snapshot, type Publication } from '../protocol/publication.js';
import { UNCONFIRMED_WRITE_LIMIT, WRITE_LIMIT, type Memory } from './memory.js';
import { withDefaults, type ReplyAddresses } from './publish-defaults.js';
import type { Recovery } from './recovery/recovery.js';
import type { Operation, SendingChannel } from './send-queue.js';
import type { Transaction } from './transaction.js';

/** `confirm-on-first-publish` leaves time for a `tx_select` to come first. */
export type PublishMode = 'unconfirmed' | 'confirm-on-first-publish' | 'confirm' | 'transaction';

/** What publishing needs of the session. */
export interface PublisherHost {
  readonly tuning: { readonly frameMax: number };
  readonly memory: Memory;
  readonly replyAddresses: ReplyAddresses;
  readonly recovery: Recovery | null;
}

/** What publishing needs of its channel. */
export interface PublishingChannel extends SendingChannel {
  /** Returns the instance, if it takes a publish now and at most `limit` bytes are unwritten. */
  coreForPublish(limit: number): ChannelCore | null;
}

/** The publishing side of one channel: each message goes out now or later, and has one outcome. */
export class Publisher {
  /** False for a helper whose messages must go out as it gives them. */
  addsDefaults = true;

  constructor(
    private readonly host: PublisherHost,
    private readonly channel: PublishingChannel,
    private readonly transaction: Transaction,
    public mode: PublishMode,
  ) {}

  /** Returns the publication with the promise API's defaults. */
  withDefaults(publication: Publication): Publication {
    if (!this.addsDefaults) return publication;
    const isConfirmed = this.mode === 'confirm' || this.mode === 'confirm-on-first-publish';
    return withDefaults(publication, isConfirmed, this.host.replyAddresses);
  }

  /** Sends a message without confirms if there is nothing to wait for. Returns whether it did. */
  tryUnconfirmed(publication: Publication): boolean {
    if (this.mode !== 'unconfirmed') return false;
    const core = this.coreFor(publication, UNCONFIRMED_WRITE_LIMIT);
    core?.publish(this.onWire(publication), null);
    return core !== null;
  }

  /** Throws for a bad message, and then has changed nothing. Other outcomes go to `caller`. */
  publish(publication: Publication, caller: Caller<undefined>): void {
    const mode = this.mode === 'confirm-on-first-publish' ? this.firstMode(publication) : this.mode;
    const core = this.coreFor(publication, WRITE_LIMIT);
    if (core === null) {
      this.enqueue(Snapshot.of(publication), mode, caller);
      return;
    }
    this.send(core, publication, mode, caller);
    this.mode = mode;
    if (mode === 'transaction') this.transaction.grew(this.transaction.current);
  }

  /** A first publish selects confirm mode, so a bad one must throw before anything is sent. */
  private firstMode(publication: Publication): PublishMode {
    const { exchange, routingKey, properties, body, persistentByDefault } = publication;
    const { frameMax } = this.host.tuning;
    writePublishFrames(
      new Writer(),
      0,
      exchange,
      routingKey,
      false,
      properties,
      bodySize(body),
      frameMax,
      persistentByDefault,
    );
    return 'confirm';
  }

  /** Returns the instance if a message can go out now, without passing an earlier call. */
  private coreFor(publication: Publication, limit: number): ChannelCore | null {
    const core = this.channel.sendQueue.isEmpty ? this.channel.coreForPublish(limit) : null;
    return core === null || this.mustWait(core, publication) ? null : core;
  }

  private mustWait(core: ChannelCore, publication: Publication): boolean {
    return (
      core.holdsBack(publication) || !!this.host.recovery?.holdsPublish(publication, this.channel)
    );
  }

  private enqueue(snapshot: Snapshot, mode: PublishMode, caller: Caller<undefined>): void {
    const { transaction } = this;
    const { queuedBytes, maxQueuedBytes } = this.host.memory;
    const number = transaction.current;
    const isInTransaction = mode === 'transaction';
    const dropped = isInTransaction ? (): void => transaction.missed(number) : undefined;
    if (queuedBytes > 0 && queuedBytes + snapshot.size > maxQueuedBytes) {
      dropped?.();
      caller.reject(
        new PublishNotSent(
          `The message was not sent: ${queuedBytes} bytes are waiting already, and ` +
            `max_buffered_bytes is ${maxQueuedBytes}. Await publishes to slow down.`,
        ),
      );
      return;
    }
    this.mode = mode;
    this.channel.submit({
      caller,
      size: snapshot.size,
      mustWait: (core) => this.mustWait(core, snapshot),
      run: (core) => {
        this.send(core, snapshot, mode, caller);
        if (isInTransaction) transaction.grew(number);
      },
      dropped,
    });
  }

  private send(
    core: ChannelCore,
    publication: Publication,
    mode: PublishMode,
    caller: Caller<undefined>,
  ): void {
    if (mode !== 'confirm') {
      core.publish(this.onWire(publication), null);
      this.host.memory.awaitRoom(core.outbox, caller);
    } else if (this.host.recovery?.policy.republish) {
      const snapshot = Snapshot.of(publication);
      core.publish(this.onWire(snapshot), this.republishing(snapshot, caller));
    } else core.publish(this.onWire(publication), caller);
  }

  /** Returns a waiter that queues the message again if the connection is lost before its confirm. */
  private republishing(snapshot: Snapshot, caller: Caller<undefined>): Waiter<undefined> {
    const { channel } = this;
    const turn = channel.sendQueue.nextTurn();
    return {
      resolve: () => caller.resolve(undefined),
      reject: (error) => {
        const again = error instanceof PublishOutcomeUnknown && channel.mayRepeat(error.cause);
        if (!again || caller.done) {
          caller.reject(error);
          return;
        }
        const operation: Operation = {
          // It has been sent once, so whatever stops it now, its outcome stays unknown.
          caller: { done: false, withdraw: null, reject: () => caller.reject(error) },
          size: snapshot.size,
          mustWait: (core) => this.mustWait(core, snapshot),
          run: (core) => {
            if (!caller.done) this.send(core, snapshot, 'confirm', caller);
          },
        };
        channel.sendQueue.repeat(operation, turn);
      },
    };
  }

  private onWire(publication: Publication): Publication {
    return this.host.recovery?.topology.readdress(publication) ?? publication;
  }
}
