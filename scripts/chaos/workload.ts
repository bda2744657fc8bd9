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
  /** The same, for a `pika.Consumer`. The broker counts no redelivery here. */
  invoices: { 'x-queue-type': 'classic' },
  /** For a `pika.Consumer` with `order_by`, which holds many messages when it is paused. */
  payments: { 'x-queue-type': 'quorum' },
};
export type QueueName = keyof typeof QUEUES;

export const usesConsumer = (queue: QueueName): boolean =>
  ['orders', 'invoices', 'payments'].includes(queue);

export const isClassic = (queue: QueueName): boolean => QUEUES[queue]['x-queue-type'] === 'classic';

/** Milliseconds, for `orders`. */
export const ACK_TIMEOUT = 2000;

/** Before 4.3, the broker looks for overdue acks only once a minute. */
export const hasShortAckTimeout = (version: string): boolean =>
  version.localeCompare('4.3', 'en', { numeric: true }) >= 0;

/** The operator's policies, by pattern. */
export const policiesFor = (version: string): Record<string, object> => ({
  // It must outlast an outage, in which no client can renew a queue.
  '\\.retry\\.': { expires: 60_000 },
  ...(hasShortAckTimeout(version) && { '^orders$': { 'consumer-timeout': ACK_TIMEOUT } }),
});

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

/** The key within which a message must keep its order, if it must. */
export function keyOf(body: string): number | null {
  const { publisher, number } = parseBody(body);
  return publisher === 'payments' ? number % 3 : null;
}

export type Behaviour = 'succeeds' | 'throws once' | 'throws' | 'kills' | 'times out';

/**
 * By publisher, which is named after its queue: one message in `every` behaves so, from `first` on.
 * Those that restart a process or hold up a queue several times each are rare, but come early.
 */
const UNUSUAL: Record<string, [Behaviour, every: number, first: number][]> = {
  jobs: [
    ['throws', 800, 40],
    ['kills', 800, 440],
  ],
  orders: [
    ['kills', 2000, 100],
    ['times out', 500, 30],
    ['throws', 50, 7],
    ['throws once', 5, 3],
  ],
  invoices: [
    ['kills', 2000, 100],
    ['throws', 50, 7],
    ['throws once', 5, 3],
  ],
  payments: [
    ['throws', 500, 7],
    ['throws once', 50, 3],
  ],
};

export function behaviourOf(body: string): Behaviour {
  const { publisher, number } = parseBody(body);
  const rule = UNUSUAL[publisher]?.find(([, every, first]) => number % every === first);
  return rule?.[0] ?? 'succeeds';
}

export const isPoison = (body: string): boolean =>
  ['throws', 'kills', 'times out'].includes(behaviourOf(body));
