import type { Buffer } from 'node:buffer';
import { clearTimer, setTimer, type Timer } from '../../base/timers.js';
import type { Address, OpenTransport, TransportEvents } from '../transport.js';
import { LIVENESS_INTERVAL } from './shared-link.js';
import { ThreadTransport } from './thread-transport.js';

/** A thread transport that the event loop polls. */
class WatchedThreadTransport extends ThreadTransport {
  private readonly turn = (): void => {
    try {
      this.poll();
    } finally {
      this.listen();
    }
  };

  /** Checks for a dead worker, and keeps the process alive, which a pending `waitAsync` does not. */
  private timer: Timer | undefined;

  constructor(address: Address, events: TransportEvents) {
    super(address, events);
    this.scheduleCheck();
    this.listen();
  }

  override write(chunks: readonly Buffer[]): void {
    super.write(chunks);
    this.listen();
  }

  override throttle(on: boolean): void {
    super.throttle(on);
    this.listen();
  }

  override destroy(): void {
    clearTimer(this.timer);
    super.destroy();
  }

  private scheduleCheck(): void {
    this.timer = setTimer(() => {
      this.scheduleCheck();
      this.turn();
    }, LIVENESS_INTERVAL);
  }

  private listen(): void {
    if (!this.ended) this.link.callerNotifier.listen(this.reasons, this.hasWork, this.turn);
  }
}

/** Opens a link on the I/O thread for the promise API. It keeps the process alive until it ends. */
export const openThreadTransport: OpenTransport = (address, events) =>
  new WatchedThreadTransport(address, events);
