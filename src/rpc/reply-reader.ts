/** How both clients read a reply. */
import { Buffer } from 'node:buffer';
import { isThenable } from '../base/checks.js';
import { DoNotRetry, RpcInvalidReply, RpcRemoteError } from '../base/exceptions.js';
import type { BasicProperties } from '../codec/properties.js';
import { readBody } from '../service/body.js';
import { withChecked, type StandardSchema } from '../service/schema.js';
import { CODE_HEADER, ERROR_HEADER } from './replies.js';

/** The answer to an RPC call. */
export interface RpcReply<Data = unknown> {
  /** What the handler returned. */
  body: Buffer;
  /** The reply's properties, with the call's `correlation_id`. */
  properties: BasicProperties;
  /**
   * The output of the call's schema. Without one, the body is parsed as JSON on first use, which
   * throws `RpcInvalidReply` if that fails.
   */
  readonly data: Data;
}

/** `data` is not enumerable, so a reply that is not JSON can be copied, and a handler can return any reply. */
function withData(reply: object, data: PropertyDescriptor): RpcReply {
  return Object.defineProperty(reply, 'data', data) as RpcReply;
}

const PARSED_ON_FIRST_USE = {
  configurable: true,
  get(this: RpcReply): unknown {
    try {
      const value = readBody(this.properties, this.body);
      if (!Object.isFrozen(this)) withData(this, { value });
      return value;
    } catch (error) {
      invalid(error);
    }
  },
};

/** Returns a reply, or a promise of it if the schema is async. Throws the error that it carries. */
export function readReply(
  properties: BasicProperties,
  body: Buffer,
  schema: StandardSchema | null,
): RpcReply | Promise<RpcReply> {
  throwIfFailed(properties);
  const reply = { body, properties };
  if (schema === null) return withData(reply, PARSED_ON_FIRST_USE);
  try {
    const data = readBody(properties, body);
    const checked = withChecked(schema, data, ({ value }) => withData(reply, { value }));
    return isThenable(checked) ? checked.catch(invalid) : checked;
  } catch (error) {
    invalid(error);
  }
}

function throwIfFailed({ headers }: BasicProperties): void {
  const text = headers?.[ERROR_HEADER] ?? false;
  if (text === false) return;
  const isText = typeof text === 'string' || text instanceof Uint8Array;
  const error = new RpcRemoteError(isText ? Buffer.from(text).toString() : 'The handler failed');
  const code = headers?.[CODE_HEADER];
  if (typeof code === 'string' || typeof code === 'number') error.code = code;
  throw error;
}

/** If a `Consumer`'s handler made the call, `DoNotRetry` would park its message for the reply's fault. */
function invalid(error: unknown): never {
  if (!(error instanceof DoNotRetry)) throw error;
  throw new RpcInvalidReply(`The RPC reply is invalid. ${error.message}`);
}
