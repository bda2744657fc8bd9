import type { Buffer } from 'node:buffer';
import {
  AMQPConnectionError,
  AMQPHeartbeatTimeout,
  ConnectionBlockedTimeout,
  ConnectionClosedByClient,
  ProtocolSyntaxError,
  StreamLostError,
  UnexpectedFrameError,
} from '../base/exceptions.js';
import { Fifo } from '../base/fifo.js';
import { NOBODY, type Waiter } from '../base/waiter.js';
import { FrameDecoder, type FrameHandler } from '../codec/decoder.js';
import { HEARTBEAT_FRAME } from '../codec/encode.js';
import type { AMQPMethod } from '../codec/method.js';
import type { BasicProperties } from '../codec/properties.js';
import { Channel, Connection } from '../codec/spec.js';
import type { AckLedger } from './ack-ledger.js';
import { ChannelCore, Counters, type ChannelHost, type ChannelListener } from './channel-core.js';
import type { ContentAssembler } from './content.js';
import { Handshake, type Tuning } from './handshake.js';
import { Heartbeat } from './heartbeat.js';
import { LateFrames } from './late-frames.js';
import { Outbox } from './outbox.js';
import { connectionRefusal } from './refusals.js';
import { placeOf, type Login, type Settings } from './settings.js';

export interface ConnectionListener {
  opened(tuning: Tuning): void;
  blockedChanged(method: Connection.Blocked | Connection.Unblocked): void;
  /** Comes once, before any channel or waiter hears of it. */
  closed(error: Error): void;
}

/**
 * One AMQP connection, with no I/O and no clock of its own: bytes and time go in; bytes, events
 * and the next deadline come out. It never reopens.
 */
export class ConnectionCore implements FrameHandler, ChannelHost {
  readonly outbox = new Outbox();
  readonly unflushedAcks: AckLedger[] = [];
  readonly where: string;
  /** Why the broker has stopped reading, or `null` while it reads. */
  blockedBy: string | null = null;
  isClosed = false;
  /** Milliseconds that the broker took for its quickest answer in the handshake. */
  roundTrip = Infinity;
  private readonly decoder = new FrameDecoder(this, true);
  private readonly channels: (ChannelCore | undefined)[] = [];
  /** By number, for the channels that the broker has closed. */
  private readonly lateFrames = new Map<number, LateFrames>();
  private handshake: Handshake | null;
  private heartbeats: Heartbeat;
  private readonly secretUpdates = new Fifo<Waiter<undefined>>();
  private closing: Connection.Close | null = null;
  /** When the handshake times out. Once the connection is open, when a block does. */
  private timeoutAt: number;

  constructor(
    private readonly settings: Settings,
    private readonly listener: ConnectionListener,
    private now: number,
    readonly counters = new Counters(),
  ) {
    this.where = placeOf(settings);
    this.handshake = new Handshake(settings, this.outbox);
    this.heartbeats = new Heartbeat(0, now);
    this.timeoutAt = now + settings.stackTimeout;
  }

  /** When {@link tick} next has something to do. */
  get deadline(): number {
    return Math.min(this.timeoutAt, this.heartbeats.due);
  }

  /** Milliseconds between the heartbeats that we owe the broker. */
  get heartbeatInterval(): number {
    return this.heartbeats.interval;
  }

  get isLoggedIn(): boolean {
    return this.handshake === null;
  }

  /** The link is up. */
  start(login: Login): void {
    this.handshake?.begin(login);
  }

  receive(chunk: Buffer, now: number): void {
    if (this.isClosed || chunk.length === 0) return;
    // Each read of a handshake answers what was written after the one before.
    if (this.handshake !== null) this.roundTrip = Math.min(this.roundTrip, now - this.now);
    this.now = now;
    this.heartbeats.heard();
    try {
      this.handshake?.inspect(chunk[0] as number);
      this.decoder.push(chunk);
    } catch (error) {
      if (error instanceof ProtocolSyntaxError) this.dropped(error);
      else this.teardown(error as Error);
    }
  }

  /**
   * Returns whether this process has been stalled for so long that the broker may have given up on
   * it. The caller must then ask the broker something, or call {@link assumeAlive}.
   */
  noticeStall(now: number): boolean {
    if (this.blockedBy !== null || !this.heartbeats.noticeStall(now)) return false;
    this.outbox.raw(HEARTBEAT_FRAME);
    return true;
  }

  /** Input is being left unread on purpose, so the broker does not count as silent. */
  assumeAlive(): void {
    this.heartbeats.heard();
  }

  /** The link failed. */
  dropped(cause: Error): void {
    this.teardown(
      this.handshake?.failure(cause) ??
        new StreamLostError(`Lost the connection to ${this.where}: ${cause.message}`, { cause }),
    );
  }

  tick(now: number): void {
    if (now >= this.timeoutAt) {
      this.teardown(
        this.handshake?.timeout() ??
          new ConnectionBlockedTimeout(
            `${this.where} kept the connection blocked (${String(this.blockedBy)}) for longer ` +
              `than blocked_connection_timeout (${this.settings.blockedTimeout / 1000} s)`,
          ),
      );
    } else if (now >= this.heartbeats.due) {
      this.outbox.trim();
      if (this.heartbeats.beat(now)) this.outbox.raw(HEARTBEAT_FRAME);
      else this.teardown(new AMQPHeartbeatTimeout(`${this.where} has stopped sending heartbeats`));
    }
  }

  /** The chunks to write. */
  output(): readonly Buffer[] {
    const { unflushedAcks } = this;
    while (unflushedAcks.length > 0) unflushedAcks.pop()?.flush();
    return this.outbox.take();
  }

  hasChannel(number: number): boolean {
    return this.channels[number] !== undefined;
  }

  /** Whether frames of an earlier channel may still come on `number`. */
  expectsLateFrames(number: number, now: number): boolean {
    return now < (this.lateFrames.get(number)?.avoidUntil ?? 0);
  }

  /** Opens a channel whose delivery tags start above `tagOffset`. */
  openChannel(number: number, tagOffset: number, listener: ChannelListener): ChannelCore {
    const oldTags = this.lateFrames.get(number)?.consumerTags;
    const channel = new ChannelCore(number, tagOffset, this, listener, oldTags);
    this.channels[number] = channel;
    channel.request(new Channel.Open(), NOBODY);
    return channel;
  }

  release(channel: number): void {
    this.channels[channel] = undefined;
  }

  expectLateFrames(channel: number, consumerTags: Iterable<string>, awaitsAnswers: boolean): void {
    const late = this.lateFrames.get(channel) ?? new LateFrames();
    this.lateFrames.set(channel, late);
    late.channelClosed(consumerTags, awaitsAnswers, this.now);
  }

  updateSecret(method: Connection.UpdateSecret, waiter: Waiter<undefined>): void {
    this.outbox.method(0, method);
    this.secretUpdates.push(waiter);
  }

  /** Asks the broker to close. The listener hears when it has. */
  close(close: Connection.Close): void {
    this.closing = close;
    this.outbox.method(0, close);
  }

  /** The one way in which a connection ends: every channel and waiter hears of it here. */
  teardown(error: Error): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.decoder.stop();
    if (error instanceof AMQPConnectionError) {
      error.host = this.settings.host;
      error.port = this.settings.port;
    }
    this.listener.closed(error);
    for (const channel of this.channels.splice(0)) channel?.teardown(error, 'connection');
    for (const waiter of this.secretUpdates.takeAll()) waiter.reject(error);
  }

  method(channel: number, method: AMQPMethod): void {
    if (channel !== 0) {
      const late = this.lateFrames.size === 0 ? undefined : this.lateFrames.get(channel);
      if (!late?.drops(method, this.channels[channel])) this.channel(channel).receive(method);
    } else if (method instanceof Connection.Close) this.closedByBroker(method);
    else if (this.handshake !== null) this.advance(this.handshake, method);
    else if (method instanceof Connection.Blocked || method instanceof Connection.Unblocked) {
      this.blockedChanged(method);
    } else if (method instanceof Connection.UpdateSecretOk) {
      this.secretUpdates.shift()?.resolve(undefined);
    } else if (method instanceof Connection.CloseOk && this.closing !== null) {
      this.teardown(new ConnectionClosedByClient(this.closing.reply_code, this.closing.reply_text));
    } else throw new UnexpectedFrameError(`${method.NAME} came unasked on channel 0`);
  }

  header(channel: number, bodySize: number, properties: BasicProperties): void {
    this.content(channel).header(bodySize, properties);
  }

  body(channel: number, chunk: Buffer, start: number, end: number): void {
    this.content(channel).body(chunk, start, end);
  }

  heartbeat(): void {
    // `receive` has counted it already, as it does any byte.
  }

  private content(channel: number): ContentAssembler {
    const late = this.lateFrames.size === 0 ? undefined : this.lateFrames.get(channel);
    return late?.content.midway ? late.content : this.channel(channel).content;
  }

  private channel(number: number): ChannelCore {
    const channel = this.channels[number];
    if (channel === undefined) {
      throw new UnexpectedFrameError(`A frame came on channel ${number}, which is not open`);
    }
    return channel;
  }

  private advance(handshake: Handshake, method: AMQPMethod): void {
    const tuning = handshake.advance(method);
    if (tuning === null) return;
    this.handshake = null;
    this.timeoutAt = Infinity;
    this.heartbeats = new Heartbeat(tuning.heartbeat, this.now);
    this.listener.opened(tuning);
  }

  private blockedChanged(method: Connection.Blocked | Connection.Unblocked): void {
    const blocked = method instanceof Connection.Blocked;
    this.blockedBy = blocked ? method.reason : null;
    this.timeoutAt = blocked
      ? Math.min(this.timeoutAt, this.now + this.settings.blockedTimeout)
      : Infinity;
    this.listener.blockedChanged(method);
  }

  private closedByBroker(close: Connection.Close): void {
    this.outbox.method(0, new Connection.CloseOk());
    this.teardown(this.handshake?.failure(close) ?? connectionRefusal(close, this.where));
  }
}
