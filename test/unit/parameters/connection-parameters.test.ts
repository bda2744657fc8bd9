import { createSecureContext } from 'node:tls';
import { format, inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { ConnectionParameters, keywordsOf } from '../../../src/parameters/connection-parameters.js';
import { ExternalCredentials, PlainCredentials } from '../../../src/parameters/credentials.js';
import { SSLOptions } from '../../../src/parameters/ssl-options.js';

const untyped = (...args: unknown[]) =>
  Reflect.construct(ConnectionParameters, args) as ConnectionParameters;

describe('ConnectionParameters', () => {
  test("has pika's defaults", () => {
    expect(new ConnectionParameters().toJSON()).toEqual({
      host: 'localhost',
      port: 5672,
      virtual_host: '/',
      credentials: { TYPE: 'PLAIN', username: 'guest' },
      channel_max: 65535,
      frame_max: 131072,
      heartbeat: null,
      ssl_options: null,
      connection_attempts: 1,
      retry_delay: 2,
      socket_timeout: 10,
      stack_timeout: 15,
      locale: 'en_US',
      blocked_connection_timeout: null,
      client_properties: null,
      tcp_options: null,
      connection_name: null,
      io_thread: false,
      max_buffered_bytes: 268_435_456,
      recovery: null,
      websocket_path: null,
    });
  });

  test("takes pika's positional order, then keywords", () => {
    const credentials = new ExternalCredentials();
    const positional = [
      'h',
      1,
      'v',
      credentials,
      2,
      8192,
      3,
      null,
      4,
      5,
      6,
      7,
      'l',
      8,
      { a: 1 },
      { TCP_KEEPCNT: 9 },
    ] as const;
    const parameters = new ConnectionParameters(...positional, { connection_name: 'n' });
    expect(Object.values(keywordsOf(parameters)).slice(0, 17)).toEqual([...positional, 'n']);
    expect(new ConnectionParameters('h', { heartbeat_interval: 0 }).heartbeat).toBe(0);
  });

  test('tells null from omitted', () => {
    expect(
      new ConnectionParameters({ socket_timeout: null, stack_timeout: undefined }),
    ).toMatchObject({
      socket_timeout: null,
      stack_timeout: 15,
    });
  });

  test('moves the default port for TLS only when constructed', () => {
    const ssl_options = new SSLOptions();
    expect(new ConnectionParameters({ ssl_options }).port).toBe(5671);
    expect(new ConnectionParameters({ ssl_options, port: ' 5672\n' }).port).toBe(5672);
    expect(Object.assign(new ConnectionParameters(), { ssl_options }).port).toBe(5672);
  });

  test.each([
    [' broker\r\n', 'broker'],
    ['[::1]', '::1'],
    ['fe80::1%eth0', 'fe80::1%eth0'],
    ['my_broker', 'my_broker'],
  ])('cleans the host %j', (host, clean) => {
    expect(new ConnectionParameters(host).host).toBe(clean);
  });

  test.each<[string, unknown, ErrorConstructor, string]>([
    ['host', 'amqp://u:hunter2@h', RangeError, 'URLParameters'],
    ['host', 'h:5672', RangeError, 'port'],
    ['host', '[::1]:5672', RangeError, 'port'],
    ['host', 'a,b', RangeError, 'list'],
    ['host', '', TypeError, 'empty'],
    ['host', ' ', TypeError, 'empty'],
    ['host', null, TypeError, 'string'],
    ['port', 'tcp://h:5672', RangeError, 'digits'],
    ['port', 65536, RangeError, '65535'],
    ['port', NaN, TypeError, 'integer'],
    ['credentials', null, TypeError, 'PlainCredentials'],
    ['credentials', ExternalCredentials, TypeError, 'new'],
    ['credentials', { username: 'u', password: 'hunter2' }, TypeError, 'PlainCredentials'],
    ['channel_max', 0, RangeError, 'from 1'],
    ['frame_max', 4095, RangeError, '4096'],
    ['frame_max', 131073, RangeError, '131072'],
    ['heartbeat', -1, RangeError, 'from 0'],
    ['heartbeat', 1.5, TypeError, 'integer'],
    ['ssl_options', {}, TypeError, 'SSLOptions'],
    ['connection_attempts', 0, RangeError, 'from 1'],
    ['retry_delay', -1, RangeError, '0 or more'],
    ['socket_timeout', 0, RangeError, 'more than 0'],
    ['client_properties', [], TypeError, 'plain object'],
    ['tcp_options', { TCP_KEEPIDLE: 0 }, RangeError, 'TCP_KEEPIDLE'],
    ['recovery', { maxdelay: 1 }, TypeError, "'max_delay'"],
    ['recovery', { initial_delay: 0 }, RangeError, 'recovery.initial_delay'],
  ])('refuses %s = %j, as a keyword and as a property', (name, value, type, hint) => {
    for (const set of [
      () => untyped({ [name]: value }),
      () => Reflect.set(untyped(), name, value),
    ]) {
      expect(set).toThrow(type);
      expect(set).toThrow(hint);
      expect(set).not.toThrow('hunter2');
    }
  });

  test('refuses unknown and doubled names', () => {
    expect(() => untyped({ hearbeat: 1 })).toThrow("Did you mean 'heartbeat'?");
    expect(() => untyped({ vhost: '/' })).toThrow("Did you mean 'virtual_host'?");
    expect(() => untyped({ username: 'me' })).toThrow(/'username'.*new PlainCredentials/);
    expect(() => untyped({ url: 'amqp://' })).toThrow(/'url'.*new URLParameters/);
    expect(() => untyped('a', { host: 'b' })).toThrow("two values for 'host'");
    expect(() => Object.assign(untyped(), { hearbeat: 1 })).toThrow(TypeError);
  });

  test('equals looks at the host and port only', () => {
    expect(
      new ConnectionParameters('h', 1, 'a').equals(new ConnectionParameters('h', 1, 'b')),
    ).toBe(true);
    expect(new ConnectionParameters('h', 1).equals(new ConnectionParameters('h', 2))).toBe(false);
  });

  test('no way of printing shows a secret', () => {
    const credentials = new PlainCredentials('app', 'hunter2');
    const key = '-----BEGIN PRIVATE KEY-----\nhunter2A\n-----END PRIVATE KEY-----\n';
    const ssl_options = new SSLOptions({ key, passphrase: 'hunter2' });
    const parameters = new ConnectionParameters({ credentials, ssl_options });
    const all = [credentials, ssl_options, parameters];
    for (const shown of [inspect(all, { depth: null }), format('%o', all), JSON.stringify(all)]) {
      expect(shown).toContain('app');
      expect(shown).not.toContain('hunter2');
    }
    expect(inspect(parameters)).toBe(
      '<ConnectionParameters host=localhost port=5671 virtual_host=/ ssl=true>',
    );
  });
});

describe('credentials', () => {
  test('answer only a mechanism that is offered', () => {
    const plain = new PlainCredentials('ü', 'p');
    expect(plain.response_for({ mechanisms: Buffer.from('AMQPLAIN PLAIN') })).toEqual([
      'PLAIN',
      Buffer.from('\0ü\0p'),
    ]);
    expect(plain.response_for({ mechanisms: 'AMQPLAIN' })).toEqual([null, null]);
    expect(new ExternalCredentials().response_for({ mechanisms: 'EXTERNAL' })).toEqual([
      'EXTERNAL',
      Buffer.alloc(0),
    ]);
    expect(new ExternalCredentials().response_for({ mechanisms: 'PLAIN' })).toEqual([null, null]);
  });

  test.each([
    [true, null],
    [false, 'p'],
  ])('with erase_on_connect %s keep the password %s', (erase_on_connect, password) => {
    const credentials = new PlainCredentials('u', 'p', { erase_on_connect, expires_in: 60 });
    credentials.erase_credentials();
    expect(credentials).toMatchObject({ password, expires_in: 60 });
  });

  test('name a missing password, as from an unset variable', () => {
    expect(() => new PlainCredentials('u', undefined as never)).toThrow("'password' is required");
  });
});

describe('SSLOptions', () => {
  const ca = Buffer.from('-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n');

  test('takes its context first, or as a keyword', () => {
    expect(new SSLOptions({ ca })).toMatchObject({ context: { ca }, server_hostname: null });
    for (const options of [
      new SSLOptions({ ca }, 'name'),
      new SSLOptions({ ca }, { server_hostname: 'name' }),
      new SSLOptions({ context: { ca }, server_hostname: 'name' }),
    ]) {
      expect([options.context, options.server_hostname]).toEqual([{ ca }, 'name']);
    }
  });

  test('takes a SecureContext', () => {
    const context = createSecureContext();
    expect(new SSLOptions(context).context).toBe(context);
  });

  test('refuses a file name in place of a context or of PEM text', () => {
    expect(() => new SSLOptions('ca.pem' as never)).toThrow(TypeError);
    expect(() => new SSLOptions({ ca: 'ca.pem' })).toThrow('{ files: { ca } }');
  });
});

test("an instance has the class's constants, as in Python", () => {
  const parameters = new ConnectionParameters({ port: 1 });
  expect([parameters.DEFAULT_PORT, parameters.DEFAULT_SSL_PORT]).toEqual([5672, 5671]);
  expect(parameters.DEFAULT_CREDENTIALS).toBe(ConnectionParameters.DEFAULT_CREDENTIALS);
  expect(Object.keys(parameters)).toEqual([]);
});

test.each([
  ['heartbaet', "Did you mean 'heartbeat'?"],
  ['prot', "Did you mean 'port'?"],
  ['virtualHost', "Did you mean 'virtual_host'?"],
  ['ssl_option', "Did you mean 'ssl_options'?"],
  ['timeout', "Did you mean 'socket_timeout' or 'stack_timeout' or 'blocked_connection_timeout'?"],
  ['background', 'It takes host, port, virtual_host,'],
  ['tls', 'It takes host,'],
])('the unknown keyword %s gets the hint: %s', (keyword, hint) => {
  expect(() => new ConnectionParameters({ [keyword]: 1 })).toThrow(hint);
});

test('a TLS passphrase of the wrong type is refused without being shown', () => {
  expect(() => new SSLOptions({ passphrase: 123456 as never })).toThrow(
    new TypeError("'passphrase' must be a string, not number"),
  );
});

describe("pika 0.x's TLS keywords", () => {
  const contextOf = (ssl_options?: object | null) =>
    new ConnectionParameters('h', { ssl: true, ssl_options }).ssl_options?.context;

  test('ssl is the switch, and moves the default port', () => {
    const ssl_options = new SSLOptions({}, 'name');
    expect(new ConnectionParameters({ ssl: true }).port).toBe(5671);
    expect(new ConnectionParameters({ ssl: true, ssl_options }).ssl_options?.server_hostname).toBe(
      'name',
    );
    expect(new ConnectionParameters({ ssl: undefined, ssl_options }).port).toBe(5671);
    expect(new ConnectionParameters({ ssl: false, ssl_options })).toMatchObject({
      port: 5672,
      ssl_options: null,
    });
  });

  test("Python's names become Node's", () => {
    const files = { ca: 'ca.pem', cert: 'cert.pem', key: 'key.pem' };
    const unused = {
      server_side: false,
      do_handshake_on_connect: true,
      suppress_ragged_eofs: true,
    };
    const client = { certfile: 'cert.pem', keyfile: 'key.pem', ssl_version: 5, ...unused };
    expect(contextOf({ ...client, ca_certs: 'ca.pem', ciphers: null })).toEqual({ files });
    expect(contextOf({ ...client, cafile: 'ca.pem', key_password: 'p' })).toEqual({
      files,
      passphrase: 'p',
    });
  });

  test('only an explicit CERT_NONE turns verification off', () => {
    for (const given of [undefined, null, {}, { cert_reqs: 1 }, { cert_reqs: 'CERT_REQUIRED' }]) {
      expect(contextOf(given)).toEqual({});
    }
    for (const given of [{ cert_reqs: 0 }, { cert_reqs: 'CERT_NONE' }, { verify_mode: 0 }]) {
      expect(contextOf(given)).toEqual({ rejectUnauthorized: false });
    }
  });

  test('what could be misread is refused', () => {
    expect(() => contextOf({ cert_reqs: false })).toThrow('CERT_REQUIRED');
    expect(() => contextOf({ ca_cert: 'ca.pem' })).toThrow("Did you mean 'ca_certs'?");
    expect(() => contextOf({ ca: 'text' })).toThrow('new SSLOptions({ ca, cert, key })');
    expect(() => new ConnectionParameters({ ssl: 'false' as never })).toThrow(TypeError);
    expect(() => new ConnectionParameters({ ssl_options: { ca_certs: 'ca.pem' } })).toThrow(
      TypeError,
    );
  });
});
