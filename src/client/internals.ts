import { NOBODY } from '../base/waiter.js';
import { Basic } from '../codec/spec.js';
import type { SessionChannel } from '../session/channel.js';
import type { QueueType } from '../session/queue-types.js';
import type { Session } from '../session/session.js';

/** What `Consumer` and RPC may do with a channel of either API, beyond its public methods. */
export class ChannelInternals {
  constructor(
    private readonly session: Session,
    private readonly channel: SessionChannel,
    private readonly adapter: { send(): void; warn(code: string, message: string): void },
  ) {}

  /** Whether calls wait for a connection. */
  get isDown(): boolean {
    return this.session.isDown;
  }

  /** RabbitMQ's version, as 403 for 4.3. It is 0 for any other broker. */
  get release(): number {
    return this.session.tuning.release;
  }

  /** How many messages a close would return, with those that have yet to be handed over. */
  get unsettledCount(): number {
    return this.channel.core?.acks.covered(0, new Set())?.length ?? 0;
  }

  /** How many of the acks that a drain holds back cannot be sent as one. */
  get heldSingleAcks(): number {
    return this.channel.core?.acks.reservedSingly ?? 0;
  }

  /** Sends the held acks now, and not with the close. */
  releaseAcks(): void {
    this.channel.deliveries.releaseForClose();
    this.adapter.send();
  }

  /** Keeps a delivery's ack back until the consumer ends, so that no message comes in its place. */
  holdAck(tag: number): void {
    this.channel.deliveries.hold([tag]);
  }

  warn(code: string, message: string): void {
    this.adapter.warn(code, message);
  }

  /** Tells the watchers of a delivery that the broker has taken it back. */
  takeBack(tag: number): void {
    this.channel.deliveries.takeBack(tag);
  }

  /** Whether the broker has taken back a delivery that has not been settled. */
  isTakenBack(tag: number): boolean {
    return this.channel.deliveries.isTakenBack(tag);
  }

  /** Cancels the channel's only consumer, and then nacks all that is unsettled, oldest first. */
  cancelAndReturn(window: number): Promise<void> {
    return new Promise((resolve) => {
      this.channel.consumers.cancelAndReturn(window, () => resolve());
      this.adapter.send();
    });
  }

  /** Asks the broker for a queue's type, which it logs as an error. Gives `null` if it does not say. */
  askType(queue: string): Promise<QueueType | null> {
    return new Promise((resolve) => {
      if (this.isDown || !this.session.isOpen) return resolve(null);
      this.session.queueTypes.ask(queue, (type) => resolve(typeof type === 'string' ? type : null));
      this.adapter.send();
    });
  }

  /** Whether this connection has declared `queue` as a quorum queue, or with a single active consumer. */
  hasDeclared(queue: string, as: 'quorum' | 'singleActive'): boolean {
    return this.session.queueTypes[as].has(queue);
  }

  /** Whether the connection is up, and the broker delivers to a consumer of the channel. */
  get isConsuming(): boolean {
    return !this.isDown && this.channel.consumers.all.some(({ state }) => state.kind === 'active');
  }

  /** Cancels the consumers at the broker and, unlike `basic_cancel`, returns no delivery. */
  cancelBeforeClose(): void {
    for (const { subscription } of this.channel.consumers.all) {
      subscription?.core.request(new Basic.Cancel(subscription.tag, false), NOBODY);
    }
  }

  /** Returns every delivery with one nack, which a quorum queue takes whole even if a close follows. */
  nackBeforeClose(): void {
    this.channel.core?.acks.nackAll();
  }

  /** Exempts the channel from the check for lost publishes at exit: its callers learn of them otherwise. */
  skipExitCheck(): void {
    this.channel.reportsLostPublishes = false;
  }

  /** Keeps the broker's close of the channel out of events and stats: a refusal is just an answer. */
  expectRefusal(): void {
    this.channel.expectsRefusal = true;
  }

  /** Makes the channel's messages neither persistent nor mandatory unless their calls say so. */
  skipPublishDefaults(): void {
    this.channel.publisher.addsDefaults = false;
  }

  /** Whether this connection has declared `queue` as exclusive, auto-delete or expiring. */
  isTemporary(queue: string): boolean {
    return this.session.queueTypes.isTemporary(queue);
  }

  /** Whether this connection has declared `queue` as auto-delete. */
  isAutoDelete(queue: string): boolean {
    return this.session.queueTypes.autoDelete.has(queue);
  }

  /** Whether a consumer is known, without asking the broker, to read a stream. */
  readsStream(consume: Pick<Basic.Consume, 'queue' | 'arguments'>): boolean {
    return this.session.queueTypes.readsStream(consume);
  }
}
