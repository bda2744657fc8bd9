import { inspect } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PlainCredentials } from '../../../src/parameters/credentials.js';
import { parseLiteral } from '../../../src/parameters/python-literal.js';
import { URLParameters } from '../../../src/parameters/url-parameters.js';

function partsOf(url: string | URL) {
  const { credentials, host, port, virtual_host } = new URLParameters(url);
  const { username, password } = credentials as PlainCredentials;
  return [username, password, host, port, virtual_host];
}

test.each([
  ['amqp://', 'guest', 'guest', 'localhost', 5672, '/'],
  ['amqp://h/', 'guest', 'guest', 'h', 5672, '/'],
  ['amqp://h:/%2f', 'guest', 'guest', 'h', 5672, '/'],
  [' AMQPS://User:Pass@Broker/Shop\r\n', 'User', 'Pass', 'broker', 5671, 'Shop'],
  ['amqp:///vhost', 'guest', 'guest', 'localhost', 5672, 'vhost'],
  ['amqp://:@h/', '', '', 'h', 5672, '/'],
  ['amqp://u@h', 'u', 'guest', 'h', 5672, '/'],
  ['amqp://[::1]:1/a;b', 'guest', 'guest', '::1', 1, 'a;b'],
  ['amqp://a%3Ab:p@s:s+%2525%C3%A4@h/a%2Fb', 'a:b', 'p@s:s+%25ä', 'h', 5672, 'a/b'],
  ['amqp://u:100%@h', 'u', '100%', 'h', 5672, '/'],
  ['amqp://h?connection_name=me@home', 'guest', 'guest', 'h', 5672, '/'],
  ['amqp://h/%2F/', 'guest', 'guest', 'h', 5672, '/'],
  ['amqp://h/shop/?heartbeat=1', 'guest', 'guest', 'h', 5672, 'shop'],
  ['amqp://u:p@h:5672//', 'u', 'p', 'h', 5672, '/'],
  ['pyamqp://u@h//', 'u', 'guest', 'h', 5672, '/'],
  ['rabbitmqs://h/v', 'guest', 'guest', 'h', 5671, 'v'],
  ['amqp://h?ssl=1', 'guest', 'guest', 'h', 5671, '/'],
  ['ws://u:p@h/a/b?virtual_host=v', 'u', 'p', 'h', 80, 'v'],
  ['wss://h/ws', 'guest', 'guest', 'h', 443, '/'],
])('%j', (url, ...parts) => {
  expect(partsOf(url)).toEqual(parts);
});

test('takes a URL object, and keywords that override it', () => {
  expect(partsOf(new URL('amqp://u:p w@h:1/v'))).toEqual(['u', 'p w', 'h', 1, 'v']);
  expect(
    new URLParameters('amqp://h?heartbeat=5', { heartbeat_interval: 0, port: undefined }),
  ).toMatchObject({ heartbeat: 0, port: 5672 });
  expect(new URLParameters({ url: 'amqp://h', recovery: true })).toMatchObject({
    host: 'h',
    recovery: true,
  });
  expect(() => new URLParameters(undefined as never)).toThrow("'url' is required");
  expect(() => new URLParameters('undefined')).toThrow('Is an environment variable not set?');
});

test.each([
  'amqp://app:hunter2@:5672/',
  'amqps://app:hunter2@/shop',
  'amqp://app:hunter2@',
  'amqp://app:hunter2@undefined:5672',
  'amqp://:5672',
  'wss://app:hunter2@/ws',
])('%s has lost its host, and does not mean localhost', (url) => {
  expect(() => new URLParameters(url)).toThrow(TypeError);
  expect(() => new URLParameters(url)).toThrow(/host'? is (empty|undefined)\. Is an environment/);
  expect(new URLParameters(url, { host: 'h' }).host).toBe('h');
});

test('credentials that are given beside a URL with no host do not go to localhost', () => {
  const credentials = new PlainCredentials('app', 'hunter2');
  expect(() => new URLParameters('amqp:///shop', { credentials })).toThrow('host is empty');
});

test('any encoded user name, password and virtual host comes back', () => {
  const word = fc.string({ unit: 'grapheme', minLength: 1 });
  fc.assert(
    fc.property(word, word, word, (...words) => {
      const [user, password, vhost] = words.map(encodeURIComponent) as [string, string, string];
      expect(partsOf(`amqp://${user}:${password}@h/${vhost}`)).toEqual([
        words[0],
        words[1],
        'h',
        5672,
        words[2],
      ]);
    }),
    { seed: 1 },
  );
});

test.each([
  ['heartbeat=0&channel_max=9&frame_max=8192', { heartbeat: 0, channel_max: 9, frame_max: 8192 }],
  ['heartbeat=&locale=de_DE&', { heartbeat: null, locale: 'de_DE' }],
  ['frameMax=0x2000&channelMax=100', { frame_max: 8192, channel_max: 100 }],
  ['channel_max=0&frame_max=0', { channel_max: 65535, frame_max: 131072 }],
  ['keepAlive=true&noDelay=true', { tcp_options: { TCP_KEEPIDLE: 7200 } }],
  ['keepAlive=1&keepAliveDelay=1500', { tcp_options: { TCP_KEEPIDLE: 2 } }],
  ['keepAlive=false&keepAliveDelay=1500', { tcp_options: null }],
  ['frameMax=1048576', { frame_max: 131072 }],
  ['connection_timeout=2500', { socket_timeout: 2.5, stack_timeout: 15 }],
  ['connection_timeout=60000', { socket_timeout: 60, stack_timeout: 60 }],
  ['connection_timeout=60000&stack_timeout=90', { socket_timeout: 60, stack_timeout: 90 }],
  ['connection_timeout=infinity', { socket_timeout: null, stack_timeout: null }],
  ['auth_mechanism=external&auth_mechanism=plain', { credentials: { TYPE: 'EXTERNAL' } }],
  ['auth_mechanism=amqplain&auth_mechanism=external', { credentials: { TYPE: 'PLAIN' } }],
  ['name=billing&ssl=false', { connection_name: 'billing', ssl_options: null }],
  ['heartbeat_interval=7', { heartbeat: 7 }],
  ['connection_attempts=3&retry_delay=.5', { connection_attempts: 3, retry_delay: 0.5 }],
  [
    'socket_timeout=1e1&stack_timeout=2&blocked_connection_timeout=0',
    { socket_timeout: 10, stack_timeout: 2, blocked_connection_timeout: 0 },
  ],
  ['connection_name=a+b%2B=c&io_thread=True', { connection_name: 'a b+=c', io_thread: true }],
  ['recovery=0&max_buffered_bytes=1000', { recovery: false, max_buffered_bytes: 1000 }],
  ['recovery={"republish":true}', { recovery: { republish: true } }],
  ['tcp_options=%7B%27TCP_KEEPIDLE%27%3A+60%7D', { tcp_options: { TCP_KEEPIDLE: 60 } }],
  [
    "client_properties={'a': (1, None), 'b': False}",
    { client_properties: { a: [1, null], b: false } },
  ],
])('?%s', (query, expected) => {
  expect(new URLParameters(`amqp://h/?${query}`)).toMatchObject(expected);
});

test("turns pika's ssl_options into Node's", () => {
  const { ssl_options, port } = new URLParameters(
    "amqp://h?ssl_options={'cafile':'ca.pem','certfile':'me.pem','password':'p','server_hostname':'n','protocol':2}",
  );
  expect(ssl_options?.context).toEqual({
    files: { ca: 'ca.pem', cert: 'me.pem', key: 'me.pem' },
    passphrase: 'p',
  });
  expect([ssl_options?.server_hostname, port]).toEqual(['n', 5672]);
  expect(new URLParameters('amqps://h?ssl_options={}').ssl_options?.context).toEqual({});
});

test.each([
  [
    'amqps://h?cacertfile=ca.pem&certfile=me.pem&keyfile=me.key&password=p&verify=verify_peer',
    { files: { ca: 'ca.pem', cert: 'me.pem', key: 'me.key' }, passphrase: 'p' },
    null,
  ],
  ['amqps://h?server_name_indication=n&fail_if_no_peer_cert=false', {}, 'n'],
  ['amqps://h?server_name_indication=disable&verify=', {}, null],
  ['amqp://h?ssl=true&cafile=ca.pem', { files: { ca: 'ca.pem' } }, null],
  ['amqps://h?verify=verify_none', { rejectUnauthorized: false }, null],
])('%s has TLS, verified unless it says otherwise', (url, context, name) => {
  const { ssl_options } = new URLParameters(url);
  expect([ssl_options?.context, ssl_options?.server_hostname]).toEqual([context, name]);
});

test.each([
  ['myhost', 'must start with amqp://'],
  ['u:hunter2@h', 'must start with amqp://'],
  ['"amqp://u:hunter2@h"', 'quotes'],
  ['amqp://u:hunter2@a,amqp://u:hunter2@b', 'list of URLs'],
  ['amqp://a; amqp://b', 'list of URLs'],
  ['amqp://u:hunter2@${HOST}', 'placeholder'],
  ['amqp://u:hunter2@${HOST:-localhost}:5672', 'placeholder'],
  ['amqp://u:hunter2@h:${PORT}', 'placeholder'],
  ['amqp://u:hunter2@undefined:undefined', 'variable not set'],
  ['amqp://u:hunter2@h\u200b', 'invisible'],
  ['http://u:hunter2@h:15672', 'must start with amqp://'],
  ['amqp://u:hunter#hunter@h', '%23'],
  ['amqp://u:hunter/hunter@h', '%2F'],
  ['amqp://u:x@hunter/hunter@h', '%40'],
  ['amqp://u:12?hunter@h', '%3F'],
  ['amqp://u:12?hunter=hunter@h', 'unknown query key'],
  ['amqp://u:hunter2', 'port'],
  ['amqp://u:99999', 'port'],
  ['amqp://::1', 'brackets'],
  ['amqp://a:1,b:2', 'list of URLs'],
  ['amqp://u:hunter%ff@h', 'UTF-8'],
  ['amqp://h//v', '%2F'],
  ['amqp://h/a/b', '%2F'],
  ['amqp://h/a?virtual_host=b', 'twice'],
  ['amqp://h?heartbeat=1&heartbeat=2', 'twice'],
  ['amqp://h?heartbeat=1.5', 'whole number'],
  ['amqp://h?frame_max=1', '4096'],
  ['amqp://h?io_thread=maybe', 'true or false'],
  ['amqp://h?tls=true', "'tls'. Accepted: blocked_connection_timeout"],
  ['amqps://h?insecure', "unknown query key 'insecure'"],
  ['amqps://h?insecure=&heartbeat=1', "unknown query key 'insecure'"],
  ['amqp://h?ssl', "'ssl' has no value"],
  ['amqp://h?ssl=', "'ssl' has no value"],
  ['amqp://h?heartbeat', "'heartbeat' has no value"],
  ['amqp://h?keepAlive=true&tcp_options={}', 'both'],
  ['${AMQP_URL}', 'placeholder'],
  ['amqp://h?frameMax=8192&frame_max=8192', 'twice'],
  ['amqp://h?connection_timeout=30', 'in milliseconds'],
  ['amqp://h?connection_timeout=500&socket_timeout=1', 'both'],
  ['amqp://h?auth_mechanism=gssapi', 'plain, amqplain or external'],
  ['amqp://h?cacertfile=ca.pem', 'must start with amqps://'],
  ['amqp://h?verify=verify_peer', 'must start with amqps://'],
  ['amqp://h?password=hunter2', 'must start with amqps://'],
  ['amqps://h?ssl=0', 'turns TLS on'],
  ['amqp://h?ssl=1&ssl_options=None', 'turns TLS on'],
  ['amqps://h?verify=peer', 'verify_peer or verify_none'],
  ['amqps://h?verify=verify_peer&verify=verify_none', 'twice'],
  ['amqps://h?cacertfile=ca.pem&ssl_options={}', 'both'],
  ['pyamqp://a//;pyamqp://b//', 'list of URLs'],
  ['amqps://h?ssl_options=None', 'turns TLS on'],
  ["amqps://h?ssl_options={'password':'hunter&hunter=2'}", 'Python literal'],
])('refuses %s, and shows no part of the password', (url, hint) => {
  let error: unknown;
  try {
    new URLParameters(url);
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toBeInstanceOf(RangeError);
  expect(inspect(error)).toContain(hint);
  expect(inspect(error)).not.toMatch(/hunter|99999/);
});

test('a literal may be any JSON', () => {
  fc.assert(
    fc.property(fc.json({ maxDepth: 4, stringUnit: 'binary' }), (json) => {
      // Integers beyond a double's exact range come back as bigints.
      const asDouble = (_key: string, value: unknown) =>
        typeof value === 'bigint' ? Number(value) : value;
      expect(JSON.stringify(parseLiteral(json, 'x'), asDouble)).toBe(json);
    }),
    { seed: 1 },
  );
});

test.each([
  [String.raw`'it\'s \x41\u00e4\d'`, "it's Aä\\d"],
  [String.raw`r'C:\new'`, 'C:\\new'],
  [String.raw`b'\xff'`, Buffer.of(255)],
  ['[ -1.5, 9007199254740993, ]', [-1.5, 9007199254740993n]],
  ["{'__proto__': 1}", JSON.parse('{"__proto__": 1}') as unknown],
])('reads the Python literal %s', (source, value) => {
  expect(parseLiteral(source, 'x')).toEqual(value);
});

test.each(['', '{', '{1: 2}', '[1 2]', "'open", 'Trueish', 'open()', '['.repeat(99)])(
  'refuses the literal %j',
  (source) => {
    expect(() => parseLiteral(source, 'x')).toThrow(/^'x' (must be a Python literal|is nested)/);
  },
);
