/** Milliseconds for which RabbitMQ waits for a quorum queue's counts. Then it answers with 0. */
const COUNT_TIMEOUT = 250;
/** On a slow link every answer takes that long, so the asking must end. */
const MOST_TRIES = 10;

/** Whether to ask again for a count in `queue.declare-ok`, whose answer took `elapsed` milliseconds. */
export function isDoubtful(count: number, elapsed: number, tries: number): boolean {
  return count === 0 && elapsed >= COUNT_TIMEOUT && tries < MOST_TRIES;
}
