/** What code built on the two APIs needs from the layers below them, from where each is defined. */
export { ownCopy } from '../codec/bytes.js';
export { ACCESS_REFUSED, PRECONDITION_FAILED } from '../codec/generated/constants.js';
export { DIRECT_REPLY_TO } from '../protocol/publication.js';
export { hasCode, isMissing, isRecoverable, isTemporary } from '../protocol/refusals.js';
export type { Delivery } from '../session/consumer.js';
