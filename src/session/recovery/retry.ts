import { doubled } from '../../base/back-off.js';
import { NoFreeChannels } from '../../base/exceptions.js';
import { ACCESS_REFUSED } from '../../codec/spec.js';
import { hasCode, isLocked, isTemporary } from '../../protocol/refusals.js';
import type { ScriptRunner } from '../scratch-channel.js';

/** How a lost connection is brought back. Times are in milliseconds. */
export interface RecoveryPolicy {
  /** Whether publishes that a loss left unconfirmed are sent again. */
  readonly republish: boolean;
  readonly initialDelay: number;
  readonly maxDelay: number;
  /** How long a refused login is tried again. */
  readonly outageTimeout: number;
  /** About how long it takes to find that a request is stalled. */
  readonly stallTimeout: number;
}

/** Returns a delay that doubles with each round, with jitter so that clients do not act in step. */
export function backOff(policy: RecoveryPolicy, round: number, random: number): number {
  return (doubled(policy.initialDelay, policy.maxDelay, round) * (1 + random)) / 2;
}

/** What recovery needs of the session. */
export interface RecoveryHost extends ScriptRunner {
  /** The heartbeat timeout in seconds, or 0. */
  readonly heartbeat: number;
  /** Whether the token that the connection logged in with has run out. */
  readonly isTokenExpired: boolean;
  now(): number;
  random(): number;
  /** Runs `run` later, unless the connection is lost first. */
  after(delay: number, run: () => void): void;
  /** A try has failed, and another will follow. */
  retrying(error: Error, isFirst: boolean): void;
  /** Something cannot be declared again. The consumers of `queue` would get nothing, so they end. */
  gaveUp(error: Error, queue: string | null): void;
  /** Calls that were held back may be able to go now. */
  advanceChannels(): void;
}

/** The tries for one thing that the broker refuses for now. */
export class Retries {
  private readonly since: number;
  private round = 0;
  private hasFailed = false;

  constructor(
    private readonly host: RecoveryHost,
    private readonly policy: RecoveryPolicy,
  ) {
    this.since = host.now();
  }

  /** Milliseconds since the first try. */
  get elapsed(): number {
    return this.host.now() - this.since;
  }

  /** Whether the broker may still have our old connection. It takes three timeouts to miss one. */
  get mayHaveOldConnection(): boolean {
    return this.elapsed < ((this.host.heartbeat || 60) * 3 + 10) * 1000;
  }

  /** Whether a later try may work without the program or an operator doing anything. */
  mayHeal(error: Error): boolean {
    if (isLocked(error)) return this.mayHaveOldConnection;
    if (hasCode(error, ACCESS_REFUSED) && this.host.isTokenExpired) return true;
    return isTemporary(error) || error instanceof NoFreeChannels;
  }

  /** Reports `error`, if there is one, and runs `again` after a pause that grows each time. */
  schedule(error: Error | null, again: () => void): void {
    const { host } = this;
    if (error !== null) host.retrying(error, !this.hasFailed);
    this.hasFailed ||= error !== null;
    host.after(backOff(this.policy, this.round++, host.random()), again);
  }
}
