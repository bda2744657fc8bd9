import { Basic, Channel } from '../codec/spec.js';
import type { AMQPMethod } from '../codec/method.js';
import { ContentAssembler } from './content.js';

/** Milliseconds for which a number is not chosen again while frames may still come on it. */
const QUARANTINE = 10_000;
/** How many consumer tags of earlier channels are remembered for one number. */
const MAX_OLD_TAGS = 1024;

/**
 * Drops what a channel still sends after the broker has closed it. RabbitMQ writes `channel.close`
 * from another process than the channel's deliveries, so those can follow it, even after the
 * number has been opened again.
 */
export class LateFrames {
  /** Takes the header and the body of a late message. */
  readonly content = new ContentAssembler({ assembled: () => undefined });
  /** The tags of the closed channels' consumers. A new consumer on this number avoids them. */
  readonly consumerTags = new Set<string>();
  /** Until when a new channel should prefer another number. A late answer has no tag to go by. */
  avoidUntil = 0;

  /** Notes a close. `awaitsAnswers` says whether a confirm or a reply may be on its way. */
  channelClosed(consumerTags: Iterable<string>, awaitsAnswers: boolean, now: number): void {
    if (this.consumerTags.size > MAX_OLD_TAGS) this.consumerTags.clear();
    for (const tag of consumerTags) this.consumerTags.add(tag);
    if (awaitsAnswers) this.avoidUntil = now + QUARANTINE;
  }

  /** Returns whether `method` was late, and so is dropped. `successor` now has the number. */
  drops(method: AMQPMethod, successor: { readonly isOpening: boolean } | undefined): boolean {
    const isForConsumer = method instanceof Basic.Deliver || method instanceof Basic.Cancel;
    const isLate =
      successor === undefined ||
      (successor.isOpening
        ? !(method instanceof Channel.OpenOk || method instanceof Channel.Close)
        : isForConsumer && this.consumerTags.has(method.consumer_tag));
    const hasContent =
      method instanceof Basic.Deliver ||
      method instanceof Basic.Return ||
      method instanceof Basic.GetOk;
    if (isLate && hasContent) this.content.begin(method);
    return isLate;
  }
}
