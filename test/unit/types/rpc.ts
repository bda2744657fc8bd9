// Compiled, never run: the data of an RPC request and of its reply.
import { expectTypeOf } from 'vitest';
import { z } from 'zod';
import * as pika from '../../../src/index.js';

declare const connection: pika.AsyncConnection;
declare const blocking: pika.BlockingConnection;
const schema = z.number().transform(String);

const client = new pika.RpcClient(connection);
expectTypeOf((await client.call('q', { json: 1, schema })).data).toBeString();
expectTypeOf((await client.call('q', '', { schema })).data).toBeString();
expectTypeOf((await client.call({ routing_key: 'q', body: '', schema })).data).toBeString();
expectTypeOf((await client.call('q', '')).data).toBeUnknown();
expectTypeOf(new pika.BlockingRpcClient(blocking).call('q', { json: 1, schema }).data).toBeString();
// @ts-expect-error Without a schema, nothing has checked the data.
export const unchecked: pika.RpcReply<string> = await client.call('q', '');

await pika.RpcServer.start(
  connection,
  'q',
  (_, __, { data, signal }) => ({ json: [data.toUpperCase(), signal.aborted] }),
  { schema },
);
new pika.BlockingRpcServer(blocking, 'q', (_, __, { data }) => data.toUpperCase(), { schema });
// @ts-expect-error The blocking API has no signal.
new pika.BlockingRpcServer(blocking, 'q', (_, __, { signal }) => `${signal}`);
declare const typed: pika.RpcHandler<string>;
// @ts-expect-error Without a schema, nothing has checked the data.
await pika.RpcServer.start(connection, 'q', typed);
