import * as pika from 'pika-ts';

/** Starts at most `perSecond` handlers a second, evenly spaced. Retries count too. */
export function consumeAtRate(
  connection: pika.AsyncConnection,
  queue: string,
  perSecond: number,
  handle: (message: pika.ConsumerMessage) => unknown,
) {
  const gap = () => new Promise<void>((resolve) => setTimeout(resolve, 1000 / perSecond));
  let nextTurn = Promise.resolve();

  async function handleInTurn(message: pika.ConsumerMessage) {
    const turn = nextTurn;
    nextTurn = turn.then(gap);
    await turn;
    await handle(message);
  }

  // It holds one second's messages. The others stay in the broker.
  const concurrency = Math.ceil(perSecond);
  return pika.Consumer.start(connection, queue, handleInTurn, { concurrency });
}
