import { Socket } from 'node:net';
import type { Target } from './control.js';

/** One client's connection through the proxy, and the one to the broker that belongs to it. */
export class ProxiedConnection {
  private readonly upstream = new Socket({ allowHalfOpen: true });
  /** In a black hole: what either side has done since, in order. Otherwise `null`. */
  private held: (() => void)[] | null;

  constructor(
    private readonly client: Socket,
    target: Target,
    held: boolean,
    private readonly onClosed: () => void,
  ) {
    this.held = held ? [] : null;
    this.pass(() => this.upstream.connect(target).setNoDelay(true));
    this.forward(client, this.upstream);
    this.forward(this.upstream, client);
  }

  hold(): void {
    this.held ??= [];
  }

  release(): void {
    const held = this.held ?? [];
    this.held = null;
    for (const action of held) action();
  }

  reset(): void {
    this.held = null;
    for (const socket of [this.client, this.upstream]) {
      // A reset is only possible between the connect and our own FIN.
      if (socket.destroyed || socket.pending || socket.writableEnded) socket.destroy();
      else socket.resetAndDestroy();
    }
    this.onClosed();
  }

  /** Runs `action` now, or when the black hole ends. */
  private pass(action: () => void): void {
    if (this.held) this.held.push(action);
    else action();
  }

  private forward(from: Socket, to: Socket): void {
    from.on('data', (chunk) => {
      from.pause();
      this.pass(() => {
        if (to.write(chunk)) from.resume();
      });
    });
    to.on('drain', () => from.resume());
    from.on('end', () => this.pass(() => to.end()));
    from.on('error', () => this.pass(() => this.reset()));
    from.on('close', () => {
      if (to.destroyed) this.onClosed();
    });
  }
}
