// What a seed decides before its run starts: the broker, the queue, the workers and the messages.
import type { FieldTable } from '../../../../src/codec/index.js';
import { pick, type Rng } from '../../../support/fuzz/index.js';
import type { ModelBroker } from '../model-broker.js';

export const QUEUE = 'work';
export const DEAD_QUEUE = 'work.dead';
export const RESULTS = 'results';
/** Milliseconds. A `slow` message takes longer, and no wait of the library's does. */
export const ACK_TIMEOUT = 100_000;

/** What a handler does with a message. */
export type Behaviour =
  | 'succeeds'
  /** It publishes a result, and waits for the confirm. */
  | 'publishes'
  /** The first attempt outlasts the ack timeout. */
  | 'slow'
  /** Every attempt does. */
  | 'always slow'
  | 'throws once'
  | 'throws'
  | 'kills';

export const isPoison = (behaviour: Behaviour) =>
  ['throws', 'kills', 'always slow'].includes(behaviour);

export interface Scenario {
  version: ModelBroker['version'];
  queue: 'quorum' | 'classic' | 'single active' | 'exclusive' | 'stream';
  queueArguments: FieldTable;
  style: 'loop' | 'callback' | 'on_error' | 'Consumer';
  workerCount: number;
  concurrency: number;
  /** Set with `basic_qos`, or `null` for the library's default. */
  prefetch: number | null;
  behaviours: Behaviour[];
  /** How many consumers share each worker's connection. */
  consumerCount: number;
  hasTimers: boolean;
  /** Whether a `Consumer` is paused now and then, or a loop calls `next()` again when it is slow. */
  isRestless: boolean;
  /** What the broker's operator has set, or has let happen. */
  operator?: 'expires' | 'no spare channel' | 'one spare channel' | 'no majority';
  /** For a `Consumer` whose counts are under test: its keys, and how often it is paused or restarted. */
  counting?: { keys: number | null; pauses: number; restarts: number };
  /** Whether the workers use the queue without declaring it, and so do not know its arguments. */
  isUndeclared?: boolean;
}

export function chooseScenario(rng: Rng): Scenario {
  const version = pick(['3.10.8', '4.2.5', '4.3.5'] as const, rng);
  const others = ['classic', 'single active', 'exclusive', 'stream'] as const;
  const queue = rng(2) === 0 ? 'quorum' : pick(others, rng);
  const style = pick(['loop', 'callback', 'on_error', 'Consumer'] as const, rng);
  const isShared = queue === 'quorum' || queue === 'classic';

  const unusual: Behaviour[] = ['publishes', 'publishes', 'throws once'];
  if (rng(4) === 0) unusual.push('slow');
  // Without Consumer, only a delivery limit gets rid of poison.
  if (queue === 'quorum' || style === 'Consumer') unusual.push('throws');
  if (queue === 'quorum') unusual.push('kills');
  const behaviours = Array.from({ length: 10 + rng(30) }, () =>
    rng(5) === 0 ? pick(unusual, rng) : 'succeeds',
  );

  const deadLettering = {
    'x-dead-letter-exchange': '',
    'x-dead-letter-routing-key': DEAD_QUEUE,
    'x-delivery-limit': pick([3, 5], rng),
  };
  const queueArguments = {
    // Consumer must do without a dead-letter exchange, under RabbitMQ 4's own limit too.
    quorum: { 'x-queue-type': 'quorum', ...(style !== 'Consumer' && deadLettering) },
    classic: {},
    'single active': { 'x-single-active-consumer': true },
    exclusive: {},
    stream: { 'x-queue-type': 'stream' },
  }[queue];

  return {
    version,
    queue,
    queueArguments,
    style,
    workerCount: queue === 'exclusive' || queue === 'stream' ? 1 : 1 + rng(2),
    concurrency: isShared && style !== 'loop' ? pick([1, 1, 3], rng) : 1,
    prefetch: queue === 'single active' && rng(2) === 0 ? 5 : null,
    behaviours,
    // A suspect runs alone only within its own consumer.
    consumerCount: isShared && !behaviours.includes('kills') ? 1 + rng(2) : 1,
    hasTimers: rng(2) === 0,
    isRestless: rng(2) === 0,
  };
}

/** A `Consumer` that holds many messages, of which a few keep coming back. */
export function chooseCountingScenario(rng: Rng): Scenario {
  const version = pick(['3.10.8', '4.2.5', '4.3.5'] as const, rng);
  const queue = pick(['classic', 'quorum', 'quorum'] as const, rng);
  const keys = rng(2) === 0 ? 3 : null;
  const habit = pick(['poison', 'poison', 'poison', 'pauses', 'restarts'] as const, rng);
  const behaviours = Array.from({ length: 20 + rng(20) }, (): Behaviour => 'succeeds');
  // Nothing counts a crash on a classic queue that must stay in order.
  const poison: Behaviour[] = queue === 'classic' && keys ? [] : ['kills', 'kills'];
  for (const behaviour of [...poison, 'always slow', 'throws'] as const) {
    if (habit === 'poison' && rng(3) > 0) behaviours[rng(behaviours.length)] = behaviour;
  }
  const pauses = habit === 'pauses' ? 30 : rng(3);
  return {
    version,
    queue,
    queueArguments: queue === 'quorum' ? { 'x-queue-type': 'quorum' } : {},
    style: 'Consumer',
    workerCount: keys || habit !== 'poison' ? 1 : 1 + rng(2),
    concurrency: pick([1, 3], rng),
    prefetch: pick([null, 15, 15], rng),
    behaviours,
    consumerCount: 1,
    hasTimers: false,
    isRestless: true,
    counting: { keys, pauses, restarts: habit === 'restarts' ? 20 : 0 },
    isUndeclared: rng(2) === 0,
  };
}

/** `Consumer`s of which most messages fail. */
export function chooseOperatedScenario(
  rng: Rng,
  operator: NonNullable<Scenario['operator']>,
): Scenario {
  const queue = pick(['classic', 'quorum'] as const, rng);
  const behaviours = Array.from({ length: 20 + rng(20) }, (): Behaviour =>
    rng(4) === 0 ? 'succeeds' : 'throws once',
  );
  // Its later delays would outlast the policy.
  if (operator !== 'expires') behaviours[rng(behaviours.length)] = 'throws';
  return {
    version: pick(['3.10.8', '4.2.5', '4.3.5'] as const, rng),
    queue,
    queueArguments: queue === 'quorum' ? { 'x-queue-type': 'quorum' } : {},
    style: 'Consumer',
    workerCount: 1 + rng(2),
    concurrency: pick([1, 3], rng),
    prefetch: null,
    behaviours,
    consumerCount: 1 + rng(2),
    hasTimers: false,
    isRestless: false,
    operator,
  };
}
