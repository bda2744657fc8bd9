import { createSecureContext } from 'node:tls';
import { expect, test } from 'vitest';
import { ConnectionParameters } from '../../../src/parameters/connection-parameters.js';
import { PlainCredentials, type Credentials } from '../../../src/parameters/credentials.js';
import {
  addressArgument,
  addressOf,
  recoveryOf,
  resolveTarget,
} from '../../../src/parameters/resolve.js';
import { SSLOptions } from '../../../src/parameters/ssl-options.js';
import { URLParameters } from '../../../src/parameters/url-parameters.js';

test.each<[unknown, string[]]>([
  [undefined, ['localhost']],
  [null, ['localhost']],
  ['amqp://a', ['a']],
  [{ host: 'a', heartbeat_interval: 9 }, ['a']],
  [
    ['amqp://a', new URL('amqp://b'), new ConnectionParameters('c')],
    ['a', 'b', 'c'],
  ],
])('resolves %j, with the overrides on each', (target, hosts) => {
  const resolved = resolveTarget(target, { heartbeat: 3, port: undefined });
  expect(resolved.map(({ host, heartbeat }) => [host, heartbeat])).toEqual(
    hosts.map((host) => [host, 3]),
  );
});

test('refuses what is no target', () => {
  expect(() => resolveTarget([])).toThrow(RangeError);
  expect(() => resolveTarget([undefined])).toThrow(TypeError);
  expect(() => resolveTarget(5672)).toThrow(TypeError);
  expect(() => resolveTarget(null, { recover: true })).toThrow("Did you mean 'recovery'?");
});

test.each<[string, () => unknown]>([
  ['an undefined argument', () => addressArgument([undefined, {}])],
  ['{ parameters: undefined }', () => addressArgument([{ parameters: undefined }])],
  ['an empty URL', () => resolveTarget('')],
  ['a blank URL', () => resolveTarget(' \n')],
  ['an undefined entry', () => resolveTarget(['amqp://a', undefined])],
  ['an empty entry', () => resolveTarget(['amqp://a', ''])],
  ['an undefined host', () => resolveTarget({ host: undefined, port: 5673 })],
  ['an undefined host among the keywords', () => resolveTarget(null, { host: undefined })],
  ['an empty host', () => resolveTarget('amqp://a', { host: '' })],
  ['an undefined host by position', () => new ConnectionParameters(undefined, 5673)],
  ['an undefined host as a keyword', () => new ConnectionParameters({ host: undefined })],
  ['empty URLParameters', () => new URLParameters({ url: '' })],
])('%s is a TypeError, and not localhost', (_, resolve) => {
  expect(resolve).toThrow(TypeError);
  expect(resolve).toThrow('Is an environment variable not set?');
});

test('an address that is left out or null is localhost', () => {
  for (const args of [[], [null], [{ heartbeat: 1 }]]) {
    expect(resolveTarget(addressArgument(args))[0]?.host).toBe('localhost');
  }
});

test('an undefined host overrides no host that is given', () => {
  for (const target of ['amqp://a', { host: 'a' }, new ConnectionParameters('a')]) {
    expect(resolveTarget(target, { host: undefined })[0]?.host).toBe('a');
  }
});

test("a connection's copy shares nothing with the user's parameters", () => {
  const original = new ConnectionParameters({
    credentials: new PlainCredentials('u', 'p', true, { expires_in: 5 }),
    client_properties: { nested: { list: [1] } },
  });
  const [copy] = resolveTarget(original) as [ConnectionParameters];
  expect(copy.credentials).toMatchObject({ username: 'u', password: 'p', expires_in: 5 });
  (copy.credentials as Credentials).erase_credentials();
  (original.client_properties?.['nested'] as { list: number[] }).list.push(2);
  expect([copy.credentials, original.credentials]).toMatchObject([
    { password: null },
    { password: 'p' },
  ]);
  expect(copy.client_properties).toEqual({ nested: { list: [1] } });
});

test('providers and custom credentials are used as they are', () => {
  class Token extends PlainCredentials {}
  for (const credentials of [new Token('u', 'p'), () => new PlainCredentials('u', 'p')]) {
    expect(resolveTarget({ credentials })[0]?.credentials).toBe(credentials);
  }
});

test('addressOf gives plain data in milliseconds', () => {
  const ssl_options = new SSLOptions({ ciphers: 'c' }, 'name');
  expect(
    addressOf(new ConnectionParameters('h', { ssl_options, tcp_options: { TCP_KEEPIDLE: 30 } })),
  ).toEqual({
    host: 'h',
    port: 5671,
    tls: { ciphers: 'c' },
    serverName: 'name',
    webSocketUrl: null,
    connectTimeout: 10_000,
    keepAliveDelay: 30_000,
  });
  const secureContext = createSecureContext();
  expect(
    addressOf(new ConnectionParameters({ ssl_options: new SSLOptions(secureContext) })).tls,
  ).toEqual({ secureContext });
});

test.each([
  [{ socket_timeout: null }, { connectTimeout: null }],
  [{ socket_timeout: 1e9 }, { connectTimeout: 1e12 }],
  [{ tcp_options: { TCP_KEEPCNT: 3 } }, { keepAliveDelay: 7_200_000 }],
  [{ tcp_options: { TCP_USER_TIMEOUT: 3 } }, { keepAliveDelay: null }],
])('addressOf %j', (keywords, expected) => {
  expect(addressOf(new ConnectionParameters(keywords))).toMatchObject(expected);
});

test("a WebSocket's URL holds neither credentials nor the query", () => {
  const urlOf = (url: string) => addressOf(new URLParameters(url)).webSocketUrl;
  expect(urlOf('WSS://u:p@[::1]/ws/amqp?virtual_host=v')).toBe('wss://[::1]:443/ws/amqp');
  expect(urlOf('ws://h:15670')).toBe('ws://h:15670/');
  expect(() => urlOf("wss://h?ssl_options={'cafile':'ca.pem'}")).toThrow('takes no TLS options');
});

test('recoveryOf fills in the defaults', () => {
  const of = (recovery: ConnectionParameters['recovery'], byDefault: boolean) =>
    recoveryOf(new ConnectionParameters({ recovery }), byDefault);
  const defaults = {
    republish: false,
    initial_delay: 0.05,
    max_delay: 5,
    outage_timeout: 60,
    stall_timeout: 1.5,
  };
  expect([of(null, false), of(false, true), of(null, true), of(true, false)]).toEqual([
    null,
    null,
    defaults,
    defaults,
  ]);
  expect(of({ republish: true, max_delay: undefined }, false)).toEqual({
    ...defaults,
    republish: true,
  });
  expect(of({ initial_delay: 10 }, false)).toMatchObject({ initial_delay: 10, max_delay: 10 });
});
