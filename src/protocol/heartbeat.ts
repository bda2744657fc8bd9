/** Four beats are two timeouts. The broker's own heartbeats can be almost one timeout apart. */
const SILENT_BEATS_ALLOWED = 4;
/** After a stall, the milliseconds that the broker has to answer, rounded up to whole beats. */
const ANSWER_TIME = 5000;

/**
 * When to send a heartbeat, and when to give the broker up. It counts silent beats and not
 * elapsed time, so a stall on this side is one beat, and waiting input is read before the next.
 */
export class Heartbeat {
  /** Milliseconds between beats. */
  readonly interval: number;
  /** When the next beat is due. */
  due: number;
  private silentBeats = 0;
  private heardSinceBeat = true;

  constructor(timeoutSeconds: number, now: number) {
    this.interval = timeoutSeconds === 0 ? Infinity : timeoutSeconds * 500;
    this.due = now + this.interval;
  }

  heard(): void {
    this.heardSinceBeat = true;
  }

  /** Returns whether no beat was taken for a whole timeout. If so, the broker has to speak soon. */
  noticeStall(now: number): boolean {
    if (now < this.due + this.interval) return false;
    this.due = now + this.interval;
    this.silentBeats = Math.max(SILENT_BEATS_ALLOWED - Math.ceil(ANSWER_TIME / this.interval), 0);
    this.heardSinceBeat = false;
    return true;
  }

  /** Takes a beat that is due. Returns whether the broker still counts as alive. */
  beat(now: number): boolean {
    this.silentBeats = this.heardSinceBeat ? 0 : this.silentBeats + 1;
    this.heardSinceBeat = false;
    this.due = now + this.interval;
    return this.silentBeats < SILENT_BEATS_ALLOWED;
  }
}
