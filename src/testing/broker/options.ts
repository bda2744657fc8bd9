// The options of startRabbitMQ(), and the configuration files that they become.
import { erlangAtom } from './node.js';

/** Certificates for the broker's TLS listener, as PEM text. */
export interface BrokerTLSOptions {
  /** The authority that the broker trusts for client certificates. */
  ca: string | Uint8Array;
  /** The broker's certificate. Clients reach it as its `host`, normally `127.0.0.1`. */
  cert: string | Uint8Array;
  /** The broker's private key, not encrypted. */
  key: string | Uint8Array;
  /**
   * Whether the broker checks a client's certificate: `'optional'` if one is shown, `'required'`
   * always. Either turns on the `EXTERNAL` login, whose user is the certificate's common name.
   * By default the broker asks for none.
   */
  verify_client?: 'optional' | 'required';
}

/** Options of {@link startRabbitMQ}. */
export interface RabbitMQOptions {
  /**
   * Where the broker runs. The default is the `RABBITMQ_RUNTIME` environment variable. Without
   * either: in a container if `testcontainers` is installed and an engine answers, else as a private
   * node of a local `rabbitmq-server`.
   */
  runtime?: 'container' | 'local';
  /**
   * Entries for `rabbitmq.conf`, such as `{ heartbeat: 5 }`. The broker does not start with an entry
   * that it does not know, except `deprecated_features.permit.*`, which old versions ignore.
   */
  config?: Record<string, string | number | boolean>;
  /** Plugins to enable, such as `rabbitmq_consistent_hash_exchange`. */
  plugins?: readonly string[];
  /** Adds a TLS listener beside the plain one. */
  tls?: BrokerTLSOptions;
}

/** Where a node finds its files and listens, as seen from the node. */
export interface NodeLayout {
  folder: string;
  /** The file in `folder` that takes the entries of `rabbitmq.conf`. */
  confFile: string;
  password: string;
  address: string;
  port: number;
  tlsPort: number | null;
}

/** What a node needs in order to start: files for its folder, and environment variables. */
export interface NodeConfig {
  files: Record<string, string | Uint8Array>;
  env: Record<string, string>;
}

type Entries = NonNullable<RabbitMQOptions['config']>;

const PERMIT = 'deprecated_features.permit.';

// On a small machine a scheduler that spins, or is tied to a core, starves the tests.
const VM_FLAGS = '+P 1048576 +t 5000000 +stbt u +sbwt none +sbwtdcpu none +sbwtdio none';

/** Returns the password of `guest`: the one in `config`, or else `fallback`. */
export function guestPassword({ config }: RabbitMQOptions, fallback = 'guest'): string {
  return `${config?.['default_pass'] ?? fallback}`;
}

/** Turns the user's options into a node's configuration. */
export function nodeConfig(options: RabbitMQOptions, layout: NodeLayout): NodeConfig {
  const { folder, confFile, address, port, password } = layout;
  const { tls } = options;
  const entries = Object.entries({
    'listeners.tcp.default': `${address}:${port}`,
    'loopback_users.guest': false,
    default_pass: password,
    'log.console': true,
    'log.file': false,
    [`${PERMIT}transient_nonexcl_queues`]: true,
    ...tlsEntries(options, layout),
    ...options.config,
  });
  const plugins = [...(options.plugins ?? [])];
  if (tls?.verify_client) plugins.push('rabbitmq_auth_mechanism_ssl');
  // These go into advanced.config, because an old broker refuses them in rabbitmq.conf.
  const permits = entries
    .filter(([key]) => key.startsWith(PERMIT))
    .map(([key, value]) => `${erlangAtom(key.slice(PERMIT.length))} => ${erlangAtom(`${value}`)}`);

  return {
    files: {
      [confFile]: entries
        .filter(([key]) => !key.startsWith(PERMIT))
        .map(confLine)
        .join(''),
      'advanced.config': `[{rabbit, [{permit_deprecated_features, #{${permits.join(', ')}}}]}].\n`,
      plugins: `[${plugins.map(erlangAtom).join(', ')}].\n`,
      ...(tls && { 'ca.pem': tls.ca, 'cert.pem': tls.cert, 'key.pem': tls.key }),
    },
    env: {
      RABBITMQ_CONFIG_FILE: `${folder}/rabbitmq.conf`,
      RABBITMQ_ADVANCED_CONFIG_FILE: `${folder}/advanced.config`,
      RABBITMQ_ENABLED_PLUGINS_FILE: `${folder}/plugins`,
      RABBITMQ_SERVER_ERL_ARGS: VM_FLAGS,
      RABBITMQ_CTL_ERL_ARGS: '+sbwt none +sbwtdcpu none +sbwtdio none',
    },
  };
}

function tlsEntries({ tls }: RabbitMQOptions, { folder, address, tlsPort }: NodeLayout): Entries {
  if (!tls) return {};
  return {
    'listeners.ssl.default': `${address}:${tlsPort}`,
    'ssl_options.cacertfile': `${folder}/ca.pem`,
    'ssl_options.certfile': `${folder}/cert.pem`,
    'ssl_options.keyfile': `${folder}/key.pem`,
    'ssl_options.verify': tls.verify_client ? 'verify_peer' : 'verify_none',
    'ssl_options.fail_if_no_peer_cert': tls.verify_client === 'required',
    ...(tls.verify_client && {
      'auth_mechanisms.1': 'PLAIN',
      'auth_mechanisms.2': 'AMQPLAIN',
      'auth_mechanisms.3': 'EXTERNAL',
      ssl_cert_login_from: 'common_name',
    }),
  };
}

function confLine([key, value]: [string, Entries[string]]): string {
  if (/[\s=#]/.test(key) || /[\r\n#]/.test(`${value}`)) {
    throw new TypeError(
      `The config entry ${JSON.stringify(key)} cannot be written to rabbitmq.conf. ` +
        "Keys and values must not contain '#' or a line break, and keys no space or '='.",
    );
  }
  return `${key} = ${value}\n`;
}
