/** The values of `common.ts` that belong to no layer. */
import { recognizeInAnyVersion } from './base/copies.js';
import * as exceptions from './base/exceptions.js';
import { KeyboardInterrupt } from './base/keyboard-interrupt.js';
import { VERSION } from './base/version.generated.js';
import { DeliveryMode, ExchangeType } from './codec/enums.js';
import { ExternalCredentials, PlainCredentials, VALID_TYPES } from './parameters/credentials.js';

recognizeInAnyVersion({ ...exceptions, KeyboardInterrupt });

/** The library's version. */
export const __version__: string = VERSION;

/** pika's `pika.credentials` module. */
export const credentials = { PlainCredentials, ExternalCredentials, VALID_TYPES };

/** pika's `pika.exchange_type` module. */
export const exchange_type = { ExchangeType };

/** pika's `pika.delivery_mode` module. */
export const delivery_mode = { DeliveryMode };
