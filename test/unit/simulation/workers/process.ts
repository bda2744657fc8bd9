// A simulated process: a platform for the library, whose links lead to the model broker.
import { AsyncConnection } from '../../../../src/async/async-connection.js';
import type { Platform } from '../../../../src/client/platform.js';
import type { ConnectKeywords } from '../../../../src/index.js';
import type { Transport, TransportEvents } from '../../../../src/transport/transport.js';
import type { Rng } from '../../../support/fuzz/index.js';
import type { ModelBroker } from '../model-broker.js';
import { HEARTBEAT_SECONDS, ModelConnection } from '../model-connection.js';
import { clock } from './clock.js';

/** Milliseconds that the broker takes to miss a connection that has gone silent. */
const MISSED_AFTER = 3 * HEARTBEAT_SECONDS * 1000;

/** The broker, and all links to it. */
export class Network {
  readonly links = new Set<Link>();
  isDown = false;
  private isPlanned = false;

  constructor(
    readonly broker: ModelBroker,
    readonly rng: Rng,
    readonly trace: (line: string) => void,
  ) {}

  /** Moves what either side has written, a few milliseconds from now. */
  wake() {
    if (this.isPlanned) return;
    this.isPlanned = true;
    clock.after(1 + this.rng(3), () => {
      this.isPlanned = false;
      this.broker.now = clock.now;
      for (const link of this.links) link.carryUp();
      this.broker.dispatch();
      for (const link of this.links) link.carryDown();
    });
  }

  /** Does what the broker does by the clock. */
  tick() {
    this.broker.now = clock.now;
    this.broker.expireMessages();
    for (const { remote } of this.links) {
      remote.beat();
      for (const channel of remote.channels.values()) channel.enforceAckTimeout();
    }
    this.wake();
  }
}

export class Link implements Transport {
  readonly remote: ModelConnection;
  /** Whether the network or the broker ended it, and not the client. */
  wasCut = false;
  private state: 'connecting' | 'up' | 'silent' | 'ended' = 'connecting';
  private unsent: Buffer[] = [];

  constructor(
    readonly owner: Process,
    private readonly network: Network,
    private events: TransportEvents | null,
  ) {
    const trace = (line: string) => network.trace(`${owner.name} ${line}`);
    this.remote = new ModelConnection(network.broker, network.rng, trace);
    network.links.add(this);
    owner.history.push(this);
    network.wake();
  }

  write(chunks: readonly Buffer[]) {
    if (this.events === null) return;
    const bytes = Buffer.concat(chunks);
    this.unsent.push(bytes);
    this.network.wake();
    this.events.written(bytes.length);
  }

  throttle() {
    throw new Error('No backlog here is large enough to slow reading');
  }

  destroy() {
    this.events = null;
    this.reset();
  }

  /** Ends the link for both sides, at any byte of what the client has written. */
  reset(code = 'ECONNRESET') {
    this.wasCut ||= this.events !== null;
    if (this.state === 'up') {
      const rest = Buffer.concat(this.unsent);
      this.remote.receive(rest.subarray(0, this.network.rng(rest.length + 1)));
    }
    if (this.state !== 'silent') this.endRemote();
    this.endLocal(code);
  }

  /** Carries nothing more. The broker keeps the connection, and its locks, until it misses it. */
  silence() {
    if (this.state !== 'up') return;
    this.state = 'silent';
    this.wasCut = true;
    clock.after(MISSED_AFTER, () => this.endRemote());
  }

  carryUp() {
    if (this.state === 'connecting') {
      if (this.network.isDown) return this.reset('ECONNREFUSED');
      this.state = 'up';
      this.events?.opened();
    } else if (this.state === 'up') this.remote.receive(Buffer.concat(this.unsent.splice(0)));
  }

  carryDown() {
    if (this.state !== 'up') return;
    const { remote, network } = this;
    this.wasCut ||= remote.isClosed;
    const unconfirmed = [...remote.channels.values()].filter((one) => one.confirmSome() > 0);
    const bytes = Buffer.concat(remote.output.splice(0));
    const length = network.rng(4) === 0 ? network.rng(bytes.length + 1) : bytes.length;
    if (length < bytes.length) remote.output.push(bytes.subarray(length));
    if (length > 0) this.events?.received(bytes.subarray(0, length));
    if (remote.output.length + unconfirmed.length > 0) network.wake();
    else if (remote.isClosed) this.reset();
  }

  private endRemote() {
    this.state = 'ended';
    this.remote.end();
    this.network.links.delete(this);
    this.network.wake();
  }

  private endLocal(code: string) {
    const { events } = this;
    this.events = null;
    events?.closed(Object.assign(new Error(code), { code }));
  }
}

/** The library's timers outlive a simulated process, but nothing that they do gets out. */
const NO_LINK: Transport = { write() {}, throttle() {}, destroy() {} };

export class Process {
  isAlive = true;
  /** Every link that it has opened. */
  readonly history: Link[] = [];
  /** The latest link of the program's own connection, and not of one that makes a Consumer's copies. */
  ownLink: Link | undefined;

  private readonly platform: Platform = {
    describe: () => 'simulation',
    transportFor:
      ({ recovery }) =>
      (_address, events) => {
        if (!this.isAlive) return NO_LINK;
        const link = new Link(this, this.network, events);
        if (recovery !== false) this.ownLink = link;
        return link;
      },
    frameLog: () => null,
    warn: (code, message) => this.network.trace(`${this.name} warns: ${code} ${message}`),
    watchExit: () => () => undefined,
  };

  constructor(
    readonly name: string,
    private readonly network: Network,
  ) {}

  get links() {
    return [...this.network.links].filter(({ owner }) => owner === this);
  }

  connect(keywords: ConnectKeywords = {}) {
    return AsyncConnection.open(this.platform, 'amqp://localhost', keywords);
  }

  /** Never resolves once the process has ended. */
  sleep(milliseconds: number) {
    return new Promise<void>((resolve) =>
      clock.after(milliseconds, () => this.isAlive && resolve()),
    );
  }

  exit() {
    this.isAlive = false;
    for (const link of this.links) link.destroy();
  }
}
