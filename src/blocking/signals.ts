/**
 * Signals while the thread blocks. A signal's listeners cannot run then, yet they keep the signal
 * from ending the process. So from the first blocking call of a tick until that tick ends, SIGINT
 * goes to the watcher and becomes a `KeyboardInterrupt`, and SIGTERM has its default action.
 */
import { isMainThread } from 'node:worker_threads';
import { KeyboardInterrupt } from '../base/keyboard-interrupt.js';
import { endOfTick, now } from '../base/timers.js';
import { afterExitHook, INTERRUPTED } from '../client/exit-hook.js';
import { SigintWatcher } from './sigint-watcher.js';
import { IS_NODE } from '../client/node-platform.js';
import { LONG_BLOCK, warnOfSigtermListener, warnOfStuckWork } from './warnings.js';

type Listener = (...args: unknown[]) => void;

/** Signals reach only the main thread, and only Node lets another thread watch for one. */
const CAN_WATCH = isMainThread && IS_NODE;

/** The signals that get their default action, because no watcher takes them. */
const UNWATCHED = !isMainThread ? [] : CAN_WATCH ? ['SIGTERM'] : ['SIGINT', 'SIGTERM'];

const events: NodeJS.EventEmitter = process;

interface Tick {
  /** The time of its first blocking call. */
  readonly began: number;
  /** The signals whose handlers it has displaced, each with the listeners that it took off. */
  readonly displaced: Map<string, Listener[]>;
  /** Whether {@link UNWATCHED} have their default action. A new listener ends that. */
  areListenersSuspended: boolean;
}

let tick: Tick | null = null;
let watcher: SigintWatcher | undefined;
let isSetUp = false;

/** How many errors have been thrown that no handler may swallow, and the latest of them. */
let thrownCount = 0;
let latestThrown: Error | undefined;
/** What that count was when the running handler began, or `null` outside of handlers. */
let countAtHandlerStart: number | null = null;

/** Notes a blocking call, or a turn of its wait, at the given time. */
export function noteCall(time: number): void {
  tick ??= beginTick(time);
  if (time - tick.began < LONG_BLOCK) return;
  suspendListeners();
  warnOfStarvation(time);
}

/** Warns of what cannot run on a thread that has blocked until `time`, or is going to. */
export function warnOfStarvation(time: number): void {
  if (tick?.displaced.has('SIGTERM')) warnOfSigtermListener();
  warnOfStuckWork(time);
}

/** Returns once Ctrl+C is being watched for. Without this, the watch begins a moment later. */
export function watchNow(): void {
  noteCall(now());
  watcher?.start();
}

/** Gives SIGTERM its default action until the tick ends, as a pumping call or a sleep needs. */
export function suspendListeners(): void {
  tick ??= beginTick(now());
  if (tick.areListenersSuspended) return;
  for (const signal of UNWATCHED) {
    if (process.listenerCount(signal) === 0) continue;
    const listeners = removeListeners(signal);
    if (IS_NODE) addWithoutHandler(signal, listeners.splice(0));
    tick.displaced.set(signal, [...(tick.displaced.get(signal) ?? []), ...listeners]);
  }
  tick.areListenersSuspended = true;
}

/** Throws `KeyboardInterrupt` if a Ctrl+C is pending. */
export function throwIfInterrupted(): void {
  if (watcher?.isPending !== true) return;
  stopWatcher();
  watcher.take();
  watchNow();
  interruptHandler(new KeyboardInterrupt());
}

/** Throws an error that is no fault of a message, and ends the running handler even if it is caught. */
export function interruptHandler(error: Error): never {
  thrownCount++;
  latestThrown = error;
  throw error;
}

/**
 * One run of a handler: a callback, a listener, or the body of a `consume()` loop. JavaScript's
 * `catch` takes the `KeyboardInterrupt` that Python's `except Exception` lets through, so a handler
 * that has caught one, or any other error of {@link interruptHandler}, is treated as if it had not.
 */
export class HandlerRun {
  private readonly outer = countAtHandlerStart;
  private readonly countAtStart = (countAtHandlerStart = thrownCount);

  /** Whether a handler is running. */
  static get isActive(): boolean {
    return countAtHandlerStart !== null;
  }

  /** Whether such an error has been thrown in the running handler. */
  static get isInterrupted(): boolean {
    return countAtHandlerStart !== null && thrownCount > countAtHandlerStart;
  }

  end(): void {
    countAtHandlerStart = this.outer;
  }

  /** Throws again the error that the handler caught, if it did. */
  rethrow(): void {
    if (thrownCount > this.countAtStart) throw latestThrown as Error;
  }
}

function beginTick(began: number): Tick {
  if (!isSetUp) setUp();
  watcher?.startSoon();
  endOfTick(endTick);
  return { began, displaced: new Map(), areListenersSuspended: false };
}

function setUp(): void {
  isSetUp = true;
  if (CAN_WATCH) watcher = new SigintWatcher();
  events.on('newListener', listenersChanged).on('removeListener', listenersChanged);
  afterExitHook(atExit);
}

/** Node installs its own handler with a signal's first listener, and resets it with the last. */
function listenersChanged(event: string): void {
  if (tick === null) return;
  if (UNWATCHED.includes(event)) tick.areListenersSuspended = false;
  else if (
    event === 'SIGINT' &&
    process.listenerCount(event) === 0 &&
    watcher?.isPending === false
  ) {
    stopWatcher();
    watcher.start();
  }
}

function stopWatcher(): void {
  if (watcher?.stop()) tick?.displaced.set('SIGINT', []);
}

/** Gives the signals back to their listeners, and raises a Ctrl+C that no call has taken. */
function endTick(): void {
  stopWatcher();
  const displaced = tick?.displaced ?? [];
  tick = null;
  // A `consume()` loop that was set aside never says that its body has ended.
  countAtHandlerStart = null;
  for (const [signal, takenOff] of displaced) {
    for (const listener of [...takenOff, ...removeListeners(signal)]) events.on(signal, listener);
  }
  if (watcher?.isPending !== true) return;
  // Exiting first lets the exit hook flush the connections.
  if (process.listenerCount('SIGINT') === 0) process.exit(INTERRUPTED);
  watcher.take();
  events.emit('SIGINT', 'SIGINT', 2);
}

/** Dies of a Ctrl+C that no call has taken, unless that would hide an error. */
function atExit(): void {
  warnOfStuckWork(Infinity);
  stopWatcher();
  tick = null;
  if (watcher?.take() !== true || (process.exitCode || INTERRUPTED) !== INTERRUPTED) return;
  // The code is for PID 1, which a signal's default action does not end.
  process.exitCode = INTERRUPTED;
  removeListeners('SIGINT');
  process.kill(process.pid, 'SIGINT');
}

function removeListeners(event: string): Listener[] {
  const listeners = events.rawListeners(event) as Listener[];
  for (const listener of listeners) events.removeListener(event, listener);
  return listeners;
}

/**
 * Adds listeners without the signal handler, which Node installs on 'newListener'. The program can
 * then still count and remove them.
 */
function addWithoutHandler(signal: string, listeners: Listener[]): void {
  const hooks = removeListeners('newListener');
  for (const listener of listeners) events.on(signal, listener);
  for (const hook of hooks) events.on('newListener', hook);
}
