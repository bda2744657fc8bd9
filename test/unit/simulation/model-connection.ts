// One connection of the model broker: bytes in, bytes out.
import assert from 'node:assert/strict';
import { BasicProperties, frame, FrameReader, spec } from '../../../src/codec/index.js';
import type { AMQPMethod } from '../../../src/codec/index.js';
import type { Rng } from '../../support/fuzz/index.js';
import type { ModelBroker } from './model-broker.js';
import { ModelChannel } from './model-channel.js';
import type { Content } from './model-queue.js';

const { Basic, Channel, Connection } = spec;

export const HEARTBEAT_SECONDS = 2;
const FRAME_MAX = 131072;

export class ModelConnection {
  readonly channels = new Map<number, ModelChannel>();
  readonly output: Buffer[] = [];
  isClosed = false;
  isOpen = false;
  /** How often the broker has closed a channel that held unacked messages. */
  costlyCloses = 0;
  private readonly reader = new FrameReader();
  /** The publish whose frames are arriving. */
  private publish: (Content & { channel: number; method: AMQPMethod; size: number }) | null = null;
  /** The frames that have arrived since an alarm blocked this connection. */
  private unread: frame.Frame[] | null = null;
  /** Deliveries of channels that the broker has closed, by channel number. */
  private readonly late = new Map<number, [AMQPMethod, Content][]>();
  /** What the channels that are blocked have been sent, by channel number. */
  private readonly stalled = new Map<number, [AMQPMethod, Content | null][]>();

  constructor(
    private readonly broker: ModelBroker,
    private readonly rng: Rng,
    private readonly trace: (line: string) => void,
  ) {}

  /** Takes more bytes. After an alarm, this also reads what was held up. */
  receive(bytes: Buffer) {
    const { trouble } = this.broker;
    let frames = [...this.reader.push(bytes)];
    if (this.unread && !trouble.alarm) {
      frames = [...this.unread, ...frames];
      this.unread = null;
      this.send(0, new Connection.Unblocked());
    }
    for (const received of frames) {
      if (this.isClosed) return;
      const isPublish =
        received instanceof frame.Method && received.method instanceof Basic.Publish;
      if (trouble.alarm && isPublish && !this.unread) {
        this.unread = [];
        this.send(0, new Connection.Blocked('low on memory'));
      }
      if (this.unread) this.unread.push(received);
      else this.frame(received);
      if (this.rng(2) === 0) this.broker.dispatch();
    }
  }

  send(channel: number, method: AMQPMethod, content?: Content) {
    if (this.isClosed) return;
    const body = content?.body.slice(0, 40).trimEnd() ?? '';
    this.trace(`   < ${channel} ${method.NAME} ${Object.values(method).join()} ${body}`);
    this.output.push(new frame.Method(channel, method).marshal());
    if (content === undefined) return;
    this.output.push(new frame.Header(channel, content.body.length, content.properties).marshal());
    if (content.body !== '') this.output.push(new frame.Body(channel, content.body).marshal());
  }

  /** Sends a closed channel's delivery: now, or as late as just after its number is reopened. */
  sendLate(channel: number, method: AMQPMethod, content: Content) {
    this.late.set(channel, [...(this.late.get(channel) ?? []), [method, content]]);
    if (this.rng(3) === 0) this.flushLate(channel);
  }

  beat() {
    if (this.isOpen) this.output.push(new frame.Heartbeat().marshal());
  }

  forceClose(code = 320, text = 'CONNECTION_FORCED') {
    if (this.isOpen) this.refuse(new Connection.Close(code, text, 0, 0));
  }

  /** Gives the blocked channels another try at what they have been sent. */
  unblock() {
    const stalled = [...this.stalled];
    this.stalled.clear();
    for (const [number, all] of stalled) for (const one of all) this.channelMethod(number, ...one);
  }

  /** The broker has noticed that the connection is over. */
  end() {
    this.isClosed = true;
    this.isOpen = false;
    for (const channel of this.channels.values()) channel.release();
    this.channels.clear();
    for (const queue of [...this.broker.queues.values()]) {
      if (queue.owner === this) this.broker.deleteQueue(queue);
    }
  }

  private refuse(close: spec.Connection.Close) {
    this.send(0, close);
    this.end();
  }

  private flushLate(channel: number) {
    for (const delivery of this.late.get(channel) ?? []) this.send(channel, ...delivery);
    this.late.delete(channel);
  }

  private frame(received: frame.Frame) {
    const { publish } = this;
    if (received instanceof frame.ProtocolHeader) {
      this.send(
        0,
        new Connection.Start(0, 9, {
          product: 'RabbitMQ',
          version: this.broker.version,
          capabilities: { publisher_confirms: true, 'basic.nack': true },
        }),
      );
    } else if (received instanceof frame.Method) {
      const { channel_number: channel, method } = received;
      assert(publish === null, `${method.NAME} came inside a message`);
      this.trace(`   > ${channel} ${method.NAME} ${Object.values(method).join()}`);
      if (channel === 0) this.control(method);
      else if (method instanceof Basic.Publish) {
        this.publish = { channel, method, size: 0, body: '', properties: new BasicProperties() };
      } else this.channelMethod(channel, method, null);
    } else if (!(received instanceof frame.Heartbeat)) {
      assert(publish?.channel === received.channel_number, 'Content came without its method');
      if (received instanceof frame.Header) {
        publish.size = received.body_size;
        publish.properties = received.properties;
      } else publish.body += received.fragment.toString('latin1');
      if (publish.body.length < publish.size) return;
      this.publish = null;
      this.channelMethod(publish.channel, publish.method, publish);
    }
  }

  private control(method: AMQPMethod) {
    if (method instanceof Connection.StartOk && this.broker.trouble.loginsRefused) {
      const text =
        'ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN. For details see the broker logfile.';
      this.refuse(new Connection.Close(403, text, 0, 0));
    } else if (method instanceof Connection.StartOk) {
      this.send(0, new Connection.Tune(2047, FRAME_MAX, HEARTBEAT_SECONDS));
    } else if (method instanceof Connection.Open) {
      this.isOpen = true;
      this.send(0, new Connection.OpenOk());
    } else if (method instanceof Connection.Close) {
      // RabbitMQ answers once every channel has ended.
      if (this.stalled.size > 0) return;
      this.send(0, new Connection.CloseOk());
      this.end();
    } else if (method instanceof Connection.UpdateSecret) {
      this.send(0, new Connection.UpdateSecretOk());
    } else assert(method instanceof Connection.TuneOk, `${method.NAME} came on channel 0`);
  }

  private channelMethod(number: number, method: AMQPMethod, content: Content | null) {
    const channel = this.channels.get(number);
    assert(this.isOpen, `${method.NAME} came before the handshake was done`);
    if (!this.stalled.has(number) && this.broker.stalls(method)) this.stalled.set(number, []);
    if (this.stalled.get(number)?.push([method, content])) return;
    const close = this.broker.closesOver(method, this);
    if (close !== null) return this.refuse(close);
    if (method instanceof Channel.Open) {
      assert(!channel, `Channel ${number} was opened twice`);
      if (this.broker.trouble.channelLimit) {
        const text =
          "NOT_ALLOWED - number of channels opened on node 'rabbit@model' has reached the maximum allowed limit of (100)";
        this.refuse(new Connection.Close(530, text, 20, 10));
        return;
      }
      this.channels.set(number, new ModelChannel(number, this, this.broker, this.rng));
      this.send(number, new Channel.OpenOk());
      this.flushLate(number);
      return;
    }
    assert(channel, `${method.NAME} came on channel ${number}, which is closed`);
    if (method instanceof Channel.CloseOk) {
      assert(channel.isClosing, `A spare close-ok came on channel ${number}`);
      this.channels.delete(number);
      if (this.late.has(number) && this.rng(2) === 0) this.flushLate(number);
    } else if (method instanceof Channel.Close) {
      channel.release();
      if (!channel.isClosing) this.channels.delete(number);
      this.send(number, new Channel.CloseOk());
    } else channel.receive(method, content);
  }
}
