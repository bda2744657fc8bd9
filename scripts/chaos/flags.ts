import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { ROUND } from './schedule.js';

const USAGE = `Usage: npm run chaos -- [options]
  --faults 100        how many faults, at least ${ROUND}
  --messages 500000   how many messages to have confirmed, at least; each fault waits for its share
  --rate 5000         the most messages a second that the two fast consumers take, at least 200
  --pause 0           seconds between faults, at least
  --overlap           goes on while a node is away: quicker, but the time to resume is not judged
  --quick 1           how many times each round has its resets and worker faults, beside its slow ones
  --minutes 0         strikes no more after this long, and reports on the faults so far; 0 for no limit
  --patience 90       seconds after which a wait counts as stuck; the default outlasts the library's timeouts
  --seed 1            chooses the order, place and length of the faults
  --report FILE       also writes the final report to this file
  --build FOLDER      runs the workers on another build's dist/node
  --without-consumer  leaves out pika.Consumer, for a build that lacks it
  --sabotage          runs on a copy of the library that is broken on purpose, and so should fail`;

function parse() {
  const { values } = parseArgs({
    options: {
      faults: { type: 'string', default: '100' },
      messages: { type: 'string', default: '500000' },
      rate: { type: 'string', default: '5000' },
      pause: { type: 'string', default: '0' },
      overlap: { type: 'boolean', default: false },
      quick: { type: 'string', default: '1' },
      minutes: { type: 'string', default: '0' },
      patience: { type: 'string', default: '90' },
      seed: { type: 'string', default: '1' },
      report: { type: 'string' },
      build: {
        type: 'string',
        default: fileURLToPath(new URL('../../dist/node', import.meta.url)),
      },
      'without-consumer': { type: 'boolean', default: false },
      sabotage: { type: 'boolean', default: false },
    },
  });
  const number = (
    name: 'faults' | 'messages' | 'rate' | 'pause' | 'quick' | 'minutes' | 'patience' | 'seed',
    least: number,
  ) => {
    const value = Number(values[name].replace(/[,_](?=\d{3})/g, ''));
    const isValid = name === 'pause' ? Number.isFinite(value) : Number.isSafeInteger(value);
    if (isValid && value >= least) return value;
    const kind = name === 'pause' ? 'number' : 'whole number';
    throw new RangeError(`--${name} takes a ${kind} from ${least} up, not '${values[name]}'`);
  };
  return {
    ...values,
    faults: number('faults', ROUND),
    messages: number('messages', 1),
    rate: number('rate', 200),
    pause: number('pause', 0),
    quick: number('quick', 1),
    minutes: number('minutes', 0),
    patience: number('patience', 1),
    seed: number('seed', 0),
  };
}

/** Ends the process with the usage if the command line is wrong. */
export function readFlags(): ReturnType<typeof parse> {
  try {
    return parse();
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}
