// What the demo shows and the tests check: which examples run together, and what each prints.

export const APIS = ['blocking', 'promise'] as const;
export type Api = (typeof APIS)[number];

export interface Step {
  program: string;
  /** The program's pattern, if it is not the scenario's. */
  pattern?: string;
  args?: string[];
  /** Its whole output. */
  prints: string[];
  /** It keeps running. Its first line says that it is ready, and SIGTERM ends it. */
  serves?: boolean;
  /** It handles SIGTERM, which is sent after this line, and then ends by itself. */
  drainsAfter?: string;
}

export interface Scenario {
  pattern: string;
  summary: string;
  apis?: readonly Api[];
  /** Whether it connects to the broker's TLS port. */
  tls?: boolean;
  /** Started in order, each when the one before has ended or is ready. */
  steps: Step[];
}

const run = (program: string, args: string[], ...prints: string[]): Step => ({
  program,
  args,
  prints,
});

const serve = (program: string, args: string[], awaited: string, ...prints: string[]): Step => ({
  ...run(program, args, `Waiting for ${awaited}. Press Ctrl+C to stop.`, ...prints),
  serves: true,
});

const emit = (key: string, line: string): Step =>
  run('emit-log', [key, line], `Sent ${key}: ${line}`);

const LONG_TASK = 'backup..........';

export const SCENARIOS: Scenario[] = [
  {
    pattern: 'hello-world',
    summary: 'one queue, one message',
    steps: [
      serve('receive', [], 'messages', 'Received Hello World!'),
      run('send', [], 'Sent Hello World!'),
    ],
  },
  {
    pattern: 'work-queue',
    summary: 'two workers share the tasks',
    steps: [
      serve('worker', [], 'tasks', 'Received resize..', 'Done resize..'),
      serve('worker', [], 'tasks', 'Received upload.', 'Done upload.'),
      run('new-task', ['resize..'], 'Sent resize..'),
      run('new-task', ['upload.'], 'Sent upload.'),
    ],
  },
  {
    pattern: 'fanout',
    summary: 'every receiver gets a copy',
    steps: [
      serve('receive-logs', [], 'logs', 'Received deployed'),
      serve('receive-logs', [], 'logs', 'Received deployed'),
      run('emit-log', ['deployed'], 'Sent deployed'),
    ],
  },
  {
    pattern: 'direct',
    summary: 'a receiver gets only the severities that it asked for',
    steps: [
      serve('receive-logs', ['warning', 'error'], 'logs', 'Received error: disk full'),
      emit('info', 'all is well'),
      emit('error', 'disk full'),
    ],
  },
  {
    pattern: 'topic',
    summary: 'a receiver gets only the keys that fit its patterns',
    steps: [
      serve(
        'receive-logs',
        ['disk.#', '*.error'],
        'logs',
        'Received disk.sda.info: mounted',
        'Received login.error: locked out',
      ),
      emit('login.info', 'welcome'),
      emit('disk.sda.info', 'mounted'),
      emit('login.error', 'locked out'),
    ],
  },
  {
    pattern: 'rpc',
    summary: 'request and reply, by hand',
    steps: [
      serve('server', [], 'requests', 'Computing fib(30)'),
      run('client', [], 'Requesting fib(30)', 'Got 832040'),
    ],
  },
  {
    pattern: 'rpc-helper',
    summary: 'request and reply, on the RPC classes',
    steps: [
      serve('server', [], 'requests', 'Computing fib(30)'),
      run('client', [], 'fib(30) is 832040', 'fib(-1) failed: n must be from 0 to 40'),
    ],
  },
  {
    pattern: 'json',
    summary: 'JSON, with credentials and a virtual host',
    steps: [
      serve('consumer', [], 'documents', 'Received Hello World! as application/json'),
      run('producer', [], 'Sent {"data":"Hello World!"}'),
    ],
  },
  {
    pattern: 'headers',
    summary: 'routing by headers',
    steps: [
      run(
        'route',
        [],
        'Sent report-2024.csv',
        'Sent report-2023.pdf',
        'Sent report-2024.pdf',
        'Received report-2024.pdf',
      ),
    ],
  },
  {
    pattern: 'dead-letter',
    summary: 'rejected and expired messages go to another queue',
    steps: [
      run(
        'reject-and-expire',
        [],
        'Dead letter: a garbled order (rejected)',
        'Dead letter: a late order (expired)',
      ),
    ],
  },
  {
    pattern: 'confirms',
    summary: 'the broker answers for each message',
    steps: [
      run(
        'publish',
        [],
        'To invoices: confirmed',
        'To nowhere: returned with NO_ROUTE',
        'A batch of 1000: confirmed',
      ),
    ],
  },
  {
    pattern: 'transactions',
    summary: 'only committed messages arrive',
    steps: [
      run(
        'transfer',
        [],
        'Rolled back',
        'Committed',
        'In the queue: debit 40',
        'In the queue: credit 40',
      ),
    ],
  },
  {
    pattern: 'basic-get',
    summary: 'taking messages without a consumer',
    steps: [run('poll', [], 'Got first, 1 left', 'Got second, 0 left', 'The queue is empty')],
  },
  {
    pattern: 'tls',
    summary: "an encrypted connection that verifies the broker's certificate",
    tls: true,
    steps: [run('connect', [], 'Received Hello over TLS!')],
  },
  {
    pattern: 'quorum-queue',
    summary: 'a replicated queue counts the attempts',
    steps: [
      run(
        'retry',
        [],
        'Attempt 1 at payment 17 failed',
        'Attempt 2 at payment 17 failed',
        'Attempt 3 at payment 17 worked',
      ),
    ],
  },
  {
    pattern: 'stream',
    summary: 'messages can be read again, from any offset',
    steps: [
      run(
        'replay',
        [],
        'Reading from first',
        'Offset 0: ordered',
        'Offset 1: paid',
        'Offset 2: shipped',
        'Reading from 2',
        'Offset 2: shipped',
      ),
    ],
  },
  {
    pattern: 'drain',
    summary: 'SIGTERM comes in the middle of a task, which is still finished',
    apis: ['promise'],
    steps: [
      {
        ...serve(
          'worker',
          [],
          'tasks',
          `Received ${LONG_TASK}`,
          `Done ${LONG_TASK}`,
          'Drained after SIGTERM',
        ),
        drainsAfter: `Received ${LONG_TASK}`,
      },
      { ...run('new-task', [LONG_TASK], `Sent ${LONG_TASK}`), pattern: 'work-queue' },
    ],
  },
  {
    pattern: 'service',
    summary: 'orders come by HTTP, and one is shipped at its second attempt',
    apis: ['promise'],
    steps: [
      {
        ...serve(
          'service',
          [],
          'orders',
          'An order was retried: Error: The warehouse is busy',
          'Shipped 2 of tea at attempt 2',
          'Stopped after SIGTERM',
        ),
        drainsAfter: 'Shipped 2 of tea at attempt 2',
      },
      run('order', ['tea', '2'], 'Health: 200 running', 'Order: 202'),
    ],
  },
];

/** Every scenario, in each API that it has. */
export const RUNS = SCENARIOS.flatMap((scenario) =>
  (scenario.apis ?? APIS).map((api) => ({ scenario, api })),
);

/** A step's file, from the repository's root. */
export function fileOf(scenario: Scenario, api: Api, step: Step): string {
  return `examples/${step.pattern ?? scenario.pattern}/${api}/${step.program}.ts`;
}
