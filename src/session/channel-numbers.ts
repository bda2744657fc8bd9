import { InvalidChannelNumber, NoFreeChannels } from '../base/exceptions.js';

/** What the current connection says about numbers. */
export interface NumberUse {
  channelMax(): number;
  /** Whether the broker has a channel open on it. */
  isOpen(number: number): boolean;
  /** Whether frames of a channel that the broker has closed may still come on it. */
  expectsLateFrames(number: number): boolean;
}

/** The numbers that the user's channels hold. They keep them through an outage. */
export class ChannelNumbers {
  private readonly held = new Set<number>();
  /** No number below this one is free. */
  private lowest = 1;

  constructor(private readonly use: NumberUse) {}

  /** Takes `wanted`, or for `null` the lowest free number. */
  claim(wanted: number | null): number {
    const max = this.use.channelMax();
    if (wanted !== null && !this.isFree(wanted)) {
      throw new InvalidChannelNumber(`Channel number ${wanted} is in use, or above ${max}`);
    }
    const number = wanted ?? this.lowestFree();
    if (number === null) throw new NoFreeChannels(`All ${max} channels are in use (channel_max)`);
    this.held.add(number);
    return number;
  }

  /** Returns `number` if its holder can open it now, or else claims another in its place. */
  renew(number: number): number {
    if (this.canOpen(number)) return number;
    this.release(number);
    return this.claim(null);
  }

  release(number: number): void {
    this.held.delete(number);
    this.lowest = Math.min(this.lowest, number);
  }

  /** Returns a number for a scratch channel. If none is free, it borrows one that is not open. */
  spare(): number | null {
    return this.lowestFree() ?? [...this.held].find((held) => this.canOpen(held)) ?? null;
  }

  private lowestFree(): number | null {
    while (this.held.has(this.lowest)) this.lowest++;
    let lastResort: number | null = null;
    for (let number = this.lowest; number <= this.use.channelMax(); number++) {
      if (!this.isFree(number)) continue;
      if (!this.use.expectsLateFrames(number)) return number;
      lastResort ??= number;
    }
    return lastResort;
  }

  private isFree(number: number): boolean {
    return !this.held.has(number) && this.canOpen(number);
  }

  private canOpen(number: number): boolean {
    return number <= this.use.channelMax() && !this.use.isOpen(number);
  }
}
