// A protocol core whose broker is played by the test, frame by frame.
import type { Waiter } from '../../src/base/waiter.js';
import {
  BasicProperties,
  frame,
  FrameReader,
  spec,
  type AMQPMethod,
} from '../../src/codec/index.js';
import type { ChannelListener } from '../../src/protocol/channel-core.js';
import { ConnectionCore } from '../../src/protocol/connection-core.js';
import type { Publication } from '../../src/protocol/publication.js';
import type { Login, Settings } from '../../src/protocol/settings.js';

const { Basic, Channel, Connection } = spec;

export const SETTINGS: Settings = {
  host: 'broker',
  port: 5672,
  virtualHost: '/',
  channelMax: 2047,
  frameMax: 131072,
  heartbeat: (offered) => offered,
  locale: 'en_US',
  clientProperties: {},
  stackTimeout: 15_000,
  blockedTimeout: Infinity,
};

export const LOGIN: Login = {
  username: 'guest',
  mechanism: 'PLAIN',
  respond: () => ['PLAIN', Buffer.from('\0guest\0guest')],
  token: null,
};

/** A waiter that keeps every outcome it is given. */
export class Outcomes<T = any> implements Waiter<T> {
  readonly all: (T | Error)[] = [];
  resolve = (value: T) => void this.all.push(value);
  reject = (error: Error) => void this.all.push(error);

  /** `ok`, or the error's name, for each. */
  get names() {
    return this.all.map((outcome) => (outcome instanceof Error ? outcome.name : 'ok'));
  }
}

export function publication(
  body: string | Uint8Array,
  more: Partial<Publication> = {},
): Publication {
  return { exchange: '', routingKey: 'q', body, properties: null, mandatory: false, ...more };
}

export class ScriptedPeer {
  readonly core: ConnectionCore;
  readonly closes: Error[] = [];
  private readonly reader = new FrameReader();

  constructor(settings: Partial<Settings> = {}, login = LOGIN) {
    const listener = {
      opened: () => undefined,
      blockedChanged: () => undefined,
      closed: (error: Error) => void this.closes.push(error),
    };
    this.core = new ConnectionCore({ ...SETTINGS, ...settings }, listener, 0);
    this.core.start(login);
  }

  handshake(tune = new Connection.Tune(2047, 131072, 60)) {
    this.say(0, new Connection.Start(0, 9, {}), tune, new Connection.OpenOk());
    this.frames();
    return this;
  }

  /** Opens a channel whose deliveries all await a verdict. */
  channel(number = 1, tagOffset = 0) {
    const bodies: Buffer[] = [];
    const closes: Error[] = [];
    const listener: ChannelListener = {
      delivered: (method, _properties, body) => {
        channel.acks.expect(method.delivery_tag);
        bodies.push(body);
      },
      returned: () => undefined,
      cancelled: () => undefined,
      progressed: () => undefined,
      closed: (error) => void closes.push(error),
    };
    const channel = this.core.openChannel(number, tagOffset, listener);
    this.say(number, new Channel.OpenOk());
    this.frames();
    return { channel, bodies, closes };
  }

  send(...frames: frame.Frame[]) {
    this.core.receive(Buffer.concat(frames.map((one) => one.marshal())), 0);
  }

  say(channel: number, ...methods: AMQPMethod[]) {
    this.send(...methods.map((method) => new frame.Method(channel, method)));
  }

  message(method: AMQPMethod, body: string, properties = new BasicProperties()) {
    this.say(1, method);
    this.send(new frame.Header(1, body.length, properties), new frame.Body(1, body));
  }

  deliver(tag: number) {
    this.message(new Basic.Deliver('consumer', tag, false, '', 'q'), 'body');
  }

  /** What the core has sent since the last look. */
  frames() {
    const bytes = Buffer.concat(this.core.output());
    this.core.outbox.written(bytes.length);
    return [...this.reader.push(bytes)];
  }

  methods() {
    return this.frames().flatMap((one) => (one instanceof frame.Method ? [one.method] : []));
  }
}
