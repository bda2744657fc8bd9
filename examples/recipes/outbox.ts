import type * as pika from 'pika-ts';

/** A client or a pool of node-postgres, or anything like them. */
export interface Database {
  query(sql: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

export const CREATE_OUTBOX = `CREATE TABLE outbox (
  position bigserial PRIMARY KEY,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  queue text NOT NULL,
  body text NOT NULL
)`;

/** Call it inside the transaction that makes the change. A rollback then takes back both. */
export async function addToOutbox(transaction: Database, queue: string, data: unknown) {
  const body = JSON.stringify(data);
  await transaction.query('INSERT INTO outbox (queue, body) VALUES ($1, $2)', [queue, body]);
}

/** Sends what has been committed, oldest first. If it throws, the next call goes on from there. */
export async function relayOutbox(database: Database, channel: pika.AsyncChannel) {
  for (;;) {
    const { rows } = await database.query('SELECT * FROM outbox ORDER BY position LIMIT 100');
    if (rows.length === 0) return;
    for (const row of rows as Record<'position' | 'id' | 'queue' | 'body', string>[]) {
      const properties = { message_id: row.id, content_type: 'application/json' };
      // This resolves once the queue has the message. Only then may the row go.
      await channel.basic_publish('', row.queue, row.body, { properties });
      await database.query('DELETE FROM outbox WHERE position = $1', [row.position]);
    }
  }
}
