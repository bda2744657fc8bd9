import type { Buffer } from 'node:buffer';
import type { BasicProperties } from './basic-properties.js';
import type { Basic } from './generated/methods.js';

/** A `mandatory` message that reached no queue, as the broker sent it back. */
export class ReturnedMessage {
  constructor(
    /** Why it came back, with its exchange and routing key. */
    readonly method: Basic.Return,
    /** Its properties. */
    readonly properties: BasicProperties,
    /** Its body. */
    readonly body: Buffer,
  ) {}
}

declare module '../base/exceptions.js' {
  interface UnroutableError {
    /** The message that the broker sent back. Logging the error does not show it. */
    readonly messages: ReturnedMessage[];
  }
  interface NackError {
    /** The message, if the broker also sent it back; otherwise empty. Logging does not show it. */
    readonly messages: ReturnedMessage[];
  }
}
