// Compiled, never run: what a Consumer's handler is given.
import * as v from 'valibot';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';
import * as pika from '../../../src/index.js';

declare const connection: pika.AsyncConnection;
const { start } = pika.Consumer;
const zod = z.object({ id: z.number().transform(String) });
const valibot = v.object({ id: v.pipe(v.number(), v.transform(String)) });

await start(connection, 'q', (message) => expectTypeOf(message.data).toBeUnknown());
await start(connection, 'q', ({ data }) => expectTypeOf(data).toEqualTypeOf<{ id: string }>(), {
  schema: zod,
});
await start(connection, 'q', ({ data }) => expectTypeOf(data).toEqualTypeOf<{ id: string }>(), {
  order_by: ({ data }) => data.id,
  schema: valibot,
  on_error: (_, { data }) => expectTypeOf(data).toBeUnknown(),
});
await start(
  connection,
  'q',
  (messages) => expectTypeOf(messages).toEqualTypeOf<pika.ConsumerMessage<{ id: string }>[]>(),
  { schema: zod, batch: { size: 10, wait: 1 }, order_by: (message) => message.data.id },
);
await start(connection, 'q', (messages) => messages.map(({ body }) => body.length), {
  batch: { size: 10 },
});

declare const one: (message: pika.ConsumerMessage<{ id: string }>) => void;
await start(connection, 'q', one, { schema: valibot });
// @ts-expect-error Without a schema, nothing has checked the data.
await start(connection, 'q', one);
// @ts-expect-error A batch is an array.
await start(connection, 'q', one, { schema: zod, batch: { size: 10 } });
// @ts-expect-error The schema's output is another type.
await start(connection, 'q', one, { schema: z.number() });
// @ts-expect-error An object is no key.
await start(connection, 'q', one, { schema: zod, order_by: ({ data }) => data });

const decode = async ({ body }: pika.ConsumerMessage) => ({ id: `${body}` });
await start(connection, 'q', ({ data }) => expectTypeOf(data).toEqualTypeOf<{ id: string }>(), {
  decode,
  order_by: ({ data }) => data.id,
});
await start(connection, 'q', (messages) => expectTypeOf(messages[0]!.data).toBeNumber(), {
  decode: ({ body }: pika.ConsumerMessage) => body.length,
  batch: { size: 10 },
});
await start(connection, 'q', one, { decode });
await start(connection, 'q', one, { decode: ({ body }) => body.length, schema: zod });
// @ts-expect-error The schema has the last word.
await start(connection, 'q', one, { decode, schema: z.number() });
// @ts-expect-error It may be a message or an array.
await start(connection, 'q', (got) => got.length, { batch: Date.now() ? { size: 1 } : undefined });
