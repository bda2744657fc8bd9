type State =
  | { readonly kind: 'idle' }
  /** `over` resolves when every drain that has begun is over, however it ended. */
  | { readonly kind: 'running' | 'ended a loop'; readonly over: Promise<unknown> };

/** The drains of one connection and of its channels, as a close has to know of them. */
export class DrainState {
  private state: State = { kind: 'idle' };

  /** Resolves when the drains that have begun are over. */
  get over(): Promise<unknown> {
    return this.state.kind === 'idle' ? Promise.resolve() : this.state.over;
  }

  /** The code after a loop is mostly a close, which must not cut short the drain that ended the loop. */
  get holdsClose(): boolean {
    return this.state.kind === 'ended a loop';
  }

  /** Returns the function to call when this drain is over. */
  begin(): () => void {
    let end!: () => void;
    const over = Promise.all([this.over, new Promise<void>((done) => (end = done))]).then(() => {
      if (this.over === over) this.state = { kind: 'idle' };
    });
    this.state = { kind: this.holdsClose ? 'ended a loop' : 'running', over };
    return end;
  }

  loopEnded(): void {
    if (this.state.kind === 'running') this.state = { kind: 'ended a loop', over: this.state.over };
  }
}
