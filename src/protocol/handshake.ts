import {
  AMQPConnectionError,
  AMQPConnectorStackTimeout,
  AuthenticationError,
  IncompatibleProtocolError,
  InvalidFrameError,
  ProbableAccessDeniedError,
  ProbableAuthenticationError,
  ProtocolSyntaxError,
  ProtocolVersionMismatch,
  UnexpectedFrameError,
} from '../base/exceptions.js';
import { isPlainObject, ownProperties } from '../base/keywords.js';
import { PROTOCOL_HEADER } from '../codec/encode.js';
import type { AMQPMethod } from '../codec/method.js';
import { ACCESS_REFUSED, Connection, FRAME_METHOD } from '../codec/spec.js';
import type { FieldTable } from '../codec/table.js';
import type { Outbox } from './outbox.js';
import { placeOf, type Login, type Settings } from './settings.js';
import { typingHint } from './typing-hints.js';

const SMALLEST_FRAME_MAX = 4096;
/** RabbitMQ 4.1 and later hang up, giving no reason, on a client that asks for less. */
const SMALLEST_FRAME_MAX_SINCE_4_1 = 8192;
const TLS_REMEDY = 'For a TLS port use amqps:// or ssl_options.';
const HTTP_REMEDY = 'AMQP is usually on port 5672; 15672 is the management UI.';

/** What a peer is, by the first byte of an answer that is no method frame. */
const WRONG_PEERS = new Map([
  ['A', 'speaks another version of AMQP than 0-9-1.'],
  ['H', `answered in HTTP, not AMQP. ${HTTP_REMEDY}`],
  ['\x15', `answered in TLS. ${TLS_REMEDY}`],
]);

/** What the two sides agreed on. */
export interface Tuning {
  readonly channelMax: number;
  readonly frameMax: number;
  /** In seconds; 0 for none. */
  readonly heartbeat: number;
  readonly capabilities: FieldTable;
  /** RabbitMQ's version, as 403 for 4.3. It is 0 for any other broker. */
  readonly release: number;
}

/** Opens a connection. If that fails, the stage that it had reached decides the error. */
export class Handshake {
  private stage: 'link' | 'greeting' | 'start' | 'tune' | 'open' = 'link';
  private login: Login | null = null;
  private capabilities: FieldTable = ownProperties({});
  private smallestFrameMax = SMALLEST_FRAME_MAX;
  private release = 0;
  private tuning: Tuning | null = null;
  private readonly where: string;

  constructor(
    private readonly settings: Settings,
    private readonly outbox: Outbox,
  ) {
    this.where = placeOf(settings);
  }

  begin(login: Login): void {
    this.login = login;
    this.stage = 'greeting';
    this.outbox.raw(PROTOCOL_HEADER);
  }

  /** Throws if the peer's first byte shows that it is no AMQP 0-9-1 listener. */
  inspect(firstByte: number): void {
    if (this.stage !== 'greeting') return;
    this.stage = 'start';
    if (firstByte === FRAME_METHOD) return;
    const answer =
      WRONG_PEERS.get(String.fromCharCode(firstByte)) ?? 'did not answer in AMQP 0-9-1.';
    throw new IncompatibleProtocolError(`${this.where} ${answer}`);
  }

  /** Takes the broker's next method. Returns the tuning once the connection is open. */
  advance(method: AMQPMethod): Tuning | null {
    if (this.stage === 'start' && method instanceof Connection.Start) this.logIn(method);
    else if (this.stage === 'tune' && method instanceof Connection.Tune) this.tune(method);
    else if (this.stage === 'open' && method instanceof Connection.OpenOk) return this.tuning;
    else throw new UnexpectedFrameError(`${method.NAME} came out of turn in the handshake`);
    return null;
  }

  /** The error for a link that failed, or for a broker that sent `connection.close`. */
  failure(reason: Error | Connection.Close): AMQPConnectionError {
    const close = reason instanceof Connection.Close ? reason : null;
    const options = close ? undefined : { cause: reason };
    const detail = close ? `(${close.reply_code}) ${close.reply_text}` : (reason as Error).message;
    const reply = { reply_code: close?.reply_code ?? null, reply_text: close?.reply_text ?? null };
    const who = this.login?.username ? ` as '${this.login.username}'` : '';

    if (this.stage === 'link') {
      const message = `Could not connect to ${this.where}: ${detail}${linkRemedy(reason)}`;
      return new AMQPConnectionError(message, options);
    }
    if (reason instanceof ProtocolSyntaxError) {
      const message = `The AMQP handshake with ${this.where} failed: ${detail}`;
      return new IncompatibleProtocolError(message, options);
    }
    if (this.stage === 'tune') {
      const hint = close?.reply_code === ACCESS_REFUSED ? (this.login?.hint ?? '') : '';
      const message = `Could not log in${who} at ${this.where}: ${withHint(detail, hint)}`;
      return Object.assign(new ProbableAuthenticationError(message, options), reply);
    }
    if (this.stage === 'open') {
      const explained = close
        ? withHint(detail, typingHint('virtual host', this.settings.virtualHost))
        : detail + frameMaxRemedy((this.tuning as Tuning).frameMax);
      const vhost = `virtual host '${this.settings.virtualHost}'`;
      const message = `Could not open ${vhost}${who} at ${this.where}: ${explained}`;
      return Object.assign(new ProbableAccessDeniedError(message, options), reply);
    }
    return new IncompatibleProtocolError(
      `${this.where} hung up before the AMQP handshake (${detail}). ` +
        `It may be a TLS or HTTP port, or the broker may be starting. ${TLS_REMEDY} ${HTTP_REMEDY}`,
      options,
    );
  }

  timeout(): AMQPConnectorStackTimeout {
    const silent = this.stage === 'greeting' ? ` It sent nothing. ${HTTP_REMEDY}` : '';
    return new AMQPConnectorStackTimeout(
      `Connecting to ${this.where} took longer than stack_timeout ` +
        `(${this.settings.stackTimeout / 1000} s).${silent}`,
    );
  }

  private logIn(start: Connection.Start): void {
    if (start.version_major !== 0 || start.version_minor !== 9) {
      throw new ProtocolVersionMismatch(
        `The broker speaks AMQP ${start.version_major}-${start.version_minor}, not 0-9`,
      );
    }
    const { capabilities, product, version } = ownProperties(start.server_properties ?? {});
    this.release = rabbitMQRelease(product, version);
    if (this.release >= 401) this.smallestFrameMax = SMALLEST_FRAME_MAX_SINCE_4_1;
    if (isPlainObject(capabilities)) this.capabilities = ownProperties(capabilities);
    const login = this.login as Login;
    const [mechanism, response] = login.respond(start);
    if (mechanism === null) {
      throw new AuthenticationError(
        `${this.where} does not offer the ${login.mechanism} login mechanism, ` +
          `only ${String(start.mechanisms)}`,
      );
    }
    const { clientProperties, locale } = this.settings;
    this.outbox.method(0, new Connection.StartOk(clientProperties, mechanism, response, locale));
    this.stage = 'tune';
  }

  private tune(offer: Connection.Tune): void {
    const { settings, outbox, capabilities } = this;
    const channelMax = Math.min(settings.channelMax, offer.channel_max || Infinity);
    const wanted = Math.max(settings.frameMax, this.smallestFrameMax);
    const frameMax = Math.min(wanted, offer.frame_max || Infinity);
    if (frameMax < SMALLEST_FRAME_MAX) {
      throw new InvalidFrameError(`The broker's frame_max of ${frameMax} is below the minimum`);
    }
    const heartbeat = settings.heartbeat(offer.heartbeat);
    this.tuning = { channelMax, frameMax, heartbeat, capabilities, release: this.release };
    outbox.frameMax = frameMax;
    outbox.method(0, new Connection.TuneOk(channelMax, frameMax, heartbeat));
    outbox.method(0, new Connection.Open(settings.virtualHost, '', true));
    this.stage = 'open';
  }
}

function withHint(detail: string, hint: string): string {
  return hint === '' || detail.endsWith('.') ? detail + hint : `${detail}.${hint}`;
}

function rabbitMQRelease(product: unknown, version: unknown): number {
  if (typeof product !== 'string' || typeof version !== 'string') return 0;
  const [major = 0, minor = 0] = version.split('.').map((part) => parseInt(part));
  return (product.includes('RabbitMQ') && major * 100 + minor) || 0;
}

/** For a broker that hung up after tuning, and did not announce itself as RabbitMQ 4.1 or later. */
function frameMaxRemedy(frameMax: number): string {
  if (frameMax >= SMALLEST_FRAME_MAX_SINCE_4_1) return '';
  return `. The broker may refuse a frame_max of ${frameMax}: try ${SMALLEST_FRAME_MAX_SINCE_4_1} or more.`;
}

function linkRemedy(reason: object): string {
  const code = 'code' in reason ? String(reason.code) : '';
  if (code === 'ECONNREFUSED') return '. Is RabbitMQ running there?';
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code)) {
    return '. That port does not speak TLS: use amqp://, or the TLS port (usually 5671).';
  }
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return ". Give the broker's CA certificate as new SSLOptions({ ca }).";
  }
  if (code.endsWith('BAD_DECRYPT')) {
    return ". The key's passphrase is missing or wrong. Has it a line break or quotes?";
  }
  // For one key in 256, a wrong passphrase passes the padding check, and gives bytes that are no key.
  if (code === 'ERR_OSSL_UNSUPPORTED') {
    return '. The key cannot be read. If it is encrypted, its passphrase is missing or wrong.';
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return ". Connect by a name in the certificate, or set SSLOptions' server_hostname.";
  }
  return '';
}
