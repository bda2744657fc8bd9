// The queues, and what each message makes its handler do.

export const QUEUES = {
  /** The bulk of the traffic, for a consumer of each API with a prefetch of 100. */
  events: { 'x-queue-type': 'quorum' },
  /** For a worker on default settings. Only the delivery limit gets rid of a poison message. */
  jobs: {
    'x-queue-type': 'quorum',
    'x-delivery-limit': 5,
    'x-dead-letter-exchange': '',
    'x-dead-letter-routing-key': 'jobs.dead',
    'x-dead-letter-strategy': 'at-least-once',
    'x-overflow': 'reject-publish',
  },
  /** For two instances of `pika.Consumer`, which retries and parks by itself. */
  orders: { 'x-queue-type': 'quorum' },
  /** It lives on the first node alone, and is out of reach while that is down. */
  tasks: { 'x-queue-type': 'classic' },
};
export type QueueName = keyof typeof QUEUES;

export const deadQueueOf = (queue: QueueName): string => `${queue}.dead`;

export const declarationOf = (queue: QueueName) => ({
  queue,
  durable: true,
  arguments: QUEUES[queue],
});

/** An unused classic queue on one node. While that is down, its replay holds up a naive recovery. */
export const idleQueueOn = (node: number) => ({ ...declarationOf('tasks'), queue: `idle.${node}` });

export const bodyOf = (publisher: string, number: number): string => `${publisher}#${number}`;

export function parseBody(body: string): { publisher: string; number: number } {
  const [, publisher = '', digits] = /^(.+)#(\d+)$/.exec(body) ?? [];
  return { publisher, number: Number(digits) };
}

export type Behaviour = 'succeeds' | 'throws once' | 'throws' | 'kills';

/** The publishers of `jobs` and `orders` are named after their queues. */
export function behaviourOf(body: string): Behaviour {
  const { publisher, number } = parseBody(body);
  // These three restart a process several times each, so they are rare. The first come early.
  if (publisher === 'jobs' && number % 800 === 40) return 'throws';
  if (publisher === 'jobs' && number % 800 === 440) return 'kills';
  if (publisher !== 'orders') return 'succeeds';
  if (number % 2000 === 100) return 'kills';
  if (number % 50 === 7) return 'throws';
  return number % 10 === 3 ? 'throws once' : 'succeeds';
}

export const isPoison = (body: string): boolean => ['throws', 'kills'].includes(behaviourOf(body));
