import * as pika from 'pika-ts';

/** Where one reader keeps its place, such as a row in your database. */
export interface OffsetStore {
  load(): Promise<number | null>;
  save(offset: number): Promise<void>;
}

/** Reads a stream in order, from the message after the last one that was handled. */
export async function resumeStream(
  connection: pika.AsyncConnection,
  stream: string,
  store: OffsetStore,
  handle: (message: pika.ConsumerMessage) => unknown,
) {
  async function handleAndSave(message: pika.ConsumerMessage) {
    await handle(message);
    await store.save(Number(message.properties.headers?.['x-stream-offset']));
  }

  const last = await store.load();
  return pika.Consumer.start(connection, stream, handleAndSave, {
    declare: false, // A missing stream is an error. Otherwise this would make an ordinary queue.
    arguments: { 'x-stream-offset': last === null ? 'first' : last + 1 },
  });
}
