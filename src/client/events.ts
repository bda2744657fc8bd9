import type { Connection } from '../codec/spec.js';

/** What a connection reports, with the arguments that its listeners get. None needs a listener. */
export interface ConnectionEvents<Channel> {
  /** The broker has stopped reading because of a memory or disk alarm. Publishes wait. */
  blocked: [reason: Connection.Blocked['reason']];
  /** The alarm is over. */
  unblocked: [];
  /** The connection was lost. With recovery, `recovered` or `closed` follows; without, `closed`. */
  lost: [error: Error];
  /** The connection is back, with its channels, declarations and consumers. */
  recovered: [];
  /** The connection is over for good. The error is `null` if the program closed it. */
  closed: [error: Error | null];
  /** The broker closed a channel. With recovery, it reopens for its consumers or its next call. */
  channel_lost: [channel: Channel, error: Error];
  /**
   * An exchange, queue, binding or consumer could not be set up again. What may heal is tried again,
   * and each failed try fires this. Anything else is forgotten: with no listener and no consumer to
   * fail, its error goes to the connection's next call.
   */
  recovery_failed: [error: Error];
  /** An attempt to connect has failed. `delay` is the seconds until the next, or `null` for none. */
  connect_failed: [error: Error, delay: number | null];
  /** `drain()` has begun. No new callback starts from now on. */
  draining: [];
}

const EVENT_NAMES: readonly (keyof ConnectionEvents<unknown>)[] = [
  'blocked',
  'unblocked',
  'lost',
  'recovered',
  'closed',
  'channel_lost',
  'recovery_failed',
  'connect_failed',
  'draining',
];

/** A function that listens to an event. */
export type Listener = (...args: never[]) => unknown;

const internalListeners = new WeakSet<Listener>();

/** Marks a listener of the library's own. That it has heard of an event tells the program nothing. */
export function internalListener<L extends Listener>(listener: L): L {
  internalListeners.add(listener);
  return listener;
}

const isProgram = ({ listener }: { listener: Listener }): boolean =>
  !internalListeners.has(listener);

/** The listeners of one connection. */
export class Listeners {
  /** `error` is for Node's `events.once`, which listens to it so as to reject instead of hanging. */
  private readonly byEvent = new Map<string, { listener: Listener; once: boolean }[]>(
    [...EVENT_NAMES, 'error'].map((name) => [name, []]),
  );

  /** `run` calls user code at the next moment at which the API may. */
  constructor(private readonly run: (listener: () => unknown) => void) {}

  add(event: string, listener: Listener, once: boolean): void {
    if (event === 'error' && !once) throw unknownEvent(event);
    this.of(event).push({ listener, once });
  }

  remove(event: string, listener: Listener): void {
    const entries = this.of(event);
    const index = entries.findIndex((entry) => entry.listener === listener);
    if (index !== -1) entries.splice(index, 1);
  }

  has(event: keyof ConnectionEvents<unknown>): boolean {
    return this.of(event).some(isProgram);
  }

  /** Returns whether the program was listening. */
  emit(event: keyof ConnectionEvents<unknown> | 'error', ...args: unknown[]): boolean {
    const entries = this.of(event);
    const lasting = entries.filter(({ once }) => !once);
    this.byEvent.set(event, lasting);
    for (const { listener } of entries) this.run(() => listener(...(args as never[])));
    return entries.some(isProgram);
  }

  private of(event: string): { listener: Listener; once: boolean }[] {
    const entries = this.byEvent.get(event);
    if (entries === undefined) throw unknownEvent(event);
    return entries;
  }
}

function unknownEvent(event: string): TypeError {
  return new TypeError(`A connection has no event '${event}', only ${EVENT_NAMES.join(', ')}`);
}
