import { createHash } from 'node:crypto';

export const NODE_COUNT = 3;

const BROKER_FAULTS = [
  'reset',
  'reset',
  'reset',
  'reset',
  'reset',
  'reset burst',
  'black hole',
  'black hole',
  'alarm',
  'kill node',
] as const;

const WORKER_FAULTS = ['kill worker', 'drain', 'channel error'] as const;

/** Each round of faults is these, shuffled. */
const MIX = [...BROKER_FAULTS, ...WORKER_FAULTS, ...WORKER_FAULTS];
export const ROUND = MIX.length;

export interface Fault {
  kind: (typeof MIX)[number];
  /** From 0 to 1: which of the workers that it can hit. */
  worker: number;
  /** The node that it hits. Resets hit all. */
  node: number;
  /** From 0 to 1: how long it lasts, within the range of its kind. */
  length: number;
  /** From 0 to 1: how far into a burst of publishes it strikes. */
  moment: number;
}

export type BrokerFault = Fault & { kind: (typeof BROKER_FAULTS)[number] };

export const hitsBroker = (fault: Fault): fault is BrokerFault =>
  BROKER_FAULTS.some((kind) => kind === fault.kind);

/** The same seed gives the same faults. */
export function schedule(seed: number, count: number): Fault[] {
  let draws = 0;
  const random = (): number =>
    createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const faults: Fault[] = [];
  while (faults.length < count) {
    const left = [...MIX];
    while (left.length > 0) {
      const [kind] = left.splice(Math.floor(random() * left.length), 1);
      faults.push({
        kind: kind!,
        node: Math.floor(random() * NODE_COUNT),
        worker: random(),
        length: random(),
        moment: random(),
      });
    }
  }
  return faults.slice(0, count);
}
