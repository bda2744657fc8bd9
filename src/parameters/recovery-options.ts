import { flag, positiveSeconds, seconds, wrongType } from '../base/checks.js';
import { isPlainObject, unknownNameMessage, type Check } from '../base/keywords.js';

/** How a lost connection is recovered. */
export interface RecoveryOptions {
  /** Whether to send again what was unconfirmed at the loss, which may duplicate it. Default `false`. */
  republish?: boolean;
  /** Seconds of the first pause between attempts to reconnect. Default 0.05. */
  initial_delay?: number;
  /** Seconds that the pause between attempts grows to. Default 5. */
  max_delay?: number;
  /** Seconds that a blocking call waits for a recovery. Default 60. */
  outage_timeout?: number;
}

/** What applies where {@link RecoveryOptions} says nothing. */
export const DEFAULT_RECOVERY: Readonly<Required<RecoveryOptions>> = {
  republish: false,
  initial_delay: 0.05,
  max_delay: 5,
  outage_timeout: 60,
};

const CHECKS = new Map<string, Check<unknown>>([
  ['republish', flag],
  ['initial_delay', positiveSeconds],
  ['max_delay', positiveSeconds],
  ['outage_timeout', seconds],
]);

/** Checks the `recovery` parameter, and returns a copy. */
export function recoverySetting(value: unknown, name: string): boolean | RecoveryOptions {
  if (typeof value === 'boolean') return value;
  if (!isPlainObject(value)) throw wrongType(name, 'a boolean or recovery options', value);
  const options: Record<string, unknown> = {};
  for (const [option, given] of Object.entries(value)) {
    const check = CHECKS.get(option);
    if (check === undefined)
      throw new TypeError(unknownNameMessage(name, option, [...CHECKS.keys()]));
    if (given !== undefined) options[option] = check(given, `${name}.${option}`);
  }
  return options;
}
