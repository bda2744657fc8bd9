import type { Basic } from '../codec/spec.js';
import type { SessionChannel } from '../session/channel.js';
import type { Session } from '../session/session.js';

/** What `Consumer` and RPC may do with a channel of either API, beyond its public methods. */
export class ChannelInternals {
  constructor(
    private readonly session: Session,
    private readonly channel: SessionChannel,
  ) {}

  /** Whether calls wait for a connection. */
  get isDown(): boolean {
    return this.session.isDown;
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

  /** Whether this connection has declared `queue` as auto-delete. */
  isAutoDelete(queue: string): boolean {
    return this.session.queueTypes.autoDelete.has(queue);
  }

  /** Whether a consumer is known, without asking the broker, to read a stream. */
  readsStream(consume: Pick<Basic.Consume, 'queue' | 'arguments'>): boolean {
    return this.session.queueTypes.readsStream(consume);
  }
}
