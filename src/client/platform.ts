import type { ConnectionParameters } from '../parameters/connection-parameters.js';
import type { OpenTransport } from '../transport/transport.js';

/** What differs between the places where the library runs. */
export interface Platform {
  /** For the broker's list of connections. */
  describe(): string;
  /** Throws if the parameters ask for something that cannot be had here. */
  transportFor(parameters: ConnectionParameters): OpenTransport;
  /** Where the frame log goes, or `null` while it is off. */
  frameLog(): ((line: string) => void) | null;
  /** Tells the program of something that is no error, at once. */
  warn(code: string, message: string): void;
  /** Has `check` run when the process exits. Returns the function that takes that back. */
  watchExit(check: ExitCheck): () => void;
}

/** A connection that the program may leave open, or whose end it may not have heard of. */
export interface ExitCheck {
  /** Flushes the connection, and returns what has gone wrong, if anything has. */
  run(ranOutOfWork: boolean): string | null;
  /** Whether it can be forgotten now that the program has made another connection. */
  isOver(): boolean;
}
