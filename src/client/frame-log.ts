import type { Buffer } from 'node:buffer';
import { ProtocolSyntaxError } from '../base/exceptions.js';
import { FrameDecoder } from '../codec/decoder.js';
import { PROTOCOL_HEADER } from '../codec/encode.js';
import type { AMQPMethod } from '../codec/method.js';

/** Fields that hold a password or a token, or, in the client's properties, may. */
const SECRET_FIELDS = new Set(['response', 'new_secret', 'challenge', 'client_properties']);

/**
 * Returns a function that logs the frames in one direction of a link. It decodes them afresh, so the
 * core pays nothing for the log. Bodies and property values are left out.
 */
export function tapFrames(prefix: string, log: (line: string) => void): (chunk: Buffer) => void {
  const decoder = new FrameDecoder({
    method: (channel, method) => log(`${prefix} ch${channel} ${describe(method)}`),
    header(channel, bodySize, properties) {
      const set = Object.entries(properties).filter(([, value]) => value !== null);
      const names = set.map(([name]) => name).join(',');
      log(`${prefix} ch${channel} Header body_size=${bodySize} properties=[${names}]`);
    },
    body: (channel, _chunk, start, end) => log(`${prefix} ch${channel} Body ${end - start} bytes`),
    heartbeat: () => log(`${prefix} Heartbeat`),
  });
  return (chunk) => {
    try {
      if (chunk.equals(PROTOCOL_HEADER)) log(`${prefix} AMQP 0-9-1`);
      else decoder.push(chunk);
    } catch (error) {
      if (!(error instanceof ProtocolSyntaxError)) throw error;
      decoder.stop();
      log(`${prefix} ${error.message}`);
    }
  };
}

function describe(method: AMQPMethod): string {
  const fields = Object.entries(method).map(([name, value]) => {
    const json = JSON.stringify(value, (_, item: unknown) =>
      typeof item === 'bigint' ? String(item) : item,
    );
    return `${name}=${SECRET_FIELDS.has(name) ? '<hidden>' : json}`;
  });
  return [method.NAME, ...fields].join(' ');
}
