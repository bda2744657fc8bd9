// The bookkeeping of a hand-written RPC client, with the guarantees of pika-ts's: unique ids, a
// timeout that expires the request too, and failure when no queue takes it.
import { randomUUID } from 'node:crypto';
import type { Client } from '../job.js';

export const REPLY_TO = 'amq.rabbitmq.reply-to';
export const EXPIRATION = '30000';

/** What a server makes of a request's body. */
export type Answer = (request: Uint8Array) => Buffer;

const parse = (body: Uint8Array): unknown =>
  JSON.parse(Buffer.from(body.buffer, body.byteOffset, body.length).toString());
const write = (value: unknown) => Buffer.from(JSON.stringify(value));

/** Returns a client's two RPC methods, given its way to start a server and call it. */
export function rpcMethods(
  start: (queue: string, answer: Answer) => Promise<(body: Buffer) => Promise<Uint8Array>>,
): Pick<Client, 'rpc' | 'rpcJson'> {
  return {
    rpc: (queue) => start(queue, (request) => request as Buffer),
    async rpcJson(queue) {
      const call = await start(queue, (request) => write(parse(request)));
      return async (order) => parse(await call(write(order)));
    },
  };
}

export class PendingCalls {
  private readonly prefix = randomUUID().slice(0, 16);
  private count = 0;
  private readonly calls = new Map<unknown, (outcome: Uint8Array | Error) => void>();

  call(send: (id: string) => void) {
    return new Promise<Uint8Array>((resolve, reject) => {
      const id = this.prefix + (this.count++).toString(36);
      const timer = setTimeout(() => this.settle(id, new Error('Timed out')), Number(EXPIRATION));
      this.calls.set(id, (outcome) => {
        clearTimeout(timer);
        this.calls.delete(id);
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      });
      send(id);
    });
  }

  settle(id: unknown, outcome: Uint8Array | Error) {
    this.calls.get(id)?.(outcome);
  }
}
