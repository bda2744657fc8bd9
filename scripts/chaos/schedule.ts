import { createHash } from 'node:crypto';

export const NODE_COUNT = 3;

const RESETS = ['reset', 'reset', 'reset', 'reset', 'reset', 'reset burst'] as const;
/** Each takes a node away, so none strikes before the one before it is over. */
const NODE_FAULTS = ['kill node', 'lost majority', 'maintenance'] as const;
const OUTAGES = ['black hole', 'black hole', 'alarm', ...NODE_FAULTS] as const;
const BROKER_FAULTS = [...RESETS, ...OUTAGES];
const WORKER_FAULTS = ['kill worker', 'drain', 'channel error', 'pause'] as const;
const QUICK_FAULTS = [...RESETS, ...WORKER_FAULTS, ...WORKER_FAULTS];
const SLOW_FAULTS = [...OUTAGES, 'pause burst'] as const;

/** Each round of faults is these, shuffled. */
const MIX = [...QUICK_FAULTS, ...SLOW_FAULTS];
export const ROUND = MIX.length;

export interface Fault {
  kind: (typeof MIX)[number];
  /** From 0 to 1: which of the workers that it can hit. */
  worker: number;
  /** The node that it hits. Resets hit all, and a lost majority all the others. */
  node: number;
  /** From 0 to 1: how long it lasts, within the range of its kind. */
  length: number;
  /** From 0 to 1: how far into a burst of publishes it strikes. */
  moment: number;
}

export type BrokerFault = Fault & { kind: (typeof BROKER_FAULTS)[number] };

export const hitsBroker = (fault: Fault): fault is BrokerFault =>
  BROKER_FAULTS.some((kind) => kind === fault.kind);

export const takesNodeAway = (fault: Fault): boolean =>
  NODE_FAULTS.some((kind) => kind === fault.kind);

/** The same seed gives the same faults. A round has the quick faults `quick` times. */
export function schedule(seed: number, count: number, quick = 1): Fault[] {
  let draws = 0;
  const random = (): number =>
    createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const faults: Fault[] = [];
  while (faults.length < count) {
    const left = [...MIX, ...Array.from({ length: quick - 1 }, () => QUICK_FAULTS).flat()];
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
