/**
 * AMQP 0-9-1 frames to bytes and back, with no connection: for proxies, test peers and tools.
 *
 * ```ts
 * import { FrameReader, frame, spec } from 'pika-ts/codec';
 *
 * const bytes = new frame.Method(1, new spec.Basic.Ack(7)).marshal();
 * for (const decoded of new FrameReader().push(bytes)) console.log(decoded);
 * ```
 * @module pika-ts/codec
 */
export {
  BodyTooLongError,
  InvalidFieldTypeException,
  InvalidFrameError,
  ProtocolSyntaxError,
  ShortStringTooLong,
  UnsupportedAMQPFieldException,
} from '../base/exceptions.js';
export { Decimal } from './decimal.js';
export { FrameDecoder, type FrameHandler } from './decoder.js';
export { DeliveryMode, ExchangeType } from './enums.js';
export { field } from './field.js';
export { FrameReader } from './frame-reader.js';
export * as frame from './frame.js';
export { MAX_BODY_SIZE, MAX_FRAME_SIZE, MAX_TABLE_DEPTH } from './limits.js';
export { AMQPMethod } from './method.js';
export { BasicProperties, type PropertiesInput, type PropertiesKeywords } from './properties.js';
export type * from './table-types.js';
export * as spec from './spec.js';
export { decodeTable, encodeTable, TypedField, type FieldTable, type FieldValue } from './table.js';
