import { NOBODY, type Waiter } from '../base/waiter.js';
import { Connection } from '../codec/spec.js';
import type { ConnectionCore } from '../protocol/connection-core.js';
import { isFailedRequest, isLoginRefusal } from '../protocol/refusals.js';
import type { Login } from '../protocol/settings.js';
import { backOff, type RecoveryPolicy } from './recovery/retry.js';

/** A connection that lasted fewer milliseconds than this did not really come back. */
const STABLE_AFTER = 1000;
const MAX_UNSTABLE_ROUND = 3;
/** The broker can take a minute to close a connection over a request, so such a one needs longer. */
const STABLE_AFTER_FAILED_REQUEST = 120_000;
/** Shares of a token's lifetime: when it is renewed, and how often after a renewal has failed. */
const RENEW_AT = 0.6;
const RETRY_RENEWAL_EVERY = 0.1;

/** How connections are tried for. Times are in milliseconds. */
export interface DialPlan {
  readonly hostCount: number;
  /** For the first connection: the passes over the hosts, and the pause between two of them. */
  readonly attempts: number;
  readonly retryDelay: number;
  /** For later connections, and for a first one that is made in the background. */
  readonly policy: RecoveryPolicy;
}

/** What the dialer needs of the world outside the session. */
export interface DialHost {
  now(): number;
  random(): number;
  fetchLogin(host: number, waiter: Waiter<Login>): void;
  /** Opens a link to a host, at an IP address that is not in `avoid`, and reports to `core`. */
  dial(host: number, avoid: readonly string[], core: ConnectionCore, opened: () => void): void;
  /** Returns the IP address that the link has reached, and how many the host has besides. */
  peer(): { address: string; others: number } | null;
}

/** What to do after an attempt has failed. */
export interface NextAttempt {
  /** Milliseconds until the next attempt, or `null` to give up. */
  readonly pause: number | null;
  /** The error that says most about the host. */
  readonly error: Error;
}

/** Makes the attempts to connect: chooses the host and the pause, logs in, and keeps a token fresh. */
export class Dialer {
  /** The current attempt, or the connection that it has become. */
  core: ConnectionCore | null = null;
  private host = 0;
  /** The current host's IP addresses that answered and then failed, with the first such error. */
  private failedAddresses: { readonly avoid: string[]; readonly error: Error } | null = null;
  private failures = 0;
  /** Since when logins are being refused, and the latest refusal of this pass over the hosts. */
  private refusal: { readonly since: number; error: Error | null } | null = null;
  private unstableRounds = 0;
  private connectedAt = 0;
  private login: Login | null = null;
  private tokenExpiresAt = Infinity;

  constructor(
    private readonly plan: DialPlan,
    private readonly outside: DialHost,
    private readonly newCore: (host: number) => ConnectionCore,
    /** Runs `run` later, unless the connection is lost first. */
    private readonly after: (delay: number, run: () => void) => void,
  ) {}

  get isTokenExpired(): boolean {
    return this.outside.now() >= this.tokenExpiresAt;
  }

  attempt(): void {
    const { host, outside } = this;
    const core = (this.core = this.newCore(host));
    outside.fetchLogin(host, {
      resolve: (login) => {
        if (this.core !== core) return;
        this.login = login;
        outside.dial(host, this.failedAddresses?.avoid ?? [], core, () => core.start(login));
      },
      reject: (error) => core.teardown(error),
    });
  }

  /** The broker has accepted the login. */
  loggedIn(core: ConnectionCore): void {
    this.refusal = null;
    this.useToken(core, this.login?.token ?? null);
    this.login = null;
  }

  /** The connection is up and restored. */
  succeeded(): void {
    this.connectedAt = this.outside.now();
    this.failures = 0;
  }

  /** A working connection was lost. Returns the pause before the first attempt. */
  lost(error: Error): number {
    const age = this.outside.now() - this.connectedAt;
    // The program, or `republish`, is likely to send the same request again.
    if (isFailedRequest(error) && age < STABLE_AFTER_FAILED_REQUEST) this.unstableRounds++;
    else if (age >= STABLE_AFTER) this.unstableRounds = 0;
    else this.unstableRounds = Math.min(this.unstableRounds + 1, MAX_UNSTABLE_ROUND);
    this.nextHost();
    return backOff(this.plan.policy, this.unstableRounds, this.outside.random()) / 2;
  }

  /** An attempt has failed, and its link is still there. `persists` means as recovery does. */
  failed(thrown: Error, persists: boolean): NextAttempt {
    const { hostCount, attempts, retryDelay, policy } = this.plan;
    const now = this.outside.now();
    const peer = this.outside.peer();
    // An address that answered says more than one that could not be reached.
    const error = peer === null ? (this.failedAddresses?.error ?? thrown) : thrown;
    if (isLoginRefusal(error)) this.refusal = { since: this.refusal?.since ?? now, error };
    if (peer !== null && peer.others > 0) {
      this.failedAddresses = {
        avoid: [...(this.failedAddresses?.avoid ?? []), peer.address],
        error,
      };
      return { pause: 0, error };
    }
    this.nextHost();
    const passes = ++this.failures / hostCount;
    if (!Number.isInteger(passes)) return { pause: 0, error };
    if (!persists) return { pause: passes >= attempts ? null : retryDelay, error };

    const { refusal } = this;
    // The broker refuses a good login too while its authentication back end is out of reach.
    if (refusal?.error && now - refusal.since >= policy.outageTimeout) {
      return { pause: null, error: refusal.error };
    }
    if (refusal !== null) refusal.error = null;
    return { pause: backOff(policy, passes, this.outside.random()), error };
  }

  private nextHost(): void {
    this.host = (this.host + 1) % this.plan.hostCount;
    this.failedAddresses = null;
  }

  private useToken(core: ConnectionCore, token: Login['token']): void {
    this.tokenExpiresAt = this.outside.now() + (token?.lifetime ?? Infinity);
    if (token === null) return;
    const { lifetime } = token;
    const retry = (): void => {
      if (this.core === core) this.after(lifetime * RETRY_RENEWAL_EVERY, renew);
    };
    const resolve = ({ token: fresh }: Login): void => {
      if (this.core !== core || fresh === null) return;
      try {
        core.updateSecret(new Connection.UpdateSecret(fresh.secret, 'Renewal'), NOBODY);
        this.useToken(core, fresh);
      } catch {
        retry();
      }
    };
    const renew = (): void => this.outside.fetchLogin(this.host, { resolve, reject: retry });
    this.after(lifetime * RENEW_AT, renew);
  }
}
