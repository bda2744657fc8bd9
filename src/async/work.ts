import { Conditions } from '../base/conditions.js';
import { ignore } from '../base/waiter.js';
import type { SessionChannel } from '../session/channel.js';
import type { SessionConsumer } from '../session/consumer.js';

/** A consumer that is subscribed, or is still busy. */
export interface Member {
  readonly channel: SessionChannel;
  readonly consumer: SessionConsumer;
  /** Whether a message of it is being handled, or waits in this process for its batch or retry. */
  readonly isBusy: boolean;
  readonly isLoop: boolean;
  readonly stopsOnDrain: boolean;
}

/** The loops of all connections that have not ended. */
const loops = new Set<Member>();

/**
 * What the user's code is doing on one connection. A timer waits only for the handlers that are
 * running. A drain waits for the consumers that are busy, which includes messages that only wait.
 */
export class Work {
  /** Whether a loop's body is running, on any connection: it may well publish on another. */
  static get isInLoopBody(): boolean {
    return [...loops].some(({ isBusy }) => isBusy);
  }

  /** How many handlers are running. The bodies of loops and the consumers of replies do not count. */
  handlers = 0;
  /** Called when the last of them has ended. */
  onNoHandlers: () => void = ignore;
  /** Checked when a consumer that was stopped or has ended finishes something, or a channel ends. */
  readonly changes = new Conditions();
  private readonly members = new Map<SessionChannel, Set<Member>>();
  /** While handlers are held back, what to do afterwards. */
  private held: Set<() => void> | null = null;

  /** Whether handlers must not start, because a timer is running or due. */
  get isHolding(): boolean {
    return this.held !== null;
  }

  /** Whether anything is waiting for the end of a hold. */
  get isAnyHeld(): boolean {
    return this.held !== null && this.held.size > 0;
  }

  begin(): void {
    this.handlers++;
  }

  end(): void {
    if (--this.handlers === 0) this.onNoHandlers();
  }

  hold(): void {
    this.held ??= new Set();
  }

  endHold(): void {
    const { held } = this;
    this.held = null;
    for (const action of held ?? []) action();
  }

  /** Runs `action` as soon as handlers may start. */
  afterHold(action: () => void): void {
    if (this.held === null) action();
    else this.held.add(action);
  }

  /** Returns the members on a channel, or with `null` on all. */
  membersOf(channel: SessionChannel | null): Member[] {
    if (channel !== null) return [...(this.members.get(channel) ?? [])];
    return [...this.members.values()].flatMap((members) => [...members]);
  }

  add(member: Member): void {
    const { channel } = member;
    if (member.isLoop) loops.add(member);
    this.members.set(channel, (this.members.get(channel) ?? new Set<Member>()).add(member));
  }

  /** A member has ended, or has finished something since it was stopped. */
  changed(member: Member): void {
    const members = this.members.get(member.channel);
    const hasEnded = member.consumer.state.kind === 'ended';
    if (hasEnded) loops.delete(member);
    if (hasEnded && !member.isBusy) members?.delete(member);
    if (members?.size === 0) this.members.delete(member.channel);
    this.changes.check();
  }
}
