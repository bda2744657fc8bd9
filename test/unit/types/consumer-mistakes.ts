// Compiled, never run: each call has one mistake, which the comment beside it names.
import { z } from 'zod';
import { Consumer, type AsyncConnection } from '../../../src/index.js';

declare const to: AsyncConnection;
const { start } = Consumer;
const schema = z.object({ id: z.string() });
const batch = { size: 1 };

await start(to, 'q', ({ data }) => data.id, { schema, concurency: 1 }); // concurency
await start(to, 'q', ({ data }) => data.id, { schema, retry: { attempt: 1 } }); // attempt
await start(to, 'q', ({ data }) => data.id, { schema, prefetch: '1' }); // string
await start(to, 'q', (all) => all[0]?.data.id, { schema, batch, prefech: 1 }); // prefech
await start(to, 'q', (all) => all[0]?.data.id, { schema, batch: { siz: 1 } }); // siz
await start(to, 'q', (all) => all.length, { batch: { size: 1, wiat: 1 } }); // wiat
